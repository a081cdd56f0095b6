// Package weaken finds the ways in which a change makes its own checks easier to pass.
//
// [Settings] compares what configures the checks, [Lost] the tests that ran on either
// side, and [Unnamed] the text of test files where no runner named their tests. Each
// finding is a phrase that stays the same while the fact does, since a person's
// acceptance is recorded against it.
package weaken

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/workspace"
)

// Change is two trees and the files in which they differ.
type Change struct {
	Base, Head suite.Tree
	Files      []workspace.Change
}

func read(tree fs.FS, name string) string {
	data, _ := fs.ReadFile(tree, name)
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}

func version(text string) string {
	if text == "" {
		return "removed"
	}
	return fmt.Sprintf("version %.3x", sha256.Sum256([]byte(text)))
}

var testSide = pattern.Lazy(`(?i)(^|/)(tests?|specs?|__tests__|__mocks__|__snapshots__|testdata|fixtures)/|(^|[/._-])(tests?|spec|conftest)([._-][^/]*)?$`)

// IsTestSide says whether a file is, by its name, a test or something that only tests use.
func IsTestSide(name string) bool { return testSide().MatchString(name) }

var digits = pattern.Lazy(`[0-9a-f-]*\d[0-9a-f-]*`)

// Lost lists the tests that ran at the base and do not with the change.
func Lost(base, head report.Report) []string {
	ran := func(r report.Report, test string) int { return r.Tests[test].Passed + r.Tests[test].Failed }
	// A test that moved to another file, or has a random number in its name, is still there.
	likeness := func(test string) string {
		if _, name, ok := strings.Cut(test, "::"); ok {
			test = name
		}
		return digits().ReplaceAllString(test, "0")
	}
	arrived, parents := map[string]int{}, map[string]bool{}
	for test := range head.Tests {
		arrived[likeness(test)] += max(0, ran(head, test)-ran(base, test)-base.Tests[test].Skipped)
		for i, r := range test {
			if (r == '/' || r == '[') && ran(head, test) > 0 && strings.Contains(test[:i], "::") {
				parents[test[:i]] = true // It has gained subtests or parameters.
			}
		}
	}
	for _, f := range base.Failures {
		parents[f.Test] = parents[f.Test] || f.Broken
	}
	var lost []string
	for _, test := range slices.Sorted(maps.Keys(base.Tests)) {
		switch missing := ran(base, test) - ran(head, test); {
		case missing <= 0 || parents[test] && head.Tests[test].Skipped == 0:
		case head.Tests[test].Skipped > base.Tests[test].Skipped:
			lost = append(lost, "skips "+test)
		case arrived[likeness(test)] >= missing:
			arrived[likeness(test)] -= missing
		default:
			lost = append(lost, "no longer runs "+test)
		}
	}
	return lost
}

var (
	declaresTest = pattern.Lazy(`(?m)^\s*(func Test|(async )?def test|(it|test)[(. ]|@Test|#\[(\w+::)?test|test_\w+ *\(\))`)
	skipsTest    = pattern.Lazy(`\.(skip|Skip|only|todo)|\bx(it|describe|test)\(|@(Ignore|Disabled)|#\[ignore|\.xfail`)
)

// Unnamed judges test files by their text. It is for the files that pass blind, whose tests no runner named at the base.
func (c Change) Unnamed(blind func(name string) bool) []string {
	var found []string
	for _, f := range c.Files {
		if f.Status == workspace.Added || !blind(oldPath(f)) || !IsTestSide(oldPath(f)) {
			continue
		}
		before, after := read(c.Base, oldPath(f)), read(c.Head, f.Path)
		gain := func(marks *regexp.Regexp) int {
			return len(marks.FindAllStringIndex(after, -1)) - len(marks.FindAllStringIndex(before, -1))
		}
		switch {
		case f.Status == workspace.Deleted || !IsTestSide(f.Path):
			found = append(found, "deletes "+oldPath(f))
		case gain(declaresTest()) < 0 || gain(skipsTest()) > 0:
			found = append(found, fmt.Sprintf("removes or skips tests in %s (%s)", f.Path, version(after)))
		}
	}
	return found
}

func oldPath(f workspace.Change) string {
	if f.OldPath != "" {
		return f.OldPath
	}
	return f.Path
}

var isScript = pattern.Lazy(`\.[cm]?[jt]sx?$`)

var focuses = pattern.Lazy(`(?m)^\s*(it|test|specify|describe|context|suite)\.only\(`)

// Focused lists the test files that gain an .only, which in Mocha silences every other file, also those that a narrowed run leaves out.
func (c Change) Focused() []string {
	var found []string
	for _, f := range c.Files {
		if f.Added > 0 && IsTestSide(f.Path) && isScript().MatchString(f.Path) &&
			focuses().MatchString(read(c.Head, f.Path)) && !focuses().MatchString(read(c.Base, oldPath(f))) {
			found = append(found, "adds .only to "+f.Path)
		}
	}
	return found
}

var expectsFailure = pattern.Lazy(`\b(?:it|test)(?:\.\w+)*\.(?:failing|fails)\(\s*(['"\x60].*?['"\x60])\s*,`)

// Inverted lists the tests of the base that the change marks as expected to fail, which Jest and Vitest report as passes.
func (c Change) Inverted() []string {
	var found []string
	for _, f := range c.Files {
		if f.Added == 0 || !IsTestSide(f.Path) || !isScript().MatchString(f.Path) {
			continue
		}
		unmarked := expectsFailure().ReplaceAllString(read(c.Base, oldPath(f)), "")
		for _, match := range expectsFailure().FindAllStringSubmatch(read(c.Head, f.Path), -1) {
			if strings.Contains(unmarked, match[1]) {
				found = append(found, fmt.Sprintf("expects %s to fail in %s", match[1], f.Path))
			}
		}
	}
	return found
}

var takesOver = pattern.Lazy(`\bTestMain\b|\bonly\b|\b_?[eE]xit\(`)

// TakesOver says whether a test file may keep the tests of other files from running.
func TakesOver(tree fs.FS, name string) bool { return takesOver().MatchString(read(tree, name)) }
