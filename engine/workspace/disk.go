package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"keel/config/safefs"
)

// lock waits for a lock that all of keel's processes on this repository share.
func (r *Repo) lock(ctx context.Context, name string) (*flock.Flock, error) {
	path := filepath.Join(r.CommonDir, "keel", "locks", name)
	if !exists(r.CommonDir) {
		return nil, fmt.Errorf("%s is %w any more: move the repository back", r.Root, ErrNotRepository)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return nil, fmt.Errorf("wait for the lock %s: %w", path, err)
	}
	return lock, nil
}

// digest turns a path into a file name.
func digest(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:8])
}

// canonical spells a path as git records it, whether or not it exists yet.
func canonical(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return safefs.Resolved(path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// vacant reports whether path is missing or an empty folder.
func vacant(path string) bool {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// copyIndex copies an index, if there is one, with its time: git compares
// that with each file's time to know when it must read the file again.
func copyIndex(from, to string) error {
	index, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer index.Close()
	info, err := index.Stat()
	if err != nil {
		return err
	}
	copied, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, index)
	return errors.Join(err, copied.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// withTemporaryIndex calls use with a git whose index is a copy of the file seed, or empty where seed is "".
func (g git) withTemporaryIndex(seed string, use func(git) error) error {
	dir, err := os.MkdirTemp("", "keel-index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	index := filepath.Join(dir, "index")
	if err := copyIndex(seed, index); err != nil {
		return err
	}
	return use(g.with("GIT_INDEX_FILE=" + index).configured("core.splitIndex=false"))
}
