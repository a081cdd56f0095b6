package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// judgeUnrun settles a verification that has nothing to run on, or nothing to run.
func (s *step) judgeUnrun(n *Node) (settled bool) {
	writer := s.answersFor(nil)
	switch {
	case writer != nil && s.Head.Tree == s.Base.Tree:
		s.repair(writer, finding{text: "The agent declared the work done, but the branch has no change.", end: GaveUp})
	case s.Head.Tree == s.Base.Tree, len(s.ChecksOf(n))+len(s.Records(nil)) == 0:
		s.closeUnchecked(n)
	default:
		return false
	}
	return true
}

// closeUnchecked ends a case that no check vouches for. Only rubrics can still make it done.
func (s *step) closeUnchecked(n *Node) {
	if s.find(func(n *Node) bool { return n.Writes() && n.Parent == "" && n.State != NodeDropped && !n.sealed(Score) }) != nil {
		s.end(Unproven, "There is no check to run. Name one with open_session's checks, or the project's.")
		return
	}
	n.State, s.Reason = NodeDone, "No command judged this work: another agent scored it against its rubric."
}

// answersFor picks the node that a failure of the whole goes back to: the one whose own check failed, or the last to land.
func (s *step) answersFor(p *Proof) *Node {
	for _, e := range cmp.Or(p, &Proof{}).Evidence {
		if n := s.find(func(n *Node) bool {
			return e.Result != Passed && n.Planned() && n.Writes() && n.State == NodeDone && slices.Contains(n.ownChecks(), NamedCheck(e.Check.Name))
		}); n != nil {
			return n
		}
	}
	if n := s.node(s.LastMerged); n != nil && n.State != NodeDropped && n.Writes() {
		return n
	}
	return s.find(func(n *Node) bool { return n.Writes() && n.Parent == "" && n.State != NodeDropped })
}

// finding is evidence against a claim.
type finding struct {
	text string
	// tests tell one failure from another, where text does not.
	tests []string
	// end is the case's state if repairs get nowhere.
	end State
}

// judge closes the verification, and so the case, if the live proof allows it.
func (s *step) judge(n *Node) {
	j, owner := s.weigh(*s.Proof, s.ChecksOf(n)), cmp.Or(s.answersFor(s.Proof), s.owner())
	const noTest = "no test fails without the fix"
	switch {
	case len(j.failed) > 0:
		if s.Rules.Has(GatePlan) {
			j.failed = append(j.failed, "This is the merged whole, so the cause may lie in another node's work: mend it wherever it is.")
		}
		s.repair(owner, finding{strings.Join(j.failed, " "), j.tests, j.end})
	case len(s.Conflicts) > 0 && len(s.ChecksOf(n)) == 1: // That there are no markers proves nothing more.
		s.closeUnchecked(n)
	case len(j.unchecked) > 0:
		s.end(Unproven, strings.Join(j.unchecked, " "))
	case len(j.atBase) > 0:
		// The goal is often to fix such a test, so the agent has its say before anyone is asked.
		f := finding{"These tests fail, as they do on the base commit: " + List(j.atBase, 20) + ".", j.atBase, GaveUp}
		if j.cut {
			f.text += " The failure stops the run, so other tests may not have run at all."
		}
		if !s.Foreign && owner.LastFailure != s.fingerprint(owner, f) && owner.Repairs < s.Limits.Repairs {
			s.repair(owner, f)
		} else {
			s.ask(n, Decision{Kind: DecideBaseFailures, Question: f.text + "\nAccept the change with them failing?", Subjects: j.atBase})
		}
	case len(j.weakened) > 0:
		question := "The checks pass, but the change weakens them: " + List(j.weakened, 20) + ".\nAccept that?"
		s.ask(n, Decision{Kind: DecideWeakened, Question: question, Subjects: j.weakened})
	case s.Rules.Has(GateRegression) && len(s.reproduced()) == 0 && !s.settled(DecideUntested, Accept, noTest):
		s.ask(n, Decision{Kind: DecideUntested, Question: "The checks pass, but " + noTest + ". Accept it without one?", Subjects: []string{noTest}})
	default:
		for _, other := range s.Nodes {
			if other == n || other.State == NodeClaimed {
				other.State = NodeDone
			}
		}
		s.Reason, s.Foreign = s.proved(), false
	}
}

// reproduced lists the tests that fail without the change. A command that the plan
// itself made up does not count, since it stays in no suite.
func (c Case) reproduced() []string {
	checks := c.ChecksOf(c.find(func(n *Node) bool { return n.Kind == Verification }))
	return slices.DeleteFunc(slices.Clone(c.Proof.Reproduced), func(test string) bool {
		return slices.Contains(checks, NamedCheck(test)) && !slices.Contains(c.Checks, NamedCheck(test))
	})
}

// judgement sorts a proof's objections by what can be done about them.
type judgement struct {
	failed, tests, unchecked, atBase, weakened []string
	end                                        State
	// cut says that a failure of the base kept other tests from running.
	cut bool
}

func (c Case) weigh(p Proof, checks []Check) judgement {
	j := judgement{end: Unproven}
	for _, e := range p.Evidence {
		tests := e.failing()
		switch {
		case e.Tree != p.Tree:
			j.unchecked = append(j.unchecked, fmt.Sprintf("The evidence of `%s` is for another tree.", e.Check.Name))
		case e.Result == Passed:
		case e.Result == NoTests, e.Result == RunnerUnavailable:
			j.unchecked = append(j.unchecked, e.sentence())
		case e.asAtBase() && e.Check.Detected && !c.rejected(DecideBaseFailures, tests):
			j.atBase, j.cut = append(j.atBase, c.unaccepted(DecideBaseFailures, tests)...), j.cut || !e.OnlyAtBase
		default:
			j.failed, j.tests = append(j.failed, e.sentence()), append(j.tests, tests...)
			if e.Result != EnvironmentError {
				j.end = GaveUp
			}
		}
	}
	j.unchecked = append(j.unchecked, p.missing(checks)...)
	j.weakened = c.unaccepted(DecideWeakened, p.Weakened)
	if c.rejected(DecideWeakened, j.weakened) {
		j.failed, j.end = append(j.failed, "The change still weakens the checks, which was refused: "+List(j.weakened, 20)+"."), GaveUp
	}
	return j
}

// failing names the failed tests, or the check itself where it names none.
func (e Evidence) failing() (tests []string) {
	for _, f := range e.Failures {
		tests = append(tests, f.Test)
	}
	if len(tests) == 0 {
		return []string{e.Check.Name}
	}
	return tests
}

// asAtBase reports whether all that is seen to fail also fails at the base.
func (e Evidence) asAtBase() bool {
	return e.Result == Failed && (e.OnlyAtBase || len(e.Failures) > 0 && e.Tests != nil && e.Tests.Failed <= len(e.Failures) &&
		!slices.ContainsFunc(e.Failures, func(f Failure) bool { return !f.AtBase }))
}

func (e Evidence) sentence() string {
	return strings.TrimSpace(fmt.Sprintf("The check `%s` ended as %s. %s", Headline(e.Check.Name, 80), e.Result, e.Detail))
}

// missing has a sentence for each check that the proof says nothing of.
func (p Proof) missing(checks []Check) (sentences []string) {
	ran := map[string]bool{}
	for _, e := range p.Evidence {
		ran[e.Check.Name] = true
	}
	for _, check := range checks {
		if !ran[check.Name] {
			sentences = append(sentences, fmt.Sprintf("The check `%s` did not run.", Headline(check.Name, 80)))
		}
	}
	return sentences
}

// repair sends a finding back to the node that has to answer it. It is the one repair loop,
// whether the finding comes from a check, a merge, a reviewer, the checker or a rubric.
func (s *step) repair(n *Node, f finding) {
	s.found(n, f.text)
	again := n.LastFailure == s.fingerprint(n, f)
	n.LastFailure = s.fingerprint(n, f)
	s.tell(n, Input{Kind: InputRepair, Text: f.text})
	n.Repairs++
	limit := fmt.Sprintf("The limit of %d repairs is reached.", s.Limits.Repairs)
	switch {
	case s.Foreign:
		s.Foreign = false
		s.ask(n, Decision{Kind: DecideRepairs, Question: f.text + "\nThe branch holds commits from outside keel. Let the agent repair it, which may change them?"})
	case again:
		s.fail(n, f.end, "The same failure came twice with no change. "+f.text)
	case n.Repairs <= s.Limits.Repairs:
	case n.Parent != "":
		s.fail(n, f.end, limit)
	default:
		s.ask(n, Decision{Kind: DecideRepairs, Question: f.text + "\n" + limit + " Let the agent try again?"})
	}
}

func (s *step) found(n *Node, text string) {
	s.log(Event{Kind: Found, Node: n.ID, Text: text})
	n.Findings = append(n.Findings[max(0, len(n.Findings)-9):], Headline(strings.Join(strings.Fields(Clip(text, 1000)), " "), 200))
}

func (s *step) fingerprint(n *Node, f finding) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(s.artifact(n)+cmp.Or(strings.Join(slices.Sorted(slices.Values(f.tests)), " "), f.text))))[:16]
}

// proved says what the evidence shows, and all that it was allowed to leave out.
func (c Case) proved() string {
	var excused, flaky, idle []string
	for _, e := range c.Proof.Evidence {
		if e.Result != Passed {
			excused = append(excused, e.failing()...)
		}
		flaky = append(flaky, e.Flaky...)
		planned := c.find(func(n *Node) bool { return n.Planned() && n.Writes() && slices.Contains(n.Spec.Verify, e.Check.Name) })
		if planned != nil && e.Tests == nil && !slices.Contains(c.Proof.Reproduced, e.Check.Name) {
			idle = append(idle, Headline(e.Check.Name, 60))
		}
	}
	sentences := []string{fmt.Sprintf("keel ran the checks on tree %.12s, and they passed.", c.Head.Tree)}
	if c.Stood == c.Head.Tree {
		sentences = slices.Insert(sentences, 0, "Nothing was changed for the latest message.")
	}
	for _, except := range []struct {
		label string
		names []string
	}{
		{"Accepted, and failing on the base too", excused},
		{"Accepted, though it weakens the checks", c.Proof.Weakened},
		{"Discounted as flaky", flaky},
		{"The change touches files under these constraints", c.Proof.Constraints},
		{"Named by the plan, and passing without the change too", idle},
		{"Left out", c.tasksLeftOut()},
	} {
		if len(except.names) > 0 {
			sentences = append(sentences, fmt.Sprintf("%s: %s.", except.label, List(except.names, 10)))
		}
	}
	text := strings.Join(sentences, " ")
	if len(c.reproduced()) == 0 {
		return text + " No test is known to fail without this change."
	}
	return text + " Without this change, these fail: " + List(c.reproduced(), 10) + "."
}
