package check

import (
	"context"
	"path"
	"slices"

	"keel/engine/workspace"
	"keel/policy"
)

// change is a pair of commits under judgement. The two take turns in one throw-away
// tree, so that a repository needs one copy of its dependencies.
type change struct {
	base, head *site
	files      []workspace.Change
}

func (r *Runner) open(ctx context.Context, base, head policy.Commit, logDir string) (c *change, err error) {
	r.sweep()
	c = &change{}
	if c.base, err = r.at(ctx, base, logDir); err != nil {
		return nil, err
	}
	if c.head, err = r.at(ctx, head, logDir); err != nil {
		return nil, err
	}
	c.files, err = r.Repo.Changes(ctx, base.ID, head.ID)
	return c, err
}

func (c *change) close() {
	c.base.release()
	c.head.release()
}

// apart runs a check in a clean tree, away from the head's own sequence of checks.
func (c *change) apart(ctx context.Context, run func(context.Context, policy.Check) (outcome, error), check policy.Check) (outcome, error) {
	c.close()
	defer c.close()
	return run(ctx, check)
}

// reaches says whether the change may bear on a test file. An unknown file counts as reached.
func (c *change) reaches(file string) bool {
	return file == "" || slices.ContainsFunc(c.files, func(f workspace.Change) bool { return path.Dir(f.Path) == path.Dir(file) })
}
