package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"keel/policy"
	"keel/store"
)

// stopWait is how long Cancel waits for a turn to stop and its edits to be committed.
const stopWait = 20 * time.Second

// Message is more input for a session.
type Message struct {
	Session string
	// Node is empty for the session's owner.
	Node        string
	Text        string
	Attachments []Attachment
	Interrupt   bool
}

// Send hands a message to a session's agent. It reopens a session that has ended.
func (e *Engine) Send(ctx context.Context, by policy.Actor, key string, m Message) (policy.Session, error) {
	s, err := e.Session(ctx, m.Session)
	if err != nil {
		return s, err
	}
	if strings.TrimSpace(m.Text) == "" && len(m.Attachments) == 0 {
		return s, errors.New("the message is empty: give text or files")
	}
	files, discard, err := e.attach(s.ID, m.Attachments)
	if err != nil {
		return s, err
	}
	if s.Fleet != nil && len(files) > 0 {
		if err := e.Store.Step(ctx, func(tx store.Tx) error { return e.shareFiles(ctx, tx, s, "files") }); err != nil {
			discard()
			return s, err
		}
	}
	input := policy.Input{Kind: policy.InputMessage, Text: m.Text, Attachments: files}
	if s, err = e.steer(ctx, e.callOf(key, m), s.ID, policy.Event{Kind: policy.Said, By: by, Node: m.Node, Input: &input, Interrupt: m.Interrupt}); err != nil {
		discard()
	}
	return s, err
}

// Answer settles a decision. Giving the same answer again changes nothing.
func (e *Engine) Answer(ctx context.Context, by policy.Actor, a policy.Answer) (policy.Session, error) {
	a.Decision = strings.ToLower(strings.TrimSpace(a.Decision))
	s, err := e.steer(ctx, store.Call{}, policy.SessionOf(a.Decision), policy.Event{Kind: policy.Answered, By: by, Answer: &a})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return s, fmt.Errorf("no decision %q: call status to see the ones that wait", a.Decision)
	case errors.Is(err, policy.ErrStale):
		return s, nil
	case err != nil:
		return s, err
	}
	return s, e.rememberUnconfined(s, a.Decision)
}

// Cancel stops a session and keeps its edits on its branch. It is harmless on one that has ended.
func (e *Engine) Cancel(ctx context.Context, by policy.Actor, id, reason string) (policy.Session, error) {
	s, err := e.Session(ctx, id)
	if err != nil || s.State().Ended() {
		return s, err
	}
	if s, err = e.steer(ctx, store.Call{}, id, policy.Event{Kind: policy.Withdrawn, By: by, Text: reason}); err != nil {
		return s, err
	}
	if _, err := e.Wait(ctx, []string{s.ID}, true, stopWait, nil); err != nil {
		return s, err
	}
	return e.Session(ctx, id)
}

// Archive takes a session that is not running out of the lists. Its branch and its record stay.
// Work that is only in its worktree is given up only if discard is set.
func (e *Engine) Archive(ctx context.Context, by policy.Actor, id string, discard bool) error {
	e.Revive(ctx)
	s, err := e.Session(ctx, id)
	if err == nil && s.State() == policy.Waiting && !s.Busy() {
		s, err = e.Cancel(ctx, by, id, "")
	}
	if err != nil {
		return err
	}
	stillRuns := fmt.Errorf("session %s is running: call cancel first", s.ID)
	if !s.State().Ended() {
		return stillRuns
	}
	if err := e.removeWorktrees(ctx, s, discard); err != nil {
		return fmt.Errorf("%w. To give that up, pass discard", err)
	}
	_, err = e.commit(ctx, func(c *change) error {
		if err := c.load(ctx, id); err != nil {
			return err
		} else if !c.session.State().Ended() {
			return stillRuns
		}
		c.session.Archived, c.session.Kept = true, ""
		return c.step(ctx, policy.Event{Kind: policy.Noted, By: by, Text: "Archived."})
	})
	return err
}
