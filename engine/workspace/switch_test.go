package workspace_test

import "testing"

func TestSwitchCarriesTheUsersEdits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.side("work", "echo x >a")
	const edits = "git status -s; cat b mine"
	before := f.user("echo staged >b; git add b; echo later >b; echo mine >mine; " + edits)
	ok(t, f.Switch(t.Context(), "work"))
	equal(t, "the checkout", f.user("git branch --show-current; cat a"), "work\nx")
	equal(t, "the user's edits", f.user(edits), before)
}

func TestSwitchRefusesToLoseAnything(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ work, user, said string }{
		"edited":            {`echo x >a`, `echo mine >a`, "(a)"},
		"ignored":           {`echo x >x.log; git add -f x.log`, `echo mine >x.log`, "(x.log)"},
		"ignored in folder": {`rm -r dir; echo x >dir`, `echo mine >dir/x.log`, "(dir)"},
		"detached commit":   {`echo x >a`, `git checkout -q --detach; git commit -q --allow-empty -m adrift`, "adrift"},
		"merging":           {`echo x >a`, `git merge -q --no-ff --no-commit -s ours work`, "a merge is under way"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.side("work", c.work)
			const files = "cat .git/HEAD; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort"
			f.user(c.user)
			before := f.user(files)
			mentions(t, f.Switch(t.Context(), "work"), c.said)
			equal(t, "the checkout", f.user(files), before)
		})
	}
}

func TestUntrackedNamesIgnoredFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.work("echo x >dir/run.log; mkdir logs empty; echo x >logs/1.log; echo x >new")
	files, err := f.Worktree(f.path).Untracked(t.Context())
	ok(t, err)
	equal(t, "untracked", files, []string{"dir/run.log", "logs/"})
}
