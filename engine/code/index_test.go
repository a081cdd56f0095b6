package code_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"keel/engine/code"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

func shop(t *testing.T) string {
	return repository(t, map[string]string{
		"src/rate.ts":        "export function rate() { return 1 }\nexport function fee() { return 2 }\nexport type Rate = number\n",
		"src/price.ts":       "import { rate } from './rate'\nimport type { Cart } from './cart'\nimport 'left-pad/x'\nimport 'node:fs'\nimport './gone'\nexport const price = rate()\n",
		"src/cart.ts":        "import { fee } from './rate'\nimport * as p from './price'\n",
		"src/tip.ts":         "import { fee } from './rate'\n",
		"test/price.test.ts": "import { price } from '../src/price'\n",
		"test/lone.test.ts":  "",
	})
}

func rateImporters(t *testing.T, ix *code.Index) string {
	t.Helper()
	return strings.Join(must(ix.Graph(t.Context()))(t).Importers("src/rate.ts"), " ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func cacheFiles(t *testing.T, dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "*", "*")))(t)
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	dir, options := shop(t), code.Options{CacheDir: t.TempDir()}
	want := rateImporters(t, open(t, dir, options))
	file := cacheFiles(t, options.CacheDir)[0]
	sound := must(os.ReadFile(file))(t)
	for name, damaged := range map[string]string{
		"empty": "", "cut short": string(sound[:len(sound)/2]), "altered": strings.Replace(string(sound), "src/tip.ts", "src/top.ts", 1),
	} {
		check(t, os.WriteFile(file, []byte(damaged), 0o600))
		expect(t, name, rateImporters(t, open(t, dir, options)), want)
		expect(t, name+" is replaced", string(must(os.ReadFile(file))(t)) != damaged, true)
	}
	expect(t, "a cache that cannot be written", rateImporters(t, open(t, dir, code.Options{CacheDir: file})), want)
}

func TestWorktreesShareTheCacheButNotTheirFiles(t *testing.T) {
	dir, options := shop(t), code.Options{CacheDir: t.TempDir()}
	rateImporters(t, open(t, dir, options))
	other := filepath.Join(gittest.Dir(t), "other")
	gittest.Sh(t, dir, "git worktree add -q "+other+"; cd "+other+"; rm src/tip.ts; echo > src/cart.ts; echo \"import './rate'\" > src/new.ts")
	expect(t, "the worktree", rateImporters(t, open(t, other, options)), "src/new.ts src/price.ts")
	expect(t, "the checkout", rateImporters(t, open(t, dir, options)), "src/cart.ts src/price.ts src/tip.ts")
	files := cacheFiles(t, options.CacheDir)
	expect(t, "one folder holds both", len(files) == 2 && filepath.Dir(files[0]) == filepath.Dir(files[1]), true)
}

// Each writer must see its own edit at once, whether it shares an index with the others or only a cache.
func TestNoAnswerIsStale(t *testing.T) {
	dir, cache := shop(t), t.TempDir()
	shared := open(t, dir, code.Options{CacheDir: cache, Watch: true})
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			file := fmt.Sprintf("src/w%d/w.ts", writer)
			for round := range 12 {
				ix, target := shared, []string{"rate", "cart"}[round%2]
				if writer%2 == 0 {
					ix = open(t, dir, code.Options{CacheDir: cache})
				}
				write(t, dir, file, "import '../"+target+"'")
				change := must(ix.Uncommitted(t.Context()))(t)
				expect(t, file, strings.Join(change.After.Imports(file), " "), "src/"+target+".ts")
				expect(t, file+" is new", slices.Contains(change.Files, code.ChangedFile{Path: file, Status: workspace.Added}), true)
			}
		})
	}
	writers.Wait()
}

func TestTheUncommittedChangeFollowsGit(t *testing.T) {
	dir := shop(t)
	// In a repository of this size a small change leaves the cache as it is.
	gittest.Sh(t, dir, "mkdir more; cd more; seq 2000 | xargs touch; git add .; git commit -qm more")
	server, cached := open(t, dir, code.Options{Watch: true}), code.Options{CacheDir: t.TempDir()}
	for _, step := range [][2]string{
		{"true", "[]"},
		{"echo >> src/tip.ts", "[{src/tip.ts modified}]"},
		{"true", "[{src/tip.ts modified}]"},
		{"git show HEAD:src/tip.ts > src/tip.ts", "[]"},
		{"echo >> src/tip.ts", "[{src/tip.ts modified}]"},
		{"echo >> src/tip.ts", "[{src/tip.ts modified}]"},
		{"touch src/new.ts", "[{src/new.ts added} {src/tip.ts modified}]"},
		{"rm src/new.ts", "[{src/tip.ts modified}]"},
		{"git show HEAD:src/tip.ts > src/tip.ts; chmod +x src/cart.ts", "[{src/cart.ts modified}]"},
		{"git commit -qam mode", "[]"},
		{"mv src/tip.ts 'src/[t]ip.ts'", "[{src/[t]ip.ts added} {src/tip.ts deleted}]"},
		{"echo '*ip.ts' > .git/info/exclude", "[{src/tip.ts deleted}]"},
		{"git reset -q --soft HEAD~", "[{src/cart.ts modified} {src/tip.ts deleted}]"},
	} {
		gittest.Sh(t, dir, step[0])
		for _, ix := range []*code.Index{server, open(t, dir, cached), open(t, dir, cached)} {
			expect(t, step[0], fmt.Sprint(must(ix.Uncommitted(t.Context()))(t).Files), step[1])
		}
	}
}

func TestWatchReportsEachBurst(t *testing.T) {
	dir := shop(t)
	var bursts []string
	ctx, stop := context.WithCancel(t.Context())
	err := open(t, dir, code.Options{Watch: true}).Watch(ctx, time.Millisecond, func(paths []string) error {
		switch bursts = append(bursts, strings.Join(paths, " ")); len(bursts) {
		case 1:
			gittest.Sh(t, dir, "echo >> src/tip.ts; rm src/cart.ts")
		case 2:
			gittest.Sh(t, dir, "echo '*.log' > .git/info/exclude; touch a.log; mkdir -p a/b; touch a/b/c.ts")
		default:
			stop()
		}
		return nil
	})
	expect(t, "the error", errors.Is(err, context.Canceled), true)
	expect(t, "bursts", strings.Join(bursts, "|"), "|src/cart.ts src/tip.ts|a/b/c.ts")
}

func TestAwkwardRepositories(t *testing.T) {
	const test = `echo "import './a'" > a.test.ts; touch lone.test.ts; `
	const commit = "; git add -A; git commit -qm base; "
	for _, c := range []struct{ name, script, want string }{
		{"a file of 50 MB", test + `touch b.ts; yes 'f(1, "a text of some length", [2]);' | head -c 50000000 > a.ts; echo ";
			import './b'" >> a.ts; git add a.test.ts lone.test.ts b.ts; git commit -qm base; echo 1 > b.ts`, "a.test.ts"},
		{"a file too large to scan", test + "touch b.ts" + commit + "dd if=/dev/null of=a.ts bs=1 seek=70000000 2>/dev/null; git add -N a.ts; echo 1 > b.ts", "a.test.ts"},
		{"a binary named .ts", test + "head -c 300000 $(command -v git) > a.ts" + commit + "echo >> a.ts", "a.test.ts"},
		{"UTF-16", test + `touch b.ts; printf '\377\376i\0m\0p\0o\0r\0t\0"\0.\0/\0b\0"\0' > a.ts` + commit + "echo 1 > b.ts", "a.test.ts"},
		{"an import cycle", test + `echo "import './b'" > a.ts; echo "import './a'" > b.ts` + commit + "echo >> b.ts", "a.test.ts"},
		{"loops of links", test + `ln -s . self; ln -s y.ts x.ts; ln -s x.ts y.ts; ln -s q p; ln -s p q; touch b.ts
			echo "import './x'; import './p/z'; import './self/self/b'" > a.ts` + commit + "echo 1 > b.ts", "a.test.ts"},
		{"a link that is pointed elsewhere", test + `mkdir p q; touch p/b.ts q/b.ts; ln -s p lib; echo "import './lib/b'" > a.ts` + commit + "ln -sfn q lib", "a.test.ts all"},
		{"a pipe named .ts", test + "touch a.ts" + commit + "mkfifo pipe.ts; echo 1 > a.ts", "a.test.ts"},
		{"a file that becomes a folder", test + "touch a.ts b" + commit + "rm a.ts; mkdir a.ts; touch a.ts/x.ts", "a.test.ts"},
		{"no commit", test + "touch a.ts", "a.test.ts lone.test.ts"},
		{"no file", "true", ""},
		{"no test that keel knows", "touch main.rs" + commit + "echo 1 > main.rs", "all"},
		{"a shallow clone", test + "touch a.ts" + commit + `git commit -q --allow-empty -m next; git clone -q --depth 1 "file://$PWD" copy
			rm -rf .git; mv copy/.git .; rm -rf copy; echo 1 > a.ts`, "a.test.ts"},
		{"an edit in a submodule", test + "git init -q sub; (cd sub; touch b.ts" + commit + "); touch a.ts" + commit + "echo 1 > sub/b.ts", "a.test.ts all"},
		{"an edit beside a submodule", test + "git init -q sub; (cd sub; touch b.ts" + commit + "); touch a.ts" + commit + "echo 1 > a.ts", "a.test.ts"},
		{"a submodule that is not checked out", test + `mkdir sub; git add -A; git update-index --add --cacheinfo 160000,$(printf %040d 1),sub
			git commit -qm base; git update-index --cacheinfo 160000,$(printf %040d 2),sub`, "a.test.ts all"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := gittest.Dir(t)
			gittest.Sh(t, dir, "git init -q\n"+c.script)
			ix := open(t, dir, code.Options{})
			selection := must(ix.Uncommitted(t.Context()))(t).Tests()
			got := strings.Join(selected(selection), " ")
			if selection.All {
				got = strings.TrimSpace(strings.TrimSuffix(got, "lone.test.ts") + "all")
			}
			expect(t, "selected", got, c.want)
			must(ix.Report(t.Context(), code.ReportOptions{}))(t)
		})
	}
}

func TestALongChainIsCutShort(t *testing.T) {
	dir := gittest.New(t, `for i in $(seq 100); do echo "import './$((i - 1))'" > $i.ts; done; touch 0.ts; echo "import './100'" > a.test.ts`)
	write(t, dir, "0.ts", "1")
	route := must(open(t, dir, code.Options{}).Uncommitted(t.Context()))(t).Tests().Tests[0]
	expect(t, "the route", fmt.Sprint(route.Via[:2], route.Via[len(route.Via)-1], len(route.Via)+route.Omitted, route.Omitted > 0), "[a.test.ts 100.ts]0.ts102 true")
}
