// Package cache keeps the files that the ledger derives, apart from keel's store.
// All that they hold can be read again from the repository, GitHub or CI.
package cache

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"keel/config/safefs"
	"keel/engine/code/wire"
)

// Path names a file by its format and its subject, so that none is ever migrated.
func Path(dir, kind, format, subject string) string {
	sum := sha256.Sum256([]byte(format + subject))
	return filepath.Join(dir, fmt.Sprintf("%s-%x", kind, sum[:10]))
}

// Load returns a reader of a file. One that is missing reads as damaged.
func Load(path string) *wire.Reader {
	var text strings.Builder
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		if info, err := f.Stat(); err == nil {
			text.Grow(int(info.Size()))
		}
		_, _ = io.Copy(&text, f) // A short read shows as damage.
	}
	return &wire.Reader{Rest: text.String()}
}

// Save replaces a file in one step. To fail only costs the next process time.
func Save(path string, w wire.Writer) {
	_ = safefs.Replace(path, w.Bytes)
}
