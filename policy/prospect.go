package policy

import (
	"slices"
	"time"
)

// A Prospect is a turn that may follow once a node's checks have ended, or its decision is answered.
type Prospect struct {
	// Case is as it would stand with the turn queued, and Node is the turn's.
	Case Case
	Node *Node
}

// Prospects plays the likely ends of what a node waits for, and returns the turns that they would make due.
func (c Case) Prospects(n *Node, now time.Time) (prospects []Prospect) {
	for _, event := range c.likelyEnds(n) {
		event.At = now
		next, effects, _ := Step(c, event) // An event that is refused makes nothing due.
		for _, run := range effects.Start {
			node := next.RunOf(run)
			// A new worktree is too much to make for checks that may well pass.
			if node != nil && node.Run.Duty.IsTurn() && (event.Kind == Answered || c.Node(node.ID) != nil && c.Node(node.ID).Slot == node.Slot) {
				prospects = append(prospects, Prospect{next, node})
			}
		}
	}
	return prospects
}

func (c Case) likelyEnds(n *Node) (events []Event) {
	if d := c.waitingOn(n.ID); d != nil {
		answer := Answer{Decision: d.ID, Text: Continue}
		if slices.Contains(d.Options, Repair) {
			answer.Text = Repair
		} else if !d.FreeText() {
			answer.Text = d.Options[0]
		}
		return []Event{{Kind: Answered, By: Person, Answer: &answer}}
	}
	checks := c.ChecksOf(n)
	if n.Run == nil || n.Run.Duty != Prove || len(checks) == 0 {
		return nil
	}
	for _, result := range []Result{Passed, Failed} {
		proof := Proof{Tree: c.Subject(n).Tree}
		for _, check := range checks {
			proof.Evidence = append(proof.Evidence, Evidence{Check: check, Tree: proof.Tree, Result: result})
		}
		events = append(events, Event{Kind: Proved, Run: n.Run.Number, Proof: &proof})
	}
	return events
}

func (c Case) waitingOn(node string) *Decision {
	if i := slices.IndexFunc(c.Decisions, func(d Decision) bool { return d.waits() && d.Node == node }); i >= 0 {
		return &c.Decisions[i]
	}
	return nil
}

// Unblocks lists the nodes that will need a worktree once n has landed.
func (c Case) Unblocks(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool {
		return !other.Planned() || !slices.Contains(other.Spec.Needs, n.ID) ||
			!other.Writes() || other.State != NodePending || other.Slot != "" || other.Held || len(other.Spec.Attempts) > 0 ||
			slices.ContainsFunc(other.Spec.Needs, func(id string) bool { return id != n.ID && c.Node(id).State != NodeDone })
	})
}

// Expects reports whether a node's turn with that duty, which was foreseen while source waited, may still come.
func (c Case) Expects(node string, duty Duty, source string) bool {
	waiter, n := c.Node(source), c.Node(node)
	switch {
	case c.End != "" || waiter == nil:
		return false
	case waiter.Run != nil && waiter.Run.Duty == Prove, c.waitingOn(source) != nil:
		return true
	}
	return n != nil && n.Duty == duty && n.open()
}
