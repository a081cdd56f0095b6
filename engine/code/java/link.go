package java

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// linker gathers the edges of one file or group.
type linker struct {
	source.Links
	t source.Tree
	location
	flags uint32
	// visible holds the packages whose types need no import of their own.
	visible []members
	// imported holds the simple names that have an import of their own.
	imported []string
	// callsLibrary and callsModule say that the code calls what may look for its resources.
	callsLibrary, callsModule bool
}

// Link implements [source.Language].
func (Language) Link(t source.Tree, file string, facts source.Facts) source.Links {
	l := linker{t: t, location: locate(t, file), flags: facts.Flags}
	switch {
	case isBuildFile(file):
		l.Role = source.Config
		for _, name := range texts(facts, refQuoted) {
			l.uses(declaring(t, name)...)
		}
		for _, base := range texts(facts, refFile) { // The input of a generator or a checker.
			l.edge(source.Reads, source.Glob(path.Join(source.Dir(file), "**", base)))
		}
	case isSource(file) && !l.resource:
		l.source(file, facts)
	default:
		l.strings(facts)
		if facts.Flags&startsBeans != 0 {
			l.edge(source.Uses, l.containerGroup())
		}
	}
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

func (l *linker) source(file string, facts source.Facts) {
	l.Edges = make([]source.Edge, 0, len(facts.Refs)+16)
	l.Role = source.Code
	if isTest(l.t, file, facts, l.location) {
		l.Role = source.Test
		l.edge(source.Configures, group(groupBuild, l.module))
		l.edge(source.Uses, group(groupAmbient, l.module))
	}
	pkg := only(facts, refPackage).Text
	l.see(pkg, isForeign(file))
	l.uses(l.visible[0][packageInfo]...)
	l.uses(l.visible[0][stem(file)+"BeanInfo"]...)
	for _, ref := range facts.Refs {
		switch ref.Kind {
		case refImport, refWildcard:
			l.importRef(ref, isForeign(file))
		case refQualified:
			l.qualified(ref.Text, isForeign(file))
		}
	}
	l.mentions(only(facts, refMentions).Text)
	l.strings(facts)
	l.habits(file, facts)
}

// see makes a package's types visible.
func (l *linker) see(pkg string, foreign bool) bool {
	m := membersOf(l.t, pkg)
	l.visible = append(l.visible, m)
	if foreign { // Functions and properties outside classes have lower-case names, which are not noted.
		l.edge(source.Uses, group(groupForeign, pkg))
	}
	return len(m) > 0
}

// imports links a type. Where several modules declare it, the file's own is the one that it is compiled with.
func (l *linker) imports(files []string, symbol string) {
	own := func(file string) bool { return l.module == "." || strings.HasPrefix(file, l.module+"/") }
	shadowed := len(files) > 1 && slices.ContainsFunc(files, own)
	for _, file := range files {
		kind := source.Imports
		if !own(file) {
			l.callsModule = true
			if shadowed {
				kind = source.Uses
			}
		}
		l.Edges = append(l.Edges, source.Edge{To: source.File(file), Kind: kind, Names: []string{symbol}})
	}
	if len(files) > 0 && l.flags&(isComponent|isInjected|isAnnotated) != 0 && l.flags&(hasTests|isInjected) != hasTests &&
		len(l.t.Declaring(declSubtype+symbol)) > 0 {
		l.edge(source.Uses, group(groupInjected, symbol))
	}
}

func (l *linker) importRef(ref source.Ref, foreign bool) {
	_, symbol := splitLast(ref.Text)
	if strings.HasPrefix(ref.Text, "java.") {
		return
	}
	files := declaring(l.t, ref.Text)
	l.imports(files, symbol)
	pkg := packageOf(ref.Text)
	switch {
	case ref.Kind == refImport && len(files) > 0:
		l.imported = append(l.imported, symbol)
	case len(files) > 0:
	case ref.Kind == refWildcard && l.see(ref.Text, foreign):
	case isStandard(ref.Text):
	case l.undeclared(ref.Text, foreign):
		if !foreign {
			l.Unresolved = append(l.Unresolved, ref.Text)
		}
	default:
		l.External = append(l.External, pkg)
		l.callsLibrary = l.callsLibrary || !isPassive(pkg)
	}
}

// undeclared links a name that lies in one of the repository's packages, though no file declares it:
// it is generated, or a foreign file's. It says whether there is such a package.
func (l *linker) undeclared(name string, foreign bool) bool {
	pkg := packageOf(name)
	for foreign && pkg != "" && len(l.t.Declaring(declPackage+pkg)) == 0 && !hasCapitalPart(name) {
		pkg, _ = splitLast(pkg)
	}
	if pkg == "" || len(l.t.Declaring(declPackage+pkg)) == 0 {
		return false
	}
	if hasCapitalPart(name) {
		l.edge(source.Uses, group(groupPackage, pkg))
	} else {
		l.edge(source.Uses, group(groupForeign, pkg))
	}
	return true
}

func (l *linker) qualified(name string, foreign bool) {
	if files := declaring(l.t, name); len(files) > 0 {
		_, symbol := splitLast(name)
		l.imports(files, symbol)
	} else if !l.undeclared(name, foreign) && hasAnyPrefix(name, "org.", "com.", "io.", "net.", "jakarta.") && !isStandard(name) {
		l.callsLibrary = l.callsLibrary || !isPassive(name)
	}
}

func (l *linker) mentions(names string) {
	for name := range strings.FieldsSeq(names) {
		for _, m := range l.visible {
			if files := m[name]; files == nil {
				l.uses(m.generatedFrom(name)...)
			} else if !slices.Contains(l.imported, name) {
				l.imports(files, name)
			}
		}
	}
}

// strings links the classes, packages and resources that strings name.
func (l *linker) strings(facts source.Facts) {
	for _, ref := range facts.Refs {
		switch ref.Kind {
		case refQuoted:
			if files := declaring(l.t, ref.Text); l.flags&listsTests != 0 {
				l.usesUnlessTest(files)
			} else {
				l.uses(files...)
			}
			if l.flags&loadsByPrefix != 0 {
				l.edge(source.Uses, group(groupPackage, ref.Text))
			}
			if l.flags&selectsPackage != 0 {
				l.edge(source.Uses, group(groupSuite, ref.Text))
			}
		case refPrefix:
			if l.flags&loadsByPrefix != 0 || len(l.t.Declaring(declPackage+ref.Text)) > 0 {
				l.edge(source.Uses, group(groupBeneath, ref.Text))
			}
		case refFile:
			for _, file := range l.t.Named(ref.Text) {
				if isWiring(file) && anyClassPath(l.t, l.module).holds(locate(l.t, file).module) {
					l.uses(file)
				}
			}
		}
	}
}

func (l *linker) containerGroup() source.Target {
	if l.Role == source.Test {
		return group(groupOwnBeans, l.module)
	}
	return group(groupBeans, l.module)
}

// habits links what a file may reach without naming it.
func (l *linker) habits(file string, facts source.Facts) {
	has := func(all uint32) bool { return l.flags&all == all }
	if has(startsBeans) {
		l.edge(source.Uses, l.containerGroup())
	}
	if has(loadsAnyClass) || has(spawns) && l.forTests {
		l.edge(source.Uses, group(groupClasses, l.module))
	}
	if has(selectsPackage) && len(texts(facts, refQuoted)) == 0 {
		l.edge(source.Uses, group(groupSuite, ""))
	}
	if has(loadsServices) {
		l.edge(source.Uses, group(groupProviders, l.module))
	}
	if has(loadsBundles) {
		l.uses(slices.Concat(l.t.Declaring(declSubtype+"ListResourceBundle"), l.t.Declaring(declSubtype+"ResourceBundle"))...)
	}
	if has(listsFolders | namesSuffix) {
		l.edge(source.Reads, source.Glob("**/*.java"))
	}
	if facts.ReadsFiles || l.callsLibrary || l.callsModule {
		l.edge(source.Reads, group(groupOwnResources, l.module))
	}
	if facts.ReadsFiles || l.callsLibrary {
		l.edge(source.Reads, group(groupResources, l.module))
	}
	if l.callsLibrary {
		l.edge(source.Uses, group(groupWiring, l.module))
	}
	if l.callsLibrary && l.forTests {
		l.edge(source.Uses, group(groupTestWiring, l.module))
	}
	if path.Base(file) == "module-info.java" {
		l.Role = source.Config
	}
}
