package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/robfig/cron/v3"

	"keel/config/scrub"
	"keel/policy"
	"keel/store"
)

// nextRun reads five cron fields or a word such as @daily. The zone is UTC, unless CRON_TZ= comes first.
func nextRun(spec string, after time.Time) (_ time.Time, err error) {
	defer Recover("a schedule", &err) // The parser panics on a zone with nothing after it.
	schedule, err := cron.ParseStandard(spec)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is no schedule (%w): write it as \"0 3 * * 1-5\", \"@daily\" or \"@every 6h\"", spec, err)
	}
	next := schedule.Next(after.UTC())
	if next.IsZero() {
		return next, fmt.Errorf("the schedule %q never comes due", spec)
	}
	return next, nil
}

// PutSchedule has a session opened at each time of a cron schedule, and returns the first.
func (e *Engine) PutSchedule(ctx context.Context, by policy.Actor, name, spec string, req Request) (next time.Time, err error) {
	if name = policy.Slug(name, policy.MaxName); name == "" {
		return next, errors.New("a schedule needs a name of letters or digits")
	} else if next, err = nextRun(spec, time.Now()); err != nil {
		return next, err
	}
	// What would be refused at three in the morning is refused now. A roadmap's goal and plan are only made then.
	scrub.Value(&req)
	trial := req.withUpgrade()
	if req.Roadmap {
		trial.Goal, trial.SkipGate = cmp.Or(req.Goal, "The roadmap"), ""
	}
	s, err := e.draft(ctx, policy.Supervisor, newID(), trial)
	if err != nil {
		return next, err
	}
	if req.Project = s.Project.Name; req.Project == "" { // It would get whichever project the server starts in.
		return next, errors.New("a schedule needs a project: pass --project, or run this in its repository")
	}
	data, err := json.Marshal(req)
	if err != nil {
		return next, err
	}
	return next, e.administer(ctx, by, "schedule add", name+" "+spec, func(tx store.Tx) error {
		return tx.PutSchedule(ctx, store.Schedule{Name: name, Cron: spec, Request: data, Due: next.UnixMicro()})
	})
}

// RemoveSchedule ends a schedule. A session that it has opened goes on.
func (e *Engine) RemoveSchedule(ctx context.Context, by policy.Actor, name string) error {
	return e.administer(ctx, by, "schedule remove", name, func(tx store.Tx) error {
		if removed, err := tx.RemoveSchedule(ctx, policy.Slug(name, policy.MaxName)); !removed {
			return cmp.Or(err, fmt.Errorf("there is no schedule %q: `keel schedule list` names them", name))
		}
		return nil
	})
}

// skipMissed moves each schedule past the times that have come since a backup, at which it may have run.
func skipMissed(ctx context.Context, tx store.Tx) error {
	schedules, err := tx.Schedules(ctx)
	for _, schedule := range schedules {
		due := schedule.Due
		if next, unreadable := nextRun(schedule.Cron, time.Now()); unreadable == nil && due <= time.Now().UnixMicro() {
			schedule.Due = next.UnixMicro()
			err = errors.Join(err, tx.AdvanceSchedule(ctx, schedule, due))
		}
	}
	return err
}

// KeepSchedules opens scheduled sessions until the returned function is called.
func (e *Engine) KeepSchedules(ctx context.Context) (stop func(), err error) {
	client, err := e.Store.Scheduler(newID(), e.openDue)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	if err := client.Start(ctx); err != nil {
		cancel()
		return nil, err
	}
	return func() { cancel(); <-client.Stopped() }, nil
}

// openDue runs each schedule that is due once, however many of its times were missed.
func (e *Engine) openDue(ctx context.Context) error {
	schedules, err := e.Store.Schedules(ctx)
	for _, schedule := range schedules {
		due := schedule.Due
		if due > time.Now().UnixMicro() {
			break
		}
		next, nextErr := nextRun(schedule.Cron, time.Now())
		if nextErr != nil {
			err = errors.Join(err, nextErr)
			continue
		}
		if problem := e.openScheduled(ctx, &schedule); problem != nil && ctx.Err() == nil {
			schedule.Problem = auditable(problem.Error())
			slog.Error("the schedule "+schedule.Name+" opened no session", "origin", "schedule", "error", problem)
		}
		schedule.Due = next.UnixMicro()
		err = errors.Join(err, e.Store.Update(ctx, func(tx store.Tx) error { return tx.AdvanceSchedule(ctx, schedule, due) }))
	}
	return err
}

func (e *Engine) openScheduled(ctx context.Context, schedule *store.Schedule) error {
	if last, err := e.Session(ctx, schedule.Latest); err == nil && !last.State().Ended() {
		schedule.Problem = fmt.Sprintf("It was left out, since session %s was still %s.", last.ID, last.State())
		return nil
	}
	var req Request
	if err := json.Unmarshal(schedule.Request, &req); err != nil {
		return err
	}
	// The key makes two servers, or two tries, open one session.
	s, err := e.Open(ctx, policy.Supervisor, fmt.Sprint("schedule ", schedule.Name, " ", schedule.Due), req)
	if err == nil {
		schedule.Latest, schedule.Problem = s.ID, ""
	}
	return err
}
