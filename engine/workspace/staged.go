package workspace

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"keel/policy"
)

// Staged returns an index as a commit on top of HEAD that no ref points to. Pass a hook's
// GIT_INDEX_FILE, since `git commit -a` has an index of its own, or "" for the checkout's.
func (r *Repo) Staged(ctx context.Context, indexFile string) (policy.Commit, error) {
	head, _, err := r.Head(ctx)
	if err != nil && !errors.Is(err, ErrNoCommit) {
		return policy.Commit{}, err
	}
	return r.derive(ctx, head, cmp.Or(indexFile, filepath.Join(r.GitDir, "index")), "Staged change", func(git) error { return nil })
}

// HooksDir is the folder whose hooks the user's git runs. It need not exist.
func (r *Repo) HooksDir(ctx context.Context) (string, error) {
	return r.git().withHooks().line(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks")
}
