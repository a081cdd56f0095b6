package engine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"keel/config/safefs"
)

// Several homes may share a PostgreSQL store. A session that is not for the fleet has its worktree
// in the home that opened it, so there the name of a local queue ends in "_" and that home's id.

// homeSuffix is what this home's queues end in. A host's name may change, so the id is kept in a file.
func (e *Engine) homeSuffix() (string, error) {
	if e.Config.DatabaseURL == "" {
		return "", nil
	}
	id, err := os.ReadFile(e.path("id"))
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(digest([]string{e.site()})) // Processes that race for the file write the same.
		err = safefs.Replace(e.path("id"), id)
	}
	return "_" + strings.TrimSpace(string(id)), err
}

// foreign reports whether a local queue is another home's.
func (e *Engine) foreign(queue string) bool {
	return strings.Contains(queue, "_") && !strings.Contains(queue, e.suffix)
}

// vacancy is a run of looks that all found a queue without a worker.
type vacancy struct{ since, seen time.Time }

// abandoned reports whether another home has had two leases' time to start a worker for its queue, and has not.
func (e *Engine) abandoned(ctx context.Context, queue string) bool {
	lease, err := e.Store.Lease(ctx, queue)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && !lease.Expired() {
		delete(e.vacancies, queue)
		return false
	}
	v := e.vacancies[queue]
	if time.Since(v.seen) > 3*watchEvery {
		v.since = time.Now()
	}
	e.vacancies[queue] = vacancy{v.since, time.Now()}
	return time.Since(v.since) > 2*e.Config.Worker.Lease
}
