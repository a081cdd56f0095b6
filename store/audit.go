package store

import (
	"context"

	"github.com/uptrace/bun"
)

// Act is an entry of the audit trail.
type Act struct {
	bun.BaseModel `bun:"table:audit"`
	ID            string `bun:",pk"`
	// At is in microseconds since 1970.
	At                      int64
	Caller, Action, Subject string
	Outcome                 string
}

// Audit writes an act, or the subject and outcome of one that was begun.
func (t Tx) Audit(ctx context.Context, act Act) error {
	_, err := t.db.NewInsert().Model(&act).On("CONFLICT (id) DO UPDATE").Set("subject = EXCLUDED.subject, outcome = EXCLUDED.outcome").Exec(ctx)
	return err
}

// Acts lists the trail from a time backwards, or from its end if that is 0.
func (r Reader) Acts(ctx context.Context, before int64, limit int) (acts []Act, err error) {
	q := r.db.NewSelect().Model(&acts).Order("at DESC").Limit(int64(limit))
	if before > 0 {
		q.Where("at < ?", before)
	}
	err = q.Scan(ctx)
	return acts, err
}
