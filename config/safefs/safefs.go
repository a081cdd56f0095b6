// Package safefs adds to package os what keel needs where links lead anywhere, and several processes share a folder.
package safefs

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// Within reports whether path is dir or lies below it. Both are clean.
func Within(dir, path string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// Resolved follows the links of a path, as far as it exists.
func Resolved(path string) string {
	if found, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return found
	}
	return filepath.Join(Resolved(filepath.Dir(path)), filepath.Base(path))
}

// RemoveAll removes folders that tools have made read-only too, such as Go's module cache.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // A failure shows in the removal.
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Replace writes a file that only the user can read, whole or not at all. It makes the folders above it.
func Replace(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}

// Lock waits for the lock of a file that others may hold for long. It makes the folders above it.
func Lock(ctx context.Context, path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	return lock, nil
}
