package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/cmd/keel/terminal"
	"keel/policy"
	"keel/resources"
	"keel/turn/modeltest"
)

func absent(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.6000s", part, text)
		}
	}
}

func TestTerminalShowsARunsGraphAndThenItsQuestion(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo wrong >answer`)
	working := w.Gate("working")
	agent := w.Agent(`hold working; outcome needs_user "Which$(printf '\033[2J') word?"`, `echo right >answer; finish`)
	run := w.Terminal("run", "Put it right", "--ephemeral", "--command", agent, "--check", "grep -x right answer")
	working.Reached()
	run.Shows("0/2 nodes · turn 1 · ")
	kt.Contains(t, run.Shows("running  turn 1"), "0/2 nodes · turn 1 · ", "Put it right", "pending")
	working.Open()
	absent(t, run.Shows("Enter leaves it for later): "), "nodes · ")
	run.Type("right\r")
	end := run.End()
	kt.Equal(t, "the exit code", end.Code, 0)
	kt.Contains(t, end.Stdout, "later): right\n", "Turn 2 declared done", "state     done")
	absent(t, end.Stdout, "nodes · ")
	absent(t, run.Sent, "keel-outcome", "\x1b[2J")
	kt.Contains(t, run.Sent, "\x1b[36m")
}

func TestTerminalWatchShowsSpendAndCancelsNothing(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo wrong >answer`)
	w.Model(policy.API, modeltest.Say("Let me ask.\n```keel-outcome\nstatus: needs_user\nquestion: Which word?\noptions: right, $(reboot), left\n```"))
	w.Env = append(w.Env, "NO_COLOR=1")
	report := kt.JSON[resources.Report](w, 3, "run", "Put it right", "--check", "true", "--budget", "4")

	all := w.Terminal("status", "--watch")
	screen := all.Shows("1 running or waiting")
	kt.Contains(t, screen, "? "+report.Session+" waiting · 0/2 nodes · turn 1 · ", "keel answer "+report.Decision+" <right | ")
	if !regexp.MustCompile(`of 4 USD|cost unknown, \d+ tokens`).MatchString(screen) || regexp.MustCompile(`\x1b\[\d+m`).MatchString(all.Sent) {
		t.Errorf("want the spend, and no colour: %q", all.Sent)
	}
	all.Type("\x03")
	kt.Equal(t, "the exit code after Ctrl-C", all.End().Code, 0)

	for typed, want := range map[string]string{
		"status ": report.Session + "\twaiting: Put it right\n:", "answer ": report.Decision + "\tWhich word?\n:", "answer " + report.Decision + " ": "right\nleft\n:",
		"call open_": "open_session\t", "run --workflow fea": "feature\n:", "verdict --project ": report.Project + "\n:",
	} {
		if got := w.Keel(append([]string{"__complete"}, strings.Split(typed, " ")...)...).Stdout; !strings.HasPrefix(got, want) {
			t.Errorf("keel %s completes to %q, want %q", typed, got, want)
		}
	}

	one := w.Terminal("status", report.Session, "--watch", "--json")
	one.Shows(`"state":"waiting"`)
	w.Keel("call", "cancel", `{"session": "`+report.Session+`"}`)
	end := one.End()
	lines := strings.Split(strings.TrimSpace(end.Stdout), "\n")
	last := kt.Decode[terminal.Session](t, lines[len(lines)-1])
	kt.Equal(t, "the last state", last.State, policy.Cancelled)
	kt.Equal(t, "the nodes", len(last.Nodes), 2)
	kt.Equal(t, "the exit code", end.Code, 2)
}

func TestTerminalAloneSeesALongCommandsSteps(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo 1 >answer; printf 'test:\n\t@sh "$$HOME/test.sh"\n' >Makefile`)
	running := w.Gate("running")
	w.Write("test.sh", "cd "+w.Dir+"; if mkdir once; then echo $$ >running.reached; read -r _ <running.open; fi")
	w.Sh(`echo 2 >answer`)
	verdict := w.Terminal("verdict")
	running.Reached()
	kt.Contains(t, verdict.Shows("Running make test"), "Judging the change")
	running.Open()
	if end := verdict.End(); !strings.HasPrefix(end.Stdout, "verdict: ") {
		t.Errorf("the steps are left on the screen:\n%s", end.Stdout)
	}
	kt.Equal(t, "stderr off a terminal", w.Keel("verdict", "--fresh").Stderr, "")

	w.Env = append(w.Env, "TERM=dumb")
	dumb := w.Terminal("verdict", "--fresh")
	kt.Contains(t, dumb.End().Stdout, "Running make test\n")
	absent(t, dumb.Sent, "\x1b")
}

func TestTerminalCompletionMakesNoStore(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo 1 >answer`)
	w.Env = append(w.Env, "KEEL_DATABASE_URL=")
	kt.Equal(t, "the sessions", w.Keel("__complete", "status", "").Stdout, ":36\n")
	if _, err := os.Stat(w.Home + "/store"); err == nil {
		t.Error("completion made a store")
	}
}

func TestTerminalTakesNoAnswerThatWasTypedBeforeItsQuestion(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "TERM=dumb")
	working := w.Gate("working")
	run := w.Terminal("run", "Put it right", "--ephemeral", "--command", w.Agent(`hold working; outcome needs_user "Which word?"`, `cp "$PROMPT" "$W/told"; `+putRight), "--check", isRight)
	working.Reached()
	run.Type("too-early\r")
	run.Shows("too-early")
	working.Open()
	run.Shows("Enter leaves it for later): ")
	run.Type("in-time\r")
	kt.Equal(t, "the exit code", run.End().Code, 0)
	kt.Equal(t, "the answer that the agent got", w.Sh("grep -oE 'too-early|in-time' "+w.Dir+"/told | sort -u"), "in-time")
}
