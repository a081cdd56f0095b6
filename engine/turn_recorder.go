package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"keel/engine/extend"
	"keel/policy"
	"keel/turn"
)

const (
	// askGrace is how long an agent has to end its turn by itself after it asks a question.
	askGrace = 30 * time.Second
	// activityBytes bounds one entry of the log. The agent's final answer is kept apart.
	activityBytes = 4000
)

// Turn is a running turn, as its own tools see it.
type Turn struct {
	// Session and Node are as they stood when the turn began.
	Session policy.Session
	Node    *policy.Node
	// Dir is the turn's working folder.
	Dir string
	// Kit is its scripts, hooks and integrations.
	Kit      *extend.Kit
	recorder *recorder
}

// Engine is the engine as the turn's tools have it.
func (t Turn) Engine() *Engine { return t.recorder.engine }

// Declare records the turn's outcome. A question stands once it is asked.
func (t Turn) Declare(ctx context.Context, outcome policy.Outcome) error {
	r := t.recorder
	run, err := r.record(ctx, policy.Activity{Outcome: &outcome})
	if errors.Is(err, policy.ErrStale) {
		return errors.New("this turn is over: end your answer now")
	} else if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.declared = run.Outcome; run.Asks() && r.grace == nil {
		r.grace = time.AfterFunc(askGrace, r.stop)
	}
	return nil
}

// recorder writes what a turn does to the log as it happens, so that a crash loses none of it.
type recorder struct {
	engine  *Engine
	session string
	run     int
	stop    context.CancelFunc

	mu       sync.Mutex
	calls    map[string]toolCall
	declared *policy.Outcome
	grace    *time.Timer
}

type toolCall struct {
	tool    string
	started time.Time
}

func (e *Engine) newRecorder(session string, run int, stop context.CancelFunc) *recorder {
	return &recorder{engine: e, session: session, run: run, stop: stop, calls: map[string]toolCall{}}
}

func (r *recorder) observe(a turn.Activity) {
	activity := policy.Activity{Conversation: a.Conversation, Text: policy.Clip(policy.Prose(a.Text), activityBytes), Tool: a.Tool, CallID: a.CallID, Failed: a.Failed}
	r.mu.Lock()
	switch a.Kind {
	case turn.ToolStarted:
		r.calls[a.CallID] = toolCall{a.Tool, time.Now().UTC()}
	case turn.ToolEnded:
		call, ok := r.calls[a.CallID]
		if !ok {
			call = toolCall{a.Tool, time.Now().UTC()}
		}
		delete(r.calls, a.CallID)
		activity.Tool, activity.Called = call.tool, call.started
	case turn.Used:
		activity.Usage = &a.Usage
	}
	r.mu.Unlock()
	if _, err := r.record(context.Background(), activity); err != nil && !errors.Is(err, policy.ErrStale) {
		slog.Error("record a turn's activity", "session", r.session, "error", err)
	}
}

// record also stops a turn that has been told to, or that has passed to another worker.
func (r *recorder) record(ctx context.Context, activity policy.Activity) (policy.Run, error) {
	s, err := r.engine.apply(ctx, r.session, policy.Event{Kind: policy.Acted, Run: r.run, Activity: &activity})
	if errors.Is(err, policy.ErrStale) {
		r.stop()
	}
	if err != nil {
		return policy.Run{}, err
	}
	run := *s.RunOf(r.run).Run
	if run.Stopping {
		r.stop()
	}
	return run, nil
}

// close returns what the turn declared through its tools.
func (r *recorder) close() *policy.Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grace != nil {
		r.grace.Stop()
	}
	return r.declared
}
