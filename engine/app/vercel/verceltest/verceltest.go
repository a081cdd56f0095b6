// Package verceltest serves, on loopback, the part of Vercel's API that a deploy uses.
package verceltest

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Token is the only one that the server takes.
const Token = "vercel-token-of-the-test"

// Server is an account. A build fails if a file holds the word BROKEN.
type Server struct {
	URL string

	mu          sync.Mutex
	projects    map[string]map[string]string // Each one's variables.
	blobs       map[string]string
	deployments []*Deployment
	faults      map[string]int
}

// Deployment is one that was made, with the variables that its project then had.
type Deployment struct {
	Name, Team string
	Files, Env map[string]string

	mark  string
	polls int
}

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{projects: map[string]map[string]string{}, blobs: map[string]string{}, faults: map[string]int{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, string){
		"GET /v9/projects/{name}": s.project, "POST /v1/projects": s.addProject, "POST /v10/projects/{id}/env": s.setVariable,
		"POST /v2/files": s.upload, "POST /v13/deployments": s.deploy, "GET /v6/deployments": s.list, "GET /v13/deployments/{id}": s.state,
		"GET /v3/now/deployments/{id}/events": func(*http.Request) (int, string) {
			return http.StatusOK, `{"type": "command", "text": "Running vite build\n"}` + "\n" + `{"type": "stderr", "text": "\u001b[31merror\u001b[0m: BROKEN is not defined"}` + "\n"
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, body := refuse(http.StatusForbidden, "forbidden")
			if fault := s.faults[pattern]; fault == http.StatusTooManyRequests {
				status, body = refuse(fault, "rate_limited")
			} else if r.Header.Get("Authorization") == "Bearer "+Token {
				if status, body = handle(r); status != http.StatusOK {
					defer func(fault int) { s.faults[pattern] = fault }(fault)
				} else if fault != 0 {
					status, body = fault, "<html>"
				}
			}
			delete(s.faults, pattern)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Fail spoils the next good answer of a route. Unless the status is 429, the request takes effect all the same.
func (s *Server) Fail(pattern string, status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[pattern] = status
}

// Deployments lists those that were made.
func (s *Server) Deployments() []*Deployment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.deployments)
}

func refuse(status int, code string) (int, string) {
	return status, fmt.Sprintf(`{"error": {"code": %q, "message": "It is %[1]s"}}`, code)
}

func (s *Server) project(r *http.Request) (int, string) {
	if s.projects["prj_"+r.PathValue("name")] == nil {
		return refuse(http.StatusNotFound, "not_found")
	}
	return http.StatusOK, fmt.Sprintf(`{"id": "prj_%s"}`, r.PathValue("name"))
}

func (s *Server) addProject(r *http.Request) (int, string) {
	var p struct{ Name string }
	if json.NewDecoder(r.Body).Decode(&p) != nil || s.projects["prj_"+p.Name] != nil {
		return refuse(http.StatusConflict, "conflict")
	}
	s.projects["prj_"+p.Name] = map[string]string{}
	return http.StatusOK, fmt.Sprintf(`{"id": "prj_%s"}`, p.Name)
}

func (s *Server) setVariable(r *http.Request) (int, string) {
	var v struct{ Key, Value string }
	variables := s.projects[r.PathValue("id")]
	if json.NewDecoder(r.Body).Decode(&v) != nil || variables == nil || variables[v.Key] != "" && r.FormValue("upsert") != "true" {
		return refuse(http.StatusBadRequest, "ENV_CONFLICT")
	}
	variables[v.Key] = v.Value
	return http.StatusOK, `{"created": {}, "failed": []}`
}

func (s *Server) upload(r *http.Request) (int, string) {
	data, _ := io.ReadAll(r.Body)
	digest := fmt.Sprintf("%x", sha1.Sum(data))
	if r.Header.Get("X-Now-Digest") != digest || r.Header.Get("X-Now-Size") != strconv.Itoa(len(data)) {
		return refuse(http.StatusBadRequest, "invalid_digest")
	}
	s.blobs[digest] = string(data)
	return http.StatusOK, `{}`
}

func (s *Server) deploy(r *http.Request) (int, string) {
	var order struct {
		Name, Project, Target string
		Meta                  map[string]string
		Files                 []struct{ File, SHA string }
	}
	if json.NewDecoder(r.Body).Decode(&order) != nil || s.projects[order.Project] == nil || order.Target != "production" {
		return refuse(http.StatusBadRequest, "bad_request")
	}
	d := &Deployment{Name: order.Name, Team: r.FormValue("teamId"), Files: map[string]string{}, Env: maps.Clone(s.projects[order.Project]), mark: order.Meta["keelDeploy"]}
	var missing []string
	for _, file := range order.Files {
		content, held := s.blobs[file.SHA]
		if d.Files[file.File] = content; !held {
			missing = append(missing, strconv.Quote(file.SHA))
		}
	}
	if len(missing) > 0 {
		return http.StatusBadRequest, `{"error": {"code": "missing_files", "missing": [` + strings.Join(missing, ",") + `]}}`
	}
	s.deployments = append(s.deployments, d)
	return http.StatusOK, fmt.Sprintf(`{"id": "%d", "readyState": "QUEUED"}`, len(s.deployments)-1)
}

func (s *Server) list(r *http.Request) (int, string) {
	if i := slices.IndexFunc(s.deployments, func(d *Deployment) bool { return d.mark == r.FormValue("meta-keelDeploy") }); i >= 0 {
		return http.StatusOK, fmt.Sprintf(`{"deployments": [{"uid": "%d"}]}`, i)
	}
	return http.StatusOK, `{"deployments": []}`
}

func (s *Server) state(r *http.Request) (int, string) {
	i, err := strconv.Atoi(r.PathValue("id"))
	if err != nil || i >= len(s.deployments) {
		return refuse(http.StatusNotFound, "not_found")
	}
	d := s.deployments[i]
	switch d.polls++; {
	case d.polls == 1:
		return http.StatusOK, `{"readyState": "BUILDING", "aliasAssigned": false}`
	case strings.Contains(fmt.Sprint(d.Files), "BROKEN"):
		return http.StatusOK, `{"readyState": "ERROR", "errorCode": "BUILD_FAILED", "errorMessage": "Command exited with 1"}`
	case d.polls == 2:
		return http.StatusOK, `{"readyState": "READY", "url": "guarded.vercel.test", "aliasAssigned": null}`
	}
	return http.StatusOK, fmt.Sprintf(`{"readyState": "READY", "url": "guarded.vercel.test", "aliasAssigned": 1799000000000, "alias": ["%s-team.vercel.test", "%[1]s.vercel.test"]}`, d.Name)
}
