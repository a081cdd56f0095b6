package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func (s *step) ask(n *Node, d Decision) {
	d.ID, d.Node = fmt.Sprintf("%s-%d", s.ID, len(s.Decisions)+1), n.ID
	d.Question = Clip(Visible(d.Question), 4000)
	switch d.Kind {
	case DecideQuestion, DecideManual:
		suggested := d.Options[:min(len(d.Options), 10)]
		d.Options = nil
		for _, option := range suggested {
			d.Options = append(d.Options, Headline(option, 200))
		}
	case DecidePermission, DecideHire:
		d.Options = []string{Allow, Deny}
	case DecideBaseFailures, DecideWeakened, DecideUntested:
		d.Options = []string{Accept, Repair, Stop}
	case DecidePlan:
		if d.Options = []string{Approve, Revise, Stop}; s.Plan != nil {
			d.Options = append(d.Options, Discard)
		}
	default:
		if d.Options = []string{Continue, Stop}; n.Task() != "" && n.Planned() && (d.Kind == DecideRetry || d.Kind == DecideRepairs) {
			d.Options = append(d.Options, Skip)
		}
	}
	d.NeedsPerson = d.NeedsPerson || d.Raise != nil && s.Limits.Permit(Supervisor, s.Limits.Allowance, *d.Raise) != nil
	n.State = NodePaused
	s.Decisions = append(s.Decisions, d)
	s.log(Event{Kind: Asked, Node: n.ID, Decision: &d})
}

// withdraw takes back the waiting decisions that match, and reports whether there was any.
func (s *step) withdraw(match func(Decision) bool) (some bool) {
	for i, d := range s.Decisions {
		if d.waits() && match(d) {
			s.Decisions[i].Withdrawn, some = true, true
		}
	}
	return some
}

// resumeAll lets every node go on that waits only because its process died.
func (s *step) resumeAll() {
	s.withdraw(func(d Decision) bool {
		if d.Kind == DecideResume {
			s.node(d.Node).State = NodePending
		}
		return d.Kind == DecideResume
	})
}

// answer checks the event's answer and resumes the node. The same answer again is [ErrStale].
func (s *step) answer() error {
	a := *s.event.Answer
	i := slices.IndexFunc(s.Decisions, func(d Decision) bool { return d.ID == a.Decision })
	if i < 0 {
		if pending := s.Pending(); len(pending) > 0 {
			return fmt.Errorf("no decision %q: status shows that the session waits for the decision %q", a.Decision, pending[0].ID)
		}
		return fmt.Errorf("no decision %q: call status to see the ones that wait", a.Decision)
	}
	d := &s.Decisions[i]
	a.By, a.Text = s.event.By, strings.TrimSpace(a.Text)
	if !d.FreeText() {
		a.Text = strings.ToLower(a.Text)
	}
	// The case keeps enough of an answer to know it again. The log has the whole.
	kept := Answer{Decision: a.Decision, Text: Clip(a.Text, 1000), Note: Clip(a.Note, 1000), By: a.By}
	switch {
	case d.chose(kept.Text):
		return ErrStale
	case d.Answer != nil:
		return fmt.Errorf("the %s already answered %s with %q: use send_message to change course", d.Answer.By, d.ID, Headline(d.Answer.Text, 80))
	case d.Withdrawn:
		return fmt.Errorf("decision %s lapsed when the session moved on: call status to see where it stands", d.ID)
	case a.Text == "":
		return fmt.Errorf("the answer to %s is empty: answer the question, or call cancel", d.ID)
	case !d.FreeText() && !slices.Contains(d.Options, a.Text):
		return fmt.Errorf("answer %s with one of %s; put any words for the agent in note", d.ID, strings.Join(d.Options, ", "))
	case d.NeedsPerson && a.Text == d.Options[0] && a.By != Person:
		return fmt.Errorf("only a person may answer %s here: ask them to run `keel answer %s %[1]s` on a terminal, or answer stop", a.Text, d.ID)
	case d.Raise != nil && a.Text == Continue && a.By == Keelai:
		return ErrKeelaiRaises
	case d.Kind == DecideUnconfined && a.Text == Continue && a.By == Keelai:
		return errors.New("keelai cannot lift the confinement: leave this decision to the supervisor")
	case d.Kind == DecidePlan && a.Text == Revise && blank(a.Note):
		return errors.New("say in note what should change in the plan")
	case d.Kind == DecidePlan && a.Text == Approve && (s.Draft == nil || s.Draft.Hash() != d.Subjects[0]):
		return fmt.Errorf("the plan has changed since %s was asked: call status to see the new one", d.ID)
	}
	d.Answer, d.Answered, s.event.Answer, s.event.Node = &kept, s.event.At, &a, d.Node
	s.resume(s.node(d.Node), *d, a)
	return nil
}

func (s *step) resume(n *Node, d Decision, a Answer) {
	n.State, n.Retries = NodePending, 0
	switch {
	case d.Kind == DecideManual:
		n.Submitted = a.Text
		return
	case d.Kind == DecideQuestion, d.Kind == DecidePermission, d.Kind == DecideHire:
		if d.Kind == DecideHire && a.Text == Allow && s.seat(d.Hire.Handle) == nil {
			s.Roster, s.Hired = append(s.Roster, Seat{d.Hire.Handle, d.Hire.Role}), append(s.Hired, *d.Hire)
			s.effects.Register = append(s.effects.Register, *d.Hire)
		}
		s.tell(n, Input{Kind: InputAnswer, Text: strings.TrimSpace(fmt.Sprintf("Question: %s\nAnswer: %s\n%s", d.Question, a.Text, a.Note))})
		return
	case a.Text == Stop:
		s.end(GaveUp, fmt.Sprintf("Stopped by the %s at this question: %s", a.By, d.Question))
		return
	case a.Text == Skip:
		s.leaveOut(n)
		return
	case a.Text == Accept && s.settles(d):
		return // Its record changes the tree, which is proved again.
	case a.Text == Accept:
		s.judge(n)
		return
	case a.Text == Approve:
		s.approve(strings.TrimSpace("The " + string(a.By) + " approved it. " + a.Note))
		s.pass(a.Note)
		return
	case a.Text == Discard:
		s.Draft, n.State = nil, NodeDone
		return
	case a.Text == Repair:
		n = s.repairByDecision(d, a.By)
	case d.Kind == DecideRepairs:
		n.Repairs = 1
	case d.Kind == DecideBudget:
		s.Limits.Allowance = *d.Raise
	case d.Kind == DecideUnconfined:
		s.Unconfined = ""
	case d.Kind == DecideStart:
		n.Held = false
	case d.Kind == DecideResume:
		s.resumeAll()
	}
	if n.final() {
		n = s.owner()
	}
	if a.Note != "" {
		s.tell(n, Input{Kind: InputMessage, Text: a.Note})
	}
}

// pass hands the note of an approval to every node that has yet to start.
func (s *step) pass(note string) {
	for _, n := range s.Nodes {
		if note != "" && n.Planned() && n.Duty == Work && n.open() {
			n.Inbox = append(n.Inbox, Input{Kind: InputMessage, Text: note})
		}
	}
}

func (s *step) repairByDecision(d Decision, by Actor) *Node {
	n := s.answersFor(s.Proof)
	if n == nil {
		n = s.owner()
	}
	demand := map[DecisionKind]string{DecideBaseFailures: "These tests must pass", DecideWeakened: "This must be undone", DecideUntested: "Add a regression test"}[d.Kind]
	n.Repairs = 1
	s.tell(n, Input{Kind: InputRepair, Text: fmt.Sprintf("%s, by decision of the %s: %s.", demand, by, List(d.Subjects, 20))})
	return n
}
