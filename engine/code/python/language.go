// Package python tells the import graph what Python files depend on.
//
// It reads imports, the names of modules in strings, and the settings of pytest and of
// the packaging tools. It never runs Python, so it does not know the real sys.path:
// a name is linked to every file that it may mean, and only the likeliest counts as imported.
package python

import (
	"path"
	"strings"

	"keel/engine/code/source"
)

// Language is Python.
type Language struct{}

// The kinds of [source.Ref].
const (
	refImport  uint8 = iota // Text is a module, with leading dots if relative; Names follow "from ... import".
	refQuoted               // An import in a string, as given to exec or "python -c".
	refDoctest              // An import after ">>>".
	refName                 // A string that may name a module.
	refPrefix               // The package beneath which a module's name is computed; empty for any.
	refTail                 // The part of a dotted string that follows its computed start.
	refSetting              // Text is a manifest's dotted key; Names are its values.
)

// The bits of [source.Facts.Flags].
const (
	namesModules  uint32 = 1 << iota // Hands names to something that imports them, so one word may be a module.
	namesApps                        // The packages that it names are searched, as Django does.
	evaluates                        // Calls exec.
	namesProse                       // Names a Markdown or reStructuredText file.
	editsPath                        // Changes sys.path or PYTHONPATH.
	spawns                           // Starts programs.
	namesPython                      // Mentions the interpreter.
	isProgram                        // Asks whether it is __main__.
	hasAll                           // Has __all__.
	hasDoctest                       // Has a ">>>" example.
	runsDoctests                     // Runs other modules' examples.
	hasTestCase                      // Mentions unittest's TestCase.
	sessionWide                      // Holds pytest hooks or plugins, which act beyond their folder.
	loadsEntries                     // Looks up entry points.
	listsFolders                     // Lists a folder.
	findsItself                      // Asks where it lies.
	namesSuffix                      // Holds ".py" or a pattern that ends so.
	namesScript                      // Holds the name of one .py file.
	loadsByPath                      // Runs a file that it is given the path of.
	buildsNative                     // Declares a compiled extension.
	loadsSettings                    // Gives a table to a library that imports what the table names.
)

// The names under which [source.Tree.Declaring] finds files.
const (
	declPackage     = "python:package:" // Followed by the name of an __init__.py's folder.
	declProgram     = "python:program"
	declSessionWide = "python:session-wide"
	declApps        = "python:apps"
	declDoctests    = "python:runs-doctests"
	declManifest    = "python:manifest"
)

// Name implements [source.Language].
func (Language) Name() string { return "python" }

// Claims takes modules, manifests, and the documents that may hold doctests.
func (Language) Claims(file string) bool {
	return isModule(file) || isDocument(file) || isManifest(file)
}

// Scan implements [source.Language].
func (Language) Scan(file string, src []byte) source.Facts {
	switch {
	case isModule(file):
		facts := scanModule(src)
		if path.Base(file) == "__init__.py" {
			facts.Declares = append(facts.Declares, declPackage+path.Base(source.Dir(file)))
		}
		return facts
	case isDocument(file):
		return scanDocument(src)
	}
	return scanManifest(file, src)
}

func isModule(file string) bool {
	switch path.Ext(file) {
	case ".py", ".pyi", ".pyx", ".pxd":
		return true
	}
	return false
}

func isDocument(file string) bool {
	switch path.Ext(file) {
	case ".txt", ".rst", ".md", ".doctest":
		return true
	}
	return false
}

func isManifest(file string) bool {
	switch path.Base(file) {
	case "pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml":
		return true
	}
	return false
}

// join is path.Join for parts that are already clean.
func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func within(dir, file string) bool {
	return dir == "." || strings.HasPrefix(file, dir) && (len(file) == len(dir) || file[len(dir)] == '/')
}
