package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// BenchmarkTurn times the git work around a turn, in a repository of 1,000 files.
func BenchmarkTurn(b *testing.B) {
	ctx, path, pool := b.Context(), filepath.Join(b.TempDir(), "job"), b.TempDir()
	repo, err := workspace.Open(ctx, gittest.New(b, `for d in $(seq 50); do mkdir $d; for f in $(seq 20); do echo $d $f >$d/$f; done; done`), gittest.Env())
	ok(b, err)
	w, edits := repo.Worktree(path), 0
	checkout := func() error {
		_, err := repo.Checkout(ctx, path, branch, "main")
		return err
	}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"create and release", func() error { return errors.Join(checkout(), w.Release(ctx)) }},
		{"reuse", checkout},
		{"checkpoint", func() error {
			edits++
			ok(b, os.WriteFile(filepath.Join(path, "1", "1"), fmt.Append(nil, edits), 0o600))
			_, err := w.Checkpoint(ctx, "Save")
			return err
		}},
		{"scratch", func() error {
			scratch, err := repo.Scratch(ctx, pool, branch)
			ok(b, err)
			return scratch.Close()
		}},
	} {
		b.Run(step.name, func(b *testing.B) {
			ok(b, checkout())
			for b.Loop() {
				ok(b, step.run())
			}
		})
	}
}
