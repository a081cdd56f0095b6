package workspace_test

import (
	"os"
	"path/filepath"
	"testing"

	"keel/engine/workspace/gittest"
)

func TestAWorktreeTakesItsFilesFromAStockOfItsTree(t *testing.T) {
	t.Parallel()
	for _, stale := range []bool{false, true} {
		f, dir := newFixture(t), filepath.Join(gittest.Dir(t), "stock")
		stock, err := f.Stock(t.Context(), dir, f.base)
		ok(t, err)
		stocked, err := os.Stat(filepath.Join(dir, "files", "dir", "c"))
		ok(t, err)
		if got := f.user("git branch; git worktree list | wc -l | tr -d ' '"); got != "* main\n1" {
			t.Errorf("git knows of the stock: %s", got)
		}
		want := "## " + branch + "\na"
		if stale {
			f.user("echo new >a; git commit -qam Change")
			want = "## " + branch + "\nnew"
		}
		_, err = f.CheckoutFrom(t.Context(), stock, f.path, branch, "main")
		ok(t, err)
		ok(t, os.Remove(filepath.Join(dir, "index")))
		taken, err := os.Stat(filepath.Join(f.path, "dir", "c"))
		ok(t, err)
		if got := f.agent("git status -sb; cat a"); got != want || os.SameFile(stocked, taken) == stale {
			t.Errorf("stale %t: the worktree has %q, and the stock's file: %t", stale, got, os.SameFile(stocked, taken))
		}
	}
}

func TestAStockFollowsSettingsThatDependOnTheRepositorysPlace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.user(`git config core.autocrlf true; git config -f .git/here core.autocrlf false; git config "includeIf.gitdir:$(pwd -P)/.path" here
		echo staged >a; git add a`)
	dir := filepath.Join(gittest.Dir(t), "stock")
	_, err := f.Stock(t.Context(), dir, f.base)
	ok(t, err)
	if got, _ := os.ReadFile(filepath.Join(dir, "files", "a")); string(got) != "a\n" {
		t.Errorf("the stock has %q", got)
	}
	if got := f.user("git status --short; cat a"); got != "M  a\nstaged" {
		t.Errorf("the user's checkout has %q", got)
	}
}
