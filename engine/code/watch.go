package code

import (
	"context"
	"maps"
	"slices"
	"time"

	"keel/engine/code/disk"
)

// touched collects what refreshes find, whoever asked for them. The index's lock guards it.
type touched struct {
	paths map[string]bool
	// doubted adds the paths that may have changed too soon after an earlier change for stat to show it.
	doubted bool
}

func (t *touched) add(found disk.Changes) {
	paths := slices.Values(found.Touched)
	if t.doubted {
		paths = maps.Keys(found.Types)
	}
	for path := range paths {
		t.paths[path] = true
	}
}

func (ix *Index) listen() *touched {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	t := &touched{paths: map[string]bool{}}
	ix.listeners = append(ix.listeners, t)
	return t
}

func (ix *Index) stopListening(t *touched) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.listeners = slices.DeleteFunc(ix.listeners, func(other *touched) bool { return other == t })
}

// take empties a listener, and returns its paths, sorted.
func (ix *Index) take(t *touched) []string {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	paths := slices.Sorted(maps.Keys(t.paths))
	t.paths = map[string]bool{}
	return paths
}

// Watch calls changed with no paths once it is listening, and then with the files that were written,
// added or deleted, each time that the checkout has been quiet for a while. It returns the
// first error, which may be that of changed or of ctx. Files that git ignores do not count.
func (ix *Index) Watch(ctx context.Context, quiet time.Duration, changed func(paths []string) error) error {
	if _, err := ix.Graph(ctx); err != nil {
		return err
	}
	listener := ix.listen()
	defer ix.stopListening(listener)
	if err := changed(nil); err != nil {
		return err
	}
	ticks := time.NewTicker(max(quiet, 10*time.Millisecond))
	defer ticks.Stop()
	var pending []string
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks.C:
		}
		if _, err := ix.Graph(ctx); err != nil {
			return err
		}
		fresh := ix.take(listener)
		if pending = sortedSet(pending, fresh); len(fresh) == 0 && len(pending) > 0 {
			if err := changed(pending); err != nil {
				return err
			}
			pending = nil
		}
	}
}

// sortedSet joins lists, without repeats. The result is never nil, so that JSON shows a list.
func sortedSet(lists ...[]string) []string {
	set := append([]string{}, slices.Concat(lists...)...)
	slices.Sort(set)
	return slices.Compact(set)
}
