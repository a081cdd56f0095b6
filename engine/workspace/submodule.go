package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"keel/config/safefs"
)

// submodules lists the links in the index, of a tree that declares any.
func (g git) submodules(ctx context.Context) ([]indexEntry, error) {
	if !exists(filepath.Join(g.dir, ".gitmodules")) {
		return nil, nil
	}
	return g.links(ctx)
}

func (g git) links(ctx context.Context) ([]indexEntry, error) {
	lines, err := g.records(ctx, "ls-files", "-z", "--stage")
	var links []indexEntry
	for _, line := range lines {
		if strings.HasPrefix(line, gitlinkMode) {
			links = append(links, parseIndexEntry(line))
		}
	}
	return links, err
}

func (g git) declaresSubmodule(ctx context.Context, path string) bool {
	return g.run(ctx, "config", "--file", ".gitmodules", "--fixed-value", "--get-regexp", `^submodule\..*\.path$`, path) == nil
}

// holds reports whether folder is the top of a repository that has the commit.
func (r *Repo) holds(ctx context.Context, folder, commit string) bool {
	return exists(filepath.Join(folder, ".git")) && newGit(folder, r.Env).run(ctx, "cat-file", "-e", commit) == nil
}

// fillSubmodules checks out the submodules of g's tree from the user's copies under source.
// One whose commit the user does not have is left empty, as in a fresh clone.
// `git submodule update` would go to the network, and write to the user's configuration.
func (r *Repo) fillSubmodules(ctx context.Context, g git, source string) error {
	links, err := g.submodules(ctx)
	if err != nil {
		return err
	}
	for _, link := range links {
		from, to := filepath.Join(source, link.path), filepath.Join(g.dir, link.path)
		if err := safefs.RemoveAll(to); err != nil {
			return err
		}
		if err := os.MkdirAll(to, 0o777); err != nil {
			return err
		}
		if !r.holds(ctx, from, link.id) {
			continue
		}
		sub := newGit(to, r.Env)
		if err := sub.run(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--template=", from, to); err != nil {
			return err
		}
		if err := sub.run(ctx, "checkout", "--quiet", "--detach", link.id); err != nil {
			return err
		}
		if err := r.fillSubmodules(ctx, sub, from); err != nil {
			return err
		}
	}
	return nil
}

// unsavedInSubmodules adds the work inside submodules, which no commit of the outer repository can hold.
func (r *Repo) unsavedInSubmodules(ctx context.Context, g git, prefix string, unsaved *Unsaved) error {
	if err := g.vetSubmodules(ctx); err != nil {
		return err
	}
	links, err := g.submodules(ctx)
	if err != nil {
		return err
	}
	for _, link := range links {
		path, sub := filepath.Join(prefix, link.path), newGit(filepath.Join(g.dir, link.path), r.Env)
		if !exists(filepath.Join(sub.dir, ".git")) {
			if !vacant(sub.dir) {
				unsaved.Files = append(unsaved.Files, path)
			}
			continue
		}
		files, err := sub.uncommitted(ctx)
		if err != nil {
			return err
		}
		for _, file := range files {
			if !leftOut(file, nil) {
				unsaved.Files = append(unsaved.Files, filepath.Join(path, file))
			}
		}
		commits, err := sub.log(ctx, "--all", "--not", "--remotes", "--tags", "--alternate-refs")
		if err != nil {
			return err
		}
		for _, commit := range commits {
			if id, _, _ := strings.Cut(commit, " "); !r.holds(ctx, filepath.Join(r.Root, path), id) {
				unsaved.Commits = append(unsaved.Commits, commit+" (in "+path+")")
			}
		}
		if err := r.unsavedInSubmodules(ctx, sub, path, unsaved); err != nil {
			return err
		}
	}
	return nil
}
