package turn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"keel/turn/process"
)

// claudeManaged is the folder of an administrator's settings.
func claudeManaged() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/ClaudeCode"
	}
	return "/etc/claude-code"
}

func claudeSettingsFiles(env []string) []string {
	parts, _ := filepath.Glob(filepath.Join(claudeManaged(), "managed-settings.d", "*.json"))
	home := claudeHome(env)
	return append(parts, filepath.Join(claudeManaged(), "managed-settings.json"), filepath.Join(home, "remote-settings.json"), filepath.Join(home, "settings.json"))
}

// claudeCommands is the part of claude's settings, or of a plugin, that has it run the user's programs.
type claudeCommands struct {
	Hooks   map[string]json.RawMessage
	Plugins map[string]bool `json:"enabledPlugins"`

	APIKeyHelper, AWSAuthRefresh, AWSCredentialExport, GCPAuthRefresh, OtelHeadersHelper, ProxyAuthHelper string

	PolicyHelper, PolicyHelpers json.RawMessage
}

// quiet reports whether none of them runs before there is a prompt.
func (c claudeCommands) quiet() bool {
	inTurn := strings.Fields("UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PermissionRequest Notification Stop SubagentStart SubagentStop PreCompact")
	for event := range c.Hooks {
		if !slices.Contains(inTurn, event) {
			return false
		}
	}
	return c.APIKeyHelper+c.AWSAuthRefresh+c.AWSCredentialExport+c.GCPAuthRefresh+c.OtelHeadersHelper+c.ProxyAuthHelper == "" &&
		c.PolicyHelper == nil && c.PolicyHelpers == nil
}

// claudeStartsQuietly takes what cannot be read to run something.
func claudeStartsQuietly(env []string) bool {
	home := claudeHome(env)
	login, _ := os.ReadFile(filepath.Join(home, claudeLogin().file))
	if expires := claudeLogin().age(login); expires > 0 && time.Until(time.UnixMilli(expires)) < renewalMargin {
		return false
	}
	var settings claudeCommands
	if readSettings(&settings, "/", claudeSettingsFiles(env)...) != nil || !settings.quiet() {
		return false
	}
	for plugin, enabled := range settings.Plugins {
		if enabled && !pluginStartsQuietly(filepath.Join(home, "plugins"), plugin) {
			return false
		}
	}
	return true
}

// pluginStartsQuietly looks in the three places that can give a plugin hooks. Its id is NAME@MARKETPLACE.
func pluginStartsQuietly(dir, id string) bool {
	var installed struct {
		Plugins map[string][]struct{ InstallPath string }
	}
	var markets map[string]struct{ InstallLocation string }
	var market struct {
		Plugins []struct {
			Name  string
			Hooks json.RawMessage
		}
	}
	name, from, _ := strings.Cut(id, "@")
	if cmp.Or(readSettings(&installed, dir, "installed_plugins.json"), readSettings(&markets, dir, "known_marketplaces.json"),
		readSettings(&market, markets[from].InstallLocation, ".claude-plugin/marketplace.json")) != nil {
		return false
	}
	for _, entry := range market.Plugins {
		if entry.Name == name && entry.Hooks != nil {
			return false
		}
	}
	for _, place := range installed.Plugins[id] {
		var plugin claudeCommands
		if readSettings(&plugin, place.InstallPath, ".claude-plugin/plugin.json", "hooks/hooks.json") != nil || !plugin.quiet() {
			return false
		}
	}
	return len(installed.Plugins[id]) > 0
}

// premises leaves the state of git to the caller, who knows who may have changed it.
func (c *claude) premises() (read []string) {
	env, dir := c.spec.Env, c.spec.Dir
	home := claudeHome(env)
	for _, file := range append(claudeSettingsFiles(env), filepath.Join(home, claudeLogin().file), filepath.Join(home, "plugins", "installed_plugins.json"), filepath.Join(dir, "AGENTS.md")) {
		read = append(read, stamp(file))
	}
	read = append(read, "the account "+claudeAccount(env))
	// Only its size tells, since claude touches it as it starts.
	if info, err := os.Stat(filepath.Join(claudeConversations(home, dir), c.spec.Conversation.ID+".jsonl")); err == nil {
		read = append(read, fmt.Sprint("a conversation of ", info.Size(), " bytes"))
	}
	seen := map[string]bool{}
	for _, folder := range []string{claudeManaged(), home, dir, filepath.Join(dir, ".claude")} {
		files := []string{filepath.Join(folder, "CLAUDE.md"), filepath.Join(folder, "CLAUDE.local.md")}
		rules := filepath.Join(folder, "rules")
		if folder != dir {
			_ = fs.WalkDir(os.DirFS(rules), ".", func(name string, _ fs.DirEntry, _ error) error {
				files = append(files, filepath.Join(rules, name))
				return nil
			})
		}
		for _, file := range files {
			read = append(read, stampImports(file, process.Getenv(env, "HOME"), seen)...)
		}
	}
	return read
}

// claudeAccount is a digest of who is logged in. The rest of that file changes all the time.
func claudeAccount(env []string) string {
	var state struct {
		PrimaryAPIKey string
		OAuthAccount  struct{ AccountUUID, OrganizationUUID string }
		Env           map[string]json.RawMessage
	}
	text, _ := os.ReadFile(claudeState(env))
	_ = json.Unmarshal(text, &state) // What is missing or spoilt is no login.
	return digest(fmt.Sprint(state))
}

// stampImports stamps a file of instructions, and those that it names as @PATH.
func stampImports(file, home string, seen map[string]bool) []string {
	const most = 1000
	if seen[file] || len(seen) >= most {
		return nil
	}
	seen[file] = true
	stamps := []string{stamp(file)}
	target, _ := filepath.EvalSymlinks(file)
	for word := range strings.FieldsSeq(string(readPlain(target))) {
		path, imports := strings.CutPrefix(word, "@")
		if !imports {
			continue
		} else if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(home, rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(file), path)
		}
		stamps = append(stamps, stampImports(path, home, seen)...)
	}
	return stamps
}

// stamp changes when a file is written, made, replaced or removed.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return path
	}
	return fmt.Sprint(path, " ", info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}
