package engine

import (
	"cmp"
	"context"
	"os"
	"strconv"

	"keel/engine/check"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

func (e *Engine) checker(repo *workspace.Repo, s policy.Session, task store.Task) *check.Runner {
	return &check.Runner{Repo: repo, Builtin: e.previews, Index: e.indexes.For(repo), Dir: e.path("scratch"), Setup: s.Project.Setup, Timeout: s.Limits.CheckTimeout, Tag: tag(task), Confine: e.confinementOf(s), Runs: e.runsOf(repo)}
}

// baseOf is the commit that a node's work is set against.
func baseOf(s policy.Session, node *policy.Node) policy.Commit {
	if node.Spec != nil {
		return cmp.Or(node.Start, s.Head)
	}
	return s.Base
}

// prove runs a node's checks on its tree, or for the verification the session's.
func (e *Engine) prove(ctx context.Context, s policy.Session, node *policy.Node, task store.Task) policy.Event {
	event, base := policy.Event{Kind: policy.Proved}, baseOf(s, node)
	repo, err := e.repoOf(ctx, s)
	if err == nil && node.Kind == policy.Verification {
		event, err = e.verify(ctx, repo, s, func(head policy.Commit) (*policy.Proof, error) {
			return e.runChecks(ctx, repo, s, node, task, base, head)
		})
		return orLost(ctx, event, err)
	}
	if err == nil && node.Slot != "" {
		event.Files, err = repo.ChangedFiles(ctx, base, node.Head)
	}
	if err == nil {
		event.Proof, err = e.runChecks(ctx, repo, s, node, task, base, s.Subject(node))
	}
	return orLost(ctx, event, err)
}

func (e *Engine) runChecks(ctx context.Context, repo *workspace.Repo, s policy.Session, node *policy.Node, task store.Task, base, head policy.Commit) (*policy.Proof, error) {
	if leaked, err := e.leaked(ctx, repo, s, base, head); leaked != nil || err != nil {
		return leaked, err
	}
	checks := s.ChecksOf(node)
	if len(checks) == 0 {
		return &policy.Proof{Tree: head.Tree}, nil
	}
	prove := e.checker(repo, s, task).Prove
	if s.Upgrade != nil {
		prove = func(ctx context.Context, req check.Request) (policy.Proof, error) {
			return e.proveUpgrade(ctx, s, task, req)
		}
	}
	proof, err := prove(ctx, check.Request{
		Base: base, Head: head, Checks: checks, Reproduce: node.Kind == policy.Verification && s.Workflow.Kind != policy.App, Interim: node.Kind != policy.Verification,
		LogDir: e.path("sessions", s.ID, "logs", strconv.Itoa(task.Run)),
	})
	return &proof, err
}

// orLost replaces the event of a run that keel or git could not finish, which no turn could repair.
func orLost(ctx context.Context, event policy.Event, err error) policy.Event {
	switch {
	case err == nil:
		return event
	case ctx.Err() != nil:
		return policy.Event{Kind: policy.Lost}
	}
	return policy.Event{Kind: policy.Lost, Stranded: true, Text: "The work could not be checked: " + err.Error() + "."}
}

// OpenLog opens a check's log, named by its run and its file.
func (e *Engine) OpenLog(ctx context.Context, session, name string) (*os.File, error) {
	if err := e.fetchFiles(ctx, session, "logs/"+name); err != nil {
		return nil, err
	}
	return os.OpenInRoot(e.path("sessions", session, "logs"), name)
}
