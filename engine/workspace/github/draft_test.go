package github_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/engine/workspace/github"
	"keel/engine/workspace/github/githubtest"
)

func connect(t *testing.T, server *githubtest.Server, remote, token string) *github.Client {
	t.Helper()
	repo, err := github.ParseRemote(remote)
	if err != nil {
		t.Fatal(err)
	}
	client, err := github.Connect(t.Context(), repo, github.Options{APIURL: server.URL, Env: []string{"GH_TOKEN=" + token}})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func open(t *testing.T, server *githubtest.Server, request github.PullRequest) (github.Opened, error) {
	t.Helper()
	return connect(t, server, githubtest.RemoteURL, githubtest.Token).OpenDraft(t.Context(), request)
}

func fix() github.PullRequest {
	return github.PullRequest{Head: "keel/a&b#1", Title: "Fix the total", Body: "All checks pass."}
}

func TestOpenDraftCreatesThenUpdates(t *testing.T) {
	server, request := githubtest.New(t), fix()
	others := []githubtest.PullRequest{{Head: "other", Base: "main", Title: "Other"}, {Head: request.Head, Base: "main", Title: "Old", Closed: true}}
	for _, pull := range others {
		server.Add(pull)
	}
	for _, created := range []bool{true, false} {
		request.Body += " Again."
		opened, err := open(t, server, request)
		if want := (github.Opened{Number: 3, URL: "https://github.com/shop/cart/pull/3", Created: created}); opened != want {
			t.Fatalf("got %+v, %v, want %+v", opened, err, want)
		}
		want := githubtest.PullRequest{Head: request.Head, Base: "main", Title: request.Title, Body: request.Body, Draft: true}
		if got := server.PullRequests(); !slices.Equal(got[:2], others) || !slices.Equal(got[2:], []githubtest.PullRequest{want}) {
			t.Fatalf("the server holds %+v", got)
		}
	}
}

func TestOpenDraftKeepsWhatPeopleChanged(t *testing.T) {
	server, request := githubtest.New(t), fix()
	server.Add(githubtest.PullRequest{Head: request.Head, Base: "release", Title: "Old"})
	_, err := open(t, server, request)
	want := []githubtest.PullRequest{{Head: request.Head, Base: "release", Title: request.Title, Body: request.Body}}
	if got := server.PullRequests(); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the server holds %+v, %v", got, err)
	}
}

func TestNeverASecondPullRequest(t *testing.T) {
	for name, answer := range map[string]githubtest.Fault{
		"connection lost": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		"bad gateway":     func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) },
		"another was quicker": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			githubtest.Refuse(w, http.StatusUnprocessableEntity, "A pull request already exists for shop:keel/job.")
		},
	} {
		server := githubtest.New(t)
		server.FailNext(http.MethodPost, func(w http.ResponseWriter, r *http.Request, handler http.Handler) {
			handler.ServeHTTP(httptest.NewRecorder(), r)
			answer(w, r, handler)
		})
		if opened, err := open(t, server, fix()); opened.Number != 1 || len(server.PullRequests()) != 1 {
			t.Errorf("%s: got %+v, %v, and %d pull requests", name, opened, err, len(server.PullRequests()))
		}
	}

	server := githubtest.New(t)
	client := connect(t, server, githubtest.RemoteURL, githubtest.Token)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := client.OpenDraft(t.Context(), fix())
			return err
		})
	}
	if err := group.Wait(); err != nil || len(server.PullRequests()) != 1 {
		t.Errorf("eight at once: got %v, and %d pull requests", err, len(server.PullRequests()))
	}
}

func TestOpenDraftAfterATransfer(t *testing.T) {
	server := githubtest.New(t)
	for range 2 {
		server.FailNext(http.MethodGet, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, server.URL+"/repos/shop/cart", http.StatusMovedPermanently)
		})
		if opened, err := connect(t, server, "git@github.com:old/name", githubtest.Token).OpenDraft(t.Context(), fix()); opened.Number != 1 {
			t.Fatalf("got %+v, %v", opened, err)
		}
	}
}

func TestRedirectDoesNotCarryTheToken(t *testing.T) {
	server, elsewhere := githubtest.New(t), githubtest.New(t)
	server.FailNext(http.MethodPost, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, elsewhere.URL+"/repos/shop/cart/pulls", http.StatusTemporaryRedirect)
	})
	if _, err := open(t, server, fix()); err == nil || len(elsewhere.PullRequests()) > 0 {
		t.Fatalf("the other server accepted the request: %v", err)
	}
}

func TestLongTextIsCutToFit(t *testing.T) {
	server, request := githubtest.New(t), fix()
	request.Title, request.Body = strings.Repeat("é", 300)+"\nmore", strings.Repeat("界", 70_000)
	if _, err := open(t, server, request); err != nil {
		t.Fatal(err)
	}
	if got := server.PullRequests()[0]; strings.Contains(got.Title, "\n") || !strings.HasSuffix(got.Body, "界\n\n[cut to fit GitHub's limit]") {
		t.Fatalf("got the title %q and a body that ends in %q", got.Title, got.Body[len(got.Body)-40:])
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	refused := func(status int, message string, headers ...string) error {
		server := githubtest.New(t)
		server.FailNext(http.MethodPost, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for pair := range slices.Chunk(headers, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			githubtest.Refuse(w, status, message)
		})
		_, err := open(t, server, fix())
		return err
	}
	server := githubtest.New(t)
	_, badToken := connect(t, server, githubtest.RemoteURL, "expired").OpenDraft(t.Context(), fix())
	_, unknown := connect(t, server, "git@github.com:shop/other", githubtest.Token).OpenDraft(t.Context(), fix())
	_, empty := open(t, server, github.PullRequest{Head: "main"})
	_, plainHTTP := github.Connect(t.Context(), github.Repository{}, github.Options{APIURL: "http://git.example.com/api/v3"})
	_, noToken := github.Connect(t.Context(), github.Repository{Host: "github.com"}, github.Options{})
	noDrafts := refused(http.StatusUnprocessableEntity, "Draft pull requests are not supported in this repository.")
	for want, err := range map[string]error{
		"rejected the token from GH_TOKEN":     badToken,
		"github.com/shop/other does not exist": unknown,
		"No commits between main and main":     empty,
		"must be https":                        plainHTTP,
		"or set GH_TOKEN":                      noToken,
		"open an ordinary pull request":        noDrafts,
		"write access to pull requests":        refused(http.StatusForbidden, "Resource not accessible by personal access token"),
		"answered 503":                         refused(http.StatusServiceUnavailable, ""),
		"again after 2100-01-01T00:00:00Z":     refused(http.StatusForbidden, "API rate limit exceeded", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "4102444800"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if !errors.Is(noDrafts, github.ErrDraftsUnsupported) {
		t.Errorf("got %v, want ErrDraftsUnsupported", noDrafts)
	}
	earliest := time.Now().Add(time.Hour)
	err := refused(http.StatusTooManyRequests, "Too many requests", "Retry-After", "3600")
	if limit, ok := errors.AsType[*github.RateLimitError](err); !ok || limit.RetryAt.Before(earliest) {
		t.Errorf("got %v, want a wait of an hour", err)
	}
}
