package graph

import (
	"maps"
	"slices"

	"keel/engine/code/parallel"
	"keel/engine/code/source"
)

// Inspector links files once more, for the details that the graph does not keep.
type Inspector struct{ tree tree }

// Inspect returns an inspector, which is for one goroutine.
func (g *Graph) Inspect(read Reader) *Inspector {
	l := newLinker(g, read)
	l.values = &g.inspected
	return &Inspector{tree{linker: l}}
}

// Import is an imported file and what is taken from it.
type Import struct {
	Path     string   `json:"path"`
	Symbols  []string `json:"symbols,omitempty"`
	TypeOnly bool     `json:"type_only,omitempty"`
}

// Details is what one file says about its dependencies.
type Details struct {
	Facts                source.Facts
	Imports              []Import
	External, Unresolved []string
}

// File gives the details of a file of the graph.
func (in *Inspector) File(path string) Details {
	_, n := in.tree.graph.find(path)
	if n == nil {
		return Details{}
	}
	in.tree.probes = in.tree.probes[:0]
	facts, links := in.tree.linkFile(n)
	return in.details(path, n.language, facts, links)
}

// Importers lists the files that import a file, sorted, each with what it takes from it.
func (in *Inspector) Importers(path string) []Import {
	importers := in.tree.graph.Importers(path)
	found := make([]Import, len(importers))
	parallel.For(len(importers), func(own *Inspector, i int) {
		own.tree.linker, own.tree.probes = in.tree.linker, own.tree.probes[:0]
		_, n := own.tree.graph.find(importers[i])
		_, links := own.tree.linkFile(n)
		found[i] = Import{Path: importers[i], TypeOnly: true}
		for _, e := range links.Edges {
			if slices.Contains(own.imported(n.language, e), path) {
				found[i].add(e)
			}
		}
		found[i].Symbols = distinct(found[i].Symbols)
	})
	return found
}

func (i *Import) add(e source.Edge) {
	i.Symbols, i.TypeOnly = append(i.Symbols, e.Names...), i.TypeOnly && e.TypeOnly
}

// Provision is a file that satisfies an import of another repository.
type Provision struct {
	Path     string
	Packages []string
}

// Provided links a file of another repository as if it lay in each project of this one, and lists
// the files that it then imports wherever one of its outside packages is outside no longer.
func (in *Inspector) Provided(base string, guest Details) []Provision {
	g := in.tree.graph
	var found []Provision
	// A folder of its own keeps the guest's relative imports from finding anything.
	const lodging = "\x01/\x01/\x01/\x01/\x01/\x01/\x01/\x01/"
	language := g.claim(base)
	if language == 0 {
		return nil
	}
	for _, project := range in.projects(language) {
		in.tree.probes = in.tree.probes[:0]
		path := join(project, lodging+base)
		here := in.details(path, language, guest.Facts, g.languages[language-1].Link(&in.tree, path, guest.Facts))
		packages := slices.DeleteFunc(slices.Clone(guest.External), func(name string) bool { return slices.Contains(here.External, name) })
		for _, imported := range here.Imports {
			if len(packages) > 0 && !slices.ContainsFunc(found, func(p Provision) bool { return p.Path == imported.Path }) {
				found = append(found, Provision{imported.Path, packages})
			}
		}
	}
	return found
}

// projects lists the root, and the folders whose manifest a language claims.
func (in *Inspector) projects(language uint8) []string {
	return source.Memo(&in.tree, "projects "+string(rune(language)), func(t source.Tree) []string {
		folders := []string{"."}
		for _, name := range manifests() {
			for _, manifest := range t.Named(name) {
				// A package.json is found by its name from anywhere.
				if name != "package.json" && in.tree.graph.claim(manifest) == language && !amongTests(manifest) {
					folders = append(folders, source.Dir(manifest))
				}
			}
		}
		return distinct(folders)
	})
}

func (in *Inspector) details(path string, language uint8, facts source.Facts, links source.Links) Details {
	imports := map[string]*Import{}
	for _, e := range links.Edges {
		for _, file := range in.imported(language, e) {
			if imports[file] == nil {
				imports[file] = &Import{Path: file, TypeOnly: true}
			}
			imports[file].add(e)
		}
	}
	delete(imports, path)
	d := Details{Facts: facts, External: distinct(links.External), Unresolved: distinct(links.Unresolved)}
	for _, file := range slices.Sorted(maps.Keys(imports)) {
		imports[file].Symbols = distinct(imports[file].Symbols)
		d.Imports = append(d.Imports, *imports[file])
	}
	return d
}

// imported lists the files that an edge imports.
func (in *Inspector) imported(language uint8, e source.Edge) []string {
	if e.Kind != source.Imports || e.To.Form != source.Named {
		return in.tree.importedDirectly(e)
	}
	return source.Memo(&in.tree, groupName(language, e.To.Text), func(source.Tree) []string {
		var files []string
		seen := map[string]bool{e.To.Text: true}
		for open := []string{e.To.Text}; len(open) > 0; open = open[1:] {
			for _, member := range in.tree.graph.languages[language-1].Group(&in.tree, open[0]) {
				files = append(files, in.tree.importedDirectly(member)...)
				if member.Kind == source.Imports && member.To.Form == source.Named && !seen[member.To.Text] {
					open, seen[member.To.Text] = append(open, member.To.Text), true
				}
			}
		}
		return files
	})
}

func (t *tree) importedDirectly(e source.Edge) []string {
	switch {
	case e.Kind != source.Imports:
	case e.To.Form == source.Pattern:
		files := t.graph.files.sorted
		return matching(files, t.realPattern(e.To.Text), func(i int) string { return files[i] })
	case e.To.Form == source.OneFile:
		if _, n := t.file(e.To.Text); n != nil {
			return []string{n.name}
		}
	}
	return nil
}
