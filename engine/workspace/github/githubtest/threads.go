package githubtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	api "github.com/google/go-github/v93/github"
)

// Thread is a pull request of the past.
type Thread struct {
	Number        int
	Title, Author string
	Unmerged      bool
	// Comments are Reviewer's.
	Reviewer        string
	Comments, Files []string
	updated         time.Time
}

type threads struct {
	all []Thread
	// clock orders the updates.
	clock int
	// before hears of each request about threads, and gives what is left of the rate limit of 5000.
	before func(r *http.Request) (remaining int)
}

// Put adds or replaces threads, each as the latest updated.
func (s *Server) Put(all ...Thread) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range all {
		s.threads.clock++
		t.updated = time.Now().Truncate(24*time.Hour).AddDate(0, 0, -1).Add(time.Duration(s.threads.clock) * time.Second)
		s.threads.all = append([]Thread{t}, slices.DeleteFunc(s.threads.all, func(old Thread) bool { return old.Number == t.Number })...)
	}
}

// Meter has before see each request about threads, and say how many more the rate limit allows.
func (s *Server) Meter(before func(r *http.Request) (remaining int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.threads.before = before
}

func page[T any](s *Server, w http.ResponseWriter, r *http.Request, items []T) {
	if s.threads.before != nil {
		w.Header().Set("X-RateLimit-Limit", "5000")
		w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(s.threads.before(r)))
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
	}
	number, _ := strconv.Atoi(r.FormValue("page"))
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	number, size = max(number, 1), min(cmp.Or(size, 30), 100)
	if number*size < len(items) {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, r.Host, r.URL.Path, number+1))
	}
	reply(w, http.StatusOK, append([]T{}, items[min((number-1)*size, len(items)):min(number*size, len(items))]...))
}

func (s *Server) listThreads(w http.ResponseWriter, r *http.Request) {
	var pulls []api.PullRequest
	for _, t := range s.threads.all {
		pull := api.PullRequest{
			Number: &t.Number, Title: &t.Title, User: &api.User{Login: &t.Author}, UpdatedAt: &api.Timestamp{Time: t.updated},
			HTMLURL: new(fmt.Sprintf("https://github.com/%s/%s/pull/%d", Owner, Name, t.Number)),
		}
		if !t.Unmerged {
			pull.MergedAt = pull.UpdatedAt
		}
		pulls = append(pulls, pull)
	}
	if r.FormValue("sort") != "updated" {
		slices.SortFunc(pulls, func(a, b api.PullRequest) int { return *b.Number - *a.Number })
	}
	page(s, w, r, pulls)
}

func (s *Server) listOfThread(w http.ResponseWriter, r *http.Request) {
	i := slices.IndexFunc(s.threads.all, func(t Thread) bool { return strconv.Itoa(t.Number) == r.PathValue("number") })
	if i < 0 {
		Refuse(w, http.StatusNotFound, "Not Found")
		return
	}
	type entry struct {
		User     *api.User `json:"user,omitempty"`
		Body     string    `json:"body,omitempty"`
		Filename string    `json:"filename,omitempty"`
	}
	var entries []entry
	switch t := s.threads.all[i]; r.PathValue("kind") + "/" + r.PathValue("list") {
	case "issues/comments":
		for _, comment := range t.Comments {
			entries = append(entries, entry{User: &api.User{Login: &t.Reviewer}, Body: comment})
		}
	case "pulls/reviews":
		entries = append(entries, entry{User: &api.User{Login: &t.Reviewer}})
	case "pulls/files":
		for _, file := range t.Files {
			entries = append(entries, entry{Filename: file})
		}
	}
	page(s, w, r, entries)
}
