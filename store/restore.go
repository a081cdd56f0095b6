package store

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/uptrace/bun"
)

// ErrNotEmpty is a restore onto a store that holds something.
var ErrNotEmpty = errors.New("the store is not empty")

// Restoration is a restore that is asked for.
type Restoration struct {
	Path string
	// Folders are those of keel's home that a backup may hold.
	Folders []string
	// Replace lets it replace a store that holds something, which it backs up first.
	Replace bool
	// Settle runs last, in the same transaction. No job is queued then, so it sees to the sessions that had one.
	Settle func(Tx) error
}

// Restored is what a restore came to.
type Restored struct {
	Manifest
	// Replaced is the backup of what the store held before.
	Replaced string `json:"replaced,omitempty"`
}

// Restore gives the store the contents of a backup of this or any older format, whole or not at all.
func (s *Store) Restore(ctx context.Context, r Restoration) (done Restored, err error) {
	backup, err := zip.OpenReader(r.Path)
	if err == nil {
		defer backup.Close()
		done.Manifest, err = verify(&backup.Reader, r.Folders)
	}
	if err != nil {
		return done, fmt.Errorf("%s is not a whole backup of keel's, so nothing was changed: %w", r.Path, err)
	} else if done.Format > s.Format() {
		return done, fmt.Errorf("%s has format %d, and this keel reads up to %d: upgrade keel", r.Path, done.Format, s.Format())
	}
	if err := s.replaceable(ctx, r.Replace); err != nil {
		return done, err
	}
	if err := s.Dismiss(ctx, ""); err != nil {
		return done, err
	}
	err = s.Update(ctx, func(tx Tx) error {
		err := tx.replaceable(ctx, r.Replace)
		if err == nil && r.Replace {
			done.Replaced, err = tx.setAside(ctx, "replaced", r.Folders)
		}
		if err != nil {
			return err
		}
		if err := tx.refill(ctx, backup, done.Manifest); err != nil {
			return err
		}
		if err := r.Settle(tx); err != nil {
			return err
		}
		return extract(&backup.Reader, s.home(), r.Replace)
	})
	return done, err
}

// verify reads every entry, which checks its CRC.
func verify(backup *zip.Reader, folders []string) (m Manifest, err error) {
	data, err := fs.ReadFile(backup, manifestEntry)
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil || m.Format < 1 {
		return m, errors.Join(fmt.Errorf("%s names no format", manifestEntry), err)
	}
	files := 0
	for _, entry := range backup.File {
		if name, isFile := strings.CutPrefix(entry.Name, filePrefix); isFile && !entry.Mode().IsDir() {
			files++
			known := slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
			if !known || !fs.ValidPath(name) || !entry.Mode().IsRegular() {
				return m, fmt.Errorf("%q is not a file that keel backs up", entry.Name)
			}
		}
		if err := copyEntry(io.Discard, entry); err != nil {
			return m, fmt.Errorf("%q: %w", entry.Name, err)
		}
	}
	if files != m.Files {
		return m, fmt.Errorf("it holds %d of its %d files", files, m.Files)
	}
	return m, nil
}

func copyEntry(w io.Writer, entry *zip.File) error {
	r, err := entry.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

// replaceable refuses a store in which a session runs, and unless replace is set one that holds anything.
func (r Reader) replaceable(ctx context.Context, replace bool) error {
	if replace {
		var busy []string
		if err := r.db.NewSelect().Table("sessions").Column("id").Where("busy").Limit(1).Scan(ctx, &busy); len(busy) == 0 {
			return err
		}
		return fmt.Errorf("session %s is running: wait for it or cancel it, and restore again", busy[0])
	}
	tables, err := r.tables(ctx)
	for _, table := range slices.DeleteFunc(tables, func(table string) bool {
		return slices.Contains([]string{"leases", "failures", "tallies", "editions"}, table)
	}) {
		if occupied, err := r.db.NewSelect().TableExpr("?", bun.Name(table)).Exists(ctx); err != nil {
			return err
		} else if occupied {
			return fmt.Errorf("%w: its table %s has rows", ErrNotEmpty, table)
		}
	}
	return err
}

// refill makes the tables anew in the backup's format, loads them, and migrates them to this one.
func (t Tx) refill(ctx context.Context, backup fs.FS, m Manifest) error {
	tables, err := t.tables(ctx)
	statements := []byte("DELETE FROM river_job; DELETE FROM versions")
	for _, table := range slices.Backward(tables) {
		statements = t.store.writer.QueryGen().AppendQuery(statements, "; DROP TABLE ?", bun.Name(table))
	}
	if err = errors.Join(err, t.takeTime(ctx)); err == nil {
		_, err = t.tx.Tx.ExecContext(ctx, string(statements))
	}
	if err == nil {
		err = t.advance(ctx, 0, m.Format)
	}
	if err != nil {
		return err
	}
	for _, table := range m.Tables {
		if err := t.loadTable(ctx, backup, table, m.Home); err != nil {
			return fmt.Errorf("restore the table %s, so nothing was changed: %w", table.Name, err)
		}
	}
	return t.advance(ctx, m.Format, t.store.Format())
}

func (t Tx) loadTable(ctx context.Context, backup fs.FS, table Table, formerHome string) error {
	file, err := backup.Open(tablePrefix + table.Name + ".jsonl")
	if err != nil {
		return err
	}
	defer file.Close()
	// A migration may have put rows there, which the backup has too.
	if _, err := t.db.ExecContext(ctx, "DELETE FROM ?", bun.Name(table.Name)); err != nil {
		return err
	}
	// A session names its attachments, logs and patches by their whole paths.
	from, to := sessionFiles(formerHome), sessionFiles(t.store.home())
	rows, err := t.load(ctx, table.Name, file, func(data []byte) []byte {
		if table.Name != "sessions" && table.Name != "events" || !bytes.Contains(data, from) {
			return data
		}
		return bytes.ReplaceAll(data, from, to)
	})
	if err == nil && rows != table.Rows {
		err = fmt.Errorf("it holds %d of its %d rows", rows, table.Rows)
	}
	return err
}

// sessionFiles is how the path of a session's file begins in JSON.
func sessionFiles(home string) []byte {
	quoted, _ := json.Marshal(home + "/sessions/") // Any string can be.
	return quoted[:len(quoted)-1]
}

// extract writes the backup's files, each whole. One that is there already stays unless replace is set.
func extract(backup *zip.Reader, home string, replace bool) error {
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, entry := range backup.File {
		name, isFile := strings.CutPrefix(entry.Name, filePrefix)
		if _, err := root.Lstat(name); !isFile || entry.Mode().IsDir() || err == nil && !replace {
			continue
		}
		if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		partial := path.Join(path.Dir(name), ".restoring")
		file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600|entry.Mode()&0o100)
		if err != nil {
			return err
		}
		if err := errors.Join(copyEntry(file, entry), file.Close()); err != nil {
			return err
		}
		if err := root.Rename(partial, name); err != nil {
			return err
		}
	}
	return nil
}
