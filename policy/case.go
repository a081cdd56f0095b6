package policy

import (
	"slices"
	"time"

	"keel/policy/plan"
)

// State is where a session stands.
type State string

// The states of a session. The last four are ends, which a message reopens.
const (
	Running State = "running"
	// Waiting means that a decision needs an answer.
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
	// Unconfined says why the machine has no sandbox, until a decision accepts that.
	Unconfined string `json:"unconfined,omitempty"`

	ID     string  `json:"id"`
	Nodes  []*Node `json:"nodes"`
	Checks []Check `json:"checks,omitempty"`
	Limits Limits  `json:"limits"`
	Fund   Fund    `json:"fund,omitzero"`
	Rules  Rules   `json:"rules,omitzero"`
	// Sealed says that a caller who has only this project has steered it, so that its turns may see no other.
	Sealed bool `json:"sealed,omitempty"`
	// Roster is the closed list of who may work on the case, the owner first. Hired came to it by a decision.
	Roster []Seat  `json:"roster"`
	Hired  []Agent `json:"hired,omitempty"`

	// Draft is a plan that waits for the gate. Nothing writes while there is one.
	Draft *plan.Plan `json:"draft,omitempty"`
	// Plan is the approved plan, less its nodes, which are in Nodes.
	Plan     *plan.Plan `json:"plan,omitempty"`
	PlanHash string     `json:"plan_hash,omitempty"`
	// Risks are the latest pre-mortem's, and Foreseen the hashes of the nodes that have had one.
	Foreseen []string    `json:"foreseen,omitempty"`
	Risks    []plan.Risk `json:"risks,omitempty"`
	Matrix   []Area      `json:"matrix,omitempty"`
	// Stood is the tree that was done when more work was asked for.
	Stood string `json:"stood,omitempty"`
	// Recorded is the latest commit that added the session's records to the ledger.
	Recorded string `json:"recorded,omitempty"`
	// Conflicts are the files that unifying left markers in.
	Conflicts []string `json:"conflicts,omitempty"`
	// Foreign says that the head is someone else's commit, which no agent repairs unasked.
	Foreign bool `json:"foreign,omitempty"`
	// Opinion is the result of a case that is one second opinion and nothing else.
	Opinion *Outcome `json:"opinion,omitempty"`
	// LastMerged is the node that answers for the tree where no other does.
	LastMerged string `json:"last_merged,omitempty"`

	Base Commit `json:"base,omitzero"`
	Head Commit `json:"head,omitzero"`
	// Taint is the latest head that was seen to hold a secret.
	Taint Taint  `json:"taint,omitzero"`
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
	// Warnings tell of what a turn did outside its own branch.
	Warnings []string `json:"warnings,omitempty"`
	// Kept says why tidying left the worktree in place.
	Kept string `json:"kept,omitempty"`

	// Round counts the times that the case was opened, and Opened is the latest.
	Round  int       `json:"round"`
	Opened time.Time `json:"opened"`

	Spent Usage `json:"spent"`
	// Guessed stands in the budget for turns that were cut off before they named their price.
	Guessed float64 `json:"guessed,omitempty"`
	Turns   int     `json:"turns"`
	// FreeTurns never reached a model, and do not count against the limit.
	FreeTurns int `json:"free_turns,omitempty"`
	Runs      int `json:"runs"`
}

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
	// InputTask is a node of the plan, and InputQuestion and InputAdvice the two ends of a consultation.
	InputTask     InputKind = "task"
	InputQuestion InputKind = "question"
	InputAdvice   InputKind = "advice"
	InputImpact   InputKind = "impact"
)

// Input is one thing that a turn is told.
type Input struct {
	Kind        InputKind `json:"kind"`
	Text        string    `json:"text,omitempty"`
	Attachments []string  `json:"attachments,omitempty"`
	// From is the member who wrote Text.
	From string `json:"from,omitempty"`
}

// Unified is the form of delivery that leaves the session no worktree.
const Unified = "unify"

// Delivery is a hand-over of the session's branch.
type Delivery struct {
	As     string `json:"as"`
	Commit string `json:"commit"`
	// Where is the pull request's URL, the patch's path or the branch.
	Where string `json:"where"`
}

// State derives the session's state. A decision shows as soon as it waits, even while other nodes run.
func (c Case) State() State {
	switch {
	case slices.ContainsFunc(c.Decisions, Decision.waits):
		return Waiting
	case c.Busy():
		return Running
	}
	return c.End
}

// Busy reports whether any job is queued or running.
func (c Case) Busy() bool {
	return c.Tidying || slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.Run != nil })
}

// RunOf returns the node whose current run has that number, or nil.
func (c Case) RunOf(number int) *Node {
	return c.find(func(n *Node) bool { return n.Run != nil && n.Run.Number == number })
}

// Node returns the node with that id, or nil.
func (c Case) Node(id string) *Node { return c.find(func(n *Node) bool { return n.ID == id }) }

func (c Case) find(wanted func(*Node) bool) *Node {
	if i := slices.IndexFunc(c.Nodes, wanted); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Usage is the spend so far, running turns included.
func (c Case) Usage() Usage {
	total := c.Spent
	for _, n := range c.Nodes {
		if n.Run != nil {
			total = total.Plus(n.Run.Usage)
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

// clone copies all that Step changes in place. Other slices it replaces, or appends to once clipped.
func (c Case) clone() Case {
	c.Nodes, c.Decisions = slices.Clone(c.Nodes), slices.Clone(c.Decisions)
	c.Deliveries, c.Roster, c.Hired = slices.Clip(c.Deliveries), slices.Clip(c.Roster), slices.Clip(c.Hired)
	for i, n := range c.Nodes {
		n = new(*n)
		n.Inbox, n.Findings, n.Scores = slices.Clip(n.Inbox), slices.Clip(n.Findings), slices.Clip(n.Scores)
		n.Seals = slices.Clone(n.Seals)
		if n.Run != nil {
			n.Run = new(*n.Run)
		}
		c.Nodes[i] = n
	}
	return c
}
