package policy

import "errors"

// WorkKind is the kind of case that a workflow makes.
type WorkKind string

// The kinds of work.
const (
	// Code changes a repository and proves the change.
	Code WorkKind = "code"
	// Talk changes nothing.
	Talk WorkKind = "chat"
)

// DefaultWorkflow applies where neither the caller nor the project names one.
const DefaultWorkflow = "quick"

// Workflow is a reusable policy. It names a role, never an agent.
type Workflow struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Kind        WorkKind `json:"kind"`
	// Role picks the project's member who does the work.
	Role     string   `json:"role,omitempty"`
	Guidance []string `json:"guidance,omitempty"`
	// Checks must pass as well as the project's.
	Checks    []string `json:"checks,omitempty"`
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	Turns     *int     `json:"max_turns,omitempty"`
	Repairs   *int     `json:"max_repairs,omitempty"`
}

// Builtins are in every catalog until an item of the same name replaces them.
func Builtins() []Item {
	return []Item{
		DefaultAgent(),
		Workflow{Name: DefaultWorkflow, Kind: Code, Description: "One agent implements; keel runs the checks and sends failures back."},
		Workflow{Name: "chat", Kind: Talk, Description: "A talk with one agent, who changes nothing. Needs no repository."},
	}
}

// Ref implements [Item].
func (w Workflow) Ref() Ref { return Ref{Workflows, w.Name} }

// Uses implements [Item].
func (w Workflow) Uses() []Ref { return refs(Guidances, w.Guidance) }

// Validate implements [Item].
func (w Workflow) Validate() error {
	if w.Kind == Talk && len(w.Checks) > 0 {
		return errors.New("a chat changes nothing, so it runs no checks: drop them, or set kind to code")
	}
	return errors.Join(validName(w.Name), ValidChecks(w.Checks))
}

// Graph derives the smallest case graph for the workflow. Its first node takes the goal.
func (w Workflow) Graph() []Node {
	if w.Kind == Talk {
		return []Node{{ID: "chat", Kind: Chat, State: NodePending}}
	}
	return []Node{
		{ID: "implement", Kind: Implementation, State: NodePending},
		{ID: "verify", Kind: Verification, State: NodePending, Needs: []string{"implement"}},
	}
}
