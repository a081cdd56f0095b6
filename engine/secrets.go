package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"keel/config"
	"keel/config/scrub"
	"keel/engine/extend"
	"keel/engine/workspace"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/turn/process"
)

// hideEnvironment hides the credentials that any keel may have been started with.
func hideEnvironment(environ []string) {
	names := slices.Concat(process.Withheld(environ), github.TokenVariables(), []string{vercelToken})
	for _, entry := range environ {
		variable, value, _ := strings.Cut(entry, "=")
		if name, ours := strings.CutPrefix(variable, config.SecretPrefix); ours {
			scrub.Hide(name, strings.TrimSpace(value))
		}
	}
	process.Hide(environ, names)
}

// Conceal has every secret that this process knows of hidden from now on, whoever has set it since the last call.
// It opens the store only if that may hold one.
func (e *Engine) Conceal(ctx context.Context) error {
	e.hiding.Do(func() { hideEnvironment(e.environ()) })
	if !extend.Used(e.Config) {
		return nil
	} else if err := e.Ready(ctx); err != nil {
		return err
	}
	return e.Vault.Conceal(ctx)
}

// concealFor also hides a session's API keys. Without an error, a search for secrets is complete.
func (e *Engine) concealFor(ctx context.Context, s policy.Session) error {
	process.Hide(e.environ(), slices.Concat(s.Secrets, s.Withheld))
	e.hiding.Do(func() { hideEnvironment(e.environ()) })
	return e.Vault.Conceal(ctx)
}

// conceal goes on without a value that this process cannot read, since it cannot hand that out either.
func (e *Engine) conceal(ctx context.Context, s policy.Session) {
	if err := e.concealFor(ctx, s); err != nil {
		slog.Debug("a secret cannot be hidden", "error", err)
	}
}

// Discreetly runs a call, and takes the secrets out of its answer.
func Discreetly[Out any](ctx context.Context, e *Engine, call func() (Out, error)) (Out, error) {
	if err := e.Conceal(ctx); err != nil {
		slog.Debug("a secret cannot be hidden", "error", err)
	}
	out, err := call()
	scrub.Value(&out)
	return out, scrub.Error(err)
}

// checkpoint commits a turn's edits, and rids the branch of any secret that its files no longer hold. leak says which they do.
func (e *Engine) checkpoint(ctx context.Context, s policy.Session, node *policy.Node, worktree *workspace.Worktree, summary string) (head policy.Commit, leak string, err error) {
	message := commitMessage(s, scrub.Text(summary))
	if head, err = worktree.Checkpoint(ctx, message); err != nil {
		return head, "", err
	}
	if head, err = worktree.Purge(ctx, baseOf(s, node).ID, head, message); errors.Is(err, workspace.ErrHoldsSecret) {
		leak = err.Error()
	} else if err != nil {
		slog.Warn("a secret may stay in a branch, which is then not delivered", "session", s.ID, "error", err)
	}
	return head, leak, nil
}

// leaked returns the proof against work whose commits hold a secret, or nil.
func (e *Engine) leaked(ctx context.Context, repo *workspace.Repo, s policy.Session, base, head policy.Commit) (*policy.Proof, error) {
	if err := e.concealFor(ctx, s); err != nil {
		return nil, err
	}
	err := repo.Clean(ctx, base.ID, head.ID)
	if errors.Is(err, workspace.ErrHoldsSecret) {
		return policy.Leaked(head.Tree, "T"+err.Error()[1:]), nil
	}
	return nil, err
}

// deliverable refuses a session's work if any of its commits holds a secret.
func (e *Engine) deliverable(ctx context.Context, s policy.Session) error {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return err
	} else if err := e.concealFor(ctx, s); err != nil {
		return fmt.Errorf("the work cannot be searched for secrets, so it is not delivered: %w", err)
	}
	err = repo.Clean(ctx, s.Base.ID, s.Head.ID)
	holds := errors.Is(err, workspace.ErrHoldsSecret)
	// Without the session's own keys, this process has not searched for them.
	if held, _ := secretValues(s.Secrets); err == nil && s.Taint.Commit != "" && digest(held) != s.Account && repo.Contains(ctx, s.Head.ID, s.Taint.Commit) {
		err, holds = errors.New(s.Taint.Leak), true
	}
	if holds {
		return fmt.Errorf("%w. It is not delivered, and stays on %s. Use send_message to have the agent take the value out of the files: keel then takes it out of the history", err, s.Branch)
	}
	return err
}
