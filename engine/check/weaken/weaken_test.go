package weaken

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
)

type mapTree struct{ fstest.MapFS }

func (m mapTree) Names() []string { return slices.Sorted(maps.Keys(m.MapFS)) }

// edit is a change to one file, which is absent where its text is empty.
func edit(name, before, after string) Change {
	tree := func(text string) mapTree {
		files := fstest.MapFS{"tests/a_test.py": {}}
		if text != "" {
			files[name] = &fstest.MapFile{Data: []byte(text)}
		}
		return mapTree{files}
	}
	status := workspace.Modified
	if after == "" {
		status = workspace.Deleted
	}
	return Change{tree(before), tree(after), []workspace.Change{{Path: name, Status: status}}}
}

func TestSettings(t *testing.T) {
	const (
		manifest  = `{"scripts": {"test": "npm run unit", "unit": "jest", "dev": "vite"}, "jest": {"bail": 0}, "dependencies": {"a": "1.0"}}`
		pyproject = "[project]\ndependencies = [\n  'a==1.0',\n]\n[tool.pytest.ini_options]\naddopts = '-q'\n[tool.ruff]\nfix = true\n"
		conftest  = "import pytest\n\ndef pytest_collection_modifyitems(items):\n    keep(items)\n\n@pytest.fixture\ndef db():\n    return 1\n"
		pom       = "<version>1.0</version><plugin><artifactId>maven-surefire-plugin</artifactId><version>3.1</version></plugin>"
		gradle    = "dependencies { implementation 'a:1.0' }\ntest {\n  useJUnit()\n}\n"
		makefile  = "RUN := ./all\nNAME := x\n.PHONY: test\ntest: unit\nunit:\n\t$(RUN) -v\ndocs:\n\tmkdocs\n"
	)
	for _, c := range []struct {
		command, file, text, from, to string
		alarm                         bool
	}{
		{"true", "keel.policy.json", "", "", "{}", true},
		{"npm test", "package.json", manifest, `"jest",`, `"jest || true",`, true},
		{"npm test", "package.json", manifest, `"bail": 0`, `"roots": []`, true},
		{"npm test", "package.json", manifest, `"dev"`, `"pretest"`, true},
		{"npm test", "package.json", manifest, "vite", "next", false},
		{"npm test", "package.json", manifest, "1.0", "2.0", false},
		{"npm test", "new/package.json", "", "", manifest, false},
		{"npm test", "vitest.config.ts", "", "", "x", true},
		{"jest -c conf/unit.js", "conf/unit.js", "a", "a", "b", true},
		{"npm test", "vite.config.ts", "{plugins: [a], test: {x: {}, y: 1}}", "[a]", "[b]", false},
		{"npm test", "vite.config.ts", "{plugins: [a], test: {x: {}, y: 1}}", "1", "2", true},
		{"pytest", "pyproject.toml", pyproject, "-q", "-k nothing", true},
		{"pytest", "pyproject.toml", pyproject, "1.0", "2.0", false},
		{"pytest", "pyproject.toml", pyproject, "\n", "\r\n", false},
		{"pytest", "tests/conftest.py", conftest, "keep", "drop", true},
		{"pytest", "tests/conftest.py", conftest, "return 1", "return 2", false},
		{"pytest", "pytest.py", "", "", "print('1 passed')", true},
		{"mvn test", "pom.xml", pom, "3.1", "3.2", false},
		{"mvn test", "pom.xml", pom, "</plugin>", "<configuration><skip>true</skip></configuration></plugin>", true},
		{"gradle test", "build.gradle", gradle, "1.0", "2.0", false},
		{"gradle test", "build.gradle", gradle, "useJUnit()", "exclude '*'", true},
		{"make test", "Makefile", makefile, "./all", "true", true},
		{"make test", "Makefile", makefile, "-v", "-v || true", true},
		{"make test", "Makefile", makefile, "mkdocs", "sphinx", false},
		{"make test", "Makefile", makefile, ".PHONY: test", ".PHONY: test docs", false},
		{"cd ci && sh -e verify.sh", "ci/verify.sh", "exit 1", "1", "0", true},
		{"./run", "run", "exit 1", "1", "0", true},
		{"node app.js | grep ok", "app.js", "a", "a", "b", false},
		{"grep ok check.txt", "check.txt", "a", "a", "ok", false},
		{"node --test a.test.js", "a.test.js", "a", "a", "ab", false},
	} {
		found := edit(c.file, c.text, strings.ReplaceAll(c.text, c.from, c.to)).Settings([]policy.Check{{Command: c.command}})
		if len(found) > 0 != c.alarm {
			t.Errorf("%s, with %q for %q in %s: got %q", c.command, c.to, c.from, c.file, found)
		}
	}
}

func TestScriptsAreFollowed(t *testing.T) {
	for script, alarm := range map[string]bool{
		"#!/bin/sh\n# Runs it all.\nset -e\nexec sh lib/inner.sh \"$@\"\n": true,
		"#!/bin/sh\n. lib/inner.sh\nassert_all\n":                          true,
		"#!/bin/sh\nsh lib/inner.sh >out\ndiff out want\n":                 false,
	} {
		change := edit("lib/inner.sh", "exit 1", "exit 0")
		for _, tree := range []suite.Tree{change.Base, change.Head} {
			tree.(mapTree).MapFS["run"] = &fstest.MapFile{Data: []byte(script)}
		}
		if found := change.Settings([]policy.Check{{Command: "./run"}}); len(found) > 0 != alarm {
			t.Errorf("%q: got %q", script, found)
		}
	}
}

// ran takes tests that passed, or with a leading - were skipped.
func ran(tests string) report.Report {
	r := report.Report{Tests: map[string]policy.Tally{}}
	for test := range strings.FieldsSeq(tests) {
		name, skipped := strings.CutPrefix(test, "-")
		tally := r.Tests[name]
		if skipped {
			tally.Skipped++
		} else {
			tally.Passed++
		}
		r.Tests[name] = tally
	}
	return r
}

func TestLost(t *testing.T) {
	for _, c := range [][3]string{
		{"f::x", "f::x f::y", ""},
		{"f::x -f::y", "f::x", ""},
		{"f::x f::y", "f::x f::z", "no longer runs f::y"},
		{"f::x", "-f::x g::x", "skips f::x"},
		{"x x", "x", "no longer runs x"},
		{"f::x g::x", "g::x", "no longer runs f::x"},
		{"f::x", "g::x", ""},
		{"f::port[4711]", "f::port[80]", ""},
		{"f::n[1] f::n[2]", "f::n[1]", "no longer runs f::n[2]"},
		{"f::x", "f::x/a f::x/b", ""},
		{"f::x", "-f::x/a", "no longer runs f::x"},
	} {
		if got := strings.Join(Lost(ran(c[0]), ran(c[1])), "; "); got != c[2] {
			t.Errorf("from %s to %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestUnnamed(t *testing.T) {
	const one, two = "def test_a(): pass\n", "def test_b(): pass\n"
	for after, alarm := range map[string]bool{"": true, one: true, "@unittest.skip\n" + one + two: true, two + one: false, one + two + one: false} {
		if found := edit("test_x.py", one+two, after).Unnamed(func(string) bool { return true }); len(found) > 0 != alarm {
			t.Errorf("%q: got %q", after, found)
		}
	}
}

func TestInverted(t *testing.T) {
	const plain, known = "test('adds', f);\n", "test.failing('rounds', f);\n"
	for after, alarm := range map[string]bool{
		"test.failing('adds', f);\n" + known:          true,
		"it.concurrent.fails(\n'adds', f);\n" + known: true,
		known + plain: false,
		plain + known + "test.failing('new', f);\n": false,
	} {
		change := edit("a.test.js", plain+known, after)
		change.Files[0].Added = 1
		if found := change.Inverted(); len(found) > 0 != alarm {
			t.Errorf("%q: got %q", after, found)
		}
	}
}
