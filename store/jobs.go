package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/uptrace/bun"

	"keel/policy"
)

// Task is what a job is for: one run of a session, or with Run 0 its tidying.
type Task struct {
	Session string `json:"session"`
	Run     int    `json:"run"`
	// Needs are the labels that an enrolled worker must have.
	Needs []string `json:"needs,omitempty"`
	// Notice is set in a job that tells of an event instead.
	Notice Notice `json:"notice,omitzero"`
}

// Notice is an event of the session's log, and the way in which to tell of it.
type Notice struct {
	Seq int64  `json:"seq"`
	Via string `json:"via"`
}

// Kind implements [river.JobArgs].
func (Task) Kind() string { return "run" }

// Job is a task that is queued or running.
type Job struct {
	Task
	ID      int64
	Rank    int
	Running bool
	// Tried says that it has been run before, and failed.
	Tried   bool
	Created time.Time
}

func unfinished() []rivertype.JobState {
	return []rivertype.JobState{rivertype.JobStateAvailable, rivertype.JobStateRunning, rivertype.JobStateRetryable, rivertype.JobStateScheduled}
}

// Enqueue adds a job, which no worker sees before the transaction commits.
func (t Tx) Enqueue(ctx context.Context, queue string, task Task, rank int) error {
	_, err := t.store.jobs.InsertTx(ctx, t.tx.Tx, task, &river.InsertOpts{Queue: queue, Priority: rank})
	return err
}

// Interrupt cancels the context of a running job, in whichever process it runs.
func (t Tx) Interrupt(ctx context.Context, job int64) error {
	if _, err := t.store.jobs.JobCancelTx(ctx, t.tx.Tx, job); !errors.Is(err, river.ErrNotFound) {
		return err
	}
	return nil
}

// Drop removes a job whose worker is gone, and reports whether it was still there.
// River itself neither deletes nor retries a job that it takes to be running.
func (t Tx) Drop(ctx context.Context, job int64) (bool, error) {
	return affected(t.db.NewDelete().Table("river_job").Where("id = ? AND state IN (?)", job, bun.List(unfinished())).Exec(ctx))
}

// BusyQueues lists the queues that hold an unfinished job.
func (r Reader) BusyQueues(ctx context.Context) (queues []string, err error) {
	err = r.db.NewSelect().Table("river_job").Distinct().Column("queue").Where("kind = ? AND state IN (?)", Task{}.Kind(), bun.List(unfinished())).Scan(ctx, &queues)
	return queues, err
}

// Jobless lists the live sessions that have a run and no job: all of them, or those of the ids.
func (r Reader) Jobless(ctx context.Context, ids ...string) (jobless []string, err error) {
	served := r.db.NewSelect().Table("river_job").ColumnExpr("args ->> 'session'").Where("kind = ? AND state IN (?)", Task{}.Kind(), bun.List(unfinished()))
	live := Filter{IDs: ids, States: []policy.State{policy.Running, policy.Waiting}}
	err = r.db.NewSelect().Apply(live.apply).Column("id").Where("busy AND id NOT IN (?)", served).Scan(ctx, &jobless)
	return jobless, err
}

// Jobs lists a queue's unfinished jobs.
func (s *Store) Jobs(ctx context.Context, queue string) ([]Job, error) {
	return s.list(ctx, queue, 10_000, unfinished()...)
}

// Taken lists the jobs that River takes to be running on a queue.
func (s *Store) Taken(ctx context.Context, queue string) ([]Job, error) {
	return s.list(ctx, queue, 10_000, rivertype.JobStateRunning)
}

func (s *Store) list(ctx context.Context, queue string, most int, states ...rivertype.JobState) ([]Job, error) {
	list, err := s.jobs.JobList(ctx, river.NewJobListParams().Queues(queue).States(states...).First(most))
	if err != nil {
		return nil, err
	}
	jobs := make([]Job, len(list.Jobs))
	for i, row := range list.Jobs {
		jobs[i] = Job{ID: row.ID, Rank: row.Priority, Running: row.State == rivertype.JobStateRunning, Tried: len(row.Errors) > 0, Created: row.CreatedAt}
		if err := json.Unmarshal(row.EncodedArgs, &jobs[i].Task); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// Worker returns a River client that runs one queue's jobs with work.
func (s *Store) Worker(id, queue string, concurrency int, work func(context.Context, *river.Job[Task]) error) (*river.Client[*sql.Tx], error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(work))
	return s.client(id, queue, concurrency, workers)
}

func (s *Store) client(id, queue string, concurrency int, workers *river.Workers) (*river.Client[*sql.Tx], error) {
	return river.NewClient(s.backend.river(s.bell), &river.Config{
		ID: id, Workers: workers, Logger: slog.New(riverLog{slog.Default().Handler()}), PeriodicJobs: s.alarms(), SkipUnknownJobCheck: true,
		Queues:        map[string]river.QueueConfig{queue: {MaxWorkers: concurrency}},
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: 250 * time.Millisecond,
		// Every child process has its own time limit, and a lease covers the worker itself.
		JobTimeout: -1,
		// The event log is the record; a finished job is only clutter.
		CompletedJobRetentionPeriod: time.Minute, CancelledJobRetentionPeriod: time.Minute,
	})
}

// riverLog drops River's warning of each cancelled job: keel cancels jobs in the ordinary course of work.
type riverLog struct{ slog.Handler }

func (l riverLog) Handle(ctx context.Context, record slog.Record) error {
	if strings.HasSuffix(record.Message, "job cancelled remotely") {
		return nil
	}
	return l.Handler.Handle(ctx, record)
}
