package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"keel/policy/plan"
)

// WorkKind is the type of case that a workflow makes. It picks the brief that the planner gets.
type WorkKind string

// The types of case.
const (
	Code      WorkKind = "code"
	Bug       WorkKind = "bug"
	Migration WorkKind = "migration"
	Research  WorkKind = "research"
	// App makes or changes a web app, which a browser judges.
	App WorkKind = "app"
	// Audit and Talk change nothing.
	Audit WorkKind = "review"
	Talk  WorkKind = "chat"
)

// WorkKinds lists them all.
func WorkKinds() []WorkKind { return []WorkKind{Code, Bug, Migration, Research, Audit, Talk, App} }

// Gate is something that a case has to pass, beside its checks.
type Gate string

// The gates.
const (
	// GatePlan has the first turn propose a plan, and lets nothing write until it is approved.
	GatePlan Gate = "plan"
	// GatePremortem asks for a pre-mortem even where no node is critical.
	GatePremortem Gate = "premortem"
	// GateReview has every node reviewed by a member who did not write it.
	GateReview Gate = "review"
	// GateRegression wants a test that fails without the change.
	GateRegression Gate = "regression_test"
	GateImpact     Gate = "impact"
)

// Gates lists every gate.
func Gates() []Gate { return []Gate{GatePlan, GatePremortem, GateReview, GateRegression, GateImpact} }

// DefaultWorkflow applies where neither the caller nor the project names one.
const DefaultWorkflow = "quick"

// ChatWorkflow is the built-in talk, and keelai's default.
const ChatWorkflow = "chat"

// DefaultReviewer is the role that gives second opinions, unless the workflow names another.
const DefaultReviewer = "auditor"

// Workflow is a reusable policy. It names roles, never agents.
type Workflow struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Kind        WorkKind `json:"kind"`
	// Role is the owner's, and Reviewer that of the member who gives second opinions.
	Role     string `json:"role,omitempty"`
	Reviewer string `json:"reviewer,omitempty"`
	Gates    []Gate `json:"gates,omitempty"`
	// Approver may reserve the plan's approval for a person.
	Approver Actor `json:"approver,omitempty"`
	// Guidance is the context that every turn must have.
	Guidance []string `json:"guidance,omitempty"`
	// Checks must pass as well as the project's.
	Checks    []string `json:"checks,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	Turns     *int     `json:"max_turns,omitempty"`
	Repairs   *int     `json:"max_repairs,omitempty"`
	// Subagents is how many read-only subagents a node may start.
	Subagents int `json:"max_subagents,omitempty"`
}

// Rules are the terms of its workflow and project that a case enforces.
type Rules struct {
	// Unrecorded keeps what the session settles out of the ledger.
	Unrecorded bool   `json:"unrecorded,omitempty"`
	Gates      []Gate `json:"gates,omitempty"`
	Reviewer   string `json:"reviewer,omitempty"`
	Approver   Actor  `json:"approver,omitempty"`
	// SkipGate says who chose to have plans approved unseen, and why.
	SkipGate string `json:"skip_gate,omitempty"`
	// SkipOnce limits that to the first plan.
	SkipOnce bool `json:"skip_once,omitempty"`
	ReadOnly bool `json:"read_only,omitempty"`
	// Ensemble are the attempts at the goal. The first to pass clean ends the rest.
	Ensemble []plan.Attempt `json:"ensemble,omitempty"`
}

// Has reports whether the case has that gate.
func (r Rules) Has(gate Gate) bool { return slices.Contains(r.Gates, gate) }

// Builtins are in every catalog until an item of the same name replaces them.
func Builtins() []Item {
	return []Item{
		DefaultAgent(),
		Agent{Handle: "auditor", Role: DefaultReviewer},
		Agent{Handle: "analyst", Role: "data"},
		Agent{Handle: "researcher", Role: "research"},
		Agent{Handle: Keelai, Role: string(Supervisor)},
		Workflow{Name: DefaultWorkflow, Kind: Code, Description: "One agent implements; keel runs the checks and sends failures back."},
		Workflow{Name: ChatWorkflow, Kind: Talk, Description: "A talk with one agent, who changes nothing. Needs no repository."},
		Workflow{Name: "bug", Kind: Bug, Gates: []Gate{GatePlan, GateReview, GateRegression}, Description: "Find a bug's cause, and fix it with a test that fails without the fix."},
		Workflow{Name: "feature", Kind: Code, Gates: []Gate{GatePlan, GateReview}, Description: "Plan a feature, build its parts in parallel, and have each reviewed."},
		Workflow{Name: "migration", Kind: Migration, Gates: []Gate{GatePlan, GatePremortem, GateReview, GateImpact}, Description: "Change a model, a format or an interface, and account for all that it reaches."},
		Workflow{Name: AppWorkflow, Kind: App, Description: "Make a web app of a description, in an empty folder, or change one. keel loads it in a browser and sends errors back."},
		Workflow{Name: UpgradeWorkflow, Kind: Code, Description: "keel bumps a dependency, and one agent repairs what that breaks. Open it with upgrade."},
		Workflow{Name: "review", Kind: Audit, Role: DefaultReviewer, Reviewer: "implementer", Gates: []Gate{GatePlan}, Description: "Review code and change nothing. Another agent scores the review."},
		Workflow{Name: "research", Kind: Research, Role: "research", Gates: []Gate{GatePlan}, Description: "Answer a question from the repository and its data, judged by a rubric."},
	}
}

// Ref implements [Item].
func (w Workflow) Ref() Ref { return Ref{Workflows, w.Name} }

// Uses implements [Item].
func (w Workflow) Uses() []Ref { return refs(Guidances, w.Guidance) }

// Validate implements [Item]. It refuses a gate that nothing could satisfy.
func (w Workflow) Validate() error {
	errs := []error{ValidName(w.Name), ValidChecks(w.Checks), oneOf("kind", w.Kind, WorkKinds()...), oneOf("approver", w.Approver, Supervisor, Person)}
	refuse := func(wrong bool, why string) {
		if wrong {
			errs = append(errs, errors.New(why))
		}
	}
	rules := w.Rules()
	for _, gate := range w.Gates {
		refuse(!slices.Contains(Gates(), gate), fmt.Sprintf("there is no gate %q: the gates are %v", gate, Gates()))
	}
	refuse(w.Kind == Talk && len(w.Checks)+len(w.Gates) > 0, "a chat changes nothing, so no check or gate can judge it: drop them, or set kind to code")
	refuse(w.Kind == Audit && (rules.Has(GateRegression) || rules.Has(GateImpact) || len(w.Checks) > 0),
		"a review changes nothing, so nothing can satisfy checks or the gates regression_test and impact: drop them")
	refuse(!rules.Has(GatePlan) && (w.Kind == Audit || rules.Has(GatePremortem) || w.Approver == Person),
		"a review, a pre-mortem and an approver each need a plan: add the gate plan")
	refuse(w.Reviewer != "" && !rules.Has(GateReview) && !rules.Has(GatePlan),
		"the reviewer is redundant, since no gate calls for one: add the gate review, or set reviewer to \"\"")
	if least := rules.leastTurns(); w.Turns != nil && *w.Turns < least {
		refuse(true, fmt.Sprintf("its gates take at least %d turns, so max_turns %d can never satisfy them: raise it, or drop a gate", least, *w.Turns))
	}
	return errors.Join(errs...)
}

// leastTurns counts the turn that does the work, and one for each gate that a turn has to pass.
func (r Rules) leastTurns() int {
	return 1 + len(slices.DeleteFunc(slices.Clone(r.Gates), func(g Gate) bool { return g == GateRegression }))
}

// Reserved is the refusal to lift a person's hold on the workflow's plans, or nil if by may.
func (w Workflow) Reserved(by Actor) error {
	if w.Approver != Person || by == Person {
		return nil
	}
	return fmt.Errorf("workflow %q keeps its plans for a person to approve, and a supervisor cannot lift that: use another workflow for a new session", w.Name)
}

// Rules returns the terms that the workflow sets. A migration always has to account for its impact.
func (w Workflow) Rules() Rules {
	r := Rules{Gates: slices.Clone(w.Gates), Reviewer: cmp.Or(w.Reviewer, DefaultReviewer), Approver: w.Approver, ReadOnly: w.Kind == Audit}
	if w.Kind == Migration && !r.Has(GateImpact) {
		r.Gates = append(r.Gates, GateImpact)
	}
	return r
}

// Judged reports whether work is done on branches of its own, and judged before it is merged.
func (r Rules) Judged() bool { return r.reviewed() || len(r.Ensemble) > 0 }

// reviewed reports whether a case under these rules may need a second opinion.
func (r Rules) reviewed() bool { return r.Has(GatePlan) || r.Has(GateReview) }

// Staff picks the owner and the reviewer from the agents, each the first that fits. It refuses a role
// that nobody has, and an author who would review their own work. An owner may be given.
func (w Workflow) Staff(rules Rules, agents []Agent, owner *Agent) (_, reviewer *Agent, err error) {
	first := func(role string, not *Agent) *Agent {
		if i := slices.IndexFunc(agents, func(a Agent) bool {
			return (role == "" || Name(a.Role) == Name(role)) && (not == nil || a.Handle != not.Handle)
		}); i >= 0 {
			return &agents[i]
		}
		return nil
	}
	const fix = "add one with put_agent, and make it a member with put_project"
	if owner = cmp.Or(owner, first(w.Role, nil)); owner == nil {
		return nil, nil, fmt.Errorf("workflow %q needs a member with the role %q: %s", w.Name, w.Role, fix)
	} else if !rules.reviewed() {
		return owner, nil, nil
	}
	switch reviewer = first(rules.Reviewer, owner); {
	case reviewer != nil:
		return owner, reviewer, nil
	case first(rules.Reviewer, nil) != nil:
		return nil, nil, fmt.Errorf("in workflow %q, @%s would review their own work, as the only %s: %s", w.Name, owner.Handle, rules.Reviewer, fix)
	}
	return nil, nil, fmt.Errorf("workflow %q needs a reviewer with the role %q: %s", w.Name, rules.Reviewer, fix)
}

// Graph derives the smallest case graph for the rules. Where a gate needs a planned node
// and no turn will propose one, it also derives that plan.
func (r Rules) Graph(kind WorkKind, owner, goal string) (nodes []*Node, derived *plan.Plan) {
	add := func(id string, kind NodeKind, duty Duty, agent string) {
		nodes = append(nodes, &Node{ID: id, Kind: kind, State: NodePending, Duty: duty, Agent: agent})
	}
	switch {
	case kind == Talk:
		add("chat", Chat, Work, owner)
		return nodes, nil
	case !r.Judged():
		add("implement", Implementation, Work, owner)
	case !r.Has(GatePlan):
		derived = &plan.Plan{Objective: goal, Nodes: []plan.Node{{ID: "implement", Title: Headline(goal, 100), Attempts: r.Ensemble}}}
		fallthrough
	default:
		add(string(Triage), Triage, Work, owner)
	}
	if r.Has(GateImpact) {
		add(string(Impact), Impact, Work, owner)
	}
	add("verify", Verification, Prove, "")
	return nodes, derived
}
