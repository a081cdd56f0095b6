package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/riverqueue/river"
	"github.com/uptrace/bun"
)

// Schedule opens a session again and again.
type Schedule struct {
	bun.BaseModel `bun:"table:schedules"`
	Name          string `bun:",pk"`
	Cron          string
	Request       []byte
	// Due is in microseconds since 1970.
	Due int64
	// Latest is the session that it last opened, and Problem why it opened none when it was last due.
	Latest, Problem string
}

// PutSchedule stores a schedule in the place of any of that name.
func (t Tx) PutSchedule(ctx context.Context, s Schedule) error {
	_, err := t.db.NewInsert().Model(&s).On("CONFLICT (name) DO UPDATE").Set("cron = EXCLUDED.cron, request = EXCLUDED.request, due = EXCLUDED.due").Exec(ctx)
	return err
}

// AdvanceSchedule records a run of a schedule, unless that has been changed or removed since it was due.
func (t Tx) AdvanceSchedule(ctx context.Context, s Schedule, wasDue int64) error {
	_, err := t.db.NewUpdate().Model(&s).Column("due", "latest", "problem").WherePK().Where("due = ?", wasDue).Exec(ctx)
	return err
}

// RemoveSchedule reports whether there was a schedule of that name.
func (t Tx) RemoveSchedule(ctx context.Context, name string) (bool, error) {
	return affected(t.db.NewDelete().Model(&Schedule{Name: name}).WherePK().Exec(ctx))
}

// Schedules lists the schedules, the next one first.
func (r Reader) Schedules(ctx context.Context) (all []Schedule, err error) {
	err = r.db.NewSelect().Model(&all).Order("due", "name").Scan(ctx)
	return all, err
}

// alarm is the job that opens the sessions that are due.
type alarm struct{}

func (alarm) Kind() string { return "schedules" }

// alarms is River's periodic job. Only River's leader inserts those, and any client may come to lead, so all have it.
// What is due is in the table, so that a change of leader misses nothing.
func (s *Store) alarms() []*river.PeriodicJob {
	const every = 5 * time.Second
	return []*river.PeriodicJob{river.NewPeriodicJob(river.PeriodicInterval(every), func() (river.JobArgs, *river.InsertOpts) {
		ctx, cancel := context.WithTimeout(context.Background(), every)
		defer cancel()
		due, _ := s.reader.NewSelect().Table("schedules").Column("name").Where("due <= ?", time.Now().UnixMicro()).Exists(ctx)
		waits, _ := s.reader.NewSelect().Table("river_job").Column("id").Where("queue = ? AND state = 'available'", alarm{}.Kind()).Exists(ctx)
		if !due || waits { // After a failure, the next look comes soon.
			return nil, nil
		}
		return alarm{}, &river.InsertOpts{Queue: alarm{}.Kind(), MaxAttempts: 1}
	}, &river.PeriodicJobOpts{RunOnStart: true})}
}

// Scheduler returns a River client that calls open when a schedule is due.
func (s *Store) Scheduler(id string, open func(context.Context) error) (*river.Client[*sql.Tx], error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, _ *river.Job[alarm]) error { return open(ctx) }))
	return s.client(id, alarm{}.Kind(), 1, workers)
}
