package workspace_test

import (
	"path/filepath"
	"strings"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// side commits what script does to the base on a branch of its own, and returns the commit.
func (f *fixture) side(name, script string) string {
	f.t.Helper()
	return f.user("git checkout -q -b " + name + " " + f.base.ID + "\n" + script + "\ngit add -A; git commit -qm " + name + "; git rev-parse HEAD; git checkout -q main")
}

func TestMergeTouchesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ours, theirs := f.side("ours", "echo x >a"), f.side("theirs", "git mv b moved")
	f.user("echo mine >a; git config commit.gpgSign true")
	before := f.state()
	merged, err := f.Merge(t.Context(), ours, theirs, "Join")
	ok(t, err)
	equal(t, "conflicts", merged.Conflicts, nil)
	equal(t, "change", f.changed(merged.Squashed), "M a, D b, A moved")
	const show = "git log -1 --format='%T %P %s %an' "
	equal(t, "squashed", f.user(show+merged.Squashed.ID), merged.Joined.Tree+" "+ours+" Join keel")
	equal(t, "joined", f.user(show+merged.Joined.ID), merged.Squashed.Tree+" "+theirs+" "+ours+" Join keel")
	equal(t, "the user's checkout", f.state(), before)

	_, err = f.Merge(t.Context(), ours, "--nowhere", "Join")
	is(t, err, workspace.ErrUnknownRef)
}

func TestMergeNamesConflicts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ours, theirs, want, marked string }{
		"content":      {"echo x >a; echo x >'é f'", "echo y >a; echo y >'é f'", "a,é f", "a"},
		"deleted":      {"rm a", "echo y >a", "a", ""},
		"folder split": {"mkdir x y; git mv dir/c x; git mv dir/d y", "echo new >dir/new", "dir", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := openFixture(t, gittest.New(t, baseFiles+"; echo d >dir/d"))
			merged, err := f.Merge(t.Context(), f.side("ours", c.ours), f.side("theirs", c.theirs), "Join")
			ok(t, err)
			equal(t, "conflicts", strings.Join(merged.Conflicts, ","), c.want)
			equal(t, "squashed", merged.Squashed.ID, "")
			equal(t, "markers", f.user("git grep -l '^<<<<<<<' "+merged.Joined.ID+" -- a | cut -d: -f2"), c.marked)
		})
	}
}

func TestAdvanceMovesABranchAndItsWorktree(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	next, other := f.side("next", "echo x >a"), f.side("other", "echo x >b")
	ok(t, f.Advance(t.Context(), branch, f.base.ID))
	f.checkout()
	for _, commit := range []string{next, next, f.base.ID} {
		ok(t, f.Advance(t.Context(), branch, commit))
		equal(t, "worktree", f.agent("git rev-parse HEAD; cat a; git status -s"), next+"\nx")
	}
	is(t, f.Advance(t.Context(), branch, other), workspace.ErrMoved)

	f.agent("git reset -q --soft HEAD~")
	equal(t, "checkpoint after a reset", f.checkpoint().ID, next)

	last := f.user("git commit-tree -p next -m last other^{tree}; rm -rf '" + f.path + "'")
	ok(t, f.Advance(t.Context(), branch, last))
	f.checkout()
	equal(t, "a worktree that was deleted", f.agent("git rev-parse HEAD; git status -s"), last)
}

func TestExportMakesPlainCopies(t *testing.T) {
	t.Parallel()
	f := openFixture(t, gittest.New(t, baseFiles+`
		echo run >dir/run; chmod +x dir/run; echo other >dirt
		ln -s ../b dir/inside; ln -s ../../outside dir/up; ln -s "$PWD/b" dir/absolute; ln -s .. dir/loop`))
	f.user("echo uncommitted >a")
	before, dir := f.state(), filepath.Join(gittest.Dir(t), "copy")
	ok(t, f.Export(t.Context(), f.base.ID, []string{"./a", "dir/", "missing", "../b", "/b"}, dir))
	equal(t, "copy", gittest.Sh(t, dir, `find . ! -type d | sort | xargs grep ''; find . -type l; test -x dir/run`),
		"./a:a\n./dir/c:c\n./dir/inside:b\n./dir/run:run")
	equal(t, "the user's checkout", f.state(), before)
}
