package code

import (
	"slices"

	"keel/engine/code/graph"
	"keel/engine/code/parallel"
)

// Use is a file's use of a package from outside the repository.
type Use struct {
	Path string `json:"path"`
	// Specifiers are the package and its parts, as the file spells them.
	Specifiers []string `json:"specifiers,omitempty"`
	Symbols    []string `json:"symbols,omitempty"`
}

// Uses lists the files of one language that import an outside package, sorted. Owns says whether a specifier names it.
func (g *Graph) Uses(language string, owns func(specifier string) bool) []Use {
	files := g.Files()
	uses := make([]Use, len(files))
	parallel.For(len(files), func(inspector **graph.Inspector, i int) {
		if l := g.Language(files[i]); l == nil || l.Name() != language {
			return
		}
		if *inspector == nil {
			*inspector = g.Inspect(g.read)
		}
		details := (*inspector).File(files[i])
		if !slices.ContainsFunc(details.External, owns) {
			return
		}
		var specifiers, symbols []string
		for _, ref := range details.Facts.Refs {
			if owns(ref.Text) {
				specifiers, symbols = append(specifiers, ref.Text), append(symbols, ref.Names...)
			}
		}
		uses[i] = Use{files[i], sortedSet(specifiers), sortedSet(symbols)}
	})
	return slices.DeleteFunc(uses, func(u Use) bool { return u.Path == "" })
}
