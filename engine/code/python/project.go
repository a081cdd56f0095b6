package python

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

func manifestNames() []string {
	return []string{
		"pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml",
	}
}

// folder is what holds for all the files of one folder.
type folder struct {
	// project is the nearest folder with a manifest, or the root.
	project string
	// roots lists the folders likely to be on sys.path, the likeliest first.
	roots []string
	// init is the __init__.py here, or else the nearest above.
	init      string
	conftests []string
	// editsPath says that a conftest.py changes sys.path.
	editsPath bool
	pytest    pytestSettings
}

// pytestSettings holds what all the manifests above a folder say: which one counts
// depends on the arguments that pytest gets.
type pytestSettings struct {
	configured     bool
	testFiles      []string
	testPaths      []string
	doctestModules bool
	doctestFiles   []string
}

func folderAt(t source.Tree, dir string) *folder {
	return source.Memo(t, "python folder "+dir, func(t source.Tree) *folder {
		f := folder{project: ".", roots: []string{"."}}
		if dir != "." {
			f = *folderAt(t, source.Dir(dir))
		}
		var roots []string
		if init := join(dir, "__init__.py"); t.Has(init) {
			f.init = init
		} else {
			roots = append(roots, dir)
		}
		if conftest := join(dir, "conftest.py"); t.Has(conftest) {
			f.conftests = append(slices.Clip(f.conftests), conftest)
			f.editsPath = f.editsPath || t.Facts(conftest).Flags&editsPath != 0
		}
		for _, name := range manifestNames() {
			if file := join(dir, name); t.Has(file) {
				facts := t.Facts(file)
				f.project = dir
				f.pytest.read(dir, facts)
				roots = slices.Concat(roots, []string{dir}, configuredRoots(dir, facts))
			}
		}
		if f.project == dir {
			roots = append(roots, join(dir, "src"), join(dir, "lib"))
		}
		inherited := f.roots
		f.roots = nil
		for _, root := range slices.Concat(roots, inherited) {
			if !slices.Contains(f.roots, root) && t.HasDir(root) {
				f.roots = append(f.roots, root)
			}
		}
		return &f
	})
}

func configuredRoots(dir string, facts source.Facts) []string {
	var roots []string
	for _, key := range [...]string{keyPytest + "pythonpath", keyPytest + "python_paths", keyRoot, keyPackageDir} {
		for _, root := range setting(facts, key) {
			roots = append(roots, path.Join(dir, root))
		}
	}
	return roots
}

func (p *pytestSettings) read(dir string, facts source.Facts) {
	if !slices.ContainsFunc(facts.Refs, func(ref source.Ref) bool {
		return ref.Kind == refSetting && strings.HasPrefix(ref.Text, keyPytest)
	}) {
		return
	}
	files := setting(facts, keyPytest+"python_files")
	if len(files) == 0 {
		files = defaultTestFiles()
	}
	p.configured, p.testFiles, p.testPaths = true, slices.Concat(p.testFiles, files), nil
	for _, testPath := range setting(facts, keyPytest+"testpaths") {
		p.testPaths = append(p.testPaths, path.Join(dir, testPath))
	}
	options := setting(facts, keyPytest+"addopts")
	p.doctestModules = p.doctestModules || slices.Contains(options, "--doctest-modules")
	for i, option := range options {
		if pattern, ok := strings.CutPrefix(option, "--doctest-glob="); ok {
			p.doctestFiles = append(slices.Clip(p.doctestFiles), pattern)
		} else if option == "--doctest-glob" && i+1 < len(options) {
			p.doctestFiles = append(slices.Clip(p.doctestFiles), options[i+1])
		}
	}
}

func defaultTestFiles() []string { return []string{"test_*.py", "*_test.py"} }

// collects says whether a test runner takes the file.
func (p *pytestSettings) collects(file string, flags uint32) bool {
	inPaths := len(p.testPaths) == 0 || slices.ContainsFunc(p.testPaths, func(dir string) bool {
		return within(dir, file) || source.Match(dir, file) || source.Match(dir+"/**", file)
	})
	switch {
	case !inPaths && !strings.Contains(source.Dir(file), "test"): // A second suite is often run by naming its folder.
		return false
	case isDocument(file):
		return flags&hasDoctest != 0 && (matchesAny(p.doctestFiles, file) || matchesAny([]string{"test*.txt"}, file))
	case path.Ext(file) != ".py":
		return false
	case p.configured:
		return matchesAny(p.testFiles, file) || slices.Contains(p.testPaths, file) || p.doctestModules && flags&hasDoctest != 0
	}
	return matchesAny(defaultTestFiles(), file) || flags&hasTestCase != 0 && strings.HasPrefix(path.Base(file), "test")
}

// matchesAny follows pytest: a pattern without a slash is for the base name, one with a slash for the path's end.
func matchesAny(patterns []string, file string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if strings.Contains(pattern, "/") {
			return source.Match("**/"+strings.ReplaceAll(pattern, "*", "**"), file)
		}
		matched, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), path.Base(file))
		return matched
	})
}
