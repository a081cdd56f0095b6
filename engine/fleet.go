package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
	"keel/turn"
)

// Each enrolled worker serves a queue of its own. A job for which none has room waits on
// a queue that nobody serves, named for the labels that it needs, until a worker moves it to its own.
const (
	enrolledPrefix = "worker_"
	waitingPrefix  = "fleet"
)

func waitingQueue(needs []string) string { return waitingPrefix + "_" + digest(needs) }

func inFleet(queue string) bool {
	return strings.HasPrefix(queue, enrolledPrefix) || strings.HasPrefix(queue, waitingPrefix)
}

// toolchains gives the label that a machine has where it has that program, for each runner that needs one.
func toolchains() map[suite.Runner]string {
	return map[suite.Runner]string{
		suite.Go: "go", suite.Pytest: "python3", suite.Cargo: "cargo", suite.Maven: "java", suite.Gradle: "java", suite.Make: "make",
		suite.Jest: "node", suite.Vitest: "node", suite.Mocha: "node", suite.Node: "node", suite.Script: "node",
	}
}

// enrolled lists the workers that hold their leases.
func enrolled(ctx context.Context, r store.Reader) (workers []policy.Worker, err error) {
	leases, err := r.Leases(ctx)
	for _, lease := range leases {
		if offer := lease.Offer(); offer.Name != "" && !lease.Expired() {
			workers = append(workers, offer)
		}
	}
	return workers, err
}

// goesToFleet reports whether a session is for enrolled workers. Its commits are then pushed, so it takes a setting or a request.
func goesToFleet(req Request, project policy.Project) bool {
	local := req.opinion != nil || req.Provider == policy.Manual || policy.Name(req.Agent) == policy.Keelai
	return req.Worker != "" || project.Fleet && !local
}

// staffing is the engine that finds the team of a session: one that looks for no CLI here, if that goes to the fleet.
func (e *Engine) staffing(fleet bool) *Engine {
	staffing := *e
	staffing.afar = fleet
	return &staffing
}

// reachFleet is [Engine.reachOne] for a member whose CLI, login and key are its worker's.
func (e *Engine) reachFleet(ctx context.Context, agent policy.Agent) (member policy.Member, err error) {
	if agent.Provider == policy.Manual || agent.Handle == policy.Keelai {
		return member, errors.New("it works on the caller's own machine: leave out worker, or choose another agent")
	} else if agent.Provider == "" && agent.Command != "" {
		agent.Provider = policy.Custom
	}
	if agent.Provider == "" {
		workers, err := enrolled(ctx, e.Store.Reader)
		i := slices.IndexFunc(turn.CLIs(), func(p policy.Provider) bool { return policy.Unstaffed(workers, []string{string(p)}) == nil })
		if i < 0 {
			return member, cmp.Or(err, policy.Unstaffed(workers, []string{string(policy.Claude)}))
		}
		agent.Provider = turn.CLIs()[i]
	}
	member = policy.Member{Agent: agent, Access: policy.Access{Billing: policy.BilledByLogin}}
	if agent.Provider == policy.Custom {
		member.Access.Billing = policy.BilledElsewhere
	} else if agent.Provider == policy.API || agent.Auth == policy.AuthAPIKey {
		member.Access.Billing = policy.BilledByKey
	}
	return member, agent.Validate()
}

// joinFleet settles what a session needs of its workers, sees that one has it, and sends the base commit ahead.
func (e *Engine) joinFleet(ctx context.Context, s *policy.Session, repo *workspace.Repo, team []policy.Member, named string) (err error) {
	s.Fleet = &policy.Fleet{Labels: slices.Clone(s.Project.Labels)}
	if named != "" {
		s.Fleet.Labels = append(s.Fleet.Labels, policy.Only(policy.Name(named)))
	}
	for _, check := range s.Checks {
		for _, runner := range suite.Parse(check.Command).Runners() {
			s.Fleet.Labels = append(s.Fleet.Labels, toolchains()[runner])
		}
	}
	workers, err := enrolled(ctx, e.Store.Reader)
	if err != nil {
		return err
	}
	for _, member := range team {
		if err := policy.Unstaffed(workers, s.Fleet.For(member)); err != nil {
			return err
		}
	}
	if s.Base.ID == "" {
		return nil
	}
	if s.Fleet.URL, err = repo.SharedURL(ctx, remoteOf(s.Project)); err != nil {
		return fmt.Errorf("workers get the commits through a git remote: %w", err)
	}
	return e.courier(repo, *s).Send(ctx, s.Base.ID)
}

func remoteOf(project policy.Project) string { return cmp.Or(project.Remote, "origin") }

// enqueue adds one of the session's jobs, for the worker that is to run it.
func (c *change) enqueue(ctx context.Context, task store.Task) error {
	s, queue := c.session, c.session.Queue
	if s.Fleet != nil {
		workers, err := enrolled(ctx, c.Reader)
		if err != nil {
			return err
		}
		backlog, err := c.Backlog(ctx)
		if err != nil {
			return err
		}
		jobs := map[string]int{}
		for _, w := range workers {
			jobs[w.Name] = backlog[enrolledPrefix+w.Name]
		}
		// The job that makes this one due is as good as over.
		jobs[c.freed]--
		c.freed, task.Needs = "", s.Wants(task.Run)
		queue = waitingQueue(task.Needs)
		// A job may not pass those that already wait.
		if name := policy.Place(workers, jobs, task.Needs, s.LastWorker(task.Run)); name != "" && backlog[queue] == 0 {
			queue = enrolledPrefix + name
		}
	}
	return c.Enqueue(ctx, queue, task, s.Priority.Rank())
}

// reviveFleet takes the jobs from the enrolled workers whose leases have run out.
func (e *Engine) reviveFleet(ctx context.Context, busy []string) error {
	leases, err := e.Store.Leases(ctx)
	if err != nil {
		return err
	}
	for _, queue := range busy {
		held := slices.ContainsFunc(leases, func(l store.Lease) bool { return l.Queue == queue && !l.Expired() })
		if !held && strings.HasPrefix(queue, enrolledPrefix) {
			err = errors.Join(err, e.vacate(ctx, queue))
		}
	}
	return err
}

// vacate revokes a lease that has run out, and has its jobs done elsewhere.
func (e *Engine) vacate(ctx context.Context, queue string) error {
	// Listed first, the jobs cannot be those of a worker that enrols under the same name meanwhile.
	jobs, err := e.Store.Jobs(ctx, queue)
	if err != nil {
		return err
	}
	// An Update would wait for any transaction that the worker has stalled in, and hold up every other meanwhile.
	vacant := false
	err = e.Store.Step(ctx, func(tx store.Tx) (err error) {
		vacant, err = tx.Vacate(ctx, queue)
		return err
	})
	if err != nil || !vacant {
		return err
	}
	return e.handBack(ctx, queue, jobs)
}

// handBack tells the sessions of the jobs that were running that those are lost, and lets any worker take the others.
func (e *Engine) handBack(ctx context.Context, queue string, jobs []store.Job) (err error) {
	for _, job := range jobs {
		if job.Running {
			err = errors.Join(err, e.redo(ctx, job, waitingQueue(job.Needs), "The worker "+strings.TrimPrefix(queue, enrolledPrefix)+" is gone."))
		} else {
			_, moveErr := e.Store.Move(ctx, job.ID, queue, waitingQueue(job.Needs))
			err = errors.Join(err, moveErr)
		}
	}
	return err
}
