package deps

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// toolCaches are folders of node_modules that hold output built from the user's own code.
var toolCaches = []string{".cache", ".vite", ".vite-temp", ".tmp"}

// copyModules copies a node_modules. Links would be quicker, but a write through
// one changes the user's files. Where the file system can, the copies share blocks.
func (t Tree) copyModules(ctx context.Context, from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	err = filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		target := to + name[len(from):]
		switch dir := filepath.Dir(name); {
		case entry.IsDir() && dir == from && slices.Contains(toolCaches, entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(target, 0o777)
		case entry.Type() == fs.ModeSymlink:
			return t.copyLink(name, target, from, to)
		case entry.Type().IsRegular() && filepath.Base(dir) == ".bin":
			return t.copyLauncher(name, target)
		case entry.Type().IsRegular():
			group.Go(func() error { return copyFile(name, target) })
		}
		return nil
	})
	return errors.Join(group.Wait(), err)
}

// copyLink points the link to a workspace package at the tree's own package.
func (t Tree) copyLink(name, target, from, to string) error {
	dest, err := os.Readlink(name)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(dest) {
		dest = filepath.Join(filepath.Dir(name), dest)
	}
	own, moved := t.inTree(dest)
	if rel, err := filepath.Rel(from, dest); err == nil && filepath.IsLocal(rel) {
		own, moved = filepath.Join(to, rel), true
	}
	if moved {
		if own, err = filepath.Rel(filepath.Dir(target), own); err != nil {
			return err
		}
	}
	return os.Symlink(own, target)
}

// copyLauncher rewrites the absolute paths in the scripts that pnpm puts in .bin.
func (t Tree) copyLauncher(name, target string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(data, []byte("#!")) {
		data = bytes.ReplaceAll(data, []byte(t.Repo.Root+"/"), []byte(t.Path+"/"))
	}
	return os.WriteFile(target, data, 0o777)
}

func copyFile(from, to string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm()|0o200)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}
