package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

// merge puts a node's work on the session's head and proves the merged tree. It moves no branch:
// whether the result counts is for policy. proving is told of a tree that has to be checked anew.
func (e *Engine) merge(ctx context.Context, s policy.Session, node *policy.Node, task store.Task, proving func(policy.Commit)) policy.Event {
	event := policy.Event{Kind: policy.Merged}
	err := func() error {
		repo, err := e.repoOf(ctx, s)
		if err != nil {
			return err
		}
		merged, err := repo.Merge(ctx, s.Head.ID, node.Head.ID, commitMessage(s, node.Title()+"\n\n"+node.Output))
		event.Head, event.Merge = merged.Squashed, &policy.Merger{Onto: s.Head, Joined: merged.Joined, Conflicts: merged.Conflicts}
		if err != nil || len(merged.Conflicts) > 0 {
			return err
		}
		// Which files changed matters only to verdicts.
		if slices.ContainsFunc(s.Nodes, func(n *policy.Node) bool { return len(n.Seals) > 0 || n.Landings > 0 && n.State != policy.NodeDone }) {
			if event.Files, err = repo.ChangedFiles(ctx, s.Head, event.Head); err != nil {
				return err
			}
			if event.Merge.Altered, err = repo.ChangedFiles(ctx, node.Head, event.Head); err != nil {
				return err
			}
		}
		if event.Proof = node.Proof; node.Proof.Tree != event.Head.Tree {
			proving(event.Head)
			event.Proof, err = e.runChecks(ctx, repo, s, node, task, s.Head, event.Head)
		}
		return err
	}()
	return orLost(ctx, event, err)
}

// afterMerge moves the session's branch to a merge that landed, and only then removes the node's own branch.
// What it leaves undone, tidying does.
func (e *Engine) afterMerge(ctx context.Context, session string, merged *policy.Node) {
	s, err := e.Session(ctx, session)
	if err != nil || s.Node(merged.ID).Landings == merged.Landings {
		return
	}
	e.releasing.Lock()
	defer e.releasing.Unlock()
	repo, err := e.repoOf(ctx, s)
	if err == nil {
		err = repo.Advance(ctx, s.Branch, s.Head.ID)
	}
	if err == nil {
		err = repo.Worktree(e.Worktree(s.ID, merged.Slot)).Release(ctx)
	}
	if err == nil || errors.Is(err, workspace.ErrNoWorktree) {
		err = repo.DeleteBranch(ctx, Branch(s, merged.Slot), merged.Head.ID)
	}
	if err != nil {
		slog.Warn("a merged node's branch stays", "session", session, "node", merged.ID, "error", err)
	}
}
