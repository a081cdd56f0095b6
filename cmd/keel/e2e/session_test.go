package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

func of(session string) tools.OfSession { return tools.OfSession{Session: session} }

func TestAQuestionSurvivesARestart(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(`echo draft >draft; outcome needs_user "Which word?"`, putRight)))
	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "the question", r.Question.Question, "Which word?")
	c.Close()
	killWorkers(t, w)

	c = w.Connect()
	kt.Equal(t, "the listed decision", kt.Call[tools.StatusOut](c, "status", `{}`).Decisions[0].Decision, r.Decision)
	c.Refused("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: " "}, "empty")
	c.Refused("answer_decision", tools.AnswerIn{Decision: id + "-9", Answer: "x"}, "no decision", "status")
	c.Answer(r, "right")
	c.Answer(r, "right")
	c.Refused("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: "left"}, "already answered")
	kt.Equal(t, "turns", c.Await(id, policy.Done).Turns, 2)
	kt.Contains(t, c.Turn(id, 2).Prompt, "Which word?", "Answer: right")
	kt.Contains(t, c.Thread(id), "answer supervisor: "+r.Decision)
	kt.Equal(t, "the system prompt", c.Turn(id, 2).System, c.Turn(id, 1).System)
}

func TestAMessageWaitsForTheTurnAndOutdatesItsClaim(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`hold first; `+putRight, `cat "$(grep -o '/.*-spec.txt' "$PROMPT")" "$(grep -o '/.*-inline.md' "$PROMPT")" >more; finish`)))
	gate.Reached()
	c.Do("send_message", tools.MessageIn{OfSession: of(id), Text: "Also add more", Files: tools.Files{
		Files: []string{w.Write("My Spec.txt", "by path\n")}, Inline: []tools.Inline{{Name: "../inline.md", Data: []byte("by content")}},
	}})
	gate.Open()
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the second turn's file", w.Sh("git show "+r.Branch+":more"), "by path\nby content")
	kt.Equal(t, "passes of the checks", strings.Count(c.Thread(id), "evidence:"), 1)
}

func TestAMessageInterruptsAndKeepsTheEdits(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`echo early >early; hold first`, putRight)))
	gate.Reached()
	c.Do("send_message", tools.MessageIn{OfSession: of(id), Text: "Change of plan", Interrupt: true})
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the first turn", c.Turn(id, 1).Result.Ending, policy.Interrupted)
	kt.Contains(t, c.Turn(id, 2).Prompt, "Do the job", "Change of plan")
	kt.Equal(t, "the early edit", w.Sh("git show "+r.Branch+":early"), "early")
}

func TestAMessageReopensASessionAndItsEvidenceLapses(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(putRight, `echo broken >answer; finish`)))
	c.Await(id, policy.Done)
	c.Send(id, "One more thing")
	kt.Equal(t, "the result", c.Await(id, policy.GaveUp).Evidence[0].Result, policy.Failed)
}

func TestCancelKeepsTheEditsAndCanBeUndone(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`echo early >early; hold first`, putRight)))
	agent := gate.Reached()
	c.Refused("deliver", of(id), "running", "wait")
	c.Refused("delete", tools.DeleteIn{URI: "keel://sessions/" + id}, "cancel first")
	r := kt.Call[resources.Report](c, "cancel", of(id))
	kt.Equal(t, "the state", r.State, policy.Cancelled)
	kt.Equal(t, "the agent lives", alive(agent), false)
	kt.Equal(t, "the early edit", w.Sh("git show "+r.Branch+":early"), "early")
	c.Send(id, "Go on after all")
	c.Await(id, policy.Done)
}

// Field fault 9: an agent that keeps itself going meets the turn limit.
func TestOnlyAPersonPassesTheCeiling(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_LIMITS_TURNS=3")
	c := w.Connect()
	in := job(w.Agent(`outcome in_progress "@coder please go on"`))
	in.BudgetUSD = new(21.0)
	c.Refused("open_session", in, "ceiling of 20 USD", "limits.budget_usd")
	in.BudgetUSD, in.Turns = nil, new(2)
	id := c.Open(in)

	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "turns", r.Turns, 2)
	c.Refused("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: "yes"}, "continue, stop")
	c.Answer(r, policy.Continue)
	r = c.Await(id, policy.Waiting)
	kt.Equal(t, "turns", r.Turns, 3)
	c.Refused("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: policy.Continue}, "only a person")
	kt.Contains(t, w.Keel("answer", r.Decision, policy.Continue).Stderr, "only a person")
	c.Send(id, "Just go on")
	kt.Equal(t, "turns", c.Await(id, policy.Waiting).Turns, 3)
}

func TestATurnThatRunsTooLongRaisesADecision(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_LIMITS_TURN_TIMEOUT=200ms")
	w.Gate("never")
	c := w.Connect()
	kt.Contains(t, c.Await(c.Open(job(w.Agent(`hold never`))), policy.Waiting).Question.Question, "over_time")
}

func TestChatNeedsNoRepository(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "")
	w.Repo = w.Dir
	c := w.Connect()
	agent := w.Agent(`echo "Hello there."`, `grep -c "Hello there" "$PROMPT"`)
	c.Refused("open_session", job(agent), "no project", "absolute path")
	id := c.Open(tools.OpenIn{Goal: "Hi", Workflow: "Chat", Command: agent})
	kt.Equal(t, "the reply", c.Await(id, policy.Done).Summary, "Hello there.")
	c.Send(id, "What did you say?")
	kt.Equal(t, "the reply", c.Await(id, policy.Done).Summary, "1")
	c.Refused("deliver", of(id), "chat")
}

func TestChatLeavesNoTraceInARepository(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Workflow: "chat", Command: w.Agent(`cat answer`)})
	kt.Equal(t, "the reply", c.Await(id, policy.Done).Summary, "wrong")
	kt.Equal(t, "the branches", w.Sh("git branch"), "* main")
}

func TestWaitReturnsTheSessionThatNeedsTheCaller(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("slow")
	slow, quick := c.Open(job(w.Agent(`hold slow; `+putRight))), c.Open(job(w.Agent(putRight)))
	out := kt.Call[tools.WaitOut](c, "wait", tools.WaitIn{Sessions: []string{slow, quick}, Timeout: new(240.0)})
	kt.Equal(t, "the session", out.Session, quick)
	kt.Equal(t, "the other", out.Others[0].Session, slow)
	gate.Reached()
	out = kt.Call[tools.WaitOut](c, "wait", `{"timeout_s": 0}`)
	kt.Equal(t, "the wait for all", fmt.Sprint(out.Session, out.TimedOut), fmt.Sprint(slow, true))
	gate.Open()
	c.Await(slow, policy.Done)
	c.Refused("wait", tools.WaitIn{Session: "nosuch"}, "nosuch", "status")
}

func TestARetriedCallStartsNothingTwice(t *testing.T) {
	w, c := start(t, wrongFile)
	in := job(w.Agent(putRight))
	in.Key = "once"
	ids := make([]string, 4)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() { ids[i] = c.Open(in) })
	}
	group.Wait()
	kt.Equal(t, "the ids", strings.Join(ids, ""), strings.Repeat(ids[0], 4))
	c.Await(ids[0], policy.Done)
	for range 2 {
		c.Do("send_message", tools.MessageIn{OfSession: of(ids[0]), Text: "Again", Idempotent: tools.Idempotent{Key: "message"}})
		kt.Equal(t, "turns", c.Await(ids[0], policy.Done).Turns, 2)
	}
	in.Goal = "Another job"
	c.Refused("open_session", in, "different call")
}

func TestBadRequestsAreRefusedBeforeAnySpend(t *testing.T) {
	w, c := start(t, wrongFile)
	empty := w.Dir + "/empty"
	w.Sh("git init -q " + empty)
	for arguments, want := range map[string]string{
		`"goal": " "`:                                "goal is empty",
		`"goal": "x", "agent": "codr"`:               `"coder"`,
		`"goal": "x", "workflow": "quik"`:            `"quick"`,
		`"goal": "x", "checks": [""]`:                "blank",
		`"goal": "x", "base": "--help"`:              "--help",
		`"goal": "x", "files": ["/no/such/file"]`:    "/no/such/file",
		`"goal": "x", "files": ["/dev/zero"]`:        "not a regular file",
		`"goal": "x", "project": "../repo"`:          "absolute path",
		`"goal": "x", "project": "` + w.Dir + `"`:    "git",
		`"goal": "x", "project": "` + empty + `"`:    "no commit",
		`"goal": "x", "provider": "codex"`:           "only for the custom provider",
		`"goal": "x", "budget_usd": 0`:               "at least",
		`"goal": "` + strings.Repeat("x", 2e6) + `"`: "limit is",
	} {
		c.Refused("open_session", `{"command": "true", `+arguments+`}`, want)
	}
	kt.Equal(t, "sessions", kt.Call[tools.StatusOut](c, "status", `{}`).Total, 0)
}

// Field faults 6 and 15.
func TestManySessionsAtOnceAreAllDoneAndListedInPages(t *testing.T) {
	w, c := start(t, wrongFile)
	const sessions = 50
	agent := w.Agent(putRight)
	var group sync.WaitGroup
	for i := range sessions {
		group.Go(func() {
			in := job(agent)
			in.Goal = fmt.Sprint(i, strings.Repeat(" wordy", 2000))
			c.Await(c.Open(in), policy.Done)
		})
	}
	group.Wait()
	seen, pages := map[string]bool{}, 0
	for in := (tools.StatusIn{}); pages == 0 || in.Cursor != ""; pages++ {
		page := kt.Call[tools.StatusOut](c, "status", in)
		kt.Equal(t, "the total", page.Total, sessions)
		for _, line := range page.Sessions {
			seen[line.Session] = true
		}
		in.Cursor = page.Cursor
	}
	if len(seen) != sessions || pages < 2 {
		t.Errorf("%d sessions in %d pages", len(seen), pages)
	}
}
