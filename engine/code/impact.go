package code

import (
	"slices"

	"keel/engine/code/graph"
	"keel/engine/code/source"
)

// Impact is the answer of get_impact.
type Impact struct {
	// Count is the blast radius: the length of Impacted.
	Count int `json:"count"`
	// NarrowedCount leaves out the files that use none of the changed symbols.
	NarrowedCount int            `json:"narrowed_count"`
	Changed       []Cause        `json:"changed"`
	Impacted      []ImpactedFile `json:"impacted"`
}

// Cause is a changed file.
type Cause struct {
	ChangedFile
	// Symbols is set only where the change provably lies within these exports.
	Symbols []string `json:"symbols,omitempty"`
}

// ImpactedFile is an unchanged file that imports a changed one, directly or not.
type ImpactedFile struct {
	Route
	Test bool `json:"test,omitempty"`
	// Unaffected says that the file uses none of the changed symbols, even indirectly. It still
	// breaks if the changed file no longer parses, so test selection takes no notice of this.
	Unaffected bool `json:"unaffected,omitempty"`
}

// Impact lists what the change reaches through imports.
func (c *Change) Impact() Impact {
	impact := Impact{Changed: []Cause{}, Impacted: []ImpactedFile{}}
	inspector := c.After.Inspect(c.After.read)
	var sources []string
	for _, file := range c.Files {
		symbols := c.changedSymbols(file.Path)
		impact.Changed = append(impact.Changed, Cause{file, symbols})
		if symbols == nil {
			sources = append(sources, file.Path)
			continue
		}
		for _, importer := range inspector.Importers(file.Path) {
			if c.After.IsLink(importer.Path) || slices.ContainsFunc(importer.Symbols, func(s string) bool { return s == "*" || slices.Contains(symbols, s) }) {
				sources = append(sources, importer.Path)
			}
		}
	}
	affected := sortedSet(sources, c.After.Dependents(sources...), c.Before.Dependents(sources...))
	for _, route := range c.compared.Impacted() {
		_, isAffected := slices.BinarySearch(affected, route.Path)
		impact.Impacted = append(impact.Impacted, ImpactedFile{route, c.After.IsTest(route.Path), !isAffected})
		if impact.Count++; isAffected {
			impact.NarrowedCount++
		}
	}
	return impact
}

// changedSymbols is nil where the whole file must count as changed.
func (c *Change) changedSymbols(path string) []string {
	narrower, ok := c.After.Language(path).(source.Narrower)
	if !ok || !c.Before.Has(path) || !c.After.Has(path) || c.Before.IsLink(path) || c.After.IsLink(path) {
		return nil
	}
	var versions [2][]byte
	for i, g := range [...]*Graph{c.Before, c.After} {
		content, err := g.read(path, graph.Regular, nil)
		if err != nil {
			return nil
		}
		versions[i] = graph.Text(content)
	}
	return narrower.ChangedSymbols(path, versions[0], versions[1])
}
