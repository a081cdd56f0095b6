package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A rubric passes when every criterion has this score, and has this many passes to get there.
const (
	passingScore = 8
	rubricPasses = 5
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

// ChecksOf lists what a node's tree has to pass: its own verification and contract, and the session's checks.
func (c Case) ChecksOf(n *Node) (checks []Check) {
	if n.Kind == Verification {
		if checks = slices.Clone(c.Checks); len(c.Conflicts) > 0 {
			checks = append(checks, noMarkers(c.Conflicts))
		}
		for _, other := range c.Nodes {
			if other.Planned() && other.State == NodeDone {
				checks = append(checks, other.ownChecks()...)
				for _, file := range other.Spec.Files {
					// A later node may be there to remove what an earlier one handed over.
					if own := exists(file); !slices.Contains(other.ownChecks(), own) && len(other.Spec.Needs) > 0 {
						checks = slices.DeleteFunc(checks, func(check Check) bool { return check == own && !slices.Contains(c.Checks, own) })
					}
				}
			}
		}
	} else {
		for _, check := range c.Checks {
			// A check of the whole goal may fail until the last node lands, so on the way it only must not get worse.
			if check.Detected = check.Detected || len(n.Spec.Verify)+len(n.Spec.Rubric) > 0; n.Writes() {
				checks = append(checks, check)
			}
		}
		if checks = append(checks, n.ownChecks()...); len(n.Conflicts) > 0 {
			checks = append(checks, noMarkers(n.Conflicts))
		}
	}
	// Of two checks with one command, the named one holds, since nothing excuses its failure.
	position := map[string]int{}
	var unique []Check
	for _, check := range checks {
		if i, seen := position[check.Command]; !seen {
			position[check.Command], unique = len(unique), append(unique, check)
		} else if !check.Detected {
			unique[i] = check
		}
	}
	return unique
}

func (n *Node) ownChecks() (checks []Check) {
	for _, command := range n.Spec.Verify {
		checks = append(checks, named(command))
	}
	if contract := n.Spec.Contract; contract != nil {
		for _, file := range contract.Out {
			checks = append(checks, exists(file))
		}
		if !blank(contract.Check) {
			checks = append(checks, named(contract.Check))
		}
	}
	return checks
}

func exists(file string) Check { return named("test -s" + quoted([]string{file})) }

func named(command string) Check { return Check{Name: command, Command: command} }

func quoted(words []string) string {
	var text strings.Builder
	for _, word := range words {
		text.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
	}
	return text.String()
}

// objections lists what a proof has against a node. A detected suite that cannot run,
// or fails only as it did before, is the final verification's matter.
func (c Case) objections(n *Node, p Proof, tree string) (f finding) {
	var sentences []string
	for _, e := range p.Evidence {
		excused := e.Check.Detected && (e.asAtBase() || e.FailsAtBase && len(e.Failures) == 0 || e.Result == NoTests || e.Result == RunnerUnavailable)
		if e.Tree != tree || e.Result != Passed && !excused {
			sentences, f.tests = append(sentences, e.sentence()), append(f.tests, e.failing()...)
		}
	}
	if len(sentences) == 0 {
		sentences = p.missing(slices.DeleteFunc(c.ChecksOf(n), func(check Check) bool { return check.Detected }))
	}
	f.text, f.end = strings.Join(sentences, " "), GaveUp
	return f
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

func (c Case) verdictKey(n *Node, duty Duty) string {
	return fmt.Sprintf("%s %.16s", duty, c.artifact(n))
}

func (s *step) close(n *Node) {
	n.State, n.Objection, n.Rejected = NodeDone, "", nil
	s.log(Event{Kind: Closed, Node: n.ID, Text: strings.TrimSpace(fmt.Sprintf("Node %s is done. %s", n.ID, Headline(n.Output, 200)))})
}

// opine takes a second opinion. The verdict is keel's, computed from what the judge declared.
func (s *step) opine(n *Node, run Run, o *Outcome) {
	if n.Kind == Chat {
		s.Opinion, s.Summary, n.State = o, o.Summary, NodeDone
		return
	}
	objection := ""
	switch run.Duty {
	case Premortem:
		s.foresee(o.Risks)
		return
	case Review:
		if o.Verdict != Go || len(o.Findings) > 0 {
			objection = fmt.Sprintf("@%s's review is NO-GO. %s", run.Agent, strings.Join(append([]string{o.Summary}, o.Findings...), "\n- "))
		}
	case Checker:
		if v := o.Checks; !o.Keeps() {
			objection = fmt.Sprintf("The checker's verdict is DROP, with %d of 3 checks passed. %s\n- accurate: %s\n- current: %s\n- references: %s",
				v.Passed(), o.Summary, v.Accurate.Note, v.Current.Note, v.References.Note)
		}
	case Score:
		var stopped bool
		if objection, stopped = s.score(n, o.Scores); stopped {
			return
		}
	}
	if objection != "" {
		n.Rejected, n.Objection = append(slices.Clip(n.Rejected), s.verdictKey(n, run.Duty)), Clip(objection, 4000)
		s.repair(n, finding{Clip(objection, 12_000), []string{string(run.Duty)}, GaveUp})
		return
	}
	n.Seals = append(slices.DeleteFunc(n.Seals, func(seal Seal) bool { return seal.Duty == run.Duty }), Seal{Duty: run.Duty, By: run.Agent, Artifact: s.artifact(n)})
	s.note(n, "The %s by @%s passed, sealed with %.12s.", run.Duty, run.Agent, s.artifact(n))
	s.proceed(n)
}

// score adds a pass to the rubric's table, and stops the loop where another pass would be waste.
func (s *step) score(n *Node, marks []Mark) (objection string, stopped bool) {
	var row []int
	var low []string
	for i, mark := range marks {
		if row = append(row, mark.Score); mark.Score < passingScore {
			low = append(low, fmt.Sprintf("%s: %d of 10. %s", n.Spec.Rubric[i], mark.Score, mark.Note))
		}
	}
	n.Scores = append(n.Scores, row)
	s.note(n, "Rubric pass %d scored %v.", len(n.Scores), row)
	if len(low) == 0 {
		n.Scores = n.Scores[max(0, len(n.Scores)-rubricPasses):]
		return "", false
	}
	objection = fmt.Sprintf("These criteria score under %d:\n- %s", passingScore, strings.Join(low, "\n- "))
	weakest := func(row []int) int { return slices.Index(row, slices.Min(row)) }
	recent := n.Scores[max(0, len(n.Scores)-3):]
	stuck := len(recent) == 3 && !slices.ContainsFunc(recent, func(r []int) bool { return weakest(r) != weakest(row) || slices.Min(r) >= passingScore })
	fell := len(recent) > 1 && sum(row) < sum(recent[len(recent)-2]) && slices.Min(recent[len(recent)-2]) < passingScore
	if !stuck && !fell && len(n.Scores) < rubricPasses {
		n.Repairs-- // The rubric has its own ceiling.
		return objection, false
	}
	s.found(n, objection)
	s.tell(n, Input{Kind: InputRepair, Text: objection})
	n.Scores = nil
	switch {
	case stuck && !fell && s.Rules.Has(GatePlan) && s.Nodes[0].State == NodeDone:
		s.Draft = s.CurrentPlan()
		for _, other := range s.Nodes {
			if other.Spec != nil {
				s.stop(other)
			}
		}
		s.gate(fmt.Sprintf("Node %s's criterion %q was the weakest three times, so the criterion or the plan may be wrong.\n", n.ID, Headline(n.Spec.Rubric[weakest(row)], 200)))
	case fell:
		s.fail(n, GaveUp, "The rubric's score fell. "+objection)
	default:
		s.fail(n, GaveUp, "More passes of the rubric are not helping. "+objection)
	}
	return objection, true
}

func sum(row []int) (total int) {
	for _, score := range row {
		total += score
	}
	return total
}

func conflict(files []string) finding {
	return finding{"The work conflicts with what was merged meanwhile. The markers are in: " + List(files, 50) + ". Resolve them so that both changes hold. A file with no markers is binary, or the other side has deleted it: decide what should stand.", []string{"conflict"}, GaveUp}
}

func noMarkers(files []string) Check {
	return named("! git --literal-pathspecs grep -nIE '^(<<<<<<<|>>>>>>>) ' --" + quoted(files))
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

// join keeps the attempt with the best evidence: most tests passed, then fewest repairs, files and tokens.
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
	passed := func(a *Node) (count int) {
		for _, e := range a.Proof.Evidence {
			count += cmp.Or(e.Tests, &Tally{}).Passed
		}
		return count
	}
	best := slices.MinFunc(proved, func(a, b *Node) int {
		return cmp.Or(passed(b)-passed(a), len(a.Findings)-len(b.Findings), len(a.Files)-len(b.Files), cmp.Compare(a.Spent.Uncached(), b.Spent.Uncached()))
	})
	for _, attempt := range proved {
		attempt.State = NodeDropped
	}
	n.Agent, n.Model, n.Conversation, n.Output, n.Turns, n.Inbox = best.Agent, best.Model, best.Conversation, best.Output, best.Turns, nil
	n.Authors, n.Told = best.Authors, best.Told
	n.Slot, n.Start, n.Head, n.Files, n.Proof = best.Slot, best.Start, best.Head, best.Files, best.Proof
	best.State, best.Slot = NodeDone, ""
	s.note(n, "Of %d attempts that passed, %s by @%s has the best evidence.", len(proved), best.ID, best.Agent)
	s.proceed(n)
}
