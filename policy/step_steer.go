package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// owner is the node that takes what names no node: the triage, or else the one that does the work.
func (s *step) owner() *Node {
	if s.Nodes[0].Kind == Triage && !s.Rules.Has(GatePlan) {
		return s.find(func(n *Node) bool { return n.Planned() && n.State != NodeDropped })
	}
	return s.Nodes[0]
}

// addressee is the node that the event names, or the owner.
func (s *step) addressee() (*Node, error) {
	if s.event.Node == "" {
		return s.owner(), nil
	}
	n := s.node(Name(s.event.Node))
	switch {
	case n == nil:
		return nil, fmt.Errorf("no node %q: read keel://sessions/%s/graph for the nodes", s.event.Node, s.ID)
	case n.final() || n.Parent != "" || n.State == NodeDropped || n.Kind == Triage && n != s.owner():
		return nil, fmt.Errorf("node %s takes no work from outside: name a node of the plan, or none", n.ID)
	}
	return n, nil
}

// hear takes the goal or a message.
func (s *step) hear() error {
	input := *s.event.Input
	if s.Round == 0 && s.event.Plan != nil {
		s.reopen()
		return s.adopt(*s.event.Plan, input)
	} else if s.Round == 0 && s.Nodes[0].Duty.Judges() {
		s.reopen() // The duty says all that the turn is told.
		return nil
	}
	n, err := s.addressee()
	if err != nil {
		return err
	}
	if s.End == Done {
		s.Stood = s.Head.Tree
	}
	s.reopen()
	s.event.Node, s.Foreign, n.Repairs, n.LastFailure = n.ID, false, 0, ""
	n.Halts = n.Kind == Triage && (s.event.Interrupt || n.Halts && n.open())
	// To send more work is to say "go on", and outdates a plan or a prompt that waits.
	if s.withdraw(func(d Decision) bool {
		return d.Node == n.ID && slices.Contains([]DecisionKind{DecideRetry, DecidePlan, DecideManual}, d.Kind)
	}) {
		n.State, n.Retries = NodePending, 0
	}
	s.resumeAll()
	if s.event.Interrupt {
		n.NotBefore = time.Time{}
		s.stop(n)
	}
	if n.Kind == Triage && s.event.Interrupt {
		s.broadcast(input)
	}
	if n.Duty == Join {
		for _, attempt := range s.children(n, Implementation) {
			if attempt.State != NodeDropped && attempt.State != NodeDone {
				s.tell(attempt, input)
			}
		}
		return nil
	}
	s.tell(n, input)
	return nil
}

// broadcast stops every unfinished node of the plan, and has it hear the message before it goes on.
func (s *step) broadcast(input Input) {
	for _, n := range s.Nodes {
		if n.Spec != nil && n.open() && n.Duty != Join && !n.Landed {
			s.stop(n)
			s.tell(n, input)
		}
	}
}

// retry runs one node's work again, whatever became of it.
func (s *step) retry() error {
	n, err := s.addressee()
	switch {
	case err != nil:
		return err
	case n.Run != nil || n.Duty == Join && s.End == "":
		return fmt.Errorf("node %s is running: call send_message with interrupt to redirect it", n.ID)
	case n.Turns == 0 && n.Landings == 0 && n.Duty == Work && len(s.children(n, Implementation)) == 0:
		return errors.New("node " + n.ID + " has not run yet")
	}
	s.reopen()
	s.halt(n, NodePending)
	s.event.Node, n.Repairs, n.Retries, n.LastFailure, n.Scores = n.ID, 0, 0, "", nil
	if n.Duty != Join {
		s.tell(n, Input{Kind: InputContinue})
	}
	return nil
}

// tell queues an input for the node's next turn of work, which outdates any judgement of it.
func (s *step) tell(n *Node, input Input) {
	if n.Duty != Work {
		n.Duty, n.Nudged, n.Submitted = Work, "", ""
		s.halt(n, NodePending)
	} else if !n.open() {
		n.State = NodePending
	}
	if n.Landed {
		// The work goes on from the merged tree, in a new worktree, which an old conversation knows nothing of.
		n.Landed, n.Slot, n.Conversation = false, "", Conversation{}
	}
	n.Inbox = append(n.Inbox, input)
	if !n.final() {
		s.unsettle()
	}
}

// unsettle has the final nodes run again.
func (s *step) unsettle() {
	for _, n := range s.Nodes {
		if n.final() {
			s.halt(n, NodePending)
		}
	}
}

// move takes a commit that was made on the branch from outside or by unifying, and has it proved.
func (s *step) move() error {
	if !s.State().Ended() {
		return ErrStale
	}
	s.takeTip()
	if s.event.Merge != nil {
		s.unify(*s.event.Merge)
	}
	return nil
}

// unify makes the target that was merged in the base, so that its commits do not count as the session's change.
func (s *step) unify(m Merger) {
	if s.Base = m.Onto; len(m.Conflicts) == 0 {
		return
	}
	s.reopen()
	// No suite need read a file that holds markers, so the proof has to look for itself.
	s.Conflicts = slices.Concat(s.Conflicts, m.Conflicts)
	n := cmp.Or(s.answersFor(nil), s.owner())
	n.Repairs, n.LastFailure = 0, ""
	s.repair(n, conflict(m.Conflicts))
}

// takeTip makes the event's commit the head. If its tree is a new one, no earlier claim of proof stands.
func (s *step) takeTip() {
	changed := s.Head.Tree != s.event.Head.Tree
	s.Head = s.event.Head
	s.lapse(s.event.Files)
	if changed && (s.End == Done || s.End == Unproven) {
		s.reopen()
		s.unsettle()
		s.Foreign = s.event.Merge == nil
		if n := s.Nodes[0]; n.Kind == Implementation {
			n.State = NodeClaimed
		}
	} else if changed {
		s.unsettle()
	}
}
