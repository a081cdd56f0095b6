package examples

import (
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	kt "keel/cmd/keel/keeltest"
)

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program + " is not on PATH")
		}
	}
}

// job is what a runner makes of the action's step.
type job struct {
	code         int
	log, summary string
	// commands are the lines of the log that the runner would act on.
	commands []string
	outputs  map[string]string
}

// act runs the action's step as GitHub does, with these inputs in place of the defaults.
func act(t *testing.T, w *kt.World, inputs map[string]string) (j job) {
	t.Helper()
	need(t, "jq")
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "action/action.yml")), &action); err != nil {
		t.Fatal(err)
	}
	step, temp := action.Runs.Steps[0], t.TempDir()
	summary, output := w.Write("summary", ""), w.Write("output", "")
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", step.Run)
	cmd.Dir, cmd.Env = w.Repo, append([]string{
		"CI=true", "RUNNER_TEMP=" + temp, "GITHUB_STEP_SUMMARY=" + summary, "GITHUB_OUTPUT=" + output, "GITHUB_ACTION_PATH=" + filepath.Join(kt.Root(), "examples/action"),
	}, w.Env...)
	for name, expression := range step.Env {
		input := strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")
		value, given := inputs[input]
		if !given {
			value = action.Inputs[input].Default
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	log, _ := cmd.CombinedOutput() // The exit code is the result.
	j = job{code: cmd.ProcessState.ExitCode(), log: string(log), summary: read(t, summary), outputs: map[string]string{}}
	t.Log(j.log)
	resume := ""
	for line := range strings.Lines(j.log) {
		line = strings.TrimSpace(line)
		if token, stops := strings.CutPrefix(line, "::stop-commands::"); stops && resume == "" {
			resume = "::" + token + "::"
		} else if line == resume {
			resume = ""
		} else if resume == "" && (strings.HasPrefix(line, "::") || strings.Contains(line, "##[")) {
			j.commands = append(j.commands, line)
		}
	}
	for line := range strings.Lines(read(t, output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		j.outputs[name] = value
	}
	return j
}

type junit struct {
	Suite struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Cases    []struct {
			Failure string `xml:"failure"`
		} `xml:"testcase"`
	} `xml:"testsuite"`
}

func (j job) junit(t *testing.T) (report junit) {
	t.Helper()
	if err := xml.Unmarshal([]byte(read(t, j.outputs["junit"])), &report); err != nil {
		t.Fatal(err)
	}
	kt.Equal(t, "the count of cases", report.Suite.Tests, len(report.Suite.Cases))
	kt.Equal(t, "whether JUnit has a failure", report.Suite.Failures+report.Suite.Errors > 0, j.code != 0)
	return report
}

func TestActionJudgesAChange(t *testing.T) {
	w := world(t)
	need(t, "node")
	w.Sh(`git rm -q Makefile
echo '{"scripts": {"test": "node --test"}}' >package.json
echo '{"version": 1, "protectedPaths": [{"glob": "db/**", "reason": "Ask first."}]}' >keel.policy.json
echo 'exports.n = 1' >n.js
cat >n.test.js <<'END'
const { n } = require('./n.js')
require('node:test')('a, b: 100% <i> {0} [x](y)', () => {
  if (n !== 1) throw new Error('wrong\n::add-mask::keel\n` + "````" + ` ]]>')
})
END
git add -A; git commit -qm Base; git tag base
mkdir db; touch 'db/a b,c.sql'; echo 'exports.n = 2' >n.js; git add -A; git commit -qm Change`)

	j := act(t, w, map[string]string{"base": "base"})
	kt.Equal(t, "the exit code", j.code, 2)
	kt.Equal(t, "the result", j.outputs["result"], "block")
	kt.Equal(t, "the count of commands", len(j.commands), 3)
	kt.Contains(t, strings.Join(j.commands, "\n"), "::error title=protectedPaths,file=db/a b%2Cc.sql,line=1::db/** is protected",
		"a%2C b%3A 100%25 <i> {0} [x](y),file=n.test.js,line=")
	kt.Contains(t, j.summary, "### keel verdict: block", "`````text\n")
	kt.Contains(t, j.junit(t).Suite.Cases[2].Failure, "100% <i>", "]]>")
	kt.Contains(t, w.Run("jq", "-r", `.runs[0].results[] | "\(.level) \(.locations[0].physicalLocation.artifactLocation.uri) \(.message.text)"`, j.outputs["sarif"]),
		"error db/a%20b,c.sql db/**", "error n.test.js ", "{{0}} [x] (y)", "error keel.policy.json ")

	j = act(t, w, map[string]string{"base": ""})
	kt.Equal(t, "the exit code with no base", j.code, 1)
	kt.Contains(t, strings.Join(j.commands, "\n"), "fetch-depth: 0")
}

func TestActionRunsAJob(t *testing.T) {
	const goal = "--Put \"it\" right $(touch injected)\n::error::forged"
	for name, c := range map[string]struct {
		turn, args, result, annotation string
		code                           int
	}{
		"proven":   {turn: `echo right >answer; finish`, result: "done"},
		"claimed":  {turn: `echo nearly >answer; finish`, result: "failed", code: 2, annotation: "::error title=the work is not proven::"},
		"asking":   {turn: `outcome needs_user "Which word?"`, result: "waiting", code: 3, annotation: "::error title=keel needs a decision%2C and nobody can answer here::Which word?%0A"},
		"mistaken": {args: "--workflow=quack", result: "error", code: 1, annotation: "::error title=keel run could not finish::"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			j := act(t, w, map[string]string{"command": "run", "goal": goal, "args": "--command=" + w.Agent(c.turn) + "\r\n\n" + c.args})
			kt.Equal(t, "the exit code", j.code, c.code)
			kt.Equal(t, "the result", j.outputs["result"], c.result)
			kt.Equal(t, "whether a branch is given", strings.HasPrefix(j.outputs["branch"], "keel/"), c.code == 0)
			kt.Equal(t, "whether there are annotations", len(j.commands) > 0, c.code != 0)
			kt.Contains(t, strings.Join(j.commands, "\n"), c.annotation)
			kt.Equal(t, "whether the goal gave a command", strings.Contains(strings.Join(j.commands, "\n"), "forged"), false)
			if j.junit(t); c.code != 1 {
				kt.Contains(t, j.summary, goal)
			}
		})
	}
}

func TestAJobsVariablesReachItsTestsOnlyByName(t *testing.T) {
	w := world(t)
	w.Sh(`printf 'test:\n\ttest "$$DATABASE_URL/$$OTHER" = postgres://a:b@db/\n' >Makefile; git commit -qam 'Need a database'`)
	w.Env = append(w.Env, "CI=true", "DATABASE_URL=postgres://a:b@db", "OTHER=x")
	codes := func(names string) string {
		w.Env = append(w.Env, "KEEL_PASS_ENV="+names)
		w.Sh("echo edited >answer")
		return fmt.Sprint(w.Keel("preflight").Code, w.Keel("run", "Edit it", "--command", w.Agent("echo right >answer; finish")).Code)
	}
	kt.Equal(t, "the exit codes with no name", codes(""), "2 2")
	kt.Equal(t, "those with its name", codes("DATABASE_URL,KEYCLOAK_URL"), "0 0")
	kt.Equal(t, "those with a provider's key", codes("DATABASE_URL,ANTHROPIC_API_KEY"), "1 1")
}

func TestWorkflowsPassActionlint(t *testing.T) {
	t.Parallel()
	need(t, "actionlint", "shellcheck")
	w := kt.New(t, "touch README")
	for to, from := range map[string]string{"actions/keel": "action", "workflows": "action/workflows", ".": "../.github"} {
		if err := os.CopyFS(filepath.Join(w.Repo, ".github", to), os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	w.Run("actionlint")
	w.Run("sh", "-c", `cd "$0" && shellcheck -x examples/action/keel.sh .release/build .release/assemble .release/launch`, kt.Root())
}
