package store

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

// After each look, followers rest for restFactor times as long as it took, and at most longestRest.
const (
	restFactor  = 9
	longestRest = 100 * time.Millisecond
)

// followers answers a ring of the bell with one query for all of a process's waiters,
// and wakes only those whose sessions have changed.
type followers struct {
	db    bun.IDB
	bell  *bell
	start sync.Once

	mu sync.Mutex
	of map[string]*followed
}

type followed struct {
	seen    revision
	waiters map[chan struct{}]Interest
}

// revision differs after each save of a session, and is zero for one that is gone.
type revision struct {
	Seq, Updated int64
	running      bool
}

// Interest is which changes of a session a follower is woken for.
type Interest int

// A session takes many steps for each time that it stops.
const (
	EveryStep Interest = iota
	// NotRunning passes over the changes after which the session still runs.
	NotRunning
)

// Follow returns a channel that is sent to when any process has changed one of the sessions, and sometimes when none has.
// Call it before reading, so that no change can fall between the two.
func (s *Store) Follow(interest Interest, sessions ...string) (changed <-chan struct{}, stop func()) {
	f, waiter := s.followers, make(chan struct{}, 1)
	f.start.Do(func() { go f.run(f.bell.next()) })
	f.mu.Lock()
	defer f.mu.Unlock()
	sessions = slices.Compact(slices.Sorted(slices.Values(sessions)))
	for _, id := range sessions {
		if f.of[id] == nil {
			f.of[id] = &followed{seen: revision{Seq: -1}, waiters: map[chan struct{}]Interest{}}
		}
		f.of[id].waiters[waiter] = interest
	}
	return waiter, sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, id := range sessions {
			if delete(f.of[id].waiters, waiter); len(f.of[id].waiters) == 0 {
				delete(f.of, id)
			}
		}
	})
}

func (f *followers) run(rung <-chan struct{}) {
	for {
		select {
		case <-rung:
		case <-f.bell.ctx.Done():
			return
		}
		rung = f.bell.next()
		began := time.Now()
		f.look()
		pause(f.bell.ctx, min(restFactor*time.Since(began), longestRest))
	}
}

func (f *followers) look() {
	f.mu.Lock()
	ids := slices.Sorted(maps.Keys(f.of))
	f.mu.Unlock()
	if len(ids) == 0 {
		return
	}
	// After a failure all seem to be gone, so that each waiter reads for itself and meets the error.
	now, _ := f.revisions(ids)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		session := f.of[id]
		if session == nil || session.seen == now[id] {
			continue
		}
		session.seen = now[id]
		for waiter, interest := range session.waiters {
			if interest == NotRunning && session.seen.running {
				continue
			}
			select {
			case waiter <- struct{}{}:
			default:
			}
		}
	}
}

func (f *followers) revisions(ids []string) (map[string]revision, error) {
	var rows []Heading
	err := f.db.NewSelect().Table("sessions").Column("id", "seq", "updated", "state").Where("id IN (?)", bun.List(ids)).Scan(f.bell.ctx, &rows)
	found := make(map[string]revision, len(rows))
	for _, row := range rows {
		found[row.ID] = revision{row.Seq, row.Updated, row.State == policy.Running}
	}
	return found, err
}
