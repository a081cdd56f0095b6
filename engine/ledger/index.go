package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"keel/engine/ledger/cache"
	"keel/policy/record"
)

// schema starts with the tables of TYRONEMICHAEL/keel, so that its users' queries work.
const schema = `
CREATE TABLE decisions (id TEXT PRIMARY KEY, created_at TEXT, type TEXT, problem TEXT, choice TEXT, rationale TEXT,
	decided_by_role TEXT, decided_by_identifier TEXT, status TEXT, supersedes TEXT, superseded_by TEXT, raw_json TEXT,
	origin TEXT, receipt TEXT, ledger TEXT, written_id TEXT, weight INTEGER, has_files BOOLEAN);
CREATE INDEX by_written_id ON decisions (written_id);
CREATE INDEX by_supersedes ON decisions (supersedes) WHERE supersedes IS NOT NULL;
CREATE INDEX by_rank ON decisions (id, weight, created_at);
CREATE INDEX by_type ON decisions (type, status, weight, created_at, has_files);
CREATE TABLE decision_files (decision_id TEXT, file_path TEXT, PRIMARY KEY (file_path, decision_id)) WITHOUT ROWID;
CREATE INDEX globs ON decision_files (file_path) WHERE instr(file_path, '*');
CREATE TABLE decision_symbols (decision_id TEXT, symbol TEXT, PRIMARY KEY (symbol, decision_id)) WITHOUT ROWID;
CREATE TABLE decision_refs (decision_id TEXT, ref_id TEXT COLLATE NOCASE, PRIMARY KEY (ref_id, decision_id)) WITHOUT ROWID;
CREATE VIRTUAL TABLE decisions_fts USING fts4 (id, problem, choice, rationale, terms, tokenize=unicode61);
CREATE TABLE bad_lines (file TEXT, line INTEGER, issue TEXT);
CREATE TABLE metadata (key TEXT PRIMARY KEY, value TEXT);`

// maxBytes is the largest ledger file, at about 400,000 records.
const maxBytes = 256 << 20

// stamp is how much of a ledger file the index holds. It goes by content, since git and editors keep no times.
type stamp struct {
	Size  int64
	Sum   uint64
	Lines int
}

// index returns the index, up to date.
func (l *Ledger) index(ctx context.Context) (*sql.DB, error) {
	if l.db != nil {
		return l.db, nil
	}
	path := cache.Path(l.dir, "index", schema, l.Repo.Root) + ".sqlite"
	for retried := false; ; retried = true {
		db, err := cache.Open(ctx, path, schema)
		if err != nil {
			return nil, err
		}
		if err = l.refresh(ctx, db); err == nil {
			l.db = db
			return db, nil
		}
		if db.Close(); retried || !cache.Damaged(err) || os.Remove(path) != nil {
			return nil, fmt.Errorf("index the ledger: %w", err)
		}
	}
}

func (l *Ledger) refresh(ctx context.Context, db *sql.DB) error {
	if tails, whole, err := l.unread(ctx, db); err != nil || !whole && !slices.ContainsFunc(tails, func(t tail) bool { return t.text != "" }) {
		return err
	}
	return cache.Write(ctx, db, func(tx *sql.Tx) error {
		tails, whole, err := l.unread(ctx, tx) // Another process may have done it meanwhile.
		if err != nil {
			return err
		}
		w := writer{ctx: context.WithoutCancel(ctx), tx: tx, statements: map[string]*sql.Stmt{}}
		if whole {
			for _, table := range []string{"decisions", "decision_files", "decision_symbols", "decision_refs", "decisions_fts", "bad_lines"} {
				w.exec("DELETE FROM " + table)
			}
		}
		var lines []record.Record
		for i, t := range tails {
			good, bad := record.Lines(files[i], t.text, t.line)
			lines = append(lines, good...)
			for _, b := range bad {
				w.exec("INSERT INTO bad_lines VALUES (?, ?, ?)", b.File, b.Line, b.Issue)
			}
			w.exec("REPLACE INTO metadata VALUES (?, ?)", files[i], asJSON(t.after))
		}
		var ids []string
		for _, line := range lines {
			ids = append(ids, record.Written(line.ID), record.Written(line.Supersedes))
		}
		held, err := load(ctx, tx, "written_id IN "+inList+" OR supersedes IN "+inList+" ORDER BY rowid", asJSON(ids), asJSON(ids))
		if err != nil {
			return err
		}
		for i, r := range record.Fold(append(held, lines...)) {
			if i < len(held) {
				w.exec("UPDATE decisions SET status = ?, superseded_by = nullif(?, ''), weight = ? WHERE id = ?",
					string(r.Status), r.SupersededBy, r.Weight(), r.ID)
			} else {
				w.insert(r)
			}
		}
		return w.err
	})
}

// tail is the part of a ledger file that the index lacks, from a line on.
type tail struct {
	text  string
	line  int
	after stamp
}

// unread returns what has been appended to each file. After any other change, it returns the whole of each.
func (l *Ledger) unread(ctx context.Context, q cache.Querier) (tails []tail, whole bool, err error) {
	for _, file := range files {
		var held stamp
		values, err := cache.Rows(ctx, q, cache.One[[]byte], "SELECT value FROM metadata WHERE key = ?", file)
		if err == nil && len(values) > 0 {
			err = json.Unmarshal(values[0], &held)
		}
		if err != nil {
			return nil, false, err
		}
		t, err := l.tail(file, held)
		if whole = errors.Is(err, errRewritten); whole {
			break
		} else if err != nil {
			return nil, false, err
		}
		tails = append(tails, t)
	}
	if whole {
		tails = make([]tail, len(files))
		for i := 0; i < len(files) && err == nil; i++ {
			tails[i], err = l.tail(files[i], stamp{})
		}
	}
	return tails, whole, err
}

var errRewritten = errors.New("the file has changed before its end")

func (l *Ledger) tail(file string, held stamp) (tail, error) {
	// A link in a cloned repository must not lead out of it.
	f, err := os.OpenInRoot(l.Repo.Root, file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && held.Size > 0:
		return tail{}, errRewritten
	case errors.Is(err, fs.ErrNotExist):
		return tail{}, nil
	case err != nil:
		return tail{}, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxBytes {
		return tail{}, fmt.Errorf("%s is larger than %d MB: move old records out of it", file, maxBytes>>20)
	}
	sum := xxhash.New()
	if _, err := io.CopyN(sum, f, held.Size); errors.Is(err, io.EOF) || held.Size > 0 && sum.Sum64() != held.Sum {
		return tail{}, errRewritten
	} else if err != nil {
		return tail{}, err
	}
	var text strings.Builder
	if _, err := io.Copy(io.MultiWriter(&text, sum), f); err != nil {
		return tail{}, err
	}
	if text.Len() > 0 && !endsLine(f, held.Size) {
		return tail{}, errRewritten
	}
	return tail{text.String(), held.Lines + 1, stamp{held.Size + int64(text.Len()), sum.Sum64(), held.Lines + strings.Count(text.String(), "\n")}}, nil
}

// endsLine says whether a file's first bytes are whole lines.
func endsLine(f io.ReaderAt, size int64) bool {
	last := []byte{0}
	_, err := f.ReadAt(last, size-1)
	return size == 0 || err == nil && last[0] == '\n'
}

// writer runs many statements, and keeps the first error.
type writer struct {
	ctx        context.Context
	tx         *sql.Tx
	statements map[string]*sql.Stmt
	err        error
}

func (w *writer) exec(query string, args ...any) {
	if w.err == nil && w.statements[query] == nil {
		w.statements[query], w.err = w.tx.PrepareContext(w.ctx, query)
	}
	if w.err == nil {
		_, w.err = w.statements[query].ExecContext(w.ctx, args...)
	}
}

func (w *writer) insert(r record.Record) {
	w.exec("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, nullif(?, ''), ?, nullif(?, ''), nullif(?, ''), ?, nullif(?, ''), nullif(?, ''), ?, ?, ?, ?)",
		r.ID, r.CreatedAt, string(r.Type), r.Problem, r.Choice, r.Rationale, r.DecidedBy.Role, r.DecidedBy.Identifier, string(r.Status),
		r.Supersedes, r.SupersededBy, r.Line, r.Origin, r.Receipt.String(), r.In, record.Written(r.ID), r.Weight(), len(r.Files) > 0)
	w.exec("INSERT INTO decisions_fts (docid, id, problem, choice, rationale, terms) VALUES (last_insert_rowid(), ?, ?, ?, ?, ?)",
		r.ID, r.Problem, r.Choice, r.Rationale, strings.Join(termsOf(r), " "))
	refs := r.Refs
	if r.Receipt.PR != 0 {
		refs = append(slices.Clip(refs), fmt.Sprint("#", r.Receipt.PR))
	}
	if r.Receipt.Session != "" {
		refs = append(slices.Clip(refs), r.Receipt.Session)
	}
	for table, values := range map[string][]string{"files": r.Files, "symbols": r.Symbols, "refs": refs} {
		for _, value := range values {
			w.exec("INSERT OR IGNORE INTO decision_"+table+" VALUES (?, ?)", r.ID, value)
		}
	}
}

func termsOf(r record.Record) []string {
	return record.Terms(strings.Join(slices.Concat([]string{r.Text()}, r.Files, r.Symbols, r.Refs), " "))
}

// inList stands for a list of any length, which is passed through [asJSON].
const inList = "(SELECT value FROM json_each(?))"

func asJSON(value any) string {
	data, _ := json.Marshal(value) // It is plain data.
	return string(data)
}

// where lists the records that meet a condition.
func (l *Ledger) where(ctx context.Context, condition string, args ...any) ([]record.Record, error) {
	db, err := l.index(ctx)
	if err != nil {
		return nil, err
	}
	return load(ctx, db, condition, args...)
}

func load(ctx context.Context, q cache.Querier, condition string, args ...any) ([]record.Record, error) {
	records, err := cache.Rows(ctx, q, func(r *record.Record) []any {
		return []any{&r.Line, &r.In, &r.ID, &r.Status, &r.Supersedes, &r.SupersededBy}
	},
		"SELECT raw_json, ledger, id, status, ifnull(supersedes, ''), ifnull(superseded_by, '') FROM decisions WHERE "+condition, args...)
	for i, state := range records {
		r, _ := record.Parse(state.Line) // It has parsed before.
		r.In, r.ID, r.Status, r.Supersedes, r.SupersededBy = state.In, state.ID, state.Status, state.Supersedes, state.SupersededBy
		records[i] = r
	}
	return records, err
}

// BadLines lists the lines that are no records.
func (l *Ledger) BadLines(ctx context.Context) ([]record.BadLine, error) {
	db, err := l.index(ctx)
	if err != nil {
		return nil, err
	}
	return cache.Rows(ctx, db, func(b *record.BadLine) []any { return []any{&b.File, &b.Line, &b.Issue} }, "SELECT * FROM bad_lines ORDER BY file, line")
}
