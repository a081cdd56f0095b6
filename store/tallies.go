package store

import (
	"context"
	"slices"
	"strings"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Ended sessions pile up, so their number is kept in the table tallies. Live ones are
// counted when asked for, since a row for those would make their steps take turns.

func liveStates() []policy.State { return []policy.State{policy.Running, policy.Waiting} }

// Count is the number of sessions in one state.
type Count struct {
	State    policy.State `json:"state"`
	Sessions int          `json:"sessions"`
}

// Counts counts the sessions that are not archived, by state. It heeds the filter's States and Project.
func (r Reader) Counts(ctx context.Context, f Filter) (counts []Count, err error) {
	live := r.db.NewSelect().Table("sessions").ColumnExpr("state, COUNT(*) AS sessions").Where("archived = ? AND state IN (?)", false, bun.List(liveStates()))
	ended := r.db.NewSelect().Table("tallies").ColumnExpr("state, CAST(SUM(sessions) AS BIGINT)").Where("sessions > 0")
	err = r.db.NewRaw("? UNION ALL ?", live.Apply(f.narrow, r.scope.sessions).Group("state"), ended.Apply(f.narrow, r.scope.sessions).Group("state")).Scan(ctx, &counts)
	slices.SortFunc(counts, func(a, b Count) int { return strings.Compare(string(a.State), string(b.State)) })
	return counts, err
}

// tally adds a session, as it is stored, to the count that it belongs to, if any.
func (t Tx) tally(ctx context.Context, session string, by int) error {
	_, err := t.db.ExecContext(ctx, `INSERT INTO tallies SELECT project, agent, state, ? FROM sessions WHERE id = ? AND NOT archived AND state NOT IN (?)
		ON CONFLICT (project, agent, state) DO UPDATE SET sessions = tallies.sessions + EXCLUDED.sessions`, by, session, bun.List(liveStates()))
	return err
}

// refile updates columns by which sessions are tallied.
func (t Tx) refile(ctx context.Context, row sessionRow, columns ...string) error {
	if err := t.tally(ctx, row.ID, -1); err != nil {
		return err
	}
	if _, err := t.db.NewUpdate().Model(&row).Column(columns...).WherePK().Exec(ctx); err != nil || slices.Contains(liveStates(), row.State) {
		return err
	}
	return t.tally(ctx, row.ID, 1)
}
