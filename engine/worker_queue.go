package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"keel/policy"
	"keel/store"
)

// A session's secrets are never stored. They live in the environment of its worker,
// which inherits them from the keel that starts it. So there is one queue, and one
// worker, for each set of secrets and of the settings that a worker acts on: "<secrets>-<settings>".
// An ephemeral process has a queue of its own.
const ephemeralPrefix = "ephemeral-"

// sharedQueue names the queue of the worker that this process would start for those secrets.
func (e *Engine) sharedQueue(secrets []string) string {
	telemetry := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "OTEL_") })
	held, _ := secretValues(secrets)
	return digest(held) + "-" + digest(append(telemetry, e.Store.Name, fmt.Sprint(e.Config.Notify))) + e.suffix
}

// secretValues returns this process's entries for those variables, and the names that it lacks.
func secretValues(names []string) (entries, missing []string) {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			entries = append(entries, name+"="+value)
		} else {
			missing = append(missing, name)
		}
	}
	return entries, missing
}

func sameSecrets(a, b string) bool { return secretsPart(a) == secretsPart(b) }

func secretsPart(queue string) string {
	part, _, _ := strings.Cut(queue, "-")
	return part
}

// account names who a provider's rate limit applies to.
func account(s policy.Session, handle string, runner policy.Runner) string {
	member := s.Runner(handle, runner)
	name := string(member.Agent.Provider)
	// These have a limit for each model, and a fallback may be another model of the same account.
	if a := member.Agent; runner.Index > 0 || a.Provider == policy.API || a.Provider == policy.OpenCode {
		name += " " + digest([]string{a.Endpoint, a.Model, a.Command})
	}
	if member.Access.Billing == policy.BilledByLogin {
		return name
	}
	return name + " " + s.Account
}

// ownQueue is where this process sends a session's jobs.
func (e *Engine) ownQueue(s policy.Session) string {
	if s.Fleet != nil {
		return waitingPrefix
	} else if inline := e.inlineWorker(); inline != nil {
		return inline.queue
	}
	return e.sharedQueue(s.Secrets)
}

// adopt moves a session whose worker is gone to this process's queue, if this process can serve it.
func (e *Engine) adopt(ctx context.Context, c *change) error {
	s := &c.session
	held, missing := secretValues(s.Secrets)
	own := e.ownQueue(*s)
	// A session leaves the home that has its worktree only by the answer to a decision that says so.
	stranded := slices.ContainsFunc(s.Pending(), func(d policy.Decision) bool { return d.Kind == policy.DecideResume })
	if e.foreign(s.Queue) && !stranded {
		return nil
	} else if own == s.Queue || len(missing) > 0 && !strings.HasPrefix(s.Queue, ephemeralPrefix) {
		return nil
	}
	lock, err := e.vacant(ctx, c.Reader, s.Queue)
	if lock == nil {
		return err
	}
	defer lock.Close()
	s.Queue = own
	if len(missing) > 0 || digest(held) == s.Account {
		return nil
	}
	note := "The process that resumed this session has another value for " + strings.Join(s.Secrets, " or ") + ", which its turns now use."
	return c.step(ctx, policy.Event{Kind: policy.Noted, Text: note})
}

func (e *Engine) lockPath(queue string) string { return e.path("run", queue+".lock") }

// vacant locks a queue that has no worker, or whose worker has let its lease expire.
// It returns nil if the queue is served.
func (e *Engine) vacant(ctx context.Context, r store.Reader, queue string) (*flock.Flock, error) {
	if err := os.MkdirAll(e.path("run"), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(e.lockPath(queue))
	locked, err := lock.TryLock()
	if !locked && err == nil {
		lease, leaseErr := r.Lease(ctx, queue)
		if errors.Is(leaseErr, store.ErrNotFound) || leaseErr == nil && !lease.Expired() {
			return nil, nil
		}
		// A stalled worker keeps its lock, but on a file that no longer has a name.
		if err = errors.Join(leaseErr, os.RemoveAll(lock.Path())); err == nil {
			locked, err = lock.TryLock()
		}
	}
	if !locked {
		return nil, err
	}
	// The lock says nothing of a worker that shares the store from another home.
	if lease, err := r.Lease(ctx, queue); err == nil && !lease.Expired() && lease.Home != e.site() {
		return nil, lock.Close()
	}
	return lock, nil
}
