package report

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// javac reads compile errors as Maven and Gradle print them.
type javac struct {
	*run
	files     map[string]*trace
	current   *trace
	following int
}

var javacError = regexp.MustCompile(`^(?:\[ERROR\] (\S.*\.java):\[\d+|(\S.*\.java):\d+: error: |e: (\S.*\.kt):)`)

func (j *javac) line(s string) {
	if strings.Contains(s, ".java:") || strings.HasPrefix(s, "e: ") {
		if m := javacError.FindStringSubmatch(s); m != nil && len(j.files) < maxTraces {
			if j.files == nil {
				j.files = map[string]*trace{}
			}
			j.current, j.following = traceOf(j.files, m[1]+m[2]+m[3]), 4
			j.current.line(s)
			return
		}
	}
	if j.following--; j.following >= 0 && strings.HasPrefix(strings.TrimPrefix(s, "[ERROR]"), "  ") {
		j.current.line(s)
	}
}

func (j *javac) end() {
	for _, file := range slices.Sorted(maps.Keys(j.files)) {
		j.broken(file, file, j.files[file].String())
		j.Incomplete = file + " does not compile, so tests did not run"
	}
}
