package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keel/policy"
)

// FastForward moves the branch target to commit, and with it the checkout that is on that branch, if any.
// It changes nothing and returns [ErrMoved] when target has commits of its own, or an
// [OverwriteError] when uncommitted or ignored files are in the way. A target that holds commit already is left as it is.
func (r *Repo) FastForward(ctx context.Context, target, commit string) error {
	commits, err := r.git().lookUp(ctx, branchPrefix+target, commit)
	if err != nil {
		return err
	}
	switch {
	case commits[0].ID == "":
		return r.unknownRef(branchPrefix + target)
	case commits[1].ID == "":
		return r.unknownRef(commit)
	}
	return r.fastForward(ctx, target, commits[0].ID, commits[1])
}

// Advance is [Repo.FastForward] that creates a missing branch at commit.
func (r *Repo) Advance(ctx context.Context, branch, commit string) error {
	commits, err := r.git().lookUp(ctx, branchPrefix+branch, commit)
	switch {
	case err != nil:
		return err
	case commits[1].ID == "":
		return r.unknownRef(commit)
	case commits[0].ID == "":
		return r.git().run(ctx, "update-ref", "-m", "keel: create", branchPrefix+branch, commits[1].ID, "")
	}
	return r.fastForward(ctx, branch, commits[0].ID, commits[1])
}

func (r *Repo) fastForward(ctx context.Context, branch, from string, to policy.Commit) error {
	if from == to.ID {
		return nil
	}
	shared, err := r.git().line(ctx, "merge-base", from, to.ID)
	switch {
	case err != nil && !exitedWith(err, 1):
		return err
	case shared == to.ID:
		return nil
	case shared != from:
		return fmt.Errorf("%w: %s has commits that the change lacks", ErrMoved, branch)
	}
	checkout, err := r.CheckoutOf(ctx, branch)
	if err != nil {
		return err
	}
	if checkout == "" || vacant(checkout) {
		return r.git().run(ctx, "update-ref", "-m", "keel: fast-forward", branchPrefix+branch, to.ID, from)
	}
	if w := r.Worktree(checkout); exists(w.recordPath()) {
		return w.fastForward(ctx, from, to)
	}
	return newGit(checkout, r.Env).fastForward(ctx, from, to.ID)
}

// fastForward moves a worktree of keel's own, so that its next checkpoint builds on the commit.
func (w *Worktree) fastForward(ctx context.Context, from string, to policy.Commit) error {
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	gitDir, err := w.reclaim()
	if err != nil {
		return err
	}
	g := w.repo.gitIn(w.realPath, gitDir)
	// Submodules are filled anew, or the next checkpoint would move their links back.
	var unsaved Unsaved
	if err := w.repo.unsavedInSubmodules(ctx, g, "", &unsaved); err != nil {
		return err
	}
	if !unsaved.Empty() {
		return &UnsavedError{Path: w.Path, Unsaved: unsaved}
	}
	if err := g.fastForward(ctx, from, to.ID); err != nil {
		return err
	}
	known.Last = to
	return errors.Join(w.save(known), w.repo.fillSubmodules(context.WithoutCancel(ctx), g, w.repo.Root))
}

// fastForward moves the branch that is checked out, with its files.
func (g git) fastForward(ctx context.Context, from, to string) error {
	if err := g.refuseOverwrite(ctx, from, to); err != nil {
		return err
	}
	return g.moveFiles(ctx, "merge", "--quiet", "--ff-only", "--no-squash", "--commit",
		"--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", to)
}

// moveFiles runs a command that takes a checkout to another commit.
func (g git) moveFiles(ctx context.Context, args ...string) error {
	// Once begun it must finish, or the user's checkout is left between two commits.
	err := g.run(context.WithoutCancel(ctx), args...)
	if gitSaid(err, "would be overwritten", "would be removed", "would lose untracked") {
		return &OverwriteError{Checkout: g.dir, Files: indentedLines(err.Error())}
	}
	return err
}

// indentedLines picks the file names out of one of git's refusals.
func indentedLines(message string) []string {
	var names []string
	for line := range strings.SplitSeq(message, "\n") {
		if name, ok := strings.CutPrefix(line, "\t"); ok {
			names = append(names, name)
		}
	}
	return names
}

// refuseOverwrite names the files that are in the way. Git checks again as it merges, but would bring back a file that the user deleted.
func (g git) refuseOverwrite(ctx context.Context, from, to string) error {
	uncommitted, err := g.uncommitted(ctx)
	if err != nil {
		return err
	}
	fields, err := g.records(ctx, diffTree(from, to, "-z", "--name-status")...)
	if err != nil {
		return err
	}
	dirty := map[string]bool{}
	for _, path := range uncommitted {
		dirty[path] = true
	}
	var inTheWay []string
	for i := 0; i < len(fields); i += 2 {
		status, path := fields[i], fields[i+1]
		info, err := os.Lstat(filepath.Join(g.dir, path))
		if dirty[path] || status == "A" && err == nil && !info.IsDir() {
			inTheWay = append(inTheWay, path)
		}
	}
	if len(inTheWay) > 0 {
		return &OverwriteError{Checkout: g.dir, Files: inTheWay}
	}
	return nil
}

// DeleteBranch deletes branch if it is still at commit, and else returns [ErrMoved].
// A branch that is checked out stays. One that is gone already is no error.
func (r *Repo) DeleteBranch(ctx context.Context, branch, commit string) error {
	commits, err := r.git().lookUp(ctx, branchPrefix+branch, commit)
	if err != nil || commits[0].ID == "" {
		return err
	}
	if commits[0] != commits[1] {
		return fmt.Errorf("%w: kept %s, which is no longer at %s", ErrMoved, branch, commit)
	}
	checkout, err := r.CheckoutOf(ctx, branch)
	if err != nil {
		return err
	}
	if checkout != "" {
		return fmt.Errorf("kept the branch %s, which is checked out in %s: release or switch that checkout first", branch, checkout)
	}
	return r.git().run(ctx, "update-ref", "-d", branchPrefix+branch, commits[0].ID)
}

// CheckoutOf returns the folder in which branch is checked out, or "". It fails for a branch that is being rebased.
func (r *Repo) CheckoutOf(ctx context.Context, branch string) (string, error) {
	if r.rebasing(branch) {
		return "", fmt.Errorf("the branch %s is being rebased: finish or abort that rebase first", branch)
	}
	var lines []string
	err := r.withRegistry(ctx, func() (err error) {
		lines, err = r.git().records(ctx, "worktree", "list", "--porcelain", "-z")
		return err
	})
	var folder string
	for _, line := range lines {
		if path, ok := strings.CutPrefix(line, "worktree "); ok {
			folder = path
		}
		// Git names the main checkout by its git folder where the two lie apart, as in a submodule.
		if folder == r.GitDir {
			folder = r.Root
		}
		if line == "branch "+branchPrefix+branch {
			return folder, nil
		}
	}
	return "", err
}

func (r *Repo) rebasing(branch string) bool {
	gitDirs := []string{r.CommonDir}
	linked, _ := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	for _, entry := range linked {
		gitDirs = append(gitDirs, filepath.Join(r.CommonDir, "worktrees", entry.Name()))
	}
	for _, gitDir := range gitDirs {
		for _, state := range []string{"rebase-merge", "rebase-apply"} {
			if name, _ := os.ReadFile(filepath.Join(gitDir, state, "head-name")); strings.TrimSpace(string(name)) == branchPrefix+branch {
				return true
			}
		}
	}
	return false
}
