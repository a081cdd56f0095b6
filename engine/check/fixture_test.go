package check_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"keel/engine/check"
	"keel/engine/workspace"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/turn/process"
)

func TestMain(m *testing.M) {
	process.Init()
	os.Exit(m.Run())
}

// project is a repository made from a file of testdata, and a runner for it.
type project struct {
	testing.TB
	*check.Runner
	// marks is a folder outside the repository, which its tests know as $MARKS.
	marks string
}

// newProject commits the files of testdata/NAME.txtar, after running script on them.
func newProject(t testing.TB, name, script string) project {
	t.Helper()
	files := gittest.Dir(t)
	if name != "" {
		archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
		must(t, err)
		must(t, txtar.Write(archive, files))
	}
	dir, marks := gittest.New(t, fmt.Sprintf("cp -R '%s/.' .\n%s", files, script)), gittest.Dir(t)
	env := slices.Concat(gittest.Env(), process.Environment(t.Context(), os.Environ()), []string{"MARKS=" + marks, "GOFLAGS=-vet=off", "GOPROXY=off", "npm_config_offline=true"})
	if prefix := os.Getenv("KEEL_TEST_NPM"); prefix != "" {
		env = append(env, "PATH="+process.Getenv(env, "PATH")+":"+filepath.Join(prefix, "node_modules", ".bin"))
	}
	repo, err := workspace.Open(t.Context(), dir, env)
	must(t, err)
	runner := &check.Runner{Repo: repo, Dir: gittest.Dir(t)}
	if process.Available().Missing == "" {
		runner.Confine = &process.Confinement{Hide: []string{runner.Dir}, TempIn: runner.Dir, Write: append(process.Caches(repo.Env), marks)}
	}
	return project{t, runner, marks}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needs(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not on PATH", program)
		}
	}
}

func needsNPM(t testing.TB, name string) string {
	t.Helper()
	needs(t, "node", "npm")
	dir := filepath.Join(os.Getenv("KEEL_TEST_NPM"), "node_modules", name)
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the npm package %s is not in KEEL_TEST_NPM", name)
	}
	return dir
}

// link installs packages of KEEL_TEST_NPM in the user's checkout.
func (p project) link(names ...string) {
	p.Helper()
	for _, name := range names {
		p.sh(fmt.Sprintf("mkdir -p node_modules/.bin; ln -s '%[1]s' node_modules/; ln -s '%[1]s/../.bin/%[2]s' node_modules/.bin/", needsNPM(p.TB, name), name))
	}
}

func (p project) sh(script string) string {
	p.Helper()
	return gittest.Sh(p.TB, p.Repo.Root, "edit() { sed \"$1\" \"$2\" >\"$2.new\"; ! cmp -s \"$2\" \"$2.new\" || exit 9; mv \"$2.new\" \"$2\"; }\n"+script)
}

// commits returns HEAD, and what script makes of it. The checkout is left at HEAD.
func (p project) commits(script string) (base, head policy.Commit) {
	p.Helper()
	base, _, err := p.Repo.Head(p.Context())
	must(p, err)
	p.sh(script)
	head, err = p.Repo.Snapshot(p.Context())
	must(p, err)
	p.sh("git reset -q --hard; git clean -fdq")
	return base, head
}

// request asks for the named commands, or else the detected suites.
func (p project) request(script string, commands ...string) check.Request {
	p.Helper()
	req := check.Request{LogDir: p.TempDir()}
	req.Base, req.Head = p.commits(script)
	for _, command := range commands {
		req.Checks = append(req.Checks, policy.Check{Name: "named", Command: command})
	}
	if len(commands) == 0 {
		var err error
		req.Checks, err = check.Detect(p.Context(), p.Repo, req.Base.ID)
		must(p, err)
	}
	return req
}

func (p project) prove(script string, commands ...string) policy.Proof {
	p.Helper()
	proof, err := p.Prove(p.Context(), p.request(script, commands...))
	must(p, err)
	return proof
}

// expect proves a change, and compares the evidence in brief: the result, tests
// passed/failed/skipped, then each failure with its file.
func (p project) expect(want, script string, commands ...string) policy.Proof {
	p.Helper()
	proof := p.prove(script, commands...)
	if got := brief(proof.Evidence); got != want {
		p.Errorf("%s %q\n got %s\nwant %s\n%+v", script, commands, got, want, proof.Evidence)
	}
	return proof
}

func brief(evidence []policy.Evidence) string {
	var all []string
	for _, e := range evidence {
		words := []string{string(e.Result)}
		if e.Tests != nil {
			words = append(words, fmt.Sprintf("%d/%d/%d", e.Tests.Passed, e.Tests.Failed, e.Tests.Skipped))
		}
		if e.OnlyAtBase {
			words = append(words, "only-at-base")
		}
		for _, test := range e.Flaky {
			words = append(words, "flaky:"+test)
		}
		for _, f := range e.Failures {
			words = append(words, fmt.Sprintf("[%s @%s%s]", f.Test, f.File, map[bool]string{true: " old"}[f.AtBase]))
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, "; ")
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func firstTrace(proof policy.Proof) string {
	if failures := proof.Evidence[0].Failures; len(failures) > 0 {
		return failures[0].Trace
	}
	return ""
}
