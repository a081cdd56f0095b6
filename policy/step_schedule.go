package policy

import (
	"cmp"
	"fmt"
	"slices"
)

const deadEnd = "No node can run, and nothing waits for an answer. This is a fault in keel. The work is kept, and revise_plan can set it going again."

// advance starts every node that is ready, and tidies a case that has ended.
func (s *step) advance() {
	for moving := true; moving && s.End == "" && !s.Tidying; {
		moving = s.startOne()
	}
	if s.End == "" && !slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.State != NodeDone && n.State != NodeDropped }) {
		s.End = Done
	}
	if s.State() == "" {
		s.end(GaveUp, deadEnd) // No rule should lead here, and a case must never hang in silence.
	}
	if s.End != "" && !s.Tidied && !s.Busy() {
		s.Tidying, s.effects.Tidy = true, true
	}
}

// load is what holds nodes back, counted once for all of them.
type load struct {
	turns   int
	merging bool
	// unfinished says that some node has to finish before the final ones start.
	unfinished bool
	overdrawn  bool
	// alone says that a turn runs with all that is left of the budget.
	alone bool
	// contested holds the files whose conflict some node is resolving. Merging them now would only make it start again.
	contested []string
	// served holds the nodes that wait for an attempt or a consultation.
	served map[string]bool
}

func (s *step) load() load {
	l := load{served: map[string]bool{}}
	l.overdrawn = slices.ContainsFunc(s.Decisions, func(d Decision) bool { return d.waits() && d.Kind == DecideBudget })
	for _, n := range s.Nodes {
		if n.Run != nil && n.Run.Duty.IsTurn() {
			l.turns, l.alone = l.turns+1, l.alone || n.outgrew()
		}
		if len(n.Conflicts) > 0 && n.Slot != "" && !n.Landed && (n.State == NodePending || n.State == NodeRunning) && !s.blocked(n) {
			l.contested = append(l.contested, n.Conflicts...)
		}
		l.merging = l.merging || n.Run != nil && n.Run.Duty == Merge
		l.unfinished = l.unfinished || !n.final() && (n.open() || n.Run != nil)
		if n.Parent != "" && n.open() {
			l.served[n.Parent] = true
		}
	}
	return l
}

func (s *step) startOne() bool {
	l := s.load()
	n := s.find(func(n *Node) bool { return n.State == NodePending && n.Run == nil && s.ready(n, l) })
	if n != nil {
		s.start(n)
	}
	return n != nil
}

func (s *step) ready(n *Node, l load) bool {
	switch {
	case s.Unconfined != "" && slices.ContainsFunc(s.Decisions, func(d Decision) bool { return d.waits() && d.Kind == DecideUnconfined }):
		return false
	case l.served[n.ID], n.Duty == Merge && (l.merging || len(n.Conflicts) == 0 && n.touches(l.contested)):
		return false
	case n.Duty.IsTurn() && (l.overdrawn || l.turns >= s.Limits.Parallel || l.alone || n.outgrew() && l.turns > 0):
		return false
	case n.Spec != nil && s.Nodes[0].Halts && s.Nodes[0].open():
		return false
	case n.Kind == Verification && s.node(string(Impact)) != nil:
		return s.node(string(Impact)).State == NodeDone && !l.unfinished
	case n.final():
		return !l.unfinished
	case n.Spec == nil:
		return true
	case n.Duty != Work: // What it needs, it has had.
		return s.Draft == nil
	}
	return s.Draft == nil && !s.blocked(n)
}

func (s *step) blocked(n *Node) bool {
	return n.Duty == Work && slices.ContainsFunc(n.Spec.Needs, func(id string) bool { return s.node(id).State != NodeDone })
}

// start gives the node a run, or else moves the case on in some other way.
func (s *step) start(n *Node) {
	what, raised := s.overdrawn()
	switch {
	case s.Unconfined != "":
		s.askUnconfined(n)
	case n.final() && s.renewSeals():
	case n.Kind == Verification && s.judgeUnrun(n):
	case n.Held:
		s.ask(n, Decision{Kind: DecideStart, Question: fmt.Sprintf("Start node %s (%s)?", n.ID, n.Title())})
	case n.Duty == Join:
		s.join(n)
	case n.Duty == Work && n.Planned() && len(n.Spec.Attempts) > 0 && n.Slot == "" && n.Landings == 0:
		s.fanOut(n)
	case n.Duty.IsTurn() && what != "":
		s.ask(n, Decision{Kind: DecideBudget, Question: what, Raise: &raised})
	default:
		s.run(n)
	}
}

func (s *step) run(n *Node) {
	s.Runs++
	n.State, n.Run = NodeRunning, &Run{Number: s.Runs, Duty: n.Duty}
	s.effects.Start = append(s.effects.Start, s.Runs)
	switch {
	case n.Kind == Impact && s.Rules.Judged():
		n.Agent = cmp.Or(s.judgeFor(s.Roster[0].Handle), n.Agent)
		n.Run.Agent = n.Agent
	case n.Duty == Work:
		n.Run.Agent = n.Agent
	case n.Duty.Judges():
		// With nobody else, which a plan's check allows only for the pre-mortem, a fresh context has to do.
		if n.Run.Agent = s.judgeFor(append([]string{n.Agent}, n.Authors...)...); n.Run.Agent == "" {
			n.Run.Agent = n.Agent
		}
	}
	if n.Duty == Work && n.Spec != nil && n.Writes() && n.Slot == "" {
		n.Slot, n.Start, n.Head, n.Conflicts = fmt.Sprintf("%s.%d", n.ID, s.Runs), s.Head, s.Head, nil
	}
	if n.Kind == Impact && !slices.ContainsFunc(n.Inbox, func(in Input) bool { return in.Kind == InputImpact }) {
		n.Inbox = append(n.Inbox, Input{Kind: InputImpact})
	}
}
