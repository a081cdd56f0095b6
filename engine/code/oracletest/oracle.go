// Package oracletest compares the graph of a folder with what a language's own tools say of it.
package oracletest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"keel/engine/code/graph"
	"keel/engine/code/source"
)

// Folder gives the folder that an environment variable names, or else one that holds the files of an archive.
func Folder(t testing.TB, variable, archive string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		text, err := os.ReadFile(archive)
		check(t, err)
		dir = Write(t, string(text))
	}
	dir, err := filepath.EvalSymlinks(dir)
	check(t, err)
	return dir
}

// Write unpacks a txtar archive into a temporary folder.
func Write(t testing.TB, archive string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, txtar.Write(txtar.Parse([]byte(archive)), dir))
	return dir
}

// Repository is a folder and its graph in one language.
type Repository struct {
	*graph.Graph
	dir string
}

// Load reads the regular files beneath dir.
func Load(t testing.TB, dir string, language source.Language) Repository {
	t.Helper()
	var edits []graph.Edit
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Type().IsRegular():
			edits = append(edits, graph.Edit{Path: file, Type: graph.Regular})
		}
		return nil
	}))
	r := Repository{dir: dir}
	r.Graph = graph.New([]source.Language{language}).Update(edits, r.read)
	return r
}

func (r Repository) read(file string, _ graph.Type, _ []byte) ([]byte, error) {
	return os.ReadFile(filepath.Join(r.dir, file))
}

// Details gives what one file says about its dependencies.
func (r Repository) Details(file string) graph.Details { return r.Inspect(r.read).File(file) }

// Selected lists the tests that an edit of a file selects.
func (r Repository) Selected(file string) []string {
	var tests []string
	for _, test := range (graph.Change{Before: r.Graph, After: r.Graph, Paths: []string{file}}).Select().Tests {
		tests = append(tests, test.Path)
	}
	return tests
}

// Compare fails for each edge that the graph lacks. The oracle's lines hold a file,
// a tab and a file that it needs. Reaches says which files count as found for a file.
func Compare(t testing.TB, oracle string, reaches func(file string) []string) {
	t.Helper()
	needs := map[string][]string{}
	for line := range strings.Lines(oracle) {
		if from, to, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "\t"); ok && from != to && !slices.Contains(needs[from], to) {
			needs[from] = append(needs[from], to)
		}
	}
	edges, missed, found := 0, 0, 0
	for from, wanted := range needs {
		got := reaches(from)
		edges, found = edges+len(wanted), found+len(got)
		for _, to := range wanted {
			if !slices.Contains(got, to) {
				missed++
				t.Errorf("missed %s -> %s", from, to)
			}
		}
	}
	if edges == 0 {
		t.Error("the oracle found no edge")
	}
	t.Logf("%d files, %d edges by the oracle, %d missed, %d in the graph", len(needs), edges, missed, found)
}

// Scan measures a language's scanner on the files beneath dir that have an extension.
func Scan(b *testing.B, dir string, language source.Language, ext string) {
	r := Load(b, dir, language)
	texts, size := map[string][]byte{}, 0
	for _, file := range r.Files() {
		if strings.HasSuffix(file, ext) {
			text, err := r.read(file, graph.Regular, nil)
			check(b, err)
			texts[file], size = text, size+len(text)
		}
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for b.Loop() {
		for file, text := range texts {
			language.Scan(file, text)
		}
	}
}

// Select reports the mean share of test files that the edit of one source file leaves out.
func Select(b *testing.B, dir string, language source.Language) {
	const sample = 100
	r := Load(b, dir, language)
	code := slices.DeleteFunc(slices.Clone(r.Files()), func(file string) bool { return r.Role(file) != source.Code })
	tests, selected, possible := len(r.Tests()), 0, 0
	for b.Loop() {
		for run := range slices.Chunk(code, len(code)/sample+1) {
			selected, possible = selected+len(r.Selected(run[0])), possible+tests
		}
	}
	b.ReportMetric(100*float64(possible-selected)/float64(max(possible, 1)), "%left-out")
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
