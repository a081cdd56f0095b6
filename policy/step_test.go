package policy

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"keel/policy/plan"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

// world plays a case's workers, agents and supervisor, and remembers what really happened.
type world struct {
	*rapid.T
	c   Case
	now time.Time
	// kind makes everything succeed, so that the case can finish.
	kind    bool
	commits int
	// passed holds each tree on which every check really passed, and approved each artifact that a judge really passed.
	passed, approved map[string]bool
	billed           float64
}

func (w *world) chance(percent int) bool {
	return !w.kind && rapid.IntRange(0, 99).Draw(w.T, "chance") >= 100-percent
}

func pick[T any](w *world, from []T) T { return rapid.SampledFrom(from).Draw(w.T, "pick") }

func (w *world) commit() Commit {
	w.commits++
	return Commit{fmt.Sprint("commit", w.commits), fmt.Sprint("tree", w.commits)}
}

func (w *world) plan() *plan.Plan {
	p := plan.Plan{Objective: "Do it"}
	for i := range rapid.IntRange(1, 5).Draw(w.T, "nodes") {
		n := plan.Node{ID: fmt.Sprint("n", i), Title: "Part", Verify: []string{fmt.Sprint("check ", i)}, Contract: &plan.Contract{Shape: "any"}}
		for j := range i {
			if w.chance(30) {
				n.Needs = append(n.Needs, fmt.Sprint("n", j))
			}
		}
		n.Critical, n.Approval = w.chance(20), w.chance(10)
		if w.chance(25) {
			n.Rubric = []string{"a", "b", "c"}
			if n.ReadOnly = w.chance(40); n.ReadOnly {
				n.Verify = nil
			}
		} else if w.chance(20) {
			n.Attempts = []plan.Attempt{{}, {Agent: "auditor"}}
		}
		if !n.ReadOnly && w.chance(20) {
			n.Task = "TASKS/" + n.ID
		}
		p.Nodes = append(p.Nodes, n)
	}
	if len(p.Nodes) > 1 && w.chance(30) { // A later plan may turn an earlier one's order round.
		p.Nodes = p.Nodes[:1]
		p.Nodes[0].Needs = []string{"n1"}
	}
	return &p
}

// send applies an event as the engine does, through JSON, and checks what must hold after every step.
func (w *world) send(e Event) error {
	w.now = w.now.Add(time.Second)
	e.At = w.now
	before, _ := json.Marshal(w.c)
	next, effects, err := Step(w.c, e)
	if after, _ := json.Marshal(w.c); string(before) != string(after) {
		w.Fatalf("Step changed its argument at %s", e.Kind)
	}
	if err != nil {
		return err
	}
	for _, number := range effects.Start {
		if n := next.RunOf(number); n != nil && next.Draft != nil && n.Kind == Implementation {
			w.Fatalf("node %s starts under a draft", n.ID)
		}
	}
	if next.Draft != nil && w.c.Draft != nil && next.Head != w.c.Head {
		w.Fatal("the branch moved under a draft")
	}
	for _, logged := range effects.Log {
		if logged.Result != nil {
			w.billed += logged.Result.Usage.CostUSD
		}
	}
	data, _ := json.Marshal(next)
	w.c = Case{}
	if err := json.Unmarshal(data, &w.c); err != nil {
		w.Fatal(err)
	}
	w.check()
	return nil
}

func (w *world) must(e Event) {
	if err := w.send(e); err != nil {
		w.Fatalf("%s: %v", e.Kind, err)
	}
}

func (w *world) check() {
	c, merges, turns := w.c, 0, 0
	if c.Reason == deadEnd || c.End != "" && len(c.Pending()) > 0 {
		w.Fatalf("the case neither runs, nor waits on a decision, nor has ended: %s", w.graph())
	}
	if c.Spent.CostUSD != w.billed || c.Turns-c.FreeTurns > c.Limits.Turns {
		w.Fatalf("spent %v of %v billed, in %d of %d turns", c.Spent.CostUSD, w.billed, c.Turns-c.FreeTurns, c.Limits.Turns)
	}
	for _, n := range c.Nodes {
		if run := n.Run; run != nil {
			merges, turns = merges+count(run.Duty == Merge), turns+count(run.Duty.IsTurn())
			if c.Draft != nil && n.Kind == Implementation && !run.Stopping {
				w.Fatalf("node %s runs under a draft", n.ID)
			} else if run.Duty.Judges() && (run.Agent == n.Agent || slices.Contains(n.Authors, run.Agent)) && !run.Stopping {
				w.Fatalf("@%s judges their own work", n.Agent)
			}
		}
		if n.State == NodeDone && n.Planned() {
			w.checkClosed(n)
		}
	}
	if merges > 1 || turns > c.Limits.Parallel {
		w.Fatalf("%d merges and %d turns at once", merges, turns)
	}
	if c.State() == Done && c.Head != c.Base && (c.LiveProof() == nil || !w.passed[c.Head.Tree]) {
		w.Fatalf("done with no evidence for %s: %s", c.Head.Tree, w.graph())
	}
}

func (w *world) checkClosed(n *Node) {
	if n.Writes() && (!n.Landed || n.Proof == nil || !w.passed[n.Proof.Tree]) {
		w.Fatalf("node %s closed without evidence", n.ID)
	}
	for duty, needed := range map[Duty]bool{Review: w.c.Rules.Has(GateReview), Checker: n.Spec.Critical, Score: len(n.Spec.Rubric) > 0} {
		i := slices.IndexFunc(n.Seals, func(s Seal) bool { return s.Duty == duty })
		if needed && (i < 0 || !w.approved[string(duty)+n.Seals[i].Artifact] || n.Seals[i].Lapsed && w.c.State() == Done) {
			w.Fatalf("node %s closed without a live %s: %+v", n.ID, duty, n.Seals)
		}
	}
}

func count(one bool) int {
	if one {
		return 1
	}
	return 0
}

func (w *world) graph() (lines []string) {
	for _, n := range w.c.Nodes {
		lines = append(lines, fmt.Sprintf("%s:%s/%s", n.ID, n.State, n.Duty))
	}
	return lines
}

func (w *world) proof(n *Node, tree string) *Proof {
	p, failing := &Proof{Tree: tree, Reproduced: []string{"test"}}, w.chance(25)
	for _, check := range w.c.ChecksOf(n) {
		p.Evidence = append(p.Evidence, Evidence{Check: check, Tree: tree, Result: Passed})
	}
	if failing && len(p.Evidence) > 0 {
		p.Evidence[len(p.Evidence)-1].Result = pick(w, []Result{Failed, TimedOut, NoTests, RunnerUnavailable, EnvironmentError})
	} else {
		w.passed[tree] = true
	}
	return p
}

// finish ends a node's run in some way.
func (w *world) finish(n *Node) {
	e := Event{Run: n.Run.Number}
	switch {
	case w.chance(8):
		e.Kind, e.Stranded = Lost, w.chance(30)
	case n.Run.Duty == Prove:
		e.Kind, e.Proof, e.Files = Proved, w.proof(n, w.c.Subject(n).Tree), []string{pick(w, []string{n.ID, "shared"})}
	case n.Run.Duty == Merge:
		e.Kind, e.Head, e.Files = Merged, w.commit(), n.Files
		if e.Merge = (&Merger{Onto: w.c.Head, Joined: Commit{"joined", e.Head.Tree}}); w.chance(20) {
			e.Merge.Conflicts = []string{"shared"}
		} else {
			e.Proof = w.proof(n, e.Head.Tree)
		}
	default:
		e.Kind, e.Result = TurnEnded, &TurnResult{Ending: Completed, Usage: Usage{InputTokens: 1, CostUSD: 0.25}, Outcome: w.outcome(n)}
		if w.chance(15) {
			e.Result.Ending = pick(w, []Ending{Interrupted, NotLoggedIn, RateLimited, Overloaded, ContextFull, StaleConversation, OverBudget, OverTime, Crashed, HandedOut})
		}
		if n.Run.Duty == Work && n.Writes() && !w.chance(15) {
			e.Head = w.commit()
		}
	}
	w.must(e)
	if err := w.send(e); !errors.Is(err, ErrStale) {
		w.Fatalf("%s was taken twice: %v", e.Kind, err)
	}
}

func (w *world) outcome(n *Node) *Outcome {
	o, objects := &Outcome{Status: OutcomeDone, Summary: fmt.Sprint("Summary ", w.commit())}, w.chance(30)
	switch {
	case w.chance(5):
		return nil
	case n.Run.Duty == Premortem:
		o.Risks = slices.Repeat([]plan.Risk{{Cause: "c", Countermeasure: "m"}}, 3)
	case n.Run.Duty == Review:
		o.Verdict = map[bool]string{false: Go, true: NoGo}[objects]
	case n.Run.Duty == Checker:
		o.Verdict, o.Checks = Keep, &Votes{Accurate: Vote{Pass: true}, Current: Vote{Pass: !objects}}
	case n.Run.Duty == Score:
		o.Scores = []Mark{{Score: 9}, {Score: 8}, {Score: 8 - count(objects)*pick(w, []int{1, 2})}}
	case w.chance(15):
		o.Status, o.Question = pick(w, []OutcomeStatus{OutcomeNeedsUser, OutcomeBlocked, OutcomeFailed, OutcomeInProgress}), "Why?"
	case w.chance(16):
		o.Consults = []Consult{{pick(w, []string{"coder", "auditor", "nobody"}), "How?"}}
	case n.Kind == Triage && (w.c.Plan == nil || w.c.Draft != nil || w.chance(50)):
		o.Plan = w.plan()
	case n.Kind == Impact:
		w.must(Event{Kind: Acted, Run: n.Run.Number, Activity: &Activity{Seeds: SeedMatrix(nil, nil, nil)}})
		for _, area := range w.c.Matrix {
			o.Impact = append(o.Impact, Area{Name: area.Name, State: map[bool]string{false: AreaSatisfied, true: AreaPending}[objects], Rationale: "r"})
		}
	}
	if !objects {
		w.approved[string(n.Run.Duty)+w.c.artifact(n)] = true
	}
	return o
}

// act makes one thing happen, and reports whether anything could.
func (w *world) act() bool {
	var moves []func()
	for _, n := range w.c.Nodes {
		switch {
		case n.Run != nil && n.Run.Started.IsZero() && n.Task() != "" && w.chance(15):
			moves = append(moves, func() { w.must(Event{Kind: Yielded, Run: n.Run.Number}) })
		case n.Run != nil && n.Run.Started.IsZero():
			moves = append(moves, func() { w.must(Event{Kind: Claimed, Run: n.Run.Number, Job: 1}) })
		case n.Run != nil:
			moves = append(moves, func() { w.finish(n) })
		}
	}
	for _, d := range w.c.Pending() {
		moves = append(moves, func() {
			a := Answer{Decision: d.ID, Text: append(d.Options, "Because")[0]}
			if !d.FreeText() && w.chance(20) {
				a.Text, a.Note = pick(w, d.Options), "Mind this"
			}
			w.must(Event{Kind: Answered, By: Person, Answer: &a})
		})
	}
	if w.c.Tidying {
		moves = append(moves, func() { w.must(Event{Kind: map[bool]EventKind{false: Tidied, true: Lost}[w.chance(10)]}) })
	}
	if len(moves) > 0 {
		pick(w, moves)()
	}
	return len(moves) > 0
}

// steer is the supervisor's meddling, which may be refused.
func (w *world) steer() {
	node := pick(w, w.c.Nodes).ID
	_ = w.send(pick(w, []Event{
		{Kind: Withdrawn},
		{Kind: Said, Input: &Input{Kind: InputMessage, Text: "More"}, Interrupt: w.chance(50)},
		{Kind: Said, Node: node, Input: &Input{Kind: InputMessage, Text: "More"}, Interrupt: w.chance(50)},
		{Kind: Retried, Node: node},
		{Kind: Revised, Plan: w.plan()},
		w.unify(),
	}))
}

func (w *world) unify() Event {
	if w.c.Head == w.c.Base || w.c.State() != Done {
		return Event{Kind: Noted}
	}
	return Event{Kind: Moved, Head: w.commit(), Files: []string{"shared"}, Merge: &Merger{Onto: w.commit(), Conflicts: pick(w, [][]string{nil, {"shared"}})}}
}

func TestEveryCaseEndsOrWaitsAndClosesOnlyOnEvidence(t *testing.T) {
	ends := map[State]int{}
	rapid.Check(t, func(t *rapid.T) {
		w := &world{T: t, now: time.Unix(0, 0), passed: map[string]bool{}, approved: map[string]bool{}}
		allowance := Allowance{BudgetUSD: pick(w, []float64{1, 1000}), Turns: pick(w, []int{5, 1000}), Tokens: 1e6}
		w.c = Case{
			ID: "case", Checks: []Check{NamedCheck("all")}, Base: w.commit(), Roster: []Seat{{"coder", "implementer"}, {"auditor", "auditor"}},
			Limits: Limits{Allowance: allowance, Ceiling: allowance, Repairs: 2, Parallel: pick(w, []int{2, 16}), Backoff: time.Second},
			Rules:  Rules{Reviewer: "auditor", Gates: pick(w, [][]Gate{{GatePlan}, {GatePlan, GateReview}, Gates(), {GateReview}, {GateImpact}, nil})},
		}
		if !w.c.Rules.Has(GatePlan) && w.chance(50) {
			w.c.Rules.Ensemble = []plan.Attempt{{}, {Model: "other"}, {Model: "third"}}
		}
		goal := Event{Kind: Said, Input: &Input{Kind: InputGoal, Text: "Do it"}}
		w.c.Head = w.c.Base
		w.c.Nodes, goal.Plan = w.c.Rules.Graph(Code, "coder", "Do it")
		w.must(goal)
		for range rapid.IntRange(0, 150).Draw(t, "steps") {
			if w.chance(6) || !w.act() {
				w.steer()
			}
		}
		w.kind = true
		for steps := 0; w.act(); steps++ {
			if steps > 2000 {
				t.Fatalf("the case does not end, though all goes well: %s", w.graph())
			}
		}
		ends[w.c.State()]++
	})
	if ends[Done] < 100 || ends[GaveUp]+ends[Cancelled] == 0 {
		t.Errorf("the cases ended as %v, so the generator explores too little", ends)
	}
}
