package suite

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"keel/config/pattern"
	"keel/policy"
)

// found is a suite, and whether the tree holds tests for it yet.
type found struct {
	name     string
	command  Command
	hasTests bool
}

// Detect lists the suites of a tree. A project with no test yet counts only
// where there is nothing else to run, since a change may bring its first.
func Detect(tree Tree) []policy.Check {
	suites := slices.Concat(goSuites(tree), scriptSuites(tree), pytestSuites(tree), javaSuites(tree), cargoSuites(tree))
	if !slices.ContainsFunc(suites, func(s found) bool { return s.hasTests && s.command.Dir == "." }) {
		suites = append(suites, makeSuite(tree)...)
	}
	if slices.ContainsFunc(suites, func(s found) bool { return s.hasTests }) {
		suites = slices.DeleteFunc(suites, func(s found) bool { return !s.hasTests })
	}
	checks := []policy.Check{}
	for _, s := range suites {
		if s.command.Dir != "." {
			s.name += " (" + s.command.Dir + ")"
		}
		checks = append(checks, policy.Check{Name: s.name, Command: s.command.String(), Detected: true})
	}
	return checks
}

var notOwnCode = pattern.Lazy(`(?i)(^|/)([._][^/]*|node_modules|vendor|third_party|testdata|fixtures?|examples?|samples?|templates?|playground)/`)

// IsAside says whether a file is vendored code, a fixture or an example.
func IsAside(name string) bool {
	project, _, _ := strings.Cut(name, "/java/") // What follows is a package, such as com.example.
	return notOwnCode().MatchString(project)
}

// Projects lists the folders that hold one of the markers, outer ones first, but for those aside.
func Projects(names []string, markers ...string) []string {
	var dirs []string
	for _, name := range names {
		if slices.Contains(markers, path.Base(name)) && !notOwnCode().MatchString(name) {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.SortFunc(dirs, func(a, b string) int { return strings.Compare(path.Join("/", a), path.Join("/", b)) })
	return slices.Compact(dirs)
}

// Outermost drops each folder that lies in an earlier one.
func Outermost(dirs []string) []string {
	var outer []string
	for _, dir := range dirs {
		if !slices.ContainsFunc(outer, func(o string) bool { return Under(dir, o) }) {
			outer = append(outer, dir)
		}
	}
	return outer
}

func holds(tree Tree, dir string, is func(name string) bool) bool {
	return slices.ContainsFunc(tree.Names(), func(name string) bool {
		return Under(name, dir) && is(name) && !notOwnCode().MatchString(name)
	})
}

// Nearest is the closest folder above a file that holds one of the markers, or "".
func Nearest(tree fs.FS, name string, markers ...string) string {
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if Has(tree, dir, markers...) {
			return dir
		}
		if dir == "." {
			return ""
		}
	}
}

func goSuites(tree Tree) []found {
	var suites []found
	for _, dir := range Projects(tree.Names(), "go.mod") {
		text := "go test ./..."
		if outsideGoWork(tree, dir) {
			text = "GOWORK=off " + text
		}
		suites = append(suites, found{"go test", Command{Dir: dir, Text: text}, holds(tree, dir, func(name string) bool {
			return strings.HasSuffix(name, "_test.go") && Nearest(tree, name, "go.mod") == dir
		})})
	}
	return suites
}

// outsideGoWork says whether a go.work above the module leaves it out, so that go refuses to run there.
func outsideGoWork(tree Tree, module string) bool {
	root := Nearest(tree, path.Join(module, "go.mod"), "go.work")
	if root == "" {
		return false
	}
	data, _ := fs.ReadFile(tree, path.Join(root, "go.work"))
	work, err := modfile.ParseWork("go.work", data, nil)
	return err == nil && !slices.ContainsFunc(work.Use, func(u *modfile.Use) bool { return path.Join(root, u.Path) == module })
}

func scriptSuites(tree Tree) []found {
	var suites []found
	for _, dir := range Projects(tree.Names(), "package.json") {
		covered := slices.ContainsFunc(suites, func(s found) bool { return covers(tree, s.command.Dir, dir) })
		if !covered && ReadManifest(tree, dir).HasTests() {
			program, _ := PackageManager(tree, dir)
			suites = append(suites, found{program + " test", Command{Dir: dir, Text: program + " test"}, true})
		}
	}
	return suites
}

// covers says whether the test script of outer is taken to run the tests of inner: it
// does unless inner is a project apart, or needs another runner than the one that outer starts.
func covers(tree Tree, outer, inner string) bool {
	if !Under(inner, outer) || Has(tree, inner, LockFiles...) {
		return false
	}
	starts := Parse(ReadManifest(tree, outer).Scripts["test"]).Runner
	if !starts.ReportsTests() {
		return true
	}
	needs := Parse(ReadManifest(tree, inner).Scripts["test"]).Runners()
	return len(needs) == 0 || slices.Contains(needs, starts)
}

// PythonProjects lists the folders that hold a Python project.
func PythonProjects(names []string) []string {
	return Projects(names, "pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt")
}

func isPythonTest(name string) bool {
	base, ok := strings.CutSuffix(path.Base(name), ".py")
	return ok && (strings.HasPrefix(base, "test_") || strings.HasSuffix(base, "_test"))
}

func pytestSuites(tree Tree) []found {
	const text = "python3 -m pytest"
	var suites []found
	for _, dir := range Outermost(PythonProjects(tree.Names())) {
		if hasTests := holds(tree, dir, isPythonTest); hasTests || Has(tree, dir, "pytest.ini") {
			suites = append(suites, found{"pytest", Command{Dir: dir, Text: text}, true})
		} else if dir == "." && Has(tree, dir, "pyproject.toml", "setup.py") {
			suites = append(suites, found{"pytest", Command{Dir: dir, Text: text}, false})
		}
	}
	if len(suites) == 0 && holds(tree, ".", isPythonTest) {
		suites = append(suites, found{"pytest", Command{Dir: ".", Text: text}, true})
	}
	return suites
}

var gradleFiles = []string{"settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"}

// JavaProjects lists the folders of all Maven and Gradle modules.
func JavaProjects(names []string) []string {
	var dirs []string
	for _, name := range names {
		// A Gradle module needs no build file of its own.
		if dir, _, ok := strings.Cut("/"+name, "/src/"); ok && (strings.HasSuffix(name, ".java") || strings.HasSuffix(name, ".kt")) {
			dirs = append(dirs, path.Join(".", dir))
		} else if base := path.Base(name); base == "pom.xml" || slices.Contains(gradleFiles, base) {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func javaSuites(tree Tree) []found {
	var suites []found
	for _, dir := range Outermost(Projects(tree.Names(), append([]string{"pom.xml"}, gradleFiles...)...)) {
		name, program, wrapper, args := "maven", "mvn", "mvnw", " -B -Dmaven.test.failure.ignore=true test"
		if !Has(tree, dir, "pom.xml") {
			name, program, wrapper, args = "gradle", "gradle", "gradlew", " --no-daemon --console=plain --continue test"
		}
		if info, err := fs.Stat(tree, path.Join(dir, wrapper)); err == nil {
			if program = "./" + wrapper; info.Mode()&0o100 == 0 {
				program = "sh " + program
			}
		}
		hasTests := slices.ContainsFunc(tree.Names(), func(name string) bool {
			return Under(name, dir) && (strings.Contains("/"+name, "/test/") || strings.Contains(name, "Test"))
		})
		suites = append(suites, found{name, Command{Dir: dir, Text: program + args}, hasTests})
	}
	return suites
}

func cargoSuites(tree Tree) []found {
	var suites []found
	for _, dir := range Outermost(Projects(tree.Names(), "Cargo.toml")) {
		// Rust's tests lie in any source file, and reading each costs a process.
		suites = append(suites, found{"cargo test", Command{Dir: dir, Text: "cargo test --workspace --no-fail-fast"}, true})
	}
	return suites
}

func makeSuite(tree Tree) []found {
	for _, name := range []string{"GNUmakefile", "makefile", "Makefile"} {
		if !Has(tree, ".", name) {
			continue
		}
		data, _ := fs.ReadFile(tree, name)
		for _, target := range []string{"test", "check"} {
			if regexp.MustCompile(`(?m)^\x{feff}?([\w.-]+ +)*` + target + `( +[\w.-]+)* *::?([^=:]|$)`).Match(data) {
				return []found{{"make " + target, Command{Dir: ".", Text: "make " + target}, true}}
			}
		}
		break
	}
	return nil
}
