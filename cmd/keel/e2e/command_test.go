package e2e

import (
	"bytes"
	"os"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
)

func TestRunExitsByItsSessionsState(t *testing.T) {
	for _, c := range []struct {
		turn, check string
		state       policy.State
		code        int
	}{
		{putRight, isRight, policy.Done, 0},
		{putRight, "no-such-runner", policy.Unproven, 2},
		{`finish`, isRight, policy.GaveUp, 2},
		{`outcome needs_user "Which?"`, isRight, policy.Waiting, 3},
	} {
		t.Run(string(c.state), func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			w.Env = append(w.Env, "CI=true")
			out := w.Keel("run", "Do it", "--provider", "custom", "--command", w.Agent(c.turn), "--check", c.check, "--budget", "1", "--json")
			kt.Equal(t, "the exit code", out.Code, c.code)
			kt.Contains(t, out.Stdout, `"state": "`+string(c.state), `"session"`, `"branch"`, `"turns"`, `"cost_usd"`)
			kt.Equal(t, "stderr", out.Stderr, "")
			kt.Equal(t, "workers left behind", len(w.Workers()), 0)
		})
	}
}

func TestAnswerResumesARun(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "CI=true")
	r := kt.JSON[resources.Report](w, 3, "run", "Do it", "--check", isRight, "--command", w.Agent(`outcome needs_user "Which word?"`, putRight))
	kt.Contains(t, w.Keel("status").Stdout, "waiting", "Which word?", "keel answer "+r.Decision)
	out := w.Keel("answer", r.Decision, "the", "right", "one")
	kt.Equal(t, "the exit code", out.Code, 0)
	kt.Contains(t, out.Stdout, "done", r.Branch, "passed")
}

func TestInterruptingARunCancelsIt(t *testing.T) {
	t.Parallel()
	for _, ephemeral := range []string{"false", "true"} {
		w := kt.New(t, wrongFile)
		w.Env = append(w.Env, "KEEL_EPHEMERAL="+ephemeral)
		gate := w.Gate("first")
		var stdout, stderr bytes.Buffer
		run := w.Command("run", "Do it", "--json", "--command", w.Agent(`hold first`))
		if run.Stdout, run.Stderr = &stdout, &stderr; run.Start() != nil {
			t.Fatal("keel did not start")
		}
		agent := gate.Reached()
		_ = run.Process.Signal(os.Interrupt)
		_ = run.Wait()
		kt.Equal(t, "the state", kt.Decode[resources.Report](t, stdout.String()).State, policy.Cancelled)
		kt.Equal(t, "the agent lives", alive(agent), false)
		kt.Equal(t, "a warning in "+stderr.String(), bytes.Contains(stderr.Bytes(), []byte("WARN")), false)
	}
}

func TestCallPrintsTheResultOrFails(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "CI=true")
	opened := w.Keel("call", "open_session", `{"goal": "Do it", "checks": ["true"], "command": "`+w.Agent(putRight)+`"}`)
	id := kt.Decode[resources.Report](t, opened.Stdout).Session
	kt.Equal(t, "the state once the ephemeral call is over", kt.JSON[resources.Report](w, 0, "status", id).State, policy.Done)
	for want, args := range map[string][]string{`"status"`: {"call", "stats"}, "JSON object": {"call", "status", "{"}, "nosuch": {"status", "nosuch"}, "run": {"rnu"}} {
		out := w.Keel(args...)
		kt.Equal(t, "the exit code and stdout", out, kt.Output{Code: 1, Stderr: out.Stderr})
		kt.Contains(t, out.Stderr, want)
	}
	kt.Contains(t, w.Keel("version").Stdout, "keel ")
}

func TestSettings(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	for content, want := range map[string]string{
		"limits:\n  budget_ud: 5\n":     `did you mean "limits.budget_usd"`,
		"limits:\n  turn_timeout: 60\n": "with its unit",
		"limits:\n  turns: many\n":      "limits.turns",
		"limits: [\n":                   "config.yaml",
	} {
		w.Configure(content)
		kt.Contains(t, w.Keel("status").Stderr, want)
	}
	w.Configure("\ufeffLimits:\r\n  Budget_USD: 5\r\n\r\nworker:\r\n")
	run := []string{"run", "Do it", "--ephemeral", "--check", "true", "--command", w.Agent(putRight)}
	kt.Equal(t, "the file's budget", kt.JSON[resources.Report](w, 0, run...).BudgetUSD, 5)
	w.Env = append(w.Env, "KEEL_LIMITS_BUDGET_USD=7")
	kt.Equal(t, "the variable's budget", kt.JSON[resources.Report](w, 0, run...).BudgetUSD, 7)
	w.Env = append(w.Env, "KEEL_BUDGET_USD=1")
	kt.Contains(t, w.Keel("status").Stderr, "KEEL_LIMITS_BUDGET_USD")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "")
	w.Env = append(w.Env, "TMPDIR="+w.Dir)
	out := w.Keel("demo")
	kt.Equal(t, "the exit code", out.Code, 0)
	kt.Contains(t, out.Stdout, "SCRIPT", "1 failed", "2 passed, 0 failed", "these fail: ")
	_, command, _ := strings.Cut(out.Stdout, "See the branch: ")
	kt.Contains(t, w.Sh(command), "+	return (sorted[(len(sorted)-1)/2]")
}

func TestInitRegistersKeel(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "")
	path := w.Write(".cursor/mcp.json", `{"mcpServers": {"other": {"command": "other"}}}`)
	kt.Contains(t, w.Keel("init", "--client", "cursor").Stdout, "added")
	kt.Contains(t, w.Sh("cat "+path), `"other": {"command": "other"}`, kt.Binary(t), w.Home)
}
