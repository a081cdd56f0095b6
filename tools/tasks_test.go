package tools

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"keel/engine"
)

func TestASlowCallBecomesATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tasks Tasks
		call, hangUp := context.WithCancel(t.Context())
		result, err := tasks.start(call, new(engine.Engine), func(ctx context.Context) (any, error) {
			<-time.After(time.Minute)
			return "late", ctx.Err()
		})
		hangUp()
		pending, ok := result.(Pending)
		if !ok {
			t.Fatal(result, err)
		}
		for _, want := range []any{nil, "late", "late"} {
			if got, err := tasks.Await(t.Context(), new(engine.Engine), pending.Task, 30*time.Second); got != want || err != nil {
				t.Errorf("got %v, %v, want %v", got, err, want)
			}
		}
		<-time.After(TaskKept + time.Second)
		if _, err := tasks.Await(t.Context(), new(engine.Engine), pending.Task, 0); err == nil {
			t.Error("the result is kept for ever")
		}
	})
}

func TestCancellingACallStopsItsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		// The test cannot end while the work waits.
		_, err := new(Tasks).start(call, new(engine.Engine), func(ctx context.Context) (any, error) { return <-ctx.Done(), nil })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	})
}
