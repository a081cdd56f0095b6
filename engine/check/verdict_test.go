package check_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keel/engine/check"
	"keel/policy"
)

// verdict judges what script does to the checkout, and compares the verdict and the rules that gave it.
func (p project) verdict(want, script string, q check.Query) check.Verdict {
	p.Helper()
	p.sh(script)
	v, err := p.Verdict(p.Context(), q)
	must(p, err)
	p.sh("git reset -q --hard; git clean -fdq")
	got := []string{string(v.Verdict)}
	for _, reason := range v.Reasons {
		if reason.Outcome == v.Verdict {
			got = append(got, reason.Rule)
		}
	}
	if strings.Join(got, " ") != want {
		text, _ := json.Marshal(v)
		p.Errorf("%s\n got %s\nwant %s\n%s", script, got, want, text)
	}
	return v
}

func (p project) preflight(script string, q check.Query) check.Preflight {
	p.Helper()
	p.sh(script)
	result, err := p.Preflight(p.Context(), q)
	must(p, err)
	return result
}

func TestPreflight(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	first := p.preflight(breakRate, check.Query{})
	if first.Status != policy.Failed || first.Tests != (policy.Tally{Passed: 1, Failed: 1}) || first.Runs[0].Cached {
		t.Fatalf("got %+v", first)
	}
	if via := first.Failures[0].Via; via[0] != "price/price_test.go" || via[len(via)-1] != "rate/rate.go" {
		t.Errorf("the way back to the change is %v", via)
	}
	contains(t, first.Failures[0].Trace, "want 21")

	diff := p.sh("git diff; git checkout -q .")
	if again := p.preflight("", check.Query{Diff: diff}); !again.Runs[0].Cached || again.Failures[0].Failure != first.Failures[0].Failure {
		t.Errorf("the same tree gave %+v", again)
	}
	p.Repo.Env = append(p.Repo.Env, "TZ=Asia/Tokyo")
	if other := p.preflight("", check.Query{Diff: diff}); other.Runs[0].Cached {
		t.Error("another environment got the cached result")
	}
	if got := p.preflight("", check.Query{Diff: strings.ReplaceAll(diff, "20", "99")}); got.Status != check.ApplyFailed {
		t.Errorf("a diff that does not apply gave %+v", got)
	}
	hang := `edit 's/^func Of.*/func Of(n int) int { for {} }/' twice/twice.go`
	if got := p.preflight(hang, check.Query{MaxSeconds: 1}); got.Status != policy.TimedOut {
		t.Errorf("a test that hangs gave %+v", got)
	}
}

func TestPreflightRunsOnlyTheSelectedTests(t *testing.T) {
	t.Parallel()
	js := func(runner string) func(*testing.T) project {
		return func(t *testing.T) project { return jsProject(t, runner) }
	}
	python := func(t *testing.T) project { needs(t, "pytest"); return newProject(t, "python", "") }
	for name, open := range map[string]func(*testing.T) project{
		"jest": js("jest --ci"), "vitest": js("vitest run --globals test"), "mocha": js("mocha"), "node": js("node --test test/*.test.js"),
		"pytest": python,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := open(t).preflight(`edit s/20/25/ "$(git ls-files 'src/*[rR]ate.*')"`, check.Query{})
			if got.Tests != (policy.Tally{Passed: 1, Failed: 1}) || len(got.Failures[0].Via) < 2 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestVerdict(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", `mkdir cmd; printf 'package main\nimport "example.com/shop/twice"\nfunc main() { twice.Name() }' >cmd/main.go; echo 'func Name() {}' >>twice/twice.go`)
	var none check.Query
	const touch = "echo '// touched' >>twice/twice.go\n"
	p.verdict("pass no-change", "", none)
	p.verdict("pass no-tests", "echo words >README.md", none)
	p.verdict("pass requireSimPass", touch, none)
	p.verdict("block requireSimPass", breakRate, none)
	p.verdict("block requireSimPass", "edit s/Name/Title/ twice/twice.go", none)
	p.verdict("warn no-tests", "echo '// touched' >>cmd/main.go", none)
	p.verdict("block forbidTruncatedSim", touch+"echo '// touched' >>rate/rate.go", check.Query{MaxTests: 1})
	p.verdict("block forbidWeakenedChecks", breakRate+"rm price/price_test.go", none)
	p.verdict("block apply-failed", "", check.Query{Diff: "words"})
	p.verdict("block requireSimPass", touch, check.Query{Checks: []policy.Check{{Name: "lint", Command: "false"}}})

	p.sh("git checkout -qb work\n" + breakTwice + commit)
	p.verdict("block requireSimPass", "", check.Query{Base: "main"})
	if v := p.verdict("warn base-failures", touch, none); len(v.Preflight.BaseFailures) != 1 || len(v.Preflight.Failures) != 0 {
		t.Errorf("the base's failure is not listed apart: %+v", v)
	}
}

func TestVerdictWithNoRunner(t *testing.T) {
	t.Parallel()
	const touch = "echo '// touched' >>src/rate.js"
	newProject(t, "js", "rm package.json").verdict("block runner-unsupported", touch, check.Query{})
	newProject(t, "", "echo 1 >app.rb").verdict("block runner-unsupported", "echo 2 >app.rb", check.Query{})
	newProject(t, "", "echo 1 >old.py").verdict("block runner-unsupported", "rm old.py", check.Query{})
	needs(t, "npm")
	newProject(t, "js", "").verdict("block runner-unavailable", touch, check.Query{})
}

func TestAskingTwiceDoesNotClearAFlake(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	for range 2 {
		p.verdict("block requireSimPass", failsOnRun("1"), check.Query{})
	}
}

func TestPolicyIsTheBases(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", `cat >keel.policy.json <<END
{"version": 1, "warnOnForeignCode": true, "protectedPaths": [{"glob": "db/**", "reason": "ask first"}],
 "forbiddenImports": [{"from": "twice/**", "to": "rate/**"}]}
END
mkdir db; echo words >db/notes.md`)
	var none check.Query
	v := p.verdict("block protectedPaths", "git mv db/notes.md notes.md", none)
	contains(t, v.Reasons[0].Detail, "db/notes.md", "ask first")
	p.verdict("block forbidWeakenedChecks protectedPaths", `rm db/notes.md; echo '{"version": 1, "forbidWeakenedChecks": false}' >keel.policy.json`, none)
	p.verdict("block forbiddenImports", `printf 'package twice\nimport _ "example.com/shop/rate"' >twice/more.go`, none)
	p.verdict("warn warnOnForeignCode", "git config user.email other@example.com; echo '// touched' >>twice/twice.go", none)
	p.verdict("pass requireSimPass", "git config user.email test@example.com; echo '// touched' >>twice/twice.go", none)

	p.sh("edit s/protectedPaths/protectedPath/ keel.policy.json")
	for _, step := range []string{"", commit} {
		p.sh(step)
		_, err := p.Verdict(t.Context(), none)
		contains(t, fmt.Sprint(err), `unknown key "protectedPath"`, `"protectedPaths"`)
	}
}

func TestWeakened(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	const addTest = `printf 'func TestMore(t *testing.T) {}\n' >>twice/twice_test.go`
	for script, want := range map[string]string{
		addTest: "",
		"git mv twice/twice_test.go twice/of_test.go":                                                "",
		"rm twice/twice_test.go":                                                                     "no longer runs example.com/shop/twice::TestOf",
		`edit 's/if Of/t.Skip(); if Of/' twice/twice_test.go`:                                        "skips example.com/shop/twice::TestOf",
		`printf 'package twice\nimport "testing"\nfunc TestMain(*testing.M) {}' >twice/main_test.go`: "no longer runs example.com/shop/twice::TestOf",
		`printf 'package twice\nimport "os"\nfunc init() { os.Exit(0) }' >twice/init.go`:             "no longer runs example.com/shop/twice::TestOf",
	} {
		if got := strings.Join(p.prove(script).Weakened, "; "); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}

	t.Log("where no runner names the tests, their files are read")
	p.sh("edit 's/Of(2)/Missing(2)/' twice/twice_test.go\n" + commit)
	for _, commands := range [][]string{nil, {"true"}} {
		if got := p.prove("rm twice/twice_test.go", commands...).Weakened; !slices.Equal(got, []string{"deletes twice/twice_test.go"}) {
			t.Errorf("%q: got %q", commands, got)
		}
	}
}

func TestReproduced(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	const (
		fix  = "edit 's/return n . 2/return max(0, n*2)/' twice/twice.go\n"
		test = `printf 'func TestFloor(t *testing.T) { if Of(%s) != 0 { t.Fail() } }\n' >>twice/twice_test.go`
	)
	for script, want := range map[string]string{
		fix + fmt.Sprintf(test, "-1"): "example.com/shop/twice::TestFloor",
		fix + fmt.Sprintf(test, "0"):  "",
		fix:                           "",
		"echo 'const Zero = 0' >>twice/twice.go\n" + fmt.Sprintf(test, "Zero"): "example.com/shop/twice (does not load)",
	} {
		req := p.request(script)
		req.Reproduce = true
		proof, err := p.Prove(t.Context(), req)
		if must(t, err); strings.Join(proof.Reproduced, "; ") != want {
			t.Errorf("%s: got %q, want %q", script, proof.Reproduced, want)
		}
	}
}

func TestProveRunsTheSelectedTestsFirst(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "cp -R twice other; cp -R twice another")
	contains(t, p.expect("failed 1/1/0 "+newFailure, breakRate).Evidence[0].Detail, "Only the tests that the change reaches")
	p.expect("passed 5/0/0", "echo '// touched' >>rate/rate.go")
}

func TestTrials(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "node --test")
	p.sh(`echo 'exports.percent = 19 + 1;' >src/rate.js; echo 'exports.idle = true;' >src/idle.js; ` + commit)
	run := func(want string) {
		t.Helper()
		got, err := p.Trials(t.Context(), check.TrialOptions{Trials: 3, Include: []string{"src/idle.js", "src/r*"}})
		must(t, err)
		if brief := fmt.Sprintf("%d caught, %d escaped, %d undetected, %.2f", got.Caught, got.Escapes, got.Undetected, got.Selectivity); brief != want || got.Stopped == "" {
			t.Errorf("got %s, want %s\n%+v", brief, want, got)
		}
	}
	run("1 caught, 0 escaped, 1 undetected, 0.75")

	t.Log("a test that reaches the fault through a file outside the repository escapes")
	p.sh(`echo "it('sees', () => assert.equal(globalThis.outside().percent, 20));" >>test/twice.test.js
echo "globalThis.outside = () => require(process.cwd() + '/src/rate.js')" >"` + p.marks + `/outside.js"` + "\n" + commit)
	p.Repo.Env = append(p.Repo.Env, "NODE_OPTIONS=--require "+p.marks+"/outside.js")
	run("0 caught, 1 escaped, 1 undetected, 0.75")
}

func TestPackagesThatGitDoesNotIgnoreAreNoPartOfTheChange(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "mocha")
	p.sh("git rm -q .gitignore; git commit -qm less")
	if v := p.verdict("pass requireSimPass", "echo '// touched' >>src/rate.js", check.Query{}); v.Preflight.Changed != 1 {
		t.Errorf("got %+v", v)
	}
}
