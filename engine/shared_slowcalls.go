package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"keel/store"
)

// slowCallPulse is how often a server says that a slow call still goes on.
const slowCallPulse = 5 * time.Second

func (e *Engine) hasReplicas() bool { return e.Caller.Name != "" && e.Config.DatabaseURL != "" }

// ShareSlowCall lets the other replicas of a shared server answer for a call that goes on in this one.
func (e *Engine) ShareSlowCall(ctx context.Context, id string, done <-chan struct{}, kept time.Duration, result func() ([]byte, error)) {
	if !e.hasReplicas() {
		return
	}
	ctx, call := context.WithoutCancel(ctx), store.SlowCall{ID: id, Caller: e.Caller.Key()}
	keep := func() {
		if err := e.Store.Step(ctx, func(tx store.Tx) error { return tx.KeepSlowCall(ctx, call, kept) }); err != nil {
			slog.Warn("other replicas cannot answer for a slow call", "error", err)
		}
	}
	keep()
	go func() {
		for tick := time.Tick(slowCallPulse); call.Result == nil && call.Failure == ""; keep() {
			select {
			case <-tick:
			case <-done:
				var err error
				if call.Result, err = result(); err != nil {
					call.Failure = err.Error()
				}
			}
		}
	}()
}

// AwaitSlowCall returns the result of another replica's slow call, nil at the timeout, or [store.ErrNotFound].
func (e *Engine) AwaitSlowCall(ctx context.Context, id string, timeout time.Duration) ([]byte, error) {
	for deadline := time.After(timeout); e.hasReplicas(); {
		changed := e.Store.Changed()
		call, err := e.Store.SlowCall(ctx, id, e.Caller.Key())
		switch {
		case err != nil || call.Result != nil:
			return call.Result, err
		case call.Failure != "":
			return nil, errors.New(call.Failure)
		case time.Since(time.UnixMicro(call.Alive)) > 3*slowCallPulse:
			return nil, store.ErrNotFound
		}
		select {
		case <-changed:
		case <-time.After(slowCallPulse):
		case <-deadline:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, store.ErrNotFound
}
