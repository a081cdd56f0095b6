// Package graph holds a repository's files and their dependencies, in any language.
//
// A [Graph] never changes. [Graph.Update] derives another from a few edited files: it
// scans those, links again only the nodes whose recorded questions the edits touch, and
// shares the rest. Nodes keep their numbers, so two related graphs are cheap to compare.
//
// Where the files come from, a checkout or a commit, is the caller's business.
package graph

import (
	"slices"
	"strings"
	"sync"

	"keel/engine/code/source"
)

// Graph is safe for concurrent use.
type Graph struct {
	languages []source.Language
	nodes     []*node
	files     *fileSet
	groups    map[string]id
	// memos lists each after those that it used.
	memos []memo

	// inspected holds the memos' values that only inspectors have needed.
	inspected sync.Map

	memoValues func() map[uint64]any
	declared   func() map[string][]string
	incoming   func() adjacency
	reachable  func() []bool
}

type id = uint32

// Type is what lies at a path.
type Type uint8

// The types of a path. Absent is what a deleted file leaves behind.
const (
	Absent Type = iota
	Regular
	Symlink
	Submodule
	group
)

// node is a file or a group.
type node struct {
	// name is a path, or for a group its maker and its name: see [groupName].
	name string
	// hash is that of the content, or 0 if the content has never mattered.
	hash uint64
	// facts is encoded. For a symbolic link it is the path of the target.
	facts  string
	edges  []edge
	probes []probe
	kind   Type
	// language counts from 1, so that 0 is an unclaimed file.
	language   uint8
	role       source.Role
	readsFiles bool
	// opaque marks a claimed file that could not be scanned.
	opaque bool
}

// edge packs the node at its other end, a type-only bit and a kind.
type edge uint32

const (
	typeOnlyBit edge = 1 << 2
	edgeShift        = 3
)

func newEdge(to id, kind source.Kind, typeOnly bool) edge {
	e := edge(to<<edgeShift) | edge(kind)
	if typeOnly {
		e |= typeOnlyBit
	}
	return e
}

func (e edge) node() id          { return id(e >> edgeShift) }
func (e edge) kind() source.Kind { return source.Kind(e & (typeOnlyBit - 1)) }
func (e edge) typeOnly() bool    { return e&typeOnlyBit != 0 }
func (e edge) leadingTo(n id) edge {
	return newEdge(n, e.kind(), e.typeOnly())
}

// New returns a graph with no files.
func New(languages []source.Language) *Graph {
	g := &Graph{languages: languages, files: newFileSet(map[string]id{}, nil), groups: map[string]id{}}
	return g.withIndexes()
}

// withIndexes arranges for each index to be built at its first use, since most queries need few.
func (g *Graph) withIndexes() *Graph {
	g.memoValues = sync.OnceValue(g.indexMemos)
	g.declared = sync.OnceValue(g.indexDeclarations)
	g.incoming = sync.OnceValue(g.reverse)
	g.reachable = sync.OnceValue(g.reachFromTests)
	return g
}

func (g *Graph) indexMemos() map[uint64]any {
	values := make(map[uint64]any, len(g.memos))
	for _, m := range g.memos {
		if m.value != nil {
			values[m.key] = m.value
		}
	}
	return values
}

func (g *Graph) indexDeclarations() map[string][]string {
	declared := map[string][]string{}
	for _, n := range g.nodes {
		if n.kind == Regular {
			for _, name := range declarations(n.facts) {
				declared[name] = append(declared[name], n.name)
			}
		}
	}
	for _, paths := range declared {
		slices.Sort(paths)
	}
	return declared
}

// adjacency holds one list of edges for each node.
type adjacency struct {
	start []uint32
	edges []edge
}

func (a adjacency) of(n id) []edge {
	if int(n)+1 >= len(a.start) {
		return nil
	}
	return a.edges[a.start[n]:a.start[n+1]]
}

func (g *Graph) reverse() adjacency {
	// Counting two places up lets the filling pass turn the counts into the starts.
	start := make([]uint32, len(g.nodes)+2)
	for _, n := range g.nodes {
		for _, e := range n.edges {
			start[e.node()+2]++
		}
	}
	for i := 1; i < len(start); i++ {
		start[i] += start[i-1]
	}
	edges := make([]edge, start[len(start)-1])
	for from, n := range g.nodes {
		for _, e := range n.edges {
			edges[start[e.node()+1]] = e.leadingTo(id(from))
			start[e.node()+1]++
		}
	}
	return adjacency{start[:len(start)-1], edges}
}

func (g *Graph) find(path string) (id, *node) {
	if i, ok := g.files.ids[path]; ok && g.nodes[i].kind != Absent {
		return i, g.nodes[i]
	}
	return 0, nil
}

// Files lists every file, sorted. The caller must not change the list.
func (g *Graph) Files() []string { return g.files.sorted }

// Under lists the files beneath a folder, sorted. The caller must not change the list.
func (g *Graph) Under(dir string) []string { return g.files.under(dir) }

// Named lists the files with a base name, sorted. The caller must not change the list.
func (g *Graph) Named(base string) []string { return g.files.names().files[base] }

// Has says whether the graph holds a file.
func (g *Graph) Has(path string) bool {
	_, n := g.find(path)
	return n != nil
}

// IsLink says whether a file is a symbolic link.
func (g *Graph) IsLink(path string) bool {
	_, n := g.find(path)
	return n != nil && n.kind == Symlink
}

// Role gives [source.Data] for a file that is missing.
func (g *Graph) Role(path string) source.Role {
	if _, n := g.find(path); n != nil {
		return n.role
	}
	return source.Data
}

// Language is nil for a file that none claims.
func (g *Graph) Language(path string) source.Language {
	if claim := g.claim(path); claim > 0 {
		return g.languages[claim-1]
	}
	return nil
}

func (g *Graph) claim(path string) uint8 {
	return uint8(1 + slices.IndexFunc(g.languages, func(l source.Language) bool { return l.Claims(path) }))
}

// Tests lists the test files, sorted.
func (g *Graph) Tests() []string {
	var tests []string
	for _, n := range g.nodes {
		if n.role == source.Test {
			tests = append(tests, n.name)
		}
	}
	slices.Sort(tests)
	return tests
}

// fileSet is the part of a graph that changes only when files come and go.
type fileSet struct {
	// ids remembers deleted files too, so that one that comes back has its old number.
	ids    map[string]id
	sorted []string
	names  func() baseNames
	// numbers has the id of each of sorted.
	numbers func() []id
}

type baseNames struct{ files, folders map[string][]string }

func newFileSet(ids map[string]id, sorted []string) *fileSet {
	s := &fileSet{ids: ids, sorted: sorted}
	s.names = sync.OnceValue(s.indexNames)
	s.numbers = sync.OnceValue(func() []id {
		numbers := make([]id, len(sorted))
		for i, path := range sorted {
			numbers[i] = ids[path]
		}
		return numbers
	})
	return s
}

func (s *fileSet) indexNames() baseNames {
	names := baseNames{map[string][]string{}, map[string][]string{}}
	previous := ""
	for _, path := range s.sorted {
		base := baseName(path)
		names.files[base] = append(names.files[base], path)
		for dir := range source.Ancestors(path) {
			if within(dir, previous) {
				break
			}
			names.folders[baseName(dir)] = append(names.folders[baseName(dir)], dir)
		}
		previous = path
	}
	return names
}

func (s *fileSet) under(dir string) []string {
	if dir == "." {
		return s.sorted
	}
	// '0' follows '/', so everything beneath dir sorts between the two.
	from, _ := slices.BinarySearch(s.sorted, dir+"/")
	count, _ := slices.BinarySearch(s.sorted[from:], dir+"0")
	return s.sorted[from : from+count : from+count]
}

func (s *fileSet) in(dir string) []string {
	var direct []string
	skip := len(dir) + 1
	if dir == "." {
		skip = 0
	}
	for rest := s.under(dir); len(rest) > 0; {
		if slash := strings.IndexByte(rest[0][skip:], '/'); slash >= 0 {
			rest = rest[len(s.under(rest[0][:skip+slash])):]
		} else {
			direct, rest = append(direct, rest[0]), rest[1:]
		}
	}
	return direct
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// within says whether path lies beneath dir.
func within(dir, path string) bool {
	return dir == "." || len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}
