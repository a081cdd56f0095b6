package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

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
	return workspace.Open(ctx, s.Project.Path, sessionEnv(s))
}

// checkout returns the session's worktree, making or repairing it as needed.
func (e *Engine) checkout(ctx context.Context, s policy.Session) (*workspace.Repo, *workspace.Worktree, error) {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	worktree, err := repo.Checkout(ctx, e.Worktree(s.ID), s.Branch, s.Head.ID)
	return repo, worktree, err
}

// commitMessage says what a turn did, in the agent's words where it declared any.
func commitMessage(s policy.Session, outcome *policy.Outcome) string {
	summary := ""
	if outcome != nil {
		summary = policy.Clip(policy.Visible(outcome.Summary), 4000)
	}
	subject := policy.Headline(cmp.Or(summary, "Work in progress: "+s.Goal), 72)
	if subject != summary && summary != "" {
		subject += "\n\n" + summary
	}
	return fmt.Sprintf("%s\n\nKeel-Session: %s\n", subject, s.ID)
}

// tidy commits whatever a dead worker left uncommitted, and removes the worktree
// so that the user can check the branch out. A worktree that it cannot vouch for stays.
func (e *Engine) tidy(ctx context.Context, s policy.Session) policy.Event {
	ctx = context.WithoutCancel(ctx)
	event := policy.Event{Kind: policy.Tidied}
	if _, err := os.Stat(e.Worktree(s.ID)); err != nil || s.Branch == "" {
		return event
	}
	repo, worktree, err := e.checkout(ctx, s)
	if err == nil {
		event.Head, err = worktree.Checkpoint(ctx, commitMessage(s, nil))
	}
	if err == nil {
		err = worktree.Release(ctx)
	}
	if err == nil && s.Workflow.Kind == policy.Talk && event.Head == s.Base {
		err = repo.DeleteBranch(ctx, s.Branch, s.Base.ID)
	}
	if err != nil {
		event.Text = fmt.Sprintf("The worktree %s is kept: %v", e.Worktree(s.ID), err)
	}
	return event
}
