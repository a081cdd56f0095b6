package check

import (
	"context"

	"keel/policy"
)

// Request asks for the proof of a commit.
type Request struct {
	Base, Head policy.Commit
	// Checks come from the base commit, the project or the caller.
	Checks []policy.Check
	// LogDir takes the whole output of each run. Empty means a folder in Runner.Dir.
	LogDir string
	// Reproduce asks which of the change's tests fail on the base.
	Reproduce bool
}

// Prove runs the checks on Head. A check that fails, or cannot run, is evidence like
// any other: the error is set only when ctx ends or git fails.
func (r *Runner) Prove(ctx context.Context, req Request) (policy.Proof, error) {
	proof := policy.Proof{Tree: req.Head.Tree}
	c, err := r.open(ctx, req.Base, req.Head, req.LogDir)
	if err != nil {
		return proof, err
	}
	defer c.close()
	outcomes, err := c.judge(ctx, req.Checks, c.head.run)
	if err != nil {
		return proof, err
	}
	for _, o := range outcomes {
		proof.Evidence = append(proof.Evidence, o.sealed())
	}
	return proof, nil
}

// judge runs the checks in order in one tree, as a user would, then weighs each against the base.
func (c *change) judge(ctx context.Context, checks []policy.Check, run func(context.Context, policy.Check) (outcome, error)) ([]outcome, error) {
	outcomes := make([]outcome, len(checks))
	for i, check := range checks {
		var err error
		if outcomes[i], err = run(ctx, check); err != nil {
			return nil, err
		}
	}
	for i := range outcomes {
		if err := c.weigh(ctx, &outcomes[i]); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}
