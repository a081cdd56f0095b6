package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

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
	for _, event := range events {
		data, err := json.Marshal(event)
		if err != nil {
			return err
		}
		s.Seq++
		if err := t.book(ctx, s, event); err != nil {
			return err
		}
		if _, err := prepared(t.db).ExecContext(ctx, "INSERT INTO events (session, seq, kind, node, agent, event) VALUES ($1, $2, $3, $4, $5, $6)",
			s.ID, s.Seq, string(event.Kind), plain(event.Node), plain(event.Agent), data); err != nil {
			return err
		}
	}
	return nil
}

// Selection picks events of a log. What it leaves empty does not narrow it.
type Selection struct {
	After int64
	// Before, if set, picks the events below it, and Limit then keeps the last of them.
	Before      int64
	Limit       int
	Kinds       []policy.EventKind
	Node, Agent string
	// Turn leaves out most events of other turns, undecoded.
	Turn int
}

// Events reads a session's log in order.
func (r Reader) Events(ctx context.Context, session string, pick Selection) ([]Entry, error) {
	// One query for each kind walks that kind's index in order. IN would walk the whole log.
	var rows []eventRow
	kinds := slices.Compact(slices.Sorted(slices.Values(pick.Kinds)))
	if len(kinds) == 0 {
		kinds = append(kinds, "")
	}
	for _, kind := range kinds {
		q := r.db.NewSelect().Model((*eventRow)(nil)).Column("seq", "event").Where("session = ? AND seq > ?", session, pick.After).Limit(int64(pick.Limit))
		if pick.Before > 0 {
			q.Where("seq < ?", pick.Before).Order("seq DESC")
		} else {
			q.Order("seq")
		}
		for column, value := range map[bun.Ident]string{"kind": string(kind), "node": pick.Node, "agent": pick.Agent} {
			if value != "" {
				q.Where("? = ?", column, value)
			}
		}
		if pick.Turn > 0 {
			q.Where(r.backend.phrases().holds, bun.Ident("event"), fmt.Appendf(nil, `"turn":%d`, pick.Turn))
		}
		var found []eventRow
		if err := q.Scan(ctx, &found); err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	slices.SortFunc(rows, func(a, b eventRow) int { return cmp.Compare(a.Seq, b.Seq) })
	if pick.Limit > 0 && pick.Before > 0 {
		rows = rows[max(len(rows)-pick.Limit, 0):]
	} else if pick.Limit > 0 {
		rows = rows[:min(len(rows), pick.Limit)]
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
