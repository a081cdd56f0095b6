package tools

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"

	"keel/resources"
)

// subject is what a call is about. The audit trail keeps nothing else of its arguments, which may hold anything.
type subject struct {
	Session, Decision, Project, Name, Handle, URI, Board, Requirement, Action, As string
}

func subjectOf(arguments json.RawMessage) (s subject) {
	_ = json.Unmarshal(arguments, &s) // The tool says what is wrong with them.
	return s
}

func (s subject) String() string {
	return strings.Join(strings.Fields(strings.Join([]string{s.Project, s.Session, s.Decision, s.Name, s.Handle, s.URI, s.Board, s.Requirement, s.Action, s.As}, " ")), " ")
}

// audited records a shared server's call before it runs, and then how it went.
func audited(ctx context.Context, c Call, name string, about subject, run func() (any, error)) (any, error) {
	if c.Engine.Caller.Name == "" {
		return run()
	}
	end, err := c.Engine.Audit(ctx, name, about.String())
	if err != nil {
		return nil, err
	}
	var out any
	if err = c.Engine.Confinable(); err == nil {
		out, err = run()
	}
	if report, ok := out.(resources.Report); ok && err == nil {
		about.Project, about.Session = report.Project, report.Session
	}
	if err := end(about.String(), err); err != nil {
		slog.Error("record how a call went", "tool", name, "error", err)
	}
	return out, err
}
