package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/uptrace/bun"
)

// ErrCapped is a use that the month's cap has no room for.
var ErrCapped = errors.New("the monthly cap is reached")

// Use counts amount against a meter's cap for the month of now, whole or not at all.
func (t Tx) Use(ctx context.Context, meter string, now time.Time, amount, limit int64) error {
	if amount > limit {
		return ErrCapped
	}
	var used int64
	err := t.db.NewRaw(`INSERT INTO meters (name, month, used) VALUES (?, ?, ?)
		ON CONFLICT (name, month) DO UPDATE SET used = meters.used + EXCLUDED.used WHERE meters.used + EXCLUDED.used <= ? RETURNING used`,
		meter, now.UTC().Format("2006-01"), amount, limit).Scan(ctx, &used)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrCapped
	}
	return err
}

// Deploy is an app's latest deploy that is not known to have failed.
type Deploy struct {
	bun.BaseModel `bun:"table:deploys"`
	App           string `bun:",pk"`
	Content       string
	Mark          string
}

// Deploy returns an app's, or [ErrNotFound].
func (r Reader) Deploy(ctx context.Context, app string) (d Deploy, err error) {
	err = r.db.NewSelect().Model(&d).Where("app = ?", app).Scan(ctx)
	return d, notFound(err)
}

// PutDeploy replaces an app's.
func (t Tx) PutDeploy(ctx context.Context, d Deploy) error {
	_, err := t.db.NewInsert().Model(&d).On("CONFLICT (app) DO UPDATE").Set("content = EXCLUDED.content, mark = EXCLUDED.mark").Exec(ctx)
	return err
}

// DeleteDeploy forgets one, unless a later has replaced it.
func (t Tx) DeleteDeploy(ctx context.Context, d Deploy) error {
	_, err := t.db.NewDelete().Model(&d).WherePK().Where("mark = ?", d.Mark).Exec(ctx)
	return err
}
