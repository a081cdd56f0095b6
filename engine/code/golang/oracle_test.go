package golang

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keel/engine/code/oracletest"
)

func corpus(t testing.TB) string {
	return oracletest.Folder(t, "KEEL_TEST_GO_REPO", "testdata/corpus.txtar")
}

type listed struct {
	Dir, ImportPath                             string
	GoFiles, CgoFiles, CFiles, HFiles, SFiles   []string
	TestGoFiles, XTestGoFiles                   []string
	EmbedFiles, TestEmbedFiles, XTestEmbedFiles []string
	Imports, TestImports, XTestImports          []string
}

// list gives the packages beneath dir by their import paths, with the paths of their files relative to dir.
func list(t *testing.T, dir string) map[string]listed {
	out := oracletest.Run(t, dir, []string{"GOPROXY=off", "GOTOOLCHAIN=local", "GOFLAGS=-mod=readonly"}, "go", "list", "-e", "-deps", "-test",
		"-json=Dir,ImportPath,GoFiles,CgoFiles,CFiles,HFiles,SFiles,TestGoFiles,XTestGoFiles,"+
			"EmbedFiles,TestEmbedFiles,XTestEmbedFiles,Imports,TestImports,XTestImports", "./...")
	packages := map[string]listed{}
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if relative, err := filepath.Rel(dir, p.Dir); err == nil && filepath.IsLocal(relative) &&
			!strings.Contains(p.ImportPath, " [") && !strings.HasSuffix(p.ImportPath, ".test") {
			p.Dir = relative
			packages[p.ImportPath] = p
		}
	}
	return packages
}

func (p listed) paths(lists ...[]string) []string {
	var all []string
	for _, name := range slices.Concat(lists...) {
		all = append(all, filepath.Join(p.Dir, name))
	}
	return all
}

func (p listed) sources() []string {
	return p.paths(p.GoFiles, p.CgoFiles, p.CFiles, p.HFiles, p.SFiles)
}

// The go command reports imports by package, so the edges here lead from a package to files.
func TestNoImportOfGoListIsMissed(t *testing.T) {
	dir := corpus(t)
	packages, repo := list(t, dir), oracletest.Load(t, dir, Language{})
	var oracle strings.Builder
	for name, p := range packages {
		for _, imported := range slices.Concat(p.Imports, p.TestImports, p.XTestImports) {
			imported, _, _ = strings.Cut(imported, " [")
			for _, file := range packages[imported].sources() {
				fmt.Fprintf(&oracle, "%s\t%s\n", name, file)
			}
		}
	}
	oracletest.Compare(t, oracle.String(), func(name string) (files []string) {
		p := packages[name]
		for _, file := range p.paths(p.GoFiles, p.CgoFiles, p.TestGoFiles, p.XTestGoFiles) {
			files = append(files, repo.Imports(file)...)
		}
		slices.Sort(files)
		return slices.Compact(files)
	})
}

func TestEveryInputOfAPackageSelectsItsTests(t *testing.T) {
	dir := corpus(t)
	repo := oracletest.Load(t, dir, Language{})
	var oracle strings.Builder
	for _, p := range list(t, dir) {
		for _, input := range append(p.sources(), p.paths(p.EmbedFiles, p.TestEmbedFiles, p.XTestEmbedFiles, p.TestGoFiles, p.XTestGoFiles)...) {
			for _, test := range p.paths(p.TestGoFiles, p.XTestGoFiles) {
				fmt.Fprintf(&oracle, "%s\t%s\n", input, test)
			}
		}
	}
	oracletest.Compare(t, oracle.String(), repo.Selected)
}

func BenchmarkScan(b *testing.B) { oracletest.Scan(b, corpus(b), Language{}, ".go") }

func BenchmarkSelect(b *testing.B) { oracletest.Select(b, corpus(b), Language{}) }
