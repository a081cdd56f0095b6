package engine

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"keel/store"
)

// site names this machine and home, which is as far as a queue's lock reaches.
func (e *Engine) site() string {
	host, _ := os.Hostname()
	return host + ":" + e.Config.Home
}

// succeedOlder asks the workers of an older build to hand over to this one.
// It only logs a failure: the older worker still does the work.
func (e *Engine) succeedOlder(ctx context.Context) {
	leases, err := e.Store.Leases(ctx)
	for _, lease := range leases {
		if lease.Successor != "" || !lease.Before(e.build) || lease.Home != e.site() || strings.HasPrefix(lease.Queue, ephemeralPrefix) || inFleet(lease.Queue) {
			continue
		}
		// If this process's own file has been replaced, the successor could be anything.
		if path, now := installed(); now.Size == e.build.Size {
			err = errors.Join(err, e.Store.Succeed(ctx, lease.Worker, path))
		}
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("look for older workers", "error", err)
	}
}

// heed passes on what the worker's lease asks of it, and reports whether that is to make way.
func (w *worker) heed(lease store.Lease) bool {
	if lease.Dismissed && strings.HasPrefix(w.queue, ephemeralPrefix) {
		go w.stop() //nolint:errcheck // Close stops it again, and reports.
	} else if lease.Dismissed || lease.Successor != "" {
		select {
		case w.asked <- lease:
		default:
		}
	}
	return lease.Dismissed || lease.Successor != ""
}

// superseded reports whether a job that the worker has just taken is its successor's.
func (w *worker) superseded(ctx context.Context) bool {
	lease, err := w.Store.Lease(ctx, w.queue)
	return w.retiring.Load() || err == nil && lease.Worker == w.id && w.heed(lease)
}

// makeWay ends a worker that is asked to make way. The successor gets its environment, and so its secrets.
func (w *worker) makeWay(ctx context.Context, lease store.Lease) error {
	w.mu.Lock()
	w.successor = lease.Successor
	w.mu.Unlock()
	var err error
	if !lease.Dismissed {
		if lease, err = w.retire(ctx); !lease.Dismissed {
			return err
		}
	}
	err = errors.Join(err, w.stop())
	if queues, _ := w.Store.BusyQueues(ctx); lease.Successor != "" && slices.Contains(queues, w.queue) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.successor = lease.Successor
		err = errors.Join(err, w.spawn(w.queue))
	}
	return err
}

// retire frees the queue at once, and stops the worker when its running jobs have ended or it is dismissed.
// Those jobs move to a queue of their own, so that they are taken up like any other if it dies meanwhile.
func (w *worker) retire(ctx context.Context) (last store.Lease, err error) {
	w.retiring.Store(true)
	stopped := make(chan error, 1)
	go func() { stopped <- w.river.Stop(w.ctx) }()
	own := w.queue + "-" + w.id
	lock := flock.New(w.lockPath(own))
	defer func() {
		err = errors.Join(err, w.stop(), w.requeue(context.WithoutCancel(ctx), own), os.Remove(lock.Path()), lock.Close())
	}()
	if err := lock.Lock(); err != nil {
		return last, err
	}
	if err := w.Store.Update(ctx, func(tx store.Tx) error { return tx.Retire(ctx, w.id, w.queue, own) }); err != nil {
		return last, err
	}
	if err := w.lock.Unlock(); err != nil {
		return last, err
	}
	w.reviveQueue(ctx, w.queue)
	for tick := time.Tick(watchEvery / 4); !last.Dismissed; {
		select {
		case <-stopped:
			return last, nil
		case <-ctx.Done():
			return last, nil
		case <-w.ctx.Done():
			return last, context.Cause(w.ctx)
		case last = <-w.asked:
		case <-tick:
			if err := w.tend(ctx, own); err != nil {
				slog.Error("tend the last jobs of a worker that hands over", "error", err)
			}
		}
	}
	return last, nil
}

// tend does for a retired worker's jobs what River does only on the queue that they were taken from.
func (w *worker) tend(ctx context.Context, own string) error {
	jobs, err := w.Store.Jobs(ctx, own)
	for _, job := range jobs {
		if !job.Running {
			err = errors.Join(err, w.requeue(ctx, own))
		} else if s, readErr := w.Session(ctx, job.Session); readErr != nil {
			err = errors.Join(err, readErr)
		} else if node := s.RunOf(job.Run); node != nil && node.Run.Stopping {
			if cancel, ok := w.running.Load(job.ID); ok {
				cancel.(context.CancelFunc)()
			}
		}
	}
	return err
}

// requeue gives the successor the jobs that were put off.
func (w *worker) requeue(ctx context.Context, own string) error {
	err := w.Store.Update(ctx, func(tx store.Tx) error { return tx.Requeue(ctx, own, w.queue) })
	w.reviveQueue(ctx, w.queue)
	return err
}
