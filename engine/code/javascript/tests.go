package javascript

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// runner is what the test scripts of a package, and of those around it, say about how tests run.
type runner struct {
	// takesTestFolder says that every script in a folder called test is run, as by node --test, Mocha, AVA and tap.
	takesTestFolder bool
	// checksTypes says that a type error fails a test.
	checksTypes bool
	// globs lists the patterns on the command line.
	globs []*regexp.Regexp
}

func (r runner) with(m *manifest) runner {
	words := m.testWords()
	if len(words) > 0 {
		r.takesTestFolder = false
	}
	r.globs = slices.Clip(r.globs)
	named := false
	for _, word := range words {
		switch word {
		case "--test", "mocha", "ava", "tap", "uvu", "jasmine":
			r.takesTestFolder = true
		case "tsc", "vue-tsc", "tsd", "--typecheck":
			r.checksTypes = true
		}
		if isTestish(word) && strings.Contains(word, "*") {
			r.globs, named = appendPattern(r.globs, globPattern(path.Join(m.dir, word))), true
		}
	}
	r.takesTestFolder = r.takesTestFolder && !named
	for _, name := range []string{"ts-jest", "ts-node", "jest-preset-angular"} {
		_, required := m.requirement(name)
		r.checksTypes = r.checksTypes || required
	}
	return r
}

// isTestName recognises a.test.js and its like, which any runner takes.
func isTestName(base string) bool {
	stem := strings.TrimSuffix(base, path.Ext(base))
	switch path.Ext(stem) {
	case ".test", ".spec", ".test-d", ".spec-d", ".e2e-spec", ".cy":
		return true
	}
	return false
}

// hasTestStem recognises the names that node --test takes, which other files have too.
func hasTestStem(base string) bool {
	stem := strings.TrimSuffix(base, path.Ext(base))
	return stem == "test" || strings.HasPrefix(stem, "test-") || strings.HasSuffix(stem, "-test") || strings.HasSuffix(stem, "_test")
}

func isTestish(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "test") || strings.Contains(text, "spec") || strings.Contains(text, "e2e")
}

func (s *scope) isTest(file string, facts source.Facts) bool {
	base := path.Base(file)
	if isTestName(base) || facts.Flags&hasInlineTests != 0 {
		return true
	}
	inProject := strings.TrimPrefix(file, s.project()+"/")
	if isDeclaration(base) || source.InFixtureFolder(inProject) || source.InFolder(inProject, "__mocks__") {
		return false
	}
	declares := facts.Flags&declaresTests != 0
	if declares && (source.InTestFolder(file) || isTestish(base)) {
		return true
	}
	if source.InFixtureFolder(file) {
		return false
	}
	// A test may do no more than assert, or call a shared suite. A file that exports is a helper.
	if s.runner.takesTestFolder && len(facts.Exports) == 0 && (hasTestStem(base) || source.InFolder(inProject, "test")) {
		return true
	}
	if !declares && (!isTestish(file) || len(facts.Exports) > 0) {
		return false
	}
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString("/" + file) }
	return source.InFolder(inProject, "__tests__") || slices.ContainsFunc(s.runner.globs, matches) ||
		slices.ContainsFunc(s.tools, func(tool *toolSettings) bool {
			return slices.ContainsFunc(tool.tests, matches) && !slices.ContainsFunc(tool.ignored, matches)
		})
}

func isDeclaration(file string) bool {
	return strings.HasSuffix(file, ".d.ts") || strings.HasSuffix(file, ".d.mts") || strings.HasSuffix(file, ".d.cts")
}
