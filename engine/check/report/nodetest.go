package report

import (
	"strconv"
	"strings"

	"keel/config/pattern"
	"keel/policy"
)

// nodeTest reads node --test: TAP, which is its default up to Node 22, and spec.
// Both give the file only of a test that fails, so tests go by their bare names
// and failures by file and name.
type nodeTest struct {
	*run
	tap bool
	// point is the TAP test whose details are being read.
	point *tapPoint
	// comments holds what a test file printed, which is all there is of a file that did not load.
	comments trace

	// Spec marks suites as it does tests, and is told from other output only by its closing lines.
	marks   []specMark
	suites  map[string]int
	listing bool
	file    string
}

type tapPoint struct {
	name, file string
	outcome    outcome
	wrapper    bool
	inBlock    bool
	trace      trace
}

type specMark struct {
	name    string
	outcome outcome
}

var (
	tapLine     = pattern.Lazy(`^ *(not )?ok \d+(?: -)? ?(.*?)( # (?i:skip|todo).*)?$`)
	specLine    = pattern.Lazy(`^([✔✖﹣⚠]) (.*) \([\d.]+ms\)( # .*)?$`)
	nodeCount   = pattern.Lazy(`^[#ℹ] (tests|pass|fail|cancelled|skipped|todo) +(\d+)$`)
	nodePlace   = pattern.Lazy(`^(?:location: '|test at )(.*):\d+:\d+'?$`)
	scriptFile  = pattern.Lazy(`^\S.*\.[cm]?[jt]sx?$`)
	tapNoise    = pattern.Lazy(`^(---|duration_ms:|type:|failureType:|code:|name:|operator:)`)
	nodeRuntime = pattern.Lazy(`\(node:[\w/]+:\d+:\d+\)|(^|at )node:internal`)
)

func (n *nodeTest) line(s string) {
	if strings.HasPrefix(s, "TAP version ") {
		n.tap = true
		n.spoke()
		return
	}
	if n.tap {
		n.tapLine(s)
	} else {
		n.specLine(s)
	}
}

func (n *nodeTest) tapLine(s string) {
	text := strings.TrimSpace(s)
	if p := n.point; p != nil && (p.inBlock || text == "---") {
		p.inBlock = true
		switch m := nodePlace().FindStringSubmatch(text); {
		case text == "...":
			n.endPoint()
		case m != nil:
			p.file = m[1]
		case text == "failureType: 'subtestsFailed'" || text == "type: 'suite'" && p.outcome != fail:
			p.wrapper = true
		case !tapNoise().MatchString(text) && !nodeRuntime().MatchString(text):
			p.trace.line(text)
		}
		return
	}
	n.endPoint()
	if m := tapLine().FindStringSubmatch(s); m != nil {
		n.point = &tapPoint{name: m[2]}
		if m[3] != "" {
			n.point.outcome = skip
		} else if m[1] != "" {
			n.point.outcome = fail
		}
	} else if strings.HasPrefix(text, "Bail out!") {
		n.Incomplete = "the runner stopped before it had run every test"
	} else if !n.counted(s) && strings.HasPrefix(s, "# ") && !strings.HasPrefix(s, "# Subtest") && !nodeRuntime().MatchString(s) {
		n.comments.line(s[2:])
	}
}

func (n *nodeTest) endPoint() {
	p := n.point
	if n.point = nil; p == nil || p.wrapper {
		return
	}
	isFile := scriptFile().MatchString(p.name)
	switch {
	case p.outcome != fail:
		n.add(p.name, p.outcome)
		n.Hollow = n.Hollow || isFile
	case isFile && p.file == p.name:
		n.broken(p.name, p.name, n.comments.String())
	default:
		n.add(p.name, fail)
		n.note(Failure{Failure: policy.Failure{Test: strings.TrimPrefix(p.file+"::"+p.name, "::"), File: p.file, Trace: p.trace.String()}})
	}
	if !n.listing {
		n.comments = trace{}
	}
}

// counted takes a closing line. Only the failures count from it: the tests that
// passed are all named.
func (n *nodeTest) counted(s string) bool {
	m := nodeCount().FindStringSubmatch(s)
	if m == nil {
		return false
	}
	n.spoke()
	if failed, _ := strconv.Atoi(m[2]); failed > 0 && (m[1] == "fail" || m[1] == "cancelled") {
		n.summary = &policy.Tally{Failed: 1}
	}
	return true
}

func (n *nodeTest) specLine(s string) {
	text := strings.TrimLeft(s, " ")
	switch {
	case strings.HasPrefix(s, "ℹ ") && n.counted(s):
		n.endMarks()
	case s == "✖ failing tests:":
		n.listing = true
	case n.listing && strings.HasPrefix(s, "test at "):
		n.endPoint()
		if m := nodePlace().FindStringSubmatch(s); m != nil {
			n.file = m[1]
		}
	case strings.HasPrefix(text, "▶ ") && len(n.suites) < maxTests:
		if n.suites == nil {
			n.suites = map[string]int{}
		}
		n.suites[strings.TrimPrefix(text, "▶ ")]++
	case strings.Contains(text, "ms)") && specLine().MatchString(text):
		n.mark(specLine().FindStringSubmatch(text))
	case n.point != nil && (s == "" || s[0] == ' '):
		if !nodeRuntime().MatchString(text) {
			n.point.trace.line(text)
		}
	case n.point != nil:
		n.endPoint()
		n.listing = false
	case !strings.Contains(s, "node:internal"):
		n.comments.line(s)
	}
}

func (n *nodeTest) mark(m []string) {
	switch name, failed := m[2], m[1] == "✖" && m[3] == ""; {
	case n.listing && n.file != "":
		if failed {
			n.point = &tapPoint{name: name, file: n.file, outcome: fail}
		}
		n.file = ""
	case n.suites[name] > 0:
		n.suites[name]--
	case failed || len(n.marks) >= maxTests:
		// Failures are listed again at the end, with their files.
	case m[1] == "✔" && m[3] == "":
		n.listing = false
		n.marks = append(n.marks, specMark{name, pass})
	default:
		n.marks = append(n.marks, specMark{name, skip})
	}
}

func (n *nodeTest) endMarks() {
	for _, m := range n.marks {
		n.add(m.name, m.outcome)
		n.Hollow = n.Hollow || scriptFile().MatchString(m.name)
	}
	n.marks = nil
}

func (n *nodeTest) end() { n.endPoint() }
