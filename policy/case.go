package policy

import (
	"slices"
	"time"
)

// State is where a session stands.
type State string

// The states of a session. The last four are ends, which a message reopens.
const (
	Running State = "running"
	// Waiting means that nothing runs until a decision is answered.
	Waiting State = "waiting"
	Done    State = "done"
	// Unproven means that there is a change, and no check could vouch for it.
	Unproven  State = "unproven"
	GaveUp    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether the session has nothing left to do or ask.
func (s State) Ended() bool { return s != Running && s != Waiting }

// Case is the whole state of a session's work.
type Case struct {
	ID     string  `json:"id"`
	Nodes  []Node  `json:"nodes"`
	Checks []Check `json:"checks,omitempty"`
	Limits Limits  `json:"limits"`

	Base  Commit `json:"base,omitzero"`
	Head  Commit `json:"head,omitzero"`
	Proof *Proof `json:"proof,omitempty"`
	// Summary is the agent's latest word: its declared summary, or its reply in a chat.
	Summary string `json:"summary,omitempty"`

	Decisions  []Decision `json:"decisions,omitempty"`
	Deliveries []Delivery `json:"deliveries,omitempty"`

	// End is the state that the case takes once its runs have stopped and it is tidied.
	End     State  `json:"end,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Tidying bool   `json:"tidying,omitempty"`
	Tidied  bool   `json:"tidied,omitempty"`
	// Kept says why tidying left the worktree in place.
	Kept string `json:"kept,omitempty"`

	// Round counts the times that the case was opened, and Opened is the latest.
	Round  int       `json:"round"`
	Opened time.Time `json:"opened"`

	Spent Usage `json:"spent"`
	Turns int   `json:"turns"`
	// FreeTurns never reached a model, and do not count against the limit.
	FreeTurns int `json:"free_turns,omitempty"`
	Runs      int `json:"runs"`
}

// NodeKind says what a node runs.
type NodeKind string

// The kinds of node.
const (
	Implementation NodeKind = "implementation"
	Verification   NodeKind = "verification"
	Chat           NodeKind = "chat"
)

// NodeState is where a node stands.
type NodeState string

// The states of a node.
const (
	NodePending NodeState = "pending"
	NodeRunning NodeState = "running"
	// NodePaused waits for a decision.
	NodePaused NodeState = "paused"
	// NodeClaimed is work that its agent calls done, and that no evidence has closed yet.
	NodeClaimed NodeState = "claimed"
	NodeDone    NodeState = "done"
	// NodeStopped was unfinished when its case ended.
	NodeStopped NodeState = "stopped"
)

// Node is one step of the case graph.
type Node struct {
	ID    string    `json:"id"`
	Kind  NodeKind  `json:"kind"`
	Needs []string  `json:"needs,omitempty"`
	State NodeState `json:"state"`
	Run   *Run      `json:"run,omitempty"`
	// Inbox is what the node's next turn will be told.
	Inbox        []Input      `json:"inbox,omitempty"`
	Conversation Conversation `json:"conversation,omitzero"`

	Repairs int `json:"repairs,omitempty"`
	// LastFailure identifies the tree and the failures of the latest finding.
	LastFailure string `json:"last_failure,omitempty"`
	// Nudged says that the latest turn declared no outcome, and was asked for one.
	Nudged bool `json:"nudged,omitempty"`
	// Retries counts the turns in a row that ended with LastEnding.
	Retries    int       `json:"retries,omitempty"`
	LastEnding Ending    `json:"last_ending,omitempty"`
	NotBefore  time.Time `json:"not_before,omitzero"`

	// First and Last bound the node's work in this round.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// Run is one turn or one pass of the checks, from its queueing to its end.
// Its number fences it: events of any other run of the node are refused.
type Run struct {
	Number int `json:"number"`
	// Job, Started, Turn and Inputs are set when a worker claims the run.
	Job     int64     `json:"job,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Turn    int       `json:"turn,omitempty"`
	Inputs  []Input   `json:"inputs,omitempty"`
	// Stopping says that the run was told to stop, and its claim will not count.
	Stopping bool `json:"stopping,omitempty"`
	// Doing and Usage are the latest that the agent reported.
	Doing string `json:"doing,omitempty"`
	Usage Usage  `json:"usage,omitzero"`
	// Outcome is what the agent has declared through its tools.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Asks reports whether the agent has put a question, which stands however its turn ends.
func (r Run) Asks() bool { return r.Outcome != nil && r.Outcome.Status == OutcomeNeedsUser }

// InputKind says why a turn is told something.
type InputKind string

// The kinds of input. Each has a prompt template of the same name.
const (
	InputGoal     InputKind = "goal"
	InputMessage  InputKind = "message"
	InputAnswer   InputKind = "answer"
	InputRepair   InputKind = "repair"
	InputNudge    InputKind = "nudge"
	InputContinue InputKind = "continue"
	InputResume   InputKind = "resume"
)

// Input is one thing that a turn is told.
type Input struct {
	Kind        InputKind `json:"kind"`
	Text        string    `json:"text,omitempty"`
	Attachments []string  `json:"attachments,omitempty"`
}

// Delivery is a hand-over of the session's branch.
type Delivery struct {
	As     string `json:"as"`
	Commit string `json:"commit"`
	// Where is the pull request's URL, the patch's path or the branch.
	Where string `json:"where"`
}

// State derives the session's state.
func (c Case) State() State {
	switch {
	case c.Tidying || slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Run != nil }):
		return Running
	case c.End != "":
		return c.End
	}
	return Waiting
}

// RunOf returns the node whose current run has that number, or nil.
func (c Case) RunOf(number int) *Node {
	for i, n := range c.Nodes {
		if n.Run != nil && n.Run.Number == number {
			return &c.Nodes[i]
		}
	}
	return nil
}

// Node returns the node with that id, or nil.
func (c Case) Node(id string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return &c.Nodes[i]
	}
	return nil
}

// Usage is the spend so far, running turns included.
func (c Case) Usage() Usage {
	total := c.Spent
	for _, n := range c.Nodes {
		if n.Run != nil {
			running := n.Run.Usage
			running.Unpriced = false // Some CLIs name the price only when the turn ends.
			total = total.Plus(running)
		}
	}
	return total
}

// LiveProof is the proof of the current tree. Evidence of any other tree has lapsed.
func (c Case) LiveProof() *Proof {
	if c.Proof == nil || c.Proof.Tree != c.Head.Tree {
		return nil
	}
	return c.Proof
}

// clone copies all that Step changes in place. It only ever appends to clipped slices.
func (c Case) clone() Case {
	c.Nodes, c.Decisions, c.Deliveries = slices.Clone(c.Nodes), slices.Clone(c.Decisions), slices.Clip(c.Deliveries)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Inbox = slices.Clip(n.Inbox)
		if n.Run != nil {
			n.Run = new(*n.Run)
		}
	}
	return c
}
