package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/riverqueue/river"

	"keel/policy"
	"keel/policy/roadmap"
	"keel/store"
)

// tidying is the run number of the job that releases an ended session's worktree.
const tidying = 0

// errNotYet leaves a run unclaimed for now.
type errNotYet struct{ until time.Time }

func (errNotYet) Error() string { return "the turn has to wait" }

// take is what River calls with each job.
func (w *worker) take(ctx context.Context, job *river.Job[store.Task]) (err error) {
	defer Recover("a job of session "+job.Args.Session, &err)
	if w.superseded(ctx) {
		return river.JobSnooze(10 * time.Millisecond)
	} else if job.Args.Notice.Seq > 0 {
		return w.notify(ctx, job)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.running.Store(job.ID, cancel)
	defer w.running.Delete(job.ID)
	return w.work(ctx, job)
}

// work carries out one job. A job can come twice; the claim lets it act once.
func (w *worker) work(ctx context.Context, job *river.Job[store.Task]) error {
	task := job.Args
	if job.Attempt > 1 && task.Run != tidying {
		// This worker failed to record the run's end, so the case has to queue it anew.
		if err := w.clearRun(task); err != nil {
			return err
		}
		return w.report(ctx, task.Session, policy.Event{Kind: policy.Lost, Run: task.Run})
	}
	s, err := w.claim(ctx, task, job.ID)
	if wait, ok := errors.AsType[errNotYet](err); ok {
		// A short snooze needs no River leader, and lets a lifted pause take effect.
		return river.JobSnooze(min(max(time.Until(wait.until), 0), 4*time.Second))
	} else if errors.Is(err, policy.ErrStale) {
		return nil
	} else if err != nil {
		return err
	}

	w.conceal(ctx, s)
	var event policy.Event
	switch node := s.RunOf(task.Run); {
	case node == nil:
		event = w.tidy(ctx, s)
	case node.Run.Duty == policy.Prove:
		event = w.prove(ctx, s, node, task)
	case node.Run.Duty == policy.Merge:
		event = w.merge(ctx, s, node, task)
		defer w.afterMerge(context.WithoutCancel(ctx), s.ID, node)
	case s.Upgrade != nil && s.Head == s.Base && node.Run.Duty == policy.Work && node.Writes():
		event = w.bumpTurn(ctx, s, node, task)
	default:
		event = w.runTurn(ctx, s, node, task)
	}
	event.Run = task.Run
	return w.report(ctx, s.ID, event)
}

func (w *worker) claim(ctx context.Context, task store.Task, job int64) (policy.Session, error) {
	if task.Run == tidying {
		s, err := w.Session(ctx, task.Session)
		if err == nil && !s.Tidying {
			err = policy.ErrStale
		}
		return s, err
	}
	c, err := w.commit(ctx, func(c *change) error {
		if err := c.load(ctx, task.Session); err != nil {
			return err
		}
		node := c.session.RunOf(task.Run)
		runner, err := admit(ctx, c.Reader, c.session, node)
		if err != nil {
			return err
		}
		if node != nil && node.Task() != "" {
			if err := w.holdTask(ctx, c, node); errors.Is(err, roadmap.ErrUnavailable) {
				return c.step(ctx, policy.Event{Kind: policy.Yielded, Run: task.Run, Text: "The " + err.Error() + "."})
			} else if err != nil {
				return err
			}
		}
		claimed := policy.Event{Kind: policy.Claimed, Run: task.Run, Job: job, Runner: runner}
		if runner.Fallbacks > 0 {
			claimed.Text = c.session.Runner(node.Run.Agent, runner).Terms()
		}
		return c.step(ctx, claimed)
	})
	if err == nil && c.session.RunOf(task.Run) == nil {
		err = policy.ErrStale // The node has yielded its task.
	}
	return c.session, err
}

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
		return runner, errNotYet{time.Now().Add(200 * time.Millisecond)}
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

// report commits the end of a job. That holds a turn's cost and claim, so it outlasts
// the job's own cancellation, and waits out a store that is busy or full.
func (w *worker) report(ctx context.Context, session string, event policy.Event) error {
	ctx = context.WithoutCancel(ctx)
	for {
		_, err := w.commit(ctx, func(c *change) error {
			if err := c.load(ctx, session); err != nil {
				return err
			}
			if err := c.step(ctx, event); err != nil {
				return err
			}
			if event.Result == nil || event.Result.Ending != policy.RateLimited && c.log[0].Runner.Fallbacks == 0 || c.session.Node(c.log[0].Node).NotBefore.IsZero() {
				return nil
			}
			// The limit is the account's, so its other sessions wait too, or turn to their fallbacks.
			return c.Pause(ctx, account(c.session, c.log[0].Agent, c.log[0].Runner), c.session.Node(c.log[0].Node).NotBefore)
		})
		if err == nil || errors.Is(err, policy.ErrStale) {
			return nil
		}
		slog.Error("record a job's end", "session", session, "error", err)
		select {
		case <-time.After(time.Second):
		case <-w.ctx.Done():
			return err
		}
	}
}
