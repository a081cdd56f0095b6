// Package modeltest is a scripted model on loopback, against which tests run the
// real agent CLIs and keel's own loop with no login and no network.
//
// It speaks Anthropic Messages, OpenAI Responses and Chat Completions, and Google's
// generateContent. Each request takes the next [Step], and one script serves every provider.
package modeltest

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"keel/policy"
)

// Every answer reports these tokens, unless its step says otherwise.
const (
	InputTokens  = 100
	OutputTokens = 20
)

// Key is the API key that [Model.Env] sets.
const Key = "scripted-model-key"

// Model is a running scripted model.
type Model struct {
	// URL is the server's root, without /v1.
	URL string

	t        testing.TB
	home     string
	mu       sync.Mutex
	steps    []Step
	requests []Request
}

// Start serves a script until the test ends. A request past its end fails the test.
func Start(t testing.TB, steps ...Step) *Model {
	t.Helper()
	m := &Model{t: t, home: t.TempDir(), steps: slices.Clone(steps)}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Then adds steps to the script. They replace a [Fail] that has been reached.
func (m *Model) Then(steps ...Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.steps) > 0 && m.steps[0].reached {
		m.steps = m.steps[1:]
	}
	m.steps = append(m.steps, steps...)
}

// Requests returns the requests that took a step, in order.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Agent returns an agent of the api provider that asks this model, with the key of [Model.Env].
func (m *Model) Agent() policy.Agent {
	return policy.Agent{Provider: policy.API, Endpoint: m.URL + "/v1", Model: "scripted", Key: "SCRIPTED_API_KEY"}
}

// AgentOf returns an agent of a provider that bills the key of [Model.Env].
func (m *Model) AgentOf(provider policy.Provider) policy.Agent {
	if provider == policy.API {
		return m.Agent()
	}
	return policy.Agent{Provider: provider, Auth: policy.AuthAPIKey}
}

// Env returns the variables that point a CLI at the model, with a dummy key and
// an empty folder for its settings, so that it finds no real login. The model is
// also its proxy, and fails the test if the CLI turns to any other host.
func (m *Model) Env(provider policy.Provider) []string {
	env := []string{"HTTPS_PROXY=" + m.URL, "https_proxy=" + m.URL, "NO_PROXY=127.0.0.1,localhost", "no_proxy=127.0.0.1,localhost"}
	switch provider {
	case policy.Codex:
		return append(env, "OPENAI_BASE_URL="+m.URL+"/v1", "OPENAI_API_KEY="+Key, "CODEX_HOME="+m.home)
	case policy.Gemini:
		// Left to choose, it would first ask the model which model to ask.
		return append(env, "GOOGLE_GEMINI_BASE_URL="+m.URL, "GEMINI_API_KEY="+Key, "GEMINI_CLI_HOME="+m.home, "GEMINI_MODEL=gemini-2.5-pro")
	case policy.OpenCode:
		settings := `{"model": "scripted/m", "provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": %v, "apiKey": "{env:SCRIPTED_API_KEY}"},
			"models": {"m": {"attachment": true, "modalities": {"input": ["text", "image"], "output": ["text"]}}}}}}`
		dir := filepath.Join(m.home, "opencode")
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "opencode.json"), []byte(fill(settings, []any{m.URL + "/v1"})), 0o600)); err != nil {
			m.t.Fatal(err)
		}
		return append(env, "XDG_CONFIG_HOME="+m.home, "SCRIPTED_API_KEY="+Key)
	case policy.Copilot:
		return append(env, "COPILOT_OFFLINE=true", "COPILOT_PROVIDER_BASE_URL="+m.URL+"/v1", "COPILOT_PROVIDER_API_KEY="+Key, "COPILOT_MODEL=scripted", "COPILOT_HOME="+m.home,
			"COPILOT_PROVIDER_MAX_PROMPT_TOKENS=1000000",
			// It unpacks itself, which once is enough for all tests.
			"COPILOT_PKG_CACHE_HOME="+filepath.Join(os.Getenv("KEEL_TEST_NPM"), "copilot"))
	case policy.API:
		a := m.Agent()
		return append(env, a.Key+"="+Key, "KEEL_PROVIDERS_API_ENDPOINT="+a.Endpoint, "KEEL_PROVIDERS_API_MODEL="+a.Model, "KEEL_PROVIDERS_API_KEY="+a.Key)
	}
	return append(env,
		"ANTHROPIC_BASE_URL="+m.URL, "ANTHROPIC_API_KEY="+Key, "CLAUDE_CONFIG_DIR="+m.home,
		"CLAUDE_CODE_MAX_RETRIES=0", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1",
	)
}

// Environ returns a whole environment: [Model.Env], a scratch HOME, and a PATH that
// starts with the real CLI's folder. It skips the test where that CLI is missing.
func (m *Model) Environ(provider policy.Provider) []string {
	m.t.Helper()
	path := os.Getenv("PATH")
	if provider != policy.API {
		path = filepath.Dir(CLI(m.t, provider)) + ":" + path
	}
	return append(m.Env(provider), "PATH="+path, "HOME="+m.t.TempDir())
}

// CLI returns the path of the real CLI under KEEL_TEST_NPM, or skips the test.
func CLI(t testing.TB, provider policy.Provider) string {
	t.Helper()
	prefix := os.Getenv("KEEL_TEST_NPM")
	path, err := exec.LookPath(filepath.Join(prefix, "node_modules", ".bin", string(provider)))
	if prefix == "" || err != nil {
		t.Skipf("needs the real %s: set KEEL_TEST_NPM to an npm prefix that holds it", provider)
	}
	if _, err := exec.LookPath("node"); err != nil && provider != policy.Claude {
		t.Skipf("needs node on PATH, to start %s", provider)
	}
	return path
}

func (m *Model) serve(w http.ResponseWriter, r *http.Request) {
	var answer func(http.ResponseWriter, Step, Request, int)
	switch {
	case r.Method == http.MethodConnect:
		m.t.Errorf("a program under test tried to reach %s", r.Host)
		http.Error(w, "tests use no network", http.StatusForbidden)
		return
	case strings.HasSuffix(r.URL.Path, "/messages"):
		answer = answerMessages
	case strings.HasSuffix(r.URL.Path, "/responses"):
		answer = answerResponses
	case strings.HasSuffix(r.URL.Path, "/chat/completions"):
		answer = answerChat
	case strings.HasSuffix(r.URL.Path, ":streamGenerateContent"):
		answer = answerGemini
	case strings.HasSuffix(r.URL.Path, "/embeddings"):
		answerEmbeddings(w, r)
		return
	default:
		http.NotFound(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The CLI was interrupted.
	}
	request, err := parseRequest(r.Header, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	model, inPath := strings.CutSuffix(path.Base(r.URL.Path), ":streamGenerateContent")
	if inPath {
		request.Model = model
	}
	step, number := m.next(request)
	for step.decide != nil {
		step = step.decide(r.Context(), request)
	}
	if step.status == 0 {
		w.Header().Set("Content-Type", "text/event-stream")
		answer(w, step, request, number)
		return
	}
	for name, value := range step.headers {
		w.Header().Set(name, value)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(step.status)
	failure := []byte(fill("%v", []any{step.failure}))
	if inPath { // Google gives the status in the body.
		failure = []byte(fill(`{"code":%v,"message":%v}`, []any{step.status, step.failure.Message}))
	}
	_ = json.NewEncoder(w).Encode(struct {
		Type  string          `json:"type"`
		Error json.RawMessage `json:"error"`
	}{"error", failure})
}

func (m *Model) next(request Request) (step Step, number int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A request without tools is a CLI's own errand, such as a title.
	if len(request.Tools) == 0 && request.Header.Get("User-Agent") != "keel" && (len(m.steps) == 0 || !m.steps[0].reached) {
		return Say("ok"), 0
	}
	m.requests = append(m.requests, request)
	if len(m.steps) == 0 {
		m.t.Errorf("the scripted model has no step for request %d, which ends with: %s", len(m.requests), request.Last[max(0, len(request.Last)-1000):])
		return Fail(http.StatusBadRequest, nil), 0
	}
	if step = m.steps[0]; step.repeats {
		m.steps[0].reached = true
	} else {
		m.steps = m.steps[1:]
	}
	return step, len(m.requests)
}
