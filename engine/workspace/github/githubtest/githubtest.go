// Package githubtest serves GitHub's API for pull requests and check runs on loopback, for one repository.
package githubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	api "github.com/google/go-github/v93/github"
)

// The repository, and the one token that may use it.
const (
	Owner     = "shop"
	Name      = "cart"
	RemoteURL = "https://github.com/" + Owner + "/" + Name + ".git"
	Token     = "test-token"
)

const repositoryID = 1

// PullRequest is one that the server holds. Its number is its place in [Server.PullRequests], from 1.
type PullRequest struct {
	Head   string `json:"head"`
	Base   string `json:"base"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	Draft  bool   `json:"draft"`
	Closed bool   `json:"-"`
}

// Fault answers a request in the server's place. It may call the server's own handler.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Server is a GitHub API on loopback.
type Server struct {
	// URL is the root of the API.
	URL string

	mu      sync.Mutex
	pulls   []PullRequest
	checks  []CheckRun
	threads threads
	faults  map[string]Fault
}

// New starts a server that ends with the test.
func New(t testing.TB) *Server {
	s := &Server{faults: map[string]Fault{}}
	const repository = "/api/v3/repos/" + Owner + "/" + Name
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+repository, s.repository)
	mux.HandleFunc("GET "+repository+"/pulls", s.list)
	mux.HandleFunc("POST "+repository+"/pulls", s.create)
	mux.HandleFunc("PATCH "+repository+"/pulls/{number}", s.edit)
	mux.HandleFunc("POST "+repository+"/check-runs", s.createCheckRun)
	mux.HandleFunc("GET "+repository+"/{kind}/{number}/{list}", s.listOfThread)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { Refuse(w, http.StatusNotFound, "Not Found") })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch fault := s.faults[r.Method]; {
		case r.Header.Get("Authorization") != "Bearer "+Token:
			Refuse(w, http.StatusUnauthorized, "Bad credentials")
		case fault != nil:
			delete(s.faults, r.Method)
			fault(w, r, mux)
		default:
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/api/v3"
	return s
}

// PullRequests returns all that the server holds.
func (s *Server) PullRequests() []PullRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pulls)
}

// Add stores a pull request, as if a person had opened it.
func (s *Server) Add(pull PullRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulls = append(s.pulls, pull)
}

// FailNext hands the next request with that method to fault.
func (s *Server) FailNext(method string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = fault
}

// Refuse writes an error in GitHub's form.
func Refuse(w http.ResponseWriter, status int, message string, details ...api.Error) {
	reply(w, status, api.ErrorResponse{Message: message, Errors: details})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client reports a broken answer.
}

func (s *Server) repository(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, api.Repository{ID: new(int64(repositoryID)), Owner: &api.User{Login: new(Owner)}, Name: new(Name), DefaultBranch: new("main")})
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("state") == "all" {
		s.listThreads(w, r)
		return
	}
	head, found := r.FormValue("head"), []api.PullRequest{}
	for i, pull := range s.pulls {
		if !pull.Closed && (!strings.Contains(head, ":") || head == Owner+":"+pull.Head) {
			found = append(found, s.view(i))
		}
	}
	reply(w, http.StatusOK, found)
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	var pull PullRequest
	if !decode(w, r, &pull) {
		return
	}
	if slices.ContainsFunc(s.pulls, func(p PullRequest) bool { return !p.Closed && p.Head == pull.Head && p.Base == pull.Base }) {
		invalid(w, api.Error{Code: "custom", Message: fmt.Sprintf("A pull request already exists for %s:%s.", Owner, pull.Head)})
		return
	}
	s.pulls = append(s.pulls, pull)
	reply(w, http.StatusCreated, s.view(len(s.pulls)-1))
}

func (s *Server) edit(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.PathValue("number"))
	if number < 1 || number > len(s.pulls) {
		Refuse(w, http.StatusNotFound, "Not Found")
		return
	}
	if pull := s.pulls[number-1]; decode(w, r, &pull) {
		s.pulls[number-1] = pull
		reply(w, http.StatusOK, s.view(number-1))
	}
}

// decode reads a request over pull, and refuses what GitHub refuses.
func decode(w http.ResponseWriter, r *http.Request, pull *PullRequest) bool {
	switch err := json.NewDecoder(r.Body).Decode(pull); {
	case err != nil:
		Refuse(w, http.StatusBadRequest, "Problems parsing JSON")
	case pull.Title == "":
		invalid(w, api.Error{Field: "title", Code: "missing_field"})
	case pull.Base == "":
		invalid(w, api.Error{Field: "base", Code: "invalid"})
	case pull.Head == pull.Base:
		invalid(w, api.Error{Code: "custom", Message: "No commits between " + pull.Base + " and " + pull.Head})
	case utf8.RuneCountInString(pull.Title) > 256:
		invalid(w, api.Error{Field: "title", Code: "custom", Message: "title is too long (maximum is 256 characters)"})
	case utf8.RuneCountInString(pull.Body) > 65536:
		invalid(w, api.Error{Field: "body", Code: "custom", Message: "body is too long (maximum is 65536 characters)"})
	default:
		return true
	}
	return false
}

func invalid(w http.ResponseWriter, detail api.Error) {
	detail.Resource = "PullRequest"
	Refuse(w, http.StatusUnprocessableEntity, "Validation Failed", detail)
}

func (s *Server) view(i int) api.PullRequest {
	pull := s.pulls[i]
	return api.PullRequest{
		Number: new(i + 1), HTMLURL: new(fmt.Sprintf("https://github.com/%s/%s/pull/%d", Owner, Name, i+1)),
		Title: &pull.Title, Body: &pull.Body, Draft: &pull.Draft,
		Head: &api.PullRequestBranch{Ref: &pull.Head, Repo: &api.Repository{ID: new(int64(repositoryID))}},
		Base: &api.PullRequestBranch{Ref: &pull.Base},
	}
}
