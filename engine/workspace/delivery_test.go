package workspace_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

func TestFastForwardMergesAroundTheUsersEdits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	commit := f.work("echo x >a; echo x >dir/new")
	f.user(`echo staged >b; git add b; printf 'later\r\n' >b; rm dir/c; echo mine >dir/mine; touch a
		git config merge.autoStash true; git config merge.ff false; git config branch.main.mergeOptions '--squash --no-ff'`)
	const edits = "git status -s; git diff; git diff --cached; cksum b dir/mine; git stash list"
	before := f.user(edits + "; touch -t 200101010000 a")
	for _, target := range []string{commit.ID, commit.ID, f.base.ID} {
		ok(t, f.FastForward(t.Context(), "main", target))
		equal(t, "delivered", f.user("git rev-parse HEAD; cat a"), commit.ID+"\nx")
		equal(t, "the user's edits", f.user(edits), before)
	}
}

func TestFastForwardRefusesToOverwrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ agent, user, file string }{
		"edited":             {`echo x >a`, `echo mine >a`, "a"},
		"staged":             {`rm a`, `echo mine >a; git add a`, "a"},
		"deleted":            {`echo x >a`, `rm a`, "a"},
		"untracked":          {`echo x >new`, `echo mine >new`, "new"},
		"ignored":            {`echo x >x.log; git add -f x.log`, `echo mine >x.log`, "x.log"},
		"hidden edit":        {`echo x >a`, `git update-index --assume-unchanged a; echo mine >a`, "a"},
		"ignored for folder": {`mkdir x.log; echo x >x.log/x; git add -f x.log`, `echo mine >x.log`, "x.log"},
		"ignored in folder":  {`rm -r dir; echo x >dir`, `echo mine >dir/x.log`, "dir"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			commit := f.work(c.agent + "; echo x >b")
			f.user(c.user)
			const files = "git rev-parse HEAD; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort"
			before := f.user(files)
			err := f.FastForward(t.Context(), "main", commit.ID)
			refusal, _ := errors.AsType[*workspace.OverwriteError](err)
			if refusal == nil {
				t.Fatalf("got %v, want a refusal", err)
			}
			equal(t, "refusal", *refusal, workspace.OverwriteError{Checkout: f.Root, Files: []string{c.file}})
			equal(t, "the user's checkout", f.user(files), before)
		})
	}
}

func TestFastForwardOfOtherBranches(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	commit, linked := f.work("echo x >a"), gittest.Dir(t)
	f.user("git branch idle; git worktree add -q -b linked " + linked + "; git commit -q --allow-empty -m ahead")
	ok(t, f.FastForward(t.Context(), "idle", commit.ID))
	ok(t, f.FastForward(t.Context(), "linked", commit.ID))
	equal(t, "contents", f.user("git show idle:a; cat "+linked+"/a a"), "x\nx\na")

	is(t, f.FastForward(t.Context(), "main", commit.ID), workspace.ErrMoved)
	is(t, f.FastForward(t.Context(), "missing", commit.ID), workspace.ErrUnknownRef)
	f.user("git switch -qc rebased main~; ! git rebase -q --root --exec false")
	mentions(t, f.FastForward(t.Context(), "rebased", commit.ID), "being rebased")
}

func TestPush(t *testing.T) {
	t.Parallel()
	f, remote := newFixture(t), gittest.Dir(t)
	const url = "git@forge.invalid:shop/cart.git"
	f.user("git init -q --bare " + remote + "; git remote add origin " + url + "; git config url." + remote + ".insteadOf " + url +
		"; git tag -am v1 v1; git config push.followTags true; git config remote.origin.push '+refs/heads/*:refs/heads/*'")
	configured, err := f.RemoteURL(t.Context(), "origin")
	ok(t, err)
	equal(t, "URL", configured, url)

	commit := f.work("echo x >a")
	for range 2 {
		ok(t, f.Push(t.Context(), "origin", branch, commit.ID))
	}
	is(t, f.Push(t.Context(), "origin", branch, f.base.ID), workspace.ErrMoved)
	is(t, f.Push(t.Context(), "origin", branch, "+"+f.base.ID), workspace.ErrUnknownRef)
	is(t, f.Push(t.Context(), "origin", branch, ""), workspace.ErrUnknownRef)
	is(t, f.Push(t.Context(), "--mirror", branch, commit.ID), workspace.ErrNoRemote)
	f.user(`printf '#!/bin/sh\necho found a secret >&2; exit 1' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push`)
	mentions(t, f.Push(t.Context(), "origin", "other", commit.ID), "found a secret")
	equal(t, "the remote", gittest.Sh(t, remote, "git show-ref"), commit.ID+" refs/heads/"+branch)
}

func TestPushNeverAsksForAPassword(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	f := newFixture(t)
	f.user("git remote add origin " + server.URL + `/r.git; git config core.askPass "$PWD/ask"; printf '#!/bin/sh\ntouch asked' >ask; chmod +x ask`)
	mentions(t, f.Push(t.Context(), "origin", branch, "main"), "prompts disabled", "git push origin keel/job")
	f.user("test ! -e asked")

	f.user("git remote set-url origin " + strings.Replace(server.URL, "//", "//user:hunter2@", 1))
	err := f.Push(t.Context(), "origin", branch, "main")
	mentions(t, err, "Authentication failed")
	equal(t, "the error shows the password", strings.Contains(err.Error(), "hunter2"), false)
}
