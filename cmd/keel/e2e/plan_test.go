package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/policy/plan"
	"keel/resources"
	"keel/tools"
)

// part is a node that has to make the file of its own name.
func part(id string, needs ...string) plan.Node {
	return plan.Node{ID: id, Title: "Make " + id, Needs: needs, Files: []string{id}, Verify: []string{"test -s " + id}, Contract: &plan.Contract{Out: []string{id}}}
}

func planOf(nodes ...plan.Node) *plan.Plan {
	return &plan.Plan{Objective: "Make the parts", Requirements: []plan.Requirement{{Text: "All parts exist"}}, Nodes: nodes}
}

// declares is the shell command that declares the outcome.
func declares(o policy.Outcome) string {
	o.Status = policy.OutcomeDone
	data, _ := json.Marshal(o)
	return "declare '" + strings.ReplaceAll(string(data), "'", `'\''`) + "'"
}

// cast is a scripted team. Each pair is the start of a line of a prompt, and what to do on it.
// Past those, the planner proposes the plan, judges agree, and a node makes its file, named in $node.
func cast(w *kt.World, p *plan.Plan, pairs ...string) string {
	pass := policy.Vote{Pass: true}
	pairs = append(pairs,
		"keel has asked you to plan", declares(policy.Outcome{Plan: p}),
		"# Pre-mortem", declares(policy.Outcome{Risks: []plan.Risk{{Cause: "Haste", Countermeasure: "Slow down"}, {Cause: "b", Countermeasure: "b"}, {Cause: "c", Countermeasure: "c"}}}),
		"# Review node", declares(policy.Outcome{Verdict: policy.Go}),
		"# Check node", declares(policy.Outcome{Verdict: policy.Keep, Checks: &policy.Votes{Accurate: pass, Current: pass}}),
		"# Your part", `echo "made $n" >>"$node"; finish "Made $node"`,
	)
	script := []string{`node=$(sed -n 's/^# Your part: node \([a-z0-9]*\).*/\1/p' "$PROMPT")`}
	for i := 0; i < len(pairs); i += 2 {
		script = append(script, fmt.Sprintf("if says '%s'; then\n%s\nexit; fi", pairs[i], pairs[i+1]))
	}
	return w.Agent(strings.Join(append(script, "exit 9"), "\n"))
}

// planned opens a session of the feature workflow, and approves its plan.
func planned(c *kt.Client, agent string) string {
	c.T.Helper()
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: agent})
	r := c.Await(id, policy.Waiting)
	kt.Equal(c.T, "the first decision", r.Kind, policy.DecidePlan)
	c.Answer(r, policy.Approve)
	return id
}

func graphOf(c *kt.Client, session string) map[string]resources.NodeLine {
	c.T.Helper()
	page := kt.Call[tools.ReadOut](c, "read", tools.ReadIn{URI: "keel://sessions/" + session + "/graph", MaxBytes: resources.MaxBytes})
	nodes := map[string]resources.NodeLine{}
	for _, n := range kt.Decode[resources.List[resources.NodeLine]](c.T, string(page.Data)).Items {
		nodes[n.Node] = n
	}
	return nodes
}

func TestAPlanIsApprovedRunInParallelReviewedAndMerged(t *testing.T) {
	w, c := start(t, wrongFile)
	a, b := w.Gate("a"), w.Gate("b")
	last := part("c", "a", "b")
	last.Critical = true
	agent := cast(w, planOf(part("a"), part("b"), last),
		"keel has asked you to plan", `echo sneaked >answer; `+declares(policy.Outcome{Plan: planOf(part("a"), part("b"), last)}),
		"# Check node", `ls -A >"$W/checker-saw"; `+declares(policy.Outcome{Verdict: policy.Keep, Checks: &policy.Votes{Accurate: policy.Vote{Pass: true}, References: policy.Vote{Pass: true}}}),
		"# Your part: node [ab]", `hold $node; echo $node >$node; finish "Made $node"`,
		"# Your part: node c", `cat a b >c; cp "$PROMPT" "$W/c-prompt"; finish`,
	)
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: agent})
	r := c.Await(id, policy.Waiting)
	draft := kt.Decode[resources.PlanPage](t, c.Read("keel://sessions/"+id+"/plan"))
	kt.Equal(t, "the draft", fmt.Sprint(draft.Status, draft.Waves, len(draft.Plan.Risks), len(draft.Plan.Requirements[0].Date)), "DRAFT[[a b] [c]] 3 10")
	kt.Contains(t, r.Question.Question, draft.Hash, "Slow down", "wave 2, c")
	kt.Equal(t, "what exists before the approval", w.Sh("git branch; git worktree list | wc -l"), "* main\n1")
	c.Answer(r, policy.Approve)

	a.Reached()
	b.Reached()
	kt.Contains(t, c.Read("keel://sessions/"+id+"/graph.mmd"), "flowchart TD", "a#58; Make a<br>running · @coder")
	a.Open()
	b.Open()
	r = c.Await(id, policy.Done)
	kt.Equal(t, "the result", w.Sh("git show "+r.Branch+":c "+r.Branch+":answer; git rev-list --count main.."+r.Branch), "a\nb\nwrong\n4")
	kt.Equal(t, "what is left", w.Sh("git branch | wc -l; git worktree list | wc -l; ls "+w.Home+"/worktrees"), "2\n1")
	kt.Equal(t, "what the checker saw", w.Sh("cat "+w.Dir+"/checker-saw"), "c")
	kt.Contains(t, w.Sh("cat "+w.Dir+"/c-prompt"), "Made a", "Made b", "Slow down", "All parts exist")
	kt.Equal(t, "c's verdicts", fmt.Sprint(graphOf(c, id)["c"].Verdicts[1].Duty, graphOf(c, id)["c"].Verdicts[1].By), "checkerauditor")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/receipt"), "review passed, by @auditor (custom)", draft.Hash)
	kt.Contains(t, c.Read("keel://costs"), `"agent":"auditor"`)
	thread := c.Read("keel://sessions/" + id + "/thread?node=a&agent=auditor&kind=started")
	kt.Equal(t, "the filtered thread's events", strings.Count(thread, `"seq"`), 1)
}

func TestAnUnsoundPlanNeverReachesTheGate(t *testing.T) {
	w, c := start(t, wrongFile)
	twin := part("b")
	twin.Files = []string{"a"}
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(part("a"), twin))})
	kt.Contains(t, c.Await(id, policy.GaveUp).Reason, "not independent of node a")
	kt.Contains(t, c.Turn(id, 2).Prompt, "not independent")

	loose, stranger, many := part("b"), part("b"), make([]plan.Node, plan.MaxNodes+1)
	loose.Verify, loose.Contract, stranger.Role = nil, nil, "poet"
	for want, p := range map[string]*plan.Plan{
		"cycle": planOf(part("a", "b"), part("b", "a")), "no verification": planOf(loose), "output contract": planOf(part("a"), loose),
		`"poet"`: planOf(stranger), "limit is 2000": planOf(many...),
	} {
		c.Refused("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: p}, want)
	}
}

func TestApprovalIsBoundToThePlan(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(part("a")), "Call it z", declares(policy.Outcome{Plan: planOf(part("z"))}))})
	first := c.Await(id, policy.Waiting)
	c.Refused("answer_decision", tools.AnswerIn{Decision: first.Decision, Answer: policy.Revise}, "note")
	c.Do("answer_decision", tools.AnswerIn{Decision: first.Decision, Answer: policy.Revise, Note: "Call it z"})
	second := c.Await(id, policy.Waiting)
	kt.Contains(t, second.Question.Question, "Make z")
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: planOf(part("y"))})
	c.Refused("answer_decision", tools.AnswerIn{Decision: second.Decision, Answer: policy.Approve}, "lapsed")
	c.Answer(c.Await(id, policy.Waiting), policy.Approve)
	kt.Equal(t, "the files", w.Sh("git diff --name-only main "+c.Await(id, policy.Done).Branch+notLedger), "y")
}

func TestRevisingARunningCaseKeepsFinishedWork(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("b")
	id := planned(c, cast(w, planOf(part("a"), part("b", "a")), "# Your part: node b", `echo half >b; hold b`))
	gate.Reached()
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: planOf(part("c", "a"))})
	r := kt.Call[resources.Report](c, "wait", tools.WaitIn{Session: id, Idle: true, Timeout: new(240.0)})
	kt.Equal(t, "work under the draft", r.Busy, false)
	c.Answer(r, policy.Approve)
	r = c.Await(id, policy.Done)
	kt.Equal(t, "the files", w.Sh("git diff --name-only main "+r.Branch+notLedger+"; git show "+r.Branch+":a | wc -l"), "a\nc\n1")
	dropped := graphOf(c, id)["b"]
	kt.Equal(t, "the dropped node's edit", w.Sh("git show "+dropped.Branch+":b"), "half")

	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Retry: "a"})
	kt.Equal(t, "a's lines after its retry", w.Sh("git show "+c.Await(id, policy.Done).Branch+":a | wc -l"), "2")
}

func TestSkippingTheGateIsRecordedAndMayBeForbidden(t *testing.T) {
	w, c := start(t, wrongFile)
	in := tools.OpenIn{Goal: "Go", Workflow: "feature", Command: cast(w, planOf(part("a"))), SkipGate: "It is a small job"}
	id := c.Open(in)
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "skipped: It is a small job (the supervisor)")

	c.Do("put_workflow", `{"name": "feature", "approver": "person"}`)
	c.Refused("put_workflow", `{"name": "feature", "approver": "supervisor"}`, "cannot lift")
	c.Refused("delete", `{"uri": "keel://workflows/feature"}`, "cannot lift")
	c.Refused("open_session", in, "only a person")
	in.SkipGate, in.Hold = "", true
	c.Refused("revise_plan", tools.ReviseIn{OfSession: of(c.Open(in)), Workflow: "quick"}, "cannot lift")
	in.Hold = false
	c.Refused("answer_decision", tools.AnswerIn{Decision: c.Await(c.Open(in), policy.Waiting).Decision, Answer: policy.Approve}, "only a person")
}

func TestAConflictGoesBackToItsOwner(t *testing.T) {
	w, c := start(t, wrongFile)
	id := planned(c, cast(w, planOf(part("a"), part("b")),
		"The work conflicts", `if first lazy; then echo more >>$node; else grep -q '<<<<<<<' answer && echo both >answer; fi; finish`,
		"# Your part", `echo $node >$node; echo "from $node" >answer; finish`,
	))
	kt.Equal(t, "the merged file", w.Sh("git show "+c.Await(id, policy.Done).Branch+":answer"), "both")
	kt.Contains(t, c.Thread(id), "Conflicts in answer", "finding: The check `! git", "verdict has lapsed")
}

func TestNodesThatPassAloneAndFailTogetherAreCaught(t *testing.T) {
	for name, picky := range map[string]string{"at the merge": "b", "at the end": "a"} {
		t.Run(name, func(t *testing.T) {
			w, c := start(t, wrongFile)
			gate, nodes := w.Gate("b"), map[string]plan.Node{"a": part("a"), "b": part("b")}
			n := nodes[picky]
			n.Verify = []string{"! { test -e a && test -e b; } || test -e glue"}
			nodes[picky] = n
			id := planned(c, cast(w, planOf(nodes["a"], nodes["b"]),
				"# The work is not done", `echo "$node" >glue; finish`,
				"# Your part: node b", `hold b; echo b >b; finish`,
			))
			gate.Reached()
			for graphOf(c, id)["a"].State != policy.NodeDone {
				c.Do("wait", tools.WaitIn{Session: id, Timeout: new(0.05)})
			}
			gate.Open()
			kt.Equal(t, "who mended it", w.Sh("git show "+c.Await(id, policy.Done).Branch+":glue"), picky)
		})
	}
}

func TestAFindingPausesOnlyItsNode(t *testing.T) {
	w, c := start(t, wrongFile)
	gated := part("c", "b")
	gated.Approval = true
	id := planned(c, cast(w, planOf(part("a"), part("b"), gated),
		"# Review node a", `grep -q A a && `+declares(policy.Outcome{Verdict: policy.Go})+` || `+declares(policy.Outcome{Verdict: policy.Go, Findings: []string{"a:1 is in lower case"}}),
		"Use a capital", `echo A >a; finish`,
		"# Your part: node a", `echo a >a; finish`,
	))
	r := kt.Call[resources.Report](c, "wait", tools.WaitIn{Session: id, Idle: true, Timeout: new(240.0)})
	graph := graphOf(c, id)
	kt.Equal(t, "the nodes", fmt.Sprint(graph["a"].State, graph["b"].State, graph["c"].State, r.MoreDecisions), "pauseddonepaused1")
	kt.Contains(t, c.Thread(id), "a:1 is in lower case")
	for range 2 {
		r = c.Await(id, policy.Waiting)
		c.Do("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: policy.Continue, Note: map[string]string{"a": "Use a capital"}[r.Node]})
	}
	c.Await(id, policy.Done)
}

func TestTouchingAReviewedFileLapsesItsVerdict(t *testing.T) {
	w, c := start(t, wrongFile)
	id := planned(c, cast(w, planOf(part("a"), part("b", "a")),
		"# Review node a", `cat a >>"$W/reviewed"; `+declares(policy.Outcome{Verdict: policy.Go}),
		"# Your part: node a", `echo first >a; finish`,
		"# Your part: node b", `echo b >b; echo second >a; finish`,
	))
	r := c.Await(id, policy.Done)
	w.Sh("git checkout -q " + r.Branch + "; echo third >a; git commit -qam more; git checkout -q main")
	kt.Equal(t, "delivered", deliverAs(c, id, "branch").Delivered, false)
	c.Await(id, policy.Done)
	kt.Equal(t, "what was reviewed", w.Sh("cat "+w.Dir+"/reviewed"), "first\nsecond\nthird")
}

func TestTheCheckersVerdictIsKeels(t *testing.T) {
	w, c := start(t, wrongFile)
	critical := part("a")
	critical.Critical = true
	oneOfThree := declares(policy.Outcome{Verdict: policy.Keep, Checks: &policy.Votes{Accurate: policy.Vote{Pass: true}, Current: policy.Vote{Note: "It is stale"}}})
	id := planned(c, cast(w, planOf(critical), "# Check node", oneOfThree, "# Your part", `echo a >a; finish`))
	kt.Contains(t, c.Await(id, policy.Waiting).Question.Question, "DROP, with 1 of 3", "It is stale")
}

func TestTheRubricLoop(t *testing.T) {
	for _, c := range []struct {
		name, rows, question string
		state                policy.State
	}{
		{"passes", "5,9,9 9,8,9", "", policy.Done},
		{"falls", "7,9,9 9,3,9", "score fell", policy.Waiting},
		{"sticks", "5,9,9 6,9,9 7,9,9", `"clear" was the weakest three times`, policy.Waiting},
		{"meets its ceiling", "1,2,2 3,2,3 4,4,3 4,5,5 6,5,6", "not helping", policy.Waiting},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, client := start(t, wrongFile)
			essay := plan.Node{ID: "essay", Title: "Explain the answer", ReadOnly: true, Rubric: []string{"clear", "sourced", "short"}}
			score := `for row in ` + c.rows + `; do first $row && break; done; declare "{\"status\": \"done\", \"scores\": [{\"score\": $(echo $row | sed 's/,/}, {"score": /g')}]}"`
			id := client.Open(tools.OpenIn{Workflow: "review", SkipGate: "test", Command: cast(w, planOf(essay), "# Score node", score, "# Your part", `finish "Draft $n"`)})
			r := client.Await(id, c.state)
			if kt.Equal(t, "passes", strings.Count(client.Thread(id), "Rubric pass"), len(strings.Fields(c.rows))); c.state == policy.Waiting {
				kt.Contains(t, r.Question.Question, c.question)
				return
			}
			kt.Contains(t, r.Summary, "essay: ", "Draft")
			kt.Contains(t, client.Read("keel://sessions/"+id+"/nodes/essay"), "[[5,9,9],[9,8,9]]", `"by":"coder"`)
			kt.Equal(t, "the branches", w.Sh("git branch"), "* main")
		})
	}
}

func TestTheAttemptWithTheBestEvidenceIsKept(t *testing.T) {
	w, c := start(t, wrongFile)
	contest := part("a")
	contest.Verify, contest.Attempts = []string{"grep good a"}, []plan.Attempt{{}, {Agent: "analyst"}, {Agent: "researcher"}}
	id := planned(c, cast(w, planOf(contest),
		"You are @researcher", `echo good and small >a; finish`,
		"You are @analyst", `echo good >a; echo clutter >extra; finish`,
		"# Your part", `echo bad >a; finish`,
	))
	kt.Equal(t, "the winner", w.Sh("git show "+c.Await(id, policy.Done).Branch+":a"), "good and small")
	graph := graphOf(c, id)
	kt.Equal(t, "the attempts", fmt.Sprint(graph["a"].Agent, graph["a.try1"].State, graph["a.try2"].State), "researcherdroppeddropped")
}

func TestAMigrationNeedsItsWholeMatrix(t *testing.T) {
	w, c := start(t, `mkdir lib app; printf 'module m\n\ngo 1.21\n' >go.mod; echo 'package lib' >lib/lib.go; printf 'package app\n\nimport _ "m/lib"\n' >app/app.go`)
	matrix := func(callers string) string {
		areas := policy.SeedMatrix(nil, nil, nil)
		for i := range areas {
			areas[i].State, areas[i].Rationale = map[bool]string{true: callers, false: policy.AreaNotApplicable}[areas[i].Name == "callers"], "Looked"
		}
		return declares(policy.Outcome{Impact: areas})
	}
	id := c.Open(tools.OpenIn{Workflow: "migration", SkipGate: "test", Checks: []string{"true"}, Command: cast(w, planOf(part("a")),
		"The outcome is refused", matrix(policy.AreaSatisfied),
		"# Account for", matrix(policy.AreaNotApplicable),
		"# Your part", `echo a >a; echo '// New.' >>lib/lib.go; finish`,
	)})
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "callers does apply: the change reaches app/app.go")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/evidence"), `"area":"callers","state":"satisfied"`)
}

func TestABugFixWithNoTestNeedsADecision(t *testing.T) {
	w, c := start(t, wrongFile)
	fix := part("a")
	fix.Verify = append(fix.Verify, "true")
	id := c.Open(tools.OpenIn{Workflow: "bug", SkipGate: "test", Command: cast(w, planOf(fix))})
	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "the decision", r.Kind, policy.DecideUntested)
	c.Answer(r, policy.Accept)
	kt.Contains(t, c.Await(id, policy.Done).Reason, "No test is known to fail", "without the change too: true.")
}

func TestParallelTurnsKeepToTheProjectsLimit(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_LIMITS_PARALLEL_PER_PROJECT=1")
	c := w.Connect()
	alone := `mkdir "$W/turn" || touch "$W/crowded"; echo $node >$node; git status >/dev/null; rmdir "$W/turn"; finish`
	agent := cast(w, planOf(part("a"), part("b"), part("c")), "# Your part", alone)
	for _, id := range []string{planned(c, agent), planned(c, agent)} {
		c.Await(id, policy.Done)
	}
	w.Sh("test ! -e " + w.Dir + "/crowded")
}

func TestUnchangedWorkGetsNoSecondJudge(t *testing.T) {
	w, c := start(t, wrongFile)
	fickle := `first no && ` + declares(policy.Outcome{Verdict: policy.NoGo, Summary: "It drops a table"}) + ` || { cp "$PROMPT" "$W/second"; ` + declares(policy.Outcome{Verdict: policy.Go}) + `; }`
	id := planned(c, cast(w, planOf(part("a")), "# Review node", fickle, "# Your part", `echo a >a; finish "It is meant to"`))
	r := c.Await(id, policy.Waiting)
	kt.Contains(t, r.Question.Question, "changed nothing", "It drops a table", "It is meant to")
	c.Answer(r, policy.Continue)
	c.Await(id, policy.Done)
	kt.Contains(t, w.Sh("cat "+w.Dir+"/second"), "It drops a table")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/receipt"), "finding: @auditor's review is NO-GO. It drops a table")
}

func TestACommitOnTheBranchMidwayIsMergedAndProved(t *testing.T) {
	for file, want := range map[string]policy.State{"mine": policy.Done, "b": policy.Unproven} {
		t.Run(file, func(t *testing.T) {
			w, c := start(t, wrongFile)
			gate := w.Gate("b")
			id := planned(c, cast(w, planOf(part("a"), part("b", "a")), "# Your part: node b", `hold b; echo b >b; finish`))
			gate.Reached()
			branch := c.Status(id).Branch
			w.Sh("until git rev-parse -q --verify " + branch + "; do :; done; git checkout -q " + branch + "; echo mine >" + file + "; git add .; git commit -qm mine; git checkout -q main")
			gate.Open()
			r := c.Await(id, want)
			if want == policy.Done {
				kt.Equal(t, "the branch", w.Sh("git rev-parse "+branch+"^{tree}; git diff --name-only main "+branch+notLedger), r.Tree+"\na\nb\nmine")
				return
			}
			kt.Contains(t, r.Reason, "conflicts")
			kt.Equal(t, "the work that was set aside", w.Sh("git show "+branch+"--"+r.Commit[:12]+":b"), "b")
		})
	}
}

func TestRunOutlastsADecisionWhileOtherNodesRun(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	held := part("a")
	held.Approval = true
	agent := cast(w, planOf(held, part("b")))
	r := kt.JSON[resources.Report](w, 3, "run", "Go", "--ephemeral", "--workflow", "feature", "--skip-plan-gate", "test", "--command", agent)
	kt.Equal(t, "the progress", r.Progress, "1 of 2 planned nodes are done")
}

func TestConflictsAreResolvedOnceEach(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_workflow", `{"name": "feature", "gates": ["plan"], "max_repairs": 0}`)
	id := planned(c, cast(w, planOf(part("a"), part("b"), part("c"), part("d")),
		"# The work is not done", `grep -v '^[<=>]' answer >new; mv new answer; finish`,
		"# Your part", `echo $node >$node; echo $node >>answer; finish`,
	))
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the lines", w.Sh("git show "+r.Branch+":answer | sort | xargs"), "a b c d wrong")
	kt.Equal(t, "turns", r.Turns, 1+4+3)
}

func TestAnInterruptReachesEveryNodeAndItsReviewer(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("a")
	id := planned(c, cast(w, planOf(part("a"), part("b", "a")),
		"# Review node", `grep -q "Use capitals" "$PROMPT" && `+declares(policy.Outcome{Verdict: policy.Go}),
		"The nodes stand so", `finish "The plan holds"`,
		"Use capitals", `echo CAPITAL >$node; finish`,
		"# Your part", `hold a`,
	))
	gate.Reached()
	c.Do("send_message", tools.MessageIn{OfSession: of(id), Text: "Use capitals", Interrupt: true})
	branch := c.Await(id, policy.Done).Branch
	kt.Equal(t, "the files", w.Sh("git show "+branch+":a "+branch+":b"), "CAPITAL\nCAPITAL")
}

func TestARevisionCannotShedWhatHasLanded(t *testing.T) {
	w, c := start(t, wrongFile)
	id := planned(c, cast(w, planOf(part("a"), part("b", "a")),
		"# Review node a", `grep -q broken a && `+declares(policy.Outcome{Verdict: policy.NoGo})+` || `+declares(policy.Outcome{Verdict: policy.Go}),
		"# Your part: node a", `test -e a || echo a >a; finish`,
		"# Your part: node b", `echo b >b; echo broken >a; finish`,
	))
	c.Await(id, policy.Waiting)
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: planOf(part("c"))})
	c.Answer(c.Await(id, policy.Waiting), policy.Approve)
	r := kt.Call[resources.Report](c, "wait", tools.WaitIn{Session: id, Idle: true, Timeout: new(240.0)})
	kt.Equal(t, "the session and its question", fmt.Sprint(r.State, r.Node), "waitinga")
}

func TestARevisedNodeOwesAChangeAndAPremortem(t *testing.T) {
	w, c := start(t, wrongFile)
	first := part("a")
	first.Critical = true
	id := planned(c, cast(w, planOf(first), "# Your part", `echo a >a; finish "Added caching"`))
	c.Await(id, policy.Done)
	first.Title = "Add caching"
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: planOf(first)})
	c.Answer(c.Await(id, policy.Waiting), policy.Approve)
	kt.Contains(t, c.Await(id, policy.Waiting).Question.Question, "no change")
	kt.Equal(t, "pre-mortems", strings.Count(c.Thread(id), "started: premortem"), 2)
}

func TestAQuestionAtTheGateIsAnswered(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Workflow: "feature", Command: cast(w, planOf(part("a")), "Why one", `finish "It is small"`)})
	c.Await(id, policy.Waiting)
	c.Send(id, "Why one node?")
	kt.Contains(t, c.Await(id, policy.Waiting).Question.Question, "It is small", "Approve plan")
}

func TestTheSessionsChecksMayNotGetWorseOnTheWay(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Workflow: "feature", SkipGate: "test", Checks: []string{"grep wrong answer", "test -s b"}, Command: cast(w, planOf(part("a"), part("b", "a")),
		"# Review node", `cp "$PROMPT" "$W/review-$n"; `+declares(policy.Outcome{Verdict: policy.Go}),
		"# The work is not done", `echo wrong >answer; finish`,
		"# Your part: node a", `yes generated | head -30000 | tee a >z; echo hidden >middle; echo broken >answer; finish`,
	)})
	c.Await(id, policy.Done)
	graph := graphOf(c, id)
	kt.Equal(t, "the findings of a and b", fmt.Sprint(len(graph["a"].Findings), len(graph["b"].Findings)), "1 0")
	kt.Contains(t, w.Sh("cat "+w.Dir+"/review-*"), "+hidden")
}
