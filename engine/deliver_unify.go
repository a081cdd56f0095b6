package engine

import (
	"context"
	"fmt"
	"path/filepath"

	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

// Unification is what unifying a session would do.
type Unification struct {
	Target string
	// Incoming are the target's commits that the branch lacks, and Conflicts the files in which they clash with it.
	Incoming, Conflicts []string
	// Deletes are the session's worktrees, and what they hold beside the branch's files.
	Deletes []string

	onto   policy.Commit
	joined policy.Commit
}

// Token stands for exactly these deletions.
func (u Unification) Token() string { return digest(u.Deletes) }

// unify lists, merges or moves, whichever is due. Only the last is a delivery.
func (e *Engine) unify(ctx context.Context, by policy.Actor, repo *workspace.Repo, d Delivered, h Handover) (_ Delivered, err error) {
	s := d.Session
	u, err := e.unification(ctx, repo, s, h.Target)
	if err != nil {
		return d, err
	}
	// A repair may remove a worktree between two calls. With nothing left to delete, the earlier token holds.
	if h.Confirm == "" || h.Confirm != u.Token() && len(u.Deletes) > 0 {
		d.Unification = &u
		return d, nil
	}
	if len(u.Incoming) > 0 {
		d.Session, err = e.bringIn(ctx, by, repo, s, u)
		if err != nil || !d.Session.State().Ended() {
			return d, err
		}
	}
	if err := e.removeWorktrees(ctx, s, false); err != nil {
		return d, err
	}
	if err := repo.Switch(ctx, s.Branch); err != nil {
		return d, err
	}
	return e.delivered(ctx, by, d, policy.Delivery{As: AsUnify, Commit: d.Session.Head.ID, Where: repo.Root})
}

// unification changes nothing, and refuses whatever would lose work.
func (e *Engine) unification(ctx context.Context, repo *workspace.Repo, s policy.Session, target string) (u Unification, err error) {
	u = Unification{Target: target, joined: s.Head}
	if u.onto, err = repo.BranchTip(ctx, target); err != nil {
		return u, err
	}
	if u.Incoming, err = repo.Incoming(ctx, s.Head.ID, u.onto.ID); err != nil {
		return u, err
	}
	if len(u.Incoming) > 0 {
		merged, err := repo.Merge(ctx, u.onto.ID, s.Head.ID, fmt.Sprintf("Merge %s into %s\n\nKeel-Session: %s", target, s.Branch, s.ID))
		if err != nil {
			return u, err
		}
		if u.joined, u.Conflicts = merged.Joined, merged.Conflicts; len(u.Conflicts) == 0 && u.joined.Tree == u.onto.Tree {
			return u, fmt.Errorf("%s already holds all the work of session %s, so there is nothing to unify", target, s.ID)
		}
	}
	holder, err := repo.CheckoutOf(ctx, s.Branch)
	if err != nil {
		return u, err
	}
	for _, slot := range e.Slots(s.ID) {
		worktree := repo.Worktree(e.Worktree(s.ID, slot))
		deletes, err := deletions(ctx, worktree)
		if err != nil {
			return u, err
		}
		if worktree.Is(holder) {
			holder = ""
		}
		u.Deletes = append(u.Deletes, deletes...)
	}
	// A repair needs the branch in a worktree, and an unproven merge does not belong in the user's files.
	if holder != "" && (holder != repo.Root || len(u.Incoming) > 0) {
		return u, fmt.Errorf("the branch %s is checked out in %s: switch that to another branch first", s.Branch, holder)
	}
	return u, repo.CanSwitch(ctx, u.joined.ID)
}

func deletions(ctx context.Context, worktree *workspace.Worktree) ([]string, error) {
	if unsaved, err := worktree.Unsaved(ctx); err != nil {
		return nil, err
	} else if !unsaved.Empty() {
		return nil, &workspace.UnsavedError{Path: worktree.Path, Unsaved: unsaved}
	}
	untracked, err := worktree.Untracked(ctx)
	paths := []string{worktree.Path}
	for _, name := range untracked {
		paths = append(paths, filepath.Join(worktree.Path, name))
	}
	return paths, err
}

// bringIn puts the merge on the branch within the event's transaction, so that no job sees one without the other.
func (e *Engine) bringIn(ctx context.Context, by policy.Actor, repo *workspace.Repo, s policy.Session, u Unification) (policy.Session, error) {
	files, err := repo.ChangedFiles(ctx, s.Head, u.joined)
	if err != nil {
		return s, err
	}
	event := policy.Event{
		Kind: policy.Moved, By: by, Head: u.joined, Files: files, Merge: &policy.Merger{Onto: u.onto, Joined: u.joined, Conflicts: u.Conflicts},
		Text: fmt.Sprintf("%s was merged into the branch, which was at %.12s.", u.Target, s.Head.ID),
	}
	return e.command(context.WithoutCancel(ctx), store.Call{}, func(c *change) error {
		if err := c.load(ctx, s.ID); err != nil {
			return err
		} else if c.session.Head != s.Head || !c.session.State().Ended() {
			return fmt.Errorf("session %s has moved on: call wait, then deliver again", s.ID)
		}
		if err := e.adopt(ctx, c); err != nil {
			return err
		}
		if err := c.step(ctx, event); err != nil {
			return err
		}
		return repo.Advance(ctx, s.Branch, u.joined.ID)
	})
}
