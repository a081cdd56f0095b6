package turn

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"syscall"
	"time"

	"keel/policy"
	"keel/turn/process"
)

// Patience is how long a [Spare] may be kept waiting.
const Patience = 5 * time.Minute

// A patient is a provider whose program can start without its message, and asks no model until it has that.
type patient interface {
	provider
	// message is the program's input.
	message() (io.Reader, error)
	// premises describes what the program reads as it starts.
	premises() []string
}

// Spare is a CLI that was started ahead of its turn. It serves that one turn, or none.
type Spare struct {
	// spec is what it was started with.
	spec    Spec
	record  *record
	agent   patient
	confine *process.Confinement
	input   *os.File
	// read is the premises at its start.
	read []string
	born time.Time
	end  context.CancelCauseFunc

	started, done chan struct{}
	result        policy.TurnResult
	// spoilt says that it has ended or spoken without a turn. The record's lock guards it, and claimed.
	spoilt, claimed bool
}

// Waits reports whether a provider's CLI can be started ahead.
func Waits(provider policy.Provider) bool {
	return provider == policy.Claude || provider == policy.Codex
}

// startsQuietly reports whether a CLI without a prompt would run nothing of the user's, and leave the login alone.
func startsQuietly(spec Spec) bool {
	switch spec.Agent.Provider {
	case policy.Claude:
		return claudeStartsQuietly(spec.Env)
	case policy.Codex:
		return spec.Access.Billing == policy.BilledByKey || !codexLoginIsDue(spec.Env)
	}
	return false
}

// renewalMargin is how long before its end a login may be renewed by a spare. To kill that as it renews would lose the login.
const renewalMargin = 3 * Patience

// StartAhead starts the CLI of a turn that is not yet due. It returns nil if that fails, or would have any effect.
// Call [Spare.Run] or [Spare.End] within [Patience].
func StartAhead(spec Spec) *Spare {
	// A grant makes its file, so that the sandbox can name it.
	if len(items(spec.Allow)) > 0 || !startsQuietly(spec) {
		return nil
	}
	ctx, end := context.WithCancelCause(context.Background())
	s := &Spare{spec: spec, end: end, started: make(chan struct{}), done: make(chan struct{})}
	if spec.Hooks != nil {
		spec.Hooks = func(context.Context, policy.ToolEvent) string { return "The turn has not begun." }
	}
	s.record = newRecord(spec, func(Activity) { s.spoilt = true }, func() { end(nil) })
	s.record.spare = s
	go func() {
		defer close(s.done)
		s.result = s.record.runToEnd(ctx)
	}()
	select {
	case <-s.started:
		return s
	case <-s.done:
		return nil
	}
}

// run is [process.Run] with the input held back.
func (s *Spare) run(ctx context.Context, cmd process.Spec, agent patient) (process.Exit, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return process.Exit{}, err
	}
	defer stdin.Close()
	defer input.Close()
	s.agent, s.confine, s.input = agent, cmd.Confine, input
	s.read, s.born = s.premises(), time.Now()
	cmd.Stdin, cmd.Timeout = stdin, cmd.Timeout+2*Patience // The record holds it to the turn's own limit.
	cmd.Started = func() { close(s.started) }
	exit, err := process.Run(ctx, cmd)

	s.record.mu.Lock()
	defer s.record.mu.Unlock()
	s.spoilt = true
	exit.Duration = max(1, exit.Duration-s.record.result.Spawned.Sub(s.born))
	return exit, err
}

func (s *Spare) premises() []string {
	// claude replaces this file all the time, and a confined one has a copy.
	outline := s.confine.Outline(process.Getenv(s.spec.Env, "HOME"), ".claude.json")
	if dir, err := os.Stat(s.spec.Dir); err == nil { // A worktree that was deleted is made again.
		outline = append(outline, fmt.Sprint(s.spec.Dir, " ", dir.Sys().(*syscall.Stat_t).Ino))
	}
	return slices.Concat(outline, s.agent.premises(), []string{stamp(s.spec.Access.Path), time.Now().Format(time.DateOnly)})
}

// Fits reports whether a CLI that started now, for that turn, would be the same as this one.
func (s *Spare) Fits(spec Spec) bool {
	fixed := func(spec Spec) Spec {
		// These only reach the record, or the program's input.
		spec.Prompt, spec.Hooks, spec.BudgetTokens, spec.Silence = "", nil, 0, 0
		if spec.Agent.Provider != policy.Claude {
			spec.BudgetUSD = 0
		}
		return spec
	}
	if (spec.Hooks == nil) != (s.spec.Hooks == nil) || !reflect.DeepEqual(fixed(spec), fixed(s.spec)) {
		slog.Debug("a CLI that was started ahead has other terms than its turn", "tag", spec.ID)
		return false
	}
	if now := s.premises(); !slices.Equal(s.read, now) {
		changed := slices.DeleteFunc(now, func(file string) bool { return slices.Contains(s.read, file) })
		slog.Debug("a CLI that was started ahead has read files that have since changed", "tag", spec.ID, "files", changed)
		return false
	}
	return true
}

// Run is [Run], for a turn that the spare [Spare.Fits]. If its CLI has not lasted, another is started.
func (s *Spare) Run(ctx context.Context, spec Spec, observe func(Activity)) policy.TurnResult {
	if ctx.Err() != nil || !s.claim(spec, observe) {
		s.End()
		slog.Debug("a CLI that was started ahead has not lasted", "tag", spec.ID, "ending", s.result.Detail)
		return Run(ctx, spec, observe)
	}
	defer context.AfterFunc(ctx, s.record.cancel)()
	<-s.done
	return s.result
}

func (s *Spare) claim(spec Spec, observe func(Activity)) bool {
	r := s.record
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.spoilt || r.verdict.kind != "" || r.stopped.kind != "" {
		return false
	}
	r.spec = spec
	message, err := s.agent.message()
	if err != nil {
		return false
	}
	s.claimed, r.observe, r.heard = true, observe, time.Now()
	r.result.Ahead, r.result.Spawned, r.result.FirstOutput = true, r.heard, 0
	go func() {
		_, _ = io.Copy(s.input, message) // A CLI that does not read it says why.
		s.input.Close()
	}()
	return true
}

// End kills a CLI that has had no turn, and returns when it is gone. Given time, claude would write to its conversation.
func (s *Spare) End() {
	s.end(process.ErrUnwanted)
	<-s.done
}
