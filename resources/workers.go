package resources

import (
	"context"
	"slices"
	"time"

	"keel/engine"
	"keel/policy"
	"keel/store"
)

// WorkerLine is a worker, and what it is running.
type WorkerLine struct {
	// Worker is set for one that is enrolled.
	*policy.Worker
	ID      string `json:"worker"`
	Home    string `json:"home"`
	PID     int    `json:"pid"`
	Queue   string `json:"queue"`
	Version string `json:"version"`
	// Leaving says that it only finishes its running jobs, and a newer keel has its queue.
	Leaving bool `json:"leaving,omitempty"`
	// Stalled says that its lease has expired: it is dead, or stuck.
	Stalled bool      `json:"stalled,omitempty"`
	Jobs    int       `json:"jobs"`
	Running []RunLine `json:"running,omitempty"`
}

// RunLine is a job that a worker runs.
type RunLine struct {
	Session string      `json:"session"`
	Node    string      `json:"node"`
	Duty    policy.Duty `json:"duty"`
	Since   time.Time   `json:"since"`
}

// Workers lists the workers, and names the first of all their runs.
func Workers(ctx context.Context, e *engine.Engine, runs int) ([]WorkerLine, error) {
	leases, err := e.Store.Leases(ctx)
	if e.Caller.Scoped() { // A local worker is there only while some project has work.
		leases = slices.DeleteFunc(leases, func(lease store.Lease) bool { return lease.Offer().Name == "" })
	}
	if err != nil || len(leases) == 0 {
		return nil, err
	}
	backlog, err := e.Store.Backlog(ctx)
	if err != nil {
		return nil, err
	}
	lines := make([]WorkerLine, len(leases))
	for i, lease := range leases {
		lines[i] = WorkerLine{
			ID: lease.Worker, Home: lease.Home, PID: lease.PID, Queue: lease.Queue, Version: lease.Version,
			Leaving: lease.Successor != "", Stalled: lease.Expired(), Jobs: backlog[lease.Queue],
		}
		if offer := lease.Offer(); offer.Name != "" {
			lines[i].Worker = &offer
		}
		if runs > 0 && lines[i].Jobs > 0 {
			if lines[i].Running, err = running(ctx, e, lease, runs); err != nil {
				return nil, err
			}
			runs -= len(lines[i].Running)
		}
		if e.Caller.Scoped() {
			lines[i].Jobs = len(lines[i].Running)
		}
	}
	return lines, nil
}

func running(ctx context.Context, e *engine.Engine, lease store.Lease, most int) (lines []RunLine, err error) {
	tasks, err := e.Store.Running(ctx, lease.Queue, most)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, task := range tasks {
		ids = append(ids, task.Session)
	}
	cases, err := e.Store.Cases(ctx, ids)
	for _, task := range tasks {
		if c, visible := cases[task.Session]; visible {
			if n := c.RunOf(task.Run); n != nil {
				lines = append(lines, RunLine{c.ID, n.ID, n.Run.Duty, n.Run.Started.Truncate(time.Second)})
			}
		}
	}
	return lines, err
}

func readWorkers(ctx context.Context, r request) (Page, error) {
	lines, err := Workers(ctx, r.Engine, 2000)
	if err != nil {
		return Page{}, err
	}
	return listed(r.Query, lines)
}
