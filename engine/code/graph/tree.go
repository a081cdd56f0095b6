package graph

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"keel/engine/code/source"
)

// maxHops ends a loop of symbolic links.
const maxHops = 16

// tree is a [source.Tree] that records what it is asked.
type tree struct {
	*linker
	probes []probe
}

func (t *tree) ask(q question, subject string) {
	if p := q.about(subject); len(t.probes) == 0 || t.probes[len(t.probes)-1] != p {
		t.probes = append(t.probes, p)
	}
}

// real resolves the symbolic links among a path's folders, and stops at a submodule.
func (t *tree) real(path string) string {
	for range maxHops {
		redirect := t.redirectAbove(path)
		switch {
		case redirect == nil:
			return path
		case redirect.kind == Submodule:
			return redirect.name
		}
		t.ask(askFile, path)
		path = join(redirect.facts, path[len(redirect.name)+1:])
	}
	return path
}

func (t *tree) realFolder(dir string) string {
	if len(t.redirects) == 0 || dir == "." {
		return dir
	}
	if inside, ok := strings.CutSuffix(t.real(dir+"/_"), "_"); ok {
		return source.Dir(inside)
	}
	return dir
}

func (t *tree) redirectAbove(path string) *node {
	if len(t.redirects) == 0 {
		return nil
	}
	for dir := range source.Ancestors(path) {
		if n := t.redirects[dir]; n != nil {
			return n
		}
	}
	return nil
}

func (t *tree) file(path string) (id, *node) {
	path = t.real(path)
	t.ask(askFile, path)
	return t.graph.find(path)
}

// content follows symbolic links to the file that holds a path's bytes, asking q of each.
func (t *tree) content(q question, path string) *node {
	for range maxHops {
		path = t.real(path)
		t.ask(q, path)
		_, n := t.graph.find(path)
		if n != nil && n.kind == Regular {
			return n
		}
		if n == nil || n.kind != Symlink {
			break
		}
		path = n.facts
	}
	return nil
}

// Has takes a link to a folder for a folder. It finds nothing in a submodule, whose files are unknown.
func (t *tree) Has(path string) bool {
	_, n := t.file(path)
	if n == nil || n.kind == Regular {
		return n != nil
	}
	return n.kind == Symlink && t.content(askFacts, path) != nil
}

func (t *tree) HasDir(dir string) bool {
	dir = t.realFolder(dir)
	t.ask(askFolder, dir)
	return len(t.graph.files.under(dir)) > 0
}

func (t *tree) In(dir string) []string {
	dir = t.realFolder(dir)
	t.ask(askIn, dir)
	return t.graph.files.in(dir)
}

func (t *tree) Under(dir string) []string {
	dir = t.realFolder(dir)
	t.ask(askUnder, dir)
	return t.graph.files.under(dir)
}

func (t *tree) Extending(path string) []string {
	path = t.real(path)
	t.ask(askFile, path)
	var files []string
	from, _ := slices.BinarySearch(t.graph.files.sorted, path+".")
	for rest := t.graph.files.sorted[from:]; len(rest) > 0; {
		more, ok := strings.CutPrefix(rest[0], path)
		if !ok || more[0] != '.' {
			break
		}
		if slash := strings.IndexByte(more, '/'); slash >= 0 {
			rest = rest[len(t.graph.files.under(rest[0][:len(path)+slash])):]
		} else {
			files, rest = append(files, rest[0]), rest[1:]
		}
	}
	return files
}

func (t *tree) Named(base string) []string {
	t.ask(askNamed, base)
	return t.graph.files.names().files[base]
}

func (t *tree) foldersNamed(base string) []string {
	t.ask(askNamed, base)
	return t.graph.files.names().folders[base]
}

func (t *tree) Declaring(name string) []string {
	t.ask(askDeclaring, name)
	return t.graph.declared()[name]
}

func (t *tree) Facts(path string) source.Facts {
	if n := t.content(askFacts, path); n != nil {
		return decodeFacts(n.facts)
	}
	return source.Facts{}
}

func (t *tree) Read(path string) []byte {
	n := t.content(askContent, path)
	if n == nil {
		return nil
	}
	content, err := t.read(n.name, Regular, nil)
	if err != nil || xxhash.Sum64(content) != n.hash {
		t.noteUnscanned(n.name)
	}
	if err != nil {
		return nil
	}
	return Text(content)
}

func (t *tree) Memo(key string, compute func(source.Tree) any) any {
	m := memo{key: xxhash.Sum64String(key)}
	t.probes = append(t.probes, m.probe())
	if value, ok := t.known()[m.key]; ok {
		return value
	}
	if value, ok := t.values.Load(m.key); ok {
		return value
	}
	inner := tree{linker: t.linker}
	m.value = compute(&inner)
	m.probes = distinct(inner.probes)
	t.noteMemo(m)
	t.values.Store(m.key, m.value)
	return m.value
}

// isFolderLink says whether n is a symbolic link within the repository that leads to no file.
func (g *Graph) isFolderLink(n *node) bool {
	if n.kind != Symlink || n.facts == "" || strings.HasPrefix(n.facts+"/", "../") {
		return false
	}
	_, target := g.find(n.facts)
	return target == nil || target.kind != Regular
}
