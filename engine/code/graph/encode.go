package graph

import (
	"slices"

	"keel/engine/code/source"
	"keel/engine/code/wire"
)

// Encode writes the graph without its deleted files and unused groups.
func (g *Graph) Encode(w *wire.Writer) {
	// Files come first and in order, so that Decode need not sort them.
	kept := make([]id, 0, len(g.nodes))
	renumbered := make([]id, len(g.nodes))
	keep := func(n id) {
		kept = append(kept, n)
		renumbered[n] = id(len(kept))
	}
	for _, path := range g.files.sorted {
		keep(g.files.ids[path])
	}
	edges, probes := 0, 0
	for i := 0; i < len(kept); i++ {
		n := g.nodes[kept[i]]
		edges, probes = edges+len(n.edges), probes+len(n.probes)
		for _, e := range n.edges {
			if renumbered[e.node()] == 0 {
				keep(e.node())
			}
		}
	}
	for _, m := range g.memos {
		probes += len(m.probes)
	}

	for _, count := range []int{len(kept), len(g.files.sorted), len(g.memos), edges, probes} {
		w.Int(count)
	}
	var moved []edge
	for _, i := range kept {
		n := g.nodes[i]
		w.Text(n.name)
		w.Hash(n.hash)
		w.Text(n.facts)
		w.Int(int(n.kind))
		w.Int(int(n.language))
		w.Int(int(n.role))
		w.Bool(n.readsFiles)
		w.Bool(n.opaque)
		moved = moved[:0]
		for _, e := range n.edges {
			moved = append(moved, e.leadingTo(renumbered[e.node()]-1))
		}
		slices.Sort(moved)
		wire.PutWords(w, moved)
		wire.PutWords(w, n.probes)
	}
	for _, m := range g.memos {
		w.Hash(m.key)
		wire.PutWords(w, m.probes)
	}
}

// Decode reads what Encode wrote with the same languages. The caller vouches for the bytes.
func Decode(r *wire.Reader, languages []source.Language) *Graph {
	nodes := make([]node, r.Count())
	sorted := make([]string, min(r.Count(), len(nodes)))
	g := &Graph{languages: languages, nodes: make([]*node, len(nodes)), memos: make([]memo, r.Count()), groups: map[string]id{}}
	edges, probes := make([]edge, r.Count()), make([]probe, r.Count())
	ids := make(map[string]id, len(sorted))
	for i := range nodes {
		n := &nodes[i]
		n.name, n.hash, n.facts = r.Text(), r.Hash(), r.Text()
		n.kind, n.language, n.role = Type(r.Int()), uint8(r.Int()), source.Role(r.Int())
		n.readsFiles, n.opaque = r.Bool(), r.Bool()
		n.edges, n.probes = wire.Words(r, &edges), wire.Words(r, &probes)
		if g.nodes[i] = n; i < len(sorted) {
			sorted[i], ids[n.name] = n.name, id(i)
		} else {
			g.groups[n.name] = id(i)
		}
	}
	for i := range g.memos {
		g.memos[i] = memo{key: r.Hash(), probes: wire.Words(r, &probes)}
	}
	g.files = newFileSet(ids, sorted)
	return g.withIndexes()
}
