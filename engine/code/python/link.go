package python

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// linker gathers the edges of one file or group.
type linker struct {
	source.Links
	t       source.Tree
	dir     string
	folder  *folder
	anyRoot bool
}

func newLinker(t source.Tree, dir string) *linker {
	f := folderAt(t, dir)
	return &linker{t: t, dir: dir, folder: f, anyRoot: f.editsPath}
}

// Link implements [source.Language].
func (Language) Link(t source.Tree, file string, facts source.Facts) source.Links {
	if isManifest(file) {
		return source.Links{Role: source.Config}
	}
	if isDocument(file) && facts.Flags&hasDoctest == 0 {
		return source.Links{Role: source.Data}
	}
	l := newLinker(t, source.Dir(file))
	l.anyRoot = l.anyRoot || facts.Flags&editsPath != 0
	switch {
	case l.folder.pytest.collects(file, facts.Flags):
		l.Role = source.Test
		l.testSession(file)
	case isDocument(file):
		return source.Links{Role: source.Data}
	default:
		l.Role = source.Code
	}
	l.surroundings(file)
	l.refs(facts)
	l.habits(file, facts)
	return l.Links
}

func (l *linker) edge(kind source.Kind, to source.Target) {
	l.Edges = append(l.Edges, source.Edge{To: to, Kind: kind})
}

func (l *linker) uses(files ...string) {
	for _, file := range files {
		l.edge(source.Uses, source.File(file))
	}
}

// surroundings links what runs before any module: its package, and so on upwards.
func (l *linker) surroundings(file string) {
	init := l.folder.init
	if init == file && l.dir != "." {
		init = folderAt(l.t, source.Dir(l.dir)).init
	}
	if init != "" {
		l.uses(init)
	}
	l.edge(source.Configures, group(groupManifests, l.folder.project))
}

func (l *linker) testSession(file string) {
	l.uses(l.folder.conftests...)
	l.edge(source.Uses, group(groupSession, l.folder.project))
	if source.Dir(l.folder.init) == l.dir && l.folder.init != "" {
		return
	}
	// Outside packages, two test files of one name stop the collection.
	for _, namesake := range l.t.Named(path.Base(file)) {
		if within(l.folder.project, namesake) {
			l.edge(source.Reads, source.File(namesake))
		}
	}
}

func (l *linker) refs(facts source.Facts) {
	examplesRun := facts.Flags&hasDoctest != 0 && (l.Role == source.Test || len(l.t.Declaring(declDoctests)) > 0)
	for _, ref := range facts.Refs {
		switch ref.Kind {
		case refImport:
			l.importRef(ref, source.Imports)
		case refQuoted:
			l.importRef(ref, source.Uses)
		case refDoctest:
			if examplesRun {
				l.importRef(ref, source.Uses)
			}
		case refName:
			l.name(ref.Text, facts.Flags)
		case refTail:
			if facts.Flags&namesModules != 0 {
				l.tail(ref.Text)
			}
		case refPrefix:
			l.prefix(ref.Text)
		}
	}
}

func (l *linker) places(name string) []place {
	if strings.HasPrefix(name, ".") {
		return []place{relativePlace(l.t, l.dir, name)}
	}
	return places(l.t, l.folder, name, l.anyRoot)
}

func (l *linker) importRef(ref source.Ref, kind source.Kind) {
	found := l.places(ref.Text)
	local := false
	for i, p := range found {
		likely := kind
		if p.guessed || i > 0 && len(found[0].files) > 0 {
			likely = source.Uses
		}
		local = l.importPlace(p, ref.Names, likely) && !p.guessed || local
	}
	top, _, _ := strings.Cut(ref.Text, ".")
	switch {
	case kind != source.Imports || local && found[0].whole || isStandard(top):
	case top == "" || local:
		l.Unresolved = append(l.Unresolved, ref.Text)
	case !slices.Contains(l.External, top):
		l.External = append(l.External, top)
	}
}

// importPlace links a module and those of the names that are submodules. It says whether it found any file.
func (l *linker) importPlace(p place, names []string, kind source.Kind) bool {
	before := len(l.Edges)
	symbols := names
	if len(names) == 0 {
		symbols = []string{"*"}
	}
	for _, file := range p.files {
		l.Edges = append(l.Edges, source.Edge{To: source.File(file), Kind: kind, Names: symbols})
	}
	if !p.isDir {
		return len(l.Edges) > before
	}
	for _, name := range names {
		if name != "*" {
			for _, file := range placeAt(l.t, p.stem, name).files {
				l.Edges = append(l.Edges, source.Edge{To: source.File(file), Kind: kind, Names: []string{"*"}})
			}
		} else if len(p.files) > 0 && l.t.Facts(p.files[0]).Flags&hasAll != 0 { // __all__ may list submodules.
			l.edge(source.Uses, source.Glob(join(p.stem, "*.py")))
			l.edge(source.Uses, source.Glob(join(p.stem, "*/__init__.py")))
		}
	}
	return len(l.Edges) > before
}

// name links a string such as "shop.mail.send" to the module that holds the thing.
func (l *linker) name(name string, flags uint32) {
	if name == "" {
		return
	}
	for _, p := range l.places(name) {
		if p.guessed && flags&(namesModules|namesApps|spawns) == 0 {
			continue
		}
		l.uses(p.files...)
		if p.isDir {
			l.uses(join(p.stem, "__main__.py"))
		}
		if p.isDir && flags&listsFolders != 0 {
			l.edge(source.Reads, source.Glob(join(p.stem, "**")))
		}
		switch {
		case flags&namesApps == 0:
		case p.isDir:
			l.edge(source.Uses, group(groupModules, p.stem))
		case len(p.files) > 0 && path.Base(p.files[0]) == "apps.py":
			l.edge(source.Uses, group(groupModules, source.Dir(p.files[0])))
		}
	}
}

// tail links the end of a name such as f"{PACKAGE}.mail.send" from any package.
func (l *linker) tail(name string) {
	for _, root := range rootsHolding(l.t, name) {
		l.uses(placeAt(l.t, root, name).files...)
	}
}

// prefix links all that a computed name may import.
func (l *linker) prefix(name string) {
	if name == "" {
		l.edge(source.Uses, group(groupModules, "."))
		return
	}
	for _, p := range l.places(name) {
		l.uses(p.files...)
		if p.isDir {
			l.edge(source.Uses, group(groupModules, p.stem))
		}
	}
}

// habits links what a file may reach without naming it.
func (l *linker) habits(file string, facts source.Facts) {
	flags := facts.Flags
	forTests := l.Role == source.Test || source.InTestFolder(file) || path.Base(file) == "conftest.py"
	if flags&spawns != 0 && (forTests || flags&namesPython != 0 || l.namesCommand(facts.Paths)) {
		l.edge(source.Uses, group(groupPrograms, "."))
	}
	if flags&loadsEntries != 0 && path.Base(file) != "setup.py" {
		l.edge(source.Uses, group(groupEntries, "."))
	}
	if flags&listsFolders != 0 && flags&findsItself != 0 {
		l.edge(source.Reads, source.Glob(join(l.dir, "**/*.py")))
	}
	if flags&listsFolders != 0 && flags&namesSuffix != 0 {
		l.edge(source.Reads, source.Glob(join(l.folder.project, "**/*.py")))
	}
}

// namesCommand says whether any of a file's strings starts with a command that the repository installs.
func (l *linker) namesCommand(texts []string) bool {
	commands := source.Memo(l.t, "python commands", func(t source.Tree) (names []string) {
		for _, file := range t.Declaring(declManifest) {
			names = append(names, setting(t.Facts(file), keyCommand)...)
		}
		return names
	})
	return slices.ContainsFunc(texts, func(text string) bool {
		program, _, _ := strings.Cut(text, " ")
		return slices.Contains(commands, program)
	})
}
