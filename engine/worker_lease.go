package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// keepLease renews the lease that was asked for at that time, and stops the worker once it is lost.
func (w *worker) keepLease(asked time.Time) {
	term := w.Config.Worker.Lease
	fence := time.AfterFunc(term, func() { w.cancel(errors.New("the worker could not renew its lease in time")) })
	defer fence.Stop()
	// No other machine can end an enrolled worker's turns. So it does that itself before its lease runs out, or else its guardian does.
	holdFrom := func(asked time.Time) {
		if fence.Stop(); inFleet(w.queue) {
			fence.Reset(time.Until(asked.Add(term * 8 / 10)))
			process.EndAllAt(asked.Add(term * 9 / 10))
		}
	}
	holdFrom(asked)
	for tick := time.Tick(min(term/8, watchEvery)); ; {
		select {
		case <-w.ctx.Done():
			return
		case <-tick:
		}
		asked := time.Now()
		if _, err := os.Stat(w.lock.Path()); err != nil {
			w.cancel(fmt.Errorf("the worker's lock is gone: %w", err))
			continue
		}
		switch lease, err := w.renew(term); {
		case err == nil:
			holdFrom(asked)
			w.heed(lease)
		case errors.Is(err, store.ErrNewer):
			w.cancel(err)
		case errors.Is(err, store.ErrNotFound):
			w.cancel(errors.New("the worker stalled, and its lease went to another"))
		case w.ctx.Err() == nil:
			slog.Error("renew the lease", "error", err)
		}
	}
}

// renew gives up on a connection that has died without a word, so that the next try makes a new one.
func (w *worker) renew(term time.Duration) (store.Lease, error) {
	ctx, cancel := context.WithTimeout(w.ctx, term)
	defer cancel()
	return w.Store.Renew(ctx, w.id, term)
}

var errRevoked = fmt.Errorf("the worker has lost its lease, so %w", policy.ErrStale)

// holdsLease refuses a change by an enrolled worker whose jobs have been given to others.
func (w *worker) holdsLease(ctx context.Context, c *change) error {
	if !inFleet(w.queue) {
		return nil
	} else if held, err := c.Holds(ctx, w.id); !held {
		return cmp.Or(err, errRevoked)
	}
	return nil
}

// findMislaid frees the jobs that River takes to be running here, and that are not: the store
// went away as one was handed out, or as its end was recorded. River would keep them so for ever.
func (w *worker) findMislaid() {
	for tick := time.Tick(max(w.Config.Worker.Lease/3, 2*watchEvery)); ; {
		select {
		case <-w.ctx.Done():
			return
		case <-tick:
		}
		jobs, _ := w.Store.Taken(w.ctx, w.queue) // A store that cannot be read has none.
		jobs = slices.DeleteFunc(jobs, func(job store.Job) bool { _, runs := w.running.Load(job.ID); return runs })
		for id := range w.unseen.Range {
			if !slices.ContainsFunc(jobs, func(job store.Job) bool { return job.ID == id }) {
				w.unseen.Delete(id)
			}
		}
		for _, job := range jobs {
			// A worker that is making way no longer has the queue to itself.
			if _, twice := w.unseen.LoadOrStore(job.ID, nil); twice && !w.retiring.Load() {
				if err := w.redo(w.ctx, job, w.queue, "The job was mislaid while the store was away."); err != nil && w.ctx.Err() == nil {
					slog.Error("free a mislaid job", "session", job.Session, "error", err)
				}
			}
		}
	}
}
