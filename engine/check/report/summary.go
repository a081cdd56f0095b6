package report

import (
	"regexp"
	"strconv"
	"strings"

	"keel/config/pattern"
	"keel/policy"
)

// The closing lines are the safety net for a runner that wrote no report, as under
// tox or a script that sets NODE_OPTIONS. Monorepo tools put a name before each.
var summaries = []struct {
	runner, hint string
	counts       func() *regexp.Regexp
}{
	{"jest", "Tests: ", pattern.Lazy(`(?:^|: )Tests: +((?:\d+ \w+, )*)\d+ total$`)},
	{"vitest", "Tests  ", pattern.Lazy(`(?:^|:) +Tests  (no tests|\d+ [\w |]+ \(\d+\))$`)},
	{"vitest", "Errors  ", pattern.Lazy(`(?:^|:) +Errors  (\d+ errors?)$`)},
	{"mocha", " passing", pattern.Lazy(`(?:^|: )  (\d+ passing) \(\d+m?[smh]\)$`)},
	{"mocha", " failing", pattern.Lazy(`(?:^|: )  (\d+ failing)$`)},
	{"pytest", " in ", pattern.Lazy(`^(?:=+ )?(no tests ran|\d+ (?:passed|failed|skipped|errors?|deselected|xfailed|xpassed|warnings?)(?:, \d+ [a-z ]+)*) in [\d.]+s(?: \([\d:]+\))?(?: =+)?$`)},
	{"cargo", "test result: ", pattern.Lazy(`^test result: \w+\. (.*)`)},
}

var counted = pattern.Lazy(`(\d+) (\w+)`)

func summary(line string) (runner string, tally policy.Tally, ok bool) {
	for _, s := range summaries {
		if !strings.Contains(line, s.hint) {
			continue
		}
		found := s.counts().FindStringSubmatch(line)
		if found == nil {
			continue
		}
		for _, m := range counted().FindAllStringSubmatch(found[1], -1) {
			n, _ := strconv.Atoi(m[1])
			switch m[2] {
			case "passed", "passing", "xpassed":
				tally.Passed += n
			case "failed", "failing", "error", "errors":
				tally.Failed += n
			case "skipped", "ignored", "todo", "xfailed":
				tally.Skipped += n
			}
		}
		return s.runner, tally, true
	}
	tally, ok = unittestSummary(line)
	return "unittest", tally, ok
}

var (
	unittestRan     = pattern.Lazy(`^Ran (\d+) tests? in [\d.]+s$`)
	unittestVerdict = pattern.Lazy(`^(?:OK|FAILED) \((.*)\)$`)
	unittestCount   = pattern.Lazy(`(?:^|, )(failures|errors|skipped)=(\d+)`)
)

// unittestSummary reads Python's unittest, which counts all tests on one line and those that did not pass on a later one.
func unittestSummary(line string) (tally policy.Tally, ok bool) {
	if !strings.HasSuffix(line, "s") && !strings.HasSuffix(line, ")") {
		return tally, false
	}
	if m := unittestRan().FindStringSubmatch(line); m != nil {
		tally.Passed, _ = strconv.Atoi(m[1])
		return tally, true
	}
	if m := unittestVerdict().FindStringSubmatch(line); m != nil {
		for _, part := range unittestCount().FindAllStringSubmatch(m[1], -1) {
			n, _ := strconv.Atoi(part[2])
			if tally.Passed -= n; part[1] == "skipped" {
				tally.Skipped += n
			} else {
				tally.Failed += n
			}
		}
	}
	return tally, tally.Passed < 0
}

// stoppedEarly knows the words of pytest, cargo, pnpm and Surefire for giving up.
func stoppedEarly(line string) bool {
	return strings.HasPrefix(line, "!!!") && (strings.Contains(line, "stopping after") || strings.Contains(line, "Interrupt")) ||
		strings.HasPrefix(line, "INTERNALERROR>") ||
		strings.Contains(line, "ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL") ||
		strings.HasPrefix(line, "[") && (strings.HasSuffix(line, ". SKIPPED") || strings.Contains(line, "The forked VM terminated"))
}
