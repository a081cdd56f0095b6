package store

import (
	"context"
	"encoding/json"

	"github.com/uptrace/bun"

	"keel/policy"
)

type eventRow struct {
	bun.BaseModel `bun:"table:events"`
	Session       string `bun:",pk"`
	Seq           int64  `bun:",pk"`
	Kind          policy.EventKind
	Node          string
	Agent         string
	Event         []byte
}

// Entry is an event and its place in the log.
type Entry struct {
	Seq int64 `json:"seq"`
	policy.Event
}

func (t Tx) append(ctx context.Context, s *policy.Session, events []policy.Event) error {
	if len(events) == 0 {
		return nil
	}
	rows := make([]eventRow, len(events))
	for i, event := range events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		s.Seq++
		rows[i] = eventRow{Session: s.ID, Seq: s.Seq, Kind: event.Kind, Node: event.Node, Agent: event.Agent, Event: data}
		if err := t.book(ctx, s, event); err != nil {
			return err
		}
	}
	_, err := t.db.NewInsert().Model(&rows).Exec(ctx)
	return err
}

// Selection picks events of a log. What it leaves empty does not narrow it.
type Selection struct {
	After       int64
	Limit       int
	Kinds       []policy.EventKind
	Node, Agent string
}

// Events reads a session's log in order.
func (r Reader) Events(ctx context.Context, session string, pick Selection) ([]Entry, error) {
	var rows []eventRow
	q := r.db.NewSelect().Model(&rows).Column("seq", "event").Where("session = ? AND seq > ?", session, pick.After).Order("seq").Limit(int64(pick.Limit))
	if len(pick.Kinds) > 0 {
		q.Where("kind IN (?)", bun.List(pick.Kinds))
	}
	if pick.Node != "" {
		q.Where("node = ?", pick.Node)
	}
	if pick.Agent != "" {
		q.Where("agent = ?", pick.Agent)
	}
	if err := q.Scan(ctx); err != nil {
		return nil, err
	}
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i].Seq = row.Seq
		if err := json.Unmarshal(row.Event, &entries[i].Event); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
