package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"keel/engine"
	"keel/resources"
	"keel/store"
)

const (
	// callTime leaves room under the 25 s within which every call answers.
	callTime = 20 * time.Second
	// TaskKept is how long a finished task's result waits to be fetched.
	TaskKept = time.Hour
)

// Tasks holds the calls that outlasted their time. They live in the server's memory, and on a shared
// server in the store too, for its replicas. Slow tools are all safe to call again.
type Tasks struct {
	// Patience is how long a call may take before it becomes a task. Zero is 20 s.
	Patience time.Duration
	running  sync.Map // id to *task
}

// The errors of [Tasks.Await].
var (
	ErrNoTask    = errors.New("no task")
	ErrCancelled = errors.New("the task was cancelled")
)

type task struct {
	id     string
	ctx    context.Context
	ended  time.Time
	cancel context.CancelCauseFunc
	done   chan struct{}
	result any
	err    error
}

// Pending stands in for the result of a call that goes on.
type Pending struct {
	Task string `json:"task"`
	Next string `json:"next"`
}

func (ts *Tasks) patience() time.Duration { return cmp.Or(ts.Patience, callTime) }

// begin runs work that may outlive its call.
func begin(ctx context.Context, run func(context.Context) (any, error)) *task {
	background, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	t := &task{id: strconv.FormatInt(time.Now().Unix(), 36) + "-" + strings.ToLower(rand.Text()), ctx: background, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel(nil)
		if t.result, t.err = run(background); background.Err() != nil {
			t.err = context.Cause(background)
		}
		t.ended = time.Now()
	}()
	return t
}

// start returns the work's result if that comes in time, and otherwise its task.
func (ts *Tasks) start(ctx context.Context, e *engine.Engine, run func(context.Context) (any, error)) (any, error) {
	t := begin(ctx, run)
	select {
	case <-t.done:
		return t.result, t.err
	case <-ctx.Done():
		t.cancel(nil)
		return nil, ctx.Err()
	case <-time.After(ts.patience()):
		return ts.keep(e, t), nil
	}
}

func (ts *Tasks) keep(e *engine.Engine, t *task) Pending {
	ts.running.Store(t.id, t)
	e.ShareSlowCall(t.ctx, t.id, t.done, TaskKept, func() ([]byte, error) {
		if t.err != nil {
			return nil, t.err
		}
		return resources.Encode(t.result)
	})
	go func() {
		<-t.done
		time.AfterFunc(TaskKept, func() { ts.running.Delete(t.id) })
	}()
	return Pending{Task: t.id, Next: "The work goes on. Call wait with this task."}
}

// Ended is when a task of this server ended, or else now. Ask only of one whose result has come.
func (ts *Tasks) Ended(id string) time.Time {
	if found, ok := ts.running.Load(id); ok {
		return found.(*task).ended.UTC()
	}
	return time.Now().UTC()
}

// TaskCreated is when a task began. Its id says so, for any replica to read.
func TaskCreated(id string) time.Time {
	began, _, _ := strings.Cut(id, "-")
	seconds, _ := strconv.ParseInt(began, 36, 64) // An id of no task has no time.
	return time.Unix(seconds, 0).UTC()
}

// Cancel stops a task that runs in this server.
func (ts *Tasks) Cancel(id string) {
	if found, ok := ts.running.Load(id); ok {
		found.(*task).cancel(ErrCancelled)
	}
}

// Await returns a task's result, or nil if it is still running at the timeout.
func (ts *Tasks) Await(ctx context.Context, e *engine.Engine, id string, timeout time.Duration) (any, error) {
	var found any
	if ts != nil {
		found, _ = ts.running.Load(id)
	}
	t, ok := found.(*task)
	if !ok {
		result, err := e.AwaitSlowCall(ctx, id, timeout)
		switch {
		case errors.Is(err, store.ErrNotFound):
			err = fmt.Errorf("%w %q in this server, which may have restarted: make the first call again", ErrNoTask, id)
		case err != nil && err.Error() == ErrCancelled.Error(): // Only its text has come through the store.
			err = ErrCancelled
		case result != nil:
			return json.RawMessage(result), nil
		}
		return nil, err
	}
	select {
	case <-t.done:
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	select {
	case <-t.done: // It wins over a timeout of 0.
		return t.result, t.err
	default:
		return nil, ctx.Err()
	}
}
