package policy

import (
	"time"

	"keel/policy/plan"
	"keel/policy/record"
)

// EventKind names what happened.
type EventKind string

// Events that callers and workers feed to [Step].
const (
	// Said carries an Input: the goal, or a message.
	Said      EventKind = "message"
	Answered  EventKind = "answer"
	Withdrawn EventKind = "cancel"
	// Claimed is a worker taking a run.
	Claimed EventKind = "started"
	// Acted carries an Activity of a running turn.
	Acted     EventKind = "activity"
	TurnEnded EventKind = "turn"
	Proved    EventKind = "evidence"
	// Lost is a run, or the tidying, whose worker is gone.
	Lost   EventKind = "lost"
	Tidied EventKind = "tidied"
	// Moved is the branch changed from outside keel or, with a Merge, by unifying.
	Moved     EventKind = "moved"
	Delivered EventKind = "delivered"
	Noted     EventKind = "note"
	// Merged is the merge queue's result for one node.
	Merged EventKind = "merge"
	// Revised carries a Plan from the supervisor.
	Revised EventKind = "revision"
	// Retried runs a Node again.
	Retried EventKind = "retry"
	// Yielded is a Run whose roadmap task could not be claimed. Text says why.
	Yielded EventKind = "left_out"
)

// Events that [Step] derives, for the thread.
const (
	Asked EventKind = "decision"
	Found EventKind = "finding"
	Ended EventKind = "ended"
	// Planned is a plan's approval, and Closed a node's.
	Planned EventKind = "plan"
	Closed  EventKind = "closed"
)

// EventKinds lists the kinds that a log can hold.
func EventKinds() (names []string) {
	for _, kind := range []EventKind{Said, Answered, Withdrawn, Claimed, Acted, TurnEnded, Proved, Lost, Tidied, Moved, Delivered, Noted, Merged, Revised, Retried, Yielded, Asked, Found, Ended, Planned, Closed} {
		names = append(names, string(kind))
	}
	return names
}

// Event is one entry of a session's log. Its kind says which fields are set.
type Event struct {
	Kind EventKind `json:"kind"`
	At   time.Time `json:"at"`
	By   Actor     `json:"by,omitempty"`
	Run  int       `json:"run,omitempty"`
	// Step fills in Node, Duty, Agent and Turn for the events of a run.
	Duty  Duty   `json:"duty,omitempty"`
	Agent string `json:"agent,omitempty"`
	Node  string `json:"node,omitempty"`
	Turn  int    `json:"turn,omitempty"`
	Text  string `json:"text,omitempty"`
	// Warns puts a note among the session's notices too.
	Warns bool `json:"warns,omitempty"`

	Input *Input `json:"input,omitempty"`
	// Interrupt stops the running turn for a message, and ends any wait for a provider.
	Interrupt bool        `json:"interrupt,omitempty"`
	Answer    *Answer     `json:"answer,omitempty"`
	Job       int64       `json:"job,omitempty"`
	Runner    Runner      `json:"runner,omitzero"`
	Activity  *Activity   `json:"activity,omitempty"`
	Result    *TurnResult `json:"result,omitempty"`
	// Worker is the enrolled worker that claims a run. Holder is one that keeps a turn's commit to itself.
	Worker string `json:"worker,omitempty"`
	Holder string `json:"holder,omitempty"`
	// GrantUSD is what the budgets of a project and a token set aside for a claimed turn.
	GrantUSD float64 `json:"grant_usd,omitempty"`
	// Since is when the run that this event ends was claimed.
	Since time.Time `json:"since,omitzero"`
	// Head is the branch's tip after a turn or a move.
	Head Commit `json:"head,omitzero"`
	// Leak says where the commits up to a turn's Head hold a secret.
	Leak  string `json:"leak,omitempty"`
	Proof *Proof `json:"proof,omitempty"`
	// Files are those that a proved node changed, or that a move or a merge changed on the session's branch.
	Files []string   `json:"files,omitempty"`
	Merge *Merger    `json:"merge,omitempty"`
	Plan  *plan.Plan `json:"plan,omitempty"`
	// Stranded says that no worker will take up a lost run unless someone asks; Text says why.
	Stranded bool      `json:"stranded,omitempty"`
	Delivery *Delivery `json:"delivery,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	State    State     `json:"state,omitempty"`
}

// Activity is something that a running agent did or reported.
type Activity struct {
	Conversation string `json:"conversation,omitempty"`
	Text         string `json:"text,omitempty"`
	Tool         string `json:"tool,omitempty"`
	CallID       string `json:"call_id,omitempty"`
	// Called is set when a tool call ends, to the time at which it began.
	Called time.Time `json:"called,omitzero"`
	Failed bool      `json:"failed,omitempty"`
	// Usage is the turn's total so far.
	Usage *Usage `json:"usage,omitempty"`
	// Outcome is set by the finish and ask tools.
	Outcome *Outcome `json:"outcome,omitempty"`
	// Record is set by the remember tool.
	Record *record.Record `json:"record,omitempty"`
	// Seeds is the impact matrix as the import graph sees it.
	Seeds []Area `json:"seeds,omitempty"`
}

// Merger is a node's work merged onto the session's head. The event's Head is its one commit there.
type Merger struct {
	Onto Commit `json:"onto"`
	// Joined has the same tree, and both sides as parents. It holds the markers of any conflict.
	Joined    Commit   `json:"joined"`
	Conflicts []string `json:"conflicts,omitempty"`
	// Altered are the files in which the merged tree differs from the node's own.
	Altered []string `json:"altered,omitempty"`
}

// Effects is the work that a step makes due. The caller commits it with the case.
type Effects struct {
	// Log is the event as Step completed it, then the events that it derived.
	Log []Event
	// Start lists the runs to queue.
	Start []int
	// Stop lists the jobs to interrupt.
	Stop []int64
	// Tidy asks for the worktree to be released, and a Tidied event after.
	Tidy bool
	// Register lists the agents that a decision has added, for the catalog.
	Register []Agent
}
