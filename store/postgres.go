package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/fnv"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
)

// Advisory locks of two integers are apart from those of one, which stand for names.
const (
	keelLocks                = 1801807212 // "keel"
	writeLock, migrationLock = 1, 2

	// poolSize bounds each of a process's two pools, unless the URL has pool_max_conns.
	poolSize = 10
	// bellChannel is what commits are announced on.
	bellChannel = "keel"
	// announceGap gathers a busy process's commits, since each NOTIFY wakes every connection that listens to anything.
	announceGap = 10 * time.Millisecond
)

// postgres runs an Update alone and Steps side by side, by one lock that is exclusive or shared.
type postgres struct {
	pools
	config    *pgx.ConnConfig
	listeners *pgxpool.Pool
	// due holds a ring that is yet to be sent. Closing stop sends the last, and then closes stopped.
	due, stop, stopped chan struct{}
}

func openPostgres(databaseURL string) (*postgres, error) {
	config, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		// The library's error quotes the URL, and cannot always tell which part is the password.
		return nil, errors.New("database_url (KEEL_DATABASE_URL) cannot be read: write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, " +
			"with the password percent-encoded, and check its options and the files that they name")
	}
	size := poolSize
	if strings.Contains(databaseURL, "pool_max_conns") {
		size = max(int(config.MaxConns), 2)
	}
	c := config.ConnConfig
	// Only what comes with arguments is prepared: see [honestConn].
	c.DefaultQueryExecMode, c.StatementCacheCapacity, c.DescriptionCacheCapacity = pgx.QueryExecModeExec, 64, 0
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = 10 * time.Second
	}
	// bun escapes only quotes, and sends UTF-8.
	c.RuntimeParams["standard_conforming_strings"], c.RuntimeParams["client_encoding"] = "on", "UTF8"
	if c.RuntimeParams["application_name"] == "" {
		c.RuntimeParams["application_name"] = "keel"
	}

	p := &postgres{config: c, due: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	if p.listeners, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	var reached atomic.Bool
	connect := func(options ...stdlib.OptionOpenDB) *bun.DB {
		db := sql.OpenDB(reconnector{stdlib.GetConnector(*c, options...), &reached})
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxIdleTime(time.Minute)
		return bun.NewDB(db, pgdialect.New())
	}
	p.writer, p.reader = connect(stdlib.OptionAfterConnect(setUpWriter)), connect()
	p.direct = p.reader
	go p.announce()
	return p, nil
}

func (p *postgres) name() string {
	return "postgres://" + net.JoinHostPort(p.config.Host, strconv.Itoa(int(p.config.Port))) + "/" + p.config.Database
}

func (p *postgres) Close() error {
	close(p.stop)
	<-p.stopped
	p.listeners.Close()
	return errors.Join(p.reader.Close(), p.writer.Close())
}

func (p *postgres) river(*bell) riverdriver.Driver[*sql.Tx] {
	return riverdatabasesql.NewWithPgxListener(p.direct.DB, p.listeners)
}

// setUpWriter has the server end the transaction of a process that stalls in it, and would hold up all others.
// Each statement must see what was committed while it waited for a lock, whatever the server's default isolation.
func setUpWriter(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '60s'")
	return err
}

func (*postgres) enter(ctx context.Context, tx bun.IDB, alone bool) error {
	lock := "pg_advisory_xact_lock_shared"
	if alone {
		lock = "pg_advisory_xact_lock"
	}
	_, err := prepared(tx).ExecContext(ctx, "SELECT "+lock+"($1, $2)", keelLocks, writeLock)
	return err
}

func (*postgres) lock(ctx context.Context, tx bun.IDB, names ...string) error {
	keys := make([]int64, len(names))
	for i, name := range names {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		keys[i] = int64(hash.Sum64() >> 1)
	}
	_, err := prepared(tx).ExecContext(ctx, "SELECT pg_advisory_xact_lock(unnest($1::bigint[]))", keys)
	return err
}

func (*postgres) undone(err error) bool {
	const deadlock = "40P01"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == deadlock || errors.Is(err, driver.ErrBadConn)
}

func (p *postgres) lockMigrations(ctx context.Context) (func() error, error) {
	conn, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return nil, unreachable(err)
	}
	unlock := func() error { return conn.Close(context.WithoutCancel(ctx)) }
	if _, err := conn.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_lock(%d, %d)", keelLocks, migrationLock)); err != nil {
		return nil, errors.Join(err, unlock())
	}
	return unlock, nil
}

func (p *postgres) snapshot(ctx context.Context, read func(context.Context, bun.Tx) error) error {
	return p.reader.RunInTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, read)
}

func (*postgres) phrases() phrases {
	return phrases{
		tables: `SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'versions'::regclass) ORDER BY oid`,
		sessionColumns: `SELECT t.relname AS "table", a.attname AS "column" FROM pg_constraint k JOIN pg_class t ON t.oid = k.conrelid
			JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.conkey[1] WHERE k.confrelid = 'sessions'::regclass ORDER BY t.oid`,
		clock: "(EXTRACT(EPOCH FROM clock_timestamp()) * 1e6)::bigint",
		// No worker could renew while the server was down, so each has five seconds after it starts.
		leaseExpiry: "GREATEST(expires, (EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1e6 + 5e6)::bigint)",
		now:         "now()", jobArgs: "args::text",
		text: `TEXT COLLATE "C"`, holds: "position(?1::bytea in ?0) > 0",
	}
}

// signal leaves the NOTIFY to announce. In the transaction itself it would take
// a lock of the whole server until the commit is on disk, and Steps would commit one by one.
func (p *postgres) signal() error {
	select {
	case p.due <- struct{}{}:
	default:
	}
	return nil
}

func (p *postgres) announce() {
	defer close(p.stopped)
	for {
		select {
		case <-p.due:
		case <-p.stop:
			if len(p.due) == 0 {
				return
			}
			<-p.due
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		_, _ = p.direct.ExecContext(ctx, "NOTIFY "+bellChannel) // Listeners also look each second.
		cancel()
		select {
		case <-time.After(announceGap):
		case <-p.stop:
		}
	}
}

func (p *postgres) listen(ctx context.Context, wake func()) {
	go func() {
		for again := true; again; again = pause(ctx, reconnectEvery) {
			conn, err := pgx.ConnectConfig(ctx, p.config)
			if err != nil {
				continue
			}
			// The first wake is for whatever was committed while nobody listened.
			for _, err = conn.Exec(ctx, "LISTEN "+bellChannel); err == nil; _, err = conn.WaitForNotification(ctx) {
				wake()
			}
			_ = conn.Close(ctx)
		}
	}()
}

func unreachable(err error) error {
	return fmt.Errorf("%w: check that PostgreSQL runs, and that database_url (KEEL_DATABASE_URL) names it", err)
}
