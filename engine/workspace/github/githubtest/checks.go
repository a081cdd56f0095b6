package githubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	api "github.com/google/go-github/v93/github"
)

// CheckRun is one that the server holds.
type CheckRun struct {
	Name       string `json:"name"`
	Commit     string `json:"head_sha"`
	Status     string `json:"status"`
	Conclusion string `json:"conclusion"`
	Output     struct{ Title, Summary, Text string }
}

// CheckRuns returns all that the server holds.
func (s *Server) CheckRuns() []CheckRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.checks)
}

func (s *Server) createCheckRun(w http.ResponseWriter, r *http.Request) {
	var run CheckRun
	switch err := json.NewDecoder(r.Body).Decode(&run); {
	case err != nil:
		Refuse(w, http.StatusBadRequest, "Problems parsing JSON")
	case len(run.Commit) != 40:
		Refuse(w, http.StatusUnprocessableEntity, "No commit found for SHA: "+run.Commit)
	case run.Name == "" || run.Output.Title == "" || run.Output.Summary == "" || max(len(run.Output.Summary), len(run.Output.Text)) > 65535:
		Refuse(w, http.StatusUnprocessableEntity, "Invalid request.")
	default:
		s.checks = append(s.checks, run)
		reply(w, http.StatusCreated, api.CheckRun{HTMLURL: new(fmt.Sprintf("https://github.com/%s/%s/runs/%d", Owner, Name, len(s.checks)))})
	}
}
