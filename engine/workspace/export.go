package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Export copies files and folders of a commit into dir, under the same paths, and leaves out those that it lacks.
// A link to a file of the commit becomes a copy of that file; any other link is left out.
func (r *Repo) Export(ctx context.Context, commit string, paths []string, dir string) error {
	files, err := r.Files(ctx, commit)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, name := range paths {
		wanted[path.Clean(name)] = true
	}
	var entries strings.Builder
	for _, name := range files.names {
		if !within(name, wanted) || slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			continue
		}
		n, err := files.find(name)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrInvalid), err == nil && n.IsDir():
		case err != nil:
			return err
		case n.mode == 0o755:
			entries.WriteString("100755 " + n.id + "\t" + name + "\x00")
		default:
			entries.WriteString("100644 " + n.id + "\t" + name + "\x00")
		}
	}
	if entries.Len() == 0 {
		return nil
	}
	return r.gitIn(canonical(dir), r.CommonDir).withTemporaryIndex("", func(g git) error {
		if err := g.reading(entries.String()).run(ctx, "update-index", "-z", "--index-info"); err != nil {
			return err
		}
		return g.run(ctx, "checkout-index", "--all", "--force")
	})
}

// within reports whether name, or a folder above it, is in the set.
func within(name string, set map[string]bool) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if set[name] {
			return true
		}
	}
	return set["."]
}
