package check_test

import (
	"fmt"
	"testing"

	"keel/engine/check"
	"keel/engine/workspace/gittest"
)

func TestEditInASubmoduleIsRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "git -c protocol.file.allow=always submodule -q add "+gittest.New(t, "echo one >data")+" 'the lib'")
	p.verdict("pass no-change", "", check.Query{})
	p.sh("echo two >'the lib/data'")
	_, err := p.Verdict(t.Context(), check.Query{})
	contains(t, fmt.Sprint(err), "the submodule the lib has uncommitted changes")
}

func TestGoPackageWithNoTestMustStillBuild(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", `mkdir -p site/pages; touch site/pages/index.html; printf 'package site\nimport _ "embed"\n//go:embed pages/index.html\nvar Index string' >site/site.go`)
	p.verdict("block requireSimPass", "rm site/pages/index.html", check.Query{})
}

func TestHeaderOutsideItsGoPackageIsCompiledAgain(t *testing.T) {
	t.Parallel()
	needs(t, "cc")
	p := newProject(t, "go", `mkdir include; echo '#define TWO 2' >include/two.h
printf 'package twice\n// #include "../include/two.h"\nimport "C"\nfunc Of(n int) int { return n * C.TWO }' >twice/twice.go`)
	p.expect("passed 1/0/0", "", "go test ./twice")
	p.expect("failed 0/1/0 [example.com/shop/twice::TestOf @twice/twice_test.go]", "edit s/2/3/ include/two.h", "go test ./twice")
}

func TestNewTestInANarrowedRunLosesNoOther(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "mocha \\&\\& true")
	p.verdict("pass requireSimPass", `echo 'exports.a = 1' >src/new.js; echo "require('../src/new.js'); it('a', () => {}); it.skip('b')" >test/new.test.js`, check.Query{})
	p.verdict("block forbidWeakenedChecks", "edit /adds/s/it/it.only/ test/price.test.js", check.Query{})
	p.verdict("block forbidWeakenedChecks", `echo "it.only('a', () => {})" >test/new.test.js`, check.Query{})
}

func TestFailureOfANarrowedBaseExcusesNothing(t *testing.T) {
	t.Parallel()
	needs(t, "pytest")
	p := newProject(t, "python", `printf 'import os\nos.environ["READY"] = "1"\ndef test_first(): pass\n' >tests/test_first.py
		printf 'import os\nfrom shop.rate import PERCENT\ndef test_value(): assert os.environ["READY"] and PERCENT == 20\n' >tests/test_rate.py
		echo 'pythonpath = ["src"]' >>pyproject.toml`)
	p.verdict("block requireSimPass", "echo 'PERCENT = 21' >src/shop/rate.py", check.Query{})
	p.verdict("pass requireSimPass", "echo 'PERCENT = 10 + 10' >src/shop/rate.py", check.Query{})
}

func TestDeletedSourceWithATestsNameWeakensNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "python", "echo 'VERSION = 1' >src/shop/spec.py")
	p.verdict("warn no-tests", "rm src/shop/spec.py", check.Query{})
}
