package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/gofrs/flock"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/uptrace/bun"
)

// A released migration never changes. Upgrading River takes a new one, even if
// it is empty, since River's own migrations run only when keel's are behind.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the store to this binary's version. Each migration commits with its version.
func (s *Store) migrate(ctx context.Context, lockPath string) error {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	// Opening an up-to-date store takes this one query, and no lock.
	if version, err := s.version(ctx); err == nil && version == len(files) {
		return nil
	}

	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	lock := flock.New(lockPath)
	if _, err := lock.TryLockContext(waiting, 5*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another keel to finish migrating: %w", err)
	}
	defer lock.Close()

	if _, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS versions (version INTEGER PRIMARY KEY)"); err != nil {
		return err
	}
	version, err := s.version(ctx)
	if err != nil {
		return err
	}
	if version > len(files) {
		return fmt.Errorf("it has format %d, and this keel reads up to %d: upgrade keel", version, len(files))
	}
	migrator, err := rivermigrate.New(s.driver(), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	for ; version < len(files); version++ {
		script, err := migrations.ReadFile(files[version])
		if err != nil {
			return err
		}
		err = s.writer.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			_, err := tx.Tx.ExecContext(ctx, fmt.Sprintf("%s\nINSERT INTO versions VALUES (%d)", script, version+1))
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", files[version], err)
		}
	}
	return nil
}

func (s *Store) version(ctx context.Context) (version int, err error) {
	err = s.writer.QueryRowContext(ctx, "SELECT COALESCE(MAX(version), 0) FROM versions").Scan(&version)
	return version, err
}
