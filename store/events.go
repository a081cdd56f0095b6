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
		rows[i] = eventRow{Session: s.ID, Seq: s.Seq, Kind: event.Kind, Event: data}
		if event.Result != nil {
			if err := t.bookTurn(ctx, s, event); err != nil {
				return err
			}
		}
	}
	_, err := t.db.NewInsert().Model(&rows).Exec(ctx)
	return err
}

// Events reads up to limit events that follow after, of the given kinds or of all. A limit of 0 is none.
func (r Reader) Events(ctx context.Context, session string, after int64, limit int, kinds ...policy.EventKind) ([]Entry, error) {
	var rows []eventRow
	q := r.db.NewSelect().Model(&rows).Where("session = ? AND seq > ?", session, after).Order("seq").Limit(int64(limit))
	if len(kinds) > 0 {
		q.Where("kind IN (?)", bun.List(kinds))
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
