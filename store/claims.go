package store

import (
	"context"
	"time"

	"github.com/uptrace/bun"

	"keel/policy/roadmap"
)

type claimRow struct {
	bun.BaseModel `bun:"table:claims"`
	Repository    string `bun:",pk"`
	Task          string `bun:",pk"`
	Holder        string
	Session       string
	// Expires is 0 for a session's claim.
	Expires int64
}

// Claims returns a repository's claims by task, those that have lapsed too.
func (r Reader) Claims(ctx context.Context, repository string) (map[string]roadmap.Claim, error) {
	if err := r.hold(ctx, "claims "+repository); err != nil {
		return nil, err
	}
	var rows []claimRow
	err := r.db.NewSelect().Model(&rows).Where("repository = ?", repository).Scan(ctx)
	claims := make(map[string]roadmap.Claim, len(rows))
	for _, row := range rows {
		claim := roadmap.Claim{Task: row.Task, Holder: roadmap.Holder{Name: row.Holder, Session: row.Session}}
		if row.Expires != 0 {
			claim.Expires = time.UnixMicro(row.Expires).UTC()
		}
		claims[row.Task] = claim
	}
	return claims, err
}

// PutClaim stores a claim, replacing any on the same task.
func (t Tx) PutClaim(ctx context.Context, repository string, claim roadmap.Claim) error {
	row := claimRow{Repository: repository, Task: claim.Task, Holder: claim.Name, Session: claim.Session}
	if !claim.Expires.IsZero() {
		row.Expires = claim.Expires.UnixMicro()
	}
	_, err := t.db.NewInsert().Model(&row).On("CONFLICT (repository, task) DO UPDATE").
		Set("holder = EXCLUDED.holder, session = EXCLUDED.session, expires = EXCLUDED.expires").Exec(ctx)
	return err
}

// DeleteClaim removes any claim on a task.
func (t Tx) DeleteClaim(ctx context.Context, repository, task string) error {
	_, err := t.db.NewDelete().Model(&claimRow{Repository: repository, Task: task}).WherePK().Exec(ctx)
	return err
}
