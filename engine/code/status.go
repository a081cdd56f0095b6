package code

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"keel/engine/workspace"
)

// state is a checkout at one moment.
type state struct {
	graph *Graph
	// head is empty in a repository with no commit.
	head        string
	uncommitted []string
}

// status is git's last word on what is uncommitted. While HEAD and git's index stay as
// they are, only the files that were touched since can differ from it.
type status struct {
	state
	staged  uint64
	touched *touched
	// change is the uncommitted change of this state, once it has been asked for.
	change *Change
}

// maxPathspecs is where naming paths to git stops being quicker than asking about all.
const maxPathspecs = 100

// currentStatus requires statusMu.
func (ix *Index) currentStatus(ctx context.Context) (*status, error) {
	last := ix.status
	ix.status = nil
	now := &status{}
	var together errgroup.Group
	together.Go(func() (err error) {
		now.head, err = ix.head(ctx)
		return err
	})
	if last == nil && ix.watching() {
		// One refresh ahead of git lets every later status be a small one.
		if _, err := ix.Graph(ctx); err != nil {
			return nil, errors.Join(err, together.Wait())
		}
	}
	if last == nil {
		// Git and the index do not wait for each other. Whatever the index finds touched is asked about again.
		last = &status{touched: ix.listen(true)}
		together.Go(func() (err error) {
			now.uncommitted, err = ix.repo.Uncommitted(ctx)
			return err
		})
	}
	together.Go(func() (err error) {
		now.graph, err = ix.Graph(ctx)
		return err
	})
	err := together.Wait()
	ix.mu.Lock()
	now.staged, now.touched = ix.checkout.Staged(), last.touched
	ix.mu.Unlock()
	if err == nil && last.graph != nil {
		err = ix.catchUp(ctx, last, now)
	}
	if err != nil {
		ix.stopListening(now.touched)
		return nil, err
	}
	ix.status = now
	return now, nil
}

func (ix *Index) watching() bool {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	return ix.options.Watch
}

func (ix *Index) catchUp(ctx context.Context, last, now *status) (err error) {
	ix.mu.Lock()
	blind := ix.checkout.HasSubmodules()
	ix.mu.Unlock()
	paths := ix.take(now.touched)
	switch {
	case blind || now.staged == 0 || now.staged != last.staged || now.head != last.head || len(paths) > maxPathspecs:
		now.uncommitted, err = ix.repo.Uncommitted(ctx)
	case len(paths) == 0 && now.graph.Graph != last.graph.Graph:
		now.uncommitted = last.uncommitted
	case len(paths) == 0:
		now.uncommitted, now.change = last.uncommitted, last.change
	default:
		var still []string
		still, err = ix.uncommittedAmong(ctx, paths)
		untouched := slices.DeleteFunc(slices.Clone(last.uncommitted), func(path string) bool {
			_, found := slices.BinarySearch(paths, path)
			return found
		})
		now.uncommitted = sortedSet(untouched, still)
	}
	return err
}

func (ix *Index) uncommittedAmong(ctx context.Context, paths []string) ([]string, error) {
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--"}
	out, err := ix.repo.Git(ctx, append(args, pathspecs(paths)...)...)
	entries := records(out)
	for i, entry := range entries {
		entries[i] = entry[len("XY "):]
	}
	return entries, err
}

func pathspecs(paths []string) []string {
	specs := make([]string, len(paths))
	for i, path := range paths {
		specs[i] = ":(literal)" + path
	}
	return specs
}

// records splits the output of a git command that was given -z.
func records(out []byte) []string {
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

func (ix *Index) head(ctx context.Context) (string, error) {
	head, _, err := ix.repo.Head(ctx)
	if errors.Is(err, workspace.ErrNoCommit) {
		return "", nil
	}
	return head.ID, err
}

func (ix *Index) state(ctx context.Context) (state, error) {
	ix.statusMu.Lock()
	defer ix.statusMu.Unlock()
	now, err := ix.currentStatus(ctx)
	if err != nil {
		return state{}, err
	}
	return now.state, nil
}
