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
	find := func(script, root, gitDir string) *workspace.Repo {
		t.Helper()
		gittest.Sh(t, outer, script)
		repo, err := finder.Open(t.Context(), inner, gittest.Env())
		if err != nil || repo.Root != root || repo.GitDir != filepath.Join(outer, gitDir) {
			t.Fatalf("after %q: %+v, %v", script, repo, err)
		}
		return repo
	}
	if find("", outer, ".git") != find("git commit -q --allow-empty -m more", outer, ".git") {
		t.Error("the same checkout was opened twice")
	}
	find("git init -q inner", inner, "inner/.git")
	find("rm -rf inner; git worktree add -q inner", inner, ".git/worktrees/inner")
	find("rm inner/.git", outer, ".git")

	gittest.Sh(t, outer, "rm -rf .git")
	if _, err := finder.Open(t.Context(), inner, gittest.Env()); !errors.Is(err, workspace.ErrNotRepository) {
		t.Errorf("with no repository left: %v", err)
	}
}
