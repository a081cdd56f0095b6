package workspace_test

import (
	"errors"
	"path/filepath"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

func TestFinderNoticesAnotherRepository(t *testing.T) {
	var finder workspace.Finder
	outer := gittest.New(t, "mkdir inner; echo a >inner/a")
	inner := filepath.Join(outer, "inner")
	find := func(script, root, gitDir string) {
		t.Helper()
		gittest.Sh(t, outer, script)
		repo, err := finder.Open(t.Context(), inner, gittest.Env())
		if err != nil || repo.Root != root || repo.GitDir != filepath.Join(outer, gitDir) {
			t.Fatalf("after %q: %+v, %v", script, repo, err)
		}
	}
	find("", outer, ".git")
	if repo, err := finder.Open(t.Context(), inner, []string{"PATH=/nonexistent"}); err != nil || len(repo.Env) != 1 {
		t.Errorf("a second time, with no git to start: %+v, %v", repo, err)
	}
	find("git init -q inner", inner, "inner/.git")
	find("rm -rf inner; git worktree add -q inner", inner, ".git/worktrees/inner")
	find("rm inner/.git", outer, ".git")

	gittest.Sh(t, outer, "rm -rf .git")
	if _, err := finder.Open(t.Context(), inner, gittest.Env()); !errors.Is(err, workspace.ErrNotRepository) {
		t.Errorf("with no repository left: %v", err)
	}
}
