package code

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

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
	last, now := ix.status, &status{}
	ix.status = nil
	if last == nil {
		last = ix.earlierStatus()
	}
	now.touched = last.touched

	// Git is asked after the refresh, so whatever changes later is found touched by the next one.
	var together errgroup.Group
	together.Go(func() (err error) {
		now.head, err = ix.head(ctx)
		return err
	})
	together.Go(func() (err error) {
		now.graph, err = ix.Graph(ctx)
		return err
	})
	err := together.Wait()
	if err == nil {
		err = ix.catchUp(ctx, last, now)
	}
	if err != nil {
		ix.stopListening(now.touched)
		return nil, err
	}
	ix.status = now
	return now, nil
}

// earlierStatus gives the status that another process left, if it goes with the cache, and else one that vouches for nothing.
func (ix *Index) earlierStatus() *status {
	earlier, cached := ix.loadStatus()
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.loadOnce()
	listener := &touched{paths: map[string]bool{}, doubted: true}
	ix.listeners = append(ix.listeners, listener)
	if earlier == nil || cached == 0 || cached != ix.cached {
		return &status{touched: listener}
	}
	// A file that came and went since the cache was written leaves no trace in it.
	maps.Copy(listener.paths, ix.sinceCached.paths)
	for _, path := range earlier.uncommitted {
		listener.paths[path] = true
	}
	earlier.touched = listener
	return earlier
}

func (ix *Index) catchUp(ctx context.Context, last, now *status) (err error) {
	ix.mu.Lock()
	now.staged = ix.checkout.Staged()
	blind, cached := ix.checkout.HasSubmodules(), ix.cached
	ix.mu.Unlock()
	paths := ix.take(now.touched)
	switch {
	case blind || now.staged == 0 || now.staged != last.staged || now.head != last.head || len(paths) > maxPathspecs:
		if now.uncommitted, err = ix.repo.Uncommitted(ctx); err == nil && cached != 0 {
			ix.saveStatus(cached, now)
		}
	case len(paths) == 0:
		if now.uncommitted = last.uncommitted; last.graph != nil && now.graph.Graph == last.graph.Graph {
			now.change = last.change
		}
	case ix.stillEdited(ctx, last, now.graph, paths):
		now.uncommitted = last.uncommitted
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

// stillEdited proves that files which differed from HEAD still do, without git's index, whose reading grows with the repository.
func (ix *Index) stillEdited(ctx context.Context, last *status, g *Graph, paths []string) bool {
	head := ix.lastRead.Load()
	if head == nil || head.commit != last.head {
		return false
	}
	for _, path := range paths {
		// Whether git converts the line ends of a file that was committed with CRLF depends on the index.
		content, known := head.contents[head.blobs[path].id]
		if !known || bytes.IndexByte(content, '\r') >= 0 || !g.Has(path) || g.IsLink(path) || !slices.Contains(last.uncommitted, path) {
			return false
		}
	}
	out, err := ix.repo.Git(ctx, append([]string{"hash-object", "--"}, paths...)...)
	return err == nil && !slices.ContainsFunc(paths, func(path string) bool { return bytes.Contains(out, []byte(head.blobs[path].id)) })
}

func (ix *Index) uncommittedAmong(ctx context.Context, paths []string) ([]string, error) {
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--"}
	out, err := ix.repo.Git(ctx, append(args, pathspecs(paths)...)...)
	entries := workspace.Records(out)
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
