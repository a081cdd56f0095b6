package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"keel/policy"
	"keel/store"
)

const (
	watchEvery = time.Second
	// startGrace is how long a queued job's own process has to start its worker.
	startGrace = 5 * time.Second
	// joblessEvery is how many of Watch's rounds pass between two looks for sessions that have no job.
	joblessEvery = 5
)

// Watch revives dead workers' jobs until ctx ends. Every long-lived keel process runs it.
func (e *Engine) Watch(ctx context.Context) {
	for tick, told, round := time.Tick(watchEvery), "", 0; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			full := e.FullDisk()
			if full != told && full != "" {
				slog.Warn(full)
			}
			told = full
			if e.HasStore() && e.Ready(ctx) == nil {
				e.Revive(ctx)
				e.saveFailuresSoon()
				if round%joblessEvery == 0 && !e.Config.ReadOnly {
					e.whole.reviveJobless(ctx)
				}
			}
		}
	}
}

// Revive finds the jobs that no worker serves, and starts one for them or asks what to do.
func (e *Engine) Revive(ctx context.Context) {
	if e.Config.ReadOnly {
		return
	}
	e = e.whole
	e.succeedOlder(ctx)
	queues, err := e.Store.BusyQueues(ctx)
	if err != nil && ctx.Err() == nil {
		slog.Error("list the queues", "error", err)
	}
	for _, queue := range queues {
		e.reviveQueue(ctx, queue)
	}
	if slices.ContainsFunc(queues, inFleet) {
		if err := e.reviveFleet(ctx, queues); err != nil && ctx.Err() == nil {
			slog.Error("take the jobs of workers that are gone", "error", err)
		}
	}
}

// reviveQueue only logs a failure: the work is safe in the store, and Watch tries again.
func (e *Engine) reviveQueue(ctx context.Context, queue string) {
	if inFleet(queue) || e.foreign(queue) && !e.abandoned(ctx, queue) {
		return
	}
	lock, err := e.vacant(ctx, e.Store.Reader, queue)
	if lock != nil {
		err = e.recoverJobs(ctx, queue, "")
		if strings.HasPrefix(queue, ephemeralPrefix) {
			err = errors.Join(err, os.RemoveAll(lock.Path()))
		}
		// Look for jobs after unlocking: a process that found the lock taken has left its job to this one.
		err = errors.Join(err, lock.Close(), e.spawnFor(ctx, queue))
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("revive a queue", "queue", queue, "error", err)
	}
}

// recoverJobs tells each session that its job on a vacant queue is lost, unless a new worker
// can simply take it. The caller holds the queue's lock, and heir is the queue if it will serve it.
func (e *Engine) recoverJobs(ctx context.Context, queue, heir string) error {
	if _, err := e.Store.Lease(ctx, queue); err == nil && heir == "" {
		if err := e.Store.Step(ctx, func(tx store.Tx) error { return tx.Revoke(ctx, queue) }); err != nil {
			return err
		}
	}
	jobs, err := e.Store.Jobs(ctx, queue)
	if inFleet(queue) {
		return errors.Join(err, e.handBack(ctx, queue, jobs))
	}
	broken := ""
	if heir == "" { // An heir has started, and an ephemeral one holds mu.
		broken = e.unstartable(queue)
	}
	for _, job := range jobs {
		err = errors.Join(err, e.recoverJob(ctx, job, queue, heir != "", broken))
	}
	return err
}

func (e *Engine) recoverJob(ctx context.Context, job store.Job, queue string, served bool, broken string) error {
	s, err := e.Session(ctx, job.Session)
	if err != nil {
		return err
	}
	own, ephemeral := e.sharedQueue(s.Secrets), strings.HasPrefix(queue, ephemeralPrefix)
	if job.Notice.Seq > 0 {
		return e.recoverNotice(ctx, job, queue, own, served)
	}
	ours := served || own == queue
	if !job.Running && !ephemeral && broken == "" && (ours || time.Since(job.Created) < startGrace) {
		return nil
	}
	if err := e.clearRun(job.Task); err != nil {
		return err
	}
	lost, next := policy.Event{Kind: policy.Lost, Run: job.Run}, ""
	switch {
	case ephemeral:
		lost.Stranded, lost.Text = true, "The keel process that ran this session has stopped."
	case e.foreign(queue):
		lost.Stranded, lost.Text = true, "This session's worktree is on another machine, where no keel runs now. Answer there to go on with it, or here if this checkout has its commits."
	case broken != "":
		lost.Stranded, lost.Text = true, "keel's worker cannot start: "+broken+"."
	case ours || job.Running: // Its own kind of process has the first chance.
	case sameSecrets(own, queue):
		next = own
	default:
		lost.Stranded, lost.Text = true, "No running keel has this session's "+strings.Join(s.Secrets, " and ")+" in its environment; answer from one that does."
	}
	if job.Run == tidying && (!ours || broken != "") {
		return e.tidyHere(ctx, job)
	}
	if err := e.dropJob(ctx, job, lost, next); err != nil || next == "" {
		return err
	}
	return e.spawnFor(ctx, next)
}

// redo has a job done again that nobody runs. A run is its session's to queue, and any other job goes on the queue.
func (e *Engine) redo(ctx context.Context, job store.Job, queue, why string) error {
	if job.Run == tidying {
		return e.Store.Repeat(ctx, job, queue, 0)
	} else if err := e.clearRun(job.Task); err != nil {
		return err
	}
	return e.dropJob(ctx, job, policy.Event{Kind: policy.Lost, Run: job.Run, Text: why}, "")
}

// dropJob removes a lost job, and applies the event that takes its place. A queue, if given, becomes the session's.
func (e *Engine) dropJob(ctx context.Context, job store.Job, event policy.Event, queue string) error {
	_, err := e.commit(ctx, func(c *change) error {
		if dropped, err := c.Drop(ctx, job.ID); !dropped {
			return err
		}
		if err := c.load(ctx, job.Session); err != nil {
			return err
		}
		if queue != "" {
			c.session.Queue = queue
		}
		if err := c.step(ctx, event); !errors.Is(err, policy.ErrStale) {
			return err
		}
		return nil
	})
	return err
}

// tidyHere does a tidying that no worker will, since it needs no secret and spends nothing.
func (e *Engine) tidyHere(ctx context.Context, job store.Job) error {
	s, err := e.Session(ctx, job.Session)
	if err != nil {
		return err
	}
	event := policy.Event{Kind: policy.Tidied}
	if s.Tidying {
		event = e.tidy(ctx, s)
	}
	return e.dropJob(ctx, job, event, "")
}

// clearRun ends what a dead worker left of a run, so that no turn runs twice at once.
func (e *Engine) clearRun(task store.Task) (err error) {
	for _, tag := range e.tagsOf(task) {
		if err = e.clearTag(tag); err != nil {
			break
		}
	}
	return err
}

func tag(task store.Task) string { return fmt.Sprintf("%s-%d", task.Session, task.Run) }

// glanceEvery is how long one call's look for dead workers serves the calls after it.
const glanceEvery = 100 * time.Millisecond

// Glance is [Engine.Revive] for a call, of which there may be thousands in a second.
func (e *Engine) Glance(ctx context.Context) {
	if !e.glanced() {
		e.lastGlance.Store(new(time.Now()))
		e.Revive(ctx)
	}
}

func (e *Engine) glanced() bool {
	last := e.lastGlance.Load()
	return last != nil && time.Since(*last) < glanceEvery
}
