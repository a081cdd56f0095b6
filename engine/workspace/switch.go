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

// Incoming lists the commits that from has and commit lacks, newest first, each as an id and a subject.
func (r *Repo) Incoming(ctx context.Context, commit, from string) ([]string, error) {
	return r.git().log(ctx, "--end-of-options", commit+".."+from)
}

// Is reports whether path names the worktree's folder.
func (w *Worktree) Is(path string) bool { return path != "" && canonical(path) == w.realPath }

// Untracked lists what the worktree holds beside its branch's files, ignored files included.
// A folder that holds nothing else is named alone, with a final slash.
func (w *Worktree) Untracked(ctx context.Context) ([]string, error) {
	if vacant(w.realPath) {
		return nil, nil
	}
	gitDir, err := w.gitDir()
	if err != nil {
		return nil, err
	}
	return w.repo.gitIn(w.realPath, gitDir).records(ctx, "ls-files", "-z", "--others", "--directory", "--no-empty-directory")
}
