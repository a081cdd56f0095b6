package code_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"keel/engine/code"
	"keel/engine/code/source"
)

// The benchmarks add a file to the repository and edit one, and put both back.
var benchRepo = flag.String("repo", "../..", "the repository that the benchmarks run on")

// busiestFile is the source file with the most importers, which makes the hardest query.
func busiestFile(b *testing.B) string {
	g := must(open(b, *benchRepo, code.Options{}).Graph(b.Context()))(b)
	busiest, most := "", -1
	for _, file := range g.Files() {
		if n := len(g.Importers(file)); n > most && g.Role(file) == source.Code {
			busiest, most = file, n
		}
	}
	return busiest
}

// typicalFile has the median number of importers, among the source files that have any.
func typicalFile(b *testing.B) string {
	g := must(open(b, *benchRepo, code.Options{}).Graph(b.Context()))(b)
	importers := map[string]int{}
	files := slices.DeleteFunc(slices.Clone(g.Files()), func(file string) bool {
		importers[file] = len(g.Importers(file))
		return importers[file] == 0 || g.Role(file) != source.Code
	})
	slices.SortStableFunc(files, func(x, y string) int { return importers[x] - importers[y] })
	return files[len(files)/2]
}

func ask(b *testing.B, ix *code.Index, file string) {
	must(must(ix.Graph(b.Context()))(b).Dependencies(file))(b)
}

func BenchmarkCold(b *testing.B) {
	file := typicalFile(b)
	for b.Loop() {
		ask(b, open(b, *benchRepo, code.Options{CacheDir: b.TempDir()}), file)
	}
}

func BenchmarkWarmCache(b *testing.B) {
	file, options := typicalFile(b), code.Options{CacheDir: b.TempDir()}
	ask(b, open(b, *benchRepo, options), file)
	for b.Loop() {
		ask(b, open(b, *benchRepo, options), file)
	}
}

func BenchmarkServer(b *testing.B) {
	file, busiest, ix := typicalFile(b), busiestFile(b), open(b, *benchRepo, code.Options{Watch: true})
	ask(b, ix, file)
	for name, file := range map[string]string{"typical file": file, "busiest file": busiest} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ask(b, ix, file)
			}
		})
	}
	path := filepath.Join(*benchRepo, file)
	original := must(os.ReadFile(path))(b)
	b.Run("after an add", func(b *testing.B) {
		added := filepath.Join(filepath.Dir(path), "keel_benchmark"+filepath.Ext(path))
		for b.Loop() {
			check(b, os.WriteFile(added, original, 0o644))
			ask(b, ix, file)
			b.StopTimer()
			check(b, os.Remove(added))
			ask(b, ix, file)
			b.StartTimer()
		}
	})
	defer func() { check(b, os.WriteFile(path, original, 0o644)) }()
	b.Run("tests after an edit", func(b *testing.B) {
		for b.Loop() {
			check(b, os.WriteFile(path, append(slices.Clone(original), '\n'), 0o644))
			must(ix.Uncommitted(b.Context()))(b).Tests()
		}
	})
	b.Run("tests again", func(b *testing.B) {
		for b.Loop() {
			must(ix.Uncommitted(b.Context()))(b).Tests()
		}
	})
}
