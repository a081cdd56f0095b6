package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"keel/policy"
)

// checkpoints bounds those that run at once. When hundreds of turns end together,
// their git processes would leave this one no processor to renew its lease with.
var checkpoints = semaphore.NewWeighted(int64(4 * runtime.NumCPU()))

// Checkpoint commits the folder as it stands onto the worktree's branch, and
// returns the branch's tip. With nothing new, it makes no commit.
//
// The branch only ever grows from one checkpoint to the next. Commits that the
// agent made, on it or off it, become ancestors; a merge or rebase left half
// done is ended where it stands; HEAD goes back to the branch. A stash stays a
// stash. No agent may be at work in the folder meanwhile.
func (w *Worktree) Checkpoint(ctx context.Context, message string) (policy.Commit, error) {
	if err := checkpoints.Acquire(ctx, 1); err != nil {
		return policy.Commit{}, err
	}
	defer checkpoints.Release(1)
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return policy.Commit{}, err
	}
	defer lock.Close()
	commit, err := w.commit(ctx, known, message)
	if err == nil && commit != known.Last {
		known.Last = commit
		err = w.save(known)
	}
	if err != nil {
		return policy.Commit{}, fmt.Errorf("commit the work in %s: %w", w.Path, err)
	}
	return commit, nil
}

func (w *Worktree) commit(ctx context.Context, known *record, message string) (commit policy.Commit, err error) {
	gitDir, err := w.reclaim()
	if err != nil {
		return commit, err
	}
	g := w.repo.gitIn(w.realPath, gitDir)
	adopted, err := g.adopt(ctx, gitDir, known)
	if err != nil {
		return commit, err
	}
	if err := g.stageWork(ctx, known); err != nil {
		return commit, err
	}
	tree, err := g.line(ctx, "write-tree")
	if err != nil {
		return commit, err
	}
	heads, err := w.heads(ctx, g, gitDir, known, adopted)
	if err != nil {
		return commit, err
	}
	parents, err := g.parents(ctx, known, heads)
	if err != nil {
		return commit, err
	}
	if commit = parents[0]; len(parents) > 1 || commit.Tree != tree {
		if commit, err = g.commitTree(ctx, tree, message, ids(parents)...); err != nil {
			return commit, err
		}
	}
	if tip := heads[0]; tip != commit {
		if err := w.moveBranch(ctx, g, known.Branch, tip.ID, commit.ID); err != nil {
			return commit, err
		}
	}
	return commit, g.returnToBranch(ctx, gitDir, known.Branch)
}

// heads returns the branch's tip, and then every other commit that the agent may have left off at.
func (w *Worktree) heads(ctx context.Context, g git, gitDir string, known *record, adopted []string) ([]policy.Commit, error) {
	if exists(filepath.Join(gitDir, "MERGE_HEAD")) {
		adopted = append(adopted, "MERGE_HEAD")
	}
	branch := branchPrefix + known.Branch
	// Most turns move no ref, and two files say so sooner than git.
	if len(adopted) == 0 && w.Branch() == known.Branch && w.repo.looseTip(branch) == known.Last.ID {
		return []policy.Commit{known.Last}, nil
	}
	return g.lookUp(ctx, append([]string{branch, "HEAD"}, adopted...)...)
}

// parents returns the fewest commits from which the last checkpoint and all heads can be reached.
func (g git) parents(ctx context.Context, known *record, heads []policy.Commit) ([]policy.Commit, error) {
	all := []policy.Commit{known.Last}
	for _, head := range heads {
		if head.ID != "" && !slices.Contains(all, head) {
			all = append(all, head)
		}
	}
	if len(all) == 1 {
		return all, nil
	}
	if len(known.Placed) > 0 {
		// A placed file may be a secret. Commits that add one are folded into the checkpoint, so that it is never pushed.
		args := slices.Concat([]string{"log", "--format=%H", "--no-show-signature", "--no-follow", "--no-renames", "--full-history", "--diff-filter=A", "^" + known.Last.ID},
			ids(all[1:]), []string{"--"}, known.Placed)
		if leaks, err := g.with("GIT_LITERAL_PATHSPECS=1").line(ctx, args...); err != nil || leaks != "" {
			return all[:1], err
		}
	}
	independent, err := g.line(ctx, append([]string{"merge-base", "--independent"}, ids(all)...)...)
	return slices.DeleteFunc(all, func(c policy.Commit) bool { return !strings.Contains(independent, c.ID) }), err
}

func ids(commits []policy.Commit) []string {
	list := make([]string, len(commits))
	for i, commit := range commits {
		list[i] = commit.ID
	}
	return list
}

func (w *Worktree) moveBranch(ctx context.Context, g git, branch, from, to string) error {
	args := []string{"update-ref", "-m", "keel: checkpoint", branchPrefix + branch, to, from}
	err := g.run(ctx, args...)
	// Git has waited for the lock. On this branch, only a git that was killed holds it for so long.
	if gitSaid(err, "File exists") && os.Remove(w.repo.branchLock(branch)) == nil {
		return g.run(ctx, args...)
	}
	return err
}

// Branch names the branch that the worktree is on, or is "" if it is on none.
func (w *Worktree) Branch() string {
	gitDir, err := w.gitDir()
	if err != nil {
		return ""
	}
	head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	if branch, attached := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "+branchPrefix); attached {
		return branch
	}
	return ""
}

// returnToBranch attaches HEAD to branch and forgets any operation in progress, leaving the files alone.
func (g git) returnToBranch(ctx context.Context, gitDir, branch string) error {
	for _, state := range []string{
		"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE", "SQUASH_MSG",
		"CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "sequencer",
	} {
		if err := os.RemoveAll(filepath.Join(gitDir, state)); err != nil {
			return err
		}
	}
	// Git ends these itself, since it first has to move an autostash to the stash list.
	for _, operation := range []struct{ state, command string }{
		{"MERGE_AUTOSTASH", "merge"}, {"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"}, {"rebase-merge", "rebase"},
	} {
		if exists(filepath.Join(gitDir, operation.state)) {
			if err := g.run(ctx, operation.command, "--quit"); err != nil {
				return err
			}
		}
	}
	if head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD")); string(head) == "ref: "+branchPrefix+branch+"\n" {
		return nil
	}
	return g.run(ctx, "symbolic-ref", "HEAD", branchPrefix+branch)
}
