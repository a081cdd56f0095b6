package graph

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/encoding/unicode"

	"keel/engine/code/parallel"
	"keel/engine/code/source"
	"keel/engine/code/wire"
)

// MaxFileSize is the most that is scanned. A larger file may depend on anything in its project.
const MaxFileSize = 64 << 20

// Edit says what lies at a path now. Whether that differs from before is for Update to find out.
type Edit struct {
	Path string
	Type Type
}

// Reader appends a file's content to buf. For a symbolic link that is its target, relative to the
// link's folder. It fails for a file above [MaxFileSize], and is called concurrently.
type Reader func(path string, kind Type, buf []byte) ([]byte, error)

// unknownContent is a hash that matches no content, so the next edit of the file counts.
const unknownContent = 1

// Update returns the graph after the edits, which name each path once. That is g itself if nothing differs.
func (g *Graph) Update(edits []Edit, read Reader) *Graph {
	scanned := make([]*node, len(edits))
	parallel.For(len(edits), func(s *scanBuffers, i int) { scanned[i] = g.scan(edits[i], read, s) })
	scanned = slices.DeleteFunc(scanned, func(n *node) bool { return n == nil })
	if len(scanned) == 0 {
		return g
	}

	u := update{old: g, changed: &probeSet{exact: map[probe]struct{}{}}}
	u.next = (&Graph{languages: g.languages, nodes: slices.Clone(g.nodes), files: g.files, groups: maps.Clone(g.groups)}).withIndexes()
	u.place(scanned)
	u.noteFileSet()
	stale := u.stale()
	l := newLinker(u.next, read)
	l.linkAll(stale)
	u.next.memos = l.mergeMemos(u.next.memos)
	u.next.memoValues = sync.OnceValue(u.next.indexMemos)
	// Most edits change no import.
	if slices.EqualFunc(g.nodes, u.next.nodes, func(a, b *node) bool {
		return a == b || a.kind == b.kind && a.role == b.role && slices.Equal(a.edges, b.edges)
	}) {
		u.next.incoming, u.next.reachable = g.incoming, g.reachable
	}
	return u.next
}

type scanBuffers struct {
	content []byte
	facts   wire.Writer
}

// scan returns the unlinked node for an edit, or nil if the graph has it already.
func (g *Graph) scan(edit Edit, read Reader, s *scanBuffers) *node {
	_, old := g.find(edit.Path)
	same := old != nil && old.kind == edit.Type
	if old == nil && edit.Type == Absent {
		return nil
	}
	n := &node{name: edit.Path, kind: edit.Type}
	if edit.Type == Regular || edit.Type == Symlink {
		n.language = g.claim(edit.Path)
	}
	if n.language == 0 && edit.Type != Symlink && (!same || old.hash == 0) {
		if same {
			return nil
		}
		return n
	}

	content, err := read(edit.Path, edit.Type, s.content[:0])
	if err != nil {
		n.hash, n.opaque = unknownContent, n.language > 0
		return n
	}
	s.content, n.hash = content, xxhash.Sum64(content)
	switch {
	case same && n.hash == old.hash:
		return nil
	case edit.Type == Symlink:
		n.facts = path.Join(source.Dir(edit.Path), string(content))
	case n.language > 0:
		n.facts = encodeFacts(&s.facts, g.languages[n.language-1].Scan(edit.Path, Text(content)))
	}
	return n
}

// Text gives a file's content as UTF-8 without a byte order mark.
func Text(content []byte) []byte {
	if bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff}) {
		content, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(content)
	}
	return bytes.TrimPrefix(content, []byte("\ufeff"))
}

// update works out which nodes a set of edits leaves stale.
type update struct {
	old, next      *Graph
	changed        *probeSet
	added, removed []string
	unlinked       []id
	// redirects are the links and submodules that changed. A path may lead through any of them.
	redirects []*node
}

func (u *update) place(scanned []*node) {
	ids, ownIDs := u.old.files.ids, false
	if len(ids) == 0 {
		ids, ownIDs = make(map[string]id, len(scanned)), true
	}
	for _, n := range scanned {
		i, known := ids[n.name]
		if !known {
			if !ownIDs {
				ids, ownIDs = maps.Clone(ids), true
			}
			i = id(len(u.next.nodes))
			ids[n.name], u.next.nodes = i, append(u.next.nodes, &node{name: n.name})
		}
		old := u.next.nodes[i]
		u.next.nodes[i] = n
		u.note(askContent, n.name)
		if old.kind == n.kind && old.facts == n.facts && old.opaque == n.opaque {
			n.edges, n.probes, n.role, n.readsFiles = old.edges, old.probes, old.role, old.readsFiles
			continue
		}
		u.note(askFacts, n.name)
		u.noteDeclarations(old, n)
		switch {
		case n.kind == Absent:
			u.removed = append(u.removed, n.name)
		case old.kind == Absent:
			u.added = append(u.added, n.name)
		}
		if n.kind != Absent {
			u.unlinked = append(u.unlinked, i)
		}
		for _, version := range [...]*node{old, n} {
			if version.kind == Symlink || version.kind == Submodule {
				u.redirects = append(u.redirects, version)
			}
		}
	}
	if len(u.added)+len(u.removed) > 0 {
		u.next.files = newFileSet(ids, toggled(u.old.files.sorted, slices.Concat(u.added, u.removed)))
	}
}

func (u *update) note(q question, subject string) {
	if len(u.old.nodes) > 0 {
		u.changed.add(q.about(subject))
	}
}

func (u *update) noteDeclarations(old, n *node) {
	var names [2][]string
	for i, version := range [...]*node{old, n} {
		if version.kind == Regular {
			names[i] = declarations(version.facts)
		}
	}
	for i, list := range names {
		for _, name := range list {
			if _, kept := slices.BinarySearch(names[1-i], name); !kept {
				u.note(askDeclaring, name)
			}
		}
	}
}

// noteFileSet notes the answers that change when files come and go.
func (u *update) noteFileSet() {
	if len(u.old.nodes) == 0 {
		return
	}
	folders := map[string]bool{}
	for _, file := range slices.Concat(u.added, u.removed) {
		u.note(askFile, file)
		u.note(askNamed, baseName(file))
		u.note(askIn, source.Dir(file))
		for dir := range source.Ancestors(file) {
			if folders[dir] {
				break
			}
			folders[dir] = true
			u.note(askUnder, dir)
			if (len(u.old.files.under(dir)) == 0) != (len(u.next.files.under(dir)) == 0) {
				u.note(askFolder, dir)
				u.note(askNamed, baseName(dir))
			}
		}
	}
}

// stale lists the nodes to link, and keeps the memos that still hold.
func (u *update) stale() []id {
	everything := slices.ContainsFunc(u.redirects, func(n *node) bool {
		return n.kind == Submodule || u.old.isFolderLink(n) || u.next.isFolderLink(n)
	})
	if !everything {
		u.next.memos = make([]memo, 0, len(u.old.memos)+16)
		for _, m := range u.old.memos {
			if u.changed.touches(m.probes) {
				u.changed.add(m.probe())
			} else {
				u.next.memos = append(u.next.memos, m)
			}
		}
	}
	slices.Sort(u.added)
	slices.Sort(u.removed)
	stale := u.unlinked
	for i, n := range u.next.nodes {
		switch {
		case n.isGlob():
			u.next.nodes[i] = u.next.files.patchGlob(n, u.added, u.removed)
		case n.kind != Absent && (everything || u.changed.touches(n.probes)):
			stale = append(stale, id(i))
		}
	}
	return distinct(stale)
}

// toggled returns a sorted list with each item removed if it was there, and else added.
func toggled[T ~uint32 | ~string](sorted, items []T) []T {
	merged := make([]T, 0, len(sorted)+len(items))
	for _, item := range distinct(items) {
		before, present := slices.BinarySearch(sorted, item)
		merged, sorted = append(merged, sorted[:before]...), sorted[before:]
		if present {
			sorted = sorted[1:]
		} else {
			merged = append(merged, item)
		}
	}
	return append(merged, sorted...)
}
