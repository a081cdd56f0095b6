package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// fanOut starts the node's attempts.
func (s *step) fanOut(n *Node) {
	earlier := len(s.children(n, Implementation))
	for i, attempt := range n.Spec.Attempts {
		s.add(&Node{
			ID: fmt.Sprintf("%s.try%d", n.ID, earlier+i+1), Kind: Implementation, Parent: n.ID, Spec: n.Spec,
			Agent: s.seat(cmp.Or(attempt.Agent, n.Agent)).Handle, Model: attempt.Model, Inbox: slices.Clip(n.Inbox),
		})
	}
	n.Duty = Join
}

// join keeps the attempt with the best evidence.
func (s *step) join(n *Node) {
	proved := slices.DeleteFunc(s.children(n, Implementation), func(a *Node) bool { return a.State != NodeClaimed })
	if len(proved) == 0 {
		n.Duty = Work
		why := []string{"No attempt passed its checks."}
		for _, attempt := range s.children(n, Implementation) {
			why = append(why, attempt.ID+": "+strings.Join(attempt.Findings[max(0, len(attempt.Findings)-1):], ""))
		}
		s.fail(n, GaveUp, strings.Join(why, "\n"))
		return
	}
	best := slices.MinFunc(proved, better)
	for _, attempt := range proved {
		attempt.State, attempt.Standing = NodeDropped, Placed
	}
	n.Agent, n.Model, n.Conversation, n.Output, n.Turns, n.Inbox = best.Agent, best.Model, best.Conversation, best.Output, best.Turns, nil
	n.Authors, n.Told = best.Authors, best.Told
	n.Slot, n.Start, n.Head, n.Files, n.Proof = best.Slot, best.Start, best.Head, best.Files, best.Proof
	n.Worker, n.Holder, best.Holder = best.Worker, best.Holder, ""
	best.State, best.Slot = NodeDone, ""
	s.note(n, "Of %d attempts that passed, %s by @%s has the best evidence.", len(proved), best.ID, best.Agent)
	s.proceed(n)
}
