package workspace_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/turn/process"
)

// TestMain lets the test binary stand in for another keel process that asks for a worktree.
func TestMain(m *testing.M) {
	if len(os.Args) != 6 || os.Args[1] != "checkout" {
		os.Exit(m.Run())
	}
	if err := checkoutAsAProcess(os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func checkoutAsAProcess(dir, path, branch, base string) error {
	ctx := context.Background()
	repo, err := workspace.Open(ctx, dir, append(os.Environ(), fmt.Sprint("KEEL_PID=", os.Getpid())))
	if err == nil {
		_, err = repo.Checkout(ctx, path, branch, base)
	}
	return err
}

func (f *fixture) checkoutElsewhere(path, branch, base string) error {
	self, err := os.Executable()
	if err == nil {
		_, err = process.Output(f.t.Context(), process.Spec{
			Path: self, Args: []string{"checkout", f.Root, path, branch, base}, Env: gittest.Env(), Timeout: time.Minute,
		})
	}
	return err
}

// strays lists the branches, worktrees and folders that are not the user's own.
func (f *fixture) strays() string {
	f.t.Helper()
	return f.user(`git branch --list 'keel/*'; git worktree list | tail -n +2; ls .git/worktrees 2>/dev/null || true; ls -d '` + f.path + `' 2>/dev/null || true`)
}

func TestEightProcessesGetWorktreesAtOnce(t *testing.T) {
	t.Parallel()
	clone := gittest.Dir(t)
	gittest.Sh(t, clone, "git clone -q "+newFixture(t).Root+" .")
	f := openFixture(t, clone)
	before := f.user("cat .git/config")
	var group errgroup.Group
	for i := range 16 { // Two processes ask for each, and all the folders have one name.
		group.Go(func() error {
			return f.checkoutElsewhere(filepath.Join(f.path, fmt.Sprint(i/2), "tree"), fmt.Sprint("keel/", i/2), "origin/main")
		})
	}
	ok(t, group.Wait())
	for i := range 8 {
		equal(t, "worktree", f.agent(fmt.Sprintf("cd %d/tree; git status -sb; cat dir/c", i)), fmt.Sprintf("## keel/%d\nc", i))
	}
	equal(t, "config", f.user("cat .git/config"), before)
}

func TestCheckoutReusesAWorktreeWithoutGit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.checkout()
	f.agent(`echo x >a; touch "$(git rev-parse --git-path index).lock"`)
	f.Env = []string{"PATH=/nonexistent"}
	f.checkout()
	equal(t, "status", f.agent("git add a; git status -s"), "M  a")
}

func TestCheckoutRestoresADeletedFolderFromItsBranch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	commit := f.work("echo x >a")
	ok(t, os.RemoveAll(f.path))
	equal(t, "checkpoint", f.work("test $(cat a) = x"), commit)
}

func TestCheckoutKilledHalfWayIsNeverCommittedAsDeletions(t *testing.T) {
	t.Parallel()
	f := openFixture(t, gittest.New(t, baseFiles+`; echo 'b filter=kill' >.gitattributes`))
	// The filter runs as git writes b, and kills that git and the process that started it.
	f.user(`git config filter.kill.smudge 'kill -9 $KEEL_PID $PPID'`)
	mentions(t, f.checkoutElsewhere(f.path, branch, "main"), "137")
	f.user(`git config --unset filter.kill.smudge`)
	f.agent("test -f .git; test ! -e dir/c")

	_, err := f.Worktree(f.path).Checkpoint(t.Context(), "Save")
	is(t, err, workspace.ErrNoWorktree)
	equal(t, "checkpoint after repair", f.work("test -f dir/c"), f.base)
}

func TestFailedCheckoutLeavesNothing(t *testing.T) {
	t.Parallel()
	f := openFixture(t, gittest.New(t, baseFiles+`; echo 'b filter=broken' >.gitattributes`))
	for _, c := range []struct{ branch, base, cause string }{
		{branch, "nowhere", "no such commit"},
		{branch, "--help", "no such commit"},
		{"keel/a b", "main", "not a valid branch name"},
		{"--detach", "main", "not a valid branch name"},
		{"main~0", "main", "not a valid branch name"},
		{"main", "main", "already"},
		{branch, "main", "smudge filter broken failed"},
	} {
		f.user("git config filter.broken.smudge false; git config filter.broken.required true")
		_, err := f.Checkout(t.Context(), f.path, c.branch, c.base)
		mentions(t, err, c.cause)
		equal(t, "left behind by "+c.branch, f.strays(), "")
	}
	equal(t, "the user's branch", f.user("git rev-parse main"), f.base.ID)
}

func TestFoldersThatAreNotKeelsAreLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.user(`git worktree add -q -b mine '` + f.path + `'`)
	before := f.state()
	for _, path := range []string{f.path, f.Root, filepath.Join(f.Root, "a")} {
		_, err := f.Checkout(t.Context(), path, branch, "main")
		is(t, err, workspace.ErrNoWorktree)
		is(t, f.Worktree(path).Release(t.Context()), workspace.ErrNoWorktree)
		is(t, f.Worktree(path).Discard(t.Context()), workspace.ErrNoWorktree)
	}
	equal(t, "the user's checkout", f.state(), before)
	equal(t, "the user's worktree", f.agent("cat a"), "a")
}

func TestReleaseKeepsWorkThatIsOnNoBranch(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ agent, lost string }{
		"edits":             {`echo x >a; echo x >new; rm b`, "a, b, new"},
		"hidden edit":       {`git update-index --assume-unchanged a; echo x >a`, "edits to a:"},
		"nested repository": {`git init -q app; echo x >app/x`, "app/x"},
		"detached commit":   {`git checkout -q --detach; echo x >a; git commit -qam precious`, "precious"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			w := f.checkout()
			f.agent(c.agent)
			err := w.Release(t.Context())
			mentions(t, err, f.path, c.lost)
			refusal, typed := errors.AsType[*workspace.UnsavedError](err)
			equal(t, "typed", typed, true)
			unsaved, err := w.Unsaved(t.Context())
			ok(t, err)
			equal(t, "unsaved", unsaved, refusal.Unsaved)

			ok(t, w.Discard(t.Context()))
			equal(t, "left behind", f.strays(), branch)
		})
	}
}

func TestReleaseKeepsTheWorktreeWhenGitCannotAnswer(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{`echo junk >"$(git rev-parse --git-path index)"`, `rm -r "$(git rev-parse --git-dir)"`} {
		f := newFixture(t)
		w := f.checkout()
		f.agent(damage)
		mentions(t, w.Release(t.Context()), "kept "+f.path)
		f.agent("test -f a")
	}
}

func TestReleaseKeepsTheBranchAndTheUsersOtherWorktrees(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.user(`git worktree add -q -b unplugged drive; rm -r drive`)
	commit := f.work(`echo x >a; mkdir -p x.log/cache; touch x.log/cache/f; chmod 500 x.log/cache`)
	mentions(t, f.DeleteBranch(t.Context(), branch, commit.ID), "checked out in "+f.path)
	for range 2 {
		ok(t, f.Worktree(f.path).Release(t.Context()))
	}
	equal(t, "worktrees", f.user("ls .git/worktrees"), "drive")

	is(t, f.DeleteBranch(t.Context(), branch, f.base.ID), workspace.ErrMoved)
	equal(t, "branch", f.user("git rev-parse keel/job"), commit.ID)
	for range 2 {
		ok(t, f.DeleteBranch(t.Context(), branch, commit.ID))
	}
	equal(t, "branch", f.user("git branch --list 'keel/*'"), "")
}

func TestEveryKindOfRepository(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"subfolder":       `git clone -q $origin r; cd r/dir`,
		"sha256":          `git init -q -b main --object-format=sha256 r; cd r; ` + baseFiles + `; git add -A; git commit -qm base`,
		"reftable":        `git clone -q --ref-format=reftable $origin r 2>/dev/null || git clone -q $origin r; cd r`,
		"shallow":         `git clone -q --depth 1 file://$origin r; cd r`,
		"sparse":          `git clone -q --sparse $origin r; cd r`,
		"linked worktree": `git clone -q $origin r; cd r; git switch -qc other; git worktree add -q ../linked main; cd ../linked`,
		"bare and linked": `git clone -q --bare $origin r; cd r; git worktree add -q ../linked main; cd ../linked`,
		"separate folder": `git clone -q --separate-git-dir=store $origin r; cd r`,
		"submodule":       `git init -q; git -c protocol.file.allow=always submodule -q add $origin r; cd r`,
		"split index":     `git clone -q -c core.splitIndex=true $origin r; cd r`,
		"many files":      `git clone -q -c feature.manyFiles=true $origin r; cd r`,
		"odd path":        `git clone -q $origin "ré 'x' \$y"; cd r*`,
		"tag named main":  `git clone -q $origin r; cd r; git tag main HEAD~; git tag keel/job HEAD~`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			origin := gittest.New(t, `git commit -q --allow-empty -m first; `+baseFiles)
			f := openFixture(t, gittest.Sh(t, gittest.Dir(t), "origin="+origin+"; "+setup+"; pwd"))
			f.work(`echo x >>dir/c`)
			ok(t, f.Worktree(f.path).Release(t.Context()))
			commit := f.work(`echo x >a; git init -q app; echo x >app/x`)
			equal(t, "changes", f.changed(commit), "M a, A app/x, M dir/c")

			scratch, err := f.Scratch(t.Context(), t.TempDir(), commit.ID)
			ok(t, err)
			defer scratch.Close()
			equal(t, "scratch", gittest.Sh(t, scratch.Path, "git log >/dev/null; git status -s; git rev-parse HEAD; cat dir/c"), commit.ID+"\nc\nx")

			f.user("echo mine >b")
			snapshot, err := f.Snapshot(t.Context())
			ok(t, err)
			equal(t, "snapshot", f.changed(snapshot), "M b")
			ok(t, f.FastForward(t.Context(), "main", commit.ID))
			equal(t, "checkout", f.user("cat a; git status -s"), "x\n M b")
			ok(t, f.Worktree(f.path).Release(t.Context()))
			f.user("git fsck --no-dangling")
		})
	}
}

func TestSubmodulesComeFromTheUsersCopies(t *testing.T) {
	t.Parallel()
	const submodule = "git -c protocol.file.allow=always submodule -q "
	inner := gittest.New(t, "echo inner >f")
	outer := gittest.New(t, "echo outer >f; "+submodule+"add "+inner+" inner")
	f := openFixture(t, gittest.New(t, baseFiles+"; "+submodule+"add "+outer+" 'lib/o uter'; "+
		submodule+"add "+inner+" unused; "+submodule+"update --init --recursive"))
	f.user(submodule + "deinit unused; rm -rf " + inner + " " + outer)
	before := f.user("cat .git/config")
	const read = "cat lib/*/f lib/*/inner/f; ls unused; git status -s"

	equal(t, "checkpoint", f.work("true"), f.base)
	equal(t, "worktree", f.agent(read), "outer\ninner")
	pool := t.TempDir()
	for range 2 {
		scratch, err := f.Scratch(t.Context(), pool, "main")
		ok(t, err)
		equal(t, "scratch", gittest.Sh(t, scratch.Path, read+"; echo spoilt | tee lib/*/f unused/f >/dev/null"), "outer\ninner")
		ok(t, scratch.Close())
	}
	equal(t, "config", f.user("cat .git/config"), before)

	w := f.Worktree(f.path)
	ok(t, w.Release(t.Context()))
	f.work("cd lib/*/inner; echo x >f")
	mentions(t, w.Release(t.Context()), "lib/o uter/inner/f")
	f.work("cd lib/*/inner; git commit -qam precious; cd ..; git commit -qam bump")
	mentions(t, w.Release(t.Context()), "precious", "bump")
}

func TestScratchHoldsExactlyTheCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	commit, pool := f.work("echo x >a; rm b; echo n >new"), t.TempDir()
	take := func(commit string) *workspace.Scratch {
		scratch, err := f.Scratch(t.Context(), pool, commit, "node_modules")
		ok(t, err)
		return scratch
	}
	first, second := take("main"), take("main")
	equal(t, "two at once share a path", first.Path == second.Path, false)
	equal(t, "listed by git", strings.Contains(f.user("git worktree list"), pool), false)
	gittest.Sh(t, first.Path, "mkdir node_modules; touch node_modules/kept")
	untouched, err := os.Stat(filepath.Join(first.Path, ".gitignore"))
	ok(t, errors.Join(err, first.Close(), second.Close()))

	for _, damage := range []string{
		`touch x.log untracked; git init -q nested; echo y >dir/c; rm a`,
		`git update-index --skip-worktree dir/c; echo y >dir/c; touch "$(git rev-parse --git-path index).lock"`,
		`rm -r .git dir; git init -q; ln -s /tmp dir`,
		`git init -q dir; git checkout -q --detach main`,
	} {
		gittest.Sh(t, first.Path, damage)
		scratch := take(commit.ID)
		equal(t, "path", scratch.Path, first.Path)
		equal(t, "after "+damage, gittest.Sh(t, scratch.Path, "echo $(find . -type f | LC_ALL=C sort; cat a dir/c; git status -s)"),
			"./.git ./.gitignore ./a ./dir/c ./new ./node_modules/kept x c ?? node_modules/")
		ok(t, scratch.Close())
	}
	now, err := os.Stat(filepath.Join(first.Path, ".gitignore"))
	ok(t, err)
	equal(t, "time of an unchanged file", now.ModTime(), untouched.ModTime())

	for _, damage := range []string{"mkdir left; touch left/f; chmod 500 left", "touch left ../../index.lock"} {
		gittest.Sh(t, first.Path, damage)
		scratch := take("main")
		gittest.Sh(t, scratch.Path, "test -f b; test ! -e left")
		ok(t, scratch.Close())
	}
}
