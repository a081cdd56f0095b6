package javascript_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"keel/engine/code"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/turn/process"
)

var publicRepo = flag.String("repo", "", "a repository to compare with the TypeScript compiler, in place of the test's own")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func syntaxRepo(t *testing.T) string {
	archive, err := txtar.ParseFile("testdata/syntax.txtar")
	check(t, err)
	for _, target := range regexp.MustCompile(`t/m\d+`).FindAll(txtar.Format(archive), -1) {
		archive.Files = append(archive.Files, txtar.File{Name: "src/" + string(target) + ".ts"})
	}
	dir := gittest.New(t, "")
	check(t, txtar.Write(archive, dir))
	return dir
}

// TestAgainstTheCompiler wants exactly the compiler's edges on its own files. On any
// other repository it allows more, since keel also links what Node and bundlers load.
func TestAgainstTheCompiler(t *testing.T) {
	compiler := filepath.Join(os.Getenv("KEEL_TEST_NPM"), "node_modules", "typescript")
	node, err := exec.LookPath("node")
	if _, missing := os.Stat(compiler); err != nil || missing != nil {
		t.Skip("needs node on PATH, and typescript under KEEL_TEST_NPM")
	}
	dir := *publicRepo
	if dir == "" {
		dir = syntaxRepo(t)
	}
	repo, err := workspace.Open(t.Context(), dir, gittest.Env())
	check(t, err)
	g, err := code.Open(repo, code.Options{}).Graph(t.Context())
	check(t, err)
	files, err := json.Marshal(g.Files())
	check(t, err)
	out, err := process.Output(t.Context(), process.Spec{
		Path: node, Args: []string{"testdata/oracle.cjs", compiler, repo.Root}, Stdin: bytes.NewReader(files), Timeout: 10 * time.Minute,
	})
	check(t, err)
	var want map[string][]string
	check(t, json.Unmarshal(out, &want))

	edges, extra := 0, 0
	for file, targets := range want {
		got := g.Imports(file)
		for _, target := range targets {
			if edges++; !slices.Contains(got, target) {
				t.Errorf("missed %s -> %s", file, target)
			}
		}
		for _, target := range got {
			if !slices.Contains(targets, target) {
				if extra++; *publicRepo == "" {
					t.Errorf("invented %s -> %s", file, target)
				}
			}
		}
	}
	if t.Logf("%d files, %d edges, %d more than the compiler", len(want), edges, extra); edges < 70 {
		t.Errorf("the compiler found only %d edges", edges)
	}
}
