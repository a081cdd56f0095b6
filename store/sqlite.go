package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/gofrs/flock"
	_ "github.com/mattn/go-sqlite3" // The database/sql driver.
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/sqlitedialect"
)

const sqliteFile = "keel.db"

// sqlite has one writer at a time, so its transactions need no lock and never conflict.
type sqlite struct {
	pools
	dir string
}

func openSQLite(dir string) sqlite {
	connect := func(options string, connections int) *bun.DB {
		dsn := url.URL{Scheme: "file", Path: filepath.Join(dir, sqliteFile), RawQuery: "_busy_timeout=20000&_synchronous=NORMAL&_stmt_cache_size=32&" + options}
		db, _ := sql.Open("sqlite3", dsn.String()) // Fails only for an unknown driver.
		db.SetMaxOpenConns(connections)
		db.SetMaxIdleConns(connections)
		return bun.NewDB(db, sqlitedialect.New())
	}
	writer := connect("_txlock=immediate&_foreign_keys=on", 1)
	return sqlite{pools{writer: writer, reader: connect("_query_only=on", 4), direct: writer}, dir}
}

func (s sqlite) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

func (sqlite) enter(context.Context, bun.IDB, bool) error     { return nil }
func (sqlite) lock(context.Context, bun.IDB, ...string) error { return nil }
func (sqlite) undone(error) bool                              { return false }

func (s sqlite) lockMigrations(ctx context.Context) (func() error, error) {
	lock := flock.New(filepath.Join(s.dir, "migrate.lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, err
	}
	// Two processes that set this at once fail without waiting.
	if _, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock.Close, nil
}

func (s sqlite) snapshot(ctx context.Context, read func(context.Context, bun.Tx) error) error {
	return s.reader.RunInTx(ctx, nil, read)
}

func (sqlite) phrases() phrases {
	return phrases{
		tables:         `SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY rowid`,
		sessionColumns: `SELECT m.name AS "table", k."from" AS "column" FROM sqlite_master m, pragma_foreign_key_list(m.name) k WHERE k."table" = 'sessions' ORDER BY m.rowid`,
		clock:          "CAST(unixepoch('subsec') * 1e6 AS INTEGER)", leaseExpiry: "expires",
		now: "datetime('now', 'subsec')", jobArgs: "json(args)",
		text: "TEXT", holds: "instr(?0, ?1) > 0",
	}
}

// signal touches a file that the other processes watch, since SQLite has no notifications.
func (s sqlite) signal() error {
	file, err := os.OpenFile(s.bellPath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write([]byte{0})
	return err
}

func (s sqlite) bellPath() string { return filepath.Join(s.dir, "bell") }

func (s sqlite) listen(ctx context.Context, wake func()) {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		context.AfterFunc(ctx, func() { _ = watcher.Close() })
		if err = s.signal(); err == nil {
			err = watcher.Add(s.bellPath())
		}
	}
	if err != nil { // The machine has run out of watches.
		slog.Warn("polling the store for changes", "error", err)
		go every(ctx, 50*time.Millisecond, wake)
		return
	}
	go func() {
		for ; ctx.Err() == nil; wake() {
			select {
			case <-watcher.Events:
			case <-watcher.Errors:
			}
		}
	}()
}

func (s sqlite) river(b *bell) riverdriver.Driver[*sql.Tx] {
	return wakeful{riversqlite.New(s.writer.DB), b}
}

// wakeful is River's SQLite driver, woken by the bell. Alone, it looks for new jobs every 50 ms.
type wakeful struct {
	*riversqlite.Driver
	bell *bell
}

func (d wakeful) GetListener(params *riverdriver.GetListenenerParams) riverdriver.Listener {
	return wakefulListener{d.Driver.GetListener(params), d.bell}
}

type wakefulListener struct {
	riverdriver.Listener
	bell *bell
}

// WaitForNotification starts the wait afresh at each ring, which makes it look at once.
func (l wakefulListener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	for {
		rung := l.bell.next()
		wait, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-rung:
				cancel()
			case <-wait.Done():
			}
		}()
		notification, err := l.Listener.WaitForNotification(wait)
		woken := wait.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !woken {
			return notification, err
		}
	}
}
