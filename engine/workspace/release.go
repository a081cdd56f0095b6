package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"keel/config/safefs"
)

// Unsaved lists what removing the worktree would lose. Ignored files, and what keel placed, do not count.
func (w *Worktree) Unsaved(ctx context.Context) (Unsaved, error) {
	lock, known, err := w.hold(ctx)
	if err != nil {
		return Unsaved{}, err
	}
	defer lock.Close()
	return w.unsaved(ctx, known)
}

// Release removes the worktree if all its work is on a branch, and else returns an [UnsavedError].
// The worktree also stays when git cannot tell. The branch always stays.
func (w *Worktree) Release(ctx context.Context) error {
	lock, known, err := w.hold(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	unsaved, err := w.unsaved(ctx, known)
	if err != nil {
		return fmt.Errorf("kept %s, which may hold unsaved work: %w", w.Path, err)
	}
	if !unsaved.Empty() {
		return &UnsavedError{Path: w.Path, Unsaved: unsaved}
	}
	if err := w.keepLeftovers(ctx, known); err != nil {
		return fmt.Errorf("kept %s, whose stashes or branches could not be saved: %w", w.Path, err)
	}
	return w.remove(ctx, known)
}

// Discard removes the worktree with whatever it holds. The branch stays.
func (w *Worktree) Discard(ctx context.Context) error {
	lock, known, err := w.hold(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	return w.remove(ctx, known)
}

func (w *Worktree) unsaved(ctx context.Context, known *record) (unsaved Unsaved, err error) {
	if known == nil || !known.Ready {
		return unsaved, w.refuseForeign(known)
	}
	gone := vacant(w.realPath)
	gitDir, err := w.gitDir()
	if err != nil {
		if gone {
			return unsaved, nil
		}
		return unsaved, err
	}
	// The last checkpoint counts too, in case its branch was deleted or reset.
	unsaved.Commits, err = w.repo.git().with("GIT_DIR="+gitDir).log(ctx, "HEAD", known.Last.ID, "--not", "--branches", "--remotes")
	if err != nil || gone {
		return unsaved, err
	}
	err = w.repo.gitIn(w.realPath, gitDir).withTemporaryIndex(filepath.Join(gitDir, "index"), func(g git) error {
		if err := g.stageWork(ctx, known); err != nil {
			return err
		}
		if unsaved.Files, err = g.records(ctx, "diff-index", "--cached", "--name-only", "-z", "HEAD", "--"); err != nil {
			return err
		}
		return w.repo.unsavedInSubmodules(ctx, g, "", &unsaved)
	})
	return unsaved, err
}

func (w *Worktree) refuseForeign(known *record) error {
	if known == nil && !vacant(w.realPath) {
		return fmt.Errorf("%s is %w: delete it yourself if you do not need it", w.Path, ErrNoWorktree)
	}
	return nil
}

func (w *Worktree) remove(ctx context.Context, known *record) error {
	if known == nil {
		return w.refuseForeign(known)
	}
	// Were keel killed from here on, the missing files must not pass for an agent's deletions.
	if err := w.save(&record{Branch: known.Branch}); err != nil {
		return err
	}
	if err := w.erase(ctx); err != nil {
		return err
	}
	return os.Remove(w.recordPath())
}

// erase removes the folder and git's entry for it. `git worktree prune` would drop the user's entries too.
func (w *Worktree) erase(ctx context.Context) error {
	if err := safefs.RemoveAll(w.realPath); err != nil {
		return err
	}
	lent.Delete(w.realPath)
	if gitDir, err := w.gitDir(); err == nil {
		return w.repo.withRegistry(ctx, func() error { return safefs.RemoveAll(gitDir) })
	}
	return nil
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
