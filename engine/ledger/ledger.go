// Package ledger keeps a repository's records of why the code is as it is.
//
// The JSONL files in the checkout are the truth, and are only ever appended to. The index
// is derived from them, and is brought up to date before each question. docs/guides/memory.md has the rules.
package ledger

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/code/source"
	"keel/engine/ledger/history"
	"keel/engine/workspace"
	"keel/policy/record"
)

// files lists the ledger files. A new record goes to the first that exists.
var files = []string{record.File, record.Root}

// Ledger is the records of one checkout. It is for one call, and not safe for concurrent use.
type Ledger struct {
	Repo *workspace.Repo
	// Embedder, if set, adds meaning to the ranking of a question.
	Embedder *Embedder

	dir     string
	db      *sql.DB
	commits []history.Commit
}

// Open touches no file. The index will lie in dir, which repositories may share.
func Open(repo *workspace.Repo, dir string) *Ledger { return &Ledger{Repo: repo, dir: dir} }

// Dir is the folder for all that is derived.
func (l *Ledger) Dir() string { return l.dir }

// Exists says whether the checkout has a ledger file.
func (l *Ledger) Exists() bool { return slices.ContainsFunc(files, l.Has) }

// In says whether a folder has one.
func In(dir string) bool { return Open(&workspace.Repo{Root: dir}, "").Exists() }

// Close releases the index.
func (l *Ledger) Close() {
	if l.db != nil {
		l.db.Close()
		l.db = nil
	}
}

// Read gives all the records of a tree, such as a commit's, with no index.
func Read(tree fs.FS) ([]record.Record, []record.BadLine, error) {
	var lines []record.Record
	var bad []record.BadLine
	for _, file := range files {
		data, err := fs.ReadFile(tree, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		good, refused := record.Lines(file, string(data), 1)
		lines, bad = append(lines, good...), append(bad, refused...)
	}
	return record.Fold(lines), bad, nil
}

// Covers says whether one of a record's files, folders or globs takes in a path.
func Covers(entry, path string) bool {
	if strings.Contains(entry, "*") {
		return source.Match(entry, path) || source.Match(entry+"/**", path)
	}
	rest, ok := strings.CutPrefix(path, entry)
	return entry == "." || ok && (rest == "" || rest[0] == '/')
}

// All lists every record, oldest first.
func (l *Ledger) All(ctx context.Context) ([]record.Record, error) {
	return l.where(ctx, "true ORDER BY created_at, rowid")
}

// Bears says whether a record takes in any of the paths.
func Bears(r record.Record, paths []string) bool {
	return slices.ContainsFunc(r.Files, func(entry string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return Covers(entry, path) })
	})
}

// Beyond lists the active records that another tree has, and the checkout lacks.
func (l *Ledger) Beyond(tree fs.FS) (records []record.Record) {
	for _, file := range files {
		// A file that cannot be read adds no record.
		theirs, _ := fs.ReadFile(tree, file)
		ours, _ := os.ReadFile(filepath.Join(l.Repo.Root, file))
		if bytes.HasPrefix(ours, theirs) {
			continue
		}
		known := map[string]bool{}
		for line := range strings.Lines(string(ours)) {
			known[strings.TrimSpace(line)] = true
		}
		for line := range strings.Lines(string(theirs)) {
			if !known[strings.TrimSpace(line)] {
				more, _ := record.Lines(file, line, 1)
				records = append(records, more...)
			}
		}
	}
	return slices.DeleteFunc(record.Fold(records), func(r record.Record) bool { return r.Status != record.Active })
}
