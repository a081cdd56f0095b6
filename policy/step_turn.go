package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// How often a turn is tried again, in a row and for one cause, before keel gives up or asks.
const (
	overloadRetries  = 6
	interruptRetries = 3
)

// watch keeps what would otherwise be lost if the worker died in the middle of a turn.
func (s *step) watch(n *Node) {
	a := s.event.Activity
	if a.Conversation != "" && a.Conversation != n.Conversation.ID {
		n.Conversation = Conversation{ID: a.Conversation}
	}
	if a.Usage != nil {
		n.Run.Usage = *a.Usage
	}
	if a.Outcome != nil && !n.Run.Asks() {
		n.Run.Outcome = a.Outcome
	}
	if doing := strings.TrimSpace(a.Tool + " " + a.Text); doing != "" && a.Called.IsZero() {
		n.Run.Doing = Headline(doing, 120)
	}
}

// lose ends a run whose worker is gone.
func (s *step) lose(n *Node, run Run) {
	if run.Turn > 0 {
		s.event.Result = &TurnResult{Ending: Interrupted, Detail: "its worker stopped", Usage: run.Usage, Conversation: n.Conversation}
		s.account(n, run)
	}
	switch {
	case s.End != "" || run.Stopping:
	case run.Asks():
		s.conclude(n, s.event.Result)
	case s.event.Stranded:
		s.ask(n, Decision{Kind: DecideRetry, Question: s.event.Text + " All edits are kept. Resume the work?"})
	case !run.Started.IsZero() && n.retry(Interrupted) > interruptRetries:
		s.ask(n, Decision{Kind: DecideRetry, Question: "The worker keeps dying on this step; see worker.log in keel's home. Try again?"})
	}
}

// account books a turn, however it ended, and keeps any input that it may not have taken in.
func (s *step) account(n *Node, run Run) {
	r := new(*s.event.Result)
	r.Outcome = cmp.Or(run.Outcome, r.Outcome)
	s.event.Result, s.Spent = r, s.Spent.Plus(r.Usage)
	s.followBranch()
	if r.Conversation.ID != "" {
		n.Conversation = r.Conversation
	}
	if r.Ending == Completed || run.Asks() {
		return
	}
	if r.Usage.Uncached() == 0 && slices.Contains([]Ending{RateLimited, Overloaded, NotInstalled, NotLoggedIn, NoWorktree, StaleConversation}, r.Ending) {
		s.FreeTurns++
	}
	unheard := slices.DeleteFunc(slices.Clone(run.Inputs), func(in Input) bool { return in.Kind == InputResume })
	if run.Doing != "" {
		unheard = slices.Insert(unheard, 0, Input{Kind: InputResume, Text: string(r.Ending)})
	}
	n.Inbox = append(unheard, n.Inbox...)
}

func (s *step) endTurn(n *Node, run Run) {
	s.account(n, run)
	r := s.event.Result
	if r.Ending == StaleConversation || r.Ending == ContextFull {
		n.Conversation = Conversation{}
	}
	switch {
	case s.End != "" || run.Stopping:
	case r.Ending == Completed || run.Asks():
		n.Retries = 0
		s.conclude(n, r)
	default:
		s.recover(n, r)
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
func (s *step) recover(n *Node, r *TurnResult) {
	tries := n.retry(r.Ending)
	why := strings.TrimSpace(fmt.Sprintf("The turn ended as %s. %s", r.Ending, r.Detail))
	overdrawn, _ := s.overdrawn()
	switch {
	case r.Ending == RateLimited, r.Ending == Overloaded && tries <= overloadRetries:
		n.NotBefore = s.event.At.Add(s.Limits.backoff(tries))
		if r.RetryAt.After(n.NotBefore) || r.RetryAt.After(s.event.At) && tries == 1 {
			n.NotBefore = r.RetryAt
		}
		s.note(n, "The provider is %s. keel goes on at %s.", strings.ReplaceAll(string(r.Ending), "_", "-"), n.NotBefore.UTC().Format(time.RFC3339))
	case r.Ending == StaleConversation && tries == 1:
		s.note(n, "The agent's stored conversation is gone. keel starts a new one with a recap.")
	case r.Ending == ContextFull && tries == 1:
		s.note(n, "The agent's context is full. keel starts a new conversation with a recap.")
	case r.Ending == Crashed && tries == 1:
		s.note(n, "The agent crashed. keel tries once more.")
	case r.Ending == Interrupted && tries <= interruptRetries:
	case r.Ending == OverBudget && overdrawn != "": // start asks for more.
	case r.Ending == Crashed, r.Ending == ContextFull, r.Ending == StaleConversation:
		s.end(GaveUp, why)
	default:
		s.ask(n, Decision{Kind: DecideRetry, Question: why + "\nAll edits are kept. Try again?"})
	}
}

// conclude acts on what a completed turn declared. Prose closes only a chat.
func (s *step) conclude(n *Node, r *TurnResult) {
	outcome := cmp.Or(r.Outcome, &Outcome{})
	nudged := n.Nudged
	n.Nudged = false
	if n.Kind == Chat {
		s.Summary = cmp.Or(r.Answer, outcome.Summary)
	} else if outcome.Summary != "" {
		s.Summary = outcome.Summary
	}
	question := cmp.Or(outcome.Question, outcome.Summary, r.Answer)
	switch denials := s.undecided(r.Denials); {
	case outcome.Status == OutcomeNeedsUser:
		s.ask(n, Decision{Kind: DecideQuestion, Question: question, Options: outcome.Options})
	case len(denials) > 0 && n.Kind != Chat:
		s.ask(n, Decision{Kind: DecidePermission, Question: deniedQuestion(denials), Denials: denials})
	case outcome.Status == OutcomeNeedsPermission:
		s.ask(n, Decision{Kind: DecidePermission, Question: question})
	case len(n.Inbox) > 0: // A message came during the turn, so the claim is about an older task.
	case n.Kind == Chat:
		n.State = NodeDone
	case outcome.Status == OutcomeDone:
		n.State = NodeClaimed
	case outcome.Status == OutcomeInProgress:
		s.tell(n, Input{Kind: InputContinue})
	case outcome.Status == OutcomeBlocked:
		s.ask(n, Decision{Kind: DecideQuestion, Question: "The agent is blocked: " + question + "\nTell it how to go on."})
	case outcome.Status == OutcomeFailed:
		s.end(GaveUp, "The agent gave up: "+question)
	case nudged:
		s.end(GaveUp, "The agent declared no outcome, though it was asked twice. Prose never closes work.")
	default:
		n.Nudged = true
		s.note(n, "The turn declared no outcome. keel asks once more.")
		s.tell(n, Input{Kind: InputNudge})
	}
}

// undecided drops the denials that someone has already upheld.
func (s *step) undecided(denials []Denial) (open []Denial) {
	for _, denial := range denials {
		upheld := slices.ContainsFunc(s.Decisions, func(d Decision) bool { return d.chose(Deny) && slices.Contains(d.Denials, denial) })
		if !upheld && !slices.Contains(open, denial) {
			open = append(open, denial)
		}
	}
	return open
}

func deniedQuestion(denials []Denial) string {
	var text strings.Builder
	text.WriteString("The agent was denied:\n")
	for _, d := range denials {
		fmt.Fprintf(&text, "- %s %s\n", d.Tool, d.Detail)
	}
	return text.String() + "Allow this for the rest of the session?"
}
