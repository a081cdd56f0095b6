package engine

import (
	"context"
	"slices"
	"time"

	"keel/policy"
	"keel/store"
)

// Wait returns the sessions' headings as soon as one of them is not running, or at the timeout.
// With idle, a decision does not count while other nodes of its session still run.
// It passes each event that happens meanwhile to progress, which may be nil.
func (e *Engine) Wait(ctx context.Context, ids []string, idle bool, timeout time.Duration, progress func(session string, entry store.Entry)) ([]store.Heading, error) {
	e.Glance(ctx)
	deadline := time.After(timeout)
	seen := map[string]int64{}
	interest := store.EveryStep
	if progress == nil {
		interest = store.NotRunning
	}
	changed, stop := e.Store.Follow(interest, ids...)
	defer stop()
	for {
		headings, err := e.Store.Headings(ctx, store.Filter{IDs: ids})
		if err != nil {
			return nil, err
		}
		for _, h := range headings {
			if after, ok := seen[h.ID]; ok && progress != nil && h.Seq > after {
				entries, err := e.Store.Events(ctx, h.ID, store.Selection{After: after, Limit: int(h.Seq - after)})
				if err != nil {
					return nil, err
				}
				for _, entry := range entries {
					progress(h.ID, entry)
				}
			}
			seen[h.ID] = h.Seq
		}
		if len(headings) == 0 || slices.ContainsFunc(headings, func(h store.Heading) bool { return h.State != policy.Running && (!idle || !h.Busy) }) {
			return headings, nil
		}
		select {
		case <-changed:
		case <-deadline:
			return e.Store.Headings(ctx, store.Filter{IDs: ids})
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// AwaitSettled returns when a decision no longer waits, or ctx ends.
func (e *Engine) AwaitSettled(ctx context.Context, decision string) {
	changed, stop := e.Store.Follow(store.EveryStep, policy.SessionOf(decision))
	defer stop()
	for {
		s, err := e.Session(ctx, policy.SessionOf(decision))
		if err == nil && !slices.ContainsFunc(s.Pending(), func(d policy.Decision) bool { return d.ID == decision }) {
			return
		}
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(watchEvery)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}
