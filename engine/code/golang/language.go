// Package golang tells the import graph what Go files depend on.
//
// The unit is the package: a file depends on every file of each package that it imports, and
// a test on every file of its own. Files count whatever their build constraints, since tests may
// run with any tags on any system. Only "//go:build ignore" takes a file out of its package.
package golang

import (
	"path"

	"keel/engine/code/source"
)

// Language is Go.
type Language struct{}

// The kinds of [source.Ref].
const (
	refImport  uint8 = iota // Text is the path; Names are the symbols that the file takes from it.
	refEmbed                // Text is a pattern.
	refNamed                // Text may be an import path: a string, or the package in a go:linkname.
	refModule               // Text is the module's path.
	refReplace              // Text is a module's path, and Names[0] the folder that stands in for it.
)

// The bits of [source.Facts.Flags].
const (
	isMain        uint32 = 1 << iota // In package main.
	usesC                            // Imports "C".
	helpsTests                       // Is a test, or imports "testing".
	spawns                           // Starts programs.
	namesGoTool                      // Holds the string "go".
	namesGoVerb                      // Holds a string such as "build".
	namesShell                       // Holds the string "make", "sh" or "bash".
	loadsPackages                    // Reads Go source by package.
	listsFolders                     // Lists a folder.
	namesSuffix                      // Holds ".go" or a pattern that ends so.
	namesParent                      // Holds a path that leaves the folder, or "./...".
	runsOthers                       // Starts a program that is neither git nor itself.
	readsSource                      // Reads Go files that it does not name, or has the go command do so.
)

// The names under which [source.Tree.Declaring] finds files.
const (
	declProgram     = "go:program"
	declIgnored     = "go:ignored"
	declReadsSource = "go:reads-source"
)

// Name implements [source.Language].
func (Language) Name() string { return "go" }

// Claims takes source files, go.mod and go.work.
func (Language) Claims(file string) bool { return path.Ext(file) == ".go" || isManifest(file) }

func isManifest(file string) bool {
	base := path.Base(file)
	return base == "go.mod" || base == "go.work"
}

// Scan implements [source.Language].
func (Language) Scan(file string, src []byte) source.Facts {
	if isManifest(file) {
		return scanManifest(src)
	}
	return scanSource(src, isTestFile(file))
}
