package check_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keel/engine/check"
	"keel/engine/workspace/gittest"
	"keel/turn/process"
)

// asAgent runs script in a prepared worktree, and returns its output and the files that a checkpoint then commits.
func (p project) asAgent(dir, script string) (output string, committed []string) {
	p.Helper()
	base, _, err := p.Repo.Head(p.Context())
	must(p, err)
	wt, err := p.Repo.Checkout(p.Context(), dir, "work", base.ID)
	must(p, err)
	env, err := check.Prepare(p.Context(), p.Repo, wt, p.Setup, check.Options{})
	must(p, err)
	spec := process.Shell("set -e; " + script)
	spec.Dir, spec.Env, spec.Timeout = wt.Path, slices.Concat(p.Repo.Env, env), time.Minute
	out, err := process.Output(p.Context(), spec)
	must(p, err)
	head, err := wt.Checkpoint(p.Context(), "work")
	must(p, err)
	return strings.TrimSpace(string(out)), strings.Fields(p.sh("git diff --name-only HEAD " + head.ID))
}

const workspaceFiles = `mkdir -p packages/money packages/shop
echo '{"workspaces": ["packages/*"], "scripts": {"test": "node --test"}}' >package.json
echo 'packages: ["packages/*"]' >pnpm-workspace.yaml
echo '{"name": "money", "version": "1.0.0"}' >packages/money/package.json
echo '{"name": "shop", "version": "1.0.0", "dependencies": {"money": "WANTED"}}' >packages/shop/package.json
echo 'exports.rate = 20' >packages/money/index.js
echo "require('node:test')('rate', () => require('node:assert').equal(require('money').rate, 20))" >packages/shop/rate.test.js
echo node_modules >.gitignore
`

func TestWorkspaceLinksLeadToTheTree(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ wanted, install string }{
		"npm":           {"1.0.0", "rm pnpm-workspace.yaml; npm install --offline"},
		"pnpm":          {"workspace:*", needsNPM(t, "pnpm") + "/bin/pnpm.cjs install --offline"},
		"absolute link": {"1.0.0", `rm pnpm-workspace.yaml; mkdir node_modules; ln -s "$PWD/packages/money" node_modules/`},
		"not installed": {"1.0.0", "rm pnpm-workspace.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "", "export HOME="+t.TempDir()+"\n"+strings.Replace(workspaceFiles, "WANTED", c.wanted, 1)+c.install)
			p.expect("passed 1/0/0", "", "node --test")
			p.expect("failed 0/1/0 [packages/shop/rate.test.js::rate @packages/shop/rate.test.js]", "edit s/20/25/ packages/money/index.js", "node --test")
			out, committed := p.asAgent(filepath.Join(gittest.Dir(t), "w"), `echo 'exports.rate = 7' >packages/money/index.js; cd packages/shop; node -p "require('money').rate"`)
			if out != "7" || !slices.Equal(committed, []string{"packages/money/index.js"}) {
				t.Errorf("the agent saw %s and committed %v", out, committed)
			}
		})
	}
}

func TestInstalledPackages(t *testing.T) {
	t.Parallel()
	needs(t, "npm")
	p := newProject(t, "", `echo '{"dependencies": {"left": "1"}}' >package.json`)
	p.sh("echo node_modules >.git/info/exclude; mkdir -p node_modules/left; echo one >node_modules/left/index.js")
	dir := filepath.Join(gittest.Dir(t), "w")
	p.asAgent(dir, "echo patched >node_modules/left/index.js")
	if out, _ := p.asAgent(dir, "cat node_modules/left/index.js"); out != "patched" || p.sh("cat node_modules/left/index.js") != "one" {
		t.Errorf("the agent's copy holds %q, or the user's changed", out)
	}
	p.expect("passed", "", "grep one node_modules/left/index.js")

	t.Log("a check that alters its packages does not alter the next one's")
	p.expect("passed", "", "echo patched >node_modules/left/index.js")
	p.expect("passed", "", "grep one node_modules/left/index.js")

	t.Log("the user installs another version")
	p.sh("rm -r node_modules/left; mkdir node_modules/left; echo two >node_modules/left/index.js")
	p.expect("passed", "", "grep two node_modules/left/index.js")

	t.Log("a change that asks for a package is not judged with the old ones")
	p.expect("environment-error", `echo '{"dependencies": {"left": "file:missing.tgz"}}' >package.json`, "true")
}

func TestPrepareCommitsNothingThatItPlaced(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "touch file")
	p.sh("echo secret >.env")
	p.Setup.Command, p.Setup.Copy = `mkdir built; touch built/a; echo ran >>"$MARKS/runs"`, []string{".env"}
	dir := filepath.Join(gittest.Dir(t), "w")
	p.asAgent(dir, "test -e built/a")
	out, committed := p.asAgent(dir, `cat .env "$MARKS/runs"; touch own`)
	if out != "secret\nran" || !slices.Equal(committed, []string{"own"}) {
		t.Errorf("the agent saw %q and committed %v", out, committed)
	}
}

func TestEditableInstallsLeadToTheTree(t *testing.T) {
	t.Parallel()
	needs(t, "pytest")
	const venv = `python=$(dirname "$(readlink -f "$(command -v pytest)")")/python3
"$python" -m venv --without-pip --system-site-packages .venv
site=$(echo .venv/lib/python3.*[0-9][0-9]/site-packages)
`
	for name, install := range map[string]string{
		"path": `echo "$PWD/lib" >$site/shop.pth`,
		"finder": `echo 'import __editable___shop_finder' >$site/__editable__.shop.pth
cat >$site/__editable___shop_finder.py <<END
import sys, importlib.machinery as m
class Finder:
    find_spec = lambda name, path=None, target=None: m.PathFinder.find_spec(name, ['$PWD/lib']) if name == 'shop' else None
sys.meta_path.append(Finder)
END`,
		"copy": `git mv lib src; git commit -qm src; cp -R src/shop $site/`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "python", "mv src lib")
			p.sh(venv + install)
			p.expect("passed 3/0/0", "")
			p.expect("failed 2/1/0 [tests/test_rate.py::TestRate::test_value @tests/test_rate.py]", "edit s/20/25/ */shop/rate.py", ".venv/bin/python -m pytest")
			dir := filepath.Join(gittest.Dir(t), "w")
			out, committed := p.asAgent(dir, `python -c 'import shop, sysconfig; print(shop.__file__, sysconfig.get_path("purelib"))'`)
			if strings.Count(out, dir) != 2 || len(committed) > 0 {
				t.Errorf("the agent imports from and installs to %s, and committed %v", out, committed)
			}
		})
	}
}

func TestGoWorkLeadsToTheTree(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", `printf 'module example.com/shop/rate\ngo 1.22\n' >rate/go.mod; printf 'go 1.22\nuse (\n.\n./rate\n)\n' >go.work`)
	p.Repo.Env = append(p.Repo.Env, "GOWORK="+filepath.Join(p.Repo.Root, "go.work"))
	p.expect("failed 2/1/0 "+newFailure, breakRate)
}
