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
	done  map[[2]string]bool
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

	project := b.owner(g, file)
	switch {
	case n.kind == Submodule:
		reason = "keel cannot see into the submodule " + file
	case n.role == source.Data && source.Dir(file) == project:
		reason = file + " lies beside the project's manifest, where tools look for settings"
	case !g.isNamed(changed, project):
		reason = fmt.Sprintf("no code that the tests reach names %s, so any of it may read the file", file)
	}

	first := len(b.order)
	if n.role != source.Config {
		// A project with no tests of its own may be tested from outside.
		for outer := project; ; outer = g.project(outer) {
			b.visitOnce("readers", outer, changed, func(n *node) bool { return n.readsFiles })
			if outer == "." || b.hasTests(outer) {
				break
			}
		}
	}
	if extension := path.Ext(file); reason == "" && n.role == source.Data && canInclude(file) {
		includers := b.visitOnce(extension, project, changed, func(n *node) bool {
			return n.kind == Regular && n.role == source.Data && path.Ext(n.name) == extension
		})
		if b.markRewritten(includers); includers != nil {
			first = 0 // What only reads them has been passed over so far.
		}
	}
	if reason != "" {
		b.visitOnce("tests", project, changed, func(n *node) bool { return n.role == source.Test })
		b.visitOnce("code", project, changed, func(n *node) bool { return n.role == source.Code })
	}
	b.spreadFrom(first, anyEdge)
	if _, found := b.firstTestAfter(first); !found && project != "." && !b.hasTests(project) {
		return ""
	}
	return reason
}

// visitOnce visits some of a project's files, unless it has done so under that name for another changed file.
func (b *blindSpots) visitOnce(name, project string, cause id, accept func(*node) bool) (visited []id) {
	if b.done[[2]string{name, project}] {
		return nil
	}
	b.done[[2]string{name, project}] = true
	for _, file := range b.After.Under(project) {
		if i, n := b.After.find(file); accept(n) {
			b.visit(i, cause)
			visited = append(visited, i)
		}
	}
	return visited
}

// owner is the nearest project above a file that has tests or code of its own, and is not itself a test's input.
func (b *blindSpots) owner(g *Graph, file string) string {
	for project := g.project(file); ; project = g.project(project) {
		hasCode := func() bool {
			return slices.ContainsFunc(g.Under(project), func(file string) bool { return g.Role(file) == source.Code })
		}
		if project == "." || !source.InFixtureFolder(project+"/") && (b.hasTests(project) || !source.InTestFolder(project+"/") && hasCode()) {
			return project
		}
	}
}

func (b *blindSpots) hasTests(project string) bool {
	i, _ := slices.BinarySearch(b.tests, project+"/")
	return i < len(b.tests) && within(project, b.tests[i])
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
