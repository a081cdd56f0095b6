package check

import (
	"fmt"
	"strings"

	"keel/policy"
)

// Tell gives a verdict and its reasons in words.
func (v Verdict) Tell() string {
	lines := []string{fmt.Sprintf("verdict: %s (%d changed, blast radius %d)", v.Verdict, v.Preflight.Changed, v.BlastRadius)}
	for _, reason := range v.Reasons {
		lines = append(lines, fmt.Sprintf("  %-5s  %s: %s", reason.Outcome, reason.Rule, reason.Detail))
	}
	return strings.Join(lines, "\n")
}

// Tell gives a preflight in words, with its failures in full.
func (p Preflight) Tell() string {
	var lines []string
	say := func(indent int, text string) {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			lines = append(lines, strings.TrimRight(strings.Repeat(" ", indent)+line, " \n"))
		}
	}
	say(0, fmt.Sprintf("tests: %s. %s", p.Status, p.Detail))
	if len(p.Runs) > 0 {
		say(2, fmt.Sprintf("%d of %d test files on tree %.12s: %s", p.Selected-p.Dropped, p.Total, p.Tree, p.Tests.Tell()))
	}
	if p.Dropped > 0 {
		say(2, fmt.Sprintf("the cap left out %d more", p.Dropped))
	}
	for _, run := range p.Runs {
		took := fmt.Sprintf("%s: %s in %.2fs", run.Name, run.Result, run.Seconds)
		if run.Cached {
			took += " (cached)"
		}
		say(2, took)
		if say(4, run.Output); run.Result != policy.Passed && run.Log != "" {
			say(4, "log: "+run.Log)
		}
	}
	for _, f := range p.Failures {
		if say(0, "FAIL "+f.Test); len(f.Via) > 1 {
			say(2, "via "+strings.Join(f.Via, " -> "))
		}
		say(4, f.Trace)
	}
	for _, f := range p.BaseFailures {
		say(0, "fails at the base too: "+f.Test)
	}
	for _, test := range p.Flaky {
		say(0, "flaky, discounted: "+test)
	}
	return strings.Join(lines, "\n")
}
