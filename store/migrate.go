package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/riverqueue/river/rivermigrate"
	"github.com/uptrace/bun"
)

// A released migration never changes. Upgrading River takes a new one, even if
// it is empty, since River's own migrations run only when keel's are behind.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrationWait is how long a process waits for another's backup and migration.
const migrationWait = 10 * time.Minute

// ErrNewer is a store that a later keel has migrated.
var ErrNewer = errors.New("a newer keel has upgraded the store")

// embedded returns the migrations in order. A store's format is the number that it has had.
func embedded() (scripts []string) {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // Neither can fail on embedded files.
	for _, name := range names {
		script, _ := migrationFiles.ReadFile(name)
		scripts = append(scripts, string(script))
	}
	return scripts
}

// Format is the format that this keel reads and writes.
func (s *Store) Format() int { return len(s.migrations) }

// Current returns [ErrNewer] if the store has been migrated since it was opened. Every write checks it too.
func (s *Store) Current(ctx context.Context) error { return s.checkFormat(ctx, s.reader) }

func (s *Store) checkFormat(ctx context.Context, db bun.IDB) error {
	format, err := formatOf(ctx, db)
	if format > s.Format() {
		return fmt.Errorf("%w to format %d, and this one reads up to %d: upgrade keel, and restart it in each client that runs it", ErrNewer, format, s.Format())
	}
	return err
}

func formatOf(ctx context.Context, db bun.IDB) (format int, err error) {
	err = prepared(db).QueryRowContext(ctx, "SELECT COALESCE(MAX(version), $1) FROM versions", 0).Scan(&format)
	return format, err
}

// migrate brings the store to this binary's format, all the way or not at all.
func (s *Store) migrate(ctx context.Context) error {
	// Opening an up-to-date store takes this one query, and no lock.
	if format, err := formatOf(ctx, s.reader); err == nil && format == s.Format() {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, migrationWait)
	defer cancel()
	unlock, err := s.backend.lockMigrations(waiting)
	if waiting.Err() != nil {
		return fmt.Errorf("wait for another keel to finish migrating: %w", err)
	} else if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // The lock ends with the process too.

	format, err := s.adopt(ctx)
	if err != nil || format == s.Format() {
		return err
	}
	if format > 0 {
		self, _ := os.Executable() // Without it, the next keel that looks starts the workers.
		if err := s.Dismiss(ctx, self); err != nil {
			return fmt.Errorf("stop the older keel's workers: %w", err)
		}
	}
	migrator, err := rivermigrate.New(s.backend.river(s.bell), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	return s.Update(ctx, func(tx Tx) error {
		if format > 0 {
			if _, err := tx.setAside(ctx, fmt.Sprintf("format-%d", format), nil); err != nil {
				return fmt.Errorf("back up before migrating, so nothing was changed: %w", err)
			}
		}
		return tx.advance(ctx, format, s.Format())
	})
}

// adopt returns the store's format. It refuses a database that holds another program's tables,
// which a backup would copy and a restore would drop.
func (s *Store) adopt(ctx context.Context) (format int, err error) {
	err = s.writer.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS versions (version INTEGER PRIMARY KEY)"); err != nil {
			return err
		}
		if format, err = formatOf(ctx, tx); err != nil || format > 0 {
			return errors.Join(err, s.checkFormat(ctx, tx))
		}
		tables, err := Reader{db: tx, backend: s.backend}.tables(ctx)
		if len(tables) > 0 {
			return fmt.Errorf("it has a table %q that is not keel's: give keel a database of its own, or a schema with search_path in the URL", tables[0])
		}
		return err
	})
	return format, err
}

// advance runs the migrations that lie between two formats.
func (t Tx) advance(ctx context.Context, from, to int) error {
	text := regexp.MustCompile(`\bTEXT\b`)
	for format := from; format < to; format++ {
		script := text.ReplaceAllLiteralString(t.store.migrations[format], t.backend.phrases().text)
		if _, err := t.tx.Tx.ExecContext(ctx, fmt.Sprintf("%s\nINSERT INTO versions VALUES (%d)", script, format+1)); err != nil {
			return fmt.Errorf("migrate to format %d: %w", format+1, err)
		}
	}
	return nil
}
