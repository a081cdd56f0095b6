package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"keel/turn/process"
)

// largestFile bounds what the file tools take into memory.
const largestFile = 16 << 20

// local returns where in the working folder a path leads, after any links. The
// folder's [os.Root] holds the same line against a link that changes meanwhile.
func (t *Turn) local(path string) (string, error) {
	outside := fmt.Errorf("%q is not a file inside the project: give a path from its root", path)
	top, err := filepath.EvalSymlinks(t.Dir)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(path, "\\\x00\r\n") || strings.HasPrefix(path, "~/") || strings.HasSuffix(path, "/") {
		return "", outside
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(top, path)
	}
	existing, rest := filepath.Clean(path), ""
	for _, err := os.Lstat(existing); err != nil && existing != "/"; _, err = os.Lstat(existing) {
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
	}
	if existing, err = filepath.EvalSymlinks(existing); err != nil {
		return "", outside
	}
	name, err := filepath.Rel(top, filepath.Join(existing, rest))
	if err != nil || name == "." || !filepath.IsLocal(name) {
		return "", outside
	}
	if slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
		return "", fmt.Errorf("%q is git's own: keel does the committing", name)
	}
	return name, nil
}

// text reads a file of the working folder, or an attachment.
func (t *Turn) text(path string) (string, error) {
	open := os.OpenFile
	if !slices.Contains(t.Attachments, path) {
		name, err := t.local(path)
		if err != nil {
			return "", err
		}
		path, open = name, t.root.OpenFile
	}
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // A named pipe would never open.
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file: use list_files for a folder", path)
	} else if info.Size() > largestFile {
		return "", fmt.Errorf("%s is larger than 16 MB", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, largestFile))
	if bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("%s is binary, or text in UTF-16", path)
	}
	return string(content), err
}

// File is a whole file, as the model writes it.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// store writes all the files, whose paths are local, or none of them.
func (t *Turn) store(files ...File) (err error) {
	var drafts []string
	defer func() {
		for _, draft := range drafts {
			_ = t.root.Remove(draft) // It is gone unless something failed.
		}
	}()
	for _, file := range files {
		mode := fs.FileMode(0o644)
		if info, err := t.root.Lstat(file.Path); err == nil && info.Mode().IsRegular() {
			mode = info.Mode().Perm()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s cannot be a file", file.Path)
		}
		draft := filepath.Join(filepath.Dir(file.Path), ".keel-"+rand.Text())
		drafts = append(drafts, draft)
		if err := errors.Join(t.root.MkdirAll(filepath.Dir(draft), 0o755), t.root.WriteFile(draft, []byte(file.Content), mode)); err != nil {
			return err
		}
	}
	for i, file := range files {
		err = errors.Join(err, t.root.Rename(drafts[i], file.Path))
	}
	return err
}

// paths lists the files that git does not ignore, or all of them where there is no repository.
func (t *Turn) paths(ctx context.Context) (paths []string, err error) {
	var listed strings.Builder
	exit, err := t.Host.Run(ctx, process.Spec{
		Path: "git", Args: []string{"-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"}, Stdout: &listed, Timeout: time.Minute,
	})
	if err == nil && exit.Code == 0 {
		paths = slices.DeleteFunc(strings.Split(listed.String(), "\x00"), func(path string) bool {
			_, gone := t.root.Lstat(path)
			return gone != nil
		})
		slices.Sort(paths)
		return slices.Compact(paths), nil
	}
	err = fs.WalkDir(t.root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		} else if err == nil && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return ctx.Err()
	})
	return paths, err
}
