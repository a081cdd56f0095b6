package app

import (
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/tools/txtar"

	"keel/engine/workspace"
)

//go:embed template.txtar
var template []byte

// Vacant reports whether dir is missing, or holds nothing but what a file manager or a bare `git init` leaves.
func Vacant(ctx context.Context, dir string, env []string) bool {
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) == 0 {
		return err == nil || errors.Is(err, fs.ErrNotExist)
	}
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.Name() != ".git" {
			return entry.Name() != ".DS_Store"
		}
		repo, err := workspace.Open(ctx, dir, env)
		if err == nil {
			_, _, err = repo.Head(ctx)
		}
		return !errors.Is(err, workspace.ErrNoCommit)
	})
}

// Create makes a repository of the template in a folder that is [Vacant]. It replaces no file.
func Create(ctx context.Context, dir string, env []string) error {
	archive := txtar.Parse(template)
	files, err := txtar.FS(archive)
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		return err
	}
	var names []string
	for _, file := range archive.Files {
		names = append(names, file.Name)
	}
	if err = workspace.Init(context.WithoutCancel(ctx), dir, env, names, "Start from the Vite and React template"); err != nil {
		for _, name := range append(names, "src") {
			_ = os.Remove(filepath.Join(dir, name)) // Left there, they would make the next try refuse the folder.
		}
	}
	return err
}
