package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"keel/engine/check"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn"
	"keel/turn/process"
)

// Request opens a session. Only Goal is needed.
type Request struct {
	Place
	Goal     string
	Workflow string
	Agent    string
	// Provider, Model, Effort and Command override the agent's own.
	Provider policy.Provider
	Model    string
	Effort   string
	Command  string
	Checks   []string
	// Base is where the branch starts, by default HEAD.
	Base        string
	Attachments []Attachment
	BudgetUSD   *float64
	Turns       *int
	Repairs     *int
}

// Open starts a session. It finds all that it can find wrong before anything is spent.
func (e *Engine) Open(ctx context.Context, by policy.Actor, key string, req Request) (policy.Session, error) {
	call := callOf(key, req)
	if s, seen, err := repeated(ctx, e.Store.Reader, call); seen || err != nil {
		return s, err
	}
	s, err := e.draft(ctx, by, req)
	if err != nil {
		return s, err
	}
	files, discard, err := e.attach(s.ID, req.Attachments)
	if err != nil {
		return s, err
	}
	opened, err := e.command(ctx, call, func(c *change) error {
		c.session = s
		c.session.Queue = e.ownQueue(s.Access.Secrets)
		if err := c.Create(ctx, c.session); err != nil {
			return err
		}
		if err := c.step(ctx, policy.Event{Kind: policy.Said, By: by, Input: &policy.Input{Kind: policy.InputGoal, Text: s.Goal, Attachments: files}}); err != nil {
			return err
		}
		for _, notice := range s.Notices() {
			if err := c.step(ctx, policy.Event{Kind: policy.Noted, Text: notice}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || opened.ID != s.ID {
		discard()
	}
	return opened, err
}

// draft settles everything that the session will run with.
func (e *Engine) draft(ctx context.Context, by policy.Actor, req Request) (s policy.Session, err error) {
	s.ID, s.Goal, s.Env, s.Created = newID(), strings.TrimSpace(req.Goal), e.env(), time.Now().UTC()
	s.TraceID, s.TraceParent = traceOf(ctx)
	s.Withheld = process.Withheld(os.Environ())
	if s.Goal == "" {
		return s, errors.New("the goal is empty: say what the agent should do")
	}
	if err := policy.ValidChecks(req.Checks); err != nil {
		return s, err
	}
	project, repo, placeErr := e.Project(ctx, req.Place)
	s.Project = project
	if s.Workflow, err = Get[policy.Workflow](ctx, e.Store.Reader, cmp.Or(req.Workflow, project.Workflow, policy.DefaultWorkflow)); err != nil {
		return s, err
	}
	chat := s.Workflow.Kind == policy.Talk
	if chat && len(req.Checks) > 0 {
		return s, errors.New("a chat changes nothing, so it runs no checks: drop them, or use the quick workflow")
	}
	if placeErr != nil && (!chat || req.Project != "") {
		return s, placeErr
	}
	s.Nodes = s.Workflow.Graph()
	if s.Limits, err = e.limits(by, req, s.Workflow); err != nil {
		return s, err
	}

	var agent policy.Agent
	var access policy.Access
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		agent, access, err = e.staff(groupCtx, req, project, s.Workflow)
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
	held, _ := secretValues(access.Secrets)
	s.Agent, s.Access, s.Account, s.Prices = agent, access, digest(held), e.prices()
	return s, nil
}

// survey reads the base commit, its checks and what it lacks of the user's checkout.
func survey(ctx context.Context, s *policy.Session, repo *workspace.Repo, req Request) (err error) {
	var uncommitted []string
	var group errgroup.Group
	prefix := "keel/"
	group.Go(func() error {
		// Git cannot hold both a branch "keel" and branches under "keel/".
		if _, err := repo.Resolve(ctx, "refs/heads/keel"); err == nil {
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
	} else if s.Base, err = repo.Resolve(ctx, "refs/heads/"+req.Base); err == nil {
		s.Target = req.Base
	} else {
		s.Base, err = repo.Resolve(ctx, req.Base)
	}
	if err == nil && s.Workflow.Kind == policy.Code {
		s.Checks, err = checksFor(ctx, repo, s.Base, slices.Concat(req.Checks, s.Project.Checks), s.Workflow.Checks)
	}
	if err := cmp.Or(err, group.Wait()); err != nil {
		return err
	}
	s.Head, s.Branch = s.Base, prefix+strings.TrimPrefix(policy.Slug(policy.Headline(s.Goal, 100), 40)+"-"+s.ID, "-")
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
		checks = append(checks, policy.Check{Name: command, Command: command})
	}
	return checks, err
}

// staff picks the session's agent, and finds its CLI.
func (e *Engine) staff(ctx context.Context, req Request, project policy.Project, workflow policy.Workflow) (policy.Agent, policy.Access, error) {
	handle := req.Agent
	if handle == "" && len(project.Agents) > 0 {
		members, err := List[policy.Agent](ctx, e.Store.Reader, project.Agents...)
		if err != nil {
			return policy.Agent{}, policy.Access{}, err
		}
		handle = project.Agents[0]
		if i := slices.IndexFunc(members, func(a policy.Agent) bool { return workflow.Role != "" && strings.EqualFold(a.Role, workflow.Role) }); i >= 0 {
			handle = members[i].Handle
		}
	}
	agent, err := Get[policy.Agent](ctx, e.Store.Reader, cmp.Or(handle, policy.DefaultAgent().Handle))
	if err != nil {
		return agent, policy.Access{}, err
	}
	if req.Agent == "" && workflow.Role != "" && !strings.EqualFold(agent.Role, workflow.Role) {
		return agent, policy.Access{}, fmt.Errorf("workflow %q needs a member with the role %q: pass agent, or add one with put_agent and put_project", workflow.Name, workflow.Role)
	}

	provider := req.Provider
	if provider == "" && req.Command != "" {
		provider = policy.Custom
	}
	if provider != "" && agent.Provider != "" && provider != agent.Provider {
		agent.Model, agent.Effort, agent.Command = "", "", "" // They belong to the other provider.
	}
	agent.Provider = cmp.Or(provider, agent.Provider, policy.Provider(e.Config.Provider))
	agent.Model, agent.Effort = cmp.Or(req.Model, agent.Model), cmp.Or(req.Effort, agent.Effort)
	agent.Command, agent.Auth = cmp.Or(req.Command, agent.Command), cmp.Or(agent.Auth, policy.Auth(e.Config.Auth))
	if err := agent.Validate(); err != nil {
		return agent, policy.Access{}, err
	}
	paths := map[policy.Provider]string{policy.Claude: e.Config.Providers.Claude.Path, policy.Codex: e.Config.Providers.Codex.Path}
	return turn.Find(ctx, agent, paths, os.Environ(), e.env())
}

func (e *Engine) limits(by policy.Actor, req Request, workflow policy.Workflow) (policy.Limits, error) {
	c := e.Config.Limits
	ceiling := policy.Allowance{BudgetUSD: c.BudgetUSD, Turns: c.Turns, Tokens: c.Tokens}
	l := policy.Limits{
		Allowance: ceiling, Ceiling: ceiling, Repairs: *cmp.Or(req.Repairs, workflow.Repairs, &c.Repairs),
		TurnTimeout: c.TurnTimeout, Silence: c.Silence, CheckTimeout: c.CheckTimeout, Backoff: c.Backoff,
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
