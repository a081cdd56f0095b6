package graph

import (
	"path"
	"strings"

	"keel/engine/code/source"
)

// linkPaths links a file to whatever its strings may name. What a string is relative to is
// unknown, so every likely base is tried: the file's folder, those above it, and any other.
func (t *tree) linkPaths(n *node, facts source.Facts) []edge {
	if len(facts.Paths) == 0 {
		return nil
	}
	p := pathLinker{tree: t, from: n.name, runs: facts.RunsCode, far: source.Reads}
	p.opens = facts.ReadsFiles || facts.RunsCode
	if facts.RunsCode || n.role == source.Test {
		p.far = source.Uses
	}
	for _, text := range facts.Paths {
		p.link(strings.ReplaceAll(text, `\`, "/"))
	}
	return p.edges
}

type pathLinker struct {
	*tree
	from        string
	opens, runs bool
	// far is the kind of edge for a match that is relative to no folder above the file.
	far   source.Kind
	edges []edge
}

func (p *pathLinker) add(to source.Target, kind source.Kind) {
	if i, ok := p.resolve(0, to); ok {
		p.edges = append(p.edges, newEdge(i, kind, false))
	}
}

func (p *pathLinker) link(text string) {
	// Unless the file opens files, "/users" is a route, and names no folder.
	folders := p.opens || text[0] != '/'
	anchored := strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../")
	if group := strings.IndexAny(text, "{["); group >= 0 && strings.Contains(text, "*") {
		text = text[:group] + "*"
	}
	if strings.HasPrefix(text, "**/") && p.opens {
		// A search of every folder starts from the working directory, if not from a folder that is named too.
		p.add(source.Glob(join(p.project(p.from), text)), p.far)
	}
	if extension := strings.TrimLeft(text, "*./"); p.opens && extension != text && isProse("."+extension) {
		// No other rule covers prose, so a search by its extension alone may find any.
		p.add(source.Glob("**."+extension), source.Reads)
	}
	for strings.HasPrefix(text, "*/") || strings.HasPrefix(text, "**/") {
		text = strings.TrimLeft(text, "*")[1:]
	}
	if strings.Trim(text, "/*") == "" {
		return
	}
	relative := path.Clean(strings.TrimLeft(text, "/"))
	tail := relative
	for strings.HasPrefix(tail, "../") {
		tail = tail[len("../"):]
	}
	switch {
	case tail == "." || tail == "..":
		// Such a folder is nearly always a base for other paths, unless a program runs in it.
		if dir := path.Join(source.Dir(p.from), relative); p.runs && !outside(dir) {
			p.add(source.Glob(join(dir, "**")), source.Uses)
		}
	case strings.Contains(tail, "*"):
		if folders {
			p.linkPattern(relative, tail, anchored)
		}
	default:
		p.linkFile(relative, tail)
		if folders {
			p.linkFolder(relative, tail, "**")
		}
	}
}

// near yields what a relative path names from each folder above the file.
func (p *pathLinker) near(relative string, yield func(string)) {
	for dir := range source.Ancestors(p.from) {
		if found := path.Join(dir, relative); !outside(found) {
			yield(found)
		}
	}
}

func outside(path string) bool { return path == ".." || strings.HasPrefix(path, "../") }

func (p *pathLinker) linkFile(relative, tail string) {
	if len(p.Named(baseName(tail))) == 0 {
		return
	}
	p.near(relative, func(file string) {
		// A manifest is read for a version or a name, and the tests already depend on it as settings.
		if isManifest(baseName(file)) {
			p.add(source.File(file), source.Reads)
		} else {
			p.add(source.File(file), source.Uses)
		}
	})
	p.addSuffix(tail, "")
}

// linkFolder links to the files that match pattern in the folders that relative may name.
func (p *pathLinker) linkFolder(relative, tail, pattern string) {
	if len(p.foldersNamed(baseName(tail))) == 0 && len(p.redirects) == 0 {
		return
	}
	found := false
	p.near(relative, func(dir string) {
		if p.HasDir(dir) {
			found = true
			p.add(source.Glob(join(dir, pattern)), source.Uses)
		}
	})
	if !found && len(p.foldersNamed(baseName(tail))) > 0 {
		p.addSuffix(tail, pattern)
	}
}

func (p *pathLinker) linkPattern(relative, tail string, anchored bool) {
	// A computed part may hold slashes.
	widen := func(pattern string) string {
		for strings.Contains(pattern, "**") {
			pattern = strings.ReplaceAll(pattern, "**", "*")
		}
		return strings.ReplaceAll(pattern, "*", "**")
	}
	if dir := fixedFolder(tail); dir != "." {
		p.linkFolder(fixedFolder(relative), dir, widen(tail[len(dir)+1:]))
	} else if pattern := path.Join(source.Dir(p.from), widen(relative)); (anchored || p.opens) && !outside(pattern) {
		p.add(source.Glob(pattern), p.far)
	}
}

// addSuffix links to the files whose paths end in tail or, given a pattern, to its matches
// in such folders. A single name is too common to be looked for beyond the file's project.
func (p *pathLinker) addSuffix(tail, pattern string) {
	scope := "."
	if !strings.Contains(tail, "/") {
		scope = p.project(p.from)
	}
	name := groupName(suffixGroup, scope+"\x00"+tail+"\x00"+pattern)
	p.edges = append(p.edges, newEdge(p.group(name), p.far, false))
}

func (t *tree) linkSuffix(name string) []edge {
	parts := strings.SplitN(name, "\x00", 3)
	scope, tail, pattern := parts[0], parts[1], parts[2]
	candidates := t.Named(baseName(tail))
	if pattern != "" {
		candidates = t.foldersNamed(baseName(tail))
	}
	var edges []edge
	ending := "/" + tail
	for _, found := range candidates {
		if !within(scope, found) || found != tail && !strings.HasSuffix(found, ending) {
			continue
		}
		to := t.graph.files.ids[found]
		if pattern != "" {
			to = t.group(groupName(globGroup, join(found, pattern)))
		}
		edges = append(edges, newEdge(to, source.Imports, false))
	}
	return edges
}
