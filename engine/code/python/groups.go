package python

import (
	"path"
	"strings"

	"keel/engine/code/source"
)

// A group's name is one of these, a colon and a folder.
const (
	groupManifests = "manifests" // What decides a project's dependencies and settings.
	groupSession   = "session"   // What pytest loads for every test of a project.
	groupModules   = "modules"   // Every module beneath a folder, but for the tests.
	groupPrograms  = "programs"  // What a child process may run.
	groupEntries   = "entries"   // Every entry point.
)

func group(kind, dir string) source.Target { return source.Group(kind + ":" + dir) }

// Group implements [source.Language].
func (Language) Group(t source.Tree, name string) []source.Edge {
	kind, dir, _ := strings.Cut(name, ":")
	l := newLinker(t, dir)
	switch kind {
	case groupManifests:
		l.manifests()
	case groupSession:
		l.session()
	case groupModules:
		l.modules()
	case groupPrograms:
		l.programs()
	case groupEntries:
		l.entryPoints()
	}
	return l.Edges
}

func (l *linker) manifests() {
	for dir := range source.Ancestors(join(l.dir, "x")) {
		for _, name := range append(manifestNames(),
			"uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile", "Pipfile.lock", ".python-version", "environment.yml") {
			file, kind := join(dir, name), source.Configures
			// What a plain setup.py imports and reads, such as the README, only describes the package.
			if name == "setup.py" && l.t.Facts(file).Flags&buildsNative == 0 {
				kind = source.Reads
			}
			l.edge(kind, source.File(file))
		}
		for _, pattern := range [...]string{"*requirements*.txt", "constraints*.txt", "requirements/*"} {
			l.edge(source.Configures, source.Glob(join(dir, pattern)))
		}
	}
}

func (l *linker) session() {
	for dir := range source.Ancestors(join(l.dir, "x")) {
		for _, name := range manifestNames() {
			for _, ref := range l.t.Facts(join(dir, name)).Refs {
				if ref.Kind == refSetting {
					l.sessionSetting(ref)
				}
			}
		}
	}
	for _, root := range l.folder.roots {
		l.uses(join(root, "sitecustomize.py"), join(root, "usercustomize.py"))
	}
	for _, file := range l.t.Declaring(declSessionWide) {
		f := folderAt(l.t, source.Dir(file))
		if f.project == l.dir && (path.Base(file) == "conftest.py" || f.pytest.collects(file, 0)) {
			l.uses(file)
		}
	}
	for _, file := range l.t.Declaring(declApps) {
		// Django's settings are often chosen by the environment, and set up before any test.
		if folderAt(l.t, source.Dir(file)).project == l.dir && strings.Contains(file, "settings") {
			l.uses(file)
		}
	}
	for _, file := range l.t.Declaring(declManifest) {
		// Libraries, pytest among them, load the plugins of any installed project.
		newLinker(l.t, source.Dir(file)).targets(l, setting(l.t.Facts(file), keyPlugin))
	}
}

// sessionSetting links the modules that pytest's settings name: plugins, warning classes, Django's settings.
func (l *linker) sessionSetting(ref source.Ref) {
	switch key, _ := strings.CutPrefix(ref.Text, keyPytest); key {
	case ref.Text, "testpaths", "pythonpath", "python_files", "norecursedirs", "markers":
	case "addopts":
		for i, option := range ref.Names {
			for _, flag := range [...]string{"-p", "--ds=", "--ds"} {
				if name, ok := strings.CutPrefix(option, flag); ok && name != "" {
					l.name(name, namesModules)
				} else if ok && i+1 < len(ref.Names) {
					l.name(ref.Names[i+1], namesModules)
				}
			}
		}
		if len(ref.Names) == 1 && !strings.HasPrefix(ref.Names[0], "-") && !l.t.HasDir(join(l.dir, ref.Names[0])) {
			l.name(ref.Names[0], 0) // One item of a TOML list, perhaps after "-p".
		}
	case "filterwarnings":
		if fields := strings.Split(strings.Join(ref.Names, " "), ":"); len(fields) > 2 {
			l.name(fields[2], namesModules)
		}
	default:
		for _, value := range ref.Names {
			if name := value[strings.LastIndexByte(value, '=')+1:]; strings.Contains(name, ".") || strings.Contains(key+value, "SETTINGS") {
				l.name(name, namesModules)
			}
		}
	}
}

// targets resolves entry points such as "shop.cli:main", and gives the edges to another linker.
func (l *linker) targets(to *linker, targets []string) {
	for _, target := range targets {
		module, _, _ := strings.Cut(target, ":")
		l.name(strings.TrimSpace(module), namesModules)
	}
	to.Edges = append(to.Edges, l.Edges...)
}

func (l *linker) modules() {
	for _, file := range l.t.Under(l.dir) {
		if !isModule(file) || path.Base(file) == "conftest.py" {
			continue
		}
		if !folderAt(l.t, source.Dir(file)).pytest.collects(file, 0) {
			l.uses(file)
		}
	}
}

func (l *linker) programs() {
	l.edge(source.Uses, group(groupEntries, "."))
	l.uses(l.t.Named("__main__.py")...)
	for _, file := range l.t.Declaring(declProgram) {
		if !folderAt(l.t, source.Dir(file)).pytest.collects(file, 0) {
			l.uses(file)
		}
	}
}

func (l *linker) entryPoints() {
	for _, file := range l.t.Declaring(declManifest) {
		facts := l.t.Facts(file)
		newLinker(l.t, source.Dir(file)).targets(l, append(setting(facts, keyScript), setting(facts, keyPlugin)...))
	}
	l.uses(l.t.Named("setup.py")...)
}
