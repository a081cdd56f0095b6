package rank

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keel/engine/ledger/history"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

var (
	benchRepo    = flag.String("repo", "../../..", "the repository whose commits are the tasks; it is only read")
	benchCommits = flag.Int("commits", 50, "how many of its last commits")
)

// BenchmarkTopTen takes each of a repository's last commits as a task, with the subject as its text and
// the parent checked out. It reports how often the top 10 hold a file that the commit changed, beside two
// text searches. A commit that only adds files counts as a miss for all three.
func BenchmarkTopTen(b *testing.B) {
	source, err := filepath.Abs(*benchRepo)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		hits := map[string]float64{}
		tasks := replay(b, source, *benchCommits, func(q Query, changed []string) {
			var ours []string
			for _, c := range Files(q, 10) {
				ours = append(ours, c.Path)
			}
			plain, weighted := textSearch(q)
			for name, top := range map[string][]string{"context": ours, "text-search": plain, "rare-word-search": weighted} {
				hits[name] += map[bool]float64{true: 1}[slices.ContainsFunc(top, func(file string) bool { return slices.Contains(changed, file) })]
			}
		})
		b.ReportMetric(0, "ns/op")
		for name, count := range hits {
			b.ReportMetric(100*count/float64(tasks), name+"-%")
		}
	}
}

// replay works in a clone, where git's log, like the files, ends at the commit's parent.
func replay(tb testing.TB, source string, count int, try func(q Query, changed []string)) int {
	dir, cacheDir := gittest.Dir(tb), tb.TempDir()
	gittest.Sh(tb, dir, fmt.Sprintf("git clone -q --shared --no-checkout '%s' .", source))
	repo, err := workspace.Open(tb.Context(), dir, gittest.Env())
	if err != nil {
		tb.Fatal(err)
	}
	lines := func(script string) []string { return strings.Split(gittest.Sh(tb, dir, script), "\n") }
	commits := lines(fmt.Sprintf("git log --no-merges --min-parents=1 --reverse -%d --format='%%H %%s'", count))
	for _, commit := range commits {
		id, subject, _ := strings.Cut(commit, " ")
		files := lines("git checkout -qf " + id + "~; git -c core.quotePath=false ls-files")
		past, err := history.Recent(tb.Context(), repo, cacheDir)
		if err != nil || slices.ContainsFunc(past, func(c history.Commit) bool { return c.ID == id }) {
			tb.Fatalf("the history of %s's parent holds the commit itself, or failed: %v", id, err)
		}
		try(Query{Task: subject, Root: dir, CacheDir: cacheDir, Files: files, Commits: past},
			lines("git -c core.quotePath=false diff-tree -r --no-renames --name-only --no-commit-id "+id))
	}
	return len(commits)
}

// textSearch looks for each word of the task in each file's path and text, in any case. The first ranking
// goes by how many of the words a file has, and the second by how rare they are. Ties go to more occurrences.
func textSearch(q Query) (plain, weighted []string) {
	words := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`\w{3,}`).FindAllString(strings.ToLower(q.Task), -1))))
	counts, holders := map[string][]int{}, make([]float64, len(words))
	for _, file := range q.Files {
		data, _ := os.ReadFile(filepath.Join(q.Root, file))
		if slices.Contains(data, 0) {
			continue
		}
		text := strings.ToLower(file + "\n" + string(data))
		for i, word := range words {
			if counts[file] = append(counts[file], strings.Count(text, word)); counts[file][i] > 0 {
				holders[i]++
			}
		}
	}
	top := func(weight func(word int) float64) []string {
		scores := map[string]float64{}
		for file, found := range counts {
			for i, n := range found {
				scores[file] += float64(min(n, 1))*weight(i) + float64(n)*1e-9
			}
		}
		ranked := slices.SortedStableFunc(slices.Values(q.Files), func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
		return ranked[:min(len(ranked), 10)]
	}
	return top(func(int) float64 { return 1 }), top(func(i int) float64 { return math.Log(float64(len(q.Files)) / max(holders[i], 1)) })
}
