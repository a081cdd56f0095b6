package engine

import (
	"context"
	"os"
	"strconv"

	"keel/engine/check"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

func (e *Engine) checker(repo *workspace.Repo, s policy.Session, task store.Task) *check.Runner {
	return &check.Runner{Repo: repo, Index: e.indexes.For(repo), Dir: e.path("scratch"), Setup: s.Project.Setup, Timeout: s.Limits.CheckTimeout, Tag: tag(task)}
}

// prove runs the session's checks on its head commit.
func (e *Engine) prove(ctx context.Context, s policy.Session, task store.Task) policy.Event {
	var proof policy.Proof
	repo, err := e.repoOf(ctx, s)
	if err == nil {
		proof, err = e.checker(repo, s, task).Prove(ctx, check.Request{
			Base: s.Base, Head: s.Head, Checks: s.Checks, Reproduce: true,
			LogDir: e.path("sessions", s.ID, "logs", strconv.Itoa(task.Run)),
		})
	}
	switch {
	case ctx.Err() != nil:
		return policy.Event{Kind: policy.Lost}
	case err != nil:
		// This is keel's failure or git's, and no turn could repair it.
		return policy.Event{Kind: policy.Lost, Stranded: true, Text: "The checks could not be run: " + err.Error() + "."}
	}
	return policy.Event{Kind: policy.Proved, Proof: &proof}
}

// OpenLog opens a check's log, named by its run and its file.
func (e *Engine) OpenLog(session, name string) (*os.File, error) {
	return os.OpenInRoot(e.path("sessions", session, "logs"), name)
}
