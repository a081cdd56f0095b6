package policy

import (
	"slices"
	"strings"
	"time"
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
	DecideUntested     DecisionKind = "no_regression_test"
	DecidePlan         DecisionKind = "plan"
	DecideStart        DecisionKind = "start"
	DecideHire         DecisionKind = "new_agent"
	// DecideInstall is put to a person within one call, and belongs to no session.
	DecideInstall DecisionKind = "install"
	// DecideUnconfined comes before anything runs on a machine that has no sandbox.
	DecideUnconfined DecisionKind = "unconfined"
	// DecideResume follows the death of the process that ran the session. One answer holds for all its nodes.
	DecideResume DecisionKind = "resume"
	// DecideManual is a turn of the manual provider, and its answer is the turn's.
	DecideManual DecisionKind = "manual_turn"
)

// The options of the decisions whose answer is not free text.
const (
	Allow    = "allow"
	Deny     = "deny"
	Continue = "continue"
	Stop     = "stop"
	Accept   = "accept"
	Repair   = "repair"
	Approve  = "approve"
	Revise   = "revise"
	// Discard drops a revision, and goes on with the approved plan.
	Discard = "discard"
	// Skip leaves a roadmap task out, with those that it blocks.
	Skip = "skip"
)

// Decision is a question that pauses one node until it is answered.
type Decision struct {
	ID       string       `json:"id"`
	Node     string       `json:"node"`
	Kind     DecisionKind `json:"kind"`
	Question string       `json:"question"`
	Options  []string     `json:"options,omitempty"`
	// NeedsPerson says that only a person may give the first option.
	NeedsPerson bool `json:"needs_person,omitempty"`
	// Denials, Subjects, Raise and Hire are exactly what a yes grants.
	Denials  []Denial   `json:"denials,omitempty"`
	Subjects []string   `json:"subjects,omitempty"`
	Raise    *Allowance `json:"raise,omitempty"`
	Hire     *Agent     `json:"hire,omitempty"`

	Answer   *Answer   `json:"answer,omitempty"`
	Answered time.Time `json:"answered,omitzero"`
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

// Pending lists the decisions that wait for an answer. A plan comes first, since it may settle the rest.
func (c Case) Pending() []Decision {
	pending := slices.DeleteFunc(slices.Clone(c.Decisions), func(d Decision) bool { return !d.waits() })
	if i := slices.IndexFunc(pending, func(d Decision) bool { return d.Kind == DecidePlan }); i > 0 {
		pending[0], pending[i] = pending[i], pending[0]
	}
	return pending
}

func (d Decision) waits() bool { return d.Answer == nil && !d.Withdrawn }

// FreeText reports whether the answer is words, and not one of the options.
func (d Decision) FreeText() bool { return d.Kind == DecideQuestion || d.Kind == DecideManual }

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
