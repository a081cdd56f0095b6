package code

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"keel/config/spelling"
	"keel/engine/code/graph"
	"keel/engine/code/source"
	"keel/policy"
)

// ErrUnknownFile is wrapped by the error for a path that the graph does not hold.
var ErrUnknownFile = errors.New("no such file")

// Graph is the import graph at one moment. Its paths use slashes and start at the repository's root.
type Graph struct {
	*graph.Graph
	root string
	read graph.Reader
}

// IsTest says whether a test runner takes the file by name.
func (g *Graph) IsTest(path string) bool { return g.Role(path) == source.Test }

// Dependencies is the answer of get_dependencies.
type Dependencies struct {
	File string `json:"file"`
	// Language is empty for a file that keel does not parse.
	Language    string   `json:"language,omitempty"`
	Test        bool     `json:"test"`
	BlastRadius FileList `json:"blast_radius"`
	Imports     []Import `json:"imports"`
	// Importers gives each with the symbols that it takes from File.
	Importers []Import `json:"importers"`
	Exports   []string `json:"exports"`
	External  []string `json:"external"`
	// Unresolved lists imports that look local, but name no file.
	Unresolved []string `json:"unresolved"`
}

// Import is a file at the other end of an import, and the symbols that pass.
type Import = graph.Import

// FileList is a sorted list and its length, which stays when the list is paged.
type FileList struct {
	Count int      `json:"count"`
	Files []string `json:"files"`
}

func newFileList(sorted []string) FileList {
	return FileList{len(sorted), append([]string{}, sorted...)}
}

// Dependencies describes a file, given by its path from the root or by an absolute one.
func (g *Graph) Dependencies(file string) (Dependencies, error) {
	file, err := g.Find(file)
	if err != nil {
		return Dependencies{}, err
	}
	inspector := g.Inspect(g.read)
	details := inspector.File(file)
	d := Dependencies{
		File: file, Test: g.IsTest(file), BlastRadius: newFileList(g.Dependents(file)),
		Imports: append([]Import{}, details.Imports...), Importers: inspector.Importers(file),
		Exports: sortedSet(details.Facts.Exports), External: sortedSet(details.External), Unresolved: sortedSet(details.Unresolved),
	}
	if language := g.Language(file); language != nil && g.Role(file) != source.Data {
		d.Language = language.Name()
	}
	return d, nil
}

// Find gives the graph's path for a file as a user typed it, or an error that wraps [ErrUnknownFile].
func (g *Graph) Find(typed string) (string, error) {
	file := path.Clean(typed)
	if filepath.IsAbs(typed) {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil {
			file = filepath.Join(dir, filepath.Base(file))
		}
		file, _ = filepath.Rel(g.root, file)
	}
	if g.Has(file) {
		return file, nil
	}
	if slashed := path.Clean(strings.ReplaceAll(file, `\`, "/")); g.Has(slashed) {
		return slashed, nil
	}

	advice := "name a file that git tracks or does not ignore, by its path from " + g.root
	switch inside, namesakes := g.Under(file), g.Named(path.Base(file)); {
	case len(inside) > 0:
		advice = "it is a folder, so name a file in it, such as " + inside[0]
	case len(namesakes) > 0:
		advice = "paths start at the repository's root, as in " + policy.List(namesakes, 3)
	default:
		if nearest := spelling.Nearest(file, g.Under(source.Dir(file))); nearest != "" {
			advice = fmt.Sprintf("did you mean %q?", nearest)
		}
	}
	return "", fmt.Errorf("%w: %q: %s", ErrUnknownFile, typed, advice)
}
