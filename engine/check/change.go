package check

import (
	"context"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/engine/code/source"
	"keel/engine/workspace"
	"keel/policy"
)

// change is a pair of commits under judgement. The two take turns in one throw-away
// tree, so that a repository needs one copy of its dependencies.
type change struct {
	base, head *site
	files      []workspace.Change
	graph      *code.Change
}

// limits are what all the runs of one request share.
type limits struct {
	logDir string
	// deadline, if set, ends the last run.
	deadline time.Time
	// fresh runs the head again, whatever the cache holds.
	fresh bool
	// audit makes sure that no earlier check has altered an installed package.
	audit bool
}

func (r *Runner) open(ctx context.Context, base, head policy.Commit, l limits) (*change, error) {
	c := &change{}
	var group errgroup.Group
	group.Go(func() (err error) { c.head, err = r.at(ctx, head, l); return err })
	group.Go(func() (err error) { c.base, err = r.at(ctx, base, l); return err })
	group.Go(func() (err error) { c.files, err = r.Repo.Changes(ctx, base.ID, head.ID); return err })
	group.Go(func() (err error) { c.graph, err = r.between(ctx, base, head); return err })
	r.sweep()
	if err := group.Wait(); err != nil {
		return nil, err
	}
	c.base.fresh = false
	return c, nil
}

func (c *change) close() {
	c.base.release()
	c.head.release()
}

// apart runs a job in a clean tree, away from the head's own sequence of checks.
func (c *change) apart(ctx context.Context, at *site, j job) (outcome, error) {
	c.close()
	defer c.close()
	return at.run(ctx, j)
}

// reaches says whether the change may bear on a file. An unknown file counts as reached.
func (c *change) reaches(file string) bool {
	selection := c.graph.Tests()
	switch {
	case file == "" || selection.All || slices.Contains(c.sources(), file):
		return true
	case c.graph.After.IsTest(file):
		return slices.ContainsFunc(selection.Tests, func(test code.Route) bool { return test.Path == file })
	case c.graph.After.Role(file) == source.Data:
		// The graph cannot read its language.
		return slices.ContainsFunc(c.files, func(f workspace.Change) bool { return path.Ext(f.Path) != ".md" })
	}
	return slices.ContainsFunc(selection.Tests, func(test code.Route) bool { return path.Dir(test.Path) == path.Dir(file) })
}

// sources lists the changed files and those that import them.
func (c *change) sources() []string {
	names := slices.Clone(c.graph.BlastRadius())
	for _, f := range c.graph.Files {
		names = append(names, f.Path)
	}
	return names
}

// scope is the given tests, with those that the change deletes, which the base may have to run.
func (c *change) scope(tests []code.Route) *suite.Scope {
	scope, selected := &suite.Scope{Sources: c.sources()}, map[string]bool{}
	for _, test := range tests {
		selected[test.Path] = true
	}
	for _, f := range c.graph.Files {
		selected[f.Path] = selected[f.Path] || c.graph.Before.IsTest(f.Path) && !c.graph.After.IsTest(f.Path)
	}
	for _, test := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.graph.Before.Tests(), c.graph.After.Tests())))) {
		if selected[test] {
			scope.Tests = append(scope.Tests, test)
		} else {
			scope.Others = append(scope.Others, test)
		}
	}
	return scope
}
