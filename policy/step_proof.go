package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// judgeUnrun settles a verification that has nothing to run on, or nothing to run.
func (s *step) judgeUnrun(n *Node) (settled bool) {
	switch {
	case s.Head.Tree == s.Base.Tree:
		s.repair(n, finding{text: "The agent declared the work done, but the branch has no change.", end: GaveUp})
	case len(s.Checks) == 0:
		s.end(Unproven, "There is no check to run. Name one with open_session's checks, or the project's.")
	default:
		return false
	}
	return true
}

// finding is evidence against a claim.
type finding struct {
	text string
	// tests tell one failure from another, where text does not.
	tests []string
	// end is the case's state if repairs get nowhere.
	end State
}

// judge closes the verification and the nodes that it covers, if the live proof allows it.
func (s *step) judge(n *Node) {
	n.Retries = 0
	j := s.weigh(*s.Proof)
	switch owner := s.Node(n.Needs[0]); {
	case len(j.failed) > 0:
		s.repair(n, finding{strings.Join(j.failed, " "), j.tests, j.end})
	case len(j.unchecked) > 0:
		s.end(Unproven, strings.Join(j.unchecked, " "))
	case len(j.atBase) > 0:
		// The goal is often to fix such a test, so the agent has its say before anyone is asked.
		f := finding{"These tests fail, as they do on the base commit: " + List(j.atBase, 20) + ".", j.atBase, GaveUp}
		if owner.LastFailure != s.fingerprint(f) && owner.Repairs < s.Limits.Repairs {
			s.repair(n, f)
		} else {
			s.ask(n, Decision{Kind: DecideBaseFailures, Question: f.text + "\nAccept the change with them failing?", Subjects: j.atBase})
		}
	case len(j.weakened) > 0:
		question := "The checks pass, but the change weakens them: " + List(j.weakened, 20) + ".\nAccept that?"
		s.ask(n, Decision{Kind: DecideWeakened, Question: question, Subjects: j.weakened})
	default:
		n.State = NodeDone
		for _, id := range n.Needs {
			s.Node(id).State = NodeDone
		}
		s.Reason = s.proved()
	}
}

// judgement sorts a proof's objections by what can be done about them.
type judgement struct {
	failed, tests, unchecked, atBase, weakened []string
	end                                        State
}

func (c Case) weigh(p Proof) judgement {
	j := judgement{end: Unproven}
	for _, e := range p.Evidence {
		tests := e.failing()
		sentence := fmt.Sprintf("The check `%s` ended as %s. %s", Headline(e.Check.Name, 80), e.Result, e.Detail)
		switch {
		case e.Tree != p.Tree:
			j.unchecked = append(j.unchecked, fmt.Sprintf("The evidence of `%s` is for another tree.", e.Check.Name))
		case e.Result == Passed:
		case e.Result == NoTests, e.Result == RunnerUnavailable:
			j.unchecked = append(j.unchecked, sentence)
		case e.Result == Failed && e.OnlyAtBase && e.Check.Detected && !c.rejected(DecideBaseFailures, tests):
			j.atBase = append(j.atBase, c.unaccepted(DecideBaseFailures, tests)...)
		default:
			j.failed, j.tests = append(j.failed, strings.TrimSpace(sentence)), append(j.tests, tests...)
			if e.Result != EnvironmentError {
				j.end = GaveUp
			}
		}
	}
	for _, check := range c.Checks {
		if !slices.ContainsFunc(p.Evidence, func(e Evidence) bool { return e.Check.Name == check.Name }) {
			j.unchecked = append(j.unchecked, fmt.Sprintf("The check `%s` did not run.", check.Name))
		}
	}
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

// repair sends a finding back to the node that made the change.
func (s *step) repair(n *Node, f finding) {
	owner := s.Node(n.Needs[0])
	s.log(Event{Kind: Found, Node: owner.ID, Text: f.text})
	if owner.LastFailure == s.fingerprint(f) {
		s.end(f.end, "The same failure came twice with no change. "+f.text)
		return
	}
	owner.LastFailure = s.fingerprint(f)
	s.tell(owner, Input{Kind: InputRepair, Text: f.text})
	if owner.Repairs++; owner.Repairs > s.Limits.Repairs {
		question := fmt.Sprintf("%s\nThe limit of %d repairs is reached. Let the agent try again?", f.text, s.Limits.Repairs)
		s.ask(owner, Decision{Kind: DecideRepairs, Question: question})
	}
}

func (s *step) fingerprint(f finding) string {
	return s.Head.Tree + " " + cmp.Or(strings.Join(slices.Sorted(slices.Values(f.tests)), " "), f.text)
}

// proved says what the evidence shows, and all that it was allowed to leave out.
func (c Case) proved() string {
	var excused, flaky []string
	for _, e := range c.Proof.Evidence {
		if e.Result != Passed {
			excused = append(excused, e.failing()...)
		}
		flaky = append(flaky, e.Flaky...)
	}
	text := fmt.Sprintf("keel ran the checks on tree %.12s, and they passed.", c.Head.Tree)
	for _, except := range []struct {
		label string
		names []string
	}{
		{"Accepted, and failing on the base too", excused},
		{"Accepted, though it weakens the checks", c.Proof.Weakened},
		{"Discounted as flaky", flaky},
	} {
		if len(except.names) > 0 {
			text += fmt.Sprintf(" %s: %s.", except.label, List(except.names, 10))
		}
	}
	if len(c.Proof.Reproduced) == 0 {
		return text + " No test is known to fail without this change."
	}
	return text + " Without this change, these fail: " + List(c.Proof.Reproduced, 10) + "."
}
