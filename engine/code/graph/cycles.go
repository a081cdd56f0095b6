package graph

import (
	"cmp"
	"slices"

	"keel/engine/code/source"
)

// Cycle is a set of files that all import each other, directly or not.
type Cycle struct {
	Files []string `json:"files"`
	// Example is a shortest loop through the first file, which it starts and ends with.
	Example []string `json:"example"`
}

// Cycles lists the import cycles that exist at run time, the largest first.
func (g *Graph) Cycles() []Cycle {
	var cycles []Cycle
	for _, component := range g.components() {
		members := map[id]bool{}
		var files []id
		for _, n := range component {
			if members[n] = true; g.nodes[n].kind != group {
				files = append(files, n)
			}
		}
		if len(files) < 2 {
			continue
		}
		paths := g.pathsOf(files)
		// The files of a Go package see each other through its group, which is no cycle.
		if g.hasDirectImport(files, members) || slices.ContainsFunc(paths, func(p string) bool { return source.Dir(p) != source.Dir(paths[0]) }) {
			cycles = append(cycles, Cycle{paths, g.shortestLoop(g.files.ids[paths[0]], members)})
		}
	}
	slices.SortFunc(cycles, func(a, b Cycle) int {
		return cmp.Or(len(b.Files)-len(a.Files), cmp.Compare(a.Files[0], b.Files[0]))
	})
	return cycles
}

func isLoaded(e edge) bool { return isImport(e) && !e.typeOnly() }

func (g *Graph) hasDirectImport(files []id, members map[id]bool) bool {
	return slices.ContainsFunc(files, func(n id) bool {
		return slices.ContainsFunc(g.nodes[n].edges, func(e edge) bool {
			return isLoaded(e) && members[e.node()] && g.nodes[e.node()].kind != group
		})
	})
}

// components finds the strongly connected components by Kosaraju's two walks.
func (g *Graph) components() [][]id {
	type step struct {
		node id
		next int
	}
	seen := make([]bool, len(g.nodes))
	walk := func(start id, edgesOf func(id) []edge, finished []id) []id {
		if seen[start] {
			return finished
		}
		seen[start] = true
		for stack := []step{{node: start}}; len(stack) > 0; {
			top := &stack[len(stack)-1]
			edges := edgesOf(top.node)
			if top.next == len(edges) {
				finished, stack = append(finished, top.node), stack[:len(stack)-1]
				continue
			}
			e := edges[top.next]
			if top.next++; isLoaded(e) && !seen[e.node()] {
				seen[e.node()], stack = true, append(stack, step{node: e.node()})
			}
		}
		return finished
	}

	var order []id
	for n := range g.nodes {
		order = walk(id(n), g.outgoing, order)
	}
	clear(seen)
	var components [][]id
	for _, n := range slices.Backward(order) {
		if component := walk(n, g.incoming().of, nil); len(component) > 1 {
			components = append(components, component)
		}
	}
	return components
}

func (g *Graph) shortestLoop(start id, members map[id]bool) []string {
	inside := func(e edge) bool { return isLoaded(e) && members[e.node()] }
	next := map[id]id{}
	for open := []id{start}; len(open) > 0; open = open[1:] {
		for _, importer := range g.neighbours(open[0], g.incoming().of, inside) {
			if importer == start {
				loop := []string{g.nodes[start].name}
				for n := open[0]; n != start; n = next[n] {
					loop = append(loop, g.nodes[n].name)
				}
				return append(loop, loop[0])
			}
			if _, seen := next[importer]; !seen {
				next[importer], open = open[0], append(open, importer)
			}
		}
	}
	return nil
}
