package e2e

import (
	"path/filepath"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/check"
	"keel/engine/code"
	"keel/tools"
)

func TestOddFilesLeaveAnswersRight(t *testing.T) {
	for _, c := range []struct{ name, script, radius string }{
		{"a file of 50 MB", `{ yes '// padding, padding, padding, padding, padding...' | head -c 50000000; printf '\nimport "./price.js"\n'; } >src/big.js`,
			"src/big.js src/cart.js test/cart.test.js"},
		{"a binary named .ts", `printf 'G@\000\020\000\377\376/*"\000import\000' >src/clip.ts`, "src/cart.js test/cart.test.js"},
		{"an import cycle", `echo 'import "./b.js"; import "./price.js"' >src/a.js; echo 'import "./a.js"; import "./b.js"' >src/b.js`,
			"src/a.js src/b.js src/cart.js test/cart.test.js"},
		{"a symlink loop", `sed -i.old 's|--test|& test/*.js|' package.json; rm *.old; git commit -qam "Node stops at a loop"
ln -s b.js src/a.js; ln -s a.js src/b.js; ln -s .. src/up; echo 'import "./a.js"; import "./price.js"' >src/c.js`,
			"src/c.js src/cart.js test/cart.test.js"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := shopWorld(t, "")
			w.Sh(c.script + "\n" + breakPrice)
			client := w.Connect()
			kt.Equal(t, "the blast radius", blastRadius(client, "src/price.js"), c.radius)
			client.Do("get_impact", "{}")
			client.Do("report", "{}")
			exits(w, 2, []string{"verdict"}, "total is right")
		})
	}
}

func TestARepositoryWithNoCommit(t *testing.T) {
	w := shopWorld(t, "")
	w.Sh("rm -rf .git; git init -q")
	exits(w, 0, []string{"deps", "src/price.js"}, "blast radius 2")
	kt.Equal(t, "the tests", testPaths(kt.JSON[code.Selection](w, 0, "tests")), "test/cart.test.js test/name.test.js")
	exits(w, 0, []string{"report"}, "no commit")
	for _, command := range []string{"preflight", "verdict", "evidence"} {
		exits(w, 1, []string{command}, "commit once")
	}
}

func TestAShallowClone(t *testing.T) {
	origin := shopWorld(t, "")
	w := within(origin, filepath.Join(origin.Dir, "clone"))
	origin.Sh(`git branch old; echo // >>src/name.js; git commit -qam later; git clone -q --depth 1 --no-single-branch file://$PWD ` + w.Repo)
	w.Sh(breakPrice)
	exits(w, 2, []string{"verdict"}, "total is right")
	exits(w, 0, []string{"report"}, "shallow")
	for _, command := range []string{"tests", "verdict"} {
		exits(w, 1, []string{command, "--base", "origin/old"}, "git fetch --unshallow")
	}
}

func TestASubmodule(t *testing.T) {
	w := shopWorld(t, "")
	w.Sh(`git init -q ` + w.Dir + `/rates; (cd ` + w.Dir + `/rates; echo 'export const rate = 2' >rate.mjs; git add .; git commit -qm rate)
git -c protocol.file.allow=always submodule add -q ` + w.Dir + `/rates rates
printf 'import { rate } from "../rates/rate.mjs"\nexport const price = (n) => n * rate\n' >src/price.js
git commit -qam rates`)
	w.Sh("echo // >>src/price.js")
	exits(w, 0, []string{"verdict"}, "verdict: pass", "1 passed")

	w.Sh(`git checkout -q .; echo 'export const rate = 3' >rates/rate.mjs`)
	kt.Contains(t, w.Keel("tests").Stdout, "test/cart.test.js")
	exits(w, 1, []string{"verdict"}, "submodule rates", "commit them there")
	w.Sh(`git -C rates commit -qam dearer`)
	exits(w, 2, []string{"verdict"}, "total is right")
}

func TestADiffThatDoesNotApply(t *testing.T) {
	w := shopWorld(t, "")
	c := w.Connect()
	for _, diff := range []string{"--- a/src/price.js\n+++ b/src/price.js\n@@ -1 +1 @@\n-other\n+text\n", "no diff at all", "--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n"} {
		in := tools.OfChange{Diff: diff}
		c.Refused("select_tests", in, "does not apply", "git diff")
		c.Refused("get_impact", in, "does not apply")
		kt.Equal(t, "the status", kt.Call[check.Preflight](c, "preflight", in).Status, check.ApplyFailed)
		exits(w, 2, []string{"verdict", "--diff-file", w.Write("bad.diff", diff)}, "apply-failed")
	}
}
