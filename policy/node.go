package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"keel/policy/plan"
	"keel/policy/record"
)

// NodeKind says what a node is for.
type NodeKind string

// The kinds of node.
const (
	// Triage proposes the plan, and takes the messages that name no node.
	Triage         NodeKind = "triage"
	Implementation NodeKind = "implementation"
	// Impact fills in a migration's matrix, and Verification proves the whole. They run after all else.
	Impact       NodeKind = "impact"
	Verification NodeKind = "verification"
	Chat         NodeKind = "chat"
	// Consultation answers one question for its parent.
	Consultation NodeKind = "consultation"
)

// NodeState is where a node stands.
type NodeState string

// The states of a node.
const (
	NodePending NodeState = "pending"
	NodeRunning NodeState = "running"
	// NodePaused waits for a decision.
	NodePaused NodeState = "paused"
	// NodeClaimed has done its part, and waits for the verification or the join to close it.
	NodeClaimed NodeState = "claimed"
	NodeDone    NodeState = "done"
	// NodeStopped was unfinished when its case ended.
	NodeStopped NodeState = "stopped"
	// NodeDropped is an attempt that lost, or a node that left the plan unfinished.
	NodeDropped NodeState = "dropped"
)

// Duty is what a node has to run next. A planned node goes from Work to Merge, through those that apply to it.
type Duty string

// The duties.
const (
	Work  Duty = "work"
	Prove Duty = "prove"
	// Join waits for the node's attempts, and keeps the best.
	Join Duty = "join"
	// Review, Score, Checker and Premortem are read-only turns of another agent, from a fresh context.
	Review    Duty = "review"
	Score     Duty = "score"
	Checker   Duty = "checker"
	Premortem Duty = "premortem"
	Merge     Duty = "merge"
)

// IsTurn reports whether an agent runs the duty.
func (d Duty) IsTurn() bool { return d == Work || d.Judges() }

// Judges reports whether the duty is a second opinion.
func (d Duty) Judges() bool { return d == Review || d == Score || d == Checker || d == Premortem }

// Node is one step of the case graph.
type Node struct {
	ID    string    `json:"id"`
	Kind  NodeKind  `json:"kind"`
	State NodeState `json:"state"`
	Duty  Duty      `json:"duty"`
	Agent string    `json:"agent,omitempty"`
	Model string    `json:"model,omitempty"`
	// Parent is the node that an attempt or a consultation serves.
	Parent string `json:"parent,omitempty"`
	// Standing says why an attempt that did not fail was dropped.
	Standing Standing `json:"standing,omitempty"`
	// Spec is the node in the plan. An implementation without one works on the session's branch itself.
	Spec *plan.Node `json:"spec,omitempty"`
	// Question is what a consultation was asked.
	Question *Input `json:"question,omitempty"`
	// Authors are all who have worked on the node. None of them judges it.
	Authors []string `json:"authors,omitempty"`
	// Told is what the user has said to the node, which its judges have to know too.
	Told []string `json:"told,omitempty"`
	// Halts says that the triage is weighing a message that interrupted the work, which waits meanwhile.
	Halts bool `json:"halts,omitempty"`
	// Held says that a decision has to let the node start.
	Held bool `json:"held,omitempty"`
	Run  *Run `json:"run,omitempty"`

	// Inbox is what the node's next turn of work will be told.
	Inbox        []Input      `json:"inbox,omitempty"`
	Conversation Conversation `json:"conversation,omitzero"`
	// Submitted is the manual provider's answer, until a run takes it.
	Submitted string `json:"submitted,omitempty"`
	// Output is what the node hands to those that need it, in its agent's words.
	Output string `json:"output,omitempty"`

	// Slot names the node's branch and worktree, which grow from Start to Head.
	Slot  string `json:"slot,omitempty"`
	Start Commit `json:"start,omitzero"`
	Head  Commit `json:"head,omitzero"`
	// Worker is the enrolled worker that ran its latest turn. Holder is one that alone has Head, which holds a secret.
	Worker string `json:"worker,omitempty"`
	Holder string `json:"holder,omitempty"`
	// Behind says that keel has moved Head, and the worktree has to catch up. Conflicts are then the files to resolve.
	Behind    bool     `json:"behind,omitempty"`
	Conflicts []string `json:"conflicts,omitempty"`
	// Unresolved is the conflicted tree, until the agent has changed it or someone has let it stand.
	Unresolved string `json:"unresolved,omitempty"`
	// Owes says that the node's task has changed since it landed, so that to change nothing will not do.
	Owes bool `json:"owes,omitempty"`
	// Landed says that the node's work is on the session's branch, and Landings how often it got there.
	Landed   bool     `json:"landed,omitempty"`
	Landings int      `json:"landings,omitempty"`
	Files    []string `json:"files,omitempty"`

	Proof    *Proof   `json:"proof,omitempty"`
	Seals    []Seal   `json:"seals,omitempty"`
	Scores   [][]int  `json:"scores,omitempty"`
	Findings []string `json:"findings,omitempty"`

	// Records are what its agent wants in the ledger.
	Records []record.Record `json:"records,omitempty"`

	// Rejected holds each duty and artifact that a judge has turned down, and Objection the latest reason.
	Rejected  []string `json:"rejected,omitempty"`
	Objection string   `json:"objection,omitempty"`

	Repairs int `json:"repairs,omitempty"`
	// LastFailure identifies the artifact and the failures of the latest finding.
	LastFailure string `json:"last_failure,omitempty"`
	// Nudged says why the latest turn's outcome was missing or unusable.
	Nudged string `json:"nudged,omitempty"`
	// Retries counts the turns in a row that ended with LastEnding.
	Retries    int       `json:"retries,omitempty"`
	LastEnding Ending    `json:"last_ending,omitempty"`
	NotBefore  time.Time `json:"not_before,omitzero"`
	// Refused is the index of the runner that waits for NotBefore, and Worked of the one that holds Conversation.
	Refused int `json:"refused,omitempty"`
	Worked  int `json:"worked,omitempty"`

	Turns     int   `json:"turns,omitempty"`
	Spent     Usage `json:"spent,omitzero"`
	Subagents int   `json:"subagents,omitempty"`
	// First and Last bound the node's work in this round.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Seal is a second opinion in favour of one artifact. It lapses when a file of the node changes.
type Seal struct {
	Duty     Duty   `json:"duty"`
	By       string `json:"by"`
	Artifact string `json:"artifact"`
	Lapsed   bool   `json:"lapsed,omitempty"`
}

// Run is one duty of one node, from its queueing to its end.
// Its number fences it: events of any other run of the node are refused.
type Run struct {
	Number int    `json:"number"`
	Duty   Duty   `json:"duty"`
	Agent  string `json:"agent,omitempty"`
	// Job to Shared are set when a worker claims the run.
	Job       int64     `json:"job,omitempty"`
	Worker    string    `json:"worker,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	Turn      int       `json:"turn,omitempty"`
	Runner    Runner    `json:"runner,omitzero"`
	Inputs    []Input   `json:"inputs,omitempty"`
	Submitted string    `json:"submitted,omitempty"`
	// BudgetUSD and Tokens are what the turn may spend. Shared says that this is only a part of what is left.
	BudgetUSD float64 `json:"budget_usd,omitempty"`
	Tokens    int64   `json:"tokens,omitempty"`
	Shared    bool    `json:"shared,omitempty"`
	// Stopping says that the run was told to stop, and its claim will not count.
	Stopping bool `json:"stopping,omitempty"`
	// Doing and Usage are the latest that the agent reported, and Thinking its latest words.
	Thinking string `json:"thinking,omitempty"`
	Doing    string `json:"doing,omitempty"`
	Usage    Usage  `json:"usage,omitzero"`
	// Outcome is what the agent has declared through its tools.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Asks reports whether the agent has put a question, which stands however its turn ends.
func (r Run) Asks() bool { return r.Outcome != nil && r.Outcome.Status == OutcomeNeedsUser }

// Writes reports whether the node's own work changes files.
func (n *Node) Writes() bool { return n.Kind == Implementation && (n.Spec == nil || !n.Spec.ReadOnly) }

// Planned reports whether the node is one of the plan's, and not an attempt at one.
func (n *Node) Planned() bool { return n.Spec != nil && n.Parent == "" }

func (n *Node) final() bool { return n.Kind == Impact || n.Kind == Verification }

// outgrew reports whether the node's latest turn was cut off at its share of the budget.
func (n *Node) outgrew() bool { return n.LastEnding == OverBudget && n.Retries > 0 }

// open reports whether the node has more to do.
func (n *Node) open() bool {
	return n.State != NodeDone && n.State != NodeClaimed && n.State != NodeDropped
}

func (n *Node) sealed(duty Duty) bool {
	return slices.ContainsFunc(n.Seals, func(s Seal) bool { return s.Duty == duty && !s.Lapsed })
}

// Subject is the commit that a read-only turn of the node looks at.
func (c Case) Subject(n *Node) Commit {
	if n.Kind == Consultation {
		return c.Subject(c.Node(n.Parent))
	} else if n.Landed || n.Slot == "" {
		return c.Head
	}
	return n.Head
}

// artifact identifies what a verdict on the node is about: a tree, or a read-only node's answer.
func (c Case) artifact(n *Node) string {
	if n.Spec != nil && n.Spec.ReadOnly {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(n.Output)))
	}
	return c.Subject(n).Tree
}

// Needs lists the nodes that have to finish before n. For the final nodes, it gives only the last of them.
func (c Case) Needs(n *Node) (ids []string) {
	if n.Planned() {
		return n.Spec.Needs
	} else if !n.final() {
		return nil
	}
	if impact := c.Node(string(Impact)); impact != nil && impact != n {
		return []string{impact.ID}
	}
	needed := map[string]bool{}
	for _, other := range slices.Backward(c.Nodes) {
		if other.Kind == Implementation && other.Parent == "" && other.State != NodeDropped {
			for _, id := range c.Needs(other) {
				needed[id] = true
			}
			ids = append(ids, other.ID)
		}
	}
	slices.Reverse(ids)
	if len(ids) == 0 {
		return []string{c.Nodes[0].ID}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return needed[id] })
}

// Title says in a line what the node is for.
func (n *Node) Title() string {
	if n.Spec != nil {
		return Headline(n.Spec.Title, 100)
	}
	return string(n.Kind)
}
