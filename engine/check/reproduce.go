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
	commit, err := c.base.withFiles(ctx, c.head.commit, tests)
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
		o, err := unfixed.run(ctx, fixed.job)
		if err != nil {
			return nil, err
		}
		if o.Result == policy.Failed && len(o.Report.Failures) == 0 && fixed.Result == policy.Passed {
			found = append(found, fixed.Check.Name)
		}
		for _, f := range o.Report.Failures {
			if f.Broken && !fixed.failed(f.Test) {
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

// withFiles returns the site's commit with some files as they are in another.
func (s *site) withFiles(ctx context.Context, other policy.Commit, names []string) (policy.Commit, error) {
	var patch []byte
	for some := range slices.Chunk(names, 500) {
		part, err := s.Repo.Git(ctx, append([]string{"--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", s.commit.ID, other.ID, "--"}, some...)...)
		if err != nil {
			return policy.Commit{}, err
		}
		patch = append(patch, part...)
	}
	return s.Repo.Apply(ctx, s.commit.ID, patch)
}
