package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/process"
)

// sweepEvery is how often an enrolled worker looks for worktrees that it no longer needs.
const sweepEvery = 2 * time.Second

// Enrols reports whether a worker that is started by hand is one of a fleet.
func (e *Engine) Enrols() bool { return e.Config.DatabaseURL != "" }

// Enrol offers this machine to the sessions that go to the fleet, until ctx ends, and then drains.
// A worker that loses its lease enrols again. It tells joined each time.
func (e *Engine) Enrol(ctx context.Context, joined func(policy.Worker)) (err error) {
	if e.offer, err = e.makeOffer(ctx); err != nil {
		return err
	}
	if err := e.catchCrashes(); err != nil {
		slog.Warn("a crash of this worker will show only in its log", "error", err)
	}
	for first := true; ; first = false {
		w, err := e.join(ctx)
		if err == nil {
			joined(e.offer)
			err = w.serve(ctx)
		} else if first && ctx.Err() == nil {
			return err
		}
		if ctx.Err() != nil {
			return nil
		} else if errors.Is(err, store.ErrNewer) || errors.Is(err, errDismissed) {
			return err
		}
		slog.Warn("the worker enrols again", "error", err)
		select {
		case <-time.After(watchEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

// makeOffer finds what this machine can run.
func (e *Engine) makeOffer(ctx context.Context) (policy.Worker, error) {
	host, _ := os.Hostname()
	settings := e.Config.Worker
	offer := policy.Worker{Name: cmp.Or(policy.Name(settings.Name), policy.Slug(host, policy.MaxWorkerName)), Capacity: settings.Concurrency}
	for _, label := range settings.Labels {
		offer.Labels = append(offer.Labels, policy.Name(label))
	}
	if err := offer.Validate(); err != nil {
		return offer, err
	} else if missing := process.Available().Missing; missing != "" && e.Config.Confinement.Enabled {
		return offer, fmt.Errorf("this machine cannot confine agents (%s): to run them unconfined, set confinement.enabled to false", missing)
	}
	for program := range maps.Values(toolchains()) {
		if _, err := process.LookPath(program, e.env()); err == nil {
			offer.Labels = append(offer.Labels, program)
		}
	}
	for _, provider := range turn.CLIs() {
		if turn.Examine(ctx, provider, e.providerPaths()[provider], e.environ(), e.env()).Version != "" {
			offer.Labels = append(offer.Labels, string(provider))
		}
	}
	slices.Sort(offer.Labels)
	offer.Labels = slices.Compact(offer.Labels)
	return offer, nil
}

// join takes the queue of the worker's name. A lease from another home has to run out first, so that two cannot fight over it.
func (e *Engine) join(ctx context.Context) (*worker, error) {
	queue := enrolledPrefix + e.offer.Name
	if lease, err := e.Store.Lease(ctx, queue); err == nil && lease.Home != e.site() {
		select {
		case <-time.After(time.Until(time.UnixMicro(lease.Expires))):
		case <-ctx.Done():
		}
		if lease, err := e.Store.Lease(ctx, queue); err == nil && !lease.Expired() {
			return nil, fmt.Errorf("a worker on %s is already enrolled as %q: pass another --name", lease.Home, e.offer.Name)
		}
	}
	w, err := e.startWorker(ctx, queue)
	if err != nil {
		return nil, err
	} else if err := e.Store.Enrol(ctx, w.id, e.offer); err != nil {
		return nil, errors.Join(err, w.stop())
	}
	return w, nil
}

var errDismissed = errors.New("the store is being upgraded or restored: start this worker again from the newest keel")

// serve takes waiting jobs whenever there is room, until the lease is lost or ctx ends.
func (w *worker) serve(ctx context.Context) error {
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() {
		for tick := time.Tick(sweepEvery); w.ctx.Err() == nil; {
			w.sweep(w.ctx)
			select {
			case <-tick:
			case <-w.ctx.Done():
			}
		}
	})
	for tick := time.Tick(watchEvery / 2); ; {
		if err := w.pull(w.ctx); err != nil && w.ctx.Err() == nil {
			slog.Warn("take waiting jobs", "error", err)
		}
		select {
		case <-tick:
		case <-w.freed:
		case <-w.ctx.Done():
			return errors.Join(context.Cause(w.ctx), w.stop())
		case <-w.asked:
			return errors.Join(errDismissed, w.leave(0))
		case <-ctx.Done():
			return w.leave(w.Config.Worker.Drain)
		}
	}
}

// pull moves the fairest of the waiting jobs that this worker can run to its queue.
func (w *worker) pull(ctx context.Context) error {
	backlog, err := w.Store.Backlog(ctx)
	room := w.offer.Capacity - backlog[w.queue]
	if err != nil || room <= 0 || w.FullDisk() != "" {
		return err
	}
	var due []store.Due
	for queue := range backlog {
		if strings.HasPrefix(queue, waitingPrefix) {
			jobs, err := w.Store.Due(ctx, queue)
			if err != nil {
				return err
			}
			due = append(due, slices.DeleteFunc(jobs, func(job store.Due) bool { return !w.offer.Fits(job.Needs) })...)
		}
	}
	for room > 0 && len(due) > 0 {
		next := slices.MinFunc(due, func(a, b store.Due) int { return cmp.Or(a.Compare(b.Precedence), cmp.Compare(a.ID, b.ID)) })
		due = slices.DeleteFunc(due, func(job store.Due) bool { return job.ID == next.ID })
		for i := range due {
			if due[i].Session == next.Session {
				due[i].Running++
			}
		}
		if moved, err := w.Store.Move(ctx, next.ID, next.Queue, w.queue); err != nil {
			return err
		} else if moved {
			room--
		}
	}
	return nil
}

// leave takes no more jobs, gives the running ones that long to end, and then interrupts them and sends their edits.
func (w *worker) leave(grace time.Duration) error {
	ctx, draining := context.WithoutCancel(w.ctx), w.offer
	draining.Draining = true
	err := w.Store.Enrol(ctx, w.id, draining)
	w.retiring.Store(true)
	waiting, cancel := context.WithTimeout(w.ctx, grace)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- w.river.Stop(waiting) }()
	jobs, listErr := w.Store.Jobs(ctx, w.queue)
	err = errors.Join(err, listErr, w.handBack(ctx, w.queue, slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Running })))
	<-stopped
	return errors.Join(err, w.stop(), w.vacate(ctx, w.queue))
}
