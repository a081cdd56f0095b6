package ledger_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/ledger"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/policy/record"
)

func open(t *testing.T, script string) *ledger.Ledger {
	repo, err := workspace.Open(t.Context(), gittest.New(t, script), gittest.Env())
	if err != nil {
		t.Fatal(err)
	}
	l := ledger.Open(repo, t.TempDir())
	t.Cleanup(l.Close)
	return l
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func choices(records []record.Record, err error) string {
	var all []string
	for _, r := range must(records, err) {
		all = append(all, r.Choice)
	}
	return strings.Join(all, ", ")
}

func TestBothFilesAreReadAndOnlyAppendedTo(t *testing.T) {
	for file, sample := range map[string]string{record.File: "decisions.jsonl", record.Root: "keel-decisions.jsonl"} {
		clean := string(must(os.ReadFile(filepath.Join("testdata", sample))))
		for form, text := range map[string]string{
			"clean": clean, "no last line break": strings.TrimSpace(clean), "with a zone": strings.ReplaceAll(clean, "2025-03-01T09:00:00Z", "2025-02-01 08:00:00-0500"),
			"from Windows": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		} {
			t.Run(sample+" "+form, func(t *testing.T) {
				l, ctx := open(t, "mkdir .keel"), t.Context()
				path := filepath.Join(l.Repo.Root, file)
				must(0, os.WriteFile(path, []byte(text), 0o644))
				all := must(l.All(ctx))
				kt.Equal(t, "the records", choices(all, nil), "Keep money in floats, Keep money in whole cents, Retry three times, Log in UTC")
				kt.Equal(t, "the one that has ended", all[0].Status != record.Active, true)
				kt.Equal(t, "the id that two share", all[3].ID, all[2].ID+"~2")

				added := must(l.Add(ctx, record.Record{Choice: "Keep money in decimals", Supersedes: all[1].ID}))
				must(l.Reject(ctx, all[3].ID))
				after := string(must(os.ReadFile(path)))
				kt.Equal(t, "the old bytes stay", strings.HasPrefix(after, text), true)
				kt.Equal(t, "copies of the unknown field", strings.Count(after, `"reviewed_in":{"sprint":12}`), 2)
				kt.Equal(t, "the file's records", choices(l.ForFiles(ctx, []string{"src/money.ts", "src/net/retry.ts", "src/log.ts"}, 9)), "Keep money in decimals, Retry three times")
				kt.Equal(t, "the successor", must(l.Get(ctx, all[1].ID)).SupersededBy, added.ID)
				kt.Equal(t, "bad lines", len(must(l.BadLines(ctx))), 0)
				kt.Equal(t, "ledger files", gittest.Sh(t, l.Repo.Root, "find . -name '*.jsonl'"), "./"+file)
			})
		}
	}
}

func TestABadLineIsNumberedAndStays(t *testing.T) {
	l, ctx := open(t, `mkdir .keel; printf '%s\n' '{"id":"DEC-1","choice":"a"}' '' '<<<<<<< HEAD' '{"id":"DEC-2","choice":"b","files":"x"}' '{"id":"DEC-3","choice":"c","type":"constrant"}' >.keel/decisions.jsonl
		printf '{"id":"DEC-4","choice":"caf\351"}\n{"id":"DEC-5","cho' >>.keel/decisions.jsonl`), t.Context()
	must(l.Add(ctx, record.Record{Choice: "d"}))
	kt.Equal(t, "the records", choices(l.All(ctx)), "a, d")
	kt.Contains(t, fmt.Sprint(must(l.BadLines(ctx))), ":3: it is not one JSON", ":4: files cannot be a JSON string", `:5: no type "constrant": did you mean "constraint"`, ":6: it is not UTF-8", ":7: ")
	kt.Equal(t, "lines removed", gittest.Sh(t, l.Repo.Root, "grep -ac . .keel/decisions.jsonl"), "7")
}

func TestWritesThatAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		script string
		r      record.Record
	}{
		"no choice":             {"", record.Record{Problem: "p"}},
		"not in the repository": {"", record.Record{Choice: "c", Files: []string{"../other"}}},
		"no such record":        {"", record.Record{Choice: "c", Supersedes: "beef"}},
		"the limit is":          {"", record.Record{Choice: strings.Repeat("long ", 4000)}},
		"is UTF-16":             {`printf '\377\376{\0' >.keel-decisions.jsonl`, record.Record{Choice: "c"}},
		"is a link":             {"mkdir .keel; touch notes; ln -s ../notes .keel/decisions.jsonl", record.Record{Choice: "c"}},
	} {
		l := open(t, c.script)
		_, err := l.Add(t.Context(), c.r)
		kt.Contains(t, fmt.Sprint(err), want)
		kt.Equal(t, "what changed after "+want, gittest.Sh(t, l.Repo.Root, "git diff --name-only"), "")
	}
}

func TestTwoBranchesMergeWithoutConflict(t *testing.T) {
	// Where .keel/ is ignored, the ledger has to lie beside it.
	for _, script := range []string{"", "echo .keel/ >.gitignore"} {
		l := open(t, script)
		for _, branch := range []string{"left", "right"} {
			gittest.Sh(t, l.Repo.Root, "git checkout -qb "+branch+" main")
			must(l.Add(t.Context(), record.Record{Choice: branch}))
			gittest.Sh(t, l.Repo.Root, "git add -A; git commit -qm "+branch)
		}
		gittest.Sh(t, l.Repo.Root, "git merge -q left")
		kt.Equal(t, "the records", choices(l.All(t.Context())), "left, right")
	}
}

func TestFindingRecords(t *testing.T) {
	l, ctx := open(t, "mkdir src; seq 40 >src/old.go"), t.Context()
	for _, r := range []record.Record{
		{ID: "DEC-abcd01", Choice: "file", Files: []string{`.\src\old.go`}, Refs: []string{"JIRA-7"}, Rationale: "Caching in SQLite beats a server"},
		{ID: "DEC-abcd02", Choice: "folder", Files: []string{"src/"}, Type: "Constraint", Symbols: []string{"ParseBody"}, Rationale: "The server parses bodies once"},
		{Choice: "glob", Files: []string{"**/*.sql"}, Rationale: "缓存必须过期"},
		{Choice: "sibling", Files: []string{"src2", "app/[id]/page.tsx"}},
	} {
		must(l.Add(ctx, r))
	}
	gittest.Sh(t, l.Repo.Root, "git mv src/old.go mid.go; echo more >>mid.go; git commit -qam move; git mv mid.go new.go")
	for q, want := range map[ledger.Question]string{
		{Path: "new.go"}: "folder, file", {Path: "src"}: "folder, file", {Path: "db/a.sql"}: "glob", {Path: "src2/x"}: "sibling", {Path: "app/[id]"}: "sibling",
		{Path: filepath.Join(l.Repo.Root, "src/x.go")}: "folder", {Path: "README"}: "", {Ref: "jira-7"}: "file", {Ref: "ParseBody"}: "folder", {ID: "ABCD01"}: "file",
		{Question: "why are caches in sqlite?"}: "file", {Question: `server "cached" OR (NEAR*`}: "file, folder", {Question: "缓存"}: "glob", {Question: "the"}: "",
	} {
		a, err := l.Why(ctx, q)
		kt.Equal(t, fmt.Sprint(q), choices(a.Records, err), want)
	}
	_, err := l.Get(ctx, "abcd")
	kt.Contains(t, fmt.Sprint(err), "DEC-abcd01, DEC-abcd02")
}

func TestAQueryCanOnlyReadTheLedger(t *testing.T) {
	l, ctx := open(t, ""), t.Context()
	must(l.Add(ctx, record.Record{Choice: "Keep cents", Files: []string{"a"}}))
	other := filepath.Join(t.TempDir(), "other.sqlite")
	for _, query := range []string{
		"DELETE FROM decisions", "WITH x AS (SELECT 1) DELETE FROM decisions", "SELECT 1; DROP TABLE decisions", "/* */ UPDATE decisions SET choice = ''",
		"ATTACH '" + other + "' AS other", "VACUUM INTO '" + other + "'", "PRAGMA journal_mode = OFF", "SELECT * FROM pragma_database_list",
		"SELECT optimize(decisions_fts) FROM decisions_fts", "CREATE TEMP TABLE x (y)", "SELECT zeroblob(1e9)", "SELECT * FROM sessions", "-- nothing",
	} {
		if table, err := l.Query(ctx, query); err == nil {
			t.Errorf("%s gave %v", query, table)
		}
	}
	if _, err := os.Stat(other); err == nil {
		t.Error("a query made a file")
	}
	table := must(l.Query(ctx, "SELECT d.choice, file_path, 1e999 FROM decisions_fts JOIN decisions d USING (id) JOIN decision_files ON decision_id = id WHERE decisions_fts MATCH 'cents';"))
	kt.Equal(t, "the rows", fmt.Sprint(table.Rows), "[[Keep cents a +Inf]]")
	kt.Equal(t, "columns of one name", fmt.Sprint(must(l.Query(ctx, "SELECT 1 AS id, 2 AS id")).Objects()), "[map[id:1 id:2:2]]")
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	l := open(t, "")
	must(l.Add(t.Context(), record.Record{Choice: "a"}))
	must(l.All(t.Context()))
	l.Close()
	gittest.Sh(t, l.Dir(), `for f in index-*; do seq 9999 >"$f"; done`)
	kt.Equal(t, "the records", choices(l.All(t.Context())), "a")
}

// The index follows the files a few lines at a time, and has to end where one whole reading does.
func TestTheIndexIsTheFiles(t *testing.T) {
	l := open(t, "mkdir .keel")
	path := filepath.Join(l.Repo.Root, record.File)
	id := rapid.SampledFrom([]string{"DEC-1", "DEC-2", "DEC-3"})
	line := rapid.Custom(func(t *rapid.T) string {
		r := record.Record{ID: id.Draw(t, "id"), Choice: rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "choice"), Status: rapid.SampledFrom([]record.Status{"active", "rejected", "superseded"}).Draw(t, "status")}
		if r.CreatedAt = r.Choice; rapid.Bool().Draw(t, "replaces") {
			r.Supersedes = id.Draw(t, "old")
		}
		return r.Spell(record.File) + "\n"
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(line, 0, 8).Draw(t, "lines"), "")
		for _, end := range append(slices.Sorted(slices.Values(rapid.SliceOfN(rapid.IntRange(0, len(text)), 0, 3).Draw(t, "cuts"))), len(text)) {
			if rapid.Bool().Draw(t, "at a line's end") && end < len(text) {
				end = strings.LastIndexByte(text[:end], '\n') + 1
			}
			must(0, os.WriteFile(path, []byte(text[:end]), 0o644))
			l.Close()
			want, bad, _ := ledger.Read(os.DirFS(l.Repo.Root))
			slices.SortStableFunc(want, func(a, b record.Record) int { return strings.Compare(a.CreatedAt, b.CreatedAt) })
			if got := must(l.All(t.Context())); !reflect.DeepEqual(got, want) || !slices.Equal(must(l.BadLines(t.Context())), bad) {
				t.Fatalf("the index has\n%+v\nand the file\n%+v", got, want)
			}
		}
	})
}

func TestNoCommitAddsALedgerThatGitIgnores(t *testing.T) {
	l := open(t, "echo '.keel*' >.gitignore")
	head := must(l.Repo.Resolve(t.Context(), "HEAD"))
	got, err := l.Commit(t.Context(), head, []record.Record{{ID: ledger.NewID(), Choice: "Log in UTC"}}, "Record it")
	kt.Equal(t, "the commit", got, head)
	kt.Contains(t, fmt.Sprint(err), "git ignores .keel-decisions.jsonl", "record_sessions")
}
