package report

import (
	"strings"

	"keel/config/pattern"
)

// cargoTest reads cargo test, which has no machine-readable form on stable Rust.
type cargoTest struct {
	*run
	target, file string
	// open says that a test program has started and not yet given its result.
	open    bool
	failed  []string
	traces  map[string]*trace
	current *trace
	// errors holds the compiler's words.
	errors    trace
	inError   bool
	errorFile string
}

var (
	cargoTarget  = pattern.Lazy(`^ +(?:Running (?:unittests )?(\S+) \(.*?([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$`)
	cargoStart   = pattern.Lazy(`^running \d+ tests?$`)
	cargoResult  = pattern.Lazy(`^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)`)
	cargoDocLine = pattern.Lazy(` \(line \d+\)`)
	cargoPanic   = pattern.Lazy(`panicked at (\S+\.rs):\d+`)
)

func (c *cargoTest) line(s string) {
	if c.open {
		c.testLine(s)
		return
	}
	switch {
	case strings.HasPrefix(s, "running ") && cargoStart().MatchString(s):
		c.open, c.traces = true, map[string]*trace{}
	case c.nextTarget(s):
	case strings.HasPrefix(s, "error: could not compile `"):
		name, _, _ := strings.Cut(strings.TrimPrefix(s, "error: could not compile `"), "`")
		c.broken(name, c.errorFile, c.errors.String())
		c.Incomplete = name + " does not compile, so no test ran"
	case strings.HasPrefix(s, "error") || c.inError:
		c.errors.line(s)
		c.inError = s != ""
		if place, ok := strings.CutPrefix(strings.TrimSpace(s), "--> "); ok && c.errorFile == "" {
			c.errorFile, _, _ = strings.Cut(place, ":")
		}
	}
}

func (c *cargoTest) nextTarget(s string) bool {
	if !strings.HasPrefix(s, "     Running ") && !strings.HasPrefix(s, "   Doc-tests ") {
		return false
	}
	m := cargoTarget().FindStringSubmatch(s)
	if m == nil {
		return false
	}
	c.end()
	c.file, c.target = m[1], m[2]+m[3]
	return true
}

func (c *cargoTest) testLine(s string) {
	s = cargoDocLine().ReplaceAllString(s, "") // A doctest keeps its name when it moves.
	if name, ok := strings.CutPrefix(s, "---- "); ok && strings.HasSuffix(s, " stdout ----") {
		c.current = traceOf(c.traces, strings.TrimSuffix(name, " stdout ----"))
		return
	}
	switch m := cargoResult().FindStringSubmatch(s); {
	case strings.HasPrefix(s, "test result: "):
		c.open = false
		c.end()
	case s == "failures:":
		c.current = nil
	case c.nextTarget(s):
	case c.current != nil:
		c.current.line(s)
	case m == nil:
	case m[2] == "FAILED":
		c.failed = append(c.failed, m[1])
	case m[2] == "ok":
		c.add(c.target+"::"+m[1], pass)
	default:
		c.add(c.target+"::"+m[1], skip)
	}
}

// end settles the test program that ran last.
func (c *cargoTest) end() {
	for _, test := range c.failed {
		text, file := traceOf(c.traces, test).String(), c.file
		if m := cargoPanic().FindStringSubmatch(text); m != nil {
			file = m[1]
		}
		c.fail(c.target+"::"+test, file, text)
	}
	if c.open && c.target != "" {
		c.broken(c.target, c.file, "the test program ended without a result")
		c.Incomplete = "the tests of " + c.target + " crashed, so some did not run"
	}
	c.open, c.failed, c.current = false, nil, nil
}
