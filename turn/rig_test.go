package turn

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func TestMain(m *testing.M) {
	process.Init()
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

const doneBlock = "Finished.\n```keel-outcome\nstatus: done\nsummary: edited\n```"

// A rig runs the turns of one conversation.
type rig struct {
	*testing.T
	spec       Spec
	model      *modeltest.Model
	seen       []Activity
	unconfined bool
	// onActivity, if set, hears each activity as it happens.
	onActivity func(Activity)
}

func baseSpec(t testing.TB) Spec {
	return Spec{
		ID: t.TempDir(), Dir: t.TempDir(), StateDir: t.TempDir(), PrivateDir: filepath.Join(t.TempDir(), "private"),
		Env:    []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()},
		System: "SYSTEM-TEXT", Prompt: "PROMPT-TEXT", Timeout: time.Minute,
	}
}

// eachCLI runs a test with the real claude and with the real codex.
func eachCLI(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex} {
		t.Run(string(provider), func(t *testing.T) { test(realCLI(t, provider)) })
	}
}

var everyProvider = flag.Bool("providers", false, "run all of the contract with gemini, copilot and opencode too, which takes minutes")

// eachProvider runs a test with the providers that start quickly. TestContract always has the slow ones too.
func eachProvider(t *testing.T, test func(*rig)) {
	t.Parallel()
	providers := []policy.Provider{policy.Claude, policy.Codex}
	if *everyProvider {
		providers = CLIs()
	}
	for _, provider := range append(providers, policy.API) {
		t.Run(string(provider), func(t *testing.T) { test(realCLI(t, provider)) })
	}
}

func realCLI(t *testing.T, provider policy.Provider, more ...string) *rig {
	t.Parallel()
	r := &rig{T: t, spec: baseSpec(t), model: modeltest.Start(t)}
	r.open(r.model.AgentOf(provider), append(r.model.Environ(provider), more...))
	return r
}

// scripted gives a rig whose provider is played by a shell script.
func scripted(t *testing.T, provider policy.Provider, script string) *rig {
	r := &rig{T: t, spec: baseSpec(t)}
	r.spec.Agent = policy.Agent{Provider: provider, Command: script}
	r.spec.Access.Path = program(t, filepath.Join(t.TempDir(), "cli"), script)
	return r
}

// open does what the engine does when a session opens.
func (r *rig) open(agent policy.Agent, environ []string) {
	r.Helper()
	env := process.Environment(r.Context(), environ)
	agent, access, err := Find(r.Context(), agent, nil, environ, env)
	if err != nil {
		r.Fatal(err)
	}
	for _, name := range access.Secrets {
		env = append(env, name+"="+process.Getenv(environ, name))
	}
	r.spec.Agent, r.spec.Access, r.spec.Env = agent, access, env
}

func (r *rig) run(want policy.Ending, steps ...modeltest.Step) policy.TurnResult {
	r.Helper()
	return r.runUntil(r.Context(), want, steps...)
}

func (r *rig) runUntil(ctx context.Context, want policy.Ending, steps ...modeltest.Step) policy.TurnResult {
	r.Helper()
	if r.model != nil {
		r.model.Then(steps...)
	}
	r.seen = nil
	result := Run(ctx, r.confined(), func(activity Activity) {
		r.seen = append(r.seen, activity)
		if r.onActivity != nil {
			r.onActivity(activity)
		}
	})
	if result.Ending != want || (result.Detail == "") != (want == policy.Completed) {
		r.Fatalf("ended %s (%s), want %s\n%+v", result.Ending, result.Detail, want, r.activities(Notice))
	}
	if _, err := os.Stat(r.spec.PrivateDir); !errors.Is(err, os.ErrNotExist) {
		r.Error("the private folder is left")
	}
	r.spec.Conversation = result.Conversation
	return result
}

// confined holds a real CLI as the engine does.
func (r *rig) confined() Spec {
	spec := r.spec
	if r.model != nil && !r.unconfined && process.Available().Missing == "" {
		hidden := filepath.Dir(spec.PrivateDir)
		spec.Confine = &process.Confinement{Write: process.Caches(spec.Env), Hide: []string{hidden}, TempIn: hidden}
		if !spec.ReadOnly {
			spec.Confine = spec.Confine.Writing(spec.Dir)
		}
	}
	return spec
}

// withoutRetries points the CLI at url. Only for a provider of the user's own can codex be told not to retry.
func (r *rig) withoutRetries(url string) {
	r.spec.Env = append(r.spec.Env, "ANTHROPIC_BASE_URL="+url)
	write(r, filepath.Join(codexHome(r.spec.Env), "config.toml"), `model_provider = "own"
		model_providers.own = { name = "own", base_url = "`+url+`", request_max_retries = 0, stream_max_retries = 0 }`)
}

func (r *rig) activities(kind Kind) []Activity {
	return slices.DeleteFunc(slices.Clone(r.seen), func(a Activity) bool { return a.Kind != kind })
}

func (r *rig) lastRequest() modeltest.Request {
	requests := r.model.Requests()
	return requests[len(requests)-1]
}

func (r *rig) path(name string) string { return filepath.Join(r.spec.Dir, name) }

func (r *rig) read(name string) string {
	r.Helper()
	text, err := os.ReadFile(r.path(name))
	if err != nil {
		r.Fatal(err)
	}
	return string(text)
}

func (r *rig) shell(command string) string {
	r.Helper()
	cmd := process.Shell(command)
	cmd.Dir, cmd.Env, cmd.Timeout = r.spec.Dir, r.spec.Env, time.Minute
	output, err := process.Output(r.Context(), cmd)
	if err != nil {
		r.Fatal(err)
	}
	return string(output)
}

type note struct {
	Text string `json:"text"`
}

// serveMCP gives the turns an endpoint with one tool, note.
func (r *rig) serveMCP() {
	server := mcp.NewServer(&mcp.Implementation{Name: "keel"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "note"}, func(_ context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, note, error) {
		return nil, note{"noted " + in.Text}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	const token = "the-turn-token"
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, request)
	}))
	r.Cleanup(endpoint.Close)
	r.spec.MCPURL, r.spec.MCPToken = endpoint.URL, token
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
}

func program(t testing.TB, path, script string) string {
	// A parallel test that forks now would hold the file open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return write(t, path, "#!/bin/sh\n"+script+"\n")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text[max(0, len(text)-1500):])
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%q is in: %s", part, text[max(0, at-200):min(len(text), at+200)])
		}
	}
}

// tokens is the usage of n scripted requests, apart from its cost.
func tokens(n int64) policy.Usage {
	return policy.Usage{InputTokens: n * modeltest.InputTokens, OutputTokens: n * modeltest.OutputTokens}
}

func uncosted(usage policy.Usage) policy.Usage {
	usage.CostUSD, usage.Unpriced = 0, false
	return usage
}
