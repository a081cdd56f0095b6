package workspace

import (
	"context"
	"fmt"

	"keel/policy"
)

// Fork returns the last commit that HEAD has in common with ref. A branch's change starts
// there, so that what ref has gained since is no part of it.
func (r *Repo) Fork(ctx context.Context, ref string) (policy.Commit, error) {
	target, err := r.Resolve(ctx, ref)
	if err != nil {
		return policy.Commit{}, err
	}
	fork, err := r.git().line(ctx, "merge-base", target.ID, "HEAD")
	if exitedWith(err, 1) {
		err = fmt.Errorf("%s and HEAD have no commit in common here; in a shallow clone, run `git fetch --unshallow`", ref)
	}
	if err != nil {
		return policy.Commit{}, err
	}
	return r.Resolve(ctx, fork)
}
