package engine

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"keel/policy"
	"keel/store"
)

// errNotYet leaves a run unclaimed for now.
type errNotYet struct{ until time.Time }

func (errNotYet) Error() string { return "the turn has to wait" }

// admit picks what a turn runs on. It holds the turn back while all of that is paused, or its project or provider has no room.
func admit(ctx context.Context, r store.Reader, s policy.Session, node *policy.Node) (policy.Runner, error) {
	if node == nil || !node.Run.Duty.IsTurn() {
		return policy.Runner{}, nil
	}
	runner, until, err := pickRunner(ctx, r, s, node)
	if err != nil || !until.IsZero() {
		return runner, cmp.Or[error](err, errNotYet{until})
	}
	inProject, onProvider, err := r.LiveTurns(ctx, s.Project.Name, s.Runner(node.Run.Agent, runner).Agent.Provider)
	if inProject >= s.Limits.PerProject || onProvider >= s.Limits.PerProvider {
		return runner, errNotYet{time.Now().Add(50 * time.Millisecond << s.Priority.Rank())}
	}
	return runner, err
}

// ResumesAt is when a node that waits for its provider goes on, or zero if it does not wait.
func (e *Engine) ResumesAt(ctx context.Context, s policy.Session, node *policy.Node) (time.Time, error) {
	_, until, err := pickRunner(ctx, e.Store.Reader, s, node)
	return until, err
}

func pickRunner(ctx context.Context, r store.Reader, s policy.Session, node *policy.Node) (runner policy.Runner, until time.Time, err error) {
	if node.Run == nil || !node.Run.Duty.IsTurn() || !node.Run.Started.IsZero() {
		return runner, until, nil
	}
	pauses := make([]time.Time, len(s.Member(node.Run.Agent).Runners()))
	for i := range pauses {
		if pauses[i], err = r.PausedUntil(ctx, account(s, node.Run.Agent, policy.Runner{Index: i})); err != nil {
			return runner, until, err
		}
	}
	runner, until = node.Pick(pauses, time.Now())
	return runner, until.UTC(), nil
}

// putOff has a job come again, to any worker that can run it. A short snooze needs no River leader, and lets a lifted pause take effect.
func (w *worker) putOff(ctx context.Context, job *river.Job[store.Task], wait time.Duration) error {
	if wait = min(max(wait, 0), 4*time.Second); inFleet(w.queue) {
		err := w.Store.Repeat(context.WithoutCancel(ctx), store.Job{Task: job.Args, ID: job.ID, Rank: job.Priority}, waitingQueue(job.Args.Needs), wait)
		if err == nil {
			return nil
		}
		slog.Warn("a job waits on its worker's queue", "error", err)
	}
	return river.JobSnooze(wait)
}

// givesWay reports whether a job that would take the last free place is to let one of a session with fewer turns have it.
func (w *worker) givesWay(ctx context.Context, job *river.Job[store.Task]) bool {
	if w.busy.Load() < int64(w.Config.Worker.Concurrency) {
		return false
	}
	running, _ := w.Store.TurnsBySession(ctx) // Where a query fails, the job runs in its turn.
	own := policy.Precedence{Rank: job.Priority, Running: running[job.Args.Session]}
	if own.Running == 0 {
		return false
	}
	due, _ := w.Store.Due(ctx, w.queue)
	return slices.ContainsFunc(due, func(other store.Due) bool { return other.Compare(own) < 0 })
}
