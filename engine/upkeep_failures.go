package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"keel/config/scrub"
	"keel/policy"
	"keel/store"
)

const (
	// mostUnsaved bounds the failures that wait for a store that cannot be written.
	mostUnsaved  = 100
	messageBytes = 2000
	stackBytes   = 8000
)

// Recover makes a panic an error and an entry of the failure log. It must be deferred.
func Recover(origin string, err *error) {
	if cause := recover(); cause != nil {
		slog.Error(fmt.Sprint("panic: ", cause), "origin", origin, "stack", string(debug.Stack()))
		*err = fmt.Errorf("keel failed in %s, which is a bug: %v. keel://failures has the stack", origin, cause)
	}
}

// unsaved holds failures on their way to the store. Whoever logs one may be inside a transaction, and cannot wait.
type unsaved struct {
	mu       sync.Mutex
	failures []store.Failure
	// saving is held while they are written, and for good once the store is closed.
	saving sync.Mutex
}

// LogFailures returns a handler that passes records on to next, and keeps each error in the failure log.
// The attributes origin and stack take the place of the caller's own.
func (e *Engine) LogFailures(next slog.Handler) slog.Handler { return failureHandler{next, e} }

type failureHandler struct {
	slog.Handler
	engine *Engine
}

func (h failureHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return failureHandler{h.Handler.WithAttrs(attrs), h.engine}
}

func (h failureHandler) WithGroup(name string) slog.Handler {
	return failureHandler{h.Handler.WithGroup(name), h.engine}
}

func (h failureHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelError {
		return h.Handler.Handle(ctx, record)
	}
	caller, _ := runtime.CallersFrames([]uintptr{record.PC}).Next()
	origin, message, stack := caller.Function, record.Message, ""
	for attr := range record.Attrs {
		switch attr.Key {
		case "origin":
			origin = attr.Value.String()
		case "stack":
			stack = attr.Value.String()
		default:
			message += "; " + attr.Key + ": " + attr.Value.String()
		}
	}
	// Work that was cut short by a shutdown did not fail.
	if !strings.HasSuffix(message, context.Canceled.Error()) {
		h.engine.noteFailure(origin, message, cmp.Or(stack, string(debug.Stack())))
	}
	return h.Handler.Handle(ctx, record)
}

func (e *Engine) noteFailure(origin, message, stack string) {
	origin, message, now := policy.Headline(origin, 200), policy.Clip(scrub.Text(message), messageBytes), time.Now().UnixMicro()
	e.unsaved.add(store.Failure{
		ID: digest([]string{origin + message}), Origin: origin, Message: []byte(message), Stack: []byte(policy.Clip(scrub.Text(stack), stackBytes)),
		Times: 1, Began: now, Latest: now,
	})
	go e.saveFailuresSoon()
}

func (u *unsaved) add(f store.Failure) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if i := slices.IndexFunc(u.failures, func(other store.Failure) bool { return other.ID == f.ID }); i >= 0 {
		same := &u.failures[i]
		same.Times, same.Began, same.Latest = same.Times+f.Times, min(same.Began, f.Began), max(same.Latest, f.Latest)
	} else if len(u.failures) < mostUnsaved {
		u.failures = append(u.failures, f)
	}
}

func (u *unsaved) take() (f store.Failure, ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if ok = len(u.failures) > 0; ok {
		f, u.failures = u.failures[0], u.failures[1:]
	}
	return f, ok
}

// saveFailuresSoon leaves what it cannot save to Watch, which calls it again.
func (e *Engine) saveFailuresSoon() {
	if e.unsaved.saving.TryLock() {
		defer e.unsaved.saving.Unlock()
		e.saveFailures()
	}
}

func (e *Engine) saveFailures() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for f, ok := e.unsaved.take(); ok; f, ok = e.unsaved.take() {
		if e.Ready(ctx) != nil || e.Store.LogFailure(ctx, f) != nil {
			e.unsaved.add(f)
			return
		}
	}
}

// MarkFailuresRead marks the failures with those ids as read, or with none all.
func (e *Engine) MarkFailuresRead(ctx context.Context, ids ...string) error {
	return e.Store.Update(ctx, func(tx store.Tx) error { return tx.MarkRead(ctx, ids...) })
}

// catchCrashes logs the crash of an earlier worker, and has the runtime leave this one's for the next.
// A worker has no terminal, and a panic outside a job cannot be recovered.
func (e *Engine) catchCrashes() error {
	file, err := os.OpenFile(e.path("crash.log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	crash, err := io.ReadAll(io.LimitReader(file, stackBytes))
	if len(crash) > 0 {
		cause, _, _ := strings.Cut(strings.TrimSpace(string(crash)), "\n")
		e.noteFailure("worker", "a worker crashed: "+cause, string(crash))
		err = file.Truncate(0)
	}
	return errors.Join(err, debug.SetCrashOutput(file, debug.CrashOptions{}))
}
