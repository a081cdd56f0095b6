package store

import (
	"context"
	"time"

	"github.com/uptrace/bun"
)

// SlowCall is a call that goes on in some server, or its result.
type SlowCall struct {
	bun.BaseModel `bun:"table:slow_calls"`
	ID            string `bun:",pk"`
	Caller        string
	// Alive is when its server last wrote it, in microseconds since 1970.
	Alive   int64
	Result  []byte
	Failure string
}

// KeepSlowCall stores a call as it stands now, and forgets those that are older than kept.
func (t Tx) KeepSlowCall(ctx context.Context, call SlowCall, kept time.Duration) error {
	call.Alive = time.Now().UnixMicro()
	if _, err := t.db.NewDelete().Model(&call).Where("id = ? OR alive < ?", call.ID, call.Alive-kept.Microseconds()).Exec(ctx); err != nil {
		return err
	}
	_, err := t.db.NewInsert().Model(&call).Exec(ctx)
	return err
}

// SlowCall reads one of a caller's slow calls.
func (r Reader) SlowCall(ctx context.Context, id, caller string) (call SlowCall, err error) {
	err = r.db.NewSelect().Model(&call).Where("id = ? AND caller = ?", id, caller).Scan(ctx)
	return call, notFound(err)
}
