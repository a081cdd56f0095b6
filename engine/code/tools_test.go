package code_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"keel/engine/code"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
)

// expectJSON takes the wanted text with any spacing.
func expectJSON(t *testing.T, got any, want string) {
	t.Helper()
	compact := must(json.Marshal(json.RawMessage(want)))(t)
	expect(t, "the answer", string(must(json.Marshal(got))(t)), string(compact))
}

func expectError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want one with %q", err, phrase)
	}
}

func TestDependencies(t *testing.T) {
	dir := shop(t)
	g := must(open(t, dir, code.Options{}).Graph(t.Context()))(t)
	for _, spelling := range []string{"src/price.ts", "./src//price.ts", `src\price.ts`, filepath.Join(dir, "src/price.ts")} {
		expectJSON(t, must(g.Dependencies(spelling))(t), `{
			"file": "src/price.ts", "language": "javascript", "test": false,
			"blast_radius": {"count": 2, "files": ["src/cart.ts", "test/price.test.ts"]},
			"imports": [{"path": "src/cart.ts", "symbols": ["Cart"], "type_only": true}, {"path": "src/rate.ts", "symbols": ["rate"]}],
			"importers": [{"path": "src/cart.ts", "symbols": ["*"]}, {"path": "test/price.test.ts", "symbols": ["price"]}],
			"exports": ["price"], "external": ["left-pad"], "unresolved": ["./gone"]}`)
	}
	for typed, advice := range map[string]string{
		"src/prise.ts": `did you mean "src/price.ts"`, "price.ts": "as in src/price.ts", "src": "it is a folder", "../x": "by its path from", "": "it is a folder",
	} {
		_, err := g.Dependencies(typed)
		expectError(t, err, advice)
		expect(t, typed, errors.Is(err, code.ErrUnknownFile), true)
	}
}

func TestImpactNarrowsButSelectionDoesNot(t *testing.T) {
	dir := shop(t)
	write(t, dir, "src/rate.ts", "export function rate() { return 5 }\nexport function fee() { return 2 }\nexport type Rate = number\n")
	write(t, dir, "src/new.ts", "")
	change := must(open(t, dir, code.Options{}).Diff(t.Context(), ""))(t)
	expectJSON(t, change.Impact(), `{"count": 4, "narrowed_count": 3,
		"changed": [{"path": "src/new.ts", "status": "added"}, {"path": "src/rate.ts", "status": "modified", "symbols": ["rate"]}],
		"impacted": [
			{"path": "src/cart.ts", "via": ["src/cart.ts", "src/rate.ts"]},
			{"path": "src/price.ts", "via": ["src/price.ts", "src/rate.ts"]},
			{"path": "src/tip.ts", "via": ["src/tip.ts", "src/rate.ts"], "unaffected": true},
			{"path": "test/price.test.ts", "via": ["test/price.test.ts", "src/price.ts", "src/rate.ts"], "test": true}]}`)
	expectJSON(t, change.Tests(), `{"tests": [{"path": "test/price.test.ts", "via": ["test/price.test.ts", "src/price.ts", "src/rate.ts"]}],
		"total": 2, "all": false, "uncovered": ["src/new.ts"]}`)
}

func TestDiff(t *testing.T) {
	dir := shop(t)
	ix := open(t, dir, code.Options{})
	rename := gittest.Sh(t, dir, "git mv src/rate.ts src/tax.ts; git diff -M HEAD; git reset -q --hard")
	expectJSON(t, must(ix.Diff(t.Context(), rename))(t).BlastRadius(), `["src/cart.ts", "src/price.ts", "src/tip.ts", "test/price.test.ts"]`)
	expect(t, "the checkout", gittest.Sh(t, dir, "git status --short"), "")

	made := gittest.Sh(t, dir, "echo 1 >> src/tip.ts; git diff")
	onTop := "--- a/src/tip.ts\n+++ b/src/tip.ts\n@@ -2 +2 @@\n-1\n+2\n"
	for _, diff := range []string{made, onTop} {
		expectJSON(t, must(ix.Diff(t.Context(), diff))(t).Files, `[{"path": "src/tip.ts", "status": "modified"}]`)
	}
	for _, diff := range []string{strings.Replace(onTop, "-1\n", "-7\n", 1), "not a diff"} {
		_, err := ix.Diff(t.Context(), diff)
		expect(t, diff, errors.Is(err, workspace.ErrDoesNotApply), true)
	}
}

func TestSince(t *testing.T) {
	dir := shop(t)
	gittest.Sh(t, dir, "git rm -q src/tip.ts; git commit -qm next; echo >> src/cart.ts")
	ix := open(t, dir, code.Options{})
	expectJSON(t, must(ix.Since(t.Context(), "HEAD~"))(t).Files, `[{"path": "src/cart.ts", "status": "modified"}, {"path": "src/tip.ts", "status": "deleted"}]`)
	_, err := ix.Since(t.Context(), "nowhere")
	expect(t, "an unknown base", errors.Is(err, workspace.ErrUnknownRef), true)
}

func TestReport(t *testing.T) {
	dir := shop(t)
	gittest.Sh(t, dir, `echo "import './tip'" >> src/rate.ts; touch src/lone.ts; git add -A; git commit -qm next; echo 1 > src/lone.ts; git commit -qam last`)
	ix := open(t, dir, code.Options{})
	rules := []code.ImportRule{{From: "src/**", To: "src/t*.ts", Reason: "no tips"}}
	expectJSON(t, must(ix.Report(t.Context(), code.ReportOptions{Architecture: true, Rules: rules}))(t), `{"files": 7, "tests": 2,
		"violations": [{"from": "src/rate.ts", "to": "src/tip.ts", "rule": {"from": "src/**", "to": "src/t*.ts", "reason": "no tips"}}],
		"cycles": [{"files": ["src/rate.ts", "src/tip.ts"], "example": ["src/rate.ts", "src/tip.ts", "src/rate.ts"]}]}`)
	expectJSON(t, must(ix.Report(t.Context(), code.ReportOptions{Hotspots: true, Limit: 3}))(t), `{"files": 7, "tests": 2, "hotspots": [
		{"path": "src/rate.ts", "score": 10, "commits": 2, "blast_radius": 4, "covered": true},
		{"path": "src/tip.ts", "score": 5, "commits": 1, "blast_radius": 4, "covered": true},
		{"path": "src/lone.ts", "score": 4, "commits": 2, "blast_radius": 0, "covered": false}]}`)
}

func TestWorkspace(t *testing.T) {
	top := gittest.Dir(t)
	for path, content := range map[string]string{
		"lib/package.json": `{"name": "@acme/lib", "main": "dist/index.js"}`, "lib/src/index.ts": "export * from './rate'", "lib/src/rate.ts": "",
		"lib/go/go.mod": "module acme.test/lib", "lib/go/rate/rate.go": "package rate",
		"lib/pyproject.toml": "", "lib/src/money/__init__.py": "", "lib/src/money/rate.py": "",
		"lib/src/main/java/money/Rate.java": "package money; public class Rate {}",

		"app/package.json": `{"name": "app", "main": "a.js", "dependencies": {"@acme/lib": "1"}}`, "app/a.js": "import '@acme/lib'; import './src/rate'",
		"app/go.mod": "module acme.test/app\nrequire acme.test/lib v1.0.0", "app/main.go": `package main; import "acme.test/lib/rate"`,
		"app/main.py": "from money import rate", "app/src/main/java/shop/Price.java": "package shop; import money.Rate; class Price {}",
		"site/a.test.js": "import 'app'",

		"keel.workspace.json": "\ufeff" + `{"repos": ["lib", "./app", {"path": "site", "name": "web"}]}`,
	} {
		write(t, top, path, content)
	}
	gittest.Sh(t, top, "for r in lib app site; do git init -q $r; done")
	indexes := code.NewIndexes(code.Options{})
	defer indexes.Close()
	w := must(indexes.Workspace(t.Context(), filepath.Join(top, "lib"), gittest.Env()))(t)
	for file, want := range map[string]string{
		"lib::src/rate.ts": "app::a.js lib::src/index.ts web::a.test.js", "src/money/rate.py": "app::main.py",
		filepath.Join(top, "lib/go/rate/rate.go"): "app::main.go", "lib::src/main/java/money/Rate.java": "app::src/main/java/shop/Price.java",
	} {
		expect(t, file, strings.Join(must(w.Impact(file))(t).BlastRadius.Files, " "), want)
	}
	expectJSON(t, must(w.Impact("app::a.js"))(t), `{"file": "app::a.js", "blast_radius": {"count": 1, "files": ["web::a.test.js"]}, "by_repo": {"web": 1},
		"tests": ["web::a.test.js"], "imports": ["lib::src/index.ts"], "importers": ["web::a.test.js"],
		"crossings": [{"from": "web::a.test.js", "to": "app::a.js", "packages": ["app"]}]}`)
	_, err := w.Impact("site::a.test.js")
	expectError(t, err, "one of app, lib")

	for content, phrase := range map[string]string{
		`{"repos": []}`: "lists no repository", `{"repos": [1]}`: "gives no path", `{"repos": ["lib", "lib/"]}`: "two repositories",
		`{"repos": ["absent"]}`: "not a folder", `{"repos": ["lib/src"]}`: "within the repository", `{`: "unexpected end",
	} {
		write(t, top, "other.json", content)
		_, err := indexes.Workspace(t.Context(), top, append(gittest.Env(), "KEEL_WORKSPACE="+filepath.Join(top, "other.json")))
		expectError(t, err, phrase)
	}
}
