package store

import (
	"context"
	"time"

	"github.com/uptrace/bun"
)

// dismissWait is how long workers have to stop their turns and commit the edits.
const dismissWait = 20 * time.Second

// Succeed asks a worker to give its queue to a worker of that program, and to leave when its running jobs have ended.
func (s *Store) Succeed(ctx context.Context, worker, program string) error {
	_, err := s.direct.NewUpdate().Table("leases").Set("successor = ?", program).Where("worker = ?", worker).Exec(ctx)
	return err
}

// Dismiss has every worker stop its jobs at once and leave, starting the successor, if one is given, in its place.
// It does not wait for ever: the runs of a worker that is stuck are taken up like a dead one's.
// Every later format keeps the columns that it uses.
func (s *Store) Dismiss(ctx context.Context, successor string) error {
	for began := time.Now(); time.Since(began) < dismissWait; pause(ctx, 25*time.Millisecond) {
		live := func(q bun.QueryBuilder) bun.QueryBuilder { return q.Where("expires > " + s.backend.phrases().clock) }
		if some, err := s.reader.NewSelect().Table("leases").Column("worker").ApplyQueryBuilder(live).Exists(ctx); !some {
			return err
		}
		_, err := s.direct.NewUpdate().Table("leases").Set("dismissed = ?, successor = ?", true, successor).
			ApplyQueryBuilder(live).Where("NOT dismissed").Exec(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

// Retire moves a worker's lease and its running jobs to a queue of their own, which frees the one that it served.
func (t Tx) Retire(ctx context.Context, worker, from, to string) error {
	var queue string
	if err := t.db.NewUpdate().Table("leases").Set("queue = ?", to).Where("worker = ?", worker).Returning("queue").Scan(ctx, &queue); err != nil {
		return notFound(err)
	}
	_, err := t.db.NewUpdate().Table("river_job").Set("queue = ?", to).Where("queue = ? AND state = 'running'", from).Exec(ctx)
	return err
}

// Requeue moves the jobs that wait on one queue to another.
func (t Tx) Requeue(ctx context.Context, from, to string) error {
	_, err := t.db.NewUpdate().Table("river_job").Set("queue = ?", to).
		Where("queue = ? AND state IN (?) AND state <> 'running'", from, bun.List(unfinished())).Exec(ctx)
	return err
}
