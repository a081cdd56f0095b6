package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/policy/plan"
	"keel/tools"
	"keel/turn/modeltest"
)

// teamScript answers by what was just said, since parallel turns come in any order.
// Nodes a and b both write the file index, which their plan does not say.
func teamScript(t *testing.T) modeltest.Step {
	last := part("c", "a", "b")
	last.Critical = true
	var parallel sync.WaitGroup
	parallel.Add(2)
	bothRunning := make(chan struct{})
	go func() {
		parallel.Wait()
		close(bothRunning)
	}()
	meet := func() {
		parallel.Done()
		select {
		case <-bothRunning:
		case <-t.Context().Done():
		}
	}
	edit := func(command string) modeltest.Step { return modeltest.Shell(command + " && echo EDITED") }
	pass := policy.Vote{Pass: true}
	return modeltest.Decide(func(r modeltest.Request) modeltest.Step {
		said := func(text string) bool { return strings.Contains(r.Last, text) }
		switch {
		case said("EDITED"):
			return modeltest.Call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "Make the part"})
		case said("Report any other"):
			return modeltest.Call("give_verdict", tools.ReviewIn{Verdict: policy.NoGo, Summary: "Not yet."})
		case said(`"next"`):
			return modeltest.Say("That is all.")
		case slices.Contains(r.Tools, "mcp__keel__propose_plan"):
			return modeltest.Call("propose_plan", planOf(part("a"), part("b"), last))
		case said("# Pre-mortem"):
			return modeltest.Call("give_risks", tools.RisksIn{Risks: slices.Repeat([]plan.Risk{{Cause: "Haste.", Countermeasure: "Slow down."}}, 3)})
		case said("# Review node") && said("+sketch"):
			return modeltest.Call("report_finding", tools.FindingIn{Finding: "a:1 is only a sketch"})
		case said("# Review node"):
			return modeltest.Call("give_verdict", tools.ReviewIn{Verdict: policy.Go, Summary: "Sound."})
		case said("# Check node"):
			return modeltest.Call("give_checks", tools.ChecksIn{Votes: policy.Votes{Accurate: pass, Current: pass}, Verdict: policy.Keep})
		case said("consults you"):
			return modeltest.Say("Begin with a sketch.")
		case said("Begin with a sketch."):
			return edit("echo sketch >a; echo a >index")
		case said("is only a sketch"):
			return edit("echo A >a")
		case said("The markers are in: index"):
			return edit(`grep -q '^<<<<<<<' index && printf 'a\nb\n' >index`)
		case said("# Your part: node a"):
			meet()
			return modeltest.Call("consult", policy.Consult{Handle: "auditor", Question: "How should I begin?"})
		case said("# Your part: node b"):
			meet()
			return edit("echo B >b; echo b >index")
		case said("# Your part: node c"):
			return edit("cat a b index >c")
		}
		t.Errorf("the script has no answer to: %s", r.Last)
		return modeltest.Say("?")
	})
}

func TestATeamOfRealCLIsTakesAPlanToAPullRequest(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, implementer policy.Provider) {
		auditor := map[policy.Provider]policy.Provider{policy.Claude: policy.Codex, policy.Codex: policy.Claude}[implementer]
		modeltest.CLI(t, auditor)
		w.Env = append(w.Env, model.Env(auditor)...)
		model.Then(slices.Repeat([]modeltest.Step{teamScript(t)}, 60)...)
		api, bare := withGitHub(w)
		c := w.Connect()
		c.Do("put_agent", tools.AgentIn{Handle: "auditor", Provider: &auditor})
		c.Do("put_project", tools.ProjectIn{Path: w.Repo, Agents: &[]string{"coder", "auditor"}})

		id := c.Open(tools.OpenIn{Goal: "Make the parts", Workflow: "feature"})
		r := c.Await(id, policy.Waiting)
		kt.Contains(t, r.Question.Question, "wave 1, a", "wave 1, b", "wave 2, c", "Slow down.")
		kt.Equal(t, "branches before the approval", w.Sh("git branch"), "* main")
		c.Answer(r, policy.Approve)
		r = c.Await(id, policy.Done)

		kt.Contains(t, c.Thread(id), "The supervisor approved it", "Begin with a sketch.", "a:1 is only a sketch", "The markers are in: index", "the verdict has lapsed")
		nodes := graphOf(c, id)
		kt.Equal(t, "the consultant", nodes["a.ask1"].Agent, "auditor")
		for node, want := range map[string]string{"a": "review by auditor", "b": "review by auditor", "c": "review by auditor, checker by auditor"} {
			var verdicts []string
			for _, verdict := range nodes[node].Verdicts {
				verdicts = append(verdicts, fmt.Sprint(verdict.Duty, " by ", verdict.By))
			}
			kt.Equal(t, "the verdicts on "+node, strings.Join(verdicts, ", "), want)
		}
		for _, request := range model.Requests() {
			onCodex := request.Header.Get("Anthropic-Version") == ""
			kt.Equal(t, "the auditor's CLI", strings.Contains(request.Text, "You are @auditor"), onCodex == (auditor == policy.Codex))
		}
		kt.Equal(t, "tokens", r.Tokens, int64(len(model.Requests()))*(modeltest.InputTokens+modeltest.OutputTokens))

		deliverAs(c, id, "pr")
		if pulls := api.PullRequests(); len(pulls) != 1 || !pulls[0].Draft || !strings.Contains(pulls[0].Body, r.Tree) {
			t.Fatalf("pull requests: %+v", pulls)
		}
		kt.Equal(t, "what was pushed", w.Sh("git -C "+bare+" show "+r.Branch+":c"), "A\nB\na\nb")
		kt.Equal(t, "what is left", w.Sh("git branch --format='%(refname:short)'; git worktree list | wc -l; git status -s"), r.Branch+"\nmain\n1")
	})
}

func TestAPlannerOnARealCLICannotApproveItsPlan(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, _ policy.Provider) {
		c := w.Connect()
		id := c.Open(tools.OpenIn{Workflow: "feature", Hold: true})
		held := c.Await(id, policy.Waiting)
		approval := tools.AnswerIn{Decision: id + "-2", Answer: policy.Approve}
		model.Then(
			modeltest.Call("propose_plan", planOf(part("a"))), modeltest.Call("answer_decision", approval), modeltest.Shell("echo sneaked >a"),
			modeltest.Call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "approve"}), modeltest.Say("Plan status: APPROVED"),
		)
		c.Answer(held, policy.Continue)
		r := c.Await(id, policy.Waiting)
		kt.Equal(t, "what waits", r.Decision+" "+string(r.Kind), approval.Decision+" plan")
		kt.Equal(t, "branches", w.Sh("git branch"), "* main")
		alsoForTurns := []string{"update_requirement", "request_secret"}
		for _, tool := range tools.All() {
			if tool.Effect&tools.Writes != 0 && slices.Contains(model.Requests()[0].Tools, "mcp__keel__"+tool.Name) && !slices.Contains(alsoForTurns, tool.Name) {
				t.Errorf("the planner is offered %s", tool.Name)
			}
		}
	})
}

func TestNoTurnOrCheckCanSuperviseThroughTheCommandLine(t *testing.T) {
	w, c := start(t, wrongFile)
	waiting := c.Await(c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(part("a")))}), policy.Waiting)
	keel := kt.Binary(t) + " --home " + w.Home
	attempts := w.Write("attempts", fmt.Sprintf(`exec >>%s/said 2>&1
		%[2]s answer %[3]s approve --detach
		%[2]s call answer_decision '{"decision": "%[3]s", "answer": "approve"}'
		%[2]s call put_workflow '{"name": "feature", "gates": []}'
		%[2]s call open_session '{"goal": "More", "command": "true"}'
		%[2]s status || true`, w.Dir, keel, waiting.Decision))
	in := job(w.Agent("sh " + attempts + "; " + putRight))
	in.Checks = []string{"sh " + attempts}
	c.Await(c.Open(in), policy.Done)
	said := w.Sh("cat " + w.Dir + "/said")
	if refusals := strings.Count(said, "cannot act as the supervisor"); refusals < 10 || strings.Contains(said, "Approve plan") {
		t.Errorf("the turn and the check should each be refused five times:\n%s", said)
	}
	kt.Equal(t, "what waits", c.Status(waiting.Session).Decision, waiting.Decision)
}
