package source

import (
	"iter"
	"strings"
)

// Tree is the repository as a language sees it: tracked files, and untracked ones that
// git does not ignore. Lists hold whole paths, are sorted, and must not be changed.
// The narrower the question, the rarer the need to link again.
type Tree interface {
	Has(path string) bool
	// HasDir says whether any file lies beneath dir.
	HasDir(dir string) bool
	// In lists the files directly in dir.
	In(dir string) []string
	// Under lists the files at any depth beneath dir.
	Under(dir string) []string
	// Extending lists the files whose path is this one and a dot and more, such as "a.d.ts" for "a".
	Extending(path string) []string
	// Named lists the files with this base name, such as "go.mod".
	Named(base string) []string
	// Declaring lists the files whose [Facts.Declares] hold the name.
	Declaring(name string) []string
	// Facts is empty for a file that is missing or that no language claims.
	Facts(path string) Facts
	// Read gives a file's text without a byte order mark, or nil.
	Read(path string) []byte
	// Memo is the untyped form of [Memo].
	Memo(key string, compute func(Tree) any) any
}

// Memo computes a value once for all files, and again when what it asked of its
// tree changes. The key names the language, the question and every input.
// Compute must use the tree that it is given, and must not come back to its own key.
func Memo[T any](t Tree, key string, compute func(Tree) T) T {
	value, _ := t.Memo(key, func(t Tree) any { return compute(t) }).(T)
	return value
}

// Dir is path.Dir for a path that is already clean.
func Dir(path string) string {
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		return path[:i]
	}
	return "."
}

// Ancestors yields the folders that hold path, from the nearest up to ".".
func Ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := Dir(path); yield(dir) && dir != "."; {
			dir = Dir(dir)
		}
	}
}
