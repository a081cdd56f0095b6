package graph

import (
	"cmp"
	"fmt"
	"slices"

	"keel/engine/code/source"
)

// Selection is the tests that a change may break.
type Selection struct {
	Tests []Route `json:"tests"`
	// Total counts the repository's test files, selected or not.
	Total int `json:"total"`
	// All says that only the whole suite is safe, tests that keel does not recognise included.
	All bool `json:"all"`
	// Reason says why more than the importers of the change were selected.
	Reason string `json:"reason,omitempty"`
	// Uncovered lists the changed source files that no test reaches.
	Uncovered []string `json:"uncovered"`
}

// Route is how a change reaches a file.
type Route struct {
	Path string `json:"path"`
	// Via runs from Path to a changed file, and includes both.
	Via []string `json:"via"`
	// Omitted counts the files that a very long Via leaves out before its last.
	Omitted int `json:"omitted,omitempty"`
}

// Change compares two graphs, of which one was derived from the other.
type Change struct {
	Before, After *Graph
	// Paths lists the files that were added, edited or deleted.
	Paths []string
}

// Select finds the tests that reach a changed file in either graph, by edges of any kind.
// Where a changed file may be read in ways that no edge shows, it widens the search.
func (c Change) Select() Selection {
	w := c.newWalk()
	changed := w.begin(c.Paths)
	w.spread(isImport)
	w.includeRelinked()
	w.spread(func(e edge) bool { return e.kind() != source.Configures })
	direct := len(w.order)

	s := Selection{Tests: []Route{}, Uncovered: []string{}}
	w.spread(anyEdge)
	if test, ok := w.firstTestAfter(direct); ok {
		s.Reason = w.name(w.origin[test]) + " is part of the settings that tests run under"
	}
	tests := c.After.Tests()
	blind := blindSpots{walk: w, tests: tests, done: map[[2]string]bool{}}
	for _, n := range changed {
		s.Reason = cmp.Or(s.Reason, blind.widen(n))
		if path := w.name(n); c.After.Role(path) == source.Code && !c.After.Covered(path) {
			s.Uncovered = append(s.Uncovered, path)
		}
	}

	for _, test := range tests {
		if n := c.After.files.ids[test]; w.reached(n) {
			s.Tests = append(s.Tests, w.route(n))
		}
	}
	s.Total = len(tests)
	s.All = s.Reason != "" && len(s.Tests) == s.Total
	if i := slices.IndexFunc(c.Paths, func(path string) bool { return !isInert(path) }); s.Total == 0 && i >= 0 {
		s.All, s.Reason = true, fmt.Sprintf("%s changed, and keel recognises no test file in this repository", c.Paths[i])
	}
	return s
}

// Impacted lists the unchanged files that import a changed one in either graph, directly or not, sorted.
func (c Change) Impacted() []Route {
	w := c.newWalk()
	w.begin(c.Paths)
	w.spread(isImport)
	routes := []Route{}
	for _, n := range w.order {
		if w.next[n] != n && c.After.Has(w.name(n)) && w.isFile(n) {
			routes = append(routes, w.route(n))
		}
	}
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Compare(a.Path, b.Path) })
	return routes
}

func anyEdge(edge) bool { return true }

const unreached = ^id(0)

// walk goes from changed files to what depends on them, breadth first, so that routes are short.
type walk struct {
	Change
	// all is the graph that was derived last, which has a number for every node of both.
	all    *Graph
	graphs []*Graph
	// next is the step from a node towards the change, and for a starting point the node itself.
	next  []id
	order []id
	// origin is the changed file at the end of those steps, and length counts the files on the way.
	origin, length []uint32
	// rewritten marks changed files, and the groups and links that stand for them.
	rewritten []bool
}

func (c Change) newWalk() *walk {
	w := &walk{Change: c, all: c.After, graphs: slices.Compact([]*Graph{c.After, c.Before})}
	if len(c.Before.nodes) > len(c.After.nodes) {
		w.all = c.Before
	}
	w.next, w.rewritten = slices.Repeat([]id{unreached}, len(w.all.nodes)), make([]bool, len(w.all.nodes))
	w.origin, w.length = make([]id, len(w.all.nodes)), make([]uint32, len(w.all.nodes))
	return w
}

func (w *walk) name(n id) string  { return w.all.nodes[n].name }
func (w *walk) isFile(n id) bool  { return w.all.nodes[n].kind != group }
func (w *walk) reached(n id) bool { return w.next[n] != unreached }

func (w *walk) visit(n, next id) {
	if w.reached(n) {
		return
	}
	w.next[n], w.order, w.origin[n] = next, append(w.order, n), n
	if next != n {
		w.origin[n], w.length[n] = w.origin[next], w.length[next]
	}
	if w.isFile(n) {
		w.length[n]++
	}
}

func (w *walk) begin(paths []string) (changed []id) {
	for _, path := range paths {
		if n, ok := w.all.files.ids[path]; ok {
			w.visit(n, n)
			changed = append(changed, n)
		}
	}
	w.markRewritten(changed)
	return changed
}

func (w *walk) markRewritten(files []id) {
	for _, n := range files {
		w.rewritten[n] = true
	}
	for open := slices.Clone(files); len(open) > 0; open = open[1:] {
		for _, g := range w.graphs {
			for _, e := range g.incoming().of(open[0]) {
				if n := e.node(); !w.rewritten[n] && (g.nodes[n].kind == group || g.nodes[n].kind == Symlink) {
					open, w.rewritten[n] = append(open, n), true
				}
			}
		}
	}
}

// spread visits whatever depends on a visited node by an edge that follow accepts.
func (w *walk) spread(follow func(edge) bool) { w.spreadFrom(0, follow) }

func (w *walk) spreadFrom(first int, follow func(edge) bool) {
	for i := first; i < len(w.order); i++ {
		n := w.order[i]
		for _, g := range w.graphs {
			for _, e := range g.incoming().of(n) {
				if follow(e) && (e.kind() != source.Reads || w.rewritten[n]) {
					w.visit(e.node(), n)
				}
			}
		}
	}
}

// includeRelinked visits the files whose imports now lead elsewhere, though neither end changed,
// as when a manifest points an alias at another file.
func (w *walk) includeRelinked() {
	if len(w.order) == 0 {
		return
	}
	for n := range min(len(w.Before.nodes), len(w.After.nodes)) {
		before, after := w.Before.nodes[n], w.After.nodes[n]
		if before == after || w.reached(id(n)) {
			continue
		}
		// An edge that came or went with a changed file is followed as the kind that it is.
		steady := func(edges []edge) []edge {
			return slices.DeleteFunc(slices.Clone(edges), func(e edge) bool { return w.rewritten[e.node()] || !w.isFile(e.node()) && !isImport(e) })
		}
		if before.role != after.role || !slices.Equal(steady(before.edges), steady(after.edges)) {
			w.visit(id(n), w.likelyCause(id(n)))
		}
	}
}

// likelyCause picks the changed file to show for a relinked node: one that it asked about, or else a manifest.
func (w *walk) likelyCause(n id) id {
	cause := w.order[0]
	for _, changed := range w.order {
		if w.next[changed] != changed {
			break
		}
		if slices.Contains(w.all.nodes[n].probes, askFile.about(w.name(changed))) {
			return changed
		}
		if w.After.Role(w.name(changed)) == source.Config {
			cause = changed
		}
	}
	return cause
}

// firstTestAfter finds a test among the nodes that were visited after the first few.
func (w *walk) firstTestAfter(first int) (id, bool) {
	for _, n := range w.order[first:] {
		if int(n) < len(w.After.nodes) && w.After.nodes[n].role == source.Test {
			return n, true
		}
	}
	return 0, false
}

// route is bounded, or else the routes of a long chain would take quadratic space.
func (w *walk) route(from id) Route {
	const longest = 24
	length := int(w.length[from])
	route := Route{Path: w.name(from), Via: make([]string, 0, min(length, longest)), Omitted: max(length-longest, 0)}
	for n := from; len(route.Via) < cap(route.Via)-1; n = w.next[n] {
		if w.isFile(n) {
			route.Via = append(route.Via, w.name(n))
		}
	}
	route.Via = append(route.Via, w.name(w.origin[from]))
	return route
}
