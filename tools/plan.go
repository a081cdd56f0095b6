package tools

import (
	"context"
	"errors"

	"keel/engine"
	"keel/policy"
	"keel/policy/plan"
	"keel/resources"
)

// ReviseIn is the input of revise_plan. Exactly one of its changes is given.
type ReviseIn struct {
	OfSession
	Plan     *plan.Plan `json:"plan,omitempty" jsonschema_description:"All that is still to do. Start from keel://sessions/ID/plan."`
	PlanFile string     `json:"plan_file,omitempty" jsonschema_description:"The same, as a PLAN.md."`
	Retry    string     `json:"retry_node,omitempty" jsonschema_description:"Run this one node again."`
	Workflow string     `json:"workflow,omitempty" jsonschema_description:"Swap the workflow, before the first turn."`
	Idempotent
}

func revisePlan() Tool {
	return define("revise_plan", Writes|ReachesOut,
		"Change a session's plan, retry one node, or swap its workflow: give one of these. Finished work is kept. A new plan pauses the work until it is approved. "+
			"To have the planner revise it instead, use send_message.",
		func(ctx context.Context, c Call, in ReviseIn) (resources.Report, error) {
			return c.report(ctx)(in.apply(ctx, c))
		})
}

func (in ReviseIn) apply(ctx context.Context, c Call) (policy.Session, error) {
	given := 0
	for _, set := range []bool{in.Plan != nil, in.PlanFile != "", in.Retry != "", in.Workflow != ""} {
		if set {
			given++
		}
	}
	s, err := c.Engine.Session(ctx, in.Session)
	switch {
	case err != nil:
		return s, err
	case given != 1:
		return s, errors.New("give exactly one of plan, plan_file, retry_node and workflow")
	case in.Retry != "":
		return c.Engine.Retry(ctx, c.By, in.Key, s.ID, in.Retry)
	case in.Workflow != "":
		return c.Engine.Swap(ctx, c.By, s.ID, in.Workflow)
	case in.PlanFile != "":
		if in.Plan, err = c.Engine.ReadPlan(ctx, engine.Place{Project: s.Project.Path}, in.PlanFile); err != nil {
			return s, err
		}
	}
	return c.Engine.Revise(ctx, c.By, in.Key, s.ID, *in.Plan)
}

// SubmitIn is the input of submit_result.
type SubmitIn struct {
	OfSession
	Node   string `json:"node,omitempty" jsonschema_description:"Needed only when several turns are out."`
	Answer string `json:"answer" jsonschema:"maxLength=1000000" jsonschema_description:"The turn's answer, ending with the keel-outcome block that its prompt describes."`
	Patch  string `json:"patch,omitempty" jsonschema:"maxLength=10000000" jsonschema_description:"A unified diff, if you could not edit the worktree itself."`
}

func submitResult() Tool {
	return define("submit_result", Writes,
		"End a turn that the manual provider handed to you. keel then checks it as it would any agent's. Call wait next.",
		func(ctx context.Context, c Call, in SubmitIn) (resources.Report, error) {
			return c.report(ctx)(c.Engine.Submit(ctx, c.By, engine.Submission{Session: in.Session, Node: in.Node, Answer: in.Answer, Patch: in.Patch}))
		})
}
