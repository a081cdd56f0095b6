package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// DecisionKind says what a decision is about.
type DecisionKind string

// The kinds of decision.
const (
	DecideQuestion     DecisionKind = "question"
	DecidePermission   DecisionKind = "permission"
	DecideBudget       DecisionKind = "budget"
	DecideRepairs      DecisionKind = "repairs"
	DecideRetry        DecisionKind = "retry"
	DecideBaseFailures DecisionKind = "base_failures"
	DecideWeakened     DecisionKind = "weakened_checks"
)

// The options of every decision but a question, whose answer is free text.
const (
	Allow    = "allow"
	Deny     = "deny"
	Continue = "continue"
	Stop     = "stop"
	Accept   = "accept"
	Repair   = "repair"
)

// Decision is a question that pauses one node until it is answered.
type Decision struct {
	ID       string       `json:"id"`
	Node     string       `json:"node"`
	Kind     DecisionKind `json:"kind"`
	Question string       `json:"question"`
	Options  []string     `json:"options,omitempty"`
	// NeedsPerson says that going on passes a configured ceiling.
	NeedsPerson bool `json:"needs_person,omitempty"`
	// Denials, Subjects and Raise are exactly what a yes grants.
	Denials  []Denial   `json:"denials,omitempty"`
	Subjects []string   `json:"subjects,omitempty"`
	Raise    *Allowance `json:"raise,omitempty"`

	Answer *Answer `json:"answer,omitempty"`
	// Withdrawn says that the question lapsed unanswered.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Answer settles a decision.
type Answer struct {
	Decision string `json:"decision"`
	Text     string `json:"text"`
	// Note goes to the agent along with an option.
	Note string `json:"note,omitempty"`
	By   Actor  `json:"by"`
}

// SessionOf returns the session that a decision's id belongs to.
func SessionOf(decision string) string {
	session, _, _ := strings.Cut(decision, "-")
	return session
}

// Pending lists the decisions that wait for an answer.
func (c Case) Pending() []Decision {
	return slices.DeleteFunc(slices.Clone(c.Decisions), func(d Decision) bool { return d.Answer != nil || d.Withdrawn })
}

// Granted lists the provider's rules for the denied actions that were allowed.
func (c Case) Granted() (rules []string) {
	for _, d := range c.Decisions {
		for _, denial := range d.Denials {
			if d.chose(Allow) && denial.Rule != "" {
				rules = append(rules, denial.Rule)
			}
		}
	}
	return rules
}

func (d Decision) chose(option string) bool { return d.Answer != nil && d.Answer.Text == option }

// unaccepted drops the subjects that a decision of that kind has accepted.
func (c Case) unaccepted(kind DecisionKind, subjects []string) []string {
	return slices.DeleteFunc(slices.Clone(subjects), func(subject string) bool { return c.settled(kind, Accept, subject) })
}

// rejected reports whether a decision of that kind has sent any of the subjects back for repair.
func (c Case) rejected(kind DecisionKind, subjects []string) bool {
	return slices.ContainsFunc(subjects, func(subject string) bool { return c.settled(kind, Repair, subject) })
}

func (c Case) settled(kind DecisionKind, option, subject string) bool {
	return slices.ContainsFunc(c.Decisions, func(d Decision) bool {
		return d.Kind == kind && d.chose(option) && slices.Contains(d.Subjects, subject)
	})
}

func (s *step) ask(n *Node, d Decision) {
	d.ID, d.Node = fmt.Sprintf("%s-%d", s.ID, len(s.Decisions)+1), n.ID
	d.Question = Clip(Visible(d.Question), 4000)
	switch d.Kind {
	case DecideQuestion:
		suggested := d.Options[:min(len(d.Options), 10)]
		d.Options = nil
		for _, option := range suggested {
			d.Options = append(d.Options, Headline(option, 200))
		}
	case DecidePermission:
		d.Options = []string{Allow, Deny}
	case DecideBaseFailures, DecideWeakened:
		d.Options = []string{Accept, Repair, Stop}
	default:
		d.Options = []string{Continue, Stop}
	}
	d.NeedsPerson = d.Raise != nil && s.Limits.Permit(Supervisor, s.Limits.Allowance, *d.Raise) != nil
	n.State = NodePaused
	s.Decisions = append(s.Decisions, d)
	s.log(Event{Kind: Asked, Node: n.ID, Decision: &d})
}

func (s *step) withdrawDecisions(n *Node) {
	for i := range s.Decisions {
		if d := &s.Decisions[i]; d.Node == n.ID && d.Answer == nil {
			d.Withdrawn = true
		}
	}
}

// answer checks the event's answer and resumes the node. The same answer again is [ErrStale].
func (s *step) answer() error {
	a := *s.event.Answer
	i := slices.IndexFunc(s.Decisions, func(d Decision) bool { return d.ID == a.Decision })
	if i < 0 {
		return fmt.Errorf("no decision %q: call status to see the ones that wait", a.Decision)
	}
	d := &s.Decisions[i]
	a.By, a.Text = s.event.By, strings.TrimSpace(a.Text)
	if d.Kind != DecideQuestion {
		a.Text = strings.ToLower(a.Text)
	}
	switch {
	case d.chose(a.Text):
		return ErrStale
	case d.Answer != nil:
		return fmt.Errorf("the %s already answered %s with %q: use send_message to change course", d.Answer.By, d.ID, Headline(d.Answer.Text, 80))
	case d.Withdrawn:
		return fmt.Errorf("decision %s lapsed when the session moved on: call status to see where it stands", d.ID)
	case a.Text == "":
		return fmt.Errorf("the answer to %s is empty: answer the question, or call cancel", d.ID)
	case d.Kind != DecideQuestion && !slices.Contains(d.Options, a.Text):
		return fmt.Errorf("answer %s with one of %s; put any words for the agent in note", d.ID, strings.Join(d.Options, ", "))
	case d.NeedsPerson && a.Text == Continue && a.By != Person:
		return fmt.Errorf("going on passes a configured ceiling, which only a person may do: ask them to run `keel answer %s continue` on a terminal, or answer stop", d.ID)
	}
	d.Answer, s.event.Answer, s.event.Node = &a, &a, d.Node
	s.resume(s.Node(d.Node), *d)
	return nil
}

func (s *step) resume(n *Node, d Decision) {
	a := d.Answer
	n.State, n.Retries = NodePending, 0
	switch {
	case d.Kind == DecideQuestion, d.Kind == DecidePermission:
		s.tell(n, Input{Kind: InputAnswer, Text: strings.TrimSpace(fmt.Sprintf("Question: %s\nAnswer: %s\n%s", d.Question, a.Text, a.Note))})
		return
	case a.Text == Stop:
		s.end(GaveUp, fmt.Sprintf("Stopped by the %s at this question: %s", a.By, d.Question))
		return
	case a.Text == Accept:
		s.judge(n)
		return
	case a.Text == Repair:
		n = s.Node(n.Needs[0])
		n.Repairs = 1
		demand := map[DecisionKind]string{DecideBaseFailures: "These tests must pass", DecideWeakened: "This must be undone"}[d.Kind]
		s.tell(n, Input{Kind: InputRepair, Text: fmt.Sprintf("%s, by decision of the %s: %s.", demand, a.By, List(d.Subjects, 20))})
	case d.Kind == DecideRepairs:
		n.Repairs = 1
	case d.Kind == DecideBudget:
		s.Limits.Allowance = *cmp.Or(d.Raise, &s.Limits.Allowance)
	}
	if a.Note != "" {
		s.tell(&s.Nodes[0], Input{Kind: InputMessage, Text: a.Note})
	}
}
