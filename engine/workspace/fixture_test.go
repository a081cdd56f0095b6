package workspace_test

import (
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/policy"
)

const (
	branch    = "keel/job"
	baseFiles = `echo a >a; echo b >b; mkdir dir; echo c >dir/c; echo '*.log' >.gitignore`
)

// fixture is a user's repository, and a place for one worktree of it.
type fixture struct {
	*workspace.Repo
	t    *testing.T
	base policy.Commit
	path string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	return openFixture(t, gittest.New(t, baseFiles))
}

func openFixture(t *testing.T, dir string) *fixture {
	t.Helper()
	f := &fixture{t: t, path: filepath.Join(gittest.Dir(t), "work trees", "job")}
	var err error
	f.Repo, err = workspace.Open(t.Context(), dir, gittest.Env())
	ok(t, err)
	f.base, _, err = f.Head(t.Context())
	ok(t, err)
	return f
}

// user runs a script in the user's checkout, and agent one in the worktree.
func (f *fixture) user(script string) string {
	f.t.Helper()
	return gittest.Sh(f.t, f.Root, script)
}

func (f *fixture) agent(script string) string {
	f.t.Helper()
	return gittest.Sh(f.t, f.path, script)
}

func (f *fixture) checkout() *workspace.Worktree {
	f.t.Helper()
	w, err := f.Checkout(f.t.Context(), f.path, branch, f.base.ID)
	ok(f.t, err)
	return w
}

func (f *fixture) checkpoint() policy.Commit {
	f.t.Helper()
	commit, err := f.Worktree(f.path).Checkpoint(f.t.Context(), "Save the work")
	ok(f.t, err)
	return commit
}

// work has an agent run script, and returns the checkpoint.
func (f *fixture) work(script string) policy.Commit {
	f.t.Helper()
	f.checkout()
	f.agent(script)
	return f.checkpoint()
}

// changed is git's own account of a commit against the base, as in "M a, A new".
func (f *fixture) changed(commit policy.Commit) string {
	f.t.Helper()
	out := f.user("git -c core.quotePath=false diff --no-renames --name-status " + f.base.ID + " " + commit.ID)
	return strings.NewReplacer("\t", " ", "\n", ", ").Replace(out)
}

// state is every byte of the user's files and index, and their refs.
func (f *fixture) state() string {
	f.t.Helper()
	return f.user(`find . -name .git -prune -o -type f -exec cksum {} + | sort; cksum "$(git rev-parse --git-path index)"; git show-ref --head`)
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one that mentions %q", err, word)
		}
	}
}
