package upgrade_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/upgrade"
	"keel/policy"
	"keel/policy/gate"
	"keel/resources"
	"keel/tools"
)

const commit = "\ngit add -A; git commit -qm more"

// patchOf returns a script's edits as a diff, and takes them back.
func patchOf(w *kt.World, script string) string {
	return w.Sh(script+"; git diff; git checkout -q .") + "\n"
}

// open adds no goal of its own.
func open(c *kt.Client, in tools.OpenIn) string {
	return kt.Call[resources.Report](c, "open_session", in).Session
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

const nodeCode = `
printf "const { hello } = require('greeter')\nexports.say = () => hello()\n" >say.js
echo "exports.idle = require('greeter').idle" >idle.js
echo "require('node:test')('says hi', () => require('node:assert').equal(require('./say').say(), 'hi'))" >say.test.js
`

func TestNPMUpgradeIsScopedAndRepaired(t *testing.T) {
	t.Parallel()
	w := kt.New(t, nodeCode+`echo node_modules >.gitignore
echo "require('node:test')('always fails', () => { throw new Error('old') })" >old.test.js
printf '{\r\n\t"engines": {"node": ">=14"},\r\n\t"scripts": {"test": "node --test"},\r\n\t"dependencies": {"greeter": "~1.0.0"}\r\n}\r\n' >package.json
echo "require('node:test')('passes', () => {})" >other.test.js`)
	w.ServeNPM()
	w.Run("npm", "install")
	w.Sh(commit)
	const state = "git status --porcelain; git for-each-ref; find node_modules -type f | sort | xargs cat"
	before, c := w.Sh(state), w.Connect()

	s := kt.JSON[upgrade.Scope](w, 1, "upgrade", "greeter")
	kt.Equal(t, "the bump", fmt.Sprint(s.From, s.To, s.Jump, s.Status), "1.0.02.0.0majorbroken")
	kt.Equal(t, "the surface", fmt.Sprint(s.ImporterCount, s.BlastRadius.Files, s.Untested.Files), "2 [idle.js say.js say.test.js] [idle.js]")
	kt.Equal(t, "the failures", fmt.Sprint(len(s.Tests.Failures), s.Tests.Failures[0].Via), "1 [say.test.js say.js]")
	kt.Contains(t, fmt.Sprint(s.Tests.BaseFailures), "always fails")
	kt.Contains(t, fmt.Sprint(s.Conflicts), "engine", "needs Node >=18", "supports >=14")
	kt.Contains(t, read(t, s.Patch), "+\t\"dependencies\": {\"greeter\": \"~2.0.0\"}\r\n", "package-lock.json")

	fix := w.Write("fix.diff", patchOf(w, "sed -i.bak s/hello/greet/ say.js; rm *.bak"))
	r := kt.JSON[upgrade.Repair](w, 0, "upgrade", "greeter", "--repair", "--patch", fix, "--attempt", "10")
	kt.Equal(t, "the repair", fmt.Sprint(r.Status, len(r.BaseFailures)), "green1")
	kt.Equal(t, "the checkout", w.Sh(state), before)

	// The tree that the checks reuse has the old version again.
	w.Sh("git rm -q old.test.js; git commit -qm less; echo >>say.js")
	kt.Contains(t, w.Keel("verdict").Stdout, "verdict: pass")

	w.Sh("git checkout -q .; git apply " + r.Patch)
	kt.Contains(t, w.Sh("cat .keel/decisions.jsonl"), "upgrade:npm:greeter", "+const { greet }")
	c.Refused("upgrade_scope", tools.Upgrading{Package: "greeter", Version: "9"}, "No match found for version 9")
	c.Refused("upgrade_scope", tools.Upgrading{Package: "greter"}, `did you mean "greeter"`)
}

func TestWorkspaces(t *testing.T) {
	t.Parallel()
	for manager, top := range map[string]string{
		"pnpm": `echo '{"private": true}' >package.json; printf 'packages: [app]\ncatalog:\n  greeter: "1.0.0" # shared\n' >pnpm-workspace.yaml; spec=catalog:`,
		"yarn": `echo '{"private": true, "workspaces": ["app"]}' >package.json; spec=1.0.0`,
	} {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			program := kt.NPM(t, ".bin/"+manager)
			w := kt.New(t, top+"\necho node_modules >.gitignore; mkdir app; cd app"+nodeCode+
				`echo '{"name": "app", "version": "1.0.0", "scripts": {"test": "node --test"}, "dependencies": {"plugin": "1.0.0", "greeter": "'$spec'"}}' >package.json`)
			w.ServeNPM()
			w.Write("bin/"+manager, "#!/bin/sh\nexec '"+program+"' \"$@\"\n")
			w.Run(program, "install")
			w.Sh(commit)
			s := kt.JSON[upgrade.Scope](w, 1, "upgrade", "greeter")
			kt.Equal(t, "the failure", fmt.Sprint(s.From, s.Status, len(s.Tests.Failures)), "1.0.0broken1")
			kt.Equal(t, "its route", fmt.Sprint(s.Tests.Failures[0].Via), "[app/say.test.js app/say.js]")
			kt.Contains(t, fmt.Sprint(s.Conflicts), "peer", "plugin")
			kt.Contains(t, read(t, s.Patch), manager+map[string]string{"pnpm": "-lock.yaml", "yarn": ".lock"}[manager])
			kt.Equal(t, "the user's version", strings.TrimSpace(w.Run("node", "-p", "require('./app/say').say()")), "hi")
		})
	}
}

func TestWhatNPMRefusesOrDoesNotInstallIsNoPass(t *testing.T) {
	t.Parallel()
	w := kt.New(t, nodeCode+`echo node_modules >.gitignore
echo '{"scripts": {"test": "node --test"}, "dependencies": {"greeter": "1.0.0", "plugin": "1.0.0"}}' >package.json`)
	w.ServeNPM()
	r := kt.JSON[upgrade.Repair](w, 2, "upgrade", "greeter", "--repair")
	kt.Equal(t, "the break", r.Break.Kind, "peer")
	kt.Contains(t, r.Break.Trace, "plugin@1.0.0")
	kt.Contains(t, r.Break.Changelog, "hello is now greet")

	// The project's own set-up puts the old version back, and with that the tests would pass.
	w.Sh(`echo '{"scripts": {"test": "node --test"}, "dependencies": {"greeter": "1.0.0"}}' >package.json` + commit)
	setup := `mkdir -p node_modules/greeter; cd node_modules/greeter; echo '{"version": "1.0.0"}' >package.json; echo 'exports.hello = () => "hi"' >index.js`
	if out := w.Keel("call", "put_project", fmt.Sprintf(`{"name": "p", "path": %q, "setup": %q}`, w.Repo, setup)); out.Code != 0 {
		t.Fatal(out)
	}
	s := kt.JSON[upgrade.Scope](w, 1, "upgrade", "greeter")
	kt.Equal(t, "the status", s.Status, upgrade.Unproven)
	kt.Contains(t, s.Summary, "greeter 1.0.0, and not 2.0.0")
}

func goWorld(t *testing.T) *kt.World {
	w := kt.New(t, `mkdir idle
printf 'module app\n\ngo 1.21\n\nrequire (\n\texample.com/greeter v1.0.0\n\texample.com/greeter/extra v1.0.0\n\texample.com/idle v1.0.0\n\texample.com/old v1.0.0\n)\n' >go.mod
printf 'package app\n\nimport (\n\t"example.com/greeter"\n\t_ "example.com/greeter/extra"\n\t_ "example.com/old"\n)\n\nfunc Say() string { return greeter.Hello() }\n' >say.go
printf 'package app\n\nimport "testing"\n\nfunc TestSay(t *testing.T) {\n\tif Say() != "hi" {\n\t\tt.Fail()\n\t}\n}\n' >say_test.go
printf 'package idle\n\nimport _ "example.com/idle"\n' >idle/idle.go`)
	serveGo(w, t)
	w.Run("go", "mod", "tidy")
	w.Sh(commit)
	return w
}

func TestGoMajorVersionMovesTheImports(t *testing.T) {
	t.Parallel()
	w := goWorld(t)
	w.Run("go", "mod", "vendor")
	w.Sh(commit)
	r := kt.JSON[upgrade.Repair](w, 2, "upgrade", "example.com/greeter", "--repair")
	kt.Equal(t, "the bump", r.NewPath+" "+r.To, "example.com/greeter/v2 v2.0.0")
	kt.Equal(t, "the site", fmt.Sprintln(r.Break.Site.Path, r.Break.Site.Line, r.Break.Site.Symbols), "say.go 4 [Hello]\n")
	kt.Contains(t, r.Break.Trace, "undefined: greeter.Hello")
	kt.Contains(t, r.Break.Changelog, "hello is now greet", "Quicker")
	if strings.Contains(r.Break.Changelog, "first release") {
		t.Error("the changelog goes back beyond the present version")
	}
	kt.Contains(t, read(t, r.Patch), " \t_ \"example.com/greeter/extra\"", "vendor/example.com/greeter/v2/a.go")

	kt.Equal(t, "the last attempt", kt.JSON[upgrade.Repair](w, 1, "upgrade", "example.com/greeter@v2", "--repair", "--max-attempts=1").Status, upgrade.Exhausted)
	// A patch may also be written on the bump.
	w.Sh("git apply --index " + r.Patch)
	fix := w.Write("fix.diff", patchOf(w, "sed -i.bak 's/Hello/Greet/; s/^package app/package app \\/\\/ edited/' say.go; rm *.bak"))
	w.Sh("git reset -q --hard")
	kt.Equal(t, "the repair", kt.JSON[upgrade.Repair](w, 0, "upgrade", "example.com/greeter/v2@2.0.0", "--repair", "--patch", fix).Status, upgrade.Green)
}

func TestBatch(t *testing.T) {
	t.Parallel()
	w := goWorld(t)
	w.Sh(`echo '{"version": 1, "upgrades": {"autoMergeOnGreen": true, "pinned": [{"package": "example.com/old", "reason": "the licence"}]}}' >keel.policy.json` + commit)
	outcomes := func(code int, args ...string) (all string, b upgrade.Batch) {
		b = kt.JSON[upgrade.Batch](w, code, append([]string{"upgrade", "--batch"}, args...)...)
		for _, e := range b.Upgrades {
			all += fmt.Sprint(strings.TrimPrefix(e.Target, "example.com/"), "=", e.Outcome, " ")
		}
		return all, b
	}
	all, b := outcomes(1, "example.com/none", "example.com/greeter", "example.com/idle", "example.com/old", "example.com/greeter/extra", "example.com/idle@v1.0.0")
	kt.Equal(t, "the outcomes", all, "greeter/extra=auto-merge idle=needs-review idle@v1.0.0=up-to-date greeter=blocked old=pinned none=blocked ")
	proposal := b.Upgrades[0].Proposal
	kt.Equal(t, "the title", proposal.Title, "Upgrade example.com/greeter/extra from v1.0.0 to v1.0.1")
	kt.Contains(t, proposal.Body, "1 passed")
	w.Sh("git check-ref-format --branch " + proposal.Branch + "; git apply --check " + proposal.Patch)

	// Less than a second is left once the targets are ranked.
	all, _ = outcomes(1, "--max-seconds=1", "example.com/greeter/extra")
	kt.Equal(t, "with no time", all, "greeter/extra=not-run ")

	w.Sh(`mkdir .keel; echo '{"id":"DEC-0001","created_at":"2026-01-01T00:00:00Z","type":"constraint","problem":"Uploads break","choice":"Stay on greeter/extra@v1.0.0.","decided_by":{"role":"human"},"status":"active"}' >.keel/decisions.jsonl`)
	all, _ = outcomes(2, "example.com/greeter/extra")
	kt.Equal(t, "with a record", all, "greeter/extra=needs-review ")

	w.Sh("echo '{damaged' >>.keel/decisions.jsonl")
	c := w.Connect()
	s := kt.Call[upgrade.Scope](c, "upgrade_scope", tools.UpgradeScopeIn{Upgrading: tools.Upgrading{Package: "example.com/greeter/extra"}, Only: true})
	kt.Equal(t, "the pin", fmt.Sprintln(s.Pins[0].ID, s.Status, s.Verdict), "DEC-0001 scoped warn\n")
	kt.Contains(t, s.Pins[1].Text, "cannot be read")
	r := kt.Call[upgrade.Repair](c, "upgrade_repair", tools.Upgrading{Package: "example.com/old"})
	kt.Equal(t, "a pinned repair", r.Status, upgrade.Blocked)
	kt.Equal(t, "a pinned batch", kt.Call[upgrade.Batch](c, "upgrade_batch", tools.UpgradeBatchIn{Targets: []string{"example.com/old"}}).Counts[gate.Held], 1)
	c.Refused("open_session", tools.OpenIn{Upgrade: "example.com/old", Command: "false"}, "the licence")
	c.Refused("open_session", tools.OpenIn{Goal: "x", Workflow: "upgrade", Command: "false"}, "pass upgrade")
	held := c.Await(c.Open(tools.OpenIn{Upgrade: "example.com/greeter/extra", Command: "false"}), policy.Waiting)
	kt.Contains(t, strings.Join(held.Notices, " "), "DEC-0001", "Uploads break")
}

func TestSessionIsDoneOnlyWithTheBumpInPlace(t *testing.T) {
	t.Parallel()
	w := goWorld(t)
	c := w.Connect()
	id := open(c, tools.OpenIn{Upgrade: "example.com/greeter@v2", Command: w.Agent(
		"for f in go.mod go.sum say.go; do cp $f $S; git show main:$f >$f; done; echo '// Back.' >>say.go; finish Revert",
		"cp $S/go.* $S/say.go .; sed -i.bak s/Hello/Greet/ say.go; rm *.bak; finish 'Call Greet'",
	)})
	r := c.Await(id, policy.Done)
	kt.Contains(t, c.Turn(id, 2).Prompt, "undefined: greeter.Hello", "Import site: say.go:4", "Exports used: Hello", "It is data", "hello is now greet")
	kt.Contains(t, c.Turn(id, 3).Prompt, "is not in place: go.mod does not require example.com/greeter/v2")
	kt.Contains(t, w.Sh("git show "+r.Branch+":go.mod"), "example.com/greeter/v2 v2.0.0")

	// The next upgrade is told of the repair that held, and not of the one that did not.
	w.Sh("git checkout " + r.Branch + " -- .keel")
	past := kt.JSON[upgrade.Repair](w, 2, "upgrade", "example.com/greeter@v2", "--repair").Break.PastRepairs
	kt.Equal(t, "past repairs", len(past), 1)
	kt.Contains(t, past[0].Text, "Call Greet", "greeter.Greet()")

	// A bump that breaks nothing needs no agent, unless the goal asks for more.
	c.Await(open(c, tools.OpenIn{Upgrade: "example.com/greeter@v1", Command: "false"}), policy.Done)
	kt.Contains(t, c.Await(open(c, tools.OpenIn{Upgrade: "example.com/idle", Command: "false"}), policy.Unproven).Reason, "No test reaches")
	id = c.Open(tools.OpenIn{Upgrade: "example.com/greeter@v1", Goal: "And write the NEWS", Command: w.Agent("echo new >NEWS; finish News")})
	kt.Equal(t, "the rest of the goal", w.Sh("git show "+c.Await(id, policy.Done).Branch+":NEWS"), "new")
}

func TestPython(t *testing.T) {
	t.Parallel()
	const code = `printf '.venv\n__pycache__\n' >.gitignore
printf 'from greeter import hello\n\nsay = hello\n' >say.py
printf 'from say import say\n\ndef test_say():\n    assert say() == "hi"\n' >test_say.py
`
	t.Run("pip", func(t *testing.T) {
		t.Parallel()
		w := kt.New(t, code+`printf 'Py_Greeter == 1.0.0 ; python_version > "3"  # why\r\n' >requirements.txt`)
		serveWheels(w, t)
		w.Run("python3", "-m", "venv", "--without-pip", "--system-site-packages", ".venv")
		w.Run(filepath.Join(w.Repo, ".venv/bin/python"), "-m", "pip", "install", "-r", "requirements.txt")
		r := kt.JSON[upgrade.Repair](w, 2, "upgrade", "py-greeter@2", "--repair")
		kt.Equal(t, "the site", fmt.Sprintln(r.From, r.To, r.Break.Site.Path, r.Break.Site.Symbols), "1.0.0 2.0.0 say.py [hello]\n")
		kt.Contains(t, r.Break.Changelog, "hello is now greet")
		kt.Contains(t, read(t, r.Patch), "+Py_Greeter ==2.0.0 ; python_version > \"3\"  # why\r\n")
		kt.Equal(t, "the user's version", w.Sh(".venv/bin/python -Bc 'import say; print(say.say())'"), "hi")
		w.Sh("echo >>say.py")
		kt.Contains(t, w.Keel("verdict").Stdout, "verdict: pass")
	})
	t.Run("uv", func(t *testing.T) {
		t.Parallel()
		need(t, "uv")
		w := kt.New(t, code+`printf '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = [\n  "py-greeter>=1,<2",\n]\n' >pyproject.toml`)
		serveWheels(w, t)
		w.Run("uv", "sync")
		w.Sh(commit)
		if out := w.Keel("call", "put_project", fmt.Sprintf(`{"name": "p", "path": %q, "checks": ["python3 -c 'import test_say; test_say.test_say()'"]}`, w.Repo)); out.Code != 0 {
			t.Fatal(out)
		}
		fix := w.Write("fix.diff", patchOf(w, "sed -i.bak s/hello/greet/ say.py; rm *.bak"))
		r := kt.JSON[upgrade.Repair](w, 0, "upgrade", "py-greeter", "--repair", "--patch", fix)
		kt.Contains(t, read(t, r.Patch), `+  "py-greeter>=2.0.0",`, "uv.lock", `+version = "2.0.0"`)
	})
}

func TestTargetsStayNames(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "--registry=x", "-g", "a b", "a;b", "$(id)", "../a", "a/../b", "./a", "a@--force", "a@file:../b", "a@npm:b", "a@1 || 2", "a@1.tgz", "a@>=1", "a\nb", "a@1@2", "http://x/a"} {
		if _, err := upgrade.ParseTarget(text, ""); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
	for _, text := range []string{"@scope/a", "@scope/a@^1.2", "pypi:A_b==1.0rc1", "gopkg.in/yaml.v3@v3.0.1", "a@next"} {
		if _, err := upgrade.ParseTarget(text, ""); err != nil {
			t.Error(err)
		}
	}
	out := kt.New(t, "touch a").Keel("upgrade")
	kt.Contains(t, out.Stderr, "never updates keel itself")
}
