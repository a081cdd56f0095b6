package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keel/engine/check"
	"keel/policy"
	"keel/turn/process"
)

// These tests name their commands, so that each is a single run of the real runner.

func TestGo(t *testing.T) {
	t.Parallel()
	p := newProject(t, "go", "")
	const wrong, failure = "edit s/20/25/ rate/rate.go", "[example.com/shop/price::TestGross/one @price/price_test.go]"
	for _, command := range []string{"go test ./...", "go version && go test ./... | cat"} {
		p.expect("passed 3/0/0", "", command)
		proof := p.expect("failed 2/1/0 "+failure, wrong, command)
		contains(t, firstTrace(proof), "got 26, want 21")
		contains(t, proof.Evidence[0].Output, "got 26, want 21")
		proof = p.expect("failed 2/1/0 [example.com/shop/twice @twice/twice.go]", "edit 's/n . 2/m/' twice/twice.go", command)
		contains(t, firstTrace(proof), "undefined: m")
	}
	p.expect("no-tests 0/0/0", "", "go test -run Nothing ./...")
	p.expect("no-tests 0/0/1", `edit 's/if Of/t.Skip(); if Of/' twice/twice_test.go`, "cd twice && go test || true")
	p.expect("no-tests", "", "go test ./twice >/dev/null")
}

func jsProject(t *testing.T, runner string) project {
	script := fmt.Sprintf("sed 's|RUNNER|%s|' package.json >x; mv x package.json\n", runner)
	name := strings.Fields(runner)[0]
	if name == "node" {
		needs(t, "node", "npm")
		script += `for f in test/*; do sed "s|// globals|const { describe, it } = require('node:test');|" $f >x; mv x $f; done`
	}
	p := newProject(t, "js", script)
	if name != "node" {
		p.link(name)
	}
	return p
}

func TestJavaScript(t *testing.T) {
	t.Parallel()
	const file = "test/price.test.js"
	for runner, c := range map[string]struct{ test, broken string }{
		"jest":                             {"gross > adds", "failed 1/1/0 [" + file + " @" + file + "]"},
		"vitest --globals":                 {"gross > adds", "failed 1/1/0 [" + file + " @" + file + "]"},
		"mocha --bail":                     {"gross > adds", "failed 0/1/0 [mocha @]"},
		"node --test --test-reporter=tap":  {"adds", "failed 1/1/0 [" + file + " @" + file + "]"},
		"node --test --test-reporter=spec": {"adds", "failed 1/1/0 [" + file + " @" + file + "]"},
	} {
		t.Run(runner, func(t *testing.T) {
			t.Parallel()
			p := jsProject(t, runner)
			p.expect("passed 3/0/0", "", "npm test")
			proof := p.expect(fmt.Sprintf("failed 2/1/0 [%s::%s @%[1]s]", file, c.test), "edit s/20/25/ src/rate.js", "npm test || true")
			contains(t, firstTrace(proof), "26", file+":5")
			proof = p.expect(c.broken, "rm src/rate.js", "npm test")
			contains(t, firstTrace(proof), "rate.js")
			p.expect("no-tests 0/0/3", `for f in test/*; do edit 's/it(/it.skip(/' $f; done`, "npm test")
		})
	}
}

func TestRunnerThatEscapesTheHookStillCounts(t *testing.T) {
	t.Parallel()
	p := jsProject(t, "jest")
	p.expect("failed 2/1/0", "edit s/20/25/ src/rate.js", "NODE_OPTIONS= npm test; true")
}

func TestPackageManagers(t *testing.T) {
	t.Parallel()
	for program, lock := range map[string]string{"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			needsNPM(t, program)
			p := jsProject(t, "mocha")
			p.sh("touch " + lock + "; git add .; git commit -qm lock")
			if proof := p.expect("passed 3/0/0", ""); proof.Evidence[0].Check.Command != program+" test" {
				t.Errorf("ran %+v", proof.Evidence[0].Check)
			}
		})
	}
}

func TestPytest(t *testing.T) {
	t.Parallel()
	needs(t, "pytest")
	p := newProject(t, "python", "")
	p.expect("passed 3/0/0", "")
	proof := p.expect("failed 2/1/0 [tests/test_rate.py::TestRate::test_value @tests/test_rate.py]", "edit s/20/25/ src/shop/rate.py", "pytest -q; true")
	contains(t, firstTrace(proof), "assert 25 == 20")
	proof = p.expect("failed 1/1/0 [tests/test_rate.py @tests/test_rate.py]", "rm src/shop/rate.py", "pytest")
	contains(t, firstTrace(proof), "No module named 'shop.rate'")
	proof = p.expect("failed 0/1/0 [tests/conftest.py @tests/conftest.py]", "echo 'import missing' >tests/conftest.py", "pytest")
	contains(t, firstTrace(proof), "No module named 'missing'")
	p.expect("no-tests 0/0/0", "", "pytest -k nothing")
	p.expect("failed 3/1/0", "edit s/20/25/ src/shop/rate.py", "pytest -q; pytest -q tests/test_twice.py")
}

func TestCargo(t *testing.T) {
	t.Parallel()
	needs(t, "cargo")
	p := newProject(t, "cargo", "")
	p.expect("passed 2/0/0", "")
	proof := p.expect("failed 1/1/0 [shop::value @src/lib.rs]", "edit 's/{ 20 }/{ 25 }/' src/lib.rs", "cargo test")
	contains(t, firstTrace(proof), "left: 25")
	proof = p.expect("failed 0/1/0 [shop @src/lib.rs]", "edit 's/{ 20 }/{ x }/' src/lib.rs", "cargo test")
	contains(t, firstTrace(proof), "cannot find value `x`")
	p.expect("no-tests 0/0/0", "", "cargo test -q nothing")
}

const debianRepository = "/usr/share/maven-repo"

func mavenProject(t *testing.T) project {
	needs(t, "mvn")
	script := []string{"rm build.gradle; mkdir .mvn; echo '-o -Dmaven.repo.local=" + debianRepository + "' | tr ' ' '\\n' >.mvn/maven.config"}
	for _, plugin := range []string{"maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin"} {
		versions, _ := filepath.Glob(filepath.Join(debianRepository, "org/apache/maven/plugins", plugin, "[0-9]*"))
		if len(versions) == 0 {
			t.Skipf("Debian's %s is not installed", plugin)
		}
		script = append(script, fmt.Sprintf("sed s/@%s@/%s/ pom.xml >x; mv x pom.xml", plugin, filepath.Base(versions[0])))
	}
	return newProject(t, "java", strings.Join(script, "\n"))
}

func gradleProject(t *testing.T) project {
	needs(t, "gradle")
	p := newProject(t, "java", "rm pom.xml")
	p.Repo.Env = append(p.Repo.Env, "GRADLE_USER_HOME="+filepath.Join(os.TempDir(), "keel-test-gradle"))
	p.Confine = p.Confine.Writing(process.Caches(p.Repo.Env)...)
	return p
}

func TestJava(t *testing.T) {
	t.Parallel()
	for name, project := range map[string]func(*testing.T) project{"maven": mavenProject, "gradle": gradleProject} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := os.Stat("/usr/share/java/junit4.jar"); err != nil {
				t.Skip("Debian's junit4 is not installed")
			}
			p := project(t)
			// A JVM that lives for seconds gains nothing from its optimising compiler.
			p.Repo.Env = append(p.Repo.Env, "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
			const source = "src/main/java/shop/Rate.java"
			got := p.preflight("edit s/20/25/ "+source, check.Query{})
			if got.Tests != (policy.Tally{Passed: 1, Failed: 1}) || got.Failures[0].Test != "shop.RateTest::value" || len(got.Failures[0].Via) != 2 {
				t.Fatalf("the selected class gave %+v", got)
			}
			contains(t, got.Failures[0].Trace, "expected:<20> but was:<25>", "RateTest.java:6")
			command := p.request("").Checks[0].Command
			proof := p.expect("failed 0/1/0 ["+source+" @"+source+"]", "edit s/20/x/ "+source, command)
			contains(t, firstTrace(proof), "cannot find symbol")
		})
	}
}
