package graph

import (
	"fmt"
	"path"
	"slices"

	"keel/engine/code/source"
)

// blindSpots widens a walk for the changed files that code may read without naming them.
type blindSpots struct {
	*walk
	tests []string
	// These hold the projects that have been widened already, in each way.
	withReaders, withIncluders, whole []string
}

// widen takes one changed file. If it selects a whole project, it says why.
func (b *blindSpots) widen(changed id) (reason string) {
	file, g := b.name(changed), b.After
	if !g.Has(file) {
		g = b.Before
	}
	_, n := g.find(file)
	if n == nil || n.role == source.Test || isInert(file) {
		return ""
	}
	// Source among the tests that none of them loads is their input.
	if n.role == source.Code && !source.InFixtureFolder(file) && (!source.InTestFolder(file) || g.Covered(file)) {
		return ""
	}
	project := b.testedProject(g, file)
	first := len(b.order)
	defer func() { b.spreadFrom(first, anyEdge) }()

	switch {
	case n.kind == Submodule:
		reason = "keel cannot see into the submodule " + file
	case n.role == source.Data && source.Dir(file) == project:
		reason = file + " lies beside the project's manifest, where tools look for settings"
	case !g.isNamed(changed, project):
		reason = fmt.Sprintf("no code that the tests reach names %s, so any of it may read the file", file)
	case n.role != source.Config && !slices.Contains(b.withReaders, project):
		b.withReaders = append(b.withReaders, project)
		b.visitProject(project, changed, func(n *node) bool { return n.readsFiles })
	}
	if kind := project + path.Ext(file); reason == "" && n.role == source.Data && canInclude(file) && !slices.Contains(b.withIncluders, kind) {
		b.withIncluders, first = append(b.withIncluders, kind), 0
		b.markRewritten(b.visitProject(project, changed, func(n *node) bool {
			return n.kind == Regular && n.role == source.Data && path.Ext(n.name) == path.Ext(file)
		}))
	}
	if reason != "" && !slices.Contains(b.whole, project) {
		b.whole = append(b.whole, project)
		b.visitProject(project, changed, func(n *node) bool { return n.role == source.Test })
		b.visitProject(project, changed, func(n *node) bool { return n.role == source.Code })
	}
	return reason
}

func (b *blindSpots) visitProject(project string, cause id, accept func(*node) bool) (visited []id) {
	for i, n := range b.After.nodes {
		if accept(n) && within(project, n.name) {
			b.visit(id(i), cause)
			visited = append(visited, id(i))
		}
	}
	return visited
}

// testedProject is the nearest project above a file that has tests, and is not itself a test's input.
func (b *blindSpots) testedProject(g *Graph, file string) string {
	for {
		project := g.project(file)
		i, _ := slices.BinarySearch(b.tests, project+"/")
		tested := i < len(b.tests) && within(project, b.tests[i])
		if project == "." || tested && !source.InFixtureFolder(project+"/") {
			return project
		}
		file = project
	}
}

// isNamed says whether a file's use is known: code imports it, or code that the
// tests reach names it, or a folder of it within its project.
func (g *Graph) isNamed(file id, project string) bool {
	seen := map[id]bool{}
	for open := []id{file}; len(open) > 0; open = open[1:] {
		for _, e := range g.incoming().of(open[0]) {
			i, n := e.node(), g.nodes[e.node()]
			switch {
			case n.kind != group:
				if g.reachable()[i] || isImport(e) && open[0] == file && n.role == source.Code {
					return true
				}
			case !seen[i] && (!n.isGlob() || !within(fixedFolder(n.name[1:]), project+"/")):
				open, seen[i] = append(open, i), true
			}
		}
	}
	return false
}
