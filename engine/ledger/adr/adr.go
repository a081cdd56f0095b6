// Package adr reads a repository's architecture decision records into the ledger.
package adr

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keel/config/scrub"
	"keel/engine/ledger"
	"keel/engine/ledger/rank"
	"keel/policy/record"
)

const maxBytes = 1 << 20

// Ingested counts the ADRs by what became of them.
type Ingested struct {
	Added     int      `json:"added"`
	Updated   int      `json:"updated"`
	Unchanged int      `json:"unchanged"`
	Proposed  int      `json:"proposed"`
	Refused   []string `json:"refused,omitempty"`
}

// Ingest adds a record for each ADR that is decided. That of an edited or renamed ADR supersedes the one before.
func Ingest(ctx context.Context, l *ledger.Ledger) (done Ingested, err error) {
	root, err := os.OpenRoot(l.Repo.Root)
	if err != nil {
		return done, err
	}
	defer root.Close()
	var fresh []record.Record
	names := find(root.FS())
	for _, name := range names {
		r, err := read(l, root, name)
		if errors.Is(err, errUndecided) {
			done.Proposed++
			continue
		} else if err != nil {
			done.Refused = append(done.Refused, name+": "+err.Error())
			continue
		}
		earlier, err := l.FromADR(ctx, name)
		if err == nil && len(earlier) == 0 { // It may have been renamed.
			earlier, err = l.ADRsOf(ctx, r.Choice)
			earlier = slices.DeleteFunc(earlier, func(other record.Record) bool { return slices.Contains(names, other.Receipt.ADR) })
		}
		if err != nil {
			return done, err
		}
		if len(earlier) == 0 {
			done.Added++
		} else if last := earlier[len(earlier)-1]; same(last, r) {
			done.Unchanged++
			continue
		} else {
			// Two clones that ingest the same edit give it the same id.
			sum := sha256.Sum256([]byte(last.ID + r.Text() + string(r.Status)))
			if r.ID, done.Updated = fmt.Sprintf("%s@%x", r.ID, sum[:4]), done.Updated+1; last.SupersededBy == "" {
				r.Supersedes = last.ID
			}
		}
		fresh = append(fresh, r)
	}
	_, err = l.AddNew(ctx, fresh...)
	return done, err
}

// same leaves a record that someone has ended in the ledger as it is, until its ADR changes.
func same(held, read record.Record) bool {
	asRead, _ := record.Parse(held.Line) // It has parsed before.
	return asRead.Text() == read.Text() && asRead.Status == read.Status && asRead.Receipt.ADR == read.Receipt.ADR
}

func find(tree fs.FS) (names []string) {
	chosen, _ := fs.ReadFile(tree, ".adr-dir") // adr-tools writes it.
	folders := []string{cmp.Or(record.CleanPath(string(chosen)), "adr"), "adr"}
	for _, parent := range []string{"docs", "doc", "docs/architecture", "doc/architecture"} {
		folders = append(folders, parent+"/adr", parent+"/adrs", parent+"/decisions")
	}
	for _, folder := range folders {
		_ = fs.WalkDir(tree, folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && isADR(strings.ToLower(entry.Name())) {
				names = append(names, name)
			}
			return nil // Most of the folders do not exist.
		})
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func isADR(name string) bool {
	stem := strings.TrimLeft(strings.TrimSuffix(name, path.Ext(name)), "0x_-")
	return slices.Contains([]string{".md", ".mdx", ".markdown"}, path.Ext(name)) &&
		!slices.Contains([]string{"readme", "index", "toc", "template"}, stem) && !strings.HasPrefix(stem, "adr-template")
}

func read(l *ledger.Ledger, root *os.Root, name string) (record.Record, error) {
	if info, err := root.Stat(name); err == nil && (info.Size() > maxBytes || !info.Mode().IsRegular()) {
		return record.Record{}, errors.New("it is not a file of at most 1 MB")
	}
	data, err := root.ReadFile(name)
	if err != nil {
		return record.Record{}, err
	}
	r, err := parse(data)
	if err != nil {
		return r, err
	}
	scrub.Value(&r)
	r.ID, r.Receipt.ADR, r.Files = "adr:"+name, name, []string{name}
	for _, word := range rank.Paths(strings.ReplaceAll(string(data), "\x00", "")) {
		fixed, _, _ := strings.Cut(word, "*")
		if _, err := root.Stat(path.Dir(fixed + "x")); err == nil && len(r.Files) < 40 && (l.Has(word) || fixed != word && strings.Contains(fixed, "/")) && fs.ValidPath(word) {
			r.Files = append(r.Files, word)
		}
	}
	return r, l.Vet(&r)
}
