package code_test

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"keel/engine/code"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// impactCase is a repository and a change that breaks some of its tests: see testdata/cases/README.md.
type impactCase struct {
	archive *txtar.Archive
	keys    map[string][]string
}

func readCase(t *testing.T, file string) impactCase {
	t.Helper()
	c := impactCase{archive: must(txtar.ParseFile(file))(t), keys: map[string][]string{}}
	for line := range strings.Lines(string(c.archive.Comment)) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); value != "" && key != "about" {
			fields := csv.NewReader(strings.NewReader(value))
			fields.Comma = ' '
			c.keys[key] = append(c.keys[key], must(fields.Read())(t)...)
		}
	}
	return c
}

func (c impactCase) write(t *testing.T, dir, side string) {
	t.Helper()
	for _, file := range c.archive.Files {
		name, ok := strings.CutPrefix(file.Name, side+"/")
		if !ok {
			continue
		}
		data := file.Data
		if slices.Contains(c.keys["crlf"], name) {
			data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
		}
		if slices.Contains(c.keys["bom"], name) {
			data = append([]byte("\ufeff"), data...)
		}
		write(t, dir, name, string(data))
	}
}

// TestImpactCases asks about each change in three ways: as edits to a checkout
// that was indexed before them, as two commits, and as a diff that has not been applied.
func TestImpactCases(t *testing.T) {
	for _, file := range must(filepath.Glob("testdata/cases/*.txtar"))(t) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			c, dir := readCase(t, file), gittest.Dir(t)
			c.write(t, dir, "before")
			for link := range slices.Chunk(c.keys["symlink"], 2) {
				check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, link[0])), 0o755))
				check(t, os.Symlink(link[1], filepath.Join(dir, link[0])))
			}
			gittest.Sh(t, dir, "git init -q; git add -A; git commit -qm before")
			ix := open(t, dir, code.Options{Watch: true})
			c.expect(t, "no change", must(ix.Uncommitted(t.Context()))(t), nil)

			for _, name := range c.keys["delete"] {
				check(t, os.Remove(filepath.Join(dir, name)))
			}
			c.write(t, dir, "after")
			c.expect(t, "uncommitted", must(ix.Uncommitted(t.Context()))(t), c.keys["select"])

			gittest.Sh(t, dir, "git add -A; git commit -qm after; git tag after; git diff --binary HEAD~ HEAD > .git/patch; git checkout -q HEAD~")
			c.expect(t, "commits", must(open(t, dir, code.Options{}).Between(t.Context(), "HEAD", "after"))(t), c.keys["select"])
			diff := must(os.ReadFile(filepath.Join(dir, ".git/patch")))(t)
			c.expect(t, "diff", must(ix.Diff(t.Context(), string(diff)))(t), c.keys["select"])
		})
	}
}

func (c impactCase) expect(t *testing.T, way string, change *code.Change, want []string) {
	t.Helper()
	selection := change.Tests()
	got := selected(selection)
	if want == nil && (len(got) > 0 || selection.All) {
		t.Errorf("%s: got %+v", way, selection)
	}
	for _, test := range want {
		if !slices.Contains(got, test) {
			t.Errorf("%s: missed %s: %+v", way, test, selection)
		}
	}
	for _, route := range selection.Tests {
		if slices.Contains(c.keys["skip"], route.Path) || selection.All && len(c.keys["skip"]) > 0 {
			t.Errorf("%s: needlessly selected %v: %s", way, route.Via, selection.Reason)
		}
		last := route.Via[len(route.Via)-1]
		if route.Via[0] != route.Path || !slices.ContainsFunc(change.Files, func(f code.ChangedFile) bool { return f.Path == last }) {
			t.Errorf("%s: %v does not lead from %s to a changed file", way, route.Via, route.Path)
		}
	}
}

func selected(s code.Selection) []string {
	var paths []string
	for _, route := range s.Tests {
		paths = append(paths, route.Path)
	}
	return paths
}

func open(t testing.TB, dir string, options code.Options) *code.Index {
	t.Helper()
	ix := code.Open(must(workspace.Open(t.Context(), dir, gittest.Env()))(t), options)
	t.Cleanup(ix.Close)
	return ix
}

func write(t testing.TB, dir, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}
