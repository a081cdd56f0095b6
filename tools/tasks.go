package tools

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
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
	// taskKept is how long a finished task's result waits to be fetched.
	taskKept = time.Hour
)

// Tasks holds the calls that outlasted their time. They live in the server's memory, and on a shared
// server in the store too, for its replicas. Slow tools are all safe to call again.
type Tasks struct {
	// Patience is how long a call may take before it becomes a task. Zero is 20 s.
	Patience time.Duration
	running  sync.Map // id to *task
}

type task struct {
	done   chan struct{}
	result any
	err    error
}

// Pending stands in for the result of a call that goes on.
type Pending struct {
	Task string `json:"task"`
	Next string `json:"next"`
}

func (ts *Tasks) start(ctx context.Context, e *engine.Engine, run func(context.Context) (any, error)) (any, error) {
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t, id := &task{done: make(chan struct{})}, strings.ToLower(rand.Text()[:8])
	go func() {
		defer close(t.done)
		defer cancel()
		t.result, t.err = run(background)
	}()
	patience := ts.Patience
	if patience == 0 {
		patience = callTime
	}
	select {
	case <-t.done:
		return t.result, t.err
	case <-ctx.Done():
		cancel()
		return nil, ctx.Err()
	case <-time.After(patience):
	}
	ts.running.Store(id, t)
	e.ShareSlowCall(background, id, t.done, taskKept, func() ([]byte, error) {
		if t.err != nil {
			return nil, t.err
		}
		return resources.Encode(t.result)
	})
	go func() {
		<-t.done
		time.AfterFunc(taskKept, func() { ts.running.Delete(id) })
	}()
	return Pending{Task: id, Next: "The work goes on. Call wait with this task."}, nil
}

// await returns a task's result, or nil if it is still running at the timeout.
func (ts *Tasks) await(ctx context.Context, e *engine.Engine, id string, timeout time.Duration) (any, error) {
	var found any
	if ts != nil {
		found, _ = ts.running.Load(id)
	}
	t, ok := found.(*task)
	if !ok {
		result, err := e.AwaitSlowCall(ctx, id, timeout)
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("no task %q in this server, which may have restarted: make the first call again", id)
		} else if result != nil {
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
