package store_test

import (
	"archive/zip"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"keel/store"
	"keel/store/storetest"
)

var folders = []string{"sessions"}

func restoration(path string, replace bool) store.Restoration {
	return store.Restoration{Path: path, Folders: folders, Replace: replace, Settle: func(store.Tx) error { return nil }}
}

func restore(t *testing.T, s *store.Store, path string, replace bool) store.Restored {
	t.Helper()
	done, err := s.Restore(t.Context(), restoration(path, replace))
	must(t, err)
	return done
}

func backUp(t *testing.T, s *store.Store) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup.zip")
	_, err := s.Backup(t.Context(), path, folders)
	must(t, err)
	return path
}

// contents returns a backup's tables and files, each with its lines sorted.
func contents(t *testing.T, path string) map[string]string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	entries := map[string]string{}
	for _, entry := range archive.File {
		data, err := fs.ReadFile(archive, entry.Name)
		must(t, err)
		entries[entry.Name] = strings.Join(slices.Sorted(strings.Lines(string(data))), "")
	}
	return entries
}

// The table is one that no code knows of.
func TestEveryTableAndTypeCrossesBetweenTheStores(t *testing.T) {
	const later = `CREATE TABLE later (id BIGINT PRIMARY KEY, session TEXT REFERENCES sessions (id), t TEXT, b BYTEA, f DOUBLE PRECISION, yes BOOLEAN);
		INSERT INTO later VALUES (9007199254740993, NULL, '007', NULL, 0.1, TRUE), (-1, NULL, 'a''b\c ? é', '', 1e300, FALSE), (0, NULL, '', 'x', -3, NULL);`
	home := t.TempDir()
	s := open(t, home, "", later)
	create(t, s, "one", awkward)
	must(t, note(t, s, "one", awkward))
	must(t, s.KeepPrompt(t.Context(), store.Prompt{Session: "one", System: []byte{}, Message: []byte("\x00\xff")}))
	must(t, os.MkdirAll(home+"/sessions/one", 0o700))
	must(t, os.WriteFile(home+"/sessions/one/a file", []byte("attached"), 0o600))
	path := backUp(t, s)
	want := contents(t, path)
	for _, url := range []string{storetest.Database(t), ""} {
		s = open(t, t.TempDir(), url, later)
		restore(t, s, path, true)
		path = backUp(t, s)
		got := contents(t, path)
		for name := range want {
			if got[name] != want[name] && name != "keel.json" {
				t.Errorf("%s in %s is\n%s, want\n%s", name, s.Name, got[name], want[name])
			}
		}
	}
	if !strings.Contains(want["tables/later.jsonl"], "9007199254740993") || want["files/sessions/one/a file"] != "attached" {
		t.Errorf("the backup holds %v", want)
	}
}

func TestABackupUnderLoadIsOfOneMoment(t *testing.T) {
	s := storetest.Open(t)
	ctx, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for i := range 3 {
		create(t, s, fmt.Sprint(i), "")
		group.Go(func() {
			for ctx.Err() == nil {
				if err := note(t, s, fmt.Sprint(i), "A step"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	var paths []string
	for range 4 {
		<-s.Changed()
		paths = append(paths, backUp(t, s))
	}
	stop()
	group.Wait()
	for _, path := range paths {
		restore(t, s, path, true)
		for i := range 3 {
			session, err := s.Session(t.Context(), fmt.Sprint(i))
			log, logErr := s.Events(t.Context(), session.ID, store.Selection{})
			if err != nil || logErr != nil || session.Seq != int64(len(log)) {
				t.Errorf("session %d is at event %d of %d (%v, %v)", i, session.Seq, len(log), err, logErr)
			}
		}
	}
}

func TestARestoreDestroysNothing(t *testing.T) {
	s, ctx := storetest.Open(t), t.Context()
	create(t, s, "old", "")
	good := backUp(t, s)
	create(t, s, "new", "")

	rewritten := func(name, content string) string {
		path := filepath.Join(t.TempDir(), "bad.zip")
		source, err := zip.OpenReader(good)
		must(t, err)
		defer source.Close()
		file, err := os.Create(path)
		must(t, err)
		defer file.Close()
		archive := zip.NewWriter(file)
		for _, entry := range source.File {
			if entry.Name != name {
				must(t, archive.Copy(entry))
			}
		}
		w, err := archive.Create(name)
		must(t, err)
		fmt.Fprint(w, content)
		must(t, archive.Close())
		return path
	}
	data, err := os.ReadFile(good)
	must(t, err)
	must(t, os.WriteFile(good+".cut", data[:len(data)/2], 0o600))
	for path, want := range map[string]string{
		good + ".cut": "not a whole backup",
		rewritten("keel.json", `{"format": 9999}`):           "upgrade keel",
		rewritten("tables/sessions.jsonl", `["id"]`):         "0 of its 1 rows",
		rewritten("tables/calls.jsonl", `["no column"] [1]`): "restore the table calls",
		rewritten("files/sessions/../config.yaml", ""):       "not a file that keel backs up",
		rewritten("files/config.yaml", ""):                   "not a file that keel backs up",
	} {
		_, err := s.Restore(ctx, restoration(path, true))
		refused(t, err, want)
	}
	_, err = s.Restore(ctx, restoration(good, false))
	refused(t, err, "not empty")
	_, err = s.Session(ctx, "new")
	must(t, err)

	replaced := restore(t, s, good, true).Replaced
	_, err = s.Session(ctx, "new")
	refused(t, err, "not found")
	restore(t, s, replaced, true)
	_, err = s.Session(ctx, "new")
	must(t, err)
}
