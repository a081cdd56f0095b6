// Package store keeps sessions, their event logs, the catalog and the job queue
// in one database that any number of keel processes share.
//
// A write is acknowledged only once it is committed, and a job commits with the
// data that it concerns. What may be written is for package policy.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // The database/sql driver.
	"github.com/riverqueue/river"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/sqlitedialect"
)

// ErrNotFound is a row that does not exist.
var ErrNotFound = errors.New("not found")

// Store is an open database. Its own methods read; [Store.Update] writes.
type Store struct {
	Reader
	writer *bun.DB
	reader *bun.DB
	jobs   *river.Client[*sql.Tx]
	bell   *bell
}

// Reader holds the queries, which work inside and outside a transaction.
type Reader struct{ db bun.IDB }

// Tx is a write transaction. No other process writes while it is open.
type Tx struct {
	Reader
	tx    bun.Tx
	store *Store
}

// Exists reports whether a store was ever opened in dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "keel.db"))
	return err == nil
}

// Open opens the store in dir, creating and migrating it as needed.
func Open(ctx context.Context, dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w: set KEEL_HOME to a folder that you can write to", err)
	}
	path := filepath.Join(dir, "keel.db")
	s := &Store{bell: newBell(filepath.Join(dir, "bell"))}
	// SQLite has one writer at a time. Readers have their own pool, so that they never queue behind it.
	s.writer, s.reader = connect(path, "_txlock=immediate&_foreign_keys=on", 1), connect(path, "_query_only=on", 4)
	s.Reader = Reader{s.reader}

	err := s.migrate(ctx, filepath.Join(dir, "migrate.lock"))
	if err == nil {
		s.jobs, err = river.NewClient(s.driver(), &river.Config{Logger: slog.Default(), FetchCooldown: river.FetchCooldownMin})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store %s: %w", path, err), s.Close())
	}
	return s, nil
}

func connect(path, options string, connections int) *bun.DB {
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: "_busy_timeout=20000&_synchronous=NORMAL&" + options}
	db, _ := sql.Open("sqlite3", dsn.String()) // Fails only for an unknown driver.
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return bun.NewDB(db, sqlitedialect.New())
}

// Close releases the database.
func (s *Store) Close() error {
	s.bell.close()
	return errors.Join(s.reader.Close(), s.writer.Close())
}

// Update runs write in one transaction, and wakes every process that waits for a change.
func (s *Store) Update(ctx context.Context, write func(Tx) error) error {
	err := s.writer.RunInTx(ctx, nil, func(_ context.Context, tx bun.Tx) error {
		return write(Tx{Reader{tx}, tx, s})
	})
	if err == nil {
		s.bell.ring()
	}
	return err
}

// Changed returns a channel that closes at the next Update by any process.
// Take it before reading, so that no change can fall between the two.
func (s *Store) Changed() <-chan struct{} { return s.bell.next() }

func notFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
