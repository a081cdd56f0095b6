package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/policy/plan"
)

// OutcomeStatus is what an agent declares about its turn.
type OutcomeStatus string

// The statuses of a keel-outcome block and of the finish tool.
const (
	OutcomeDone            OutcomeStatus = "done"
	OutcomeInProgress      OutcomeStatus = "in_progress"
	OutcomeNeedsUser       OutcomeStatus = "needs_user"
	OutcomeNeedsPermission OutcomeStatus = "needs_permission"
	OutcomeBlocked         OutcomeStatus = "blocked"
	OutcomeFailed          OutcomeStatus = "failed"
)

// The verdicts of a reviewer, and of the checker.
const (
	Go   = "GO"
	NoGo = "NO-GO"
	Keep = "KEEP"
	Drop = "DROP"
)

// Outcome is what an agent declares. About its own work, that is never evidence.
type Outcome struct {
	Status   OutcomeStatus `json:"status"`
	Summary  string        `json:"summary,omitempty"`
	Files    []string      `json:"files,omitempty"`
	Question string        `json:"question,omitempty"`
	Options  []string      `json:"options,omitempty"`
	Consults []Consult     `json:"consults,omitempty"`
	// Hire is a specialist that the agent asks for.
	Hire *Agent `json:"hire,omitempty"`

	// Unreadable says why a block of JSON was no outcome.
	Unreadable string `json:"unreadable,omitempty"`

	// The rest each belong to one kind of turn.
	Plan     *plan.Plan  `json:"plan,omitempty"`
	Risks    []plan.Risk `json:"risks,omitempty"`
	Verdict  string      `json:"verdict,omitempty"`
	Findings []string    `json:"findings,omitempty"`
	Checks   *Votes      `json:"checks,omitempty"`
	Scores   []Mark      `json:"scores,omitempty"`
	Impact   []Area      `json:"impact,omitempty"`
}

// Consult is a question for another member.
type Consult struct {
	Handle   string `json:"handle"`
	Question string `json:"question" jsonschema:"maxLength=20000" jsonschema_description:"Complete in itself: they see only this, and your files."`
}

// Votes are the checker's three checks.
type Votes struct {
	Accurate   Vote `json:"accurate"`
	Current    Vote `json:"current"`
	References Vote `json:"references"`
}

// Vote is one check.
type Vote struct {
	Pass bool   `json:"pass"`
	Note string `json:"note"`
}

// Mark scores one criterion of a rubric.
type Mark struct {
	Score int    `json:"score" jsonschema:"minimum=0,maximum=10"`
	Note  string `json:"note"`
}

// Passed counts the checks that passed.
func (v Votes) Passed() (count int) {
	for _, vote := range []Vote{v.Accurate, v.Current, v.References} {
		if vote.Pass {
			count++
		}
	}
	return count
}

// Keeps is the checker's verdict as keel computes it: two checks of three must pass, and it must not object.
func (o Outcome) Keeps() bool { return o.Checks != nil && o.Checks.Passed() >= 2 && o.Verdict == Keep }

// with adds a later declaration to an earlier one, which may be nil. A question stands once it is asked.
func (o *Outcome) with(later *Outcome) *Outcome {
	if o == nil || later == nil {
		return cmp.Or(o, later)
	} else if o.Status == OutcomeNeedsUser {
		return o
	}
	sum := *later
	sum.Status, sum.Summary, sum.Verdict = cmp.Or(later.Status, o.Status), cmp.Or(later.Summary, o.Summary), cmp.Or(later.Verdict, o.Verdict)
	sum.Plan, sum.Checks = cmp.Or(later.Plan, o.Plan), cmp.Or(later.Checks, o.Checks)
	sum.Consults, sum.Findings = slices.Concat(o.Consults, later.Consults), slices.Concat(o.Findings, later.Findings)
	sum.Risks, sum.Scores, sum.Impact = either(later.Risks, o.Risks), either(later.Scores, o.Scores), either(later.Impact, o.Impact)
	return &sum
}

func either[T any](first, second []T) []T {
	if len(first) > 0 {
		return first
	}
	return second
}

// vet refuses the parts of an outcome that are wrong, in words that the agent can act on.
func (c Case) vet(n *Node, duty Duty, o *Outcome) error {
	var errs []error
	need := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	need(o.Unreadable == "", "its JSON cannot be read: %s", o.Unreadable)
	if o.Plan != nil {
		need(n.Kind == Triage && duty == Work, "only the planning turn proposes a plan")
		errs = append(errs, c.vetPlan(*o.Plan))
	}
	if o.Hire != nil {
		need(c.seat(o.Hire.Handle) == nil, "@%s is already a member", o.Hire.Handle)
		errs = append(errs, ValidName(o.Hire.Handle), Changeable(o.Hire.Ref()))
	}
	need(len(o.Findings) <= 50, "report at most 50 findings, the worst first")
	need(o.Risks == nil || len(o.Risks) == 3 && !slices.ContainsFunc(o.Risks, func(r plan.Risk) bool { return blank(r.Cause) || blank(r.Countermeasure) }),
		"give exactly three causes, each with a countermeasure")
	if duty == Score && o.Scores != nil {
		need(len(o.Scores) == len(n.Spec.Rubric) && !slices.ContainsFunc(o.Scores, func(m Mark) bool { return m.Score < 0 || m.Score > 10 }),
			"give %d scores from 0 to 10, one for each criterion, in order", len(n.Spec.Rubric))
	}
	if n.Kind == Impact && o.Impact != nil {
		errs = append(errs, vetMatrix(c.Matrix, o.Impact))
	}
	return errors.Join(errs...)
}

// lacks names what the duty has to declare and the outcome does not, or is "".
func (c Case) lacks(n *Node, duty Duty, o *Outcome) string {
	switch {
	case duty == Review && o.Verdict != Go && o.Verdict != NoGo:
		return "a verdict, GO or NO-GO"
	case duty == Checker && (o.Checks == nil || o.Verdict != Keep && o.Verdict != Drop):
		return "the three checks and a verdict, KEEP or DROP"
	case duty == Score && o.Scores == nil:
		return "scores"
	case duty == Premortem && o.Risks == nil:
		return "three causes of failure"
	case duty != Work:
	case o.Status == "" && n.Kind != Chat && n.Kind != Consultation:
		return "an outcome"
	case o.Status != OutcomeDone:
	case n.Kind == Triage && o.Plan == nil && c.Plan == nil && c.Draft == nil:
		return "a plan"
	case n.Kind == Impact && o.Impact == nil:
		return "the impact matrix"
	}
	return ""
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
