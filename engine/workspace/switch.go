package workspace

import (
	"context"
	"fmt"
	"path/filepath"
)

// CanSwitch returns why moving this checkout to commit would lose something, or nil.
func (r *Repo) CanSwitch(ctx context.Context, commit string) error {
	for _, operation := range []struct{ state, name string }{
		{"MERGE_HEAD", "merge"}, {"rebase-merge", "rebase"}, {"rebase-apply", "rebase"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"}, {"BISECT_LOG", "bisect"},
	} {
		if exists(filepath.Join(r.GitDir, operation.state)) {
			return fmt.Errorf("a %s is under way in %s: finish or abort it first", operation.name, r.Root)
		}
	}
	adrift, err := r.git().log(ctx, "HEAD", "--not", "--branches", "--remotes", "--tags")
	if err != nil {
		return err
	} else if len(adrift) > 0 {
		return fmt.Errorf("%s has commits that are on no branch (%s): give them one with `git branch NAME` first", r.Root, firstFew(adrift))
	}
	return r.git().refuseOverwrite(ctx, "HEAD", commit)
}

// Switch checks a branch out in this checkout. Uncommitted work stays as it is, and if any
// is in the way, nothing changes and the error is an [OverwriteError].
func (r *Repo) Switch(ctx context.Context, branch string) error {
	if err := r.CanSwitch(ctx, branchPrefix+branch); err != nil {
		return err
	}
	return r.git().moveFiles(ctx, "switch", "--quiet", "--no-guess", "--no-overwrite-ignore", "--end-of-options", branch)
}
