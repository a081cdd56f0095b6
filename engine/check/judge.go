package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/engine/check/suite"
	"keel/policy"
	"keel/turn/process"
)

// judge holds the rule that only a run which checked something is a pass.
func judge(command suite.Command, exit process.Exit, o outcome) (policy.Result, string) {
	tests := cmp.Or(o.Tests, &policy.Tally{})
	switch missing := missingProgram(exit, o.Output); {
	case exit.TimedOut:
		return policy.TimedOut, fmt.Sprintf("It reached its time limit after %s.", exit.Duration.Round(time.Second/10))
	case tests.Failed > 0 && exit.Code == 0:
		return policy.Failed, fmt.Sprintf("The runner reported %d failed, although the command exited with 0.", tests.Failed)
	case tests.Failed > 0:
		return policy.Failed, fmt.Sprintf("%d failed and %d passed.", tests.Failed, tests.Passed)
	case missing != "":
		return policy.RunnerUnavailable, "A program that it needs is missing: " + missing
	case o.Tests != nil && tests.Passed == 0 && (exit.Code == 0 || exit.Code == pytestFoundNone || strings.Contains(o.Output, "No test")):
		return policy.NoTests, fmt.Sprintf("No test ran (%d skipped).", tests.Skipped)
	case exit.Code != 0:
		return policy.Failed, fmt.Sprintf("It exited with %d.", exit.Code)
	case o.Report.Incomplete != "":
		return policy.Failed, "It exited with 0, but " + o.Report.Incomplete + "."
	case o.Tests == nil && slices.ContainsFunc(command.Runners(), suite.Runner.ReportsTests):
		return policy.NoTests, "It starts a test runner, and keel saw no test run. Let the runner's output through."
	}
	return policy.Passed, ""
}

const pytestFoundNone = 5

// missingProgram returns the line that says a runner is not installed, or "".
func missingProgram(exit process.Exit, output string) string {
	if exit.Code == 0 {
		return ""
	}
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		// A missing ./script is a file of the tree, and so the change's to supply.
		fromShell := (strings.Contains(line, "sh: ") || strings.HasPrefix(line, "make")) && !strings.Contains(line, ": ./")
		if fromShell && (strings.HasSuffix(line, "not found") || strings.HasPrefix(line, "make: ") && strings.HasSuffix(line, ": No such file or directory")) &&
			(exit.Code == 127 || strings.Contains(output, " 127") || strings.Contains(output, "ELIFECYCLE")) ||
			strings.HasSuffix(line, ": No module named pytest") {
			return policy.Headline(line, 200)
		}
	}
	return ""
}
