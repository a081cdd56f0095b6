package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"keel/engine/workspace"
)

// survey is one look at the checkout.
type survey struct {
	repo    *workspace.Repo
	watcher *watcher
	// root shortens every path that the kernel has to walk.
	root    int
	started time.Time
	// afresh reads every folder, and trusts no earlier word on what git ignores.
	afresh       bool
	rulesChanged bool
	// index is the output of ls-files, and tracked its files and their folders. Both are read on demand.
	index   []byte
	tracked map[string]bool
}

func openSurvey(repo *workspace.Repo, w *watcher) (*survey, error) {
	root, err := unix.Open(repo.Root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the checkout %s: %w", repo.Root, err)
	}
	return &survey{repo: repo, watcher: w, root: root, started: time.Now()}, nil
}

func (s *survey) close() { _ = unix.Close(s.root) }

// stampOf takes a path relative to the root, or an absolute one.
func (s *survey) stampOf(path string, flags int) (result stamp, hardLinked bool) {
	return s.stampAt(s.root, path, flags)
}

func (s *survey) stampAt(dir int, path string, flags int) (result stamp, hardLinked bool) {
	var st unix.Stat_t
	err := unix.Fstatat(dir, path, &st, flags)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(dir, path, &st, flags)
	}
	if err != nil {
		return 0, false
	}
	return newStamp(&st, s.started), st.Nlink > 1 && st.Mode&unix.S_IFMT == unix.S_IFREG
}

// look returns a folder as it is now, or nil if nothing in it has changed.
func (s *survey) look(old *folder) *folder {
	if s.watcher != nil {
		s.watcher.add(old.path) // This comes first, so that no change falls between the look and the watch.
	}
	f, dir, path := old, s.root, old.child
	if now, _ := s.stampOf(old.path, unix.AT_SYMLINK_NOFOLLOW); s.afresh || !old.stamp.vouchesFor(now) {
		f = &folder{path: old.path, stamp: now}
		fd, err := unix.Openat(s.root, f.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil { // A folder that cannot be read is empty, as it is to git.
			f.stamp |= racy
			return f
		}
		opened := os.NewFile(uintptr(fd), s.repo.Root+"/"+f.path)
		defer opened.Close()
		s.list(opened, f, old)
		// From the open folder, the kernel has one name to look up.
		dir, path = fd, func(name string) string { return name }
	}
	for i := range f.entries {
		e := f.entries[i]
		if !e.hasStamp() {
			continue
		}
		now, hardLinked := s.stampAt(dir, path(e.name), unix.AT_SYMLINK_NOFOLLOW)
		if hardLinked && s.watcher != nil {
			s.watcher.distrust(f.path)
		}
		if f == old && !e.stamp.vouchesFor(now) {
			f = &folder{path: old.path, stamp: old.stamp, entries: slices.Clone(old.entries)}
		}
		if f != old {
			f.entries[i].stamp = now
		}
	}
	if f == old {
		return nil
	}
	return f
}

// list reads a folder's entries.
func (s *survey) list(dir *os.File, f, old *folder) {
	found, err := dir.ReadDir(-1)
	if err != nil {
		f.stamp |= racy
	}
	f.entries = make([]entry, 0, len(found))
	for _, d := range found {
		e := entry{name: d.Name(), kind: kindOf(d.Type())}
		if e.name == ".git" {
			f.submodule = f.path != "."
			continue
		}
		was := old.entry(e.name)
		e.undecided = s.afresh || was.kind == missing || was.isFolder() != e.isFolder()
		if !e.undecided && was.kind >= ignoredFile {
			e.kind = was.kind
		}
		if e.kind != missing {
			f.entries = append(f.entries, e)
		}
	}
	slices.SortFunc(f.entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
}

func kindOf(mode fs.FileMode) kind {
	switch {
	case mode.IsRegular():
		return regular
	case mode.IsDir():
		return subfolder
	case mode == fs.ModeSymlink:
		return symlink
	}
	return missing
}
