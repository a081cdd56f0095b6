package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"keel/config/safefs"
	"keel/policy"
)

// Stock is the files of a commit, written out for a worktree that is not yet needed. No branch or list of git's knows of it.
type Stock struct {
	dir, tree string
}

// Stock writes a commit's files to a new folder, which has to be on the worktree's file system. The caller removes that folder.
func (r *Repo) Stock(ctx context.Context, dir string, commit policy.Commit) (*Stock, error) {
	s := &Stock{canonical(dir), commit.Tree}
	if err := os.MkdirAll(s.files(), 0o777); err != nil {
		return nil, err
	}
	// The repository's own git folder, since an includeIf may set line ends and filters by where that lies.
	if err := r.gitIn(s.files(), r.CommonDir).with("GIT_INDEX_FILE="+s.index()).run(ctx, "read-tree", "--reset", "-u", commit.ID); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Stock) files() string { return filepath.Join(s.dir, "files") }
func (s *Stock) index() string { return filepath.Join(s.dir, "index") }

// moveInto puts the files in the place of an empty worktree of that tree. Where it cannot, git writes them anew.
func (s *Stock) moveInto(path, gitDir, tree string) error {
	if s == nil || s.tree != tree {
		return nil
	}
	if err := safefs.RemoveAll(path); err != nil {
		return err
	}
	if os.Rename(s.files(), path) != nil {
		return errors.Join(os.Mkdir(path, 0o777), link(path, gitDir))
	}
	index := filepath.Join(gitDir, "index")
	// Nobody has touched the files, so git need not read again those that are as young as their index.
	return errors.Join(link(path, gitDir), copyIndex(s.index(), index), os.Chtimes(index, time.Time{}, time.Now()))
}

// Standing is the worktree's commit, branch and changed files, in a form that is only for comparing. It changes nothing.
func (w *Worktree) Standing(ctx context.Context) (string, error) {
	gitDir, err := w.gitDir()
	if err != nil {
		return "", err
	}
	return w.repo.gitIn(w.realPath, gitDir).line(ctx, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal", "--ignore-submodules=dirty")
}

// LoanDir is the folder that [Worktree.Lend] returns.
func (w *Worktree) LoanDir() (string, error) {
	gitDir, err := w.gitDir()
	return filepath.Join(gitDir, agentRepo), err
}
