package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.yaml.in/yaml/v3"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
	"keel/turn/modeltest"
)

// world has a repository whose `make test` wants the answer to be right, and keel on PATH.
func world(t *testing.T) *kt.World {
	t.Helper()
	t.Parallel()
	if _, err := exec.LookPath("make"); err != nil {
		t.Skip("make is not on PATH")
	}
	w := kt.New(t, `echo wrong >answer; printf 'test:\n\tgrep -x right answer\n' >Makefile`)
	w.Write("bin/keel", "#!/bin/sh\nexec '"+kt.Binary(t)+"' \"$@\"")
	return w
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSupervisor(t *testing.T) {
	w := world(t)
	program := filepath.Join(w.Dir, "supervisor")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./supervisor").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	agent := w.Agent(`case $(cat "$PROMPT") in
		*THE-WORD*) echo right >answer; finish;;
		*ASK-FIRST*) outcome needs_user "Which word?";;
		*) finish;; esac`)
	cmd := exec.Command(program, "-command", agent, "ASK-FIRST", "ONLY-CLAIM")
	cmd.Dir, cmd.Env, cmd.Stdin = w.Repo, w.Env, strings.NewReader("THE-WORD\n")
	out, err := cmd.CombinedOutput()
	kt.Equal(t, "the error", err, nil)
	kt.Contains(t, string(out), "ASK-FIRST: Which word?", "ASK-FIRST: done on keel/", "ONLY-CLAIM: failed on keel/")
}

func TestClaudeDesktop(t *testing.T) {
	w := world(t)
	type registration struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	example := kt.Decode[registration](t, read(t, "claude-desktop/claude_desktop_config.json")).MCPServers["keel"]
	written := kt.JSON[[]struct{ File string }](w, 0, "init", "--client", "claude-desktop", "--command", kt.Binary(t))
	registered := kt.Decode[registration](t, read(t, written[0].File)).MCPServers["keel"]
	kt.Equal(t, "the arguments that keel init writes", strings.Join(registered.Args, " "), strings.Join(example.Args, " "))

	// A desktop program starts its servers in the root folder, with next to no environment.
	server := exec.Command(registered.Command, example.Args...)
	server.Dir, server.Env = "/", []string{"HOME=" + w.Dir, "PATH=/usr/bin:/bin", "SHELL=/bin/false", "KEEL_HOME=" + w.Home}
	c := w.ConnectTo(&mcp.CommandTransport{Command: server}, kt.Options{Version: kt.Stateful})
	in := tools.OpenIn{Goal: "Put it right", Command: w.Agent(`echo right >answer; finish`)}
	c.Refused("open_session", in, "project")
	in.Project = w.Repo
	c.Await(kt.Call[resources.Report](c, "open_session", in).Session, policy.Done)
}

func TestCIJob(t *testing.T) {
	for word, pushed := range map[string]bool{"right": true, "nearly": false} {
		t.Run(word, func(t *testing.T) {
			w := world(t)
			if _, err := exec.LookPath("jq"); err != nil {
				t.Skip("jq is not on PATH")
			}
			claim := modeltest.Say("```keel-outcome\nstatus: done\n```")
			model := w.Model(policy.Claude, modeltest.Shell("echo "+word+" >answer"), claim, claim)
			origin, summary, output := filepath.Join(w.Dir, "origin"), filepath.Join(w.Dir, "summary"), filepath.Join(w.Dir, "output")
			w.Sh("git init -q --bare " + origin + "; git remote add origin " + origin)
			w.Env = append(w.Env, "CI=true", "ANTHROPIC_API_KEY=", "PATH="+filepath.Join(w.Dir, "bin")+":"+w.Getenv("PATH"),
				"RUNNER_TEMP="+w.Dir, "GITHUB_STEP_SUMMARY="+summary, "GITHUB_OUTPUT="+output)

			const goal = `--Put "it" right $(touch injected)`
			err := runSteps(t, w, func() *strings.Replacer {
				branch, _ := os.ReadFile(output)
				return strings.NewReplacer("${{ secrets.ANTHROPIC_API_KEY }}", modeltest.Key, "${{ inputs.goal }}", goal, "${{ runner.temp }}", w.Dir,
					"${{ steps.keel.outputs.branch }}", strings.TrimPrefix(strings.TrimSpace(string(branch)), "branch="))
			})
			kt.Equal(t, "the job passed", err == nil, pushed)
			kt.Equal(t, "a branch is pushed", strings.Contains(w.Sh("git ls-remote origin"), "keel/"), pushed)
			kt.Contains(t, model.Requests()[0].Text, goal)
			kt.Contains(t, read(t, summary), "make test")
		})
	}
}

// runSteps runs the workflow's shell steps as GitHub does, up to the first that fails.
func runSteps(t *testing.T, w *kt.World, expressions func() *strings.Replacer) error {
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "ci/keel.yml")), &workflow); err != nil {
		t.Fatal(err)
	}
	for _, step := range workflow.Jobs["job"].Steps {
		cmd := exec.Command("bash", "-e", "-c", step.Run)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.Repo, append([]string{}, w.Env...), t.Output(), t.Output()
		for name, value := range step.Env {
			cmd.Env = append(cmd.Env, name+"="+expressions().Replace(value))
		}
		if err := cmd.Run(); err != nil {
			return err
		}
	}
	return nil
}
