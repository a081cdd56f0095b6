package engine

import (
	"cmp"
	"context"
	"errors"

	"keel/config/scrub"
	"keel/policy"
	"keel/policy/plan"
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
	// Plan takes the place of the planning turn.
	Plan *plan.Plan
	// SkipGate, if given, is the reason to approve plans unseen.
	SkipGate string
	// Hold has a decision start the first turn.
	Hold bool
	// Roadmap makes the plan of the free tasks in TASKS/, and Goal optional.
	Roadmap bool
	// Worker names the enrolled worker that is to run the whole session.
	Worker   string
	Priority policy.Priority
	// Ensemble has several agents do the goal at once, and keeps the cleanest result.
	Ensemble []string
	// Upgrade names a dependency for keel to bump, and makes Goal optional.
	Upgrade string

	opinion *opinion
}

// withUpgrade fills in what an upgrade may leave out.
func (req Request) withUpgrade() Request {
	if req.Upgrade != "" {
		req.Goal, req.Workflow = cmp.Or(req.Goal, upgradeGoal(req.Upgrade)), cmp.Or(req.Workflow, policy.UpgradeWorkflow)
	}
	return req
}

// Open starts a session. It finds all that it can find wrong before anything is spent.
func (e *Engine) Open(ctx context.Context, by policy.Actor, key string, req Request) (policy.Session, error) {
	call := e.callOf(key, req)
	process.Hide(e.environ(), turn.Secrets(e.environ(), e.env()))
	scrub.Value(&req)
	if s, seen, err := repeated(ctx, e.Store.Reader, call); seen || err != nil {
		return s, err
	}
	if err := e.foundApp(ctx, &req); err != nil {
		return policy.Session{}, err
	}
	unplanned, err := e.planRoadmap(ctx, &req)
	if err != nil {
		return policy.Session{}, err
	}
	req = req.withUpgrade()
	s, err := e.draft(ctx, by, newID(), req)
	if err != nil {
		return s, err
	}
	if s.Unplanned = unplanned; req.Roadmap && len(s.Checks) == 0 {
		return s, errors.New("no check could judge the roadmap's tasks: pass checks, in a workflow and a project that may change files")
	}
	if _, err := grant(ctx, e.Store.Reader, s); errors.As(err, &errSpent{}) {
		return s, err
	}
	var discard func()
	if s.Attachments, discard, err = e.attach(s.ID, req.Attachments); err != nil {
		return s, err
	}
	if req.opinion != nil {
		if err := e.keepArtifact(s, *req.opinion); err != nil {
			return s, err
		}
	}
	opened, err := e.command(ctx, call, func(c *change) error {
		c.session = s
		c.session.Queue = e.ownQueue(s)
		if err := c.Create(ctx, c.session); err != nil {
			return err
		}
		if err := e.shareFiles(ctx, c.Tx, s, "files"); err != nil {
			return err
		}
		if err := c.begin(ctx, by, req); err != nil {
			return err
		}
		return e.fund(ctx, c.Tx, s)
	})
	if err != nil || opened.ID != s.ID {
		discard()
	}
	return opened, err
}

// begin lays out the case graph, and gives it the goal.
func (c *change) begin(ctx context.Context, by policy.Actor, req Request) error {
	s := &c.session
	goal := policy.Event{Kind: policy.Said, By: by, Input: &policy.Input{Kind: policy.InputGoal, Text: s.Goal, Attachments: s.Attachments}}
	s.Nodes, goal.Plan = s.Rules.Graph(s.Workflow.Kind, s.Agent.Handle, s.Goal)
	req.Hold = req.Hold || s.Upgrade != nil && s.Upgrade.Contested
	s.Nodes[0].Held, goal.Plan = req.Hold && req.Plan == nil, cmp.Or(req.Plan, goal.Plan)
	if req.opinion != nil {
		req.opinion.seat(s)
	}
	err := c.step(ctx, goal)
	for _, notice := range s.Notices() {
		if err == nil {
			err = c.step(ctx, policy.Event{Kind: policy.Noted, Text: notice})
		}
	}
	return err
}
