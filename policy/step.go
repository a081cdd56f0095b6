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
	s := step{Case: c.clone(), event: e, byID: make(map[string]*Node, len(c.Nodes))}
	for _, n := range s.Nodes {
		s.byID[n.ID] = n
	}
	if err := c.admit(e.By); err != nil {
		return c, Effects{}, err
	}
	if err := s.apply(); err != nil {
		return c, Effects{}, err
	}
	if e.Kind != Acted {
		s.advance()
	}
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
	byID    map[string]*Node
}

func (s *step) node(id string) *Node { return s.byID[id] }

func (s *step) add(n *Node) {
	n.State, n.Duty = NodePending, Work
	s.Nodes, s.byID[n.ID] = append(s.Nodes, n), n
}

func (s *step) apply() error {
	e := &s.event
	switch e.Kind {
	case Said:
		return s.hear()
	case Answered:
		return s.answer()
	case Revised:
		return s.revise()
	case Retried:
		return s.retry()
	case Yielded:
		return s.yield()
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
		if e.Stranded && s.End == Done {
			s.End, s.Reason = Unproven, "The checks passed, but not on what the branch holds. "+e.Text
		} else if e.Head.ID != "" {
			s.takeTip()
		}
	case Delivered:
		if s.Deliveries = append(s.Deliveries, *e.Delivery); e.Delivery.As == Unified {
			s.Kept = ""
		}
	case Noted:
		if e.Warns {
			s.warn(e.Text)
		}
	case Lost:
		if e.Run != 0 {
			return s.applyToRun()
		}
		s.Tidying = false // advance asks again.
	case Claimed, Acted, TurnEnded, Proved, Merged:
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
	e.Node, e.Duty, e.Agent, e.Turn, e.Runner = n.ID, run.Duty, run.Agent, run.Turn, run.Runner
	switch e.Kind {
	case Claimed:
		return nil
	case Acted:
		return s.watch(n)
	}
	e.Since, n.Run, n.Last = run.Started, nil, e.At
	if n.State == NodeRunning {
		n.State = NodePending
	}
	switch {
	case e.Kind == Lost:
		s.lose(n, run)
	case e.Kind == TurnEnded:
		s.endTurn(n, run)
	case run.Stopping:
	case e.Kind == Merged:
		s.land(n)
	case n.Kind != Verification:
		s.judgeNode(n)
	default:
		s.verify(n)
	}
	return nil
}

func (s *step) claim(n *Node) {
	run := n.Run
	run.Job, run.Started, n.NotBefore = s.event.Job, s.event.At, time.Time{}
	if n.First.IsZero() {
		n.First = s.event.At
	}
	if run.Duty.IsTurn() {
		s.Turns++
		run.Turn, run.Submitted, n.Submitted = s.Turns, n.Submitted, ""
		s.share(n)
		run.grant(s.event.GrantUSD)
		s.takeOver(n)
	}
	if run.Worker = s.event.Worker; run.Duty == Work && n.Worker != run.Worker {
		n.Worker, n.Conversation = run.Worker, Conversation{} // A CLI keeps its conversations on its own disk.
	}
	if run.Duty == Work {
		run.Inputs, n.Inbox = n.Inbox, nil
		n.Turns++
		n.remember(run.Inputs)
	}
}

func (n *Node) remember(inputs []Input) {
	if n.Spec == nil {
		return
	}
	if !slices.Contains(n.Authors, n.Agent) {
		n.Authors = append(slices.Clip(n.Authors), n.Agent)
	}
	for _, in := range inputs {
		if text := Clip(in.Text, 2000); (in.Kind == InputMessage || in.Kind == InputAnswer) && !slices.Contains(n.Told, text) {
			n.Told = append(slices.Clip(n.Told[max(0, len(n.Told)-9):]), text)
		}
	}
}

// stop drops a run that is still queued, and interrupts one that has started.
func (s *step) stop(n *Node) {
	switch {
	case n.Run == nil || n.Run.Stopping:
	case n.Run.Started.IsZero():
		if n.Run = nil; n.State == NodeRunning {
			n.State = NodePending
		}
	default:
		n.Run.Stopping = true
		s.effects.Stop = append(s.effects.Stop, n.Run.Job)
	}
}

// halt stops a node and takes back its questions.
func (s *step) halt(n *Node, state NodeState) {
	s.stop(n)
	s.withdraw(func(d Decision) bool { return d.Node == n.ID })
	n.State = state
}

func (s *step) end(state State, reason string) {
	s.End, s.Reason = state, Clip(reason, 2000)
	for _, n := range s.Nodes {
		if n.open() {
			s.halt(n, NodeStopped)
		}
	}
}

func (s *step) reopen() {
	if s.End == "" && s.Round > 0 {
		return
	}
	s.End, s.Reason, s.Tidied = "", "", false
	s.Round++
	s.Opened = s.event.At
	for _, n := range s.Nodes {
		n.First, n.Last, n.Nudged, n.Retries = time.Time{}, time.Time{}, "", 0
		if n.State == NodeStopped {
			n.State = NodePending
		}
	}
}

func (s *step) log(e Event) {
	e.At = s.event.At
	s.effects.Log = append(s.effects.Log, e)
}

func (s *step) warn(text string) {
	if text = Headline(text, 400); text != "" && len(s.Warnings) < 5 && !slices.Contains(s.Warnings, text) {
		s.Warnings = append(slices.Clip(s.Warnings), text)
	}
}

func (s *step) note(n *Node, format string, args ...any) {
	s.log(Event{Kind: Noted, Node: n.ID, Text: fmt.Sprintf(format, args...)})
}
