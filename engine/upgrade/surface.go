package upgrade

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/check"
	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/engine/code/source"
	"keel/policy"
)

// surface is the part of a commit that depends on a package.
type surface struct {
	files suite.Tree
	graph *code.Graph
	uses  []code.Use
	// reached holds the importers, and all that import them.
	reached, tests, untested []string
}

func surfaceOf(files suite.Tree, graph *code.Graph, b policy.Bump) surface {
	e := ecosystemOf(b)
	s := surface{files: files, graph: graph, uses: graph.Uses(e.language(), e.owns(files, b))}
	s.uses = slices.DeleteFunc(s.uses, func(use code.Use) bool {
		// What is vendored, or lies in a Go module that the bump leaves alone, is not upgraded.
		return slices.Contains(strings.Split(use.Path, "/"), "vendor") ||
			b.Ecosystem == "go" && !slices.Contains(b.Manifests, path.Join(suite.Nearest(files, use.Path, "go.mod"), "go.mod"))
	})
	s.reached = slices.Compact(slices.Sorted(slices.Values(append(s.importers(), graph.Dependents(s.importers()...)...))))
	for _, file := range s.reached {
		if graph.IsTest(file) {
			s.tests = append(s.tests, file)
		} else if !graph.Covered(file) {
			s.untested = append(s.untested, file)
		}
	}
	return s
}

func (s surface) importers() (names []string) {
	for _, use := range s.uses {
		names = append(names, use.Path)
	}
	return names
}

func (s surface) symbols() (names []string) {
	for _, use := range s.uses {
		names = append(names, use.Symbols...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (s surface) sourceFiles() (n int) {
	for _, file := range s.graph.Files() {
		if role := s.graph.Role(file); role == source.Code || role == source.Test {
			n++
		}
	}
	return n
}

// route is the shortest chain of imports from a failure to a file that imports the package. One that its trace names comes first.
func (s surface) route(f policy.Failure) []string {
	importers := s.importers()
	var nearest []string
	seen, queue := map[string]bool{f.File: true}, [][]string{{f.File}}
	for ; len(queue) > 0; queue = queue[1:] {
		chain := queue[0]
		last := chain[len(chain)-1]
		if _, imports := slices.BinarySearch(importers, last); imports && strings.Contains(f.Trace, path.Base(last)) {
			return chain
		} else if imports && nearest == nil {
			nearest = chain
		}
		for _, next := range s.graph.Imports(last) {
			if _, reached := slices.BinarySearch(s.reached, next); reached && !seen[next] {
				seen[next], queue = true, append(queue, append(slices.Clip(chain), next))
			}
		}
	}
	return nearest
}

// trace gives each failure its route, and puts those that have one first.
func (s surface) trace(failures []check.Failure) {
	for i, f := range failures {
		failures[i].Via = s.route(f.Failure)
	}
	slices.SortStableFunc(failures, func(a, b check.Failure) int { return min(len(b.Via), 1) - min(len(a.Via), 1) })
}

// Site is where a file imports the package, and what it takes from it.
type Site struct {
	code.Use
	Line int    `json:"line,omitempty"`
	Text string `json:"text,omitempty"`
}

// site describes the importer at the end of a route.
func (s surface) site(route []string) *Site {
	i := slices.IndexFunc(s.uses, func(use code.Use) bool { return len(route) > 0 && use.Path == route[len(route)-1] })
	if i < 0 {
		return nil
	}
	site := &Site{Use: s.uses[i]}
	data, _ := fs.ReadFile(s.files, site.Path)
	for n, line := range strings.Split(string(data), "\n") {
		if slices.ContainsFunc(site.Specifiers, func(name string) bool {
			return strings.Contains(line, `"`+name+`"`) || strings.Contains(line, "'"+name+"'") ||
				path.Ext(site.Path) == ".py" && (strings.Contains(line, "import "+name) || strings.Contains(line, "from "+name))
		}) {
			site.Line, site.Text = n+1, policy.Headline(line, 200)
			site.Symbols = slices.Compact(slices.Sorted(slices.Values(append(membersUsed(line, string(data)), site.Symbols...))))
			break
		}
	}
	return site
}

var wholeImport = pattern.Lazy(`^\s*(?:(?:var|let|const) +(\w+) *=|import +(?:[*\w.]+ +as +)?(\w+)(?:\s*$| +from\b))`)

// membersUsed lists what a file takes from a module that one of its lines imports whole, which the graph knows only as "*".
func membersUsed(line, text string) (names []string) {
	if m := wholeImport().FindStringSubmatch(line); m != nil {
		for _, use := range regexp.MustCompile(`[^\w./'"]`+m[1]+m[2]+`\.(\w+)`).FindAllStringSubmatch(text, -1) {
			names = append(names, use[1])
		}
	}
	return names
}
