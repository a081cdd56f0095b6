package workspace

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Finder is [Open] for a process that asks often. It spares the start
// of git for as long as the same .git is the nearest to the folder. Its zero value is ready.
type Finder struct {
	found sync.Map // marker to Repo
}

// marker is what decides which checkout holds a folder.
type marker struct {
	dir, git string
	// written is set for a .git file, which names another folder.
	written time.Time
}

// Open finds the checkout that holds dir, to be used with env.
func (f *Finder) Open(ctx context.Context, dir string, env []string) (*Repo, error) {
	m := markerOf(dir)
	if found, ok := f.found.Load(m); ok {
		repo := found.(Repo)
		repo.Env = env
		return &repo, nil
	}
	repo, err := Open(ctx, dir, env)
	if err == nil && m.git == filepath.Join(repo.Root, ".git") {
		f.found.Store(m, *repo)
	}
	return repo, err
}

func markerOf(dir string) marker {
	dir, err := filepath.EvalSymlinks(dir)
	for at := dir; err == nil && at != filepath.Dir(at); at = filepath.Dir(at) {
		git := filepath.Join(at, ".git")
		if info, err := os.Lstat(git); err == nil && info.IsDir() {
			return marker{dir: dir, git: git}
		} else if err == nil {
			return marker{dir, git, info.ModTime()}
		}
	}
	return marker{}
}
