package workspace_test

import (
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// lend has an agent run script with a repository of its own.
func (f *fixture) lend(script string) string {
	f.t.Helper()
	_, err := f.checkout().Lend(f.t.Context())
	ok(f.t, err)
	return f.agent(script)
}

func TestALentRepositoryWorksAndChangesNothingOfTheUsers(t *testing.T) {
	f := newFixture(t)
	f.user("git tag v1; git branch old; git pack-refs --all; git branch new; git config alias.mine log; echo kept >was.log; git add -f was.log; git commit -qm more")
	f.base, _, _ = f.Head(t.Context())
	f.checkout()
	const shared = "git for-each-ref; cat .git/config; find .git/objects -type f | sort"
	before := f.user(shared)
	equal(t, "what it sees", f.lend(`git rev-parse -q --verify v1 >/dev/null; git diff --quiet old new; git mine -1 --format=%s main
		echo 2 >a; git commit -qam mine; echo 3 >b; git stash -q
		git switch -qc side; echo s >s; git add s; git commit -qm aside; git switch -q -; git branch -qD old; git config user.name other
		echo x >forced.log; git add -f forced.log; git rm -q --cached was.log`), "more")
	equal(t, "the user's repository", f.user(shared), before)

	f.checkpoint()
	equal(t, "the branch", f.user("git log --format=%s main.."+branch+"; git diff --name-status main "+branch), "Save the work\nmine\nM\ta\nA\tforced.log\nD\twas.log")
	equal(t, "the next turn", f.lend("git status --short; git log -1 --format=%s; git stash list | wc -l"), "Save the work\n1")
	f.checkpoint()
	ok(t, f.Worktree(f.path).Release(t.Context()))
	equal(t, "what was left over", f.user("git show stash:b; git log -1 --format=%s --branches='keel/job--side-*'; git fsck --no-dangling"), "3\naside")
}

func TestKeelsGitRunsNothingThatAnAgentNames(t *testing.T) {
	library := gittest.New(t, "echo l >l")
	f := openFixture(t, gittest.New(t, baseFiles+"; git -c protocol.file.allow=always submodule add -q "+library+" sub"))
	marks := gittest.Dir(t)
	trap := "git config filter.x.clean 'touch " + marks + "/ran; cat'; echo '* filter=x' >.gitattributes; "
	f.lend(trap + "echo 2 >a; echo garbage >$(git rev-parse --git-dir)/HEAD; git init -q dir")
	for _, dir := range []string{f.path, f.path + "/dir"} {
		live, err := workspace.Open(t.Context(), dir, f.Env)
		ok(t, err)
		equal(t, "the repository of a lent tree", live.CommonDir, f.CommonDir)
		_, err = live.Snapshot(t.Context())
		ok(t, err)
	}
	equal(t, "the edit", f.user("git show "+f.checkpoint().ID+":a"), "2")

	f.lend("rm .gitmodules; cd sub; " + trap + "echo m >l")
	_, err := f.Worktree(f.path).Checkpoint(t.Context(), "Save")
	mentions(t, err, "filter.x.clean", "git config --unset")
	mentions(t, f.Worktree(f.path).Release(t.Context()), "filter.x.clean")
	equal(t, "what ran", f.user("ls "+marks), "")
}
