package resources

import (
	"context"
	"fmt"
	"time"

	"keel/engine"
	"keel/policy"
	"keel/store"
)

// Overview is the sessions at a glance.
type Overview struct {
	Total    int           `json:"total"`
	Counts   []store.Count `json:"counts,omitempty"`
	Cursor   string        `json:"cursor,omitempty" jsonschema_description:"Set when more sessions follow: pass it back."`
	Sessions []SessionLine `json:"sessions"`
}

// SessionLine is what a list shows of a session.
type SessionLine struct {
	Session string       `json:"session"`
	State   policy.State `json:"state"`
	Project string       `json:"project,omitempty"`
	Goal    string       `json:"goal"`
	Updated time.Time    `json:"updated"`
}

// LineOf shows a heading.
func LineOf(h store.Heading) SessionLine {
	return SessionLine{h.ID, h.State, h.Project, h.Title, time.UnixMicro(h.Updated).UTC().Truncate(time.Second)}
}

// OverviewOf lists one page of the sessions that a filter picks.
func OverviewOf(ctx context.Context, e *engine.Engine, filter store.Filter, q Query) (o Overview, err error) {
	if o.Counts, err = e.Store.Counts(ctx, filter); err != nil {
		return o, err
	}
	for _, count := range o.Counts {
		o.Total += count.Sessions
	}
	// No line is as short as 50 bytes, so a page never takes all that this fetches.
	filter.Limit = q.budget()/50 + 2
	if filter.Before, err = q.position(); err != nil {
		return o, err
	}
	headings, err := e.Store.Headings(ctx, filter)
	for _, h := range headings {
		o.Sessions = append(o.Sessions, LineOf(h))
	}
	if o.Sessions = Fit(o.Sessions, q.budget()); len(o.Sessions) < len(headings) {
		o.Cursor = fmt.Sprint(headings[len(o.Sessions)-1].Created)
	}
	return o, err
}

func readSessions(ctx context.Context, r request) (Page, error) {
	overview, err := OverviewOf(ctx, r.Engine, store.Filter{}, r.Query)
	return whole(overview, overview.Cursor, err)
}

// Waiting is a decision and the session that it holds up.
type Waiting struct {
	Session string `json:"session"`
	Question
}

// Decisions lists the decisions that wait, newest session first.
func Decisions(ctx context.Context, e *engine.Engine, project string, limit int) ([]Waiting, error) {
	headings, err := e.Store.Headings(ctx, store.Filter{States: []policy.State{policy.Waiting}, Project: project, Limit: limit})
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(headings))
	for i, h := range headings {
		ids[i] = h.ID
	}
	pending, err := e.Store.Pending(ctx, ids)
	var waiting []Waiting
	for _, id := range ids {
		for _, d := range pending[id] {
			waiting = append(waiting, Waiting{id, *questionOf(d)})
		}
	}
	return waiting, err
}

func readDecisions(ctx context.Context, r request) (Page, error) {
	waiting, err := Decisions(ctx, r.Engine, "", 0)
	if err != nil {
		return Page{}, err
	}
	return listed(r.Query, waiting)
}
