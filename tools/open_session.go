package tools

import (
	"context"

	"keel/engine"
	"keel/policy"
	"keel/resources"
)

// OpenIn is the input of open_session.
type OpenIn struct {
	Goal string `json:"goal,omitempty" jsonschema:"maxLength=1000000" jsonschema_description:"What to do, as you would brief a colleague who knows nothing of your conversation. Required, except with roadmap or upgrade."`
	InProject
	Checks   []string        `json:"checks,omitempty" jsonschema:"maxItems=20" jsonschema_description:"Shell commands that must exit 0 on the result. Default: the project's, else the repository's own tests."`
	Workflow string          `json:"workflow,omitempty" jsonschema_description:"quick (default: one agent, then the checks). feature, bug and migration plan first, wait for your approval, and add a reviewer. app makes a web app in an empty or new project folder, checked in a browser. Also review, research, chat, and those in keel://workflows."`
	Agent    string          `json:"agent,omitempty" jsonschema_description:"A handle from keel://agents. Default: the project's member, else the built-in coder. keelai is a supervisor to talk to."`
	Provider string          `json:"provider,omitempty" jsonschema_description:"Default: the agent's, else the first CLI found. With manual, you do each turn and call submit_result."`
	Model    string          `json:"model,omitempty" jsonschema_description:"As the provider names it."`
	Effort   string          `json:"effort,omitempty" jsonschema_description:"Such as low or high."`
	Command  string          `json:"command,omitempty" jsonschema_description:"For the custom provider: a shell command that reads the prompt on stdin."`
	Base     string          `json:"base,omitempty" jsonschema_description:"The branch or commit to start from. Default: HEAD, without uncommitted changes."`
	PlanFile string          `json:"plan_file,omitempty" jsonschema_description:"A PLAN.md to run in place of a planning turn: absolute, or from the repository's top."`
	SkipGate string          `json:"skip_plan_gate,omitempty" jsonschema_description:"The user's reason for having plans approved unseen. It is recorded."`
	Hold     bool            `json:"hold,omitempty" jsonschema_description:"Wait for a decision before the first turn."`
	Roadmap  bool            `json:"roadmap,omitempty" jsonschema_description:"Do every free task of the repository's TASKS/ folder, each judged by the checks."`
	Ensemble []string        `json:"ensemble,omitempty" jsonschema_description:"2 to 8 agents or providers, each maybe with :MODEL, that all try at once. The cleanest result wins."`
	Upgrade  string          `json:"upgrade,omitempty" jsonschema_description:"A dependency as package@version. keel bumps it, and an agent repairs what breaks. Needs no goal."`
	Worker   string          `json:"worker,omitempty" jsonschema_description:"Run it on this enrolled worker of keel://workers."`
	Priority policy.Priority `json:"priority,omitempty" jsonschema:"enum=high,enum=normal,enum=low"`
	Files
	Allowance
	Idempotent
}

// Files are the attachments of a goal or a message.
type Files struct {
	Files  []string `json:"files,omitempty" jsonschema_description:"Absolute paths of files or images for the agent."`
	Inline []Inline `json:"inline_files,omitempty" jsonschema_description:"Files or images that are not on keel's machine."`
}

// Inline is a file sent by content.
type Inline struct {
	Name string `json:"name"`
	Data []byte `json:"base64"`
}

func (f Files) attachments() (all []engine.Attachment) {
	for _, path := range f.Files {
		all = append(all, engine.Attachment{Path: path})
	}
	for _, file := range f.Inline {
		all = append(all, engine.Attachment{Name: file.Name, Data: file.Data})
	}
	return all
}

// Allowance narrows what a session may spend.
type Allowance struct {
	BudgetUSD *float64 `json:"budget_usd,omitempty" jsonschema:"minimum=0.0001" jsonschema_description:"Default 20. Reaching a limit raises a decision."`
	Turns     *int     `json:"max_turns,omitempty" jsonschema:"minimum=1" jsonschema_description:"Default 50."`
	Repairs   *int     `json:"max_repairs,omitempty" jsonschema:"minimum=0" jsonschema_description:"Retries after failed checks. Default 3."`
}

// Idempotent makes a call that starts work safe to retry.
type Idempotent struct {
	Key string `json:"idempotency_key,omitempty" jsonschema:"maxLength=200" jsonschema_description:"Any unique text. A retry with the same key starts nothing twice."`
}

func openSession() Tool {
	return define("open_session", Writes|ReachesOut,
		"Hand keel a coding job. An agent does it on a new branch in its own worktree, and keel runs the checks itself and sends failures back for repair. "+
			"The user's checkout is not touched. This spends the user's model budget. It returns at once: call wait next.",
		func(ctx context.Context, c Call, in OpenIn) (resources.Report, error) {
			req, err := in.Request(ctx, c)
			if err != nil {
				return resources.Report{}, err
			}
			s, err := c.Engine.Open(ctx, c.By, in.Key, req)
			if err != nil {
				return resources.Report{}, err
			}
			return c.reportOn(ctx, s, true)
		})
}

// Request is what the engine is asked.
func (in OpenIn) Request(ctx context.Context, c Call) (engine.Request, error) {
	place, err := in.place(ctx, c)
	if err != nil {
		return engine.Request{}, err
	}
	given, err := c.Engine.ReadPlan(ctx, place, in.PlanFile)
	return engine.Request{
		Plan: given, SkipGate: in.SkipGate, Hold: in.Hold, Roadmap: in.Roadmap, Worker: in.Worker, Priority: in.Priority, Ensemble: in.Ensemble, Upgrade: in.Upgrade,
		Place: place, Goal: in.Goal, Workflow: in.Workflow, Agent: in.Agent, Checks: in.Checks, Base: in.Base,
		Provider: policy.Provider(in.Provider), Model: in.Model, Effort: in.Effort, Command: in.Command,
		Attachments: in.attachments(), BudgetUSD: in.BudgetUSD, Turns: in.Turns, Repairs: in.Repairs,
	}, err
}

// report turns an engine call's result into a tool's.
func (c Call) report(ctx context.Context) func(policy.Session, error) (resources.Report, error) {
	return func(s policy.Session, err error) (resources.Report, error) {
		if err != nil {
			return resources.Report{}, err
		}
		return c.reportOn(ctx, s, false)
	}
}

// reportOn reports on a session. recap says that the caller may not know what it is about.
func (c Call) reportOn(ctx context.Context, s policy.Session, recap bool) (resources.Report, error) {
	report, err := resources.ReportOf(ctx, c.Engine, s)
	if c.brief {
		report = report.Brief(recap)
	}
	return report, err
}
