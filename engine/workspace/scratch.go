package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"keel/config/safefs"
)

// Scratch is a throw-away tree. Git works inside it, and `git worktree list` does not show it.
type Scratch struct {
	Path string
	// GitDir holds its index and HEAD. It is made anew for each user.
	GitDir string

	lock *flock.Flock
}

// Close gives the tree back to the pool.
func (s *Scratch) Close() error { return s.lock.Close() }

// Scratch returns a tree that holds exactly commit, and is the caller's alone until it is closed.
// Trees are reused from poolDir, which repositories may share, so that their paths and the times of unchanged files stay the same.
// Of the files that the commit does not hold, only those that match a keep pattern (as in .gitignore) survive.
func (r *Repo) Scratch(ctx context.Context, poolDir, commit string, keep ...string) (*Scratch, error) {
	resolved, err := r.Resolve(ctx, commit)
	if err != nil {
		return nil, err
	}
	slot, lock, err := freeSlot(filepath.Join(canonical(poolDir), digest(r.Root)))
	if err != nil {
		return nil, err
	}
	// Some tools take a project's name from its folder.
	tree := filepath.Join(slot, "tree", filepath.Base(r.Root))
	err = r.resetScratch(ctx, slot, tree, resolved.ID, keep)
	if err != nil && ctx.Err() == nil {
		// Start afresh where a check left folders that git cannot delete, or where
		// the index is locked: the git of a killed keel may still be writing there.
		if err = safefs.RemoveAll(slot); err == nil {
			err = r.resetScratch(ctx, slot, tree, resolved.ID, keep)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("check out %s in %s: %w", commit, tree, err), lock.Close())
	}
	return &Scratch{Path: tree, GitDir: filepath.Join(slot, "git"), lock: lock}, nil
}

// freeSlot locks the first folder of the pool that nobody uses, whose caches are the warmest.
func freeSlot(pool string) (string, *flock.Flock, error) {
	if err := os.MkdirAll(pool, 0o700); err != nil {
		return "", nil, err
	}
	for i := 0; ; i++ {
		slot := filepath.Join(pool, strconv.Itoa(i))
		lock := flock.New(slot + ".lock")
		if locked, err := lock.TryLock(); locked || err != nil {
			return slot, lock, err
		}
	}
}

func (r *Repo) resetScratch(ctx context.Context, slot, tree, commit string, keep []string) error {
	// Keel's index lies apart from the one that checks see, so that nothing they do to theirs hides a changed file.
	gitDir, index := filepath.Join(slot, "git"), filepath.Join(slot, "index")
	if err := errors.Join(safefs.RemoveAll(gitDir), os.MkdirAll(tree, 0o777)); err != nil {
		return err
	}
	if err := r.writeGitDir(ctx, gitDir, tree, commit); err != nil {
		return err
	}
	g := r.gitIn(tree, gitDir).with("GIT_INDEX_FILE=" + index)
	if err := g.run(ctx, "read-tree", "--reset", "-u", commit); err != nil {
		return err
	}
	if err := g.clean(ctx, commit, keep); err != nil {
		return err
	}
	if err := r.fillSubmodules(ctx, g, r.Root); err != nil {
		return err
	}
	return copyIndex(index, filepath.Join(gitDir, "index"))
}

// clean removes what commit does not hold, apart from the keep patterns.
func (g git) clean(ctx context.Context, commit string, keep []string) error {
	// `git clean` never looks at a .git inside a tracked folder.
	folders, err := g.records(ctx, "ls-tree", "-r", "-d", "-z", "--name-only", commit)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := safefs.RemoveAll(filepath.Join(g.dir, folder, ".git")); err != nil {
			return err
		}
	}
	args := []string{"clean", "-ffdxq"}
	for _, pattern := range keep {
		args = append(args, "--exclude="+pattern)
	}
	return g.run(ctx, args...)
}

// writeGitDir lays out a linked worktree's git folder, as gitrepository-layout(5) describes it, outside the user's repository.
func (r *Repo) writeGitDir(ctx context.Context, gitDir, tree, commit string) error {
	if err := os.Mkdir(gitDir, 0o777); err != nil {
		return err
	}
	write := func(name, line string) error {
		return os.WriteFile(filepath.Join(gitDir, name), []byte(line+"\n"), 0o666)
	}
	err := errors.Join(write("commondir", r.CommonDir), write("gitdir", filepath.Join(tree, ".git")), write("HEAD", commit), link(tree, gitDir))
	if err != nil || !exists(filepath.Join(r.CommonDir, "reftable")) {
		return err
	}
	if err := os.Mkdir(filepath.Join(gitDir, "reftable"), 0o777); err != nil {
		return err
	}
	return r.gitIn(tree, gitDir).run(ctx, "update-ref", "--no-deref", "HEAD", commit)
}
