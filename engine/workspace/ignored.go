package workspace

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// rebuilt reports whether a path is one that an installer or a compiler makes again.
func rebuilt(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool {
		return slices.Contains([]string{"node_modules", ".venv", "venv", "vendor", "target", "build", "dist", "coverage", ".cache", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".yarn"}, name) ||
			slices.Contains([]string{".pyc", ".egg-info", ".class", ".o", ".a", ".so", ".tsbuildinfo"}, filepath.Ext(name))
	})
}

// SetAside moves the files that git ignores, and so no commit holds, into dir. It leaves what
// keel placed and what tools make again, and returns the paths that it moved.
func (w *Worktree) SetAside(ctx context.Context, dir string) ([]string, error) {
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	gitDir, err := w.gitDir()
	if err != nil {
		return nil, err
	}
	ignored, err := w.repo.gitIn(w.realPath, gitDir).records(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	if err != nil {
		return nil, err
	}
	var moved []string
	for i, listed := range ignored {
		// Git lists a folder that holds only ignored files, and then those files.
		holdsNext := strings.HasSuffix(listed, "/") && i+1 < len(ignored) && strings.HasPrefix(ignored[i+1], listed)
		path := filepath.Clean(listed)
		if holdsNext || rebuilt(path) || leftOut(path, known.Placed) {
			continue
		}
		to := filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return moved, err
		}
		if err := os.Rename(filepath.Join(w.realPath, path), to); err != nil {
			return moved, err
		}
		moved = append(moved, listed)
	}
	return moved, nil
}

// Ignores reports whether git ignores a path of the checkout.
func (r *Repo) Ignores(ctx context.Context, path string) bool {
	return r.git().run(ctx, "check-ignore", "--quiet", "--", path) == nil
}
