package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/code"
	"keel/tools"
)

// A shop whose cart imports price, each with a test, beside a file that no test reaches.
const shop = `
mkdir src test
echo '{"type": "module", "scripts": {"test": "node --test"}}' >package.json
echo 'export const price = (n) => n * 2' >src/price.js
printf 'import { price } from "./price.js"\nexport const total = (n) => price(n) + 1\n' >src/cart.js
echo 'export const name = () => "shop"' >src/name.js
echo 'export const spare = 1' >src/spare.js
spec() {
	printf 'import test from "node:test"\nimport assert from "node:assert"\nimport { %s } from "../src/%s.js"\ntest("%s is right", () => assert.equal(%s(2), %s))\n' $2 $1 $2 $2 $3 >test/$1.test.js
}
spec cart total 5; spec name name '"shop"'
`

const (
	breakPrice = `echo 'export const price = (n) => n * 3' >src/price.js`
	tidyPrice  = `echo 'export const price = (n) => n + n' >src/price.js`
)

func shopWorld(t *testing.T, more string) *kt.World {
	t.Helper()
	t.Parallel()
	return kt.New(t, shop+more)
}

// within is the same world, with its commands run in another folder and with more variables.
func within(w *kt.World, dir string, env ...string) *kt.World {
	moved := *w
	moved.Repo, moved.Env = dir, slices.Concat(w.Env, env)
	return &moved
}

// exits runs a command, which must end with that code and print the parts.
func exits(w *kt.World, code int, args []string, parts ...string) kt.Output {
	w.T.Helper()
	out := w.Keel(args...)
	kt.Equal(w.T, fmt.Sprintf("the exit code of %q, after\n%s%s", args, out.Stdout, out.Stderr), out.Code, code)
	kt.Contains(w.T, out.Stdout+out.Stderr, parts...)
	return out
}

func testPaths(s code.Selection) string {
	var paths []string
	for _, test := range s.Tests {
		paths = append(paths, test.Path)
	}
	return strings.Join(paths, " ")
}

func blastRadius(c *kt.Client, file string) string {
	c.T.Helper()
	return strings.Join(kt.Call[tools.DependenciesOut](c, "get_dependencies", tools.FileIn{File: file}).BlastRadius.Files, " ")
}

func TestTheGraphFollowsTheCheckout(t *testing.T) {
	for name, options := range map[string]kt.Options{"stdio": {}, "http": {HTTP: true, Version: kt.Stateful}} {
		t.Run(name, func(t *testing.T) {
			w := shopWorld(t, "")
			c := w.ConnectWith(options)
			kt.Equal(t, "the blast radius", blastRadius(c, "src/price.js"), "src/cart.js test/cart.test.js")
			kt.Contains(t, c.Do("select_tests", "{}"), `"tests":[]`, `"total":2`, `"all":false`, `"uncovered":[]`)

			w.Sh(breakPrice + `; echo 'import "./price.js"' >src/new.js`)
			kt.Equal(t, "the blast radius after an add", blastRadius(c, "./src/price.js"), "src/cart.js src/new.js test/cart.test.js")
			selection := kt.Call[tools.TestsOut](c, "select_tests", "{}").Selection
			kt.Equal(t, "the route", fmt.Sprint(selection.Tests), "[{test/cart.test.js [test/cart.test.js src/cart.js src/price.js] 0}]")
			kt.Equal(t, "the uncovered", fmt.Sprint(selection.Uncovered), "[src/new.js]")
			kt.Equal(t, "the impact", kt.Call[tools.ImpactOut](c, "get_impact", "{}").Count, 2)

			diff := w.Sh("rm src/new.js; git diff; git checkout -q .")
			kt.Equal(t, "the blast radius after a delete", blastRadius(c, filepath.Join(w.Repo, "src/price.js")), "src/cart.js test/cart.test.js")
			selection = kt.Call[tools.TestsOut](c, "select_tests", tools.OfChange{Diff: diff}).Selection
			kt.Equal(t, "a diff's tests", testPaths(selection), "test/cart.test.js")

			for tool, in := range map[string]string{"get_dependencies": `{"file": "package.json"}`, "get_impact": "{}", "report": "{}", "preflight": "{}", "verdict": "{}"} {
				if text := c.Do(tool, in); strings.Contains(text, "null") {
					t.Errorf("%s answers with null: %s", tool, text)
				}
			}
			c.Refused("get_dependencies", tools.FileIn{File: "src/prise.js"}, `did you mean "src/price.js"`)
			c.Refused("get_impact", tools.OfChange{Diff: diff, Base: "main"}, "pass only one")
			kt.Equal(t, "what keel wrote in the checkout", w.Sh("git status --short --ignored"), "")
			if !options.HTTP { // An HTTP server has its tokens, schedules and audit trail in the store.
				kt.Equal(t, "the stores that keel made", w.Sh("ls "+w.Home+" | grep -c store || true"), "0")
			}
		})
	}
}

func TestCodeToolsSayWhatTheyDo(t *testing.T) {
	w := shopWorld(t, "")
	c := w.ConnectWith(kt.Options{Args: []string{"--toolsets", "code"}})
	kt.Equal(t, "the tools, with wait for their tasks", len(c.Tools), 8)
	for name, tool := range c.Tools {
		runs := name == "preflight" || name == "verdict"
		kt.Equal(t, name+" only reads", tool.Annotations.ReadOnlyHint, !runs)
		kt.Equal(t, name+" reaches out", *tool.Annotations.OpenWorldHint, runs)
	}
	c = w.ConnectWith(kt.Options{Args: []string{"--read-only"}})
	kt.Equal(t, "verdict under --read-only", c.Tools["verdict"], nil)
	kt.Equal(t, "the blast radius", blastRadius(c, "src/name.js"), "test/name.test.js")
}

func TestABranchIsTakenFromWhereItForked(t *testing.T) {
	w := shopWorld(t, "")
	w.Sh(`git branch work; echo '// later' >>src/name.js; git commit -qam later; git checkout -q work; ` + breakPrice + `; git commit -qam work`)
	kt.Equal(t, "the tests", w.Keel("tests", "--base", "main").Stdout, "test/cart.test.js\n")
	exits(w, 2, []string{"verdict", "--base", "main"}, "total is right")
	exits(w, 0, []string{"verdict"}, "no change")
	exits(w, 1, []string{"verdict", "--base", ""}, "--base is empty")
	exits(w, 1, []string{"impact", "--base", "trunk"}, `"trunk"`, "fetched")
}

func TestFilesAreFoundAsTyped(t *testing.T) {
	w := shopWorld(t, `echo 'export {}' >price.js`)
	src, link := filepath.Join(w.Repo, "src"), filepath.Join(w.Dir, "link")
	w.Sh("ln -s " + src + " " + link)
	for _, c := range []struct {
		world *kt.World
		args  []string
	}{
		{w, []string{"./src/price.js"}},
		{w, []string{filepath.Join(link, "price.js")}},
		{within(w, src), []string{"price.js"}},
		{within(w, src), []string{"src/price.js"}},
		{within(w, link, "PWD="+link), []string{"../src/price.js"}},
		{within(w, w.Dir, "KEEL_REPO="+w.Repo), []string{"src/price.js"}},
		{within(w, w.Dir), []string{"src/price.js", "--project", w.Repo}},
	} {
		d := kt.JSON[code.Dependencies](c.world, 0, append([]string{"deps"}, c.args...)...)
		kt.Equal(t, fmt.Sprint("the file for ", c.args), d.File, "src/price.js")
	}
	exits(w, 0, []string{"deps", "src/cart.js"}, "blast radius 1", "src/price.js  price", "test/cart.test.js")
	exits(w, 1, []string{"deps", "src"}, "it is a folder")
	exits(within(w, w.Dir), 1, []string{"deps", "x.js"}, "git init")

	elsewhere := within(w, w.Dir, "KEEL_REPO="+w.Repo).Connect()
	kt.Equal(t, "a server's answer under KEEL_REPO", blastRadius(elsewhere, "src/cart.js"), "test/cart.test.js")
	rooted := within(w, w.Dir).ConnectWith(kt.Options{Roots: []string{w.Repo}})
	kt.Equal(t, "the answer in the client's root", blastRadius(rooted, "src/cart.js"), "test/cart.test.js")
}

func TestHugeAnswersComeInPages(t *testing.T) {
	// One cycle of 600 files, which is also the longest chain, and 600 tests of its first file.
	w := shopWorld(t, `
for i in $(seq 600); do
	echo "import './link$((i % 600 + 1)).js'; export const a$i = 1" >src/link$i.js
	echo "import '../src/link1.js'" >test/a-rather-long-name-for-test-number-$i.test.js
	echo "export const symbol$i = 1" >>src/link1.js
done
echo '{"version": 1, "forbiddenImports": [{"from": "test/**", "to": "src/**", "reason": "No."}]}' >keel.policy.json
echo '{"repos": ["."]}' >keel.workspace.json`)
	w.Sh("echo // >>src/link600.js")
	c := w.Connect()
	for tool, in := range map[string]string{"get_dependencies": `{"file": "src/link1.js"}`, "workspace_impact": `{"file": "src/link1.js"}`, "get_impact": "{}", "report": "{}"} {
		text := c.Do(tool, in)
		if page := kt.Decode[tools.Page](t, text); page.Cursor == "" || len(text) > 12_000 || !strings.HasPrefix(text, `{"counts":`) {
			t.Errorf("%s answered %d bytes, led by %.200s", tool, len(text), text)
		}
	}

	var joined code.Selection
	in := tools.ChangeIn{Paged: tools.Paged{MaxBytes: 20_000}}
	for more := true; more; more = in.Cursor != "" {
		page := kt.Call[tools.TestsOut](c, "select_tests", in)
		kt.Equal(t, "the count", page.Counts["tests"], 600)
		joined.Tests, in.Cursor = append(joined.Tests, page.Tests...), page.Cursor
	}
	whole := kt.JSON[code.Selection](w, 0, "tests")
	kt.Equal(t, "the pages, joined", testPaths(joined), testPaths(whole))
	kt.Contains(t, w.Keel("impact").Stdout, "(577 more) -> src/link600.js")
	kt.Contains(t, c.Do("report", `{"arch": true}`), "… 580 more …")

	in.Cursor = kt.Call[tools.TestsOut](c, "select_tests", "{}").Cursor
	w.Sh("rm test/*-1.test.js")
	c.Refused("select_tests", in, "call again without it")
	c.Refused("select_tests", `{"cursor": "next"}`, "call again without it")
}

func TestReport(t *testing.T) {
	w := shopWorld(t, `
echo 'import "./cart.js"' >>src/price.js
printf '\357\273\277{"version": 1,\r\n"forbiddenImports": [{"from": "src/price.js", "to": "src/cart.js", "reason": "Prices know no carts."}]}' >keel.policy.json`)
	exits(w, 0, []string{"report"}, "src/price.js -> src/cart.js  Prices know no carts.", "2 files, as in src/cart.js -> src/price.js -> src/cart.js", "hotspots")
	r := kt.JSON[code.Report](w, 0, "report", "--hotspots", "--limit", "1")
	kt.Equal(t, "the hotspots", fmt.Sprint(r.Hotspots, r.Cycles), "[{src/cart.js 3 1 2 true}] []")
	page := kt.Call[tools.ReportOut](w.Connect(), "report", tools.ReportIn{Architecture: true})
	kt.Equal(t, "the counts", fmt.Sprint(page.Counts), "map[cycles:1 violations:1]")

	w.Sh(`echo '{"version": 1, "forbidenImports": []}' >keel.policy.json`)
	exits(w, 1, []string{"report"}, "forbidenImports", "forbiddenImports")
}

func TestWorkspace(t *testing.T) {
	w := shopWorld(t, `echo '{"name": "shop", "type": "module", "main": "src/cart.js"}' >package.json`)
	site := filepath.Join(w.Dir, "site")
	w.Sh(`git init -q ` + site + `; cd ` + site + `; echo 'import { total } from "shop"' >page.js; echo 'import "./page.js"' >page.test.js`)
	file := w.Write("keel.workspace.json", fmt.Sprintf(`{"repos": ["site", {"path": %q, "name": "shop"}]}`, w.Repo))
	const reached = "shop::src/cart.js shop::test/cart.test.js site::page.js site::page.test.js"

	above := within(w, w.Dir)
	exits(above, 0, []string{"workspace"}, "site::page.js -> shop::src/cart.js")
	exits(within(w, site), 0, []string{"workspace", "deps", "page.js"}, "shop::src/cart.js", "site::page.test.js")
	c := above.Connect()
	for _, step := range []struct{ imported, want string }{{"shop", reached}, {"shop", reached}, {"other", "shop::src/cart.js shop::test/cart.test.js"}, {"shop", reached}} {
		w.Sh(fmt.Sprintf(`echo 'import { total } from %q' >%s/page.js`, step.imported, site))
		out := kt.Call[tools.WorkspaceOut](c, "workspace_impact", tools.FileIn{File: "shop::src/price.js"})
		kt.Equal(t, "the blast radius", strings.Join(out.BlastRadius.Files, " "), step.want)
	}

	exits(w, 1, []string{"workspace"}, "no keel.workspace.json", "KEEL_WORKSPACE")
	impact := kt.JSON[code.WorkspaceImpact](within(w, filepath.Join(w.Repo, "src"), "KEEL_WORKSPACE="+file), 0, "workspace", "impact", "price.js")
	kt.Equal(t, "the blast radius from a subfolder", strings.Join(impact.BlastRadius.Files, " "), reached)
}

func TestWatchNamesTheTestsOfEachEdit(t *testing.T) {
	w := shopWorld(t, "")
	cmd := w.Command("watch", "--json", "--debounce", "10")
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	lines := json.NewDecoder(bufio.NewReader(stdout))
	next := func() string {
		var line struct {
			Touched []string
			code.Selection
		}
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(line.Touched, " ", testPaths(line.Selection))
	}
	kt.Equal(t, "the first line", next(), "[] ")
	w.Sh("echo // >>src/price.js")
	kt.Equal(t, "the line after an edit", next(), "[src/price.js] test/cart.test.js")
	_ = cmd.Process.Signal(syscall.SIGINT)
	kt.Equal(t, "the exit after Ctrl-C", cmd.Wait(), nil)
}
