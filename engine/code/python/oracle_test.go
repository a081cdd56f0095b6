package python

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keel/engine/code/graph"
	"keel/engine/code/oracletest"
	"keel/engine/code/source"
)

func corpus(t testing.TB) string {
	return oracletest.Folder(t, "KEEL_TEST_PYTHON_REPO", "testdata/corpus.txtar")
}

func askPython(t *testing.T, dir, question string) string {
	script, err := filepath.Abs("testdata/oracle.py")
	if err != nil {
		t.Fatal(err)
	}
	return oracletest.Run(t, dir, nil, "python3", "-I", "-X", "utf8", script, question)
}

// statements lists the imports in the oracle's form.
func statements(facts source.Facts) []string {
	var all []string
	for _, ref := range facts.Refs {
		if ref.Kind == refImport {
			all = append(all, ref.Text+":"+strings.Join(ref.Names, ","))
		}
	}
	slices.Sort(all)
	return all
}

func TestScannerAgreesWithAst(t *testing.T) {
	dir := corpus(t)
	files, total := 0, 0
	for line := range strings.Lines(askPython(t, dir, "statements")) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		src, err := os.ReadFile(filepath.Join(dir, fields[0]))
		if err != nil {
			t.Fatal(err)
		}
		if got := statements(scanModule(graph.Text(src))); !slices.Equal(got, fields[1:]) {
			t.Errorf("%s:\n got %q\nwant %q", fields[0], got, fields[1:])
		}
		files, total = files+1, total+len(fields)-1
	}
	if total == 0 {
		t.Error("the oracle found no import")
	}
	t.Logf("%d files, %d imports", files, total)
}

func TestNoEdgeOfPythonsFinderIsMissed(t *testing.T) {
	dir := corpus(t)
	oracletest.Compare(t, askPython(t, dir, "edges"), oracletest.Load(t, dir, Language{}).Imports)
}

func BenchmarkScan(b *testing.B) { oracletest.Scan(b, corpus(b), Language{}, ".py") }

func BenchmarkSelect(b *testing.B) { oracletest.Select(b, corpus(b), Language{}) }
