// Package flaky keeps test runs, from CI and from keel's own checks, and finds the
// tests that both passed and failed on one commit.
package flaky

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"keel/engine/ledger/cache"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/record"
)

const schema = `
CREATE TABLE runs (id TEXT PRIMARY KEY, subject TEXT, tests BLOB);
CREATE INDEX by_subject ON runs (subject);
CREATE TABLE flakes (test TEXT, subject TEXT, commit_id TEXT, source TEXT, passed INTEGER, failed INTEGER, seen TIMESTAMP, PRIMARY KEY (test, subject));`

const (
	// keptRuns is how many runs a new one is compared with. The flakes that they showed are kept for good.
	keptRuns = 2000
	// proofLasts is how long a flake excuses a failure, since it may have been mended.
	proofLasts = 90 * 24 * time.Hour
)

// Runs is the test runs of one repository, across its worktrees. It is safe for concurrent use.
type Runs struct {
	Repo *workspace.Repo
	Dir  string
}

// Run is one report.
type Run struct {
	// ID makes it harmless to add a run twice. Runs are compared with those of the same Subject.
	ID, Subject    string
	Commit, Source string
	At             time.Time
	Tests          map[string]policy.Tally
}

// Flake is a test that both passed and failed on one commit.
type Flake struct {
	Test   string    `json:"test"`
	Commit string    `json:"commit"`
	Source string    `json:"source" jsonschema:"enum=ci,enum=keel"`
	Passed int       `json:"passed"`
	Failed int       `json:"failed"`
	Seen   time.Time `json:"seen"`
}

func (r Runs) path() string {
	return cache.Path(r.Dir, "facts-runs", schema, r.Repo.CommonDir) + ".sqlite"
}

// Add keeps some runs, all or none, and counts those that are new.
func (r Runs) Add(ctx context.Context, runs ...Run) (added int, err error) {
	db, err := cache.Open(ctx, r.path(), schema)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = cache.Write(ctx, db, func(tx *sql.Tx) error {
		subjects := map[string]Run{}
		for _, run := range runs {
			result, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO runs VALUES (?, ?, ?)", run.ID, run.Subject, pack(run.Tests))
			if err != nil {
				return err
			}
			if n, _ := result.RowsAffected(); n > 0 {
				subjects[run.Subject], added = run, added+1
			}
		}
		for _, run := range subjects {
			if err := compare(ctx, tx, run); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, "DELETE FROM runs WHERE rowid <= (SELECT max(rowid) FROM runs) - ?", keptRuns+3*len(runs))
		return err
	})
	return added, err
}

// packed is a run as it is kept. Most tests pass in every run, so eight bytes of hash stand for each pass.
type packed struct {
	Passed []byte
	Failed map[string]int
}

func pack(tests map[string]policy.Tally) []byte {
	p := packed{Failed: map[string]int{}}
	for test, t := range tests {
		if t.Passed > 0 {
			p.Passed = binary.LittleEndian.AppendUint64(p.Passed, xxhash.Sum64String(test))
		}
		if t.Failed > 0 {
			p.Failed[test] = t.Failed
		}
	}
	data, _ := json.Marshal(p) // It is plain data.
	return data
}

// compare notes the flakes among all the runs on the latest one's subject.
func compare(ctx context.Context, tx *sql.Tx, latest Run) error {
	reports, err := cache.Rows(ctx, tx, cache.One[[]byte], "SELECT tests FROM runs WHERE subject = ?", latest.Subject)
	passes, failures := map[uint64]int{}, map[string]int{}
	for _, report := range reports {
		var p packed
		err = cmp.Or(err, json.Unmarshal(report, &p))
		for sum := range slices.Chunk(p.Passed, 8) {
			passes[binary.LittleEndian.Uint64(sum)]++
		}
		for test, n := range p.Failed {
			failures[test] += n
		}
	}
	for test, failed := range failures {
		if passed := passes[xxhash.Sum64String(test)]; passed > 0 && err == nil {
			_, err = tx.ExecContext(ctx, "REPLACE INTO flakes VALUES (?, ?, ?, ?, ?, ?, ?)", test, latest.Subject, latest.Commit, latest.Source, passed, failed, latest.At.UTC())
		}
	}
	return err
}

// List gives every flake, the latest first.
func (r Runs) List(ctx context.Context) ([]Flake, error) {
	if _, err := os.Stat(r.path()); err != nil {
		return nil, nil
	}
	db, err := cache.Open(ctx, r.path(), schema)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return cache.Rows(ctx, db, func(f *Flake) []any { return []any{&f.Test, &f.Commit, &f.Source, &f.Passed, &f.Failed, &f.Seen} },
		"SELECT test, commit_id, source, passed, failed, seen FROM flakes ORDER BY seen DESC, test")
}

// Proven says whether a test, as keel's runners name it, has lately been flaky on base or a commit
// before it. So no run of the change that is under judgement counts.
func (r Runs) Proven(ctx context.Context, test string, base policy.Commit) (bool, error) {
	flakes, err := r.List(ctx)
	for _, f := range flakes {
		if time.Since(f.Seen) < proofLasts && (f.Test == test || f.Source == CI && sameTest(f.Test, test)) && r.Repo.Contains(ctx, base.ID, f.Commit) {
			return true, nil
		}
	}
	return false, err
}

// sameTest matches a JUnit report's CLASS::NAME with keel's PLACE::NAME. Reporters spell
// separators in their own ways, and drop the file's extension, or the file.
func sameTest(reported, own string) bool {
	words := func(text string) string { return strings.Join(slices.Collect(record.Words(text)), " ") }
	class, name, _ := strings.Cut(reported, "::")
	place, title, found := strings.Cut(own, "::")
	if !found {
		place, title = "", own
	}
	if words(class) == words(name) || class == "" || class == "test" { // jest-junit and node --test
		return words(name) == words(title)
	}
	return slices.Contains([]string{words(own), words(strings.TrimSuffix(place, path.Ext(place)) + " " + title)}, words(reported))
}
