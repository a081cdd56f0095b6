package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/workspace"
	"keel/policy"
)

// sessionEnv is the environment that a session's git commands and checks run with.
// Of its secrets they get only those of the network, such as a proxy's password.
func sessionEnv(s policy.Session) []string {
	network, _ := secretValues(s.Withheld)
	return slices.Concat(s.Env, network)
}

func (e *Engine) repoOf(ctx context.Context, s policy.Session) (*workspace.Repo, error) {
	if s.Fleet != nil {
		return e.fleetRepo(ctx, s)
	}
	return e.repos.Open(ctx, s.Project.Path, sessionEnv(s))
}

// Worktree is the path of a slot's worktree, which exists only while it is needed.
// The slot "" is the session's own branch.
func (e *Engine) Worktree(session, slot string) string {
	return e.path("worktrees", strings.TrimSuffix(session+"-"+slot, "-"))
}

// Branch names a slot's branch.
func Branch(s policy.Session, slot string) string {
	return strings.TrimSuffix(s.Branch+"--"+slot, "--")
}

// readingRoom holds the throw-away trees of a session's read-only turns.
func (e *Engine) readingRoom(session string, parts ...string) string {
	return filepath.Join(e.path("worktrees", session+".read"), filepath.Join(parts...))
}

// Slots lists the slots of a session that have a worktree.
func (e *Engine) Slots(session string) (slots []string) {
	entries, _ := os.ReadDir(e.path("worktrees")) // With no such folder there are none.
	for _, entry := range entries {
		if slot, ours := strings.CutPrefix(entry.Name()+"-", session+"-"); ours && entry.IsDir() {
			slots = append(slots, strings.TrimSuffix(slot, "-"))
		}
	}
	return slots
}

// commitMessage says what was done, in the agent's words where it declared any.
func commitMessage(s policy.Session, summary string) string {
	summary = policy.Clip(policy.Visible(summary), 4000)
	subject := policy.Headline(cmp.Or(summary, "Work in progress: "+s.Goal), 72)
	if body := strings.TrimSpace(strings.TrimPrefix(summary, subject)); body != "" {
		subject += "\n\n" + body
	}
	return fmt.Sprintf("%s\n\nKeel-Session: %s\n", subject, s.ID)
}

// tidy commits whatever a dead worker left uncommitted, and removes the worktrees
// so that the user can check the branch out. A worktree that it cannot vouch for stays.
func (e *Engine) tidy(ctx context.Context, s policy.Session) policy.Event {
	ctx = context.WithoutCancel(ctx)
	event := policy.Event{Kind: policy.Tidied}
	e.clearSpares(s.ID)
	e.releasing.Lock()
	defer e.releasing.Unlock()
	var notes []string
	if err := os.RemoveAll(e.readingRoom(s.ID)); err != nil {
		notes = append(notes, err.Error())
	}
	if !s.Changes() {
		return event
	}
	repo, repoErr := e.repoOf(ctx, s)
	for _, slot := range e.Slots(s.ID) {
		head, err := policy.Commit{}, repoErr
		if err == nil {
			head, err = e.release(ctx, repo, s, slot)
		}
		if slot == "" {
			event.Head = head
		}
		if err != nil {
			notes = append(notes, fmt.Sprintf("The worktree %s is kept: %v", e.Worktree(s.ID, slot), err))
		}
	}
	if repoErr == nil && event.Head.ID == "" {
		var err error
		if event.Head, err = settleBranch(ctx, repo, s); err != nil {
			aside := Branch(s, fmt.Sprintf("%.12s", s.Head.ID))
			// A branch that only the user's uncommitted edits hold back catches up at delivery.
			_, heldBack := errors.AsType[*workspace.OverwriteError](err)
			event.Stranded = !heldBack
			notes = append(notes, fmt.Sprintf("The work could not be put on %s, so merge it there from %s: %v", s.Branch, aside, errors.Join(err, repo.Advance(ctx, aside, s.Head.ID))))
		}
	}
	if repoErr == nil && event.Head.ID != "" {
		var err error
		if event.Files, err = repo.ChangedFiles(ctx, s.Head, event.Head); err != nil {
			notes, event.Stranded = append(notes, err.Error()), true
		}
	}
	if repoErr == nil && !event.Stranded {
		e.settle(ctx, repo, s, event.Head)
	}
	event.Text = strings.Join(notes, "\n")
	return event
}

// settleBranch puts the session's head on its branch, beside any commit that was made there meanwhile, and returns the tip.
func settleBranch(ctx context.Context, repo *workspace.Repo, s policy.Session) (policy.Commit, error) {
	moved := repo.Advance(ctx, s.Branch, s.Head.ID)
	if moved != nil && !errors.Is(moved, workspace.ErrMoved) {
		return policy.Commit{}, moved
	}
	tip, err := repo.BranchTip(ctx, s.Branch)
	if err != nil || moved == nil || !s.Rules.Judged() {
		return tip, err
	}
	merged, err := repo.Merge(ctx, s.Head.ID, tip.ID, commitMessage(s, "Merge the session's work"))
	if err == nil && len(merged.Conflicts) > 0 {
		err = fmt.Errorf("it conflicts with commits made there, in %s", policy.List(merged.Conflicts, 10))
	}
	if err == nil {
		err = repo.Advance(ctx, s.Branch, merged.Joined.ID)
	}
	if err != nil {
		return policy.Commit{}, err
	}
	return merged.Joined, nil
}

// release commits a slot's edits to its branch, and removes its worktree.
func (e *Engine) release(ctx context.Context, repo *workspace.Repo, s policy.Session, slot string) (policy.Commit, error) {
	worktree, head, err := e.commitSlot(ctx, repo, s, slot)
	if err == nil && slot == "" {
		head, err = withRecords(ctx, repo, s, head)
	}
	if err != nil {
		return head, err
	}
	return head, e.removeCommitted(ctx, s, worktree)
}

func (e *Engine) commitSlot(ctx context.Context, repo *workspace.Repo, s policy.Session, slot string) (*workspace.Worktree, policy.Commit, error) {
	worktree, err := repo.Checkout(ctx, e.Worktree(s.ID, slot), Branch(s, slot), s.Head.ID)
	if err != nil {
		return nil, policy.Commit{}, err
	}
	head, err := worktree.Checkpoint(ctx, commitMessage(s, ""))
	return worktree, head, err
}

// removeCommitted removes a worktree whose edits are on its branch. It first moves out what no commit holds.
func (e *Engine) removeCommitted(ctx context.Context, s policy.Session, worktree *workspace.Worktree) error {
	aside := e.path("sessions", s.ID, "ignored", newID())
	moved, err := worktree.SetAside(ctx, aside)
	if len(moved) > 0 {
		text := fmt.Sprintf("Files that git ignores are on no branch, and were moved to %s: %s.", aside, policy.List(moved, 5))
		_, noteErr := e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Text: text, Warns: true})
		err = errors.Join(err, noteErr)
	}
	if err != nil {
		return err
	}
	return worktree.Release(ctx)
}

// removeWorktrees removes what tidying had to keep. It gives up unsaved work only if discard is set.
func (e *Engine) removeWorktrees(ctx context.Context, s policy.Session, discard bool) error {
	var errs []error
	for _, slot := range e.Slots(s.ID) {
		path := e.Worktree(s.ID, slot)
		switch repo, err := e.repoOf(ctx, s); {
		case discard && errors.Is(err, workspace.ErrNotRepository):
			errs = append(errs, os.RemoveAll(path))
		case err != nil:
			errs = append(errs, fmt.Errorf("git cannot tell what %s holds: %w", path, err))
		case discard:
			errs = append(errs, repo.Worktree(path).Discard(ctx))
		default:
			errs = append(errs, repo.Worktree(path).Release(ctx))
		}
	}
	return errors.Join(errs...)
}
