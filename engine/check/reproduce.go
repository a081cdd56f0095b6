package check

import (
	"context"
	"slices"

	"keel/engine/check/weaken"
	"keel/engine/code"
	"keel/policy"
)

// reproduced lists the tests that pass with the change, and fail on the base once that has the change's tests.
func (c *change) reproduced(ctx context.Context, outcomes []outcome) ([]string, error) {
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return !o.stands() }) {
		return nil, nil
	}
	var tests []string
	for _, f := range c.graph.Files {
		if c.isTestSide(f) {
			tests = append(tests, f.Path)
		}
	}
	commit, err := withFiles(ctx, c.base.Repo, c.base.commit, c.head.commit, tests)
	if err != nil {
		return nil, err
	}
	unfixed, err := c.base.at(ctx, commit, c.base.limits)
	if err != nil {
		return nil, err
	}
	c.close()
	defer unfixed.release()
	var found []string
	for _, fixed := range outcomes {
		j := fixed.job
		if selection := c.graph.Tests(); j.Detected && !selection.All {
			j.scope = c.scope(selection.Tests) // No other test can tell the two trees apart.
		}
		o, err := unfixed.run(ctx, j)
		if err != nil {
			return nil, err
		}
		if o.Result == policy.Failed && len(o.Report.Failures) == 0 && fixed.Result == policy.Passed && !o.narrowed() {
			found = append(found, fixed.Check.Name)
		}
		for _, f := range o.Report.Failures {
			if f.Broken && !fixed.failed(f.Test) && !o.misnarrowed() {
				found = append(found, f.Test+" (does not load)")
			} else if fixed.passed(f) && !slices.Contains(fixed.Flaky, f.Test) {
				found = append(found, f.Test)
			}
		}
	}
	return found[:min(len(found), maxFailures)], nil
}

func (c *change) isTestSide(f code.ChangedFile) bool {
	return c.graph.After.IsTest(f.Path) || c.graph.Before.IsTest(f.Path) || weaken.IsTestSide(f.Path)
}
