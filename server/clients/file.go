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
	data, err := os.ReadFile(c.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Failed, err
	}
	text, status, err := c.withKeel(string(data), o)
	if err != nil || status == Unchanged {
		return status, err
	}
	target, err := writableTarget(c.path)
	if err != nil || o.DryRun {
		return status, err
	}
	// The user's files come to hold secrets, and a project's are shared.
	fileMode, folderMode := fs.FileMode(0o600), fs.FileMode(0o700)
	if o.ProjectDir != "" {
		fileMode, folderMode = 0o666, 0o777
	}
	if err := os.MkdirAll(filepath.Dir(target), folderMode); err != nil {
		return Failed, err
	}
	return status, renameio.WriteFile(target, []byte(text), fileMode, renameio.WithTempDir(filepath.Dir(target)))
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
