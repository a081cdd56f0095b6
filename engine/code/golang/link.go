package golang

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// A group's name is one of these, a colon and a folder.
const (
	groupPackage  = "package"  // What importing the folder builds.
	groupTests    = "tests"    // What "go test" adds to that.
	groupModule   = "module"   // What decides a module's versions.
	groupNative   = "native"   // What C and assembly may include.
	groupPrograms = "programs" // Every main package.
)

func group(kind, dir string) source.Target { return source.Group(kind + ":" + dir) }

type linker struct {
	source.Links
	t      source.Tree
	dir    string
	module string
}

func (l *linker) edge(kind source.Kind, to source.Target) {
	l.Edges = append(l.Edges, source.Edge{To: to, Kind: kind})
}

// Link implements [source.Language].
func (Language) Link(t source.Tree, file string, facts source.Facts) source.Links {
	dir := source.Dir(file)
	l := linker{t: t, dir: dir, module: moduleOf(t, dir)}
	l.Role = l.role(file)
	if isManifest(file) {
		return l.Links
	}
	l.edge(source.Configures, group(groupModule, l.module))
	switch {
	case !l.isBuilt(file):
	case isTestFile(file):
		l.edge(source.Imports, group(groupPackage, dir))
		l.edge(source.Uses, group(groupTests, dir))
	default:
		l.edge(source.Uses, group(groupPackage, dir))
	}
	for _, ref := range facts.Refs {
		switch ref.Kind {
		case refImport:
			l.importRef(ref)
		case refEmbed:
			l.embed(ref.Text)
		case refNamed:
			for _, dir := range resolve(t, l.module, ref.Text).dirs {
				l.edge(source.Uses, group(groupPackage, dir))
			}
		}
	}
	l.habits(file, facts.Flags)
	return l.Links
}

func (l *linker) role(file string) source.Role {
	inModule := "/" + strings.TrimPrefix(file, l.module+"/")
	switch {
	case strings.Contains("/"+file, "/testdata/"):
		return source.Data
	case isManifest(file):
		return source.Config
	case !isTestFile(file), !l.isBuilt(file), strings.HasPrefix(inModule, "/vendor/"),
		strings.Contains(inModule, "/_"), strings.Contains(inModule, "/."):
		return source.Code
	}
	return source.Test
}

func isTestFile(file string) bool { return strings.HasSuffix(file, "_test.go") }

// isBuilt says whether some build takes a Go file into its folder's package or tests.
func (l *linker) isBuilt(file string) bool {
	first := path.Base(file)[0]
	_, ignored := slices.BinarySearch(l.t.Declaring(declIgnored), file)
	return !ignored && first != '_' && first != '.'
}

func (l *linker) importRef(ref source.Ref) {
	var r resolution
	if strings.HasPrefix(ref.Text, "./") || strings.HasPrefix(ref.Text, "../") {
		r = resolution{dirs: []string{path.Join(l.dir, ref.Text)}, local: true}
	} else {
		r = resolve(l.t, l.module, ref.Text)
	}
	for _, dir := range r.dirs {
		l.Edges = append(l.Edges, source.Edge{To: group(groupPackage, dir), Kind: source.Imports, Names: ref.Names})
	}
	switch {
	case r.local && len(r.dirs) == 0:
		l.Unresolved = append(l.Unresolved, ref.Text)
	case !r.local && !isStandard(ref.Text):
		l.External = append(l.External, ref.Text)
	}
}

// embed links a pattern's files, and all beneath the folders that it matches.
func (l *linker) embed(pattern string) {
	pattern = strings.TrimPrefix(pattern, "all:")
	if at := strings.IndexAny(pattern, `?[\`); at >= 0 {
		pattern = pattern[:at] + "**"
	}
	pattern = path.Join(l.dir, pattern)
	l.edge(source.Reads, source.Glob(pattern))
	l.edge(source.Reads, source.Glob(pattern+"/**"))
}

// habits links what a file may reach without naming it.
func (l *linker) habits(file string, flags uint32) {
	if flags&usesC != 0 {
		l.edge(source.Uses, group(groupNative, "."))
	}
	if flags&(helpsTests|isMain) == 0 && !strings.Contains(l.dir, "test") && !source.InTestFolder(file) {
		return
	}
	if flags&runsOthers != 0 && (flags&isMain == 0 || flags&(helpsTests|readsSource) != 0) {
		l.edge(source.Uses, group(groupPrograms, "."))
	}
	// A test may check the source itself, or point a reader of source at it.
	if flags&readsSource != 0 || l.callsSourceReader(file, flags) {
		l.edge(source.Reads, source.Glob(path.Join(l.module, "**/*.go")))
	}
}

func (l *linker) callsSourceReader(file string, flags uint32) bool {
	return slices.ContainsFunc(l.t.Declaring(declReadsSource), func(reader string) bool {
		dir := source.Dir(reader)
		return dir == l.dir && isTestFile(file) || flags&namesParent != 0 &&
			slices.ContainsFunc(l.Edges, func(e source.Edge) bool { return e.To == group(groupPackage, dir) })
	})
}

// nativeSources links all that C or assembly may include, since only the C compiler knows its search path.
func (l *linker) nativeSources() {
	for _, file := range l.t.Under(".") {
		switch path.Ext(file) {
		case ".h", ".hh", ".hpp", ".hxx", ".inc", ".def", ".c", ".cc", ".cpp", ".cxx", ".a":
			l.edge(source.Uses, source.File(file))
		}
	}
}

// Group implements [source.Language].
func (Language) Group(t source.Tree, name string) []source.Edge {
	kind, dir, _ := strings.Cut(name, ":")
	l := linker{t: t, dir: dir}
	switch kind {
	case groupPackage:
		l.packageFiles()
	case groupTests:
		l.testFiles()
	case groupNative:
		l.nativeSources()
	case groupModule:
		l.manifests()
	case groupPrograms:
		for _, file := range t.Declaring(declProgram) {
			if !isTestFile(file) {
				l.edge(source.Uses, source.File(file))
			}
		}
	}
	return l.Edges
}

func (l *linker) packageFiles() {
	for _, file := range l.t.In(l.dir) {
		switch path.Ext(file) {
		case ".go":
			if !isTestFile(file) && l.isBuilt(file) {
				l.edge(source.Imports, source.File(file))
			}
		case ".s", ".S", ".sx", ".swig", ".swigcxx":
			l.edge(source.Uses, group(groupNative, "."))
			fallthrough
		case ".c", ".cc", ".cpp", ".cxx", ".m", ".h", ".hh", ".hpp", ".hxx", ".f", ".F", ".for", ".f90", ".syso":
			l.edge(source.Imports, source.File(file))
		}
	}
}

// testFiles links what one test binary holds, and the data that by custom is its own.
func (l *linker) testFiles() {
	for _, file := range l.t.In(l.dir) {
		if isTestFile(file) && l.isBuilt(file) {
			l.edge(source.Uses, source.File(file))
		}
	}
	if testdata := path.Join(l.dir, "testdata"); l.t.HasDir(testdata) {
		l.edge(source.Uses, source.Glob(testdata+"/**"))
	}
}

func (l *linker) manifests() {
	for _, name := range [...]string{"go.mod", "go.sum"} {
		l.edge(source.Configures, source.File(path.Join(l.dir, name)))
	}
	for dir := range source.Ancestors(path.Join(l.dir, "go.mod")) {
		for _, name := range [...]string{"go.work", "go.work.sum", "vendor/modules.txt"} {
			l.edge(source.Configures, source.File(path.Join(dir, name)))
		}
		// In a workspace, each module's requirements and replacements hold for all.
		if l.t.Has(path.Join(dir, "go.work")) {
			l.edge(source.Configures, source.Glob(path.Join(dir, "**/go.mod")))
		}
	}
	for _, ref := range l.t.Facts(path.Join(l.dir, "go.mod")).Refs {
		if ref.Kind == refReplace {
			l.edge(source.Configures, source.File(path.Join(l.dir, ref.Names[0], "go.mod")))
		}
	}
}
