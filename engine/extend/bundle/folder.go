package bundle

import (
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Read reads the named files and folders of dir. Inside a folder, it leaves out what is hidden, such as .git and .env.
func Read(dir string, names ...string) (Files, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	c := newCollector()
	visit := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		} else if skip := litter(name); skip && entry.IsDir() {
			return fs.SkipDir
		} else if skip || entry.IsDir() {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return c.add(name, info.Mode(), func() (io.ReadCloser, error) { return root.Open(name) })
	}
	for _, name := range names {
		if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, c.add(name, info.Mode(), nil)
		}
		if err := fs.WalkDir(root.FS(), name, visit); err != nil {
			return nil, err
		}
	}
	return c.files, nil
}

// Write puts the files into dir. Each appears whole or not at all, and no link leads one outside.
func (f Files) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, file := range f {
		temporary := path.Join(path.Dir(name), "."+rand.Text())
		if err := cmp.Or(root.MkdirAll(path.Dir(name), 0o777), root.WriteFile(temporary, file.Data, file.mode()), root.Rename(temporary, name)); err != nil {
			_ = root.Remove(temporary)
			return err
		}
	}
	return nil
}

// Place makes dir with the files in it, all at once. If another process is first, its copy stays.
func (f Files) Place(dir string) error {
	temporary := filepath.Join(filepath.Dir(dir), "."+rand.Text())
	defer os.RemoveAll(temporary)
	if err := f.Write(temporary); err != nil {
		return err
	}
	err := os.Rename(temporary, dir)
	if _, missing := os.Stat(dir); missing == nil {
		return nil
	}
	return err
}
