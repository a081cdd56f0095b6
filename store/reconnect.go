package store

import (
	"context"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// restartTime is how long a query waits for a server that has gone away. A call has 25 s.
	restartTime    = 15 * time.Second
	reconnectEvery = 200 * time.Millisecond
)

// reconnector carries queries over a restart of PostgreSQL. A server that was never reached fails at once.
type reconnector struct {
	driver.Connector
	reached *atomic.Bool
}

func (r reconnector) Connect(ctx context.Context) (driver.Conn, error) {
	for began := time.Now(); ; {
		conn, err := r.Connector.Connect(ctx)
		if err == nil {
			r.reached.Store(true)
			return honestConn{conn.(*stdlib.Conn)}, nil
		}
		if !r.reached.Load() || time.Since(began) > restartTime || !pause(ctx, reconnectEvery) {
			return nil, unreachable(err)
		}
	}
}

// honestConn says when it has been lost. Outside a transaction database/sql then repeats
// the statement on another, so whatever is written there must bear repeating.
// It prepares the statements that come with arguments. One of bun's has none, and would never be used again.
type honestConn struct{ *stdlib.Conn }

func (c honestConn) lost(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && c.Conn.Conn().IsClosed() {
		return fmt.Errorf("%w: %w", driver.ErrBadConn, err)
	}
	return err
}

func (c honestConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.BeginTx(ctx, options)
	return tx, c.lost(ctx, err)
}

func (c honestConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.Conn.ExecContext(ctx, query, preparing(args))
	return result, c.lost(ctx, err)
}

func (c honestConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.Conn.QueryContext(ctx, query, preparing(args))
	return rows, c.lost(ctx, err)
}

func preparing(args []driver.NamedValue) []driver.NamedValue {
	if len(args) == 0 {
		return nil
	}
	return append([]driver.NamedValue{{Value: pgx.QueryExecModeCacheStatement}}, args...)
}
