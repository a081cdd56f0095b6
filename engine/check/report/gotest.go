package report

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"keel/config/pattern"
)

// goTest reads go test, as JSON events or as text.
type goTest struct {
	*run
	root     string
	packages map[string]*goPackage
	// builds holds the compiler's words, by package.
	builds map[string]*trace

	// Text names a package only after its tests.
	pending  *goPackage
	current  *trace
	finished []goResult
}

type goPackage struct {
	output  trace
	running map[string]*trace
	// parents are the tests with subtests, and whether one of those failed.
	parents       map[string]bool
	named, failed bool
}

type goResult struct {
	test    string
	outcome outcome
}

func newGoTest(r *run, root string) goTest {
	return goTest{run: r, root: root, packages: map[string]*goPackage{}, builds: map[string]*trace{}, pending: newGoPackage()}
}

func newGoPackage() *goPackage {
	return &goPackage{running: map[string]*trace{}, parents: map[string]bool{}}
}

func traceOf(traces map[string]*trace, name string) *trace {
	if traces[name] == nil {
		if len(traces) >= maxTests {
			return &trace{}
		}
		traces[name] = &trace{}
	}
	return traces[name]
}

var goOutcomes = map[string]outcome{"pass": pass, "fail": fail, "skip": skip}

// event takes one line of go test -json. It returns the text that the event
// carries, and what is worth showing now.
func (g *goTest) event(line string) (text, notable string, ok bool) {
	if !strings.HasPrefix(line, `{"Time":`) && !strings.HasPrefix(line, `{"ImportPath":`) {
		return "", "", false
	}
	var e struct{ Action, Package, ImportPath, Test, Output, FailedBuild string }
	if json.Unmarshal([]byte(line), &e) != nil || e.Action == "" {
		return "", "", false
	}
	g.spoke()
	output := plain(strings.TrimSuffix(e.Output, "\n"), g.root)
	if e.Action == "build-output" {
		traceOf(g.builds, firstWord(e.ImportPath)).line(output)
		return e.Output, output, true
	}
	p := g.packages[e.Package]
	if p == nil {
		p = newGoPackage()
		g.packages[e.Package] = p
	}
	o, ended := goOutcomes[e.Action]
	before := len(g.Failures)
	switch {
	case ended && e.Test != "":
		g.endTest(e.Package, p, e.Test, o)
	case ended:
		g.endPackage(e.Package, p, o, firstWord(e.FailedBuild))
		delete(g.packages, e.Package)
	case e.Action == "output" && e.Test == "":
		p.output.line(output)
		notable = output
	case e.Test != "":
		if t := traceOf(p.running, e.Test); e.Action == "output" && !strings.HasPrefix(output, "=== ") {
			t.line(output)
		}
	}
	for _, f := range g.Failures[before:] {
		if !f.Broken {
			notable += f.Trace + "\n"
		}
	}
	return e.Output, notable, true
}

func firstWord(s string) string {
	word, _, _ := strings.Cut(s, " ")
	return word
}

var (
	goTestFile = pattern.Lazy(`([\w.-]+_test\.go):\d+`)
	goFile     = pattern.Lazy(`(?m)^(\S+\.go):\d+`)
	goCrash    = pattern.Lazy(`(?m)^(panic: |fatal error: )`)
)

func (g *goTest) endTest(pkg string, p *goPackage, test string, o outcome) {
	text := traceOf(p.running, test).String()
	delete(p.running, test)
	p.named = true
	for parent := path.Dir(test); parent != "." && parent != "/"; parent = path.Dir(parent) {
		p.parents[parent] = p.parents[parent] || o == fail
	}
	childFailed, isParent := p.parents[test]
	delete(p.parents, test)
	if o == fail && goCrash().MatchString(text) {
		g.Incomplete = "a test crashed " + pkg + ", so its later tests did not run"
	}
	switch {
	case isParent && (o == pass || childFailed && !strings.Contains(text, "\n")):
		// It only wraps its subtests, which are counted.
	case o != fail:
		g.add(pkg+"::"+test, o)
	default:
		p.failed = true
		file := ""
		if m := goTestFile().FindStringSubmatch(text); m != nil {
			file = pkg + "/" + m[1]
		}
		g.fail(pkg+"::"+test, file, text)
	}
}

func (g *goTest) endPackage(pkg string, p *goPackage, o outcome, failedBuild string) {
	g.spoke()
	output := p.output.String()
	if o != fail {
		g.Hollow = g.Hollow || o == pass && !p.named
		return
	}
	if len(p.running) > 0 || goCrash().MatchString(output) {
		g.Incomplete = "the tests of " + pkg + " crashed or timed out, so some did not run"
	}
	for _, test := range slices.Backward(slices.Sorted(maps.Keys(p.running))) {
		g.endTest(pkg, p, test, fail)
	}
	if p.failed {
		return
	}
	for _, name := range []string{failedBuild, pkg, pkg + "_test"} {
		if build := g.builds[name]; build != nil {
			output = build.String()
			break
		}
	}
	file := ""
	if m := goFile().FindStringSubmatch(output); m != nil {
		file = m[1]
	}
	g.broken(pkg, file, output)
}

var (
	goTestLine    = pattern.Lazy(`^ *--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$`)
	goPackageLine = pattern.Lazy(`^(ok  |FAIL|\?   )\t(\S+)(?:\t(?:[\d.]+s|\(cached\)|\[no test files\])| \[\w+ failed\])(.*)$`)
	goBuildLine   = pattern.Lazy(`^# ([\w./-]+)(?: \[\S+\])?$`)
)

// line takes one line of text.
func (g *goTest) line(s string) {
	p := g.pending
	switch {
	case strings.HasPrefix(s, "=== "):
		if words := strings.Fields(s); len(words) == 3 {
			g.current = traceOf(p.running, words[2])
		}
		return
	case strings.Contains(s, "--- "):
		if m := goTestLine().FindStringSubmatch(s); m != nil && len(g.finished) < maxTests {
			g.current = traceOf(p.running, m[2])
			g.finished = append(g.finished, goResult{m[2], goOutcomes[strings.ToLower(m[1])]})
		}
	case strings.HasPrefix(s, "# "):
		if m := goBuildLine().FindStringSubmatch(s); m != nil && len(g.builds) < maxTraces {
			g.current = traceOf(g.builds, m[1])
		}
	case s == "FAIL" || s == "PASS":
		g.current = nil
	case len(s) > 4 && s[4] == '\t':
		if m := goPackageLine().FindStringSubmatch(s); m != nil {
			g.endText(m[2], m[1], m[3])
			return
		}
	}
	if g.current != nil {
		g.current.line(s)
	} else {
		p.output.line(s)
	}
}

func (g *goTest) endText(pkg, status, rest string) {
	p, o := g.pending, map[string]outcome{"ok  ": pass, "FAIL": fail, "?   ": skip}[status]
	// Text gives a test's result before those of its subtests.
	slices.SortStableFunc(g.finished, func(a, b goResult) int {
		return strings.Count(b.test, "/") - strings.Count(a.test, "/")
	})
	for _, t := range g.finished {
		g.endTest(pkg, p, t.test, t.outcome)
	}
	if o == pass && !p.named && !strings.Contains(rest, "no tests to run") {
		g.add(pkg, pass) // Without -v, the package is all that is named.
	}
	g.endPackage(pkg, p, o, "")
	g.pending, g.current, g.finished = newGoPackage(), nil, nil
}

// end settles a package whose closing line never came.
func (g *goTest) end() {
	if slices.ContainsFunc(g.finished, func(t goResult) bool { return t.outcome == fail }) {
		g.endText("go", "FAIL", "")
	}
}
