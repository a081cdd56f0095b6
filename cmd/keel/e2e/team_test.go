package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

func TestAMentionConsultsAMember(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_agent", tools.AgentIn{Handle: "ada", Role: new("expert"), Command: new(w.Agent(`cp "$PROMPT" "$W/asked"; echo junk >junk; echo "The word is right, having read $(cat draft)."`))})
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Agents: &[]string{"coder", "ada"}})
	prose := `echo my draft >draft; printf 'A secret.\n\nI am stuck on a word.\n\n@ada which? Not @bob, nor me, @coder.\n\nMail x@ada.org or use @ada/lib.\n'; finish`
	id := c.Open(job(w.Agent(prose, putRight)))
	r := c.Await(id, policy.Done)

	asked := w.Sh("cat " + w.Dir + "/asked")
	kt.Contains(t, asked, "I am stuck on a word.", "@ada which?")
	kt.Equal(t, "the consultant saw more", strings.Contains(asked, "A secret") || strings.Contains(asked, "Do the job"), false)
	kt.Contains(t, c.Turn(id, 3).Prompt, "The word is right, having read my draft.")
	kt.Equal(t, "the files", w.Sh("git diff --name-only main "+r.Branch), "answer\ndraft")
	kt.Equal(t, "turns", r.Turns, 3)
	kt.Contains(t, c.Read("keel://sessions/"+id+"/cost"), `"node":"implement.ask1","duty":"work","agent":"ada"`)
}

// Field fault 9.
func TestAChainOfConsultationsEnds(t *testing.T) {
	w, c := start(t, wrongFile)
	members := []string{"m1", "m2", "m3", "m4", "m5"}
	for i, handle := range members {
		c.Do("put_agent", tools.AgentIn{Handle: handle, Command: new(w.Agent(fmt.Sprintf(`echo right >answer; says '# @' || echo "Ask @m%d or @m1."; finish`, i+2)))})
	}
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Agents: &members, Checks: &[]string{isRight}})
	deep := c.Open(tools.OpenIn{})
	c.Await(deep, policy.Done)
	kt.Equal(t, "the deepest consultant", graphOf(c, deep)["implement.ask1.ask1.ask1"].Agent, "m4")
	kt.Equal(t, "nodes", len(graphOf(c, deep)), 5)

	c.Do("put_agent", tools.AgentIn{Handle: "m1", Command: new(w.Agent(`echo "Thanks, @m5."; ` + putRight))})
	endless := c.Open(tools.OpenIn{})
	c.Await(endless, policy.Done)
	kt.Contains(t, c.Thread(endless), "not started: the limits are")
}

func TestADecisionRegistersASpecialist(t *testing.T) {
	w, c := start(t, wrongFile)
	verse := part("a")
	verse.Role = "poet"
	hire := `declare '{"status": "needs_user", "question": "It must rhyme", "hire": {"handle": "byron", "role": "poet", "prompt": "Rhyme."}}'`
	id := c.Open(tools.OpenIn{Workflow: "feature", SkipGate: "test", Command: cast(w, nil,
		"Answer: allow", declares(policy.Outcome{Plan: planOf(verse)}), "keel has asked you to plan", hire,
	)})
	r := c.Await(id, policy.Waiting)
	c.Refused("read", `{"uri": "keel://agents/byron"}`, "not found")
	c.Answer(r, policy.Allow)
	c.Await(id, policy.Done)
	kt.Equal(t, "the author", graphOf(c, id)["a"].Agent, "byron")
	kt.Contains(t, c.Read("keel://agents/byron"), "Rhyme.")
}

func TestWorkflowsAreLinted(t *testing.T) {
	_, c := start(t, wrongFile)
	for fields, want := range map[string]string{
		`"role": "poet"`:                                `needs a member with the role "poet"`,
		`"reviewer": "auditor"`:                         "redundant",
		`"gates": ["review"], "role": "auditor"`:        "would review their own work",
		`"gates": ["review"], "reviewer": "poet"`:       `needs a reviewer with the role "poet"`,
		`"gates": ["premortem"]`:                        "add the gate plan",
		`"gates": ["plan", "impact"], "kind": "review"`: "nothing can satisfy",
		`"gates": ["vibes"]`:                            "one of plan",
	} {
		c.Refused("put_workflow", `{"name": "w", `+fields+`}`, want)
	}
	c.Refused("read", `{"uri": "keel://workflows/w"}`, "not found")
}

func TestAReviewGateNeedsNoPlan(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_workflow", `{"name": "reviewed", "gates": ["review"]}`)
	in := job(cast(w, nil, "keel has given you a coding job", putRight))
	in.Workflow = "reviewed"
	id := c.Open(in)
	kt.Equal(t, "turns", c.Await(id, policy.Done).Turns, 2)
	kt.Equal(t, "the reviewer", graphOf(c, id)["implement"].Verdicts[0].By, "auditor")
}

func TestAWorkflowCanBeSwappedUntilTheFirstTurn(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Hold: true, Command: cast(w, planOf(part("a")))})
	kt.Equal(t, "the decision", c.Await(id, policy.Waiting).Kind, policy.DecideStart)
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Workflow: "feature"})
	c.Answer(c.Await(id, policy.Waiting), policy.Continue)
	kt.Equal(t, "the decision", c.Await(id, policy.Waiting).Kind, policy.DecidePlan)
	c.Refused("revise_plan", tools.ReviseIn{OfSession: of(id), Workflow: "quick"}, "has begun")
}

func TestAProjectsTermsHoldBeforeAnySpend(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_agent", `{"handle": "absent", "provider": "codex"}`)
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, ReadOnly: new(true), Models: &map[string]string{"coder": "small"}})
	c.Refused("open_session", job("true"), "read-only")
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(part("a")))})
	kt.Contains(t, c.Await(id, policy.GaveUp).Reason, "read_only")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/receipt"), "custom (small)")

	w.Env = append(w.Env, "KEEL_PROVIDERS_CODEX_PATH=/no/such/codex")
	c = w.Connect()
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, ReadOnly: new(false), Agents: &[]string{"coder", "absent"}})
	c.Refused("open_session", job("true"), "@absent cannot work", "/no/such/codex")
}

func TestTheCallerCanBeTheWorker(t *testing.T) {
	w, c := start(t, wrongFile)
	const done = "```keel-outcome\nstatus: done\n```"
	id := c.Open(tools.OpenIn{Provider: "manual", Checks: []string{isRight}})
	r := c.Await(id, policy.Waiting)
	kt.Contains(t, c.Read(regexp.MustCompile(`keel://\S+\d`).FindString(r.Question.Question)), "Do the job")
	w.Sh("echo nearly >" + r.Worktree + "/answer")
	c.Do("submit_result", tools.SubmitIn{OfSession: of(id), Answer: done})

	r = c.Await(id, policy.Waiting)
	kt.Contains(t, c.Turn(id, r.Turns).Prompt, "answer is nearly")
	patch := "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-%s\n+right\n"
	c.Refused("submit_result", tools.SubmitIn{OfSession: of(id), Answer: done, Patch: fmt.Sprintf(patch, "other")}, "does not apply")
	c.Do("submit_result", tools.SubmitIn{OfSession: of(id), Answer: done, Patch: fmt.Sprintf(patch, "nearly")})
	c.Await(id, policy.Done)
	c.Refused("submit_result", tools.SubmitIn{OfSession: of(id), Answer: done}, "no such manual turn")
}
