package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// conclude acts on what a completed turn declared. Prose closes only a chat or a consultation.
func (s *step) conclude(n *Node, run Run, r *TurnResult) {
	o, nudged := cmp.Or(r.Outcome, &Outcome{}), n.Nudged != ""
	n.Nudged = ""
	problem := ""
	if err := s.vet(n, run.Duty, o); err != nil {
		problem = "The outcome is refused: " + err.Error()
	} else if lacks := s.lacks(n, run.Duty, o); lacks != "" {
		problem = fmt.Sprintf("The turn declared no outcome that keel can use: it lacks %s.", lacks)
	}
	// An agent that is not finished, or gives up, claims nothing for a guard to refuse.
	refused := r.Objection != "" && problem == "" && (o.Status == OutcomeDone || o.Status == "")
	switch {
	case run.Duty == Work && s.pause(n, r, o):
	case refused && run.Duty == Work:
		s.repair(n, finding{text: r.Objection, end: GaveUp})
	case refused:
		s.ask(n, Decision{Kind: DecideRetry, Question: r.Objection + "\nTry again?"})
	case problem == "" && run.Duty == Work:
		s.take(n, r, o)
	case problem == "":
		s.opine(n, run, o)
	case nudged:
		s.fail(n, GaveUp, problem+" It was asked twice, and prose never closes work.")
	default:
		n.Nudged = problem
		s.note(n, "%s keel asks once more.", problem)
		if run.Duty == Work {
			n.Inbox = append(n.Inbox, Input{Kind: InputNudge, Text: problem})
		}
	}
}

// pause holds a node whose turn needs someone else first, and reports whether it did.
func (s *step) pause(n *Node, r *TurnResult, o *Outcome) bool {
	question := cmp.Or(o.Question, o.Summary, r.prose(), "The agent stopped to ask, and gave no question. What should it do?")
	switch denials := s.undecided(r.Denials); {
	case o.Status == OutcomeNeedsUser && o.Hire != nil && s.vet(n, Work, o) == nil:
		hire := Agent{Handle: o.Hire.Handle, Role: Headline(o.Hire.Role, 100), Prompt: Clip(Visible(o.Hire.Prompt), 3000)}
		s.ask(n, Decision{Kind: DecideHire, Hire: &hire, Question: fmt.Sprintf("@%s proposes a new member, @%s, as %s: %s\nIts prompt: %s\nRegister it?",
			n.Agent, hire.Handle, hire.Role, Clip(question, 500), hire.Prompt)})
	case o.Status == OutcomeNeedsUser:
		s.ask(n, Decision{Kind: DecideQuestion, Question: question, Options: o.Options})
	case len(denials) > 0 && n.Writes():
		s.ask(n, Decision{Kind: DecidePermission, Question: deniedQuestion(denials), Denials: denials})
	case o.Status == OutcomeNeedsPermission:
		s.ask(n, Decision{Kind: DecidePermission, Question: question})
	case o.Plan == nil && s.consult(n, r, o.Consults):
	default:
		// A message that came during the turn makes its claim one about an older task.
		return len(n.Inbox) > 0
	}
	return true
}

// Prose is an agent's text without its outcome blocks, whether or not they are closed or can be read.
func Prose(text string) string {
	var kept strings.Builder
	fence := ""
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		label := strings.TrimLeft(trimmed, "`~")
		switch marks := trimmed[:len(trimmed)-len(label)]; {
		case len(marks) >= 3 && strings.EqualFold(strings.TrimSpace(label), "keel-outcome"):
			fence = marks
		case fence == "":
			kept.WriteString(line)
		case label == "" && strings.HasPrefix(marks, fence):
			fence = ""
		}
	}
	return strings.TrimSpace(kept.String())
}

// prose is the answer without the outcome that was read from it.
func (r *TurnResult) prose() string {
	if r.Outcome != nil {
		return Prose(r.Answer)
	}
	return r.Answer
}

// take acts on a sound outcome of a node's own work.
func (s *step) take(n *Node, r *TurnResult, o *Outcome) {
	prose := r.prose()
	words := cmp.Or(o.Summary, prose)
	if !n.Writes() && o.Plan == nil && len(prose) > len(o.Summary) {
		// An agent may give its answer in either place.
		if words = prose; n.Spec != nil {
			words = strings.TrimSpace(o.Summary + "\n\n" + prose)
		}
	}
	if n.Spec != nil {
		n.Output = Clip(words, 20_000)
	} else if n.Parent == "" && !n.final() {
		s.Summary = words
	}
	switch {
	case n.Kind == Consultation:
		s.advise(n, words)
	case n.Kind == Chat:
		n.State = NodeDone
	case o.Status == OutcomeInProgress:
		s.tell(n, Input{Kind: InputContinue})
	case o.Status == OutcomeBlocked:
		s.ask(n, Decision{Kind: DecideQuestion, Question: blocked + cmp.Or(o.Question, words) + "\nTell it how to go on."})
	case o.Status != OutcomeDone:
		s.fail(n, GaveUp, "The agent gave up: "+cmp.Or(o.Question, words))
	case o.Plan != nil:
		s.draft(*o.Plan)
	case n.Kind == Triage && s.Draft != nil && len(s.unforeseen()) > 0:
		n.Duty = Premortem
	case n.Kind == Triage && s.Draft != nil:
		s.gate("The planner keeps the plan, and says: " + Clip(words, 1000) + "\n")
	case n.Kind == Triage:
		n.State = NodeDone
	case n.Kind == Impact:
		s.fillMatrix(n, o.Impact)
	case n.Spec != nil:
		s.submit(n)
	default:
		n.State = NodeClaimed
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
