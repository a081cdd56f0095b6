package store

import (
	"context"
	"errors"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Lease is a worker's hold on a queue and on the jobs that it took from it.
type Lease struct {
	bun.BaseModel `bun:"table:leases"`
	Worker        string `bun:",pk"`
	Queue         string
	PID           int `bun:"pid"`
	// Expires is in microseconds since 1970, by this machine's clock. It is stored by the database's, so machines need not agree.
	Expires int64
	// Home is the worker's machine and its keel home there.
	Home string
	policy.Build
	// Successor is the newer keel that it is to hand over to. Dismissed has it stop its running jobs too.
	Successor string
	Dismissed bool
	// Enrolment is read by [Lease.Offer].
	Enrolment []byte
}

// Expired reports whether the worker has failed to renew the lease.
func (l Lease) Expired() bool { return time.Now().UnixMicro() > l.Expires }

// Lease finds the lease on a queue.
func (r Reader) Lease(ctx context.Context, queue string) (lease Lease, err error) {
	err = r.selectLeases(&lease).Where("queue = ?", queue).Limit(1).Scan(ctx)
	lease.Expires += time.Now().UnixMicro()
	return lease, notFound(err)
}

// Leases lists every lease.
func (r Reader) Leases(ctx context.Context) (leases []Lease, err error) {
	err = r.selectLeases(&leases).Order("queue").Scan(ctx)
	for i := range leases {
		leases[i].Expires += time.Now().UnixMicro()
	}
	return leases, err
}

// selectLeases gives as Expires the time that each has left.
func (r Reader) selectLeases(into any) *bun.SelectQuery {
	return r.db.NewSelect().Model(into).ExcludeColumn("expires").ColumnExpr(r.leaseLeft() + " AS expires")
}

func (r Reader) leaseLeft() string {
	phrases := r.backend.phrases()
	return phrases.leaseExpiry + " - " + phrases.clock
}

// Vacate ends a queue's lease if that has run out, and reports whether the queue now has none.
func (t Tx) Vacate(ctx context.Context, queue string) (bool, error) {
	_, err := t.db.NewDelete().Model((*Lease)(nil)).Where("queue = ? AND "+t.leaseLeft()+" < 0", queue).Exec(ctx)
	if err != nil {
		return false, err
	}
	held, err := t.db.NewSelect().Table("leases").Column("worker").Where("queue = ?", queue).Exists(ctx)
	return !held, err
}

// Revoke ends any lease on a queue.
func (t Tx) Revoke(ctx context.Context, queue string) error {
	_, err := t.db.NewDelete().Model((*Lease)(nil)).Where("queue = ?", queue).Exec(ctx)
	return err
}

// Grant gives a queue to a worker, taking it from any other.
func (t Tx) Grant(ctx context.Context, lease Lease) error {
	if err := t.Lock(ctx, "queue "+lease.Queue); err != nil {
		return err
	} else if err := t.Revoke(ctx, lease.Queue); err != nil {
		return err
	}
	_, err := t.db.NewInsert().Model(&lease).Value("expires", t.backend.phrases().clock+" + ?", lease.Expires-time.Now().UnixMicro()).Exec(ctx)
	return err
}

// Renew extends a worker's lease, and returns [ErrNotFound] if it was revoked. It wakes no waiter.
func (s *Store) Renew(ctx context.Context, worker string, by time.Duration) (lease Lease, err error) {
	if err := s.Current(ctx); err != nil {
		return lease, err
	}
	err = s.direct.NewUpdate().Model((*Lease)(nil)).Set("expires = "+s.backend.phrases().clock+" + ?", by.Microseconds()).
		Where("worker = ?", worker).Returning("successor, dismissed").Scan(ctx, &lease)
	return lease, notFound(err)
}

// Release ends a worker's own lease.
func (s *Store) Release(ctx context.Context, worker string) error {
	_, err := s.direct.NewDelete().Model(&Lease{Worker: worker}).WherePK().Exec(ctx)
	return err
}

type pauseRow struct {
	bun.BaseModel `bun:"table:pauses"`
	Account       string `bun:",pk"`
	Resumes       int64
}

// Pause holds back every turn on a provider's account until the given time. A past time lifts the pause.
func (t Tx) Pause(ctx context.Context, account string, until time.Time) error {
	_, err := t.db.NewInsert().Model(&pauseRow{Account: account, Resumes: until.UnixMicro()}).
		On("CONFLICT (account) DO UPDATE").Set("resumes = EXCLUDED.resumes").Exec(ctx)
	return err
}

// PausedUntil is when an account's pause lifts. It is in the past if there is none.
func (r Reader) PausedUntil(ctx context.Context, account string) (time.Time, error) {
	row := pauseRow{Account: account}
	if err := notFound(r.db.NewSelect().Model(&row).WherePK().Scan(ctx)); err != nil && !errors.Is(err, ErrNotFound) {
		return time.Time{}, err
	}
	return time.UnixMicro(row.Resumes), nil
}
