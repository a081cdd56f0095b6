package graph

import (
	"slices"
	"sync"

	"keel/engine/code/parallel"
	"keel/engine/code/source"
)

// The makers of a group, other than a language, which goes by its number.
const (
	globGroup   = 'g'
	suffixGroup = 's'
)

func groupName(maker byte, name string) string { return string(rune(maker)) + name }

// linker is the state that the trees of one update share.
type linker struct {
	graph *Graph
	read  Reader
	// redirects holds the symbolic links and submodules.
	redirects map[string]*node
	// known holds the memos' values from earlier updates, and values those worked out since.
	known  func() map[uint64]any
	values *sync.Map

	mu        sync.Mutex
	memos     []memo
	newGroups []*node
	unscanned []string
}

func newLinker(g *Graph, read Reader) *linker {
	l := &linker{graph: g, read: read, redirects: map[string]*node{}, known: g.memoValues, values: &sync.Map{}}
	for _, n := range g.nodes {
		if n.kind == Submodule || n.kind == Symlink && n.facts != "" {
			l.redirects[n.name] = n
		}
	}
	return l
}

// linkAll links the stale nodes, then the groups that they bring up, and so on.
func (l *linker) linkAll(stale []id) {
	g := l.graph
	for len(stale) > 0 {
		linked := make([]*node, len(stale))
		parallel.For(len(stale), func(t *tree, i int) {
			t.linker, t.probes = l, t.probes[:0]
			linked[i] = t.link(stale[i])
		})
		for i, n := range linked {
			g.nodes[stale[i]] = n
		}
		stale = stale[:0]
		for _, n := range l.newGroups {
			stale, g.nodes = append(stale, id(len(g.nodes))), append(g.nodes, n)
		}
		l.newGroups = nil
	}
	for _, path := range l.unscanned {
		i, n := g.find(path)
		marked := *n
		marked.hash, g.nodes[i] = unknownContent, &marked
	}
}

// noteUnscanned records that linking read other bytes than were scanned, or a file that none claims.
func (l *linker) noteUnscanned(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unscanned = append(l.unscanned, path)
}

func (l *linker) noteMemo(m memo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.memos = append(l.memos, m)
}

// mergeMemos adds the memos that were computed for the first time to those that still hold.
func (l *linker) mergeMemos(valid []memo) []memo {
	fresh := make(map[uint64]any, len(l.memos))
	for _, m := range l.memos {
		fresh[m.key] = m.value
	}
	for i, m := range valid {
		if value, ok := fresh[m.key]; ok {
			valid[i].value = value
			delete(fresh, m.key)
		}
	}
	for _, m := range l.memos {
		if _, ok := fresh[m.key]; ok {
			valid = append(valid, m)
			delete(fresh, m.key)
		}
	}
	return valid
}

func (l *linker) group(name string) id {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, ok := l.graph.groups[name]
	if !ok {
		i = id(len(l.graph.nodes) + len(l.newGroups))
		l.graph.groups[name], l.newGroups = i, append(l.newGroups, &node{name: name, kind: group})
	}
	return i
}

func (t *tree) link(self id) *node {
	n := *t.graph.nodes[self]
	maker := n.language
	var edges []edge
	var stated []source.Edge
	switch {
	case n.kind != group:
		facts, links := t.linkFile(&n)
		n.role, n.readsFiles, stated = links.Role, facts.ReadsFiles, links.Edges
		edges = t.linkPaths(&n, facts)
	case n.isGlob():
		edges = t.graph.files.glob(n.name[1:])
	case n.name[0] == suffixGroup:
		edges = t.linkSuffix(n.name[1:])
	default:
		maker = n.name[0]
		stated = t.graph.languages[maker-1].Group(t, n.name[1:])
	}
	edges = slices.Grow(edges, len(stated))
	for _, e := range stated {
		if to, ok := t.resolve(maker, e.To); ok {
			edges = append(edges, newEdge(to, e.Kind, e.TypeOnly))
		}
	}
	n.edges = distinct(slices.DeleteFunc(edges, func(e edge) bool { return e.node() == self }))
	n.probes = distinct(t.probes)
	return &n
}

func (t *tree) linkFile(n *node) (facts source.Facts, links source.Links) {
	if n.language > 0 {
		if n.kind == Regular {
			facts = decodeFacts(n.facts)
		} else if target := t.content(askFacts, n.name); target != nil && target.language == n.language {
			facts = decodeFacts(target.facts)
		}
		links = t.graph.languages[n.language-1].Link(t, n.name, facts)
	}
	if n.kind == Symlink && n.facts != "" {
		links.Edges = append(links.Edges, source.Edge{To: source.File(n.facts)})
		if t.HasDir(n.facts) {
			links.Edges = append(links.Edges, source.Edge{To: source.Glob(join(n.facts, "**")), Kind: source.Uses})
		}
	}
	if n.opaque || n.language == 0 && isScript(n.name) {
		links.Edges = append(links.Edges, source.Edge{To: source.Glob(join(t.project(n.name), "**")), Kind: source.Uses})
	}
	return facts, links
}

func (t *tree) resolve(maker byte, to source.Target) (id, bool) {
	switch to.Form {
	case source.Named:
		return t.group(groupName(maker, to.Text)), true
	case source.Pattern:
		return t.group(groupName(globGroup, t.realPattern(to.Text))), true
	default:
		i, n := t.file(to.Text)
		return i, n != nil
	}
}

func (t *tree) realPattern(pattern string) string {
	dir := fixedFolder(pattern)
	if dir == "." {
		return pattern
	}
	return join(t.realFolder(dir), pattern[len(dir)+1:])
}
