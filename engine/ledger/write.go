package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"keel/config/scrub"
	"keel/policy/record"
)

// maxRecordBytes keeps a record to what a prompt can carry.
const maxRecordBytes = 16_000

// NewID has 48 random bits. Should two ever meet, both records are kept: see [record.Fold].
func NewID() string {
	id := make([]byte, 6)
	rand.Read(id)
	return fmt.Sprintf("DEC-%x", id)
}

// Add appends one record, and gives it an id and a time if it has none.
// If it supersedes another, it takes from that the type, problem, files, symbols and refs that it lacks.
func (l *Ledger) Add(ctx context.Context, r record.Record) (added record.Record, err error) {
	err = l.locked(ctx, func(b *batch) error {
		added, err = b.add(ctx, r)
		return err
	})
	return added, err
}

// AddNew appends the records whose ids the ledger does not have, in whatever status, and counts them.
func (l *Ledger) AddNew(ctx context.Context, records ...record.Record) (added int, err error) {
	err = l.locked(ctx, func(b *batch) error {
		for _, r := range records {
			held, err := l.where(ctx, "id = ?", r.ID)
			if err == nil && len(held) == 0 {
				_, err = b.add(ctx, r)
				added++
			}
			if err != nil {
				return fmt.Errorf("%s: %w", r.ID, err)
			}
		}
		return nil
	})
	return added, err
}

// Reject marks a record as wrong. It stays in the ledger.
func (l *Ledger) Reject(ctx context.Context, id string) (r record.Record, err error) {
	err = l.locked(ctx, func(b *batch) error {
		if r, err = l.Get(ctx, id); err == nil && r.Status == record.Active {
			b.lines[r.In] += r.Ending(record.Rejected, "") + "\n"
			r.Status = record.Rejected
		}
		return err
	})
	return r, err
}

// batch is the lines that one writer has for each file.
type batch struct {
	*Ledger
	file  string
	lines map[string]string
}

func (b *batch) add(ctx context.Context, r record.Record) (record.Record, error) {
	scrub.Value(&r)
	r.ID, r.CreatedAt = cmp.Or(r.ID, NewID()), cmp.Or(r.CreatedAt, time.Now().UTC().Format(time.RFC3339Nano))
	var old record.Record
	if r.Supersedes != "" {
		var err error
		if old, err = b.Get(ctx, r.Supersedes); err != nil {
			return r, err
		} else if old.SupersededBy != "" {
			return r, fmt.Errorf("%s is already superseded by %s: supersede that one", old.ID, old.SupersededBy)
		}
		r = r.Succeeding(old)
	}
	if err := b.Vet(&r); err != nil {
		return r, err
	}
	r.In, r.Line = b.file, r.Spell(b.file)
	if b.lines[b.file] += r.Line + "\n"; old.ID != "" {
		b.lines[old.In] += old.Ending(record.Superseded, r.ID) + "\n"
	}
	return r, nil
}

// Vet tidies a new record, and says why it cannot be added.
func (l *Ledger) Vet(r *record.Record) (err error) {
	if err := r.Tidy(); err != nil {
		return fmt.Errorf("cannot record this: %w", err)
	}
	for i, name := range r.Files {
		if r.Files[i], err = l.Path(name); err != nil {
			return err
		}
	}
	if size := len(r.Spell(record.File)); size > maxRecordBytes {
		return fmt.Errorf("the record has %d bytes, and the limit is %d: shorten it, name a folder for many files, and put a link in refs", size, maxRecordBytes)
	}
	return nil
}

// Absent tells of the paths in a record that the checkout lacks, since a misspelt one covers nothing.
func (l *Ledger) Absent(r record.Record) (notes []string) {
	for _, name := range r.Files {
		if r.Status == record.Active && !strings.Contains(name, "*") && !l.Has(name) {
			notes = append(notes, fmt.Sprintf("There is no %.200q. If that is a slip, supersede %s with the right path.", name, r.ID))
		}
	}
	return notes[:min(len(notes), 5)]
}

// locked lets one writer at a time see the ledger and add to it. Each file gets one write.
func (l *Ledger) locked(ctx context.Context, write func(*batch) error) error {
	waiting, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(l.Repo.GitDir, "keel-ledger.lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(waiting, 2*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another writer of the ledger: %w", err)
	}
	root, err := os.OpenRoot(l.Repo.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	l.Close()
	defer l.Close()
	b := &batch{l, l.target(ctx, root.FS()), map[string]string{}}
	if err := write(b); err != nil {
		return err
	}
	for _, file := range files {
		if b.lines[file] == "" {
			continue
		}
		if attributes, rule := mergeRule(root.FS(), file); rule != "" {
			err = appendTo(root, attributes, rule)
		}
		if err = cmp.Or(err, appendTo(root, file, b.lines[file])); err != nil {
			return err
		}
	}
	return nil
}

// target is the file for new records. TensorGreed/keel has its users ignore .keel/, where a new ledger would never be committed.
func (l *Ledger) target(ctx context.Context, tree fs.FS) string {
	for _, file := range files {
		if _, err := fs.Stat(tree, file); err == nil {
			return file
		}
	}
	if l.Repo.Ignores(ctx, record.File) {
		return record.Root
	}
	return record.File
}

// mergeRule gives the attribute that has git keep both sides' lines in a merge, unless the tree has it.
func mergeRule(tree fs.FS, file string) (attributes, rule string) {
	attributes, rule = path.Join(path.Dir(file), ".gitattributes"), path.Base(file)+" merge=union"
	if held, _ := fs.ReadFile(tree, attributes); strings.Contains(string(held), rule) {
		return attributes, ""
	}
	return attributes, rule + "\n"
}

func appendTo(root *os.Root, name, text string) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if info, err := root.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a link or a folder: make it a plain file", name)
	}
	f, err := root.OpenFile(name, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	start := make([]byte, min(info.Size(), 4))
	if _, err := f.ReadAt(start, 0); err != nil || strings.Contains(string(start), "\x00") {
		return cmp.Or(err, fmt.Errorf("%s is UTF-16: save it as UTF-8, and try again", name))
	}
	if !endsLine(f, info.Size()) {
		text = "\n" + text
	}
	if _, err := f.WriteString(text); err != nil {
		return errors.Join(err, f.Truncate(info.Size())) // A full disk leaves no half line.
	}
	return f.Sync()
}
