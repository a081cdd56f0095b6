package e2e

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
)

func TestClosingTheTerminalCancelsNothing(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	if signal.Ignored(syscall.SIGHUP) { // Under nohup, keel would inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	run := w.Command("run", "Fix it", "--check", job("").Checks[0], "--command", w.Agent(`hold first; `+putRight))
	must(t, run.Start())
	gate.Reached()
	must(t, run.Process.Signal(syscall.SIGHUP))
	_ = run.Wait()
	gate.Open()
	c.Await(fieldOf(c.Do("status", `{}`), "session"), policy.Done)
}

func TestAWorkerThatCannotStartRaisesADecision(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	settings := w.Configure("")
	c := w.Connect()
	w.Configure("limits: {budgett_usd: 3}")
	r := c.Await(c.Open(job(w.Agent(putRight))), policy.Waiting)
	kt.Contains(t, r.Question.Question, "worker cannot start", "budgett_usd")
	must(t, os.WriteFile(settings, nil, 0o600))
	c.Answer(r, policy.Continue)
	c.Await(r.Session, policy.Done)
}

func TestIgnoredFilesOutliveTheWorktree(t *testing.T) {
	w, c := start(t, wrongFile+`; printf '*.csv\nnode_modules\n' >.gitignore`)
	r := c.Await(c.Open(job(w.Agent(`mkdir data node_modules; echo rows >data/out.csv; touch node_modules/x; `+putRight))), policy.Done)
	kt.Contains(t, strings.Join(r.Notices, " "), "git ignores", ": data/out.csv.")
	kt.Equal(t, "the file", w.Sh("cat "+filepath.Join(w.Home, "sessions", r.Session, "ignored", "*", "data", "out.csv")), "rows")
}

func TestAProjectMadeReadOnlyGetsNoMoreWritingTurns(t *testing.T) {
	w, c := start(t, wrongFile)
	r := c.Status(c.Await(c.Open(job(w.Agent(`outcome needs_user Why`, putRight))), policy.Waiting).Session)
	c.Do("put_project", `{"name": "`+r.Project+`", "read_only": true}`)
	c.Answer(r, "Go on")
	kt.Contains(t, c.Await(r.Session, policy.Waiting).Question.Question, "read-only")
	kt.Equal(t, "tree", kt.Call[resources.Report](c, "cancel", of(r.Session)).Tree, r.Tree)
}

func TestAWorkflowNeedsTheTurnsThatItsGatesTake(t *testing.T) {
	_, c := start(t, "")
	c.Refused("put_workflow", `{"name": "tight", "gates": ["plan", "review"], "max_turns": 2}`, "at least 3 turns")
}
