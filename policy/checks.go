package policy

import (
	"slices"
	"strings"
)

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
		checks = append(checks, NamedCheck(command))
	}
	if contract := n.Spec.Contract; contract != nil {
		for _, file := range contract.Out {
			checks = append(checks, exists(file))
		}
		if !blank(contract.Check) {
			checks = append(checks, NamedCheck(contract.Check))
		}
	}
	return checks
}

func exists(file string) Check { return NamedCheck("test -s" + quoted([]string{file})) }

// NamedCheck is a check that someone asked for, and that nothing excuses.
func NamedCheck(command string) Check { return Check{Name: command, Command: command} }

func quoted(words []string) string {
	var text strings.Builder
	for _, word := range words {
		text.WriteString(" " + ShellWord(word))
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

func noMarkers(files []string) Check {
	return NamedCheck("! git --literal-pathspecs grep -nIE '^(<<<<<<<|>>>>>>>) ' --" + quoted(files))
}
