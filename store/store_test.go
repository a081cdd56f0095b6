package store_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"keel/policy"
	"keel/store"
	"keel/store/storetest"
)

const awkward = "'); DROP TABLE sessions; -- \x00 ? ?0 $1 \\ \\' é"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

// open opens the store of a home, as a keel with those later migrations.
func open(t testing.TB, home, url string, later ...string) *store.Store {
	t.Helper()
	s, err := store.OpenWith(t.Context(), filepath.Join(home, "store"), url, later...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func create(t testing.TB, s *store.Store, id, goal string) {
	t.Helper()
	session := policy.Session{Brief: policy.Brief{Goal: goal}, Case: policy.Case{ID: id, End: policy.Done}}
	must(t, s.Update(t.Context(), func(tx store.Tx) error { return tx.Create(t.Context(), session) }))
}

// note is a session's step, as the engine takes it.
func note(t testing.TB, s *store.Store, id, text string) error {
	return s.Step(t.Context(), func(tx store.Tx) error {
		if err := tx.Lock(t.Context(), id); err != nil {
			return err
		}
		session, err := tx.Session(t.Context(), id)
		if err != nil {
			return err
		}
		return tx.Save(t.Context(), &session, []policy.Event{{Kind: policy.Noted, Text: text}})
	})
}

func TestTextSurvivesWhateverItHolds(t *testing.T) {
	s := open(t, t.TempDir()+"/a folder? #1", storetest.URL(t))
	create(t, s, "one", awkward)
	must(t, note(t, s, "one", awkward))
	stored, err := s.Session(t.Context(), "one")
	log, logErr := s.Events(t.Context(), "one", store.Selection{})
	if err != nil || logErr != nil || stored.Goal != awkward || log[0].Text != awkward {
		t.Errorf("got back %q and %+v (%v, %v)", stored.Goal, log, err, logErr)
	}
}

func TestNamesSortByTheirBytes(t *testing.T) {
	s := storetest.Open(t)
	for _, name := range []string{"ab", "a-z", "B"} {
		must(t, s.Update(t.Context(), func(tx store.Tx) error { return tx.Put(t.Context(), policy.Agent{Handle: name}) }))
	}
	agents, err := store.Items[policy.Agent](t.Context(), s.Reader)
	if must(t, err); agents[0].Handle != "B" || agents[1].Handle != "a-z" {
		t.Errorf("got %+v", agents)
	}
}

func TestANewerKeelBacksUpMigratesAndShutsTheOlderOut(t *testing.T) {
	home, url, ctx := t.TempDir(), storetest.URL(t), t.Context()
	older := open(t, home, url)
	create(t, older, "one", "Before")

	_, err := store.OpenWith(ctx, filepath.Join(home, "store"), url, "CREATE TABLE later (id TEXT PRIMARY KEY);", "not SQL;")
	refused(t, err, "migrate to format")
	must(t, note(t, older, "one", "A migration that fails changes nothing."))

	newer := open(t, home, url, "CREATE TABLE later (id TEXT PRIMARY KEY);")
	_, err = store.Open(ctx, filepath.Join(home, "store"), url)
	for _, err := range []error{err, older.Current(ctx), note(t, older, "one", "")} {
		refused(t, err, "upgrade keel")
	}
	must(t, note(t, newer, "one", "After"))

	backups, _ := filepath.Glob(filepath.Join(newer.Backups(), "*.zip"))
	for _, later := range [][]string{nil, {"ALTER TABLE events ADD COLUMN added TEXT NOT NULL DEFAULT '';"}} {
		back := open(t, t.TempDir(), storetest.URL(t), later...)
		restore(t, back, backups[len(backups)-1], false)
		if s, err := back.Session(ctx, "one"); err != nil || s.Seq != 1 {
			t.Errorf("the backup gave %+v, %v", s, err)
		}
	}
}

func TestManyOpenANewStoreAtOnce(t *testing.T) {
	dir, url := t.TempDir(), storetest.URL(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			s, err := store.Open(t.Context(), dir, url)
			if err != nil || s.Close() != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestAReaderOfTheLogMissesNoEvent(t *testing.T) {
	home, url := t.TempDir(), storetest.URL(t)
	stores := []*store.Store{open(t, home, url), open(t, home, url)}
	create(t, stores[0], "one", "")
	const writers, each = 6, 20
	var group sync.WaitGroup
	defer group.Wait()
	for writer := range writers {
		group.Go(func() {
			for range each {
				if err := note(t, stores[writer%2], "one", ""); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for seen := int64(0); seen < writers*each && !t.Failed(); {
		changed := stores[0].Changed()
		entries, err := stores[0].Events(t.Context(), "one", store.Selection{After: seen})
		must(t, err)
		for _, entry := range entries {
			if seen++; entry.Seq != seen {
				t.Fatalf("event %d came in the place of %d", entry.Seq, seen)
			}
		}
		if len(entries) == 0 {
			<-changed
		}
	}
}

// Each writer acts only if it finds that no other has.
func TestWhatStepsShareIsLockedByReadingIt(t *testing.T) {
	s, ctx := storetest.Open(t), t.Context()
	const writers = 8
	for i := range writers {
		create(t, s, fmt.Sprint(i), "")
	}
	for name, act := range map[string]func(store.Tx, string) (bool, error){
		"a key": func(tx store.Tx, id string) (bool, error) {
			if _, err := tx.Call(ctx, "key"); !errors.Is(err, store.ErrNotFound) {
				return false, err
			}
			return true, tx.Remember(ctx, store.Call{IdempotencyKey: "key", Session: id})
		},
		"a claim": func(tx store.Tx, id string) (bool, error) {
			claims, err := tx.Claims(ctx, "repository")
			if len(claims) > 0 || err != nil {
				return false, err
			}
			claim := claims["task"]
			claim.Session = id
			return true, tx.PutClaim(ctx, "repository", claim)
		},
		"a limit": func(tx store.Tx, id string) (bool, error) {
			if live, _, err := tx.LiveTurns(ctx, "", ""); live > 0 || err != nil {
				return false, err
			}
			return true, tx.Save(ctx, &policy.Session{Case: policy.Case{ID: id}}, []policy.Event{{Kind: policy.Claimed, Turn: 1}})
		},
	} {
		acted := make(chan string, writers)
		var group sync.WaitGroup
		for i := range writers {
			group.Go(func() {
				err := s.Step(ctx, func(tx store.Tx) error {
					did, err := act(tx, fmt.Sprint(i))
					if did {
						acted <- name
					}
					return err
				})
				if err != nil {
					t.Error(name, err)
				}
			})
		}
		if group.Wait(); len(acted) != 1 {
			t.Errorf("%d writers took %s", len(acted), name)
		}
	}
}

// Both are open at once, which also makes them deadlock. The one that PostgreSQL undoes runs again.
func TestStepsRunSideBySideOnPostgreSQL(t *testing.T) {
	s := open(t, t.TempDir(), storetest.Database(t)+"&deadlock_timeout=20ms")
	var group, holding sync.WaitGroup
	holding.Add(2)
	for _, names := range [][]string{{"a", "b"}, {"b", "a"}} {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		group.Go(func() {
			err := s.Step(t.Context(), func(tx store.Tx) error {
				first := tx.Lock(t.Context(), names[0])
				meet()
				return errors.Join(first, tx.Lock(t.Context(), names[1]))
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestAStoreOutlastsARestartOfPostgreSQL(t *testing.T) {
	storetest.Server(t)
	dir := filepath.Join(os.TempDir(), fmt.Sprint("keel-postgres-", time.Now().UnixNano()))
	control := func(command string) string {
		out, err := exec.Command("../.ci/postgres", command, dir).Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	url := control("start")
	t.Cleanup(func() { control("stop") })
	s, ctx := open(t, t.TempDir(), url), t.Context()
	create(t, s, "one", "")
	must(t, s.Update(ctx, func(tx store.Tx) error { return tx.Grant(ctx, store.Lease{Worker: "w", Queue: "q"}) }))

	before, restart := time.Now(), sync.OnceFunc(func() { control("restart") })
	must(t, s.Step(ctx, func(tx store.Tx) error {
		restart()
		return tx.Save(ctx, &policy.Session{Case: policy.Case{ID: "one"}}, []policy.Event{{Kind: policy.Noted}})
	}))
	lease, err := s.Lease(ctx, "q")
	if must(t, err); lease.Expires < before.Add(5*time.Second).UnixMicro() {
		t.Error("a worker has no time to renew its lease after the restart")
	}
	if log, err := s.Events(ctx, "one", store.Selection{}); len(log) != 1 {
		t.Errorf("the log is %v, %v", log, err)
	}
}

func TestABadDatabaseIsRefusedWithoutItsPassword(t *testing.T) {
	taken := storetest.Database(t)
	storetest.Exec(t, taken, "CREATE TABLE customers (id INTEGER)")
	_, host, _ := strings.Cut(taken, "@")
	for url, want := range map[string]string{
		taken:                             `"customers" that is not keel's`,
		"postgres://keel:hunter2@" + host: "password authentication failed",
		"postgres://keel:hunter2@" + host + "&connect_timeout=soon": "cannot be read",
	} {
		_, err := store.Open(t.Context(), t.TempDir(), url)
		if refused(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
	storetest.Exec(t, taken, "CREATE SCHEMA keel2")
	create(t, open(t, t.TempDir(), taken+"&search_path=keel2"), "one", "")
}

// BenchmarkSteps commits the steps of many sessions at once.
func BenchmarkSteps(b *testing.B) {
	s := storetest.Open(b)
	ids := make(chan string, 1000)
	for i := range cap(ids) {
		create(b, s, fmt.Sprint(i), strings.Repeat("goal ", 400))
		ids <- fmt.Sprint(i)
	}
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			id := <-ids
			if err := note(b, s, id, "A step"); err != nil {
				b.Error(err)
			}
			ids <- id
		}
	})
}
