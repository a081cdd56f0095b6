// Package threads keeps a repository's merged pull requests, and mines records from them.
package threads

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"keel/config/progress"
	"keel/config/scrub"
	"keel/engine/ledger"
	"keel/engine/ledger/cache"
	"keel/engine/ledger/history"
	"keel/engine/workspace/github"
)

// A pass goes from the latest updated pull request back to where the pass before began. An update
// moves one to the front, for the next pass, and the others to later pages, so a resumed pass misses none.
const schema = `
CREATE TABLE threads (id TEXT PRIMARY KEY, updated INTEGER, thread BLOB, mined INTEGER DEFAULT 0, failures INTEGER DEFAULT 0);
CREATE TABLE passes (repository TEXT PRIMARY KEY, page INTEGER, began INTEGER, until INTEGER);`

// Ingested is how far an ingest came.
type Ingested struct {
	Repository string `json:"repository"`
	Pages      int    `json:"pages"`
	Threads    int    `json:"threads"`
	// Complete is false where another ingest has more to fetch, at RetryAt if that is set.
	Complete bool      `json:"complete"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

func path(l *ledger.Ledger) string {
	return cache.Path(l.Dir(), "facts-threads", schema, l.Repo.CommonDir) + ".sqlite"
}

// Ingest fetches the merged pull requests that are new or updated. Each is kept as it comes, so an ingest may end anywhere.
func Ingest(ctx context.Context, l *ledger.Ledger, client *github.Client, maxPages int) (Ingested, error) {
	done := Ingested{Repository: client.Repository().Owner + "/" + client.Repository().Name}
	db, err := cache.Open(ctx, path(l), schema)
	if err != nil {
		return done, err
	}
	defer db.Close()
	p := pass{page: 1}
	if err = db.QueryRowContext(ctx, "SELECT page, began, until FROM passes WHERE repository = ?", done.Repository).Scan(&p.page, &p.began, &p.until); errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	step := progress.Begin(ctx, "Asking GitHub")
	defer step.End()
	for resumed := p.page > 1; err == nil && !done.Complete && done.Pages < maxPages; done.Pages++ {
		step.Say(fmt.Sprintf("Page %d of at most %d, %d pull requests so far", done.Pages+1, maxPages, done.Threads))
		if err = p.turn(ctx, db, client, &done); err != nil {
			break
		}
		_, err = db.ExecContext(ctx, "REPLACE INTO passes VALUES (?, ?, ?, ?)", done.Repository, p.page, p.began, p.until)
		if p.page == 1 {
			done.Complete, resumed = !resumed, false
		}
	}
	if limit, ok := errors.AsType[*github.RateLimitError](err); ok {
		done.RetryAt, err = limit.RetryAt.UTC(), nil
	}
	return done, err
}

type pass struct {
	page         int
	began, until int64
}

// turn takes one page. After the last, the pass is a new one.
func (p *pass) turn(ctx context.Context, db *sql.DB, client *github.Client, done *Ingested) error {
	threads, more, err := client.Threads(ctx, p.page)
	if err != nil {
		return err
	}
	for _, t := range threads {
		id, updated := idOf(done.Repository, t.Number), t.Updated.Unix()
		if p.page == 1 {
			p.began = max(p.began, updated)
		}
		var held int
		if err := db.QueryRowContext(ctx, "SELECT count(*) FROM threads WHERE id = ? AND updated = ?", id, updated).Scan(&held); err != nil {
			return err
		}
		if more = more && updated >= p.until; held > 0 || t.Merged.IsZero() {
			continue
		}
		if err := client.Complete(ctx, &t); err != nil {
			return err
		}
		scrub.Value(&t)
		data, _ := json.Marshal(t) // It is plain data.
		if _, err := db.ExecContext(ctx, "REPLACE INTO threads (id, updated, thread) VALUES (?, ?, ?)", id, updated, data); err != nil {
			return err
		}
		done.Threads++
	}
	if p.page++; !more {
		*p = pass{1, p.began, p.began}
	}
	return nil
}

// idOf is the id that TensorGreed/keel gives a pull request's record too, so neither mines what the other has.
func idOf(repository string, number int) string {
	return fmt.Sprintf("decision:%s#%d", repository, number)
}

type kept struct {
	id string
	github.Thread
}

// read lists the threads that meet a condition.
func read(ctx context.Context, l *ledger.Ledger, condition string) ([]kept, error) {
	if _, err := os.Stat(path(l)); err != nil {
		return nil, nil
	}
	db, err := cache.Open(ctx, path(l), schema)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := cache.Rows(ctx, db, func(row *[2][]byte) []any { return []any{&row[0], &row[1]} }, "SELECT id, thread FROM threads WHERE "+condition)
	threads := make([]kept, len(rows))
	for i, row := range rows {
		threads[i].id, err = string(row[0]), errors.Join(err, json.Unmarshal(row[1], &threads[i].Thread))
	}
	return threads, err
}

// Work gives each pull request as the work of its author, and of each reviewer.
func Work(ctx context.Context, l *ledger.Ledger) (work []history.Commit, err error) {
	threads, err := read(ctx, l, "true")
	for _, t := range threads {
		for i, login := range append([]string{t.Author}, t.Reviewers...) {
			if login != "" && (i == 0 || login != t.Author) {
				work = append(work, history.Commit{Author: "@" + login, Date: t.Merged, Files: t.Files})
			}
		}
	}
	return work, err
}
