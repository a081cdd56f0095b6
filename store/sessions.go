package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Heading is what a list shows of a session.
type Heading struct {
	ID      string `bun:",pk"`
	Project string
	Agent   string
	Title   string
	State   policy.State
	// Busy says that a job is queued or running, which it may be while a decision waits.
	Busy     bool
	Archived bool
	Queue    string
	Seq      int64
	// Created and Updated are microseconds since 1970.
	Created int64
	Updated int64
}

type sessionRow struct {
	bun.BaseModel `bun:"table:sessions"`
	Heading
	Brief []byte
	Body  []byte
}

func rowOf(s policy.Session) (sessionRow, error) {
	body, err := json.Marshal(s.Case)
	return sessionRow{Body: body, Heading: Heading{
		ID: s.ID, Project: s.Project.Name, Agent: s.Agent.Handle, Title: policy.Headline(s.Goal, 100), State: s.State(),
		Busy: s.Busy(), Archived: s.Archived, Queue: s.Queue, Seq: s.Seq, Created: s.Created.UnixMicro(), Updated: time.Now().UnixMicro(),
	}}, err
}

// Session reads one session.
func (r Reader) Session(ctx context.Context, id string) (policy.Session, error) {
	var row sessionRow
	if err := prepared(r.db).QueryRowContext(ctx, "SELECT project, agent, seq, queue, archived, brief, body FROM sessions WHERE id = $1", plain(id)).
		Scan(&row.Project, &row.Agent, &row.Seq, &row.Queue, &row.Archived, &row.Brief, &row.Body); err != nil {
		return policy.Session{}, notFound(err)
	} else if id != plain(id) || !r.scope.shows(row.Heading) {
		return policy.Session{}, ErrNotFound
	}
	s := policy.Session{Seq: row.Seq, Queue: row.Queue, Archived: row.Archived}
	err := errors.Join(json.Unmarshal(row.Brief, &s.Brief), json.Unmarshal(row.Body, &s.Case))
	return s, err
}

// Cases reads the cases of several sessions at once, without their briefs. It leaves out those that it does not find.
func (r Reader) Cases(ctx context.Context, ids []string) (map[string]policy.Case, error) {
	return bodies[policy.Case](ctx, r, ids)
}

// Pending reads the decisions that wait in several sessions, and decodes none of their nodes.
func (r Reader) Pending(ctx context.Context, ids []string) (map[string][]policy.Decision, error) {
	cases, err := bodies[struct{ Decisions []policy.Decision }](ctx, r, ids)
	pending := map[string][]policy.Decision{}
	for id, c := range cases {
		pending[id] = policy.Case{Decisions: c.Decisions}.Pending()
	}
	return pending, err
}

func bodies[T any](ctx context.Context, r Reader, ids []string) (map[string]T, error) {
	cases := map[string]T{}
	for ids := range slices.Chunk(ids, 1000) {
		var rows []sessionRow
		if err := r.db.NewSelect().Model(&rows).Column("id", "body").Where("id IN (?)", bun.List(ids)).Apply(r.scope.sessions).Scan(ctx); err != nil {
			return nil, err
		}
		for _, row := range rows {
			var c T
			if err := json.Unmarshal(row.Body, &c); err != nil {
				return nil, err
			}
			cases[row.ID] = c
		}
	}
	return cases, nil
}

// Filter picks sessions. Without IDs, it leaves out the archived ones.
type Filter struct {
	IDs     []string
	States  []policy.State
	Project string
	// Before is the Created of the previous page's last session.
	Before int64
	Limit  int
}

func (f Filter) apply(q *bun.SelectQuery) *bun.SelectQuery {
	if len(f.IDs) > 0 {
		q.Where("id IN (?)", bun.List(f.IDs))
	} else {
		q.Where("archived = ?", false)
	}
	return f.narrow(q).Model((*sessionRow)(nil))
}

func (f Filter) narrow(q *bun.SelectQuery) *bun.SelectQuery {
	if len(f.States) > 0 {
		q.Where("state IN (?)", bun.List(f.States))
	}
	if f.Project != "" {
		q.Where("project = ?", f.Project)
	}
	return q
}

// Headings lists sessions, newest first.
func (r Reader) Headings(ctx context.Context, f Filter) (headings []Heading, err error) {
	q := r.db.NewSelect().Apply(f.apply, r.scope.sessions).ExcludeColumn("brief", "body").Order("created DESC").Limit(int64(f.Limit))
	if f.Before > 0 {
		q.Where("created < ?", f.Before)
	}
	err = q.Scan(ctx, &headings)
	return headings, err
}

// Idle lists the sessions, archived ones too, that have had no job and no event since the given time.
func (r Reader) Idle(ctx context.Context, since time.Time) (ids []string, err error) {
	err = r.db.NewSelect().Table("sessions").Column("id").Where("NOT busy AND updated < ?", since.UnixMicro()).Order("created").Scan(ctx, &ids)
	return ids, err
}

// Create adds a session.
func (t Tx) Create(ctx context.Context, s policy.Session) error {
	row, err := rowOf(s)
	if err != nil {
		return err
	}
	if row.Brief, err = json.Marshal(s.Brief); err != nil {
		return err
	}
	if _, err = t.db.NewInsert().Model(&row).Exec(ctx); err != nil || !row.State.Ended() {
		return err
	}
	return t.tally(ctx, s.ID, 1)
}

// Rebrief replaces the brief of a session in which no turn runs.
func (t Tx) Rebrief(ctx context.Context, s policy.Session) error {
	brief, err := json.Marshal(s.Brief)
	if err != nil {
		return err
	}
	return t.refile(ctx, sessionRow{Heading: Heading{ID: s.ID, Agent: s.Agent.Handle}, Brief: brief}, "brief", "agent")
}

// Save stores the session's case and appends the events that led to it.
func (t Tx) Save(ctx context.Context, s *policy.Session, events []policy.Event) error {
	if err := t.append(ctx, s, events); err != nil {
		return err
	}
	row, err := rowOf(*s)
	if err != nil {
		return err
	}
	// Most steps leave the state as it is, and so the tallies and the indexes too.
	// IS TRUE keeps a plan that was made for an empty table from taking the index of states.
	saved, err := affected(prepared(t.db).ExecContext(ctx,
		"UPDATE sessions SET busy = $1, queue = $2, seq = $3, updated = $4, body = $5 WHERE id = $6 AND (state = $7 AND archived = $8) IS TRUE",
		row.Busy, row.Queue, row.Seq, row.Updated, row.Body, row.ID, string(row.State), row.Archived))
	if saved || err != nil {
		return err
	}
	return t.refile(ctx, row, "busy", "queue", "seq", "updated", "body", "state", "archived")
}

// Call remembers what an idempotency key was used for.
type Call struct {
	bun.BaseModel  `bun:"table:calls"`
	IdempotencyKey string `bun:",pk"`
	Fingerprint    string
	Session        string
}

// Call finds an earlier call by its key.
func (r Reader) Call(ctx context.Context, key string) (call Call, err error) {
	if err := r.hold(ctx, "call "+key); err != nil {
		return call, err
	}
	err = r.db.NewSelect().Model(&call).Where("idempotency_key = ?", key).Scan(ctx)
	return call, notFound(err)
}

// Remember stores a call.
func (t Tx) Remember(ctx context.Context, call Call) error {
	_, err := t.db.NewInsert().Model(&call).Exec(ctx)
	return err
}
