package engine

import (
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

// take is what River calls with each job.
func (w *worker) take(ctx context.Context, job *river.Job[store.Task]) (err error) {
	defer Recover("a job of session "+job.Args.Session, &err)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.running.Store(job.ID, cancel)
	defer w.running.Delete(job.ID)
	defer w.unseen.Delete(job.ID)
	if w.superseded(ctx) {
		return w.putOff(ctx, job, 10*time.Millisecond)
	} else if job.Args.Notice.Seq > 0 {
		return w.notify(ctx, job)
	}
	w.busy.Add(1)
	defer w.free()
	return w.work(ctx, job)
}

func (w *worker) free() {
	w.busy.Add(-1)
	select {
	case w.freed <- struct{}{}:
	default:
	}
}

// work carries out one job. A job can come twice; the claim lets it act once.
func (w *worker) work(ctx context.Context, job *river.Job[store.Task]) error {
	task := job.Args
	if job.Attempt > 1 && task.Run != tidying {
		// This worker failed to record the run's end, so the case has to queue it anew.
		if err := w.clearRun(task); err != nil {
			return err
		}
		_, err := w.report(ctx, task.Session, policy.Event{Kind: policy.Lost, Run: task.Run})
		return err
	}
	if task.Run != tidying && w.FullDisk() != "" {
		return w.putOff(ctx, job, watchEvery)
	} else if w.givesWay(ctx, job) {
		// River records a snooze only after it has filled the free place, which a lower priority would then get.
		return w.Store.Step(ctx, func(tx store.Tx) error { return tx.Enqueue(ctx, w.queue, task, job.Priority) })
	}
	s, err := w.claim(ctx, task, job.ID)
	if errors.Is(err, errRevoked) {
		return w.putOff(ctx, job, 0)
	}
	if wait, ok := errors.AsType[errNotYet](err); ok {
		return w.putOff(ctx, job, time.Until(wait.until))
	} else if errors.Is(err, policy.ErrStale) {
		return nil
	} else if err != nil {
		return err
	}

	node := s.RunOf(task.Run)
	event := w.carryOut(ctx, s, node, task)
	if node != nil && w.FullDisk() != "" {
		event = blameDisk(event)
	}
	if s.Fleet != nil {
		event = w.send(ctx, s, task, event)
	}
	event.Run = task.Run
	taken, err := w.report(ctx, s.ID, event)
	if ctx := context.WithoutCancel(ctx); !taken && err == nil && inFleet(w.queue) && task.Run != tidying {
		// Whoever has revoked the lease may come to this job only after it has ended.
		return w.dropJob(ctx, store.Job{Task: task, ID: job.ID}, policy.Event{Kind: policy.Lost, Run: task.Run, Text: "The worker " + w.offer.Name + " lost its lease."}, "")
	} else if taken && s.Fleet != nil {
		w.mark(ctx, s, event)
	} else if taken && event.Kind == policy.Merged {
		w.afterMerge(ctx, s.ID, node)
	}
	return err
}

// carryOut runs a claimed job, and returns the event that ends it.
func (w *worker) carryOut(ctx context.Context, s policy.Session, node *policy.Node, task store.Task) policy.Event {
	if s.Fleet != nil {
		if node == nil {
			w.clearSpares(s.ID)
			return w.prune(ctx, s)
		} else if failed := w.localize(ctx, &s, node); failed != nil {
			return *failed
		}
	}
	if w.conceal(ctx, s); node == nil {
		return w.tidy(ctx, s)
	}
	e, err := w.sealed(ctx, s)
	switch {
	case err != nil:
		return orLost(ctx, policy.Event{}, err)
	case node.Run.Duty == policy.Prove:
		w.lookAhead(s, node)
		return e.prove(ctx, s, node, task)
	case node.Run.Duty == policy.Merge:
		return e.merge(ctx, s, node, task, func(merged policy.Commit) { w.stockUp(s, node, merged, s.Unblocks(node)...) })
	case s.Upgrade != nil && s.Head == s.Base && node.Run.Duty == policy.Work && node.Writes():
		return e.bumpTurn(ctx, s, node, task)
	}
	return e.runTurn(ctx, s, node, task)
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
		if err := w.holdsLease(ctx, c); err != nil {
			return err
		}
		node := c.session.RunOf(task.Run)
		runner, err := admit(ctx, c.Reader, c.session, node)
		if err != nil {
			return err
		}
		var granted float64
		if node != nil && node.Run.Duty.IsTurn() && node.Run.Started.IsZero() {
			if granted, err = grant(ctx, c.Reader, c.session); errors.As(err, &errSpent{}) {
				return c.step(ctx, policy.Event{Kind: policy.Lost, Run: task.Run, Stranded: true, Text: "No turn can start: " + err.Error() + "."})
			} else if err != nil {
				return err
			}
		}
		if node != nil && node.Task() != "" {
			if err := w.holdTask(ctx, c, node); errors.Is(err, roadmap.ErrUnavailable) {
				return c.step(ctx, policy.Event{Kind: policy.Yielded, Run: task.Run, Text: "The " + err.Error() + "."})
			} else if err != nil {
				return err
			}
		}
		claimed := policy.Event{Kind: policy.Claimed, Run: task.Run, Job: job, Runner: runner, Worker: w.offer.Name, GrantUSD: granted}
		if runner.Fallbacks > 0 {
			claimed.Text = c.session.Runner(node.Run.Agent, runner).Terms()
		}
		return c.step(ctx, claimed)
	})
	if err == nil && c.session.RunOf(task.Run) == nil {
		err = policy.ErrStale // The node has yielded its task, or waits for a budget.
	}
	return c.session, err
}

// report commits the end of a job. That holds a turn's cost and claim, so it outlasts
// the job's own cancellation, and waits out a store that is busy or full.
func (w *worker) report(ctx context.Context, session string, event policy.Event) (taken bool, err error) {
	ctx = context.WithoutCancel(ctx)
	for {
		c, err := w.commit(ctx, func(c *change) error {
			if err := c.load(ctx, session); err != nil {
				return err
			}
			if err := w.holdsLease(ctx, c); err != nil {
				return err
			}
			c.freed = w.offer.Name
			if err := c.step(ctx, event); err != nil {
				return err
			}
			if event.Result == nil || event.Result.Ending != policy.RateLimited && c.log[0].Runner.Fallbacks == 0 || c.session.Node(c.log[0].Node).NotBefore.IsZero() {
				return nil
			}
			// The limit is the account's, so its other sessions wait too, or turn to their fallbacks.
			return c.Pause(ctx, account(c.session, c.log[0].Agent, c.log[0].Runner), c.session.Node(c.log[0].Node).NotBefore)
		})
		if err == nil {
			w.reconsider(c.session, c.log[0].Node)
			return true, nil
		} else if errors.Is(err, policy.ErrStale) {
			return false, nil
		}
		slog.Error("record a job's end", "session", session, "error", err)
		select {
		case <-time.After(time.Second):
		case <-w.ctx.Done():
			return false, err
		}
	}
}
