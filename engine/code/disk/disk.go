// Package disk follows the files of a checkout: the tracked ones, and the untracked ones
// that git does not ignore.
//
// [Checkout.Refresh] reports every path that may have changed since the last call, and never
// misses one. It goes by stat, and asks git only about names that it has not seen before.
package disk

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"keel/engine/code/graph"
	"keel/engine/code/parallel"
	"keel/engine/workspace"
)

// Checkout is what was last seen of a checkout. It is for one goroutine at a time.
type Checkout struct {
	repo    *workspace.Repo
	folders map[string]*folder
	rules   rules
	watcher *watcher
	// settled is false until a refresh has run to its end.
	settled bool
	found   Changes
}

// Changes is what a refresh found.
type Changes struct {
	// Types says what lies at each path that may have changed.
	Types map[string]graph.Type
	// Touched lists those whose stat differs. The others were merely too recent to trust.
	Touched []string
	// Work counts the files and folders that must be read again if the checkout is not saved.
	Work int
}

// Edits gives the changes as the graph takes them.
func (c Changes) Edits() []graph.Edit {
	edits := make([]graph.Edit, 0, len(c.Types))
	for _, path := range slices.Sorted(maps.Keys(c.Types)) {
		edits = append(edits, graph.Edit{Path: path, Type: c.Types[path]})
	}
	return edits
}

// New returns a checkout of which nothing has been seen.
func New(repo *workspace.Repo) *Checkout {
	return &Checkout{repo: repo, folders: map[string]*folder{".": {path: "."}}}
}

// Watch has later refreshes skip the folders in which nothing happened, where the system can vouch for that.
func (c *Checkout) Watch() {
	c.Close()
	c.watcher = newWatcher(c.repo.Root)
}

// Close ends the watch, if there is one.
func (c *Checkout) Close() {
	if c.watcher != nil {
		c.watcher.close()
		c.watcher = nil
	}
}

// Settled says whether the last refresh succeeded, so that the checkout may be saved.
func (c *Checkout) Settled() bool { return c.settled }

// HasSubmodules says whether there are folders in which a change goes unreported.
func (c *Checkout) HasSubmodules() bool {
	for _, f := range c.folders {
		if f.submodule {
			return true
		}
	}
	return false
}

// Refresh looks at the checkout again. After an error, the next call reports what this one found.
func (c *Checkout) Refresh(ctx context.Context) (Changes, error) {
	if c.found.Types == nil {
		c.found.Types = map[string]graph.Type{}
	}
	s, err := openSurvey(c.repo, c.watcher)
	if err != nil {
		return Changes{}, err
	}
	defer s.close()

	settled := c.settled
	c.settled = false
	if settled {
		if settled, err = c.rules.hold(ctx, s); err != nil {
			return Changes{}, err
		}
	}
	if settled {
		if err := c.walk(ctx, s, c.suspects()); err != nil {
			return Changes{}, err
		}
	}
	if !settled || s.rulesChanged {
		if c.rules, err = readRules(ctx, s); err != nil {
			return Changes{}, err
		}
		if len(c.found.Types) == 0 && len(c.folders) == 1 {
			c.found.Types = make(map[string]graph.Type, len(s.tracked))
		}
		if s.afresh = true; c.watcher != nil {
			c.watcher.drain() // The walk covers whatever it has heard.
		}
		if err := c.walk(ctx, s, []*folder{c.folders["."]}); err != nil {
			return Changes{}, err
		}
	}
	if c.watcher != nil && c.watcher.failed.Load() {
		c.Close()
	}
	found := c.found
	found.Work += bytes.Count(s.index, []byte{0}) / 20 // Git lists a file far faster than it is read.
	c.found, c.settled = Changes{}, true
	return found, nil
}

// suspects lists the folders in which something may have changed.
func (c *Checkout) suspects() []*folder {
	if c.watcher == nil {
		return slices.Collect(maps.Values(c.folders))
	}
	heard := c.watcher.drain()
	if heard.everything {
		return slices.Collect(maps.Values(c.folders))
	}
	suspects := map[*folder]bool{}
	for _, path := range heard.folders {
		suspects[c.folders[path]] = true
	}
	for _, path := range heard.trees {
		c.eachFolder(path, func(f *folder) { suspects[f] = true })
	}
	delete(suspects, nil)
	return slices.Collect(maps.Keys(suspects))
}

func (c *Checkout) eachFolder(path string, visit func(*folder)) {
	if f := c.folders[path]; f != nil {
		visit(f)
		for _, e := range f.entries {
			if e.kind == subfolder {
				c.eachFolder(f.child(e.name), visit)
			}
		}
	}
}

// walk looks at folders, then at the new ones in them, and so on. Each round asks git at most once.
func (c *Checkout) walk(ctx context.Context, s *survey, round []*folder) error {
	for len(round) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		seen := make([]*folder, len(round))
		parallel.For(len(round), func(_ *struct{}, i int) { seen[i] = s.look(round[i]) })
		seen = slices.DeleteFunc(seen, func(f *folder) bool { return f == nil })
		if err := s.classify(ctx, seen); err != nil {
			return err
		}
		// A parent goes first, since it may have lost the child.
		slices.SortFunc(seen, func(a, b *folder) int { return a.depth() - b.depth() })
		round = nil
		for _, f := range seen {
			if old := c.folders[f.path]; old != nil {
				round = append(round, c.replace(s, old, f)...)
			}
		}
		round = slices.DeleteFunc(round, func(f *folder) bool { return c.folders[f.path] != f })
	}
	return nil
}

// replace reports how a folder differs, and returns the subfolders to look at next.
func (c *Checkout) replace(s *survey, old, f *folder) (next []*folder) {
	c.folders[f.path] = f
	if old.stamp != f.stamp {
		c.found.Work++
	}
	if f.submodule && !old.submodule {
		c.report(f.path, graph.Submodule, true)
	} else if old.submodule && !f.submodule {
		c.report(f.path, graph.Absent, true)
	}
	for _, was := range old.entries {
		if now := f.entry(was.name); now.kind != was.kind {
			s.rulesChanged = s.rulesChanged || was.name == ignoreFile
			c.forget(old, was)
		}
	}
	for _, now := range f.entries {
		was := old.entry(now.name)
		path := func() string { return f.child(now.name) }
		switch {
		case now.kind == subfolder && was.kind != subfolder:
			added := &folder{path: path()}
			c.folders[added.path], next = added, append(next, added)
		case now.kind == subfolder && s.afresh:
			next = append(next, c.folders[path()])
		case now.hasStamp() && (was.kind != now.kind || !was.stamp.vouchesFor(now.stamp)):
			s.rulesChanged = s.rulesChanged || now.name == ignoreFile
			if now.isFile() {
				c.report(path(), now.graphType(), was.kind != now.kind || !was.stamp.equals(now.stamp))
			}
		}
	}
	return next
}

func (c *Checkout) forget(parent *folder, e entry) {
	path := parent.child(e.name)
	if e.isFile() {
		c.report(path, graph.Absent, true)
	}
	if f := c.folders[path]; e.kind == subfolder && f != nil {
		delete(c.folders, path)
		if f.submodule {
			c.report(path, graph.Absent, true)
		}
		for _, inner := range f.entries {
			c.forget(f, inner)
		}
	}
}

func (c *Checkout) report(path string, kind graph.Type, touched bool) {
	if c.found.Types[path] = kind; touched {
		c.found.Touched = append(c.found.Touched, path)
	}
	c.found.Work++
}
