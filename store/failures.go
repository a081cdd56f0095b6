package store

import (
	"context"

	"github.com/uptrace/bun"
)

// mostFailures bounds the log, whatever goes wrong all night.
const mostFailures = 1000

// Failure is one thing that went wrong inside keel, once or many times.
type Failure struct {
	bun.BaseModel  `bun:"table:failures,alias:failures"`
	ID             string `bun:",pk"`
	Origin         string
	Message, Stack []byte
	Times          int64
	// Began and Latest are microseconds since 1970.
	Began, Latest int64
	Unread        bool
}

// LogFailure adds a failure, or counts it against the one with the same id. Either is then unread.
func (s *Store) LogFailure(ctx context.Context, f Failure) error {
	f.Unread = true
	return s.Step(ctx, func(tx Tx) error {
		_, err := tx.db.NewInsert().Model(&f).On("CONFLICT (id) DO UPDATE").
			Set("times = failures.times + EXCLUDED.times, latest = EXCLUDED.latest, stack = EXCLUDED.stack, unread = EXCLUDED.unread").Exec(ctx)
		if err == nil {
			kept := tx.db.NewSelect().Table("failures").Column("id").Order("latest DESC").Limit(mostFailures)
			_, err = tx.db.NewDelete().Table("failures").Where("id NOT IN (?)", kept).Exec(ctx)
		}
		return err
	})
}

// Failures lists the failures without their stacks, the latest first.
func (r Reader) Failures(ctx context.Context) (failures []Failure, err error) {
	err = r.db.NewSelect().Model(&failures).ExcludeColumn("stack").Order("latest DESC", "id").Scan(ctx)
	return failures, err
}

// Failure reads one failure.
func (r Reader) Failure(ctx context.Context, id string) (Failure, error) {
	f := Failure{ID: id}
	err := r.db.NewSelect().Model(&f).WherePK().Scan(ctx)
	return f, notFound(err)
}

// UnreadFailures counts the failures that have happened since they were last marked as read.
func (r Reader) UnreadFailures(ctx context.Context) (unread int, err error) {
	if r.scope != nil {
		return 0, nil
	}
	err = r.db.NewSelect().Table("failures").ColumnExpr("COUNT(*)").Where("unread = ?", true).Scan(ctx, &unread)
	return unread, err
}

// MarkRead marks the failures with those ids as read, or with none all.
func (t Tx) MarkRead(ctx context.Context, ids ...string) error {
	q := t.db.NewUpdate().Table("failures").Set("unread = ?", false).Where("unread = ?", true)
	if len(ids) > 0 {
		q.Where("id IN (?)", bun.List(ids))
	}
	_, err := q.Exec(ctx)
	return err
}

// ForgetFailure deletes a failure that has been read.
func (t Tx) ForgetFailure(ctx context.Context, id string) error {
	_, err := t.db.NewDelete().Table("failures").Where("id = ? AND unread = ?", id, false).Exec(ctx)
	return err
}
