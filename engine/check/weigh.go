package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
)

const (
	// maxFlakes is the most new failures that are worth a second run.
	maxFlakes = 5
	// baseRetries is how often the base gets the chance to show a flake of its own.
	baseRetries = 2
	// flakeRetries is how often a known flake gets the chance to pass. One that never does may be broken now.
	flakeRetries = 3

	maxFailures   = 50
	maxTraceBytes = 10_000
)

// weigh sets a run on the head against the base.
func (c *change) weigh(ctx context.Context, o *outcome) error {
	runners := suite.Parse(o.job.Command).Runners()
	silent := o.Result == policy.Passed && o.Tests == nil && (o.Check.Detected || len(runners) > 0)
	if !silent && (o.Result != policy.Failed || !o.Check.Detected) {
		return nil
	}
	base, err := c.apart(ctx, c.base, o.forBase())
	if err != nil {
		return err
	}
	if silent {
		if base.Tests != nil {
			o.Result, o.Detail = policy.NoTests, "It reports tests at the base, and none with the change."
		}
		return nil
	}
	markAtBase(o, base)
	o.FailsAtBase = base.Result == policy.Failed
	if err := c.discountFlakes(ctx, o); err != nil || o.Result != policy.Failed {
		return err
	}
	failures := o.Report.Failures
	switch {
	case base.Result != policy.Failed || slices.ContainsFunc(failures, isNew):
	case len(failures) == 0:
		o.Detail += " It fails at the base too, but names no test, so keel cannot tell whether the change adds a failure."
	case c.hidden(*o, base) != "":
		o.Detail += " The base has these failures too, but they may hide new ones: " + c.hidden(*o, base) + "."
	default:
		o.OnlyAtBase = true
		o.Detail += " The base has each of these failures too."
	}
	return nil
}

func isNew(f report.Failure) bool { return !f.AtBase }

var numbers = pattern.Lazy(`[\d.]*\d`)

// markAtBase pairs each failure with one of the base. Code that does not load
// pairs only with the same error, since another would hide behind the first.
func markAtBase(o *outcome, base outcome) {
	key := func(f report.Failure) string {
		if f.Broken {
			return f.Test + "\n" + numbers().ReplaceAllString(f.Trace, "")
		}
		return f.Test
	}
	unpaired := map[string]int{}
	for _, f := range base.Report.Failures {
		unpaired[key(f)]++
	}
	for i, f := range o.Report.Failures {
		o.Report.Failures[i].AtBase = unpaired[key(f)] > 0
		unpaired[key(f)]--
	}
}

// hidden says why a run with only old failures may not have shown a new one, or "".
func (c *change) hidden(o, base outcome) string {
	for _, f := range o.Report.Failures {
		if f.Broken && c.reaches(f.File) {
			return "the change reaches " + f.Test + ", which does not load"
		}
	}
	switch {
	case o.Report.Incomplete != "":
		return o.Report.Incomplete
	case o.ExitCode != base.ExitCode:
		return fmt.Sprintf("it exits with %d, and at the base with %d", o.ExitCode, base.ExitCode)
	case suite.Parse(o.job.Command).StopsAtFailure(c.head.files):
		return "the command has steps that run only when the tests pass"
	}
	return ""
}

// discountFlakes runs a suite again, whole and in a clean tree, since a test that passes
// alone or on its own leftovers has proved nothing. A test that the change reaches
// is discounted only if the base fails it now and then too, here or in an earlier run.
func (c *change) discountFlakes(ctx context.Context, o *outcome) error {
	fresh := slices.DeleteFunc(slices.Clone(o.Report.Failures), func(f report.Failure) bool { return f.AtBase })
	if len(fresh) == 0 || len(fresh) > maxFlakes || slices.ContainsFunc(fresh, func(f report.Failure) bool { return f.Broken }) {
		return nil
	}
	known := c.knownFlakes(ctx, fresh)
	again, err := c.apart(ctx, c.head, o.job.retry(1))
	for try := 2; try <= flakeRetries && err == nil && len(known) == len(fresh) && slices.ContainsFunc(known, again.failed); try++ {
		again, err = c.apart(ctx, c.head, o.job.retry(try))
	}
	if err != nil || again.Result != policy.Passed && again.Result != policy.Failed {
		return err
	}
	var flaky, suspect []string
	for _, f := range fresh {
		if !again.passed(f) {
			return nil
		}
		if flaky = append(flaky, f.Test); c.reaches(f.File) && !slices.Contains(known, f.Test) {
			suspect = append(suspect, f.Test)
		}
	}
	for _, f := range again.Report.Failures {
		if !slices.ContainsFunc(o.Report.Failures, func(old report.Failure) bool { return old.AtBase && old.Test == f.Test }) {
			return nil
		}
	}
	for i := 1; i <= baseRetries && len(suspect) > 0; i++ {
		base, err := c.apart(ctx, c.base, o.forBase().retry(i))
		if err != nil {
			return err
		}
		suspect = slices.DeleteFunc(suspect, base.failed)
	}
	if len(suspect) > 0 {
		o.Detail += fmt.Sprintf(" %s passed on a second run, but never failed at the base: the change may have made it flaky.", policy.List(suspect, maxFlakes))
		return nil
	}
	for i := range again.Report.Failures {
		again.Report.Failures[i].AtBase = true
	}
	again.job, again.Flaky = o.job, flaky
	*o = again
	o.Detail = strings.TrimSpace(o.Detail + " Discounted as flaky: " + policy.List(flaky, maxFlakes) + ".")
	return nil
}

// knownFlakes lists the failed tests that were flaky before the change, less those whose file it edits.
func (c *change) knownFlakes(ctx context.Context, failures []report.Failure) (tests []string) {
	for _, f := range failures {
		if c.head.Runs == nil || slices.ContainsFunc(c.files, func(edited workspace.Change) bool { return edited.Path == f.File }) {
			continue
		}
		// Without the memory, the base has to show the flake itself.
		if proven, _ := c.head.Runs.Proven(ctx, f.Test, c.base.commit); proven {
			tests = append(tests, f.Test)
		}
	}
	return tests
}

// forBase is the job that runs the same tests on the base. Where all of them are
// new, there is no call to run the base's whole suite for its changed sources.
func (o outcome) forBase() job {
	j := o.job
	if j.scope != nil && o.narrowed() && suite.Parse(j.Command).Runner != suite.Go {
		j.scope = &suite.Scope{Tests: j.scope.Tests, Others: j.scope.Others}
	}
	return j
}

func (j job) retry(attempt int) job {
	j.attempt = attempt
	return j
}

func (o outcome) failed(test string) bool {
	return slices.ContainsFunc(o.Report.Failures, func(f report.Failure) bool { return f.Test == test })
}

// passed says whether the test of a failure from another run passed in this one.
func (o outcome) passed(f report.Failure) bool {
	// node --test names the file only of a test that fails.
	tally := cmp.Or(o.Report.Tests[f.Test], o.Report.Tests[strings.TrimPrefix(f.Test, f.File+"::")])
	return tally.Passed > 0 && !o.failed(f.Test)
}

// sealed is the evidence as it is stored and shown: new failures first, within a size.
func (o outcome) sealed() policy.Evidence {
	e, room := o.Evidence, maxTraceBytes
	for _, atBase := range []bool{false, true} {
		for _, f := range o.Report.Failures {
			if f.AtBase != atBase || len(e.Failures) == maxFailures {
				continue
			}
			if room -= len(f.Trace); room < 0 {
				f.Trace = ""
			}
			f.Test = policy.Headline(f.Test, 300)
			e.Failures = append(e.Failures, f.Failure)
		}
	}
	if len(o.Report.Failures) > maxFailures {
		e.Detail += fmt.Sprintf(" The first %d failures are listed.", maxFailures)
	}
	return e
}
