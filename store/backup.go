package store

import (
	"archive/zip"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/uptrace/bun"
)

// A backup is a zip file of these.
const (
	manifestEntry = "keel.json"
	tablePrefix   = "tables/"
	filePrefix    = "files/"
)

// Manifest says what a backup holds.
type Manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// Home is the folder that its files are from.
	Home   string  `json:"home"`
	Tables []Table `json:"tables"`
	Files  int     `json:"files"`
}

// Table is one table of a backup.
type Table struct {
	Name string `json:"name"`
	Rows int    `json:"rows"`
}

// Rows counts the rows of one table.
func (m Manifest) Rows(table string) int {
	for _, t := range m.Tables {
		if t.Name == table {
			return t.Rows
		}
	}
	return 0
}

// Backups is the folder of the backups that keel makes by itself.
func (s *Store) Backups() string { return filepath.Join(s.dir, "backups") }

// home is keel's home, which holds the store's folder.
func (s *Store) home() string { return filepath.Dir(s.dir) }

// Backup writes every table as it is at one moment, and then the given folders of keel's home, to a file.
// A file is written before the row that names it, so none that the tables name is missing.
func (s *Store) Backup(ctx context.Context, path string, folders []string) (Manifest, error) {
	return s.archive(ctx, path, folders, func(dump func(Reader) error) error {
		return s.backend.snapshot(ctx, func(_ context.Context, tx bun.Tx) error { return dump(Reader{db: tx, backend: s.backend}) })
	})
}

// setAside backs up what the transaction is about to change.
func (t Tx) setAside(ctx context.Context, why string, folders []string) (path string, err error) {
	path = filepath.Join(t.store.Backups(), time.Now().UTC().Format("20060102-150405.000")+"-"+why+".zip")
	if err := errors.Join(t.takeTime(ctx), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return "", err
	}
	_, err = t.store.archive(ctx, path, folders, func(dump func(Reader) error) error { return dump(t.Reader) })
	return path, err
}

// takeTime lets a transaction copy files for as long as that takes.
func (t Tx) takeTime(ctx context.Context) (err error) {
	if _, served := t.backend.(*postgres); served {
		_, err = t.db.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0")
	}
	return err
}

func (s *Store) archive(ctx context.Context, path string, folders []string, view func(dump func(Reader) error) error) (m Manifest, err error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return m, err
	}
	defer file.Cleanup() //nolint:errcheck // Only a temporary file would stay.
	a := archive{zip.NewWriter(file), Manifest{Created: time.Now().UTC(), Home: s.home()}}
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // Fails only for an unknown level.
	a.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		compressor.Reset(w)
		return compressor, nil
	})
	if err := view(func(r Reader) error { return a.addTables(ctx, r) }); err != nil {
		return m, err
	}
	for _, folder := range folders {
		if err := a.addFolder(ctx, os.DirFS(s.home()), folder); err != nil {
			return m, err
		}
	}
	w, err := a.add(manifestEntry, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(w).Encode(a.Manifest), a.Close())
	}
	if err != nil {
		return m, err
	}
	return a.Manifest, file.CloseAtomicallyReplace()
}

type archive struct {
	*zip.Writer
	Manifest
}

func (a *archive) add(name string, mode fs.FileMode) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: a.Created}
	header.SetMode(mode)
	return a.CreateHeader(header)
}

func (a *archive) addTables(ctx context.Context, r Reader) (err error) {
	if a.Format, err = formatOf(ctx, r.db); err != nil {
		return err
	}
	tables, err := r.tables(ctx)
	for _, name := range tables {
		if name == "leases" { // They are of processes, which no restore brings back.
			continue
		}
		w, err := a.add(tablePrefix+name+".jsonl", 0o600)
		if err != nil {
			return err
		}
		rows, err := r.dump(ctx, name, w)
		if err != nil {
			return fmt.Errorf("read the table %s: %w", name, err)
		}
		a.Tables = append(a.Tables, Table{name, rows})
	}
	return err
}

// addFolder passes over links, and files that are removed while it works.
func (a *archive) addFolder(ctx context.Context, home fs.FS, folder string) error {
	return fs.WalkDir(home, folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = a.addFile(home, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return errors.Join(err, ctx.Err())
	})
}

func (a *archive) addFile(home fs.FS, name string) error {
	file, err := home.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	w, err := a.add(filePrefix+name, info.Mode())
	if err == nil {
		a.Files++
		_, err = io.Copy(w, io.LimitReader(file, info.Size())) // A log may grow as fast as it is read.
	}
	return err
}
