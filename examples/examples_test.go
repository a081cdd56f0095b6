package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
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
	w.ConfigureByFile()
	server := exec.Command(registered.Command, example.Args...)
	server.Dir, server.Env = "/", []string{"HOME=" + w.Dir, "PATH=/usr/bin:/bin", "SHELL=/bin/false", "KEEL_HOME=" + w.Home}
	c := w.ConnectTo(&mcp.CommandTransport{Command: server}, kt.Options{Version: kt.Stateful})
	in := tools.OpenIn{Goal: "Put it right", Command: w.Agent(`echo right >answer; finish`)}
	c.Refused("open_session", in, "project")
	in.Project = w.Repo
	c.Await(kt.Call[resources.Report](c, "open_session", in).Session, policy.Done)
}
