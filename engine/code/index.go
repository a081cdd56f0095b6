// Package code answers what depends on a file, and which tests a change needs.
//
// An [Index] keeps the import graph of one checkout, and brings it up to date for
// every question, so no answer is stale. A [Change] compares the graphs before and after
// an edit. Where the graph cannot see, it selects more tests, up to all.
//
// Running those tests is for package check. The languages live in sub-packages, behind
// the contract in package source.
package code

import (
	"context"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"keel/engine/code/disk"
	"keel/engine/code/graph"
	"keel/engine/workspace"
)

// Options says how an index is kept.
type Options struct {
	// CacheDir keeps indexes between processes, for any number of repositories. Empty means no cache.
	CacheDir string
	// Watch suits a process that will ask many times. It saves the stat calls where the system allows.
	Watch bool
}

// Index is the graph of one checkout. It is safe for concurrent use, and so is its cache across processes.
type Index struct {
	repo    *workspace.Repo
	options Options

	mu       sync.Mutex
	checkout *disk.Checkout
	graph    *graph.Graph
	// refreshed says that a question has been answered. After the first, a server saves only when it closes.
	refreshed bool
	// borrowed says that the graph came from another worktree, so it may hold files that this one lacks.
	borrowed bool
	// unsaved is the work that the cache would spare the next process, in files.
	unsaved int
	// cached is the seal of the cache that was last loaded or saved, and sinceCached what has been touched since.
	cached      uint64
	sinceCached *touched
	// listeners collect the paths that refreshes find touched.
	listeners []*touched

	statusMu sync.Mutex
	status   *status
	// lastRead spares git the same question at each edit of the same files.
	lastRead atomic.Pointer[excerpt]
}

// Open returns the index of a checkout. The first question builds or loads it.
func Open(repo *workspace.Repo, options Options) *Index {
	return &Index{repo: repo, options: options}
}

// Close ends the watch and saves the cache. The index still answers afterwards.
func (ix *Index) Close() {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if ix.options.Watch = false; ix.checkout != nil {
		ix.checkout.Close()
		ix.saveIfWorthwhile()
	}
}

func (ix *Index) loadOnce() {
	if ix.checkout == nil {
		if ix.load(); ix.options.Watch {
			ix.checkout.Watch()
		}
	}
}

// Graph returns the graph of the checkout as it stands.
func (ix *Index) Graph(ctx context.Context) (*Graph, error) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.loadOnce()
	cold := len(ix.graph.Files()) == 0
	if cold {
		defer collectLess()()
	}
	found, err := ix.checkout.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if ix.borrowed {
		for _, path := range ix.graph.Files() {
			if _, here := found.Types[path]; !here {
				found.Types[path] = graph.Absent
			}
		}
		ix.borrowed = false
	}
	read, started := disk.Reader(ix.repo.Root), time.Now()
	ix.graph = ix.graph.Update(found.Edits(), read)
	if ix.sinceCached != nil {
		ix.sinceCached.add(found)
	}
	for _, listener := range ix.listeners {
		listener.add(found)
	}
	const timePerFile = 200 * time.Microsecond
	if ix.unsaved += found.Work + int(time.Since(started)/timePerFile); cold && ix.options.Watch && len(found.Types) > manyFiles {
		time.AfterFunc(afterTheAnswer, ix.tidy)
	} else if !ix.refreshed || !ix.options.Watch {
		ix.saveIfWorthwhile()
	}
	ix.refreshed = true
	return &Graph{Graph: ix.graph, root: ix.repo.Root, read: read}, nil
}

// A server puts off the upkeep of a cold scan of many files until it has answered.
const (
	manyFiles      = 2000
	afterTheAnswer = 200 * time.Millisecond
)

// tidy saves the cache, unless Close has, and gives back the memory that the scan took.
func (ix *Index) tidy() {
	ix.mu.Lock()
	ix.saveIfWorthwhile()
	ix.mu.Unlock()
	debug.FreeOSMemory()
}

// Indexes keeps the indexes of the checkouts that a process has asked about most recently.
type Indexes struct {
	options Options
	mu      sync.Mutex
	recent  []*Index
	// linked is the last workspace, whose crossings hold while its graphs do.
	linked atomic.Pointer[Workspace]
}

// NewIndexes returns an empty set.
func NewIndexes(options Options) *Indexes { return &Indexes{options: options} }

// For returns the index of a checkout.
func (s *Indexes) For(repo *workspace.Repo) *Index {
	const kept = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	ix := Open(repo, s.options)
	if i := slices.IndexFunc(s.recent, func(ix *Index) bool { return ix.repo.Root == repo.Root && ix.repo.GitDir == repo.GitDir }); i >= 0 {
		ix = s.recent[i]
		s.recent = slices.Delete(s.recent, i, i+1)
	}
	if s.recent = append(s.recent, ix); len(s.recent) > kept {
		s.recent[0].Close()
		s.recent = slices.Delete(s.recent, 0, 1)
	}
	return ix
}

// Close closes every index.
func (s *Indexes) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ix := range s.recent {
		ix.Close()
	}
	s.recent = nil
}
