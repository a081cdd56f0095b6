package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"keel/config"
	"keel/config/scrub"
	"keel/engine/catalog"
	"keel/policy"
	"keel/store"
)

// change is one transaction on one session.
type change struct {
	store.Tx
	session policy.Session
	log     []policy.Event
	notify  config.Notify
	// scoped says that it is made for a caller who has only some projects.
	scoped bool
	// freed is the enrolled worker whose job ends with this change.
	freed string
}

// step applies an event, and writes the case, its log and its jobs.
func (c *change) step(ctx context.Context, event policy.Event) error {
	s := &c.session
	event.At = time.Now().UTC()
	scrub.Value(&event)
	next, effects, err := policy.Step(s.Case, event)
	if err != nil {
		return err
	}
	s.Case, c.log = next, append(c.log, effects.Log...)
	s.Sealed = s.Sealed || c.scoped
	s.Archived = s.Archived && s.State().Ended()
	if s.Sealed { // An agent in the catalog could staff any project.
		effects.Register = nil
	}
	for _, agent := range effects.Register {
		if err := c.Lock(ctx, "catalog"); err != nil {
			return err
		}
		if _, err := catalog.Get[policy.Agent](ctx, c.Reader, agent.Handle); errors.Is(err, store.ErrNotFound) {
			if err := c.Put(ctx, agent); err != nil {
				return err
			}
		}
	}
	if effects.Tidy {
		effects.Start = append(effects.Start, tidying)
	}
	for _, run := range effects.Start {
		if err := c.enqueue(ctx, store.Task{Session: s.ID, Run: run}); err != nil {
			return err
		}
	}
	for _, job := range effects.Stop {
		if err := c.Interrupt(ctx, job); err != nil {
			return err
		}
	}
	if err := c.announce(ctx, effects.Log); err != nil {
		return err
	}
	return c.Save(ctx, s, effects.Log)
}

// commit runs edit in a transaction, and then reports its events.
// Other sessions' edits may run beside it, and it may run more than once: see [store.Store.Step].
func (e *Engine) commit(ctx context.Context, edit func(*change) error) (*change, error) {
	c := &change{}
	err := e.Store.Step(ctx, func(tx store.Tx) error {
		*c = change{Tx: tx, notify: e.Config.Notify, scoped: e.Caller.Scoped()}
		return edit(c)
	})
	if err != nil {
		return c, err
	}
	for _, event := range c.log {
		e.observe(c.session, event)
	}
	return c, nil
}

// load reads the session, and keeps every other change off it.
func (c *change) load(ctx context.Context, id string) (err error) {
	if err := c.Lock(ctx, "session "+strings.ToLower(strings.TrimSpace(id))); err != nil {
		return err
	}
	c.session, err = readSession(ctx, c.Reader, id)
	return err
}

// apply commits an event that leaves the session with its present worker.
func (e *Engine) apply(ctx context.Context, id string, event policy.Event) (policy.Session, error) {
	c, err := e.commit(ctx, func(c *change) error {
		if err := c.load(ctx, id); err != nil {
			return err
		}
		return c.step(ctx, event)
	})
	return c.session, err
}

// command commits a caller's edit, and sees that a worker takes up whatever it queues.
// A call whose key was seen before changes nothing, and returns that call's session.
func (e *Engine) command(ctx context.Context, call store.Call, edit func(*change) error) (policy.Session, error) {
	if err := e.whole.startInline(ctx); err != nil {
		return policy.Session{}, err
	}
	if !e.glanced() {
		e.succeedOlder(ctx)
	}
	c, err := e.commit(ctx, func(c *change) (err error) {
		var seen bool
		if c.session, seen, err = repeated(ctx, c.Reader, call); seen || err != nil {
			return err
		}
		if err := edit(c); err != nil || call.IdempotencyKey == "" {
			return err
		}
		call.Session = c.session.ID
		return c.Remember(ctx, call)
	})
	if err == nil {
		e.whole.reviveQueue(context.WithoutCancel(ctx), c.session.Queue)
	}
	return c.session, err
}

// steer is a command on an existing session.
func (e *Engine) steer(ctx context.Context, call store.Call, id string, event policy.Event) (policy.Session, error) {
	e.Glance(ctx)
	asksForMore := event.Kind == policy.Said || event.Kind == policy.Revised || event.Kind == policy.Retried
	if asksForMore {
		if err := e.catchUp(ctx, id); err != nil {
			return policy.Session{}, err
		}
	}
	if err := e.sendAhead(ctx, id, event); err != nil {
		return policy.Session{}, err
	}
	return e.command(ctx, call, func(c *change) error {
		if err := c.load(ctx, id); err != nil {
			return err
		}
		if err := e.adopt(ctx, c); err != nil {
			return err
		}
		ended := c.session.End != ""
		if err := c.step(ctx, event); err != nil {
			return err
		}
		if err := e.takeOverCost(ctx, c, ended, asksForMore); err != nil || !event.Interrupt {
			return err
		}
		for _, seat := range c.session.Roster {
			for i := range c.session.Member(seat.Handle).Runners() {
				if err := c.Pause(ctx, account(c.session, seat.Handle, policy.Runner{Index: i}), time.Time{}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// callOf fingerprints a request, so that a key cannot be reused for a different one.
func (e *Engine) callOf(key string, request any) store.Call {
	if key == "" {
		return store.Call{}
	}
	if e.Caller.Name != "" {
		key += " of caller " + digest([]string{e.Caller.Key()})
	}
	data, _ := json.Marshal(request) // Requests are plain data.
	return store.Call{IdempotencyKey: key, Fingerprint: fmt.Sprintf("%x", sha256.Sum256(data))}
}

func repeated(ctx context.Context, r store.Reader, call store.Call) (s policy.Session, seen bool, err error) {
	if call.IdempotencyKey == "" {
		return s, false, nil
	}
	switch first, err := r.Call(ctx, call.IdempotencyKey); {
	case errors.Is(err, store.ErrNotFound):
		return s, false, nil
	case err != nil:
		return s, false, err
	case first.Fingerprint != call.Fingerprint:
		return s, false, fmt.Errorf("idempotency_key %q was used for a different call, on session %s: use a new key", call.IdempotencyKey, first.Session)
	default:
		s, err = r.Session(ctx, first.Session)
		return s, true, err
	}
}

// Session reads one session.
func (e *Engine) Session(ctx context.Context, id string) (policy.Session, error) {
	return readSession(ctx, e.Store.Reader, id)
}

func readSession(ctx context.Context, r store.Reader, id string) (policy.Session, error) {
	s, err := r.Session(ctx, strings.ToLower(strings.TrimSpace(id)))
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("session %q %w: call status to list the sessions", id, err)
	}
	return s, err
}
