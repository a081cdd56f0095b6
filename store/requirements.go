package store

import (
	"context"
	"encoding/json"

	"github.com/uptrace/bun"

	"keel/policy/requirement"
)

type requirementRow struct {
	bun.BaseModel `bun:"table:requirements"`
	ID            string `bun:",pk"`
	Origin        string
	Target        string
	Title         string
	State         requirement.State
	Ended         bool
	Created       int64
	Body          []byte
}

// Requirement reads one requirement.
func (r Reader) Requirement(ctx context.Context, id string) (found requirement.Requirement, err error) {
	row := requirementRow{ID: id}
	if err := r.db.NewSelect().Model(&row).WherePK().Apply(r.scope.requirements).Scan(ctx); err != nil {
		return found, notFound(err)
	}
	err = json.Unmarshal(row.Body, &found)
	return found, err
}

// Requirements lists those that a project is a side of, or with no project all, without their details
// and history. The live ones come first, and the newest first among them.
func (r Reader) Requirements(ctx context.Context, project string, onlyLive bool) ([]requirement.Requirement, error) {
	var rows []requirementRow
	q := r.db.NewSelect().Model(&rows).ExcludeColumn("body").Apply(r.scope.requirements).Order("ended", "created DESC", "id")
	if project != "" {
		q.Where("origin = ? OR target = ?", project, project)
	}
	if onlyLive {
		q.Where("ended = ?", false)
	}
	err := q.Scan(ctx)
	all := make([]requirement.Requirement, len(rows))
	for i, row := range rows {
		all[i] = requirement.Requirement{ID: row.ID, Origin: row.Origin, Target: row.Target, Title: row.Title, State: row.State}
	}
	return all, err
}

// PutRequirement stores a requirement, new or moved.
func (t Tx) PutRequirement(ctx context.Context, r requirement.Requirement) error {
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	row := requirementRow{ID: r.ID, Origin: r.Origin, Target: r.Target, Title: r.Title, State: r.State, Ended: r.State.Ended(), Created: r.History[0].At.UnixMicro(), Body: body}
	_, err = t.db.NewInsert().Model(&row).On("CONFLICT (id) DO UPDATE").Set("state = EXCLUDED.state, ended = EXCLUDED.ended, body = EXCLUDED.body").Exec(ctx)
	return err
}
