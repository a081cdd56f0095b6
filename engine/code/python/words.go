package python

import (
	"bytes"

	"keel/engine/code/source"
)

const shortestKeyword = len("run")

// word acts on the identifier src[start:end], and gives the place to go on from.
func (s *scanner) word(start, end int) int {
	f := &s.facts
	switch word := s.src[start:end]; string(word) {
	case "import", "cimport":
		c := cursor{src: s.src, at: end}
		s.plainImport(&c, refImport)
		return c.at
	case "from":
		if c := (cursor{src: s.src, at: end}); s.fromImport(&c, refImport) {
			return c.at
		}
	case "def", "class":
		return s.definition(start, end)

	case "import_module", "__import__", "run_module", "importorskip", "import_string", "resolve_name", "import_from_string":
		s.loader(end)
	case "iter_modules", "walk_packages":
		s.walker(end)
	case "spec_from_file_location", "run_path", "SourceFileLoader", "load_source", "execfile":
		f.Flags |= loadsByPath
		s.pathCall(end)
	case "module_from_spec", "load_module":
		f.Flags |= loadsByPath
	case "exec":
		f.RunsCode = true
		s.noteExamples(evaluates)
	case "fileConfig", "unsafe_load", "UnsafeLoader", "Unpickler", "testfile", "DocFileSuite", "Sybil":
		s.add(refPrefix, nil)
	case "dictConfig":
		f.Flags |= loadsSettings
	case "entry_points", "iter_entry_points", "load_entry_point", "load_setuptools_entrypoints":
		f.Flags |= loadsEntries
	case "patch", "monkeypatch", "find_spec", "from_object", "ROOT_URLCONF", "urlpatterns":
		f.Flags |= namesModules
	case "INSTALLED_APPS", "autodiscover_tasks":
		f.Flags |= namesApps
	case "pytest_plugins":
		f.Flags |= namesModules | sessionWide
	case "testmod", "DocTestSuite", "DocTestFinder":
		f.Flags |= runsDoctests
	case "TestCase":
		f.Flags |= hasTestCase
	case "__file__", "__path__", "__package__":
		f.Flags |= findsItself
	case "__all__":
		f.Flags |= hasAll
	case "Extension", "cythonize", "ext_modules":
		f.Flags |= buildsNative
	case "package_dir":
		s.packageDirs(end)

	case "addsitedir", "syspath_prepend", "extend_path":
		f.Flags |= editsPath
	case "path", "executable", "system", "popen", "execv", "execvp", "execl", "execlp", "spawnv", "walk", "load", "loads", "locate":
		if s.member(string(s.src[s.ownerStart(start):end])) {
			s.pathCall(end)
		}
	case "create_subprocess_exec", "create_subprocess_shell", "script_runner", "runpytest", "runpytest_subprocess":
		f.Flags |= spawns
		s.pathCall(end)
	case "run", "call", "check_call", "check_output", "Popen":
		if s.has(spawns) {
			s.pathCall(end)
		}

	case "listdir", "scandir", "iterdir", "glob", "iglob", "rglob":
		f.Flags |= listsFolders
		s.readCall(end)
	case "open", "read_text", "read_bytes", "read_binary", "open_text", "open_binary", "files", "get_data",
		"resource_filename", "resource_string", "resource_stream", "copytree", "copyfile", "load_dotenv",
		"read_csv", "read_json", "read_parquet", "read_excel", "loadtxt", "genfromtxt", "ConfigParser", "ZipFile",
		"FileSystemLoader", "PackageLoader", "render_template", "get_template", "Jinja2Templates":
		s.readCall(end)
	case "Path", "PurePath", "joinpath", "with_name":
		s.pathCall(end)
	case "join":
		if !s.after(start, `".`) && !s.after(start, `'.`) {
			s.pathCall(end)
		}
	}
	return end
}

// member acts on a name that is too common to count without its module, and says whether it knows it.
func (s *scanner) member(name string) bool {
	switch f := &s.facts; name {
	case "sys.path":
		f.Flags |= editsPath
	case "sys.executable":
		f.Flags |= spawns | namesPython
	case "os.system", "os.popen", "os.execv", "os.execvp", "os.execl", "os.execlp", "os.spawnv":
		f.Flags |= spawns
	case "os.walk":
		f.Flags, f.ReadsFiles = f.Flags|listsFolders, true
	case "pickle.load", "dill.load", "joblib.load", "torch.load":
		f.Flags, f.ReadsFiles = f.Flags|loadsSettings, true
	case "pickle.loads", "dill.loads":
		f.Flags |= loadsSettings
	case "pydoc.locate":
		s.add(refPrefix, nil)
	default:
		return false
	}
	return true
}

// ownerStart gives the start of "a" in "a.b", where "b" starts at i.
func (s *scanner) ownerStart(i int) int {
	if s.after(i, ".") {
		for i--; i > 0 && isWord(s.src[i-1]); {
			i--
		}
	}
	return i
}

// imported acts on the modules whose very use says something.
func (s *scanner) imported(module []byte, names []string) {
	top, _, _ := bytes.Cut(module, []byte("."))
	switch string(top) {
	case "subprocess", "pexpect", "plumbum", "sh":
		s.facts.Flags |= spawns
	case "os", "sys", "pickle", "pydoc":
		for _, name := range names {
			s.member(string(module) + "." + name)
		}
	case "stevedore":
		s.facts.Flags |= loadsEntries
	case "lazy_loader":
		s.add(refPrefix, []byte("."))
	case "hydra", "alembic", "nbclient", "papermill", "venusian":
		s.add(refPrefix, nil)
	}
}

// renamed acts on "import name as other": calls of a loader by another name cannot be followed.
func (s *scanner) renamed(name []byte) {
	switch string(name) {
	case "import_module", "run_module", "import_string", "resolve_name", "iter_modules", "walk_packages",
		"spec_from_file_location", "run_path":
		s.add(refPrefix, nil)
	}
}

func (s *scanner) after(start int, text string) bool {
	return start >= len(text) && string(s.src[start-len(text):start]) == text
}

// definition reads the name after "def" or "class".
func (s *scanner) definition(start, end int) int {
	c := cursor{src: s.src, at: end}
	name := c.word()
	if len(name) == 0 || c.at < len(s.src) && (s.src[c.at] == '"' || s.src[c.at] == '\'') {
		return end
	}
	if name[0] != '_' && (start == 0 || s.src[start-1] == '\n' || s.after(start, "\nasync ")) {
		s.facts.Exports = append(s.facts.Exports, string(name))
	}
	if hook, ok := bytes.CutPrefix(name, []byte("pytest_")); ok && !bytes.HasPrefix(hook, []byte("runtest_")) &&
		string(hook) != "generate_tests" {
		s.facts.Flags |= sessionWide
	}
	return c.at
}

func (s *scanner) pathCall(end int) bool {
	text, isCall := source.Arguments(s.src, end)
	s.pathUntil = max(s.pathUntil, end+1+len(text))
	return isCall
}

func (s *scanner) readCall(end int) {
	if s.pathCall(end) {
		s.facts.ReadsFiles = true
	}
}

// loader works out how much a call such as import_module(...) may import.
func (s *scanner) loader(end int) {
	s.facts.Flags |= namesModules
	text, _ := source.Arguments(s.src, end)
	first, second, _ := bytes.Cut(text, []byte(","))
	body, alone := leadingString(first)
	name, rest := splitDotted(body)
	switch {
	case startsWithOwnName(first):
		s.add(refPrefix, []byte("."))
	case len(name) > 0 && name[0] == '.':
		s.relativeLoader(name, second)
	case len(name) == 0 && len(second) > 0 && s.after(end, "import_module"): // An anchor is for a relative name.
		s.relativeLoader([]byte("."), second)
	case alone && len(rest) == 0 && !bytes.Contains(second, []byte("fromlist")) && bytes.Count(second, []byte(",")) < 2:
		s.add(refName, name)
	case alone && len(rest) == 0:
		s.add(refPrefix, name)
	default:
		s.add(refPrefix, name[:max(bytes.LastIndexByte(name, '.'), 0)])
	}
}

func (s *scanner) relativeLoader(name, anchor []byte) {
	anchor = bytes.TrimPrefix(bytes.TrimSpace(anchor), []byte("package="))
	dots := len(name) - len(bytes.TrimLeft(name, "."))
	body, alone := leadingString(anchor)
	switch anchored, rest := splitDotted(body); {
	case string(anchor) == "__name__" || string(anchor) == "__package__":
		s.add(refPrefix, name[:dots])
	case alone && len(rest) == 0 && dots == 1:
		s.add(refPrefix, anchored)
	default:
		s.add(refPrefix, nil)
	}
}

// walker handles pkgutil's calls, which list the modules on a package's path.
func (s *scanner) walker(end int) {
	text, _ := source.Arguments(s.src, end)
	if bytes.HasPrefix(bytes.TrimPrefix(bytes.TrimSpace(text), []byte("path=")), []byte("__path__")) {
		s.add(refPrefix, []byte("."))
	} else {
		s.add(refPrefix, nil)
	}
}

// leadingString gives the body of the string that starts an expression, and whether it is all of it.
func leadingString(expression []byte) (body []byte, alone bool) {
	expression = bytes.TrimSpace(expression)
	if expression = bytes.TrimPrefix(expression, []byte("f")); len(expression) == 0 || expression[0] != '"' && expression[0] != '\'' {
		return nil, false
	}
	body, rest, _ := bytes.Cut(expression[1:], expression[:1])
	return body, len(rest) == 0
}

func startsWithOwnName(expression []byte) bool {
	expression = bytes.TrimSpace(expression)
	for _, start := range [...]string{
		`__name__ +`, `__package__ +`, `f"{__name__}.`, `f'{__name__}.`, `f"{__package__}.`, `f'{__package__}.`,
	} {
		if bytes.HasPrefix(expression, []byte(start)) {
			return true
		}
	}
	return false
}

// packageDirs reads package_dir={"name": "folder"} in a setup.py.
func (s *scanner) packageDirs(end int) {
	c := cursor{src: s.src[:min(end+maxName, len(s.src))], at: end, bracketed: true}
	if !c.take('=') || !c.take('{') {
		return
	}
	table, _, _ := bytes.Cut(c.src[c.at:], []byte("}"))
	for pair := range bytes.SplitSeq(table, []byte(",")) {
		key, value, _ := bytes.Cut(pair, []byte(":"))
		name, _ := leadingString(key)
		if dir, alone := leadingString(value); alone {
			s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: refSetting, Text: keyPackageDir + string(name), Names: []string{string(dir)}})
			s.facts.Declares = []string{declManifest}
		}
	}
}
