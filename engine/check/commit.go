package check

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
)

// commitFiles is a commit that reads each file once, since a read costs a process.
type commitFiles struct {
	*workspace.Files
	contents sync.Map
	// manifests reads every package.json at once, since a monorepo has hundreds and all are wanted.
	manifests sync.Once
}

func readCommit(ctx context.Context, repo *workspace.Repo, commit string) (*commitFiles, error) {
	files, err := repo.Files(ctx, commit)
	return &commitFiles{Files: files}, err
}

// Files is the content of a commit, for a caller that reads its manifests again and again.
func Files(ctx context.Context, repo *workspace.Repo, commit string) (suite.Tree, error) {
	return readCommit(ctx, repo, commit)
}

func (c *commitFiles) ReadFile(name string) ([]byte, error) {
	if isManifest(name) {
		c.manifests.Do(c.readManifests)
	}
	if data, ok := c.contents.Load(name); ok {
		return slices.Clone(data.([]byte)), nil
	}
	data, err := c.Files.ReadFile(name)
	if err == nil {
		c.contents.Store(name, slices.Clone(data))
	}
	return data, err
}

func isManifest(name string) bool { return path.Base(name) == "package.json" && !suite.IsAside(name) }

func (c *commitFiles) readManifests() {
	// After a failure each is read alone, and reports its own.
	all, _ := c.ReadAll(slices.DeleteFunc(slices.Clone(c.Names()), func(name string) bool { return !isManifest(name) }))
	for name, data := range all {
		c.contents.Store(name, data)
	}
}

// Snapshot is the checkout as it stands, less the installed packages that git was not told to ignore.
func Snapshot(ctx context.Context, repo *workspace.Repo) (policy.Commit, error) {
	head, _, err := repo.Head(ctx)
	if err != nil {
		return head, err
	}
	if err := submodulesAreClean(ctx, repo); err != nil {
		return head, err
	}
	all, err := repo.Snapshot(ctx)
	if err != nil || all == head {
		return all, err
	}
	files, err := repo.Changes(ctx, head.ID, all.ID)
	if err != nil {
		return all, err
	}
	var venvs, own []string
	for _, f := range files {
		if f.Status == workspace.Added && path.Base(f.Path) == "pyvenv.cfg" && f.Path != "pyvenv.cfg" {
			venvs = append(venvs, path.Dir(f.Path))
		}
	}
	installed := 0
	for _, f := range files {
		folders := strings.Split(f.Path, "/")
		if f.Status == workspace.Added && (slices.Contains(folders, "node_modules") || slices.Contains(folders, "__pycache__") ||
			slices.ContainsFunc(venvs, func(dir string) bool { return suite.Under(f.Path, dir) })) {
			installed++
		} else if own = append(own, f.Path); f.OldPath != "" {
			own = append(own, f.OldPath)
		}
	}
	if installed == 0 {
		return all, nil
	}
	return withFiles(ctx, repo, head, all, own)
}

// submodulesAreClean refuses edits that a snapshot would leave out, since it holds only each submodule's commit.
func submodulesAreClean(ctx context.Context, repo *workspace.Repo) error {
	if !suite.Has(os.DirFS(repo.Root), ".", ".gitmodules") {
		return nil
	}
	status, err := repo.Git(ctx, "--no-optional-locks", "status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=untracked")
	for record := range strings.SplitSeq(string(status), "\x00") {
		if fields := strings.SplitN(record, " ", 9); len(fields) == 9 && fields[0] == "1" && strings.Contains(fields[2], "M") {
			return fmt.Errorf("the submodule %s has uncommitted changes, which keel cannot test: commit them there, then ask again", fields[8])
		}
	}
	return err
}

// withFiles returns base with some files as they are in another commit.
func withFiles(ctx context.Context, repo *workspace.Repo, base, other policy.Commit, names []string) (policy.Commit, error) {
	var patch []byte
	for some := range slices.Chunk(names, 500) {
		part, err := repo.Git(ctx, append([]string{"--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", base.ID, other.ID, "--"}, some...)...)
		if err != nil {
			return policy.Commit{}, err
		}
		patch = append(patch, part...)
	}
	return repo.Apply(ctx, base.ID, patch)
}
