package report

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"keel/config/pattern"
)

// loadErrors reads the errors that come before any test, and so are in no report.
type loadErrors struct {
	*run
	// hint is text that a line must hold to be worth matching against start, whose groups name the file.
	hint  []string
	start func() *regexp.Regexp
	// endless says that all later output is the error's, not only the indented lines.
	endless bool

	files   map[string]*trace
	current *trace
}

var (
	javacError  = pattern.Lazy(`^(?:\[ERROR\] (\S.*\.java):\[\d+|(\S.*\.java):\d+: error: |e: (\S.*\.kt):)`)
	tscError    = pattern.Lazy(`^(\S.*?)(?:\(\d+,\d+\):|:\d+:\d+ -) error TS\d+`)
	runnerError = pattern.Lazy(`^(?:ImportError while loading conftest '(.*)'\.$| (Exception during run): )`)
)

func (l *loadErrors) line(s string) {
	if slices.ContainsFunc(l.hint, func(hint string) bool { return strings.Contains(s, hint) }) {
		if m := l.start().FindStringSubmatch(s); m != nil && len(l.files) < maxTraces {
			if l.files == nil {
				l.files = map[string]*trace{}
			}
			l.current = traceOf(l.files, strings.Join(m[1:], ""))
			l.current.line(s)
			return
		}
	}
	if l.current != nil && (l.endless || strings.HasPrefix(strings.TrimPrefix(s, "[ERROR]"), "  ")) {
		l.current.line(s)
	} else {
		l.current = nil
	}
}

func (l *loadErrors) end() {
	for _, file := range slices.Sorted(maps.Keys(l.files)) {
		l.broken(strings.Replace(file, "Exception during run", "mocha", 1), file, ownFrames(l.files[file].String()))
		l.Incomplete = "code that does not load kept tests from running"
	}
}
