package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

func (c configFile) register(o Options) (Status, error) {
	// The user's files come to hold secrets, and a project's are shared.
	mode := fs.FileMode(0o600)
	if o.ProjectDir != "" {
		mode = 0o666
	}
	return rewrite(c.path, mode, o.DryRun, func(text string) (string, Status, error) { return c.withKeel(text, o) })
}

// rewrite replaces a file's text in one step. The mode is for a new file.
func rewrite(path string, mode fs.FileMode, dryRun bool, change func(string) (string, Status, error)) (Status, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Failed, err
	}
	text, status, err := change(string(data))
	if err != nil || status == Unchanged {
		return status, err
	}
	target, err := writableTarget(path)
	if err != nil || dryRun {
		return status, err
	}
	folderMode := mode | mode>>2&0o111 // Whoever may read it may enter.
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return Failed, err
	}
	return status, renameio.WriteFile(target, []byte(text), mode, renameio.WithTempDir(filepath.Dir(target)))
}

// writableTarget follows links, since a rename over one would cut it, and heeds the mode that a rename ignores.
func writableTarget(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("it is a broken link (%w): repair or delete it", err)
	}
	info, err := os.Stat(target)
	if err == nil && info.Mode().Perm()&0o200 == 0 {
		err = fmt.Errorf("%s is read-only: make it writable, or add keel where that file is generated", target)
	}
	return target, err
}
