package code

import (
	"context"
	"errors"
	"strings"
	"sync"

	"keel/engine/code/graph"
	"keel/engine/workspace"
	"keel/policy"
)

type (
	// Selection is the answer of select_tests.
	Selection = graph.Selection
	// Route is a file, and the chain of dependencies by which a change reaches it.
	Route = graph.Route
)

// Change is a set of changed files, with the graphs before and after. It is safe for concurrent use.
type Change struct {
	// Files is sorted. A renamed file appears twice, as deleted and as added.
	Files         []ChangedFile
	Before, After *Graph

	compared graph.Change
	tests    func() Selection
}

// ChangedFile is one file of a change.
type ChangedFile struct {
	Path   string           `json:"path"`
	Status workspace.Status `json:"status"`
}

func newChange(before, after *Graph, paths []string) *Change {
	c := &Change{Files: []ChangedFile{}, Before: before, After: after}
	c.compared = graph.Change{Before: before.Graph, After: after.Graph}
	for _, path := range paths {
		file := ChangedFile{path, workspace.Modified}
		switch was, is := before.Has(path), after.Has(path); {
		case !was && !is:
			continue
		case !was:
			file.Status = workspace.Added
		case !is:
			file.Status = workspace.Deleted
		}
		c.Files, c.compared.Paths = append(c.Files, file), append(c.compared.Paths, path)
	}
	c.tests = sync.OnceValue(c.compared.Select)
	return c
}

// Tests selects the tests that the change may break. The caller must not change the lists.
func (c *Change) Tests() Selection { return c.tests() }

// BlastRadius lists the unchanged files that import a changed one, directly or not, sorted.
func (c *Change) BlastRadius() []string {
	paths := []string{}
	for _, route := range c.compared.Impacted() {
		paths = append(paths, route.Path)
	}
	return paths
}

// Uncommitted is the change from HEAD to the checkout as it stands, untracked files included.
func (ix *Index) Uncommitted(ctx context.Context) (*Change, error) {
	ix.statusMu.Lock()
	defer ix.statusMu.Unlock()
	now, err := ix.currentStatus(ctx)
	if err == nil && now.change == nil {
		now.change, err = ix.since(ctx, now.state, now.head)
	}
	if err != nil {
		return nil, err
	}
	return now.change, nil
}

// Since is the change from a commit to the checkout as it stands.
func (ix *Index) Since(ctx context.Context, base string) (*Change, error) {
	commit, err := ix.repo.Resolve(ctx, base)
	if err != nil {
		return nil, err
	}
	now, err := ix.state(ctx)
	if err != nil {
		return nil, err
	}
	return ix.since(ctx, now, commit.ID)
}

func (ix *Index) since(ctx context.Context, now state, base string) (*Change, error) {
	paths, err := ix.pathsFromCheckout(ctx, now, base)
	if err != nil {
		return nil, err
	}
	before, err := ix.rewound(ctx, now.graph, base, paths)
	if err != nil {
		return nil, err
	}
	return newChange(before, now.graph, paths), nil
}

// Between is the change from one commit to another. Neither needs to be checked out,
// though it is quickest when head is close to the checkout.
func (ix *Index) Between(ctx context.Context, base, head string) (*Change, error) {
	var commits [2]string
	for i, ref := range [...]string{base, head} {
		commit, err := ix.repo.Resolve(ctx, ref)
		if err != nil {
			return nil, err
		}
		commits[i] = commit.ID
	}
	now, err := ix.state(ctx)
	if err != nil {
		return nil, err
	}
	return ix.between(ctx, now, commits[0], commits[1])
}

func (ix *Index) between(ctx context.Context, now state, base, head string) (*Change, error) {
	paths, err := ix.pathsFromCheckout(ctx, now, head)
	if err != nil {
		return nil, err
	}
	after, err := ix.rewound(ctx, now.graph, head, paths)
	if err != nil {
		return nil, err
	}
	if paths, err = ix.pathsBetween(ctx, base, head); err != nil {
		return nil, err
	}
	before, err := ix.rewound(ctx, after, base, paths)
	if err != nil {
		return nil, err
	}
	return newChange(before, after, paths), nil
}

// Diff is the change that a unified diff would make, or the uncommitted change if diff is empty.
// As for a verdict, the diff applies to HEAD, or else to the checkout as it stands, whose edits then count too.
// The error for one that fits neither is [workspace.ErrDoesNotApply].
func (ix *Index) Diff(ctx context.Context, diff string) (*Change, error) {
	if diff == "" {
		return ix.Uncommitted(ctx)
	}
	now, err := ix.state(ctx)
	if err != nil {
		return nil, err
	}
	var applied policy.Commit
	if now.head != "" {
		applied, err = ix.repo.Apply(ctx, now.head, []byte(diff))
	}
	if now.head == "" || errors.Is(err, workspace.ErrDoesNotApply) && len(now.uncommitted) > 0 {
		if applied, err = ix.repo.Snapshot(ctx); err == nil {
			applied, err = ix.repo.Apply(ctx, applied.ID, []byte(diff))
		}
	}
	if err != nil {
		return nil, err
	}
	return ix.between(ctx, now, now.head, applied.ID)
}

// pathsFromCheckout lists the paths at which the checkout may differ from a commit, sorted.
func (ix *Index) pathsFromCheckout(ctx context.Context, now state, commit string) ([]string, error) {
	committed, err := ix.pathsBetween(ctx, now.head, commit)
	paths := sortedSet(committed, now.uncommitted)
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(path, "/") // Git marks an untracked repository so.
	}
	return sortedSet(paths), err
}

// pathsBetween lists the paths at which two commits differ, sorted. The first may be the empty commit.
func (ix *Index) pathsBetween(ctx context.Context, from, to string) ([]string, error) {
	if from == to {
		return nil, nil
	}
	args := []string{"diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", from, to}
	if from == "" {
		args = []string{"ls-tree", "-r", "-z", "--name-only", to}
	}
	out, err := ix.repo.Git(ctx, args...)
	return sortedSet(workspace.Records(out)), err
}
