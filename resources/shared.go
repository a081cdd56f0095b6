package resources

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/engine"
	"keel/policy"
)

func sharedResources() []Resource {
	return []Resource{
		{"keel://budgets", "budgets", JSON, "The daily and monthly budgets of projects and tokens, and what is spent of them.", readBudgets},
		{"keel://schedules", "schedules", JSON, "The sessions that are opened at set times.", readSchedules},
		{"keel://audit", "audit", JSON, "Who changed what over HTTP, and every change of a token, budget or schedule. The latest first.", readAudit},
	}
}

// For lists the resources that a caller has. A scoped one has only those that its store narrows.
func For(caller policy.Caller) []Resource {
	narrowed := []string{"sessions", "decisions", "costs", "workers", "agents", "guidance", "projects", "workflows", "requirements", "budgets"}
	return slices.DeleteFunc(All(), func(r Resource) bool {
		return caller.Scoped() && !slices.Contains(narrowed, strings.Split(r.URI, "/")[2])
	})
}

func readBudgets(ctx context.Context, r request) (Page, error) {
	var own []string
	if r.Caller.Scoped() {
		own = append(own, "token/"+r.Caller.Name)
		for _, project := range r.Caller.Projects {
			own = append(own, "project/"+project)
		}
	}
	budgets, err := r.Store.Budgets(ctx, time.Now(), own...)
	if err != nil {
		return Page{}, err
	}
	return listed(r.Query, budgets)
}

// ScheduleLine is a schedule.
type ScheduleLine struct {
	Name    string    `json:"name"`
	Cron    string    `json:"cron"`
	Project string    `json:"project,omitempty"`
	Goal    string    `json:"goal"`
	Due     time.Time `json:"due"`
	Latest  string    `json:"latest_session,omitempty"`
	Problem string    `json:"problem,omitempty"`
}

func readSchedules(ctx context.Context, r request) (Page, error) {
	schedules, err := r.Store.Schedules(ctx)
	if err != nil {
		return Page{}, err
	}
	lines := make([]ScheduleLine, len(schedules))
	for i, s := range schedules {
		var req engine.Request
		if err := json.Unmarshal(s.Request, &req); err != nil {
			return Page{}, err
		}
		lines[i] = ScheduleLine{s.Name, s.Cron, req.Project, policy.Headline(req.Goal, 200), time.UnixMicro(s.Due).UTC(), s.Latest, s.Problem}
	}
	return listed(r.Query, lines)
}

// AuditLine is an entry of the audit trail.
type AuditLine struct {
	At      time.Time `json:"at"`
	Caller  string    `json:"caller"`
	Action  string    `json:"action"`
	Subject string    `json:"subject,omitempty"`
	Outcome string    `json:"outcome"`
}

func readAudit(ctx context.Context, r request) (Page, error) {
	before, err := r.position()
	if err != nil {
		return Page{}, err
	}
	// No line is as short as 50 bytes, so a page never takes all that this fetches.
	acts, err := r.Store.Acts(ctx, before, r.budget()/50+2)
	lines := make([]AuditLine, len(acts))
	for i, act := range acts {
		lines[i] = AuditLine{time.UnixMicro(act.At).UTC(), policy.Headline(act.Caller, 200), act.Action, act.Subject, act.Outcome}
	}
	list := List[AuditLine]{Items: Fit(lines, r.budget())}
	if list.Total = int64(len(list.Items)); len(list.Items) < len(acts) {
		list.Cursor = fmt.Sprint(acts[len(list.Items)-1].At)
	}
	return whole(list, list.Cursor, err)
}
