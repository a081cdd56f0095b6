package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"keel/engine/app"
	"keel/engine/catalog"
	"keel/engine/check"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// rules are the workflow's, as the project and the request change them.
func rules(by policy.Actor, req Request, s policy.Session) (policy.Rules, error) {
	r := s.Workflow.Rules()
	if req.Plan != nil && !r.Has(policy.GatePlan) {
		if r.Gates = append(r.Gates, policy.GatePlan); req.Roadmap && !req.Hold {
			r.SkipOnce = req.SkipGate == ""
			req.SkipGate = cmp.Or(req.SkipGate, "the plan is the roadmap that was asked for")
		}
	}
	r.ReadOnly = r.ReadOnly || s.Project.ReadOnly
	if reason := policy.Headline(req.SkipGate, 300); reason != "" {
		r.SkipGate = fmt.Sprintf("%s (the %s)", reason, by)
	}
	chat := s.Workflow.Kind == policy.Talk
	switch {
	case r.ReadOnly && !chat && (!r.Has(policy.GatePlan) || r.Has(policy.GateImpact) || r.Has(policy.GateRegression)):
		return r, fmt.Errorf("project %q is read-only: use the chat, review or research workflow", s.Project.Name)
	case (chat || r.ReadOnly) && len(req.Checks) > 0, chat && req.Plan != nil:
		return r, errors.New("this session changes nothing, so it takes no checks, and a chat no plan: drop them, or use the quick workflow")
	case r.SkipGate != "" && req.Hold && req.Plan != nil:
		return r, errors.New("a given plan is held at its gate: leave out hold or skip_plan_gate")
	case r.SkipGate != "" && !r.Has(policy.GatePlan):
		return r, fmt.Errorf("workflow %q has no plan gate to skip: leave out skip_plan_gate", s.Workflow.Name)
	case r.SkipGate != "" && r.Approver == policy.Person && by != policy.Person:
		return r, fmt.Errorf("workflow %q keeps the plan's approval for a person, so only a person may skip it", s.Workflow.Name)
	}
	return r, nil
}

func (req Request) valid() error {
	if strings.TrimSpace(req.Goal) == "" {
		return errors.New("the goal is empty: say what the agent should do")
	}
	for _, command := range req.Checks {
		if _, _, err := app.ParseCheck(command); err != nil {
			return err
		}
	}
	return policy.ValidChecks(req.Checks)
}

// draft settles everything that the session will run with.
func (e *Engine) draft(ctx context.Context, by policy.Actor, id string, req Request) (s policy.Session, err error) {
	s.ID, s.Goal, s.Env, s.Created = id, strings.TrimSpace(req.Goal), e.env(), time.Now().UTC()
	s.TraceID, s.TraceParent = traceOf(ctx)
	s.Token = e.Caller.Name
	s.Withheld, s.Confinement = process.Withheld(e.environ()), e.confinementSettings()
	s.Unconfined = e.unacceptedGap()
	if err := req.valid(); err != nil {
		return s, err
	}
	project, repo, placeErr := e.Project(ctx, req.Place)
	if s.Project = project; policy.Name(req.Agent) == policy.Keelai {
		req.Workflow = cmp.Or(req.Workflow, policy.ChatWorkflow)
	}
	if s.Workflow, err = catalog.Get[policy.Workflow](ctx, e.Store.Reader, cmp.Or(req.Workflow, project.Workflow, policy.DefaultWorkflow)); err != nil {
		return s, err
	}
	chat := s.Workflow.Kind == policy.Talk
	if placeErr != nil && (!chat || req.Project != "" || e.Caller.Scoped()) {
		return s, placeErr
	}
	if s.Confinement.Foreign, err = e.foreignBases(ctx, s); err != nil {
		return s, err
	}
	if s.Rules, err = rules(by, req, s); err != nil {
		return s, err
	}
	if s.Rules.Ensemble, err = attempts(req.Ensemble, s.Rules, s.Workflow.Kind); err != nil {
		return s, err
	}
	s.Rules.Unrecorded = !e.Config.RecordSessions
	if e.funder != nil {
		req.BudgetUSD = e.fundedBudget(req.BudgetUSD, s.Workflow)
	}
	if s.Limits, err = e.limits(by, req, s.Workflow); err != nil {
		return s, err
	}

	var team []policy.Member
	group, groupCtx := errgroup.WithContext(ctx)
	workflow, terms, fleet := s.Workflow, s.Rules, goesToFleet(req, project)
	group.Go(func() (err error) {
		team, err = e.staffing(fleet).staff(groupCtx, req, project, workflow, terms)
		return err
	})
	if placeErr == nil {
		err = survey(ctx, &s, repo, req)
	}
	if chat && errors.Is(err, workspace.ErrNoCommit) {
		err = nil
	}
	if err := cmp.Or(err, group.Wait()); err != nil {
		return s, err
	}
	if err := e.planUpgrade(ctx, &s, req); err != nil {
		return s, err
	}
	if err := e.admitApp(s); err != nil {
		return s, err
	}
	if s.Priority = req.Priority; fleet {
		if err := e.joinFleet(ctx, &s, repo, team, req.Worker); err != nil {
			return s, err
		}
	}
	for _, member := range team {
		s.Roster = append(s.Roster, policy.Seat{Handle: member.Agent.Handle, Role: member.Agent.Role})
		for _, runner := range member.Runners() {
			s.Secrets = append(s.Secrets, runner.Access.Secrets...)
		}
	}
	if s.Supervises() {
		if err := e.deputize(&s); err != nil {
			return s, err
		}
	}
	s.Secrets = slices.Compact(slices.Sorted(slices.Values(s.Secrets)))
	held, _ := secretValues(s.Secrets)
	s.Agent, s.Access, s.Fallbacks, s.Team, s.Account, s.Prices = team[0].Agent, team[0].Access, team[0].Fallbacks, team[1:], digest(held), e.prices()
	if err := e.checkHooks(ctx, s); err != nil {
		return s, err
	}
	req.Goal, req.Attachments, req.Plan, req.Project = "", nil, nil, project.Path
	s.Request, err = json.Marshal(req)
	return s, err
}

// survey reads the base commit, its checks and what it lacks of the user's checkout.
func survey(ctx context.Context, s *policy.Session, repo *workspace.Repo, req Request) (err error) {
	var uncommitted []string
	var group errgroup.Group
	prefix := "keel/"
	group.Go(func() error {
		// Git cannot hold both a branch "keel" and branches under "keel/".
		if _, err := repo.BranchTip(ctx, "keel"); err == nil {
			prefix = "keel-"
		}
		return nil
	})
	if req.Base == "" {
		group.Go(func() (err error) {
			uncommitted, err = repo.Uncommitted(ctx)
			return err
		})
		s.Base, s.Target, err = repo.Head(ctx)
	} else if s.Base, err = repo.BranchTip(ctx, req.Base); err == nil {
		s.Target = req.Base
	} else {
		s.Base, err = repo.Resolve(ctx, req.Base)
	}
	if err == nil && s.Changes() {
		named := slices.Concat(req.Checks, s.Project.Checks)
		s.Checks, err = checksFor(ctx, repo, s.Base, named, s.Workflow.Required(named))
	}
	if err := cmp.Or(err, group.Wait()); err != nil {
		return err
	}
	if s.Head = s.Base; s.Changes() {
		s.Branch = prefix + strings.TrimPrefix(policy.Slug(policy.Headline(s.Goal, 100), 40)+"-"+s.ID, "-")
	}
	s.LeftOut, s.LeftOutFiles = len(uncommitted), uncommitted[:min(len(uncommitted), 20)]
	return nil
}

// checksFor lists the named checks, which stand in for the detected ones, and then the extra ones.
func checksFor(ctx context.Context, repo *workspace.Repo, base policy.Commit, named, extra []string) (checks []policy.Check, err error) {
	if len(named) == 0 {
		checks, err = check.Detect(ctx, repo, base.ID)
	}
	for _, command := range slices.Concat(named, extra) {
		checks = slices.DeleteFunc(checks, func(c policy.Check) bool { return c.Command == command })
		checks = append(checks, policy.NamedCheck(command))
	}
	return checks, err
}

func (e *Engine) limits(by policy.Actor, req Request, workflow policy.Workflow) (policy.Limits, error) {
	c := e.Config.Limits
	ceiling := policy.Allowance{BudgetUSD: c.BudgetUSD, Turns: c.Turns, Tokens: c.Tokens}
	l := policy.Limits{
		Allowance: ceiling, Ceiling: ceiling, Repairs: *cmp.Or(req.Repairs, workflow.Repairs, &c.Repairs),
		TurnTimeout: c.TurnTimeout, Silence: c.Silence, CheckTimeout: c.CheckTimeout, Backoff: c.Backoff,
		Parallel: c.SessionTurns, PerProject: c.ProjectTurns, PerProvider: c.ProviderTurns,
	}
	l.BudgetUSD, l.Turns = *cmp.Or(req.BudgetUSD, workflow.BudgetUSD, &c.BudgetUSD), *cmp.Or(req.Turns, workflow.Turns, &c.Turns)
	if l.BudgetUSD < c.BudgetUSD {
		// A small budget must mean something even where the price is unknown.
		l.Tokens = max(1, int64(float64(c.Tokens)*l.BudgetUSD/c.BudgetUSD))
	}
	return l, l.Permit(by, ceiling, l.Allowance)
}

func (e *Engine) prices() map[string]policy.Price {
	prices := map[string]policy.Price{}
	for _, p := range e.Config.Prices {
		prices[p.Model] = policy.Price{Input: p.Input, Output: p.Output, CacheRead: p.CacheRead, CacheWrite: p.CacheWrite}
	}
	return prices
}

// traceOf continues the caller's trace, or starts one.
func traceOf(ctx context.Context) (id, parent string) {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		return span.TraceID().String(), carrier.Get("traceparent")
	}
	var random trace.TraceID
	_, _ = rand.Read(random[:]) // It cannot fail.
	return hex.EncodeToString(random[:]), ""
}
