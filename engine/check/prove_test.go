package check_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"keel/policy"
)

func TestPlainCommands(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "echo '*.local' >.gitignore; echo old >answer")
	proof := p.expect("passed; failed; runner-unavailable", "echo new >answer", "grep -q new answer", "echo why >&2; exit 3", "no-such-runner")
	failed := proof.Evidence[1]
	log, err := os.ReadFile(failed.Log)
	if must(t, err); failed.ExitCode != 3 || failed.Output != "why" || string(log) != "why\n" || failed.Tree != proof.Tree || proof.Tree == "" {
		t.Errorf("got %+v, with the log %q", failed, log)
	}

	p.expect("failed", "", "./not-written-yet")

	t.Log("what is ignored, in the checkout or from an earlier check, is not there")
	p.expect("failed", "touch pass.local", "test -e pass.local")
	p.expect("passed; passed", "", "touch built.local", "test -e built.local")
	p.expect("failed", "", "test -e built.local")

	p.Timeout = 50 * time.Millisecond
	p.expect("timed-out", "", "sleep 60")

	ctx, cancel := context.WithCancel(t.Context())
	req := p.request("", "true")
	cancel()
	if _, err := p.Prove(ctx, req); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled proof gave %v", err)
	}
}

func TestLongOutputIsCutAndKeepsItsComplaint(t *testing.T) {
	t.Parallel()
	noise := "yes 'a line of no interest at all' | head -c 20000000; echo; "
	e := newProject(t, "", "").expect("failed", "", noise+"echo 'error: the cause'; "+noise+"echo the end; false").Evidence[0]
	contains(t, e.Output, "bytes cut", "error: the cause", "the end")
	log, err := os.ReadFile(e.Log)
	if must(t, err); len(e.Output) > 12_500 || len(log) > 33<<20 || !strings.HasSuffix(string(log), "the end\n") {
		t.Errorf("kept %d bytes, and %d in the log", len(e.Output), len(log))
	}
}

const (
	breakTwice = "edit 's/n . 2/n * 3/' twice/twice.go\n"
	breakRate  = "edit s/20/25/ rate/rate.go\n"
	commit     = "git add -A; git commit -qm more\n"
	harmless   = "echo words >README\n"
	oldFailure = "[example.com/shop/twice::TestOf @twice/twice_test.go old]"
	newFailure = "[example.com/shop/price::TestGross/one @price/price_test.go]"
)

func TestFailuresOfTheBase(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	p.sh(breakTwice + commit)
	p.expect("failed 2/1/0 only-at-base "+oldFailure, harmless)
	p.expect("failed 1/2/0 "+newFailure+" "+oldFailure, breakRate)
	p.expect("failed 2/1/0 [example.com/shop/twice::TestOf @twice/twice_test.go]", harmless, "go test ./...")
}

func TestBaseThatDoesNotCompileHidesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	p.sh("edit 's/n . 2/m/' twice/twice.go\n" + commit)
	const broken = "[example.com/shop/twice @twice/twice.go"
	p.expect("failed 2/1/0 only-at-base "+broken+" old]", harmless)
	p.expect("failed 2/1/0 "+broken+" old]", "echo '// a change that no test can judge' >>twice/twice.go")
	p.expect("failed 2/1/0 "+broken+"]", "edit 's/return m/return k/' twice/twice.go")
	p.expect("failed 2/1/0 [example.com/shop/twice::TestOf @twice/twice_test.go]", "edit 's/return m/return n/' twice/twice.go")
}

func TestCrashAtTheBaseHidesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	p.sh(`printf 'package price\nimport "testing"\nfunc TestA(t *testing.T) { panic(1) }' >price/a_test.go; ` + commit)
	proof := p.expect("failed 1/1/0 [example.com/shop/price::TestA @price/a_test.go old]", breakRate)
	contains(t, proof.Evidence[0].Detail, "may hide new ones", "crashed")
}

func TestLaterStepIsNotHidden(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "node --test \\&\\& node lint.js")
	p.sh("edit s/20/25/ src/rate.js; touch lint.js\n" + commit)
	p.expect("failed 2/1/0 [test/price.test.js::adds @test/price.test.js old]", "echo 'throw 1' >lint.js")
}

// failsOnRun makes a test fail on the runs whose numbers it is given, counted over all trees.
func failsOnRun(runs string) string {
	return `cat >twice/flaky_test.go <<'END'
package twice

import ("os"; "strconv"; "strings"; "testing")

func TestFlaky(t *testing.T) {
	name := os.Getenv("MARKS") + "/runs"
	seen, _ := os.ReadFile(name)
	os.WriteFile(name, append(seen, 'x'), 0o600)
	if strings.Contains("` + runs + `", strconv.Itoa(len(seen)+1)) {
		t.Fatal("unlucky")
	}
}
END
`
}

func TestFlakes(t *testing.T) {
	t.Parallel()
	const (
		discounted = "passed 4/0/0 flaky:example.com/shop/twice::TestFlaky"
		stands     = "failed 3/1/0 [example.com/shop/twice::TestFlaky @twice/flaky_test.go]"
		nearby     = "echo '// touched' >>twice/twice.go"
	)
	for name, c := range map[string]struct {
		before, change, want string
		commands             []string
	}{
		"away from the change":      {before: failsOnRun("1"), change: harmless, want: discounted},
		"at the base too":           {before: failsOnRun("14"), change: nearby, want: discounted},
		"only with the change":      {before: failsOnRun("1"), change: nearby, want: stands},
		"brought by the change":     {before: harmless, change: failsOnRun("1"), want: stands},
		"in a check that was named": {before: failsOnRun("1"), change: harmless, want: stands, commands: []string{"go test ./..."}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "go", c.before)
			p.expect(c.want, c.change+"\necho more >>README", c.commands...)
		})
	}
}

func TestSuiteThatFallsSilent(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "node --test")
	p.expect("no-tests", "edit 's/node --test/true/' package.json")
	p.expect("runner-unavailable", "edit 's/node --test/no-such-runner/' package.json")

	needs(t, "make")
	p = newProject(t, "", `printf 'test:\n\ttest -e Makefile\n' >Makefile`)
	p.expect("passed", harmless)
}

func TestSetup(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "printf '.env\nbuilt\n' >.gitignore; echo one >source; mkdir api; touch api/keep")
	p.sh("echo secret >api/.env")
	p.Setup = policy.Setup{Command: "cp source built", Copy: []string{"**/.env"}}
	p.expect("passed", "", "grep one built && grep secret api/.env")
	p.expect("passed", "echo two >source", "grep two built")
	e := p.expect("environment-error", "rm source", "true").Evidence[0]
	contains(t, e.Detail+e.Output, "cp source built", "No such file")
}
