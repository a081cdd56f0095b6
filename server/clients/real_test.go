package clients

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/turn/process"
)

// TestMain lets the test binary be the registered server, which answers only when given its arguments and variables.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if os.Getenv("KEEL_HOME") == "/state" {
		_ = mcp.NewServer(&mcp.Implementation{Name: "keel", Version: "0"}, nil).Run(context.Background(), &mcp.StdioTransport{})
	}
}

func TestTheRealClientsReadTheirFiles(t *testing.T) {
	prefix := os.Getenv("KEEL_TEST_NPM")
	if prefix == "" {
		t.Skip("KEEL_TEST_NPM does not name an npm prefix with claude and codex")
	}
	self, err := os.Executable()
	ok(t, err)
	for _, c := range []struct {
		client, file, before string
		command, want        []string
	}{
		{
			"claude-code", ".claude.json", bom + "{\r\n\t\"mcpServers\": {\"other\": {\"command\": \"true\"}}\r\n}",
			[]string{"claude", "mcp", "list"}, []string{"other: true", "keel: " + self + " serve", "Connected"},
		},
		{
			"codex", ".codex/config.toml", bom + "# mine\r\n[mcp_servers.other]\r\ncommand = 'true'\r\nenv = {\r\n  A = 'b',\r\n}",
			[]string{"codex", "mcp", "list", "--json"}, []string{`"name": "other"`, `"command": "` + self, `"serve"`, `"KEEL_HOME": "/state"`, `"tool_timeout_sec": 3660`},
		},
	} {
		t.Run(c.client, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			env := []string{
				"HOME=" + home, "PATH=" + filepath.Join(prefix, "node_modules", ".bin") + ":" + os.Getenv("PATH"),
				"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
			}
			write(t, filepath.Join(home, c.file), c.before, 0o600)
			options := Options{Home: home, Command: self, Env: env, ServerEnv: map[string]string{"KEEL_HOME": "/state"}, Only: []string{c.client}}
			ok(t, expect(t, options, c.client+" added"))
			out, err := process.Output(t.Context(), process.Spec{Path: c.command[0], Args: c.command[1:], Dir: home, Env: env, Timeout: time.Minute})
			ok(t, err)
			for _, want := range c.want {
				if !strings.Contains(string(out), want) {
					t.Errorf("the list lacks %q:\n%s", want, out)
				}
			}
			ok(t, expect(t, options, c.client+" unchanged"))
		})
	}
}
