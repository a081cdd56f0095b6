package weaken

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/engine/check/suite"
	"keel/policy"
	"keel/policy/gate"
)

// Settings lists the changes to the policy, to the scripts that the checks run, and to the runners' configuration.
func (c Change) Settings(checks []policy.Check) []string {
	uses := used{tree: c.Base, files: map[string]bool{}, scripts: map[string]bool{"test": true, "pretest": true, "posttest": true}, targets: map[string]bool{}, followed: map[string]bool{}}
	var names []string
	for _, f := range c.Files {
		names = append(names, f.Path, oldPath(f))
	}
	slices.Sort(names)
	for _, check := range checks {
		uses.follow(".", check.Command)
	}
	var found []string
	for _, name := range slices.Compact(names) {
		part, extract := uses.partOf(name)
		if extract == nil {
			continue
		}
		before, after := extract(read(c.Base, name)), extract(read(c.Head, name))
		if before == after || !uses.files[name] && name != gate.File && !suite.Has(c.Base, ".", name) && !c.hasTestsBeside(name) {
			continue
		}
		found = append(found, fmt.Sprintf("changes %s%s (%s)", part, name, version(after)))
	}
	return found
}

// hasTestsBeside says whether a new settings file has tests of the base to act on.
func (c Change) hasTestsBeside(name string) bool {
	dir := path.Dir(name)
	if base := path.Base(dir); base == ".mvn" || base == ".cargo" {
		dir = path.Dir(dir)
	}
	return slices.ContainsFunc(c.Base.Names(), func(other string) bool {
		return suite.Under(other, dir) && (IsTestSide(other) || strings.HasSuffix(other, ".rs"))
	})
}

var (
	runnerFile  = pattern.Lazy(`(^|/)((jest|vitest)\.(config|workspace|projects)\.[\w.]+|\.mocharc\.\w+|\.?pytest\.(ini|toml|py)|sitecustomize\.py|mvnw|gradlew|junit-platform\.properties|\.mvn/maven\.config|node_modules/\.bin/[^/]+)$`)
	pytestHook  = pattern.Lazy(`^(def pytest_(collect|ignore|runtest|pyfunc|sessionfinish|cmdline|make_collect|report_teststatus|unconfigure)|collect_ignore)`)
	testSection = pattern.Lazy(`^\[(tool[.:]pytest|pytest\]|testenv|target\.|alias\])`)
	viteTests   = pattern.Lazy(`\btest\s*:\s*\{`)
	gradleTests = pattern.Lazy(`(?m)(^\s*|tasks\.)(test|named[(<].*\btest\b.*|withType[(<]Test\b.*?)\s*\{`)
	mavenTests  = pattern.Lazy(`(?s)maven-surefire-plugin</artifactId>.*?</plugin>|<(skipTests|maven\.test\.[\w.]+|testFailureIgnore|test|groups|excludedGroups)>[^<]*`)
	mavenNoise  = pattern.Lazy(`<version>[^<]*</version>|^maven-surefire-plugin</artifactId>|</plugin>$|\s+`)
	npmShell    = pattern.Lazy(`(?m)^\s*(script-shell|node-options)\b.*`)
)

// partOf says what in a file bears on the checks, so that a dependency bump beside it raises no alarm.
func (u used) partOf(name string) (label string, extract func(text string) string) {
	const settings = "the test settings in "
	switch base := path.Base(name); {
	case name == gate.File || u.files[name] || runnerFile().MatchString(name):
		return "", strings.TrimSpace
	case base == "package.json":
		return settings, u.manifestPart
	case slices.Contains(makefiles, base):
		return "the test rules in ", u.makePart
	case base == "pyproject.toml" || base == "setup.cfg" || base == "tox.ini" || strings.HasSuffix(name, ".cargo/config.toml"):
		return settings, func(text string) string {
			return stanzas(text, testSection(), func(line string) bool { return line[0] == '[' })
		}
	case base == "conftest.py":
		return "pytest's hooks in ", func(text string) string {
			return stanzas(text, pytestHook(), func(line string) bool { return !strings.ContainsRune(" \t)]", rune(line[0])) })
		}
	case strings.HasPrefix(base, "vite.config."):
		return settings, func(text string) string { return blocks(text, viteTests()) }
	case strings.HasPrefix(base, "build.gradle"):
		return settings, func(text string) string { return blocks(text, gradleTests()) }
	case base == "pom.xml":
		return settings, func(text string) (part string) {
			for _, found := range mavenTests().FindAllString(text, -1) {
				part += mavenNoise().ReplaceAllString(found, "")
			}
			return part
		}
	case base == ".npmrc":
		return settings, func(text string) string { return strings.Join(npmShell().FindAllString(text, -1), "\n") }
	}
	return "", nil
}

func (u used) manifestPart(text string) string {
	var m struct {
		Scripts                   map[string]string `json:",omitempty"`
		Jest, Mocha, Ava, C8, Nyc any               `json:",omitempty"`
	}
	_ = json.Unmarshal([]byte(text), &m)
	for name := range m.Scripts {
		if !u.scripts[name] {
			delete(m.Scripts, name)
		}
	}
	part, _ := json.Marshal(m)
	return strings.TrimSuffix(string(part), "{}")
}

// stanzas keeps the stanzas whose first line is wanted, without comments and blank lines.
func stanzas(text string, wanted *regexp.Regexp, starts func(line string) bool) string {
	var kept strings.Builder
	keep := false
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			if starts(line) {
				keep = wanted.MatchString(line)
			}
			if keep {
				kept.WriteString(trimmed + "\n")
			}
		}
	}
	return kept.String()
}

// blocks keeps each block in braces that opening starts, without its spaces.
func blocks(text string, opening *regexp.Regexp) string {
	var kept strings.Builder
	for from := 0; ; {
		at := opening.FindStringIndex(text[from:])
		if at == nil {
			return kept.String()
		}
		start, depth := from+at[1], 1
		for from = start; from < len(text) && depth > 0; from++ {
			depth += strings.Count(text[from:from+1], "{") - strings.Count(text[from:from+1], "}")
		}
		kept.WriteString(strings.Join(strings.Fields(text[start:from]), ""))
	}
}
