package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrStale refuses an event of a run that is over, or was claimed before.
// Events arrive at least once, so callers expect it.
var ErrStale = errors.New("the run is no longer current")

// Step applies one event. It leaves c as it was, and on an error nothing is due.
func Step(c Case, e Event) (Case, Effects, error) {
	s := step{Case: c.clone(), event: e}
	if err := s.apply(); err != nil {
		return c, Effects{}, err
	}
	s.advance()
	if state := s.State(); state.Ended() && !c.State().Ended() {
		s.log(Event{Kind: Ended, State: state, Text: s.Reason})
	}
	s.effects.Log = slices.Insert(s.effects.Log, 0, s.event)
	return s.Case, s.effects, nil
}

// step is a case in the middle of an event.
type step struct {
	Case
	event   Event
	effects Effects
}

func (s *step) apply() error {
	e := &s.event
	switch e.Kind {
	case Said:
		s.hear()
	case Answered:
		return s.answer()
	case Withdrawn:
		if s.End == "" {
			s.end(Cancelled, "Cancelled by the "+string(e.By)+". "+e.Text)
		}
	case Moved:
		return s.move()
	case Tidied:
		if !s.Tidying {
			return ErrStale
		}
		s.Tidying, s.Tidied, s.Kept = false, s.End != "", e.Text
		s.followBranch()
	case Delivered:
		s.Deliveries = append(s.Deliveries, *e.Delivery)
	case Noted:
	case Lost:
		if e.Run != 0 {
			return s.applyToRun()
		}
		s.Tidying = false // advance asks again.
	case Claimed, Acted, TurnEnded, Proved:
		return s.applyToRun()
	default:
		return fmt.Errorf("%q is not an event that a case takes", e.Kind)
	}
	return nil
}

func (s *step) applyToRun() error {
	e := &s.event
	n := s.RunOf(e.Run)
	if n == nil || e.Kind != Lost && (e.Kind == Claimed) != n.Run.Started.IsZero() {
		return ErrStale
	}
	if e.Kind == Claimed {
		s.claim(n)
	}
	run := *n.Run
	e.Node, e.Turn = n.ID, run.Turn
	if e.Kind == Acted {
		s.watch(n)
	}
	if e.Kind == Claimed || e.Kind == Acted {
		return nil
	}
	e.Since, n.Run, n.Last = run.Started, nil, e.At
	if n.State == NodeRunning {
		n.State = NodePending
	}
	switch e.Kind {
	case Lost:
		s.lose(n, run)
	case TurnEnded:
		s.endTurn(n, run)
	case Proved:
		if !run.Stopping && e.Proof.Tree == s.Head.Tree {
			s.Proof = e.Proof
			s.judge(n)
		}
	}
	return nil
}

func (s *step) claim(n *Node) {
	n.Run.Job, n.Run.Started, n.NotBefore = s.event.Job, s.event.At, time.Time{}
	if n.First.IsZero() {
		n.First = s.event.At
	}
	if n.Kind != Verification {
		s.Turns++
		n.Run.Turn, n.Run.Inputs, n.Inbox = s.Turns, n.Inbox, nil
	}
}

// hear hands the goal or a message to the case's owner, its first node.
func (s *step) hear() {
	if s.End != "" || s.Round == 0 {
		s.reopen()
	}
	owner := &s.Nodes[0]
	s.event.Node = owner.ID
	owner.Repairs, owner.LastFailure = 0, ""
	if slices.ContainsFunc(s.Pending(), func(d Decision) bool { return d.Node == owner.ID && d.Kind == DecideRetry }) {
		s.withdrawDecisions(owner) // To send more work is to say "go on".
		owner.State, owner.Retries = NodePending, 0
	}
	if s.event.Interrupt {
		owner.NotBefore = time.Time{}
		s.stop(owner)
	}
	s.tell(owner, *s.event.Input)
}

// move takes a commit that was made on the branch from outside, and has it proved.
func (s *step) move() error {
	if !s.State().Ended() {
		return ErrStale
	}
	s.Head = s.event.Head
	if s.LiveProof() == nil && (s.End == Done || s.End == Unproven) {
		s.reopen()
		for i := range s.Nodes {
			if n := &s.Nodes[i]; n.Kind == Verification {
				n.State = NodePending
			} else {
				n.State = NodeClaimed
			}
		}
	}
	return nil
}

// followBranch takes the branch's tip from the event. If the tree is a new one,
// no earlier claim of proof stands.
func (s *step) followBranch() {
	if s.event.Head.ID == "" {
		return
	}
	s.Head = s.event.Head
	if s.End == Done && s.Proof != nil && s.LiveProof() == nil {
		s.End, s.Reason = Unproven, "The branch changed after it was proved. Call deliver to have it proved again."
	}
}

func (s *step) reopen() {
	s.End, s.Reason, s.Tidied = "", "", false
	s.Round++
	s.Opened = s.event.At
	for i := range s.Nodes {
		n := &s.Nodes[i]
		n.First, n.Last, n.Nudged, n.Retries = time.Time{}, time.Time{}, false, 0
		if n.State == NodeStopped {
			n.State = NodePending
		}
	}
}

// tell queues an input for the node's next turn. All that follows the node has to run again.
func (s *step) tell(n *Node, input Input) {
	n.Inbox = append(n.Inbox, input)
	if n.State == NodeClaimed || n.State == NodeDone {
		n.State = NodePending
	}
	s.resetAfter(n)
}

func (s *step) resetAfter(n *Node) {
	for i := range s.Nodes {
		if next := &s.Nodes[i]; slices.Contains(next.Needs, n.ID) {
			s.stop(next)
			s.withdrawDecisions(next)
			next.State = NodePending
			s.resetAfter(next)
		}
	}
}

// stop drops a run that is still queued, and interrupts one that has started.
func (s *step) stop(n *Node) {
	switch {
	case n.Run == nil || n.Run.Stopping:
	case n.Run.Started.IsZero():
		n.Run, n.State = nil, NodePending
	default:
		n.Run.Stopping = true
		s.effects.Stop = append(s.effects.Stop, n.Run.Job)
	}
}

func (s *step) end(state State, reason string) {
	s.End, s.Reason = state, Clip(reason, 2000)
	for i := range s.Nodes {
		n := &s.Nodes[i]
		s.stop(n)
		s.withdrawDecisions(n)
		if n.State != NodeDone && n.State != NodeClaimed {
			n.State = NodeStopped
		}
	}
}

// advance starts every node that is ready, and tidies a case that has ended.
func (s *step) advance() {
	for s.End == "" && !s.Tidying {
		i := slices.IndexFunc(s.Nodes, s.ready)
		if i < 0 {
			break
		}
		s.start(&s.Nodes[i])
	}
	if s.End == "" && !slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.State != NodeDone }) {
		s.End = Done
	}
	if s.End != "" && !s.Tidied && s.State() != Running {
		s.Tidying, s.effects.Tidy = true, true
	}
}

func (s *step) ready(n Node) bool {
	return n.State == NodePending && n.Run == nil && !slices.ContainsFunc(n.Needs, func(id string) bool {
		state := s.Node(id).State
		return state != NodeClaimed && state != NodeDone
	})
}

func (s *step) start(n *Node) {
	if n.Kind == Verification && s.judgeUnrun(n) {
		return
	}
	if what, raised := s.overdrawn(); n.Kind != Verification && what != "" {
		s.ask(n, Decision{Kind: DecideBudget, Question: what, Raise: &raised})
		return
	}
	s.Runs++
	n.State, n.Run = NodeRunning, &Run{Number: s.Runs}
	s.effects.Start = append(s.effects.Start, s.Runs)
}

func (s *step) log(e Event) {
	e.At = s.event.At
	s.effects.Log = append(s.effects.Log, e)
}

func (s *step) note(n *Node, format string, args ...any) {
	s.log(Event{Kind: Noted, Node: n.ID, Text: fmt.Sprintf(format, args...)})
}
