package policy

import (
	"fmt"
	"slices"
	"strings"

	"keel/policy/record"
)

// submit takes a planned node's claim to be done to its evidence.
func (s *step) submit(n *Node) {
	if n.Spec.ReadOnly || n.Head.Tree != n.Start.Tree {
		n.Seals = slices.DeleteFunc(n.Seals, func(seal Seal) bool { return seal.Artifact != s.artifact(n) })
	}
	switch {
	case n.Spec.ReadOnly && len(n.Spec.Verify) == 0:
		s.proceed(n)
	case n.Writes() && n.Head.Tree == n.Start.Tree && (n.Landings == 0 || n.Owes):
		s.repair(n, finding{text: "The agent declared the work done, but the node has no change.", end: GaveUp})
	default:
		n.Duty = Prove
	}
}

// keep stores a node's proof, less the output of what passed: a case holds one for each node.
func (n *Node) keep(p Proof) {
	p.Evidence = slices.Clone(p.Evidence)
	for i, e := range p.Evidence {
		if e.Result == Passed {
			p.Evidence[i].Output = ""
		}
	}
	n.Proof, n.Retries = &p, 0
}

// judgeNode takes the checks of a node's own tree.
func (s *step) judgeNode(n *Node) {
	n.keep(*s.event.Proof)
	n.Files = slices.Compact(slices.Sorted(slices.Values(slices.Concat(n.Files, s.event.Files))))
	if n.Task() != "" && slices.Equal(s.event.Files, []string{n.Task()}) {
		s.repair(n, finding{text: "The agent declared the task done, but nothing has changed beside the task's own file.", end: GaveUp})
		return
	}
	if n.Landings == 0 && record.OnlyLedger(slices.DeleteFunc(slices.Clone(s.event.Files), func(file string) bool { return file == n.Task() })) {
		s.repair(n, finding{text: onlyLedger, end: GaveUp})
		return
	}
	if f := s.objections(n, *n.Proof, s.Subject(n).Tree); f.text != "" {
		s.repair(n, f)
		return
	}
	if n.Unresolved == n.Head.Tree && n.Unresolved != "" {
		n.Unresolved = ""
		s.tell(n, Input{Kind: InputContinue})
		s.fail(n, GaveUp, "Its agent left a conflict that has no markers as git had it, in "+List(n.Conflicts, 20)+". That may undo another node's deletion. If you go on, it may stand.")
		return
	}
	n.Landed = n.Writes() && n.Head.Tree == n.Start.Tree // It has landed before, and found nothing to add.
	s.proceed(n)
}

// proceed sends a node on to the next gate that it has not passed.
func (s *step) proceed(n *Node) {
	n.State = NodePending
	switch {
	case n.Parent != "":
		n.State = NodeClaimed
		s.outrun(n)
	case s.Rules.Has(GateReview) && !n.sealed(Review):
		n.Duty = Review
	case len(n.Spec.Rubric) > 0 && !n.sealed(Score):
		n.Duty = Score
	case n.Spec.Critical && !n.sealed(Checker):
		n.Duty = Checker
	case n.Writes() && !n.Landed:
		n.Duty = Merge
	default:
		s.close(n)
		return
	}
	// A new judge of the same artifact would only be another throw of the dice.
	if n.Duty.Judges() && slices.Contains(n.Rejected, s.verdictKey(n, n.Duty)) {
		n.Rejected = nil
		s.tell(n, Input{Kind: InputRepair, Text: n.Objection})
		s.fail(n, GaveUp, fmt.Sprintf("Its agent changed nothing after this: %s\nThe agent says: %s\nIf you go on, unchanged work is judged afresh.", Clip(n.Objection, 2000), Clip(n.Output, 1000)))
	}
}

func (s *step) close(n *Node) {
	n.State, n.Objection, n.Rejected = NodeDone, "", nil
	s.log(Event{Kind: Closed, Node: n.ID, Text: strings.TrimSpace(fmt.Sprintf("Node %s is done. %s", n.ID, Headline(n.Output, 200)))})
}
