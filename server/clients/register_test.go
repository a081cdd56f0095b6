package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string, mode fs.FileMode) {
	t.Helper()
	ok(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	ok(t, err)
	return string(data)
}

func expect(t *testing.T, options Options, want string) error {
	t.Helper()
	results, err := Register(options)
	var got []string
	for _, result := range results {
		got = append(got, fmt.Sprint(result.Client, " ", result.Status))
	}
	if strings.Join(got, ", ") != want {
		t.Fatalf("got %+v, %v\nwant %s", results, err, want)
	}
	return err
}

func TestOpencodesEntryKeepsItsArgumentsWhenKeelMoves(t *testing.T) {
	options := Options{Home: t.TempDir(), Command: "/new/keel", ServerEnv: map[string]string{"KEEL_HOME": "/state"}, Only: []string{"opencode"}}
	path := filepath.Join(options.Home, ".config", "opencode", "opencode.json")
	write(t, path, `{"mcp": {"keel": {"type": "local", "command": ["/old/keel", "serve", "--read-only"]}}}`, 0o600)
	ok(t, expect(t, options, "opencode updated"))
	ok(t, expect(t, options, "opencode unchanged"))
	if got, _ := os.ReadFile(path); !strings.Contains(string(got), `["/new/keel", "serve", "--read-only"], "environment": { "KEEL_HOME": "/state" }`) {
		t.Errorf("the file is %s", got)
	}
}

func TestRegistersWithTheInstalledClients(t *testing.T) {
	home := t.TempDir()
	options := Options{Home: home, Command: "/bin/keel", Env: []string{"PATH=" + filepath.Join(home, "bin")}}
	if expect(t, options, "claude-code skipped, claude-desktop skipped, codex skipped, cursor skipped, gemini skipped, opencode skipped, vscode skipped") == nil {
		t.Error("registering with no client is no success")
	}
	write(t, filepath.Join(home, "bin", "codex"), "", 0o700)
	ok(t, os.Mkdir(filepath.Join(home, ".cursor"), 0o700))
	both := func(status Status) string {
		return fmt.Sprintf("claude-code skipped, claude-desktop skipped, codex %s, cursor %[1]s, gemini skipped, opencode skipped, vscode skipped", status)
	}

	options.DryRun = true
	ok(t, expect(t, options, both(Added)))
	if exists(filepath.Join(home, ".codex")) {
		t.Error("a dry run wrote")
	}
	options.DryRun = false
	ok(t, expect(t, options, both(Added)))
	ok(t, expect(t, options, both(Unchanged)))
	options.Command = "/opt/keel"
	ok(t, expect(t, options, both(Updated)))
	if info, err := os.Stat(filepath.Join(home, ".cursor", "mcp.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("a new file is not private: %v, %v", info, err)
	}
}

func TestWhereTheFilesAre(t *testing.T) {
	for _, c := range []struct {
		goos, env string
		want      []string
	}{
		{"linux", "", []string{
			"/h/.claude.json", "/h/.config/Claude/claude_desktop_config.json", "/h/.codex/config.toml",
			"/h/.cursor/mcp.json", "/h/.gemini/settings.json", "/h/.config/opencode/opencode.json", "/h/.config/Code/User/mcp.json", "/h/.copilot/mcp-config.json",
		}},
		{"linux", "XDG_CONFIG_HOME=/x CLAUDE_CONFIG_DIR=/a CODEX_HOME=/b COPILOT_HOME=/c", []string{
			"/a/.claude.json", "/x/Claude/claude_desktop_config.json", "/b/config.toml",
			"/h/.cursor/mcp.json", "/h/.gemini/settings.json", "/x/opencode/opencode.json", "/x/Code/User/mcp.json", "/c/mcp-config.json",
		}},
		{"darwin", "XDG_CONFIG_HOME=/x", []string{
			"/h/.claude.json", "/h/Library/Application Support/Claude/claude_desktop_config.json", "/h/.codex/config.toml",
			"/h/.cursor/mcp.json", "/h/.gemini/settings.json", "/x/opencode/opencode.json", "/h/Library/Application Support/Code/User/mcp.json", "/h/.copilot/mcp-config.json",
		}},
	} {
		var got []string
		for _, client := range knownClients(Options{Home: "/h", Env: strings.Fields(c.env)}, c.goos) {
			for _, file := range client.userFiles {
				got = append(got, file.path)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s %s: got %q", c.goos, c.env, got)
		}
	}
}

func TestProjectScope(t *testing.T) {
	options := Options{Home: t.TempDir(), ProjectDir: t.TempDir(), Command: "keel", Name: "my-keel", Only: Names()}
	ok(t, expect(t, options, "claude-code added, claude-desktop skipped, codex added, cursor added, gemini added, opencode added, vscode added"))
	for name, key := range map[string]string{
		".mcp.json": `"mcpServers"`, ".codex/config.toml": "[mcp_servers.my-keel]", ".cursor/mcp.json": `"my-keel"`, ".vscode/mcp.json": `"servers"`,
	} {
		if text := read(t, filepath.Join(options.ProjectDir, name)); !strings.Contains(text, key) {
			t.Errorf("%s lacks %s:\n%s", name, key, text)
		}
	}
	if entries, _ := os.ReadDir(options.Home); len(entries) > 0 {
		t.Errorf("wrote to the home folder: %v", entries)
	}
}

func TestLinksAndModesSurvive(t *testing.T) {
	home := t.TempDir()
	link, target := filepath.Join(home, ".claude.json"), filepath.Join(home, "dotfiles", "claude.json")
	options := Options{Home: home, Command: "/bin/keel", Only: []string{"Claude Code"}}
	ok(t, os.Symlink("dotfiles/claude.json", link))
	if err := expect(t, options, "claude-code failed"); !strings.Contains(err.Error(), "broken link") {
		t.Error(err)
	}
	write(t, target, "{}", 0o444)
	if err := expect(t, options, "claude-code failed"); !strings.Contains(err.Error(), "read-only") {
		t.Error(err)
	}
	ok(t, os.Chmod(target, 0o664))
	ok(t, expect(t, options, "claude-code added"))
	_, err := os.Readlink(link)
	ok(t, err)
	if info, _ := os.Stat(target); info.Mode() != 0o664 || !strings.Contains(read(t, target), "/bin/keel") {
		t.Errorf("got mode %v and\n%s", info.Mode(), read(t, target))
	}
}

func TestABrokenFileStaysAndStopsNoOther(t *testing.T) {
	home := t.TempDir()
	path, broken := filepath.Join(home, ".claude.json"), "{\n  \"a\": oops\n}"
	write(t, path, broken, 0o600)
	err := expect(t, Options{Home: home, Command: "/bin/keel", Only: []string{"claude-code", "codex"}}, "claude-code failed, codex added")
	if !strings.Contains(err.Error(), path+" as it is: line 2") || read(t, path) != broken {
		t.Errorf("got %v and\n%s", err, read(t, path))
	}
}

func TestBadOptions(t *testing.T) {
	home := t.TempDir()
	for want, options := range map[string]Options{
		"set HOME":       {Command: "/bin/keel"},
		"whole path":     {Home: home, Command: "keel"},
		"does not exist": {Home: home, Command: "keel", ProjectDir: filepath.Join(home, "typo")},
		"cannot name":    {Home: home, Command: "/bin/keel", Name: "a.b"},
		"did you mean":   {Home: home, Command: "/bin/keel", Only: []string{"cursor", "codx"}},
	} {
		if err := expect(t, options, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
