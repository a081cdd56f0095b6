package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/riverqueue/river"

	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// errServed means that another worker holds the queue.
var errServed = errors.New("another worker already serves this queue")

// worker runs one queue's jobs, for as long as it holds the queue's lock and lease.
type worker struct {
	*Engine
	id, queue string
	lock      *flock.Flock
	river     *river.Client[*sql.Tx]
	// ctx ends when the worker has lost its lease, or is stopping.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// asked brings a request to make way, and running holds the means to cancel each job by its id.
	asked    chan store.Lease
	retiring atomic.Bool
	running  sync.Map
	// unseen holds the ids of jobs that were running by River's books at the last look, and have not been seen here since.
	unseen sync.Map
	// busy counts those jobs, and freed is told when one ends.
	busy  atomic.Int64
	freed chan struct{}
}

// Work runs jobs until ctx ends. Given a queue, it is the worker that keel started
// for that queue, and also stops when it has been idle.
func (e *Engine) Work(ctx context.Context, queue string) error {
	started := queue != ""
	if !started {
		queue = e.sharedQueue(nil)
	}
	w, err := e.startWorker(ctx, queue)
	if errors.Is(err, errServed) && started {
		return nil
	} else if err != nil {
		return err
	}
	if err := e.catchCrashes(); err != nil {
		slog.Warn("a crash of this worker will show only in its log", "error", err)
	}
	busy := time.Now()
	for tick := time.Tick(min(e.Config.Worker.Idle, watchEvery)); !started || time.Since(busy) < e.Config.Worker.Idle; {
		select {
		case <-ctx.Done():
			return w.stop()
		case <-w.ctx.Done():
			return errors.Join(context.Cause(w.ctx), w.stop())
		case lease := <-w.asked:
			return w.makeWay(ctx, lease)
		case <-tick:
		}
		if queues, err := e.Store.BusyQueues(ctx); err != nil || slices.Contains(queues, queue) {
			busy = time.Now()
		}
	}
	err = w.stop()
	e.reviveQueue(ctx, queue) // A job may have come while the worker was stopping.
	return err
}

// startInline starts an ephemeral process's own worker, before anything is queued for it.
func (e *Engine) startInline(ctx context.Context) (err error) {
	if !e.Config.Ephemeral {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.inline == nil || e.inline.ctx.Err() != nil {
		e.inline, err = e.startWorker(ctx, ephemeralPrefix+newID())
	}
	return err
}

func (e *Engine) inlineWorker() *worker {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.inline
}

func (e *Engine) startWorker(ctx context.Context, queue string) (_ *worker, err error) {
	if err := os.MkdirAll(e.path("run"), 0o700); err != nil {
		return nil, err
	}
	w := &worker{Engine: e, id: newID(), queue: queue, lock: flock.New(e.lockPath(queue)), asked: make(chan store.Lease, 1), freed: make(chan struct{}, 1)}
	// Other processes take the lock for a moment, to see whether it is free.
	waiting, cancel := context.WithTimeout(ctx, watchEvery)
	defer cancel()
	if locked, err := w.lock.TryLockContext(waiting, 2*time.Millisecond); !locked {
		if waiting.Err() != nil {
			return nil, errServed
		}
		return nil, err
	}
	w.ctx, w.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			w.cancel(err)
			err = errors.Join(fmt.Errorf("start a worker: %w", err), w.lock.Close())
		}
	}()

	asked := time.Now()
	lease := store.Lease{Worker: w.id, Queue: queue, PID: os.Getpid(), Expires: asked.Add(e.Config.Worker.Lease).UnixMicro(), Home: e.site(), Build: e.build}
	if err := e.Store.Step(ctx, func(tx store.Tx) error { return tx.Grant(ctx, lease) }); err != nil {
		return nil, err
	}
	go w.keepLease(asked)
	if err := e.recoverJobs(ctx, queue, queue); err != nil {
		return nil, err
	}
	if w.river, err = e.Store.Worker(w.id, queue, e.Config.Worker.Concurrency, w.take); err != nil {
		return nil, err
	}
	go w.findMislaid()
	return w, w.river.Start(w.ctx)
}

// stop interrupts the running jobs, and returns once they have committed their edits.
func (w *worker) stop() error {
	w.cancel(nil)
	<-w.river.Stopped()
	w.spares.end("")
	process.EndAllAt(time.Time{})
	ctx := context.WithoutCancel(w.ctx)
	err := errors.Join(w.Store.Release(ctx, w.id), w.lock.Close())
	if strings.HasPrefix(w.queue, ephemeralPrefix) {
		w.reviveQueue(ctx, w.queue)
	}
	return err
}

// Drain returns when an ephemeral process's sessions have all ended or wait for a decision.
func (e *Engine) Drain(ctx context.Context) error {
	for inline := e.inlineWorker(); inline != nil; {
		changed := e.Store.Changed()
		live, err := e.Store.Headings(ctx, store.Filter{States: []policy.State{policy.Running, policy.Waiting}})
		if !slices.ContainsFunc(live, func(h store.Heading) bool { return h.Busy && h.Queue == inline.queue }) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
