package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// How often a turn is tried again, in a row and for one cause, before keel gives up or asks.
const (
	overloadRetries  = 6
	interruptRetries = 3
)

// watch keeps what would otherwise be lost if the worker died in the middle of a turn.
func (s *step) watch(n *Node) error {
	a, run := s.event.Activity, n.Run
	if a.Conversation != "" && a.Conversation != n.Conversation.ID && run.Duty == Work {
		n.Conversation = Conversation{ID: a.Conversation}
	}
	if a.Usage != nil {
		run.Usage = *a.Usage
	}
	if a.Seeds != nil {
		s.Matrix = a.Seeds
	}
	if doing := strings.TrimSpace(a.Tool + " " + a.Text); doing != "" && a.Called.IsZero() {
		if run.Doing = Headline(doing, 120); a.Tool == "" {
			run.Thinking = Headline(doing, 200)
		}
	}
	if a.Record != nil {
		return n.keepRecord(*a.Record)
	}
	if a.Outcome == nil {
		return nil
	}
	run.Outcome = run.Outcome.with(a.Outcome)
	return cmp.Or(s.vet(n, run.Duty, run.Outcome), s.vetConsults(n, run.Outcome.Consults))
}

// lose ends a run whose worker is gone.
func (s *step) lose(n *Node, run Run) {
	if run.Turn > 0 {
		s.event.Result = &TurnResult{Ending: Interrupted, Detail: "its worker stopped", Usage: run.Usage}
		s.account(n, run)
	}
	switch {
	case run.Stopping:
	case run.Asks():
		s.conclude(n, run, s.event.Result)
	case s.event.Stranded:
		s.ask(n, Decision{Kind: DecideResume, Question: s.event.Text + " All edits are kept. Resume the work?"})
	case !run.Started.IsZero() && n.retry(Interrupted) > interruptRetries:
		s.ask(n, Decision{Kind: DecideRetry, Question: "The worker keeps dying on this step; see worker.log in keel's home. Try again?"})
	}
}

// account books a turn, however it ended, and keeps any input that it may not have taken in.
func (s *step) account(n *Node, run Run) {
	r := new(*s.event.Result)
	if run.Outcome == nil || run.Outcome.Status == "" {
		r.Outcome = run.Outcome.with(r.Outcome)
	} else {
		r.Outcome = run.Outcome
	}
	if r.Ending != Completed && r.Usage.Unpriced {
		s.Guessed += s.guess(r.Usage)
	}
	s.event.Result, s.Spent, n.Spent = r, s.Spent.Plus(r.Usage), n.Spent.Plus(r.Usage)
	n.Subagents += r.Subagents
	if r.Ending != Completed && r.Usage.Uncached() == 0 &&
		slices.Contains([]Ending{RateLimited, Overloaded, NotInstalled, NotLoggedIn, NoWorktree, StaleConversation, HandedOut, Blocked}, r.Ending) {
		s.FreeTurns++
	}
	if r.Ending != Completed && run.Duty == n.Duty {
		n.Submitted = run.Submitted
	}
	if run.Duty != Work {
		return
	}
	if s.event.Head.ID != "" {
		n.Holder = s.event.Holder
	}
	if head := s.event.Head; head.ID != "" && n.Spec == nil {
		if s.event.Leak != "" {
			s.Taint = Taint{head.ID, s.event.Leak}
		}
		if head != s.Head && s.Proof.leaked() { // That is about the commits, and the tree may be the same.
			s.Proof = nil
		}
		s.Head = head
	} else if head.ID != "" {
		n.Head, n.Behind = head, false
	}
	if r.Ending == StaleConversation || r.Ending == ContextFull {
		n.Conversation = Conversation{}
	} else if r.Conversation.ID != "" && run.Agent == n.Agent {
		n.Conversation = r.Conversation
	}
	if r.Ending == Completed || run.Asks() {
		return
	}
	unheard := slices.DeleteFunc(slices.Clone(run.Inputs), func(in Input) bool { return in.Kind == InputResume })
	if run.Doing != "" {
		unheard = slices.Insert(unheard, 0, Input{Kind: InputResume, Text: string(r.Ending)})
	}
	n.Inbox = append(unheard, n.Inbox...)
}

func (s *step) endTurn(n *Node, run Run) {
	s.warn(s.event.Text)
	s.account(n, run)
	switch r := s.event.Result; {
	case run.Stopping:
	case r.Ending == Completed || run.Asks():
		n.Retries = 0
		s.conclude(n, run, r)
	case r.Ending == HandedOut:
		s.ask(n, Decision{Kind: DecideManual, Question: r.Detail})
	default:
		s.recover(n, run, r)
	}
}

// retry counts one more ending of the same kind in a row.
func (n *Node) retry(ending Ending) int {
	if n.LastEnding != ending {
		n.LastEnding, n.Retries = ending, 0
	}
	n.Retries++
	return n.Retries
}

// recover decides what follows a turn that did not complete. None of this spends a repair.
func (s *step) recover(n *Node, run Run, r *TurnResult) {
	tries := n.retry(r.Ending)
	round := (tries + run.Runner.Fallbacks) / (1 + run.Runner.Fallbacks)
	why := strings.TrimSpace(fmt.Sprintf("The turn ended as %s. %s", r.Ending, r.Detail))
	overdrawn, _ := s.overdrawn()
	switch {
	case r.Ending == RateLimited, r.Ending == Overloaded && round <= overloadRetries,
		run.Runner.Index > 0 && (r.Ending == NotLoggedIn || r.Ending == NotInstalled):
		s.rest(n, run, r, round)
	case r.Ending == StaleConversation && tries == 1:
		s.note(n, "The agent's stored conversation is gone. keel starts a new one with a recap.")
	case r.Ending == ContextFull && tries == 1:
		s.note(n, "The agent's context is full. keel starts a new conversation with a recap.")
	case r.Ending == Crashed && tries == 1:
		s.note(n, "The agent crashed. keel tries once more.")
	case r.Ending == Interrupted && tries <= interruptRetries:
	case r.Ending == OverBudget && (overdrawn != "" || run.Shared): // start asks for more, or gives a new share.
	case r.Ending == Crashed, r.Ending == ContextFull, r.Ending == StaleConversation:
		s.fail(n, GaveUp, why)
	default:
		s.ask(n, Decision{Kind: DecideRetry, Question: why + "\nThe edits in its worktree are kept. Try again?"})
	}
}

// fail gives up on a node. That ends a case of one piece of work, and in a plan pauses only that node.
func (s *step) fail(n *Node, state State, why string) {
	switch {
	case n.Kind == Consultation:
		s.advise(n, "(No answer. "+why+")")
	case n.Parent != "":
		s.note(n, "The attempt is dropped. %s", why)
		s.halt(n, NodeDropped)
	case s.Plan != nil && s.Rules.Has(GatePlan):
		n.Repairs, n.LastFailure = 0, ""
		s.ask(n, Decision{Kind: DecideRetry, Question: fmt.Sprintf("Node %s is stuck. %s\nTry again? A note goes to its agent, and revise_plan can change the node.", n.ID, why)})
	default:
		s.end(state, why)
	}
}
