package engine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"keel/config/safefs"
	"keel/policy"
	"keel/store"
)

// sharedLogBytes bounds a log that goes into the store. Its machine keeps the whole.
const sharedLogBytes = 4 << 20

// shareFiles puts the files in a folder of a fleet's session into the store.
func (e *Engine) shareFiles(ctx context.Context, tx store.Tx, s policy.Session, dir string) error {
	if s.Fleet == nil {
		return nil
	}
	folder := os.DirFS(e.path("sessions", s.ID))
	err := fs.WalkDir(folder, dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		if err != nil {
			return err
		} else if strings.HasSuffix(name, ".log") {
			content = []byte(policy.Clip(string(content), sharedLogBytes))
		}
		return tx.KeepFile(ctx, store.File{Session: s.ID, Name: name, Content: content})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// fetchFiles brings the session's files whose names start so, and which this machine lacks.
func (e *Engine) fetchFiles(ctx context.Context, session, prefix string) error {
	names, err := e.Store.FileNames(ctx, session)
	for _, name := range names {
		path := e.path("sessions", session, name)
		if _, missing := os.Stat(path); missing == nil || !strings.HasPrefix(name, prefix) || !filepath.IsLocal(name) {
			continue
		}
		file, err := e.Store.File(ctx, session, name)
		if err != nil {
			return err
		} else if err := safefs.Replace(path, file.Content); err != nil {
			return err
		}
	}
	return err
}
