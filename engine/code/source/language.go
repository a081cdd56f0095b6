// Package source is the contract between the import graph and its languages.
//
// A [Language] works in two pure steps. Scan turns one file's bytes into [Facts].
// Link turns those facts into edges, and learns about the rest of the repository
// only through a [Tree]. The graph records every question that Link asks, and
// links a file again exactly when an answer may have changed. A language
// therefore keeps no state: what it wants to work out once goes through [Memo].
//
// A language describes the tree as it is. Deleted, renamed and shadowing files
// are the graph's business, which compares the links before and after a change.
// So are symbolic links and byte order marks.
//
// Paths are clean, use slashes and start at the repository's root, which is ".".
package source

// Language scans and links the files of one language. Its methods are called concurrently.
type Language interface {
	// Name is short and lower-case, such as "python".
	Name() string
	// Claims says, from the path alone, whether Scan and Link want the file.
	// A language claims the manifests that it reads too. The first claim wins.
	Claims(path string) bool
	// Scan takes any bytes, in linear time. The buffer is reused, so the facts must not alias it.
	Scan(path string, src []byte) Facts
	// Link says what a claimed file is, and what it depends on.
	Link(t Tree, path string, facts Facts) Links
	// Group gives the edges of a node that Link or Group named with [Group].
	Group(t Tree, name string) []Edge
}

// Facts is what a file says, whatever lies around it. It is cached, so keep it small.
type Facts struct {
	// Refs and Flags mean what the language wants them to mean.
	Refs  []Ref
	Flags uint32
	// Declares lists the names under which [Tree.Declaring] finds the file.
	// All languages share them, so each uses a prefix of its own.
	Declares []string
	// Exports lists the symbols that the file offers, for display.
	Exports []string
	// Paths lists the strings that may name a file or a folder: see [Facts.AddPath].
	Paths []string
	// ReadsFiles says that the code opens files, and so may read any data file of its project.
	ReadsFiles bool
	// RunsCode says that the code starts programs or loads code by path,
	// so that the folders in Paths are run, and not only read.
	RunsCode bool
}

// Ref is one mention of something outside the file.
type Ref struct {
	Kind  uint8
	Text  string
	Names []string
}

// Role is what a file is to its project.
type Role uint8

// The roles of a file.
const (
	// Data is the role of any file that no language claims. When no edge names a
	// changed data file, every test of its project is selected.
	Data Role = iota
	// Code affects only the tests that reach it.
	Code
	// Test is code that a test runner takes by name.
	Test
	// Config is a manifest or a runner's settings. Tests reach it by [Configures] edges.
	// When none does, it counts as data that no edge names.
	Config
)

// Links is a file's place in the graph.
type Links struct {
	Role  Role
	Edges []Edge
	// External lists the packages that come from outside the repository, the standard library apart.
	External []string
	// Unresolved lists imports that look local, but name no file.
	Unresolved []string
}

// Narrower is a [Language] that can pin some changes to exported symbols.
type Narrower interface {
	// ChangedSymbols names the exports that an edit lies within, or is nil if the edit may affect any other.
	ChangedSymbols(path string, before, after []byte) []string
}
