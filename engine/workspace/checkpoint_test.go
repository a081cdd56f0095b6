package workspace_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

func TestCheckpointCommitsTheFolderAsItStands(t *testing.T) {
	t.Parallel()
	const conflict = `git checkout -qb side; echo side >a; git commit -qam side; git checkout -q keel/job; echo ours >a; git commit -qam ours; `
	for name, c := range map[string]struct{ agent, changed, subjects string }{
		"edits":               {`echo x >a; rm b; echo n >new; echo l >x.log`, "M a, D b, A new", "Save the work"},
		"nothing":             {`touch a`, "", ""},
		"mode":                {`chmod +x a`, "M a", "Save the work"},
		"odd names":           {`for f in -rf ':(top)x' '*' 'é é'; do echo x >"./$f"; done; echo x >"$(printf 'new\nline')"`, `A *, A -rf, A :(top)x, A "new\nline", A é é`, "Save the work"},
		"file and dir swap":   {`rm -r a dir; mkdir a; echo x >a/x; echo x >dir`, "D a, A a/x, A dir, D dir/c", "Save the work"},
		"dir becomes link":    {`mv dir other; ln -s other dir`, "A dir, D dir/c, A other/c", "Save the work"},
		"litter":              {`mkdir dir/__pycache__; echo x >dir/__pycache__/c.pyc; echo x >.DS_Store; git add .DS_Store`, "", ""},
		"forced ignored file": {`echo x >x.log; git add -f x.log`, "A x.log", "Save the work"},
		"own commit":          {`echo x >a; git commit -qam mine`, "M a", "mine"},
		"own commit and more": {`echo x >a; git commit -qam mine; echo x >b`, "M a, M b", "Save the work\nmine"},
		"amended base":        {`echo x >a; git commit -qa --amend -m mine`, "M a", "Save the work\nmine"},
		"other branch":        {`git checkout -qb other; echo x >a; git commit -qam mine`, "M a", "mine"},
		"detached":            {`git checkout -q --detach; echo x >a; git commit -qam mine; echo x >b`, "M a, M b", "Save the work\nmine"},
		"orphan branch":       {`git checkout -q --orphan fresh; echo x >a`, "M a", "Save the work"},
		"branch deleted":      {`git checkout -q --detach; git branch -qD keel/job; echo x >a`, "M a", "Save the work"},
		"half a merge":        {conflict + `! git merge side`, "M a", "Save the work\nours\nside"},
		"half a rebase":       {conflict + `! git rebase side`, "M a", "Save the work\nours\nside"},
		"half an old rebase":  {conflict + `! git rebase --apply side`, "M a", "Save the work\nours\nside"},
		"half a cherry-pick":  {conflict + `! git cherry-pick side`, "M a", "Save the work\nours"},
		"hidden edits":        {`git update-index --assume-unchanged a; git update-index --skip-worktree b; echo x >a; echo x >b`, "M a, M b", "Save the work"},
		"stale locks":         {`echo x >a; for f in index HEAD refs/heads/keel/job; do touch "$(git rev-parse --git-path $f).lock"; done`, "M a", "Save the work"},
		"index deleted":       {`echo x >a; rm "$(git rev-parse --git-path index)"`, "M a", "Save the work"},
		"git init":            {`rm .git; git init -q; echo x >a`, "M a", "Save the work"},
		"nested repositories": {`git init -q app; git init -q app/lib; echo x >app/x; echo x >app/x.log; echo y >app/lib/y`, "A app/lib/y, A app/x", "Save the work"},
		"nested and added":    {`git init -q app; (cd app; echo x >x; git add x; git commit -qm x); git add app`, "A app/x", "Save the work"},
		"nested and empty":    {`git init -q app`, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			commit := f.work(c.agent)
			equal(t, "changes", f.changed(commit), c.changed)
			equal(t, "history", f.user("git log --format=%s main..keel/job | LC_ALL=C sort"), c.subjects)
			equal(t, "HEAD", f.agent("git merge-base --is-ancestor main HEAD; git symbolic-ref --short HEAD; git rev-parse HEAD HEAD^{tree}"),
				branch+"\n"+commit.ID+"\n"+commit.Tree)
			equal(t, "status", f.agent("git status -uno | tail -n +2 | cut -c1-17"), "nothing to commit")
			equal(t, "second checkpoint", f.checkpoint(), commit)
			ok(t, f.Worktree(f.path).Release(t.Context()))
		})
	}
}

func TestCheckpointNeverDropsAnEarlierOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.work(`echo x >a`)
	second := f.work(`git reset -q --hard main; echo x >b`)
	equal(t, "parent", f.user("git rev-parse "+second.ID+"^@"), first.ID)
	equal(t, "changes", f.changed(second), "M b")
}

func TestStashOutlivesTheWorktree(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	equal(t, "changes", f.changed(f.work(`echo stashed >a; git stash -q; echo x >b`)), "M b")
	ok(t, f.Worktree(f.path).Release(t.Context()))
	equal(t, "stash", f.user("git show stash:a"), "stashed")
}

func TestCheckpointLeavesOutWhatKeelPlaced(t *testing.T) {
	t.Parallel()
	for name, agent := range map[string]string{
		"untracked": ``,
		"staged":    `git add -A`,
		"committed": `git add -A; git commit -qm mine`,
		"removed":   `git add -A; git commit -qm mine; git rm -q --cached .env; git commit -qm oops`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			excludes := f.user("cat .git/info/exclude .git/config")
			ok(t, f.checkout().Exclude(t.Context(), "node_modules", ".env", "dir/.venv/", "[x]", "a"))
			commit := f.work(`ln -s /tmp node_modules; echo secret >.env; mkdir dir/.venv; touch dir/.venv/python '[x]' x dir/.env; echo x >a;` + agent)
			equal(t, "changes", f.changed(commit), "M a, A dir/.env, A x")
			equal(t, "commits with the secret", f.user("git log --format=%s keel/job -- .env"), "")
			equal(t, "shared settings", f.user("cat .git/info/exclude .git/config"), excludes)
			ok(t, f.Worktree(f.path).Release(t.Context()))
		})
	}
	mentions(t, newFixture(t).checkout().Exclude(t.Context(), "../x"), "inside the worktree")
}

func TestNoHookOrSigningAndAFallbackIdentity(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.user(`for hook in post-checkout pre-commit commit-msg post-commit post-merge reference-transaction post-index-change; do
		printf '#!/bin/sh\ntouch "%s/ran"; exit 1\n' "$PWD" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
		git config commit.gpgSign true; git config gpg.program false; git config core.autocrlf true; git config core.safecrlf true`)
	author := func() string { return f.user("git log -1 --format='%an <%ae>' keel/job") }
	f.work(`echo x >new`)
	equal(t, "author", author(), "keel <keel@localhost>")
	f.user("git config user.name user; git config user.email user@example.com")
	ok(t, f.FastForward(t.Context(), "main", f.work(`echo y >new`).ID))
	equal(t, "author", author(), "user <user@example.com>")
	f.user("test ! -e ran")
}

func TestCheckpointNeedsAWholeWorktree(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Worktree(f.Root).Checkpoint(t.Context(), "Save")
	is(t, err, workspace.ErrNoWorktree)
	w := f.checkout()
	f.agent("rm -rf .git .gitignore *")
	_, err = w.Checkpoint(t.Context(), "Save")
	is(t, err, workspace.ErrNoWorktree)
}

func TestAnySequenceOfAgentActions(t *testing.T) {
	t.Parallel()
	actions := []string{
		`echo $n >a`, `rm -rf dir; echo $n >dir`, `rm -rf dir; mkdir dir; echo $n >dir/$n`, `rm -f b`, `echo $n >b`, `git add -A`,
		`git commit -qam $n`, `git commit -qa --amend -m $n`, `git reset -q --hard HEAD~`, `git checkout -q --detach`, `git checkout -qB side main`,
		`git checkout -q keel/job`, `git merge side`, `git rebase side`, `git revert HEAD~`, `git stash -u`, `git stash pop`,
		`git init -q dir`, `git -C dir commit -q --allow-empty -m $n`, `git rm -rq --cached .`, `git update-index --assume-unchanged a`,
	}
	const files = `find . -name .git -prune -o -type f -exec cksum {} + | sort`
	f, random, pool := newFixture(t), rand.New(rand.NewPCG(1, 2)), t.TempDir()
	f.checkout()
	last := f.base
	for turn := range 40 {
		var script strings.Builder
		for step := range 5 {
			fmt.Fprintf(&script, "n=%d-%d; (%s) >/dev/null 2>&1 || true\n", turn, step, actions[random.IntN(len(actions))])
		}
		want := f.agent(script.String() + files)
		commit := f.checkpoint()
		scratch, err := f.Scratch(t.Context(), pool, branch)
		ok(t, err)
		equal(t, "committed after\n"+script.String(), gittest.Sh(t, scratch.Path, "git merge-base --is-ancestor "+last.ID+" HEAD;"+files), want)
		ok(t, scratch.Close())
		last = commit
	}
	ok(t, f.Worktree(f.path).Release(t.Context()))
}
