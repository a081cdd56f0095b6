package store

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// wire carries a ring to the other processes.
type wire interface {
	signal() error
	// listen returns at once, and calls wake at each signal until ctx ends.
	listen(ctx context.Context, wake func())
}

// bell wakes waiters in all processes after a commit.
type bell struct {
	wire   wire
	listen func()
	// ctx ends at close.
	ctx   context.Context
	close context.CancelFunc

	mu   sync.Mutex
	rung chan struct{}
}

func newBell(w wire) *bell {
	ctx, cancel := context.WithCancel(context.Background())
	b := &bell{wire: w, ctx: ctx, close: cancel, rung: make(chan struct{})}
	b.listen = sync.OnceFunc(func() {
		w.listen(ctx, b.wake)
		// A writer may die between its commit and its ring.
		go every(ctx, time.Second, b.wake)
	})
	return b
}

func (b *bell) next() <-chan struct{} {
	b.listen()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rung
}

func (b *bell) ring() {
	b.wake()
	if err := b.wire.signal(); err != nil {
		slog.Warn("other processes will see this change late", "error", err)
	}
}

func (b *bell) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.rung)
	b.rung = make(chan struct{})
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for pause(ctx, interval) {
		do()
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
