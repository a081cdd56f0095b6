package policy

import "time"

// Ending says why a turn's process stopped.
type Ending string

// The endings that keel tells apart.
const (
	// Completed means that the CLI ended normally. It says nothing about the work.
	Completed         Ending = "completed"
	Interrupted       Ending = "interrupted"
	NotInstalled      Ending = "not_installed"
	NotLoggedIn       Ending = "not_logged_in"
	RateLimited       Ending = "rate_limited"
	Overloaded        Ending = "overloaded"
	ContextFull       Ending = "context_full"
	StaleConversation Ending = "stale_conversation"
	OverBudget        Ending = "over_budget"
	OverTime          Ending = "over_time"
	Silent            Ending = "silent"
	Crashed           Ending = "crashed"
	// NoWorktree means that keel could not give the turn its worktree, or commit its edits.
	NoWorktree Ending = "worktree_error"
	// Blocked means that a guard kept the turn from starting, or could not be honoured.
	Blocked Ending = "blocked_by_hook"
	// HandedOut is a turn of the manual provider, whose answer comes by a decision.
	HandedOut Ending = "handed_out"
)

// Denial is an action that the CLI refused to the agent.
type Denial struct {
	Tool string `json:"tool"`
	// Detail is the command or path, for the person who decides.
	Detail string `json:"detail,omitempty"`
	// Rule allows this action, and no wider one, in the provider's own syntax.
	Rule string `json:"rule,omitempty"`
}

// Conversation is a CLI's stored conversation, which a later turn resumes.
type Conversation struct {
	ID string `json:"id,omitempty"`
	// Total is the usage that the CLI has counted so far, for CLIs that report only running totals.
	Total Usage `json:"total,omitzero"`
	// System is a digest of the system prompt that it holds, for CLIs that take that as a message.
	System string `json:"system,omitempty"`
}

// TurnResult is what one run of one agent came to.
type TurnResult struct {
	Ending Ending `json:"ending"`
	// Detail gives the cause of any ending but Completed, and the user's next step.
	Detail string `json:"detail,omitempty"`
	// Objection is why a guard refuses the end of a completed turn.
	Objection string `json:"objection,omitempty"`
	// Answer is the agent's last message.
	Answer       string       `json:"answer,omitempty"`
	Outcome      *Outcome     `json:"outcome,omitempty"`
	Denials      []Denial     `json:"denials,omitempty"`
	Conversation Conversation `json:"conversation,omitzero"`
	Model        string       `json:"model,omitempty"`
	Usage        Usage        `json:"usage,omitzero"`
	// Subagents counts those that the turn started. Usage includes theirs.
	Subagents int `json:"subagents,omitempty"`
	// RetryAt is when a rate limit lifts, where the provider says so.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Ahead says that the CLI was started before the turn was due.
	Ahead bool `json:"started_ahead,omitempty"`
	// Spawned is when the process started, or if Ahead got its prompt. FirstOutput and Duration count from it.
	Spawned     time.Time     `json:"spawned,omitzero"`
	FirstOutput time.Duration `json:"first_output,omitempty"`
	Duration    time.Duration `json:"duration,omitempty"`
}
