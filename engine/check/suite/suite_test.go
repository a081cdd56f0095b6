package suite

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

type mapTree struct{ fstest.MapFS }

func (m mapTree) Names() []string { return slices.Sorted(maps.Keys(m.MapFS)) }

// treeOf takes files as NAME or NAME=CONTENT.
func treeOf(files ...string) mapTree {
	tree := mapTree{fstest.MapFS{}}
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		tree.MapFS[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o755}
	}
	return tree
}

const withScript = `package.json={"scripts": {"test": "jest"}}`

func TestDetect(t *testing.T) {
	for _, c := range []struct {
		want  string
		files []string
	}{
		{"", []string{"README.md"}},
		{"go test ./...", []string{"go.mod", "main.go"}},
		{"go test ./...; cd 'my tool' && go test ./...", []string{"go.mod", "a_test.go", "my tool/go.mod", "my tool/a_test.go", "tools/go.mod", "testdata/go.mod", "testdata/a_test.go"}},
		{"cd a && go test ./...; cd b && GOWORK=off go test ./...", []string{"go.work=use ./a", "a/go.mod", "a/a_test.go", "b/go.mod", "b/b_test.go"}},
		{"", []string{`package.json={"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}},
		{"npm test", []string{strings.Replace(withScript, "=", "=\ufeff", 1), "packages/a/" + withScript}},
		{"cd a && pnpm test; cd b && pnpm test", []string{"package.json={}", "pnpm-lock.yaml", "a/" + withScript, "b/" + withScript, "examples/c/" + withScript}},
		{"yarn test", []string{`package.json={"packageManager": "yarn@4.1.0", "scripts": {"test": "jest"}}`}},
		{"python3 -m pytest", []string{"tests/test_a.py"}},
		{"cd web && npm test; cd api && python3 -m pytest", []string{"api/pyproject.toml", "api/a_test.py", "web/" + withScript}},
		{"npm test", []string{withScript, "pyproject.toml", "go.mod"}},
		{"./mvnw -B -Dmaven.test.failure.ignore=true test", []string{"pom.xml", "mvnw", "core/pom.xml", "core/src/test/java/ATest.java"}},
		{"gradle --no-daemon --console=plain --continue test", []string{"settings.gradle.kts", "app/build.gradle.kts"}},
		{"cargo test --workspace --no-fail-fast", []string{"Cargo.toml", "crates/a/Cargo.toml"}},
		{"make test", []string{"Makefile=all:\r\nlint test: all\r\n", "go.mod"}},
		{"go test ./...", []string{"Makefile=test:", "go.mod", "a_test.go"}},
		{"", []string{"Makefile=test := 1\n.PHONY: test\nunit-test:"}},
	} {
		var got []string
		for _, check := range Detect(treeOf(c.files...)) {
			if got = append(got, check.Command); Parse(check.Command).Runner == "" || !check.Detected {
				t.Errorf("keel does not know its own %+v", check)
			}
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%q:\n got %q\nwant %s", c.files, got, c.want)
		}
	}
}

func TestParse(t *testing.T) {
	for command, want := range map[string]Runner{
		"CGO_ENABLED=0 go test -run 'A|B' ./... 2>&1": Go,
		"cd api && uv run pytest -q":                  Pytest,
		".venv/bin/python -m pytest":                  Pytest,
		"npx vitest run":                              Vitest,
		"node --import tsx --test":                    Node,
		"npm run test":                                Script,
		"npm run test:unit":                           "",
		"go test ./... | tee log":                     "",
		"echo go test":                                "",
		`echo "$(go test)"`:                           "",
	} {
		if got := Parse(command).Runner; got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestNarrow(t *testing.T) {
	const bins = `export PATH="$PWD/node_modules/.bin:$PATH" && `
	script := func(text string) string { return `package.json={"scripts": {"test": "` + text + `"}}` }
	js := Scope{Tests: []string{"test/a b.test.js", "e2e/c.test.js"}, Others: []string{"test/d.test.js"}}
	for _, c := range []struct {
		command, file, want string
		scope               Scope
	}{
		{"npm test", script("tsc && vitest run --silent"), bins + "tsc && vitest run 'test/a b.test.js' e2e/c.test.js --silent", js},
		{"npm test", script("jest ./test/ -c unit.js"), bins + `jest 'test/a b\.test\.js' -c unit.js`, js},
		{"npm test", script("node --import tsx --test 'e2e/**/*.js'"), bins + "node --import tsx --test e2e/c.test.js", js},
		{"npm test", script("tsc && node --test dist"), "npm test", js},
		{"npm test", script("jest && mocha"), "npm test", js},
		{"npm test", script("turbo test"), "npm test", js},
		{"npm test", script("jest"), "", Scope{Others: js.Others, Sources: []string{"a.js"}}},
		{"npm test", script("tsc && jest"), "npm test", Scope{Others: js.Others, Sources: []string{"a.js"}}},
		{"cd api && pytest", "", "cd api && pytest --ignore=t/b --ignore=t/test_c.py", Scope{Tests: []string{"api/t/test_a.py"}, Others: []string{"api/t/b/test_1.py", "api/t/b/test_2.py", "api/t/test_c.py"}}},
		{"go test ./...", "go.mod", "go test . ./cmd", Scope{Tests: []string{"a_test.go"}, Sources: []string{"cmd/main.go", "testdata/x.go"}}},
		{"go test ./...", "go.mod", "go test ./...", Scope{Sources: []string{"go.mod"}}},
		{"gradle test", "", "gradle testClasses :web:test --tests 'a.BTest*'", Scope{Tests: []string{"web/src/test/java/a/BTest.java"}, Others: []string{"src/test/java/CTest.java"}}},
		{"cargo test", "", "cargo test", Scope{}},
	} {
		tree := treeOf(slices.Concat(c.scope.Tests, c.scope.Others, c.scope.Sources, []string{cmp.Or(c.file, "README")})...)
		if got := Parse(c.command).Narrow(tree, c.scope); got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.command, c.file, got, c.want)
		}
	}
}
