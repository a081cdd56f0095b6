package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/uptrace/bun"

	"keel/policy"
)

// Enrol stores what a worker offers, with its lease.
func (s *Store) Enrol(ctx context.Context, worker string, offer policy.Worker) error {
	data, err := json.Marshal(offer)
	if err == nil {
		_, err = s.direct.NewUpdate().Table("leases").Set("enrolment = ?", data).Where("worker = ?", worker).Exec(ctx)
	}
	return err
}

// Offer is what an enrolled worker offers. It has no name for any other.
func (l Lease) Offer() (offer policy.Worker) {
	_ = json.Unmarshal(l.Enrolment, &offer) // Enrol wrote it, or it is empty.
	return offer
}

// Backlog counts the unfinished jobs of each queue that has any.
func (r Reader) Backlog(ctx context.Context) (map[string]int, error) {
	var rows []struct {
		Queue string
		Jobs  int
	}
	err := r.db.NewSelect().Table("river_job").ColumnExpr("queue, COUNT(*) AS jobs").Where("state IN (?)", bun.List(unfinished())).Group("queue").Scan(ctx, &rows)
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.Queue] = row.Jobs
	}
	return counts, err
}

// Due is a job that waits only for room.
type Due struct {
	Task
	policy.Precedence
	ID    int64
	Queue string
}

// dueLimit is how far into a queue the search for the fairest job looks.
const dueLimit = 256

// Due lists the first of a queue's due jobs, in the order in which River would start them.
func (r Reader) Due(ctx context.Context, queue string) ([]Due, error) {
	var rows []struct {
		ID       int64
		Priority int
		Args     string
	}
	phrases := r.backend.phrases()
	err := r.db.NewSelect().Table("river_job").ColumnExpr("id, priority, "+phrases.jobArgs+" AS args").
		Where("queue = ? AND state = 'available' AND scheduled_at <= "+phrases.now, queue).Order("priority", "scheduled_at", "id").Limit(dueLimit).Scan(ctx, &rows)
	if len(rows) == 0 {
		return nil, err
	}
	running, err := r.TurnsBySession(ctx)
	due := make([]Due, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal([]byte(row.Args), &due[i].Task); err != nil {
			return nil, err
		}
		due[i].ID, due[i].Queue, due[i].Precedence = row.ID, queue, policy.Precedence{Rank: row.Priority, Running: running[due[i].Session]}
	}
	return due, err
}

// TurnsBySession counts the running turns of each session that has any.
func (r Reader) TurnsBySession(ctx context.Context) (map[string]int, error) {
	var sessions []string
	err := r.db.NewSelect().Model((*liveTurn)(nil)).Column("session").Scan(ctx, &sessions)
	counts := map[string]int{}
	for _, session := range sessions {
		counts[session]++
	}
	return counts, err
}

// Move gives a job to another queue, and reports whether it was still waiting where the caller saw it.
func (s *Store) Move(ctx context.Context, job int64, from, to string) (bool, error) {
	return affected(s.direct.NewUpdate().Table("river_job").Set("queue = ?", to).
		Where("id = ? AND queue = ? AND state <> 'running'", job, from).Exec(ctx))
}

// Repeat drops a job that is running, and queues its task again, to be due after the wait.
func (s *Store) Repeat(ctx context.Context, job Job, queue string, wait time.Duration) error {
	return s.Step(ctx, func(tx Tx) error {
		if dropped, err := tx.Drop(ctx, job.ID); !dropped {
			return err
		}
		again, err := s.jobs.InsertTx(ctx, tx.tx.Tx, job.Task, &river.InsertOpts{Queue: queue, Priority: job.Rank})
		if err != nil || wait <= 0 {
			return err
		}
		// One that River schedules would wait for its leader's next round. Only a fleet's jobs wait so, and they are on PostgreSQL.
		_, err = tx.db.NewUpdate().Table("river_job").Set("scheduled_at = now() + make_interval(secs => ?)", wait.Seconds()).Where("id = ?", again.Job.ID).Exec(ctx)
		return err
	})
}

// Holds reports whether a worker still has its lease.
func (r Reader) Holds(ctx context.Context, worker string) (bool, error) {
	return r.db.NewSelect().Table("leases").Column("worker").Where("worker = ?", worker).Exists(ctx)
}

// Running lists the first of the tasks that a queue's worker runs.
func (s *Store) Running(ctx context.Context, queue string, most int) (tasks []Task, err error) {
	jobs, err := s.list(ctx, queue, most, rivertype.JobStateRunning)
	for _, job := range jobs {
		tasks = append(tasks, job.Task)
	}
	return tasks, err
}
