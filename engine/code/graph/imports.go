package graph

import (
	"slices"

	"keel/engine/code/source"
)

// neighbours lists the files one import away, looking through groups.
func (g *Graph) neighbours(from id, edgesOf func(id) []edge, follow func(edge) bool) []id {
	var files []id
	seen := map[id]bool{from: true}
	for open := []id{from}; len(open) > 0; open = open[1:] {
		for _, e := range edgesOf(open[0]) {
			if n := e.node(); follow(e) && !seen[n] {
				if seen[n] = true; g.nodes[n].kind == group {
					open = append(open, n)
				} else {
					files = append(files, n)
				}
			}
		}
	}
	return files
}

func isImport(e edge) bool { return e.kind() == source.Imports }

func (g *Graph) outgoing(n id) []edge { return g.nodes[n].edges }

func (g *Graph) pathsOf(ids []id) []string {
	paths := make([]string, len(ids))
	for i, n := range ids {
		paths[i] = g.nodes[n].name
	}
	slices.Sort(paths)
	return paths
}

// Imports lists the files that a file imports, sorted.
func (g *Graph) Imports(path string) []string {
	i, n := g.find(path)
	if n == nil {
		return nil
	}
	return g.pathsOf(g.neighbours(i, g.outgoing, isImport))
}

// Importers lists the files that import a file, sorted.
func (g *Graph) Importers(path string) []string {
	i, n := g.find(path)
	if n == nil {
		return nil
	}
	return g.pathsOf(g.neighbours(i, g.incoming().of, isImport))
}

// Dependents lists the other files that import any of these, directly or not, sorted.
func (g *Graph) Dependents(paths ...string) []string {
	return g.pathsOf(g.dependents(paths, make([]bool, len(g.nodes))))
}

// DependentCounter returns a function that gives the length of [Graph.Dependents], at the cost of that list alone. It is for one goroutine.
func (g *Graph) DependentCounter() func(path string) int {
	seen := make([]bool, len(g.nodes))
	return func(path string) int { return len(g.dependents([]string{path}, seen)) }
}

// dependents leaves seen as it found it, all false.
func (g *Graph) dependents(paths []string, seen []bool) (found []id) {
	incoming := g.incoming()
	var met []id
	for _, path := range paths {
		if i, n := g.find(path); n != nil {
			met, seen[i] = append(met, i), true
		}
	}
	for i := 0; i < len(met); i++ {
		for _, e := range incoming.of(met[i]) {
			if n := e.node(); isImport(e) && !seen[n] {
				if met, seen[n] = append(met, n), true; g.nodes[n].kind != group {
					found = append(found, n)
				}
			}
		}
	}
	for _, n := range met {
		seen[n] = false
	}
	return found
}

// Covered says whether any test reaches a file.
func (g *Graph) Covered(path string) bool {
	i, n := g.find(path)
	return n != nil && g.reachable()[i]
}

// isCatchAll says whether a node is a glob over a whole project, which stands for ignorance, not for use.
func (g *Graph) isCatchAll(i id) bool {
	n := g.nodes[i]
	return n.isGlob() && isProject(fixedFolder(n.name[1:]), g.Has)
}

// reachFromTests marks what the tests may run. A file that they only read is not marked.
func (g *Graph) reachFromTests() []bool {
	reached := make([]bool, len(g.nodes))
	var open []id
	for i, n := range g.nodes {
		if n.role == source.Test {
			open, reached[i] = append(open, id(i)), true
		}
	}
	for ; len(open) > 0; open = open[1:] {
		for _, e := range g.nodes[open[0]].edges {
			if n := e.node(); e.kind() != source.Reads && !reached[n] && !g.isCatchAll(n) {
				open, reached[n] = append(open, n), true
			}
		}
	}
	return reached
}
