package policy

import (
	"slices"
)

func conflict(files []string) finding {
	return finding{"The work conflicts with what was merged meanwhile. The markers are in: " + List(files, 50) + ". Resolve them so that both changes hold. A file with no markers is binary, or the other side has deleted it: decide what should stand.", []string{"conflict"}, GaveUp}
}

// land takes the merge queue's result. Only a merged tree that passes moves the session's head.
func (s *step) land(n *Node) {
	e := s.event
	if e.Merge.Onto != s.Head {
		return
	}
	f := conflict(e.Merge.Conflicts)
	if len(e.Merge.Conflicts) == 0 {
		n.keep(*e.Proof)
		if f = s.objections(n, *n.Proof, e.Head.Tree); f.text != "" {
			f.text = "The work passes alone, but not together with what was merged meanwhile, which is now in the worktree. " + f.text
		}
	}
	if f.text != "" {
		n.Start, n.Head, n.Behind, n.Conflicts = s.Head, e.Merge.Joined, true, e.Merge.Conflicts
		if n.Unresolved = ""; len(n.Conflicts) > 0 {
			n.Unresolved = n.Head.Tree
			n.Repairs-- // A conflict is nobody's mistake.
		}
		s.repair(n, f)
		return
	}
	earned := slices.Clone(n.Seals)
	s.lapse(e.Files)
	n.Seals = earned // Its own change is what they are about.
	s.Head, s.LastMerged, n.Landed = e.Head, n.ID, true
	n.Landings, n.Owes = n.Landings+1, false
	n.lapse(e.Merge.Altered)
	s.close(n)
	// No check covers an answer, so one that rested on the node's earlier work is given again.
	for _, other := range s.Nodes {
		if other.Planned() && other.Spec.ReadOnly && other.Turns > 0 && other.State != NodeDropped && slices.Contains(other.Spec.Needs, n.ID) {
			s.tell(other, Input{Kind: InputRepair, Text: "Node " + n.ID + " has changed since you answered. Look again."})
		}
	}
}

// lapse ends the verdicts on landed work whose files have changed since.
func (s *step) lapse(changed []string) {
	for _, n := range s.Nodes {
		if n.Landings > 0 {
			n.lapse(changed)
		}
		if n.Landed && n.Run != nil && n.touches(changed) {
			s.stop(n)
		}
	}
}

func (n *Node) lapse(changed []string) {
	if len(n.Seals) > 0 && n.touches(changed) {
		for i := range n.Seals {
			n.Seals[i].Lapsed = true
		}
	}
}

func (n *Node) touches(files []string) bool {
	return slices.ContainsFunc(files, func(file string) bool {
		_, found := slices.BinarySearch(n.Files, file)
		return found
	})
}

// renewSeals has lapsed verdicts given again, on the whole tree. Waiting until all has landed does that once.
func (s *step) renewSeals() (some bool) {
	for _, n := range s.Nodes {
		if n.State == NodeDone && n.Planned() && slices.ContainsFunc(n.Seals, func(seal Seal) bool { return seal.Lapsed }) {
			s.note(n, "Its files changed after they were reviewed, so the verdict has lapsed.")
			n.Seals, some = slices.DeleteFunc(n.Seals, func(seal Seal) bool { return seal.Lapsed }), true
			s.proceed(n)
		}
	}
	return some
}
