// Package store keeps sessions, their event logs, the catalog and the job queue
// in one database that any number of keel processes share: SQLite, or PostgreSQL.
//
// A write is acknowledged only once it is committed, and a job commits with the
// data that it concerns. What may be written is for package policy.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/uptrace/bun"
)

// ErrNotFound is a row that does not exist.
var ErrNotFound = errors.New("not found")

// Store is an open database. Its own methods read; [Store.Update] and [Store.Step] write.
type Store struct {
	Reader
	pools
	// Name says which database it is, and holds no password.
	Name       string
	dir        string
	migrations []string
	jobs       *river.Client[*sql.Tx]
	bell       *bell
	followers  *followers
}

type pools struct {
	// writer runs transactions, and reader queries that must not queue behind them.
	writer, reader *bun.DB
	// direct takes the writes that are one statement and need no lock.
	direct *bun.DB
}

// backend is all that differs between the two databases.
type backend interface {
	io.Closer
	wire
	river(*bell) riverdriver.Driver[*sql.Tx]
	// enter admits a transaction: alone, or beside others that are not.
	enter(ctx context.Context, tx bun.IDB, alone bool) error
	// lock takes names in their order, and holds them until the transaction ends.
	lock(ctx context.Context, tx bun.IDB, names ...string) error
	// undone reports whether a transaction failed through no fault of its own, and may well succeed again.
	undone(error) bool
	// lockMigrations keeps other processes from migrating until unlock is called, or this one dies.
	lockMigrations(context.Context) (unlock func() error, err error)
	// snapshot runs read on the database as it is at one moment, and holds up no writer.
	snapshot(ctx context.Context, read func(context.Context, bun.Tx) error) error
	phrases() phrases
}

// phrases is the SQL that has no portable form.
type phrases struct {
	// tables lists the tables in the order of their creation.
	tables string
	// sessionColumns lists each table and column that references a session.
	sessionColumns string
	// clock is the database's time in microseconds, and leaseExpiry when by that a lease runs out.
	clock, leaseExpiry string
	// now is the time as River compares it, and jobArgs a job's arguments as text.
	now, jobArgs string
	// text is the type of a column whose text sorts by its bytes.
	text string
	// holds says that the column ?0 has the bytes ?1 in it.
	holds string
}

// Reader holds the queries, which work inside and outside a transaction.
type Reader struct {
	db      bun.IDB
	backend backend
	// stepping is set inside [Store.Step].
	stepping bool
	// scope is nil for the whole store.
	scope *Scope
	// mention is set by [Reader.Mentioning].
	mention []byte
}

// Tx is a write transaction.
type Tx struct {
	Reader
	tx    bun.Tx
	store *Store
}

// Exists reports whether there is a store to open without creating its file.
func Exists(dir, databaseURL string) bool {
	_, err := os.Stat(filepath.Join(dir, sqliteFile))
	return err == nil || databaseURL != ""
}

// Open opens the PostgreSQL database at databaseURL or, if that is empty, the SQLite file in dir.
// It creates and migrates the tables as needed, and before a migration leaves a backup in dir.
func Open(ctx context.Context, dir, databaseURL string) (*Store, error) {
	return open(ctx, dir, databaseURL, embedded())
}

func open(ctx context.Context, dir, databaseURL string, migrations []string) (_ *Store, err error) {
	s, needed := &Store{dir: dir, migrations: migrations}, dir
	if databaseURL != "" {
		needed = s.home() // It has nothing to put in dir before its first backup.
	}
	if err := os.MkdirAll(needed, 0o700); err != nil {
		return nil, fmt.Errorf("%w: set KEEL_HOME to a folder that you can write to", err)
	}
	if databaseURL == "" {
		db := openSQLite(dir)
		s.backend, s.pools, s.Name = db, db.pools, filepath.Join(dir, sqliteFile)
	} else {
		db, err := openPostgres(databaseURL)
		if err != nil {
			return nil, err
		}
		s.backend, s.pools, s.Name = db, db.pools, db.name()
	}
	s.db, s.bell = s.reader, newBell(s.backend)
	s.followers = &followers{db: s.reader, bell: s.bell, of: map[string]*followed{}}

	if err = s.migrate(ctx); err == nil {
		s.jobs, err = river.NewClient(s.backend.river(s.bell), &river.Config{Logger: slog.Default(), FetchCooldown: river.FetchCooldownMin})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", s.Name, err), s.Close())
	}
	return s, nil
}

// Close releases the database.
func (s *Store) Close() error {
	s.bell.close()
	return s.backend.Close()
}

// Update runs write in one transaction, and wakes every process that waits for a change.
// No other Update or Step runs meanwhile, in any process.
func (s *Store) Update(ctx context.Context, write func(Tx) error) error {
	_, err := s.transact(ctx, true, write)
	return err
}

// stepTries bounds the runs of one Step.
const stepTries = 5

// Step is an Update that PostgreSQL runs beside other Steps, so write takes [Tx.Lock] on what
// it reads in order to change. It is run again if a deadlock or a lost connection undid it.
func (s *Store) Step(ctx context.Context, write func(Tx) error) error {
	for try := 1; ; try++ {
		if undone, err := s.transact(ctx, false, write); !undone || try == stepTries {
			return err
		}
	}
}

func (s *Store) transact(ctx context.Context, alone bool, write func(Tx) error) (undone bool, err error) {
	err = s.writer.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
		// Nobody knows whether a commit that failed took effect, so only what comes before it counts.
		defer func() { undone = err != nil && ctx.Err() == nil && s.backend.undone(err) }()
		if err := s.backend.enter(ctx, tx, alone); err != nil {
			return err
		}
		if err := s.checkFormat(ctx, tx); err != nil {
			return err
		}
		return write(Tx{Reader{db: tx, backend: s.backend, stepping: !alone, scope: s.scope}, tx, s})
	})
	if err == nil {
		s.bell.ring()
	}
	return undone, err
}

// Lock keeps every other Step that locks the same name waiting until this one ends.
// Reading an idempotency key, claims or live turns in a Step locks those by itself.
func (t Tx) Lock(ctx context.Context, name string) error { return t.hold(ctx, name) }

func (r Reader) hold(ctx context.Context, names ...string) error {
	if !r.stepping {
		return nil
	}
	return r.backend.lock(ctx, r.db, names...)
}

// Changed returns a channel that closes at the next write by any process.
// Take it before reading, so that no change can fall between the two. To wait for sessions, see [Store.Follow].
func (s *Store) Changed() <-chan struct{} { return s.bell.next() }

// affected reports whether a statement changed any row.
func affected(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// prepared is db without bun, which writes values into the text of a query. It is for the few statements
// of every step: given with $1 and so on, a connection parses and plans each only once.
func prepared(db bun.IDB) bun.IConn {
	if tx, ok := db.(bun.Tx); ok {
		return tx.Tx
	}
	return db.(*bun.DB).DB
}

// plain is text as PostgreSQL takes it for an argument.
func plain(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\uFFFD")
}

func notFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
