package tools

import (
	"context"
	"encoding/json"

	"keel/policy"
	"keel/resources"
	"keel/store"
)

// StatusIn is the input of status.
type StatusIn struct {
	Session string `json:"session,omitempty" jsonschema_description:"Leave out to list sessions."`
	Project string `json:"project,omitempty" jsonschema_description:"List only this project's, by name or absolute path."`
	State   string `json:"state,omitempty" jsonschema:"enum=running,enum=waiting,enum=done,enum=unproven,enum=failed,enum=cancelled"`
	Cursor  string `json:"cursor,omitempty"`
}

// StatusOut is one session's report, or the list.
type StatusOut struct {
	*resources.Report
	*resources.Overview
	Decisions      []resources.Waiting    `json:"decisions,omitempty" jsonschema_description:"The first of the decisions that wait. keel://decisions has all, in full."`
	Workers        []resources.WorkerLine `json:"workers,omitempty" jsonschema_description:"The first of keel://workers, unless the list is narrowed."`
	UnreadFailures int                    `json:"unread_failures,omitempty" jsonschema_description:"Faults inside keel. Read keel://failures, and delete it to mark them as read."`
}

func status() Tool {
	return define("status", 0,
		"See where one session stands, with why it failed and what it cost, or list the sessions and the decisions that wait. To follow a running session, use wait instead.",
		func(ctx context.Context, c Call, in StatusIn) (out StatusOut, err error) {
			c.Engine.Glance(ctx)
			if out.UnreadFailures, err = c.Engine.Store.UnreadFailures(ctx); err != nil {
				return out, err
			}
			if in.Session != "" {
				c.brief = false
				report, err := c.report(ctx)(c.Engine.Session(ctx, in.Session))
				out.Report = &report
				return out, err
			}
			var filter store.Filter
			if in.State != "" {
				filter.States = []policy.State{policy.State(in.State)}
			}
			if in.Project != "" {
				if filter.Project, err = c.Engine.ProjectName(ctx, in.Project); err != nil {
					return out, err
				}
			}
			overview, err := resources.OverviewOf(ctx, c.Engine, filter, resources.Query{Cursor: in.Cursor, MaxBytes: 6000})
			if out.Overview = &overview; err != nil || in.Cursor != "" {
				return out, err
			}
			if in.State == "" && in.Project == "" {
				if out.Workers, err = resources.Workers(ctx, c.Engine, 10); err != nil {
					return out, err
				}
				out.Workers = resources.Fit(out.Workers, 2000)
			}
			out.Decisions, err = resources.Decisions(ctx, c.Engine, filter.Project, 10)
			for i := range out.Decisions {
				out.Decisions[i].Question.Question = policy.Clip(out.Decisions[i].Question.Question, 500)
			}
			out.Decisions = resources.Fit(out.Decisions, 3000)
			return out, err
		})
}

// ReadIn is the input of read.
type ReadIn struct {
	URI      string `json:"uri"`
	Cursor   string `json:"cursor,omitempty" jsonschema_description:"From the previous page."`
	MaxBytes int    `json:"max_bytes,omitempty" jsonschema:"minimum=500,maximum=1048576" jsonschema_description:"Default 10000."`
}

// ReadOut is one page of a resource.
type ReadOut struct {
	MIME   string          `json:"mime_type"`
	Cursor string          `json:"cursor,omitempty" jsonschema_description:"Set when more follows: call read again with it."`
	Data   json.RawMessage `json:"data,omitempty"`
	Text   string          `json:"text,omitempty" jsonschema_description:"Text, or a slice of JSON that is too large for one page."`
}

func read() Tool {
	return define("read", 0,
		"Read a keel:// resource. keel://sessions/ID, and under it /thread (all that happened; filter with ?node=, ?kind=, ?agent=), /diff, /evidence (failures and output), /receipt, /cost, /plan, /graph, /graph.mmd, /nodes/NODE, "+
			"/turns/N (exactly what a turn was sent, and its answer). Lists: keel://sessions, decisions, costs, agents, guidance, projects, workflows, requirements; add /NAME for one item. keel://projects/NAME/roadmap lists its TASKS/.",
		func(ctx context.Context, c Call, in ReadIn) (ReadOut, error) {
			page, err := resources.Read(ctx, c.Engine, in.URI, resources.Query{Cursor: in.Cursor, MaxBytes: in.MaxBytes})
			out := ReadOut{MIME: page.MIME, Cursor: page.Cursor, Text: page.Text}
			if page.MIME == resources.JSON && page.Whole {
				out.Data, out.Text = json.RawMessage(page.Text), ""
			}
			return out, err
		})
}
