package app

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"keel/engine/app/browser"
)

// The most that is copied for a preview.
const (
	maxFiles = 100_000
	maxBytes = 1 << 30
)

// folder is a temporary folder whose lock says that its process is alive.
type folder struct {
	path string
	lock *flock.Flock
}

// newFolder also clears away what killed processes have left.
func newFolder(home string) (*folder, error) {
	dir := filepath.Join(home, "live")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if left := folderAt(filepath.Join(dir, entry.Name())); entry.IsDir() {
			if free, _ := left.lock.TryLock(); free {
				left.remove()
			}
		}
	}
	f := folderAt(filepath.Join(dir, strings.ToLower(rand.Text()[:10])))
	if err := f.lock.Lock(); err != nil {
		return nil, err
	}
	return f, os.Mkdir(f.path, 0o700)
}

func folderAt(path string) *folder { return &folder{path, flock.New(path + ".lock")} }

func (f *folder) remove() {
	_ = errors.Join(os.RemoveAll(f.path), os.Remove(f.lock.Path()), f.lock.Close()) // The next sweep takes what stays.
}

// stage is a copy of a project, with the processes that build and serve it.
type stage struct {
	*folder
	key  string
	ctx  context.Context
	stop context.CancelCauseFunc
	// busy belongs to the pool's lock. working is held for a whole preview, and guards what follows.
	busy    bool
	working sync.Mutex

	// tree is the copy, and out what Vite makes of it. The project's code writes to both, so keel follows no link out of them.
	tree, out *os.Root
	front     *front
	// packages is the key of what is installed in the tree.
	packages        string
	bundler, server *child
	builds          int
	// tab may reach hosts. After each visit, rested says once whether it can make another.
	tab    *browser.Tab
	hosts  []string
	rested chan bool
}

func newStage(home, key string) (_ *stage, err error) {
	s := &stage{key: key, rested: make(chan bool, 1)}
	if s.folder, err = newFolder(home); err != nil {
		return nil, err
	}
	subfolder := func(name string) (root *os.Root) {
		if name = filepath.Join(s.path, name); err == nil {
			err = os.Mkdir(name, 0o700)
		}
		if err == nil {
			name, err = filepath.EvalSymlinks(name) // Node names files by their real paths.
		}
		if err == nil {
			root, err = os.OpenRoot(name)
		}
		return root
	}
	if s.tree, s.out = subfolder("tree"), subfolder("out"); err == nil {
		s.front, err = newFront()
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s, nil
}

func (s *stage) close() {
	s.working.Lock()
	defer s.working.Unlock()
	s.front.close()
	s.bundler.end()
	s.server.end()
	_ = errors.Join(s.tree.Close(), s.out.Close())
	s.remove()
}

// fill makes the tree hold the source's files, and beside them only installed packages.
func (s *stage) fill(source Source) error {
	// A server starts anew each time, so that nothing that it remembers can make a step pass.
	s.front.show(nil)
	s.server.end()
	s.server = nil
	from, err := os.OpenRoot(source.Root)
	if err != nil {
		return err
	}
	defer from.Close()
	wanted, size := map[string]fs.FileMode{}, int64(0)
	for _, name := range source.Names {
		info, err := from.Lstat(name)
		if err != nil || !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink || strings.Contains("/"+name, "/node_modules/") {
			continue // Deleted, or a submodule, or a package.
		}
		if wanted[name], size = info.Mode(), size+info.Size(); len(wanted) > maxFiles || size > maxBytes {
			return faulty("The project has more than %d files or %d MB, which is more than a preview copies.", maxFiles, maxBytes>>20)
		}
		for dir := path.Dir(name); !wanted[dir].IsDir(); dir = path.Dir(dir) {
			wanted[dir] = fs.ModeDir
		}
	}
	err = fs.WalkDir(s.tree.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if mode, kept := wanted[name]; err != nil || name == "." || kept && mode.Type() == entry.Type() {
			return err
		} else if entry.Name() != "node_modules" {
			s.changed(name)
			err = s.tree.RemoveAll(name)
		}
		if entry.IsDir() && err == nil {
			return fs.SkipDir
		}
		return err
	})
	for name, mode := range wanted {
		if err == nil && !mode.IsDir() {
			err = s.copy(from, name, mode)
		}
	}
	return err
}

func (s *stage) copy(from *os.Root, name string, mode fs.FileMode) error {
	read, write := (*os.Root).ReadFile, func(data []byte) error { return s.tree.WriteFile(name, data, mode.Perm()|0o600) }
	if mode.Type() == fs.ModeSymlink {
		write = func(target []byte) error { return s.tree.Symlink(string(target), name) }
		read = func(root *os.Root, name string) ([]byte, error) {
			target, err := root.Readlink(name)
			return []byte(target), err
		}
	}
	data, err := read(from, name)
	if err != nil {
		return err
	}
	if old, err := read(s.tree, name); err == nil && bytes.Equal(old, data) {
		return nil
	}
	s.changed(name)
	if err := errors.Join(s.tree.MkdirAll(path.Dir(name), 0o777), s.tree.RemoveAll(name)); err != nil {
		return err
	}
	return write(data)
}

// changed ends the bundler when a file changes that it may have loaded once and for all.
func (s *stage) changed(name string) {
	if base := path.Base(name); strings.Contains(base, "config") || base[0] == '.' || base == "package.json" {
		s.bundler.end()
	}
}
