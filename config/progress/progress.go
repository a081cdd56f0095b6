// Package progress lets long work say what it is doing, to whoever its context names.
// With nobody named, it costs one look at the context.
package progress

import "context"

// Watcher is told a step's latest text, and an empty text when the step ends.
type Watcher func(step *Step, text string)

type key struct{}

// With has the steps under the returned context shown to watch, or with nil to nobody.
func With(ctx context.Context, watch Watcher) context.Context {
	return context.WithValue(ctx, key{}, watch)
}

// Step is a piece of work that is under way. Several may be at once.
type Step struct{ watch Watcher }

// Begin starts a step. The caller must end it before it prints a result.
func Begin(ctx context.Context, text string) *Step {
	watch, _ := ctx.Value(key{}).(Watcher)
	step := &Step{watch}
	step.Say(text)
	return step
}

// Say replaces the step's text.
func (s *Step) Say(text string) {
	if s.watch != nil {
		s.watch(s, text)
	}
}

// End ends the step.
func (s *Step) End() { s.Say("") }
