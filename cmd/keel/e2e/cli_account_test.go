package e2e

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func keyVariable(provider policy.Provider) string {
	return map[policy.Provider]string{policy.Claude: "ANTHROPIC_API_KEY", policy.Codex: "OPENAI_API_KEY"}[provider]
}

func credentialOf(r modeltest.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") + r.Header.Get("X-Api-Key")
}

// logIn stores a dummy login, and points the CLI at the model in its own settings, with no retries.
func logIn(w *kt.World, model *modeltest.Model, provider policy.Provider) {
	files := map[string]string{
		".credentials.json": `{"claudeAiOauth": {"accessToken": "dummy-login", "expiresAt": 4102444800000, "scopes": ["user:inference"]}}`,
		"settings.json":     `{"env": {"ANTHROPIC_BASE_URL": "` + model.URL + `"}}`,
	}
	if provider == policy.Codex {
		files = map[string]string{
			"auth.json": `{"auth_mode": "apikey", "OPENAI_API_KEY": "dummy-login"}`,
			"config.toml": `model_provider = "own"
				model_providers.own = {name = "own", base_url = "` + model.URL + `/v1", requires_openai_auth = true, request_max_retries = 0, stream_max_retries = 0}`,
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(settingsFolder(w), name), []byte(content), 0o600); err != nil {
			w.T.Fatal(err)
		}
	}
}

func noFileHolds(t *testing.T, dir, secret string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(secret)) {
			t.Errorf("%s holds the key", path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Field fault 12.
func TestRealCLIsBillTheLoginUnlessTheKeyIsChosen(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		logIn(w, model, provider)
		c := w.Connect()
		c.Do("put_agent", `{"handle": "keyed", "auth": "api_key"}`)
		for _, want := range []struct{ agent, credential, notice string }{{"", "dummy-login", "left out"}, {"keyed", modeltest.Key, "billed to"}} {
			first, in := len(model.Requests()), cliJob()
			held, reached, release := modeltest.Hold(modeltest.Shell("env; echo right >answer"))
			model.Then(append([]modeltest.Step{held}, claimAfter("true")[1:]...)...)
			in.Agent = want.agent
			id := c.Open(in)
			<-reached
			noFileHolds(t, w.Home, modeltest.Key)
			release()
			r := c.Await(id, policy.Done)

			kt.Equal(t, "the credential", credentialOf(model.Requests()[first]), want.credential)
			kt.Equal(t, "the cost is an estimate", r.CostEstimated, want.agent == "")
			kt.Contains(t, strings.Join(r.Notices, "\n"), keyVariable(provider), want.notice)
			if want.agent == "" && strings.Contains(model.Requests()[first+1].Result, modeltest.Key) {
				t.Error("the agent's shell has the key")
			}
		}
		noFileHolds(t, w.Home, modeltest.Key)
	})
}

func TestRealCLIsBillEachOpenersOwnKey(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		var clients []*kt.Client
		var sessions []string
		for _, key := range []string{"dummy-key-one", "dummy-key-two"} {
			w.Env = append(w.Env, keyVariable(provider)+"="+key)
			model.Then(askThen("Which word?")...)
			c := w.Connect()
			clients, sessions = append(clients, c), append(sessions, c.Open(cliJob()))
			c.Await(sessions[len(sessions)-1], policy.Waiting)
		}
		// The bill stays the opener's, whoever answers.
		model.Then(claimAfter("echo right >answer")...)
		clients[1].Answer(clients[1].Status(sessions[0]), "right")
		clients[1].Await(sessions[0], policy.Done)

		var billed []string
		for _, request := range model.Requests() {
			billed = append(billed, strings.TrimPrefix(credentialOf(request), "dummy-key-"))
		}
		kt.Equal(t, "the keys billed", strings.Join(billed, " "), "one one two two one one one")
		noFileHolds(t, w.Home, "dummy-key-")
	})
}

// Field fault 17.
func TestRealCLIsAreFoundFromABarePath(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		cli := modeltest.CLI(t, provider)
		node, err := exec.LookPath("node")
		if err != nil {
			t.Skip("needs node on PATH")
		}
		// This folder is no version manager's, so only the login shell or the setting leads to it.
		w.Sh("mkdir " + w.Dir + "/own; ln -s " + cli + " " + node + " " + w.Dir + "/own")
		shell := w.Write("login-shell", "#!/bin/sh\necho Welcome; export PATH="+w.Dir+"/own:$PATH; shift 2; exec sh \"$@\"")
		setting := "KEEL_PROVIDERS_" + strings.ToUpper(string(provider)) + "_PATH="
		bare := append(slices.Clip(w.Env), "PATH=/usr/bin:/bin", "SHELL=/bin/false")

		w.Env = append(slices.Clip(bare), setting+w.Dir+"/missing")
		w.Connect().Refused("open_session", tools.OpenIn{Goal: "Do it"}, "providers."+string(provider)+".path", "missing")
		for _, lead := range []string{"SHELL=" + shell, setting + w.Dir + "/own/" + string(provider)} {
			w.Env = append(slices.Clip(bare), lead)
			model.Then(claimAfter("echo right >answer")...)
			c := w.Connect()
			c.Await(c.Open(cliJob()), policy.Done)
		}
	})
}

// Field fault 8.
func TestRealCLIsQuotaHoldsEverySession(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		const reset = 4102491960
		logIn(w, model, provider)
		model.Then(modeltest.Fail(http.StatusTooManyRequests, map[string]string{
			"anthropic-ratelimit-unified-status":               "rejected",
			"anthropic-ratelimit-unified-reset":                "4102491960",
			"anthropic-ratelimit-unified-representative-claim": "seven_day",
		}).With(modeltest.APIError{Type: "usage_limit_reached", Message: "limit", ResetsAt: reset}))
		w.Env = append(w.Env, "KEEL_LIMITS_BACKOFF=1ms", "KEEL_WORKER_CONCURRENCY=1", "KEEL_AUTH=login")
		c := w.Connect()
		sessions := []string{c.Open(cliJob()), c.Open(cliJob()), c.Open(cliJob())}
		// The one worker takes jobs in order, so it has passed over all three when this one is done.
		c.Await(c.Open(job(w.Agent(putRight))), policy.Done)
		for c.Status(sessions[0]).ResumesAt.IsZero() {
			c.Do("wait", tools.WaitIn{Session: sessions[0], Timeout: new(0.1)})
		}
		for _, id := range sessions {
			r := c.Status(id)
			if late := r.ResumesAt.Sub(time.Unix(reset, 0)); r.State != policy.Running || late < 0 || late > time.Minute {
				t.Errorf("the session is %s until %s", r.State, r.ResumesAt)
			}
		}
		kt.Equal(t, "requests", len(model.Requests()), 1)

		c.Do("cancel", tools.OfSession{Session: sessions[1]})
		c.Do("cancel", tools.OfSession{Session: sessions[2]})
		model.Then(claimAfter("echo right >answer")...)
		c.Do("send_message", tools.MessageIn{OfSession: tools.OfSession{Session: sessions[0]}, Text: "Try now", Interrupt: true})
		c.Await(sessions[0], policy.Done)
	})
}

func TestRealCLIsBackOffFromAnOverload(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		logIn(w, model, provider)
		overloaded := modeltest.Fail(http.StatusServiceUnavailable, nil).Once()
		model.Then(append([]modeltest.Step{overloaded, overloaded}, claimAfter("echo right >answer")...)...)
		w.Env = append(w.Env, "KEEL_LIMITS_BACKOFF=100ms")
		c, in := w.Connect(), cliJob()
		in.Turns, in.Repairs = new(1), new(0) // A refused turn spends neither.
		id := c.Open(in)
		c.Await(id, policy.Done)
		for turn, wait := range []time.Duration{100 * time.Millisecond, 200 * time.Millisecond} {
			refused, next := c.Turn(id, turn+1).Result, c.Turn(id, turn+2).Result
			kt.Equal(t, "the ending", refused.Ending, policy.Overloaded)
			kt.Equal(t, "the next turn waited", next.Spawned.After(refused.Spawned.Add(refused.Duration+wait)), true)
		}
		kt.Contains(t, model.Requests()[2].Text, "ANSWER right")
	})
}
