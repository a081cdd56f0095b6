package source

// Kind says how a file depends on an edge's target. A path through a group is
// an import only if each of its edges is one.
type Kind uint8

// The kinds of edge. Test selection follows them all.
const (
	// Imports is a dependency that the source states. Only imports count for
	// the blast radius, for import rules and for cycles.
	Imports Kind = iota
	// Uses means that the target may run: a computed import, a conftest.py, an injected bean.
	Uses
	// Reads means that the target's bytes matter, but not what the target depends on.
	Reads
	// Configures is Uses for settings. If it selects every test, the answer is "the whole suite".
	Configures
)

// Form says how a [Target] names its files.
type Form uint8

// The forms of a target.
const (
	OneFile Form = iota
	Pattern
	Named
)

// Target is where an edge leads.
type Target struct {
	Form Form
	Text string
}

// File is one file. The edge exists only while the file does, so there is no need to ask first.
func File(path string) Target { return Target{OneFile, path} }

// Glob is every file that matches, now or later: see [Match].
func Glob(pattern string) Target { return Target{Pattern, pattern} }

// Group is a node that many files share, such as a Go package or a project's settings.
// Its edges come from [Language.Group]. Results show the files on either side, never the group.
func Group(name string) Target { return Target{Named, name} }

// Edge is one dependency. Repeats and edges to the file itself are dropped.
type Edge struct {
	To   Target
	Kind Kind
	// Names lists the imported symbols, for display. "*" stands for the whole module.
	Names []string
	// TypeOnly marks an import that is gone at run time. It selects tests, but closes no cycle.
	TypeOnly bool
}
