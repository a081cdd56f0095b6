package suite

import (
	"path"
	"slices"
	"strings"

	"keel/config/pattern"
)

// maxCommand keeps a command within what the system takes as one argument.
const maxCommand = 100_000

// Scope is the part of a repository that a change bears on.
type Scope struct {
	// Tests are the selected test files, and Others the rest.
	Tests, Others []string
	// Sources are the changed files and all that import them: they must still compile.
	Sources []string
}

// Reads says whether a file is in the language and the project of the command's runner.
func (c Command) Reads(tree Tree, name string) bool {
	switch ext := path.Ext(name); {
	case !Under(name, c.Dir):
		return false
	case c.Runner == Go:
		return ext == ".go" && Nearest(tree, name, "go.mod") == c.Dir && !goIgnores().MatchString(strings.TrimPrefix(name, c.Dir+"/"))
	case c.Runner == Pytest:
		return slices.Contains([]string{".py", ".rst", ".md", ".txt"}, ext) // Documents hold doctests.
	case c.Runner == Maven || c.Runner == Gradle:
		return slices.Contains([]string{".java", ".kt", ".groovy", ".scala"}, ext)
	case c.Runner == Script:
		return scriptSource().MatchString(ext)
	case c.Runner == Cargo:
		return ext == ".rs"
	}
	return true
}

var (
	goIgnores    = pattern.Lazy(`(^|/)([._][^/]*|testdata|vendor)/`)
	scriptSource = pattern.Lazy(`^\.([cm]?[jt]sx?|vue|svelte)$`)
)

// Narrow returns a command that runs at least the suite's tests in scope, or "" if there
// is nothing to run. Where it cannot be sure of a narrower one, that is the command itself.
func (c Command) Narrow(tree Tree, scope Scope) string {
	own := func(names []string) (kept []string) {
		for _, name := range names {
			if c.Reads(tree, name) && Has(tree, ".", name) {
				kept = append(kept, strings.TrimPrefix(name, c.Dir+"/"))
			}
		}
		return kept
	}
	tests, others := own(scope.Tests), own(scope.Others)
	touched := slices.ContainsFunc(scope.Sources, func(name string) bool { return c.Reads(tree, name) })
	narrow := c
	switch {
	case c.Runner == Go && strings.HasSuffix(c.Text, " ./..."):
		narrow.Text = c.narrowGo(tree, slices.Concat(scope.Tests, scope.Sources))
	case c.Runner == Cargo || c.Runner == Make || len(tests)+len(others) == 0:
		// The graph does not know this suite's tests.
	case len(tests) == 0 && (!touched || !c.compiles(tree)):
		return ""
	case len(tests) == 0 || len(others) == 0:
	case c.Runner == Pytest:
		// Naming files would run them whatever the project's settings leave out.
		narrow.Text += prefixed(" --ignore=", leaveOut(tests, others))
	case c.Runner == Maven || c.Runner == Gradle:
		narrow.Text = c.narrowJava(tests)
	case c.Runner == Script:
		narrow.Text = c.narrowScript(tree, tests, others)
	}
	switch {
	case narrow.Text == "":
		return ""
	case len(narrow.Text) > maxCommand:
		return c.String()
	}
	return narrow.String()
}

// compiles says whether a file that no test reaches can fail the suite.
func (c Command) compiles(tree Tree) bool {
	if c.Runner == Script {
		scripts := ReadManifest(tree, c.Dir).Scripts
		return !Parse(scripts["test"]).Runner.ReportsTests() || scripts["pretest"]+scripts["posttest"] != ""
	}
	return c.Runner != Pytest
}

func prefixed(prefix string, words []string) string {
	var b strings.Builder
	for _, word := range words {
		b.WriteString(prefix + quote(word))
	}
	return b.String()
}

func (c Command) narrowGo(tree Tree, files []string) string {
	packages := map[string]bool{}
	for _, name := range tree.Names() {
		if strings.HasSuffix(name, ".go") {
			packages[path.Dir(name)] = true
		}
	}
	var dirs []string
	for _, name := range files {
		if slices.Contains([]string{"go.mod", "go.sum", "go.work"}, path.Base(name)) {
			return c.Text
		}
		// Any other file may be embedded by the package above it, or be its C.
		dir := path.Dir(name)
		for path.Ext(name) != ".go" && !packages[dir] && dir != "." {
			dir = path.Dir(dir)
		}
		isDocument := path.Ext(name) == ".md" && Has(tree, ".", name)
		if file := path.Join(dir, "any.go"); packages[dir] && !isDocument && c.Reads(tree, file) {
			dirs = append(dirs, strings.TrimSuffix("./"+path.Dir(strings.TrimPrefix(file, c.Dir+"/")), "/."))
		}
	}
	if len(dirs) == 0 {
		return ""
	}
	slices.Sort(dirs)
	return strings.TrimSuffix(c.Text, " ./...") + prefixed(" ", slices.Compact(dirs))
}

// leaveOut names the others in few words: by the outermost folder that holds none of the tests.
func leaveOut(tests, others []string) []string {
	needed := map[string]bool{".": true}
	for _, name := range tests {
		for ; !needed[name]; name = path.Dir(name) {
			needed[name] = true
		}
	}
	var names []string
	for _, name := range others {
		for !needed[path.Dir(name)] {
			name = path.Dir(name)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var javaTest = pattern.Lazy(`^(?:(.*)/)?src/test/\w+/(.*)\.\w+$`)

// narrowJava names classes with a * after them, for their nested classes.
func (c Command) narrowJava(tests []string) string {
	var classes []string
	tasks, module := "", "?"
	for _, name := range slices.Sorted(slices.Values(tests)) {
		m := javaTest().FindStringSubmatch(name)
		if m == nil || !strings.HasSuffix(c.Text, " test") {
			return c.Text
		}
		// Surefire runs a class that is named, even one that is meant for Failsafe.
		if !strings.HasSuffix(m[2], "IT") {
			classes = append(classes, m[2]+"*")
		}
		if m[1] != module {
			module = m[1]
			tasks += " " + quote(strings.ReplaceAll(path.Join("/", module, "test"), "/", ":"))
		}
		tasks += " --tests " + quote(strings.ReplaceAll(m[2], "/", ".")+"*")
	}
	if c.Runner == Gradle {
		return strings.TrimSuffix(c.Text, "test") + "testClasses" + tasks
	}
	return c.Text + " -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false " + quote("-Dtest="+strings.Join(classes, ","))
}
