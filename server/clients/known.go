package clients

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"keel/turn/process"
)

// client is a program that reads MCP servers from files.
type client struct {
	name string
	// It counts as installed when program is on PATH, or one of signs exists.
	program string
	signs   []string

	userFiles    []configFile
	projectFiles []configFile
}

// configFile is one file that lists servers, under the key servers.
type configFile struct {
	path    string
	parse   parser
	servers string
	// first and last surround the command in a new entry.
	first, last []field
	// argv says that the command is a list with its arguments, and the variables are under environment, as opencode has them.
	argv bool
}

func knownClients(o Options, goos string) []client {
	folder := func(variable string, fallback ...string) string {
		return cmp.Or(process.Getenv(o.Env, variable), filepath.Join(append([]string{o.Home}, fallback...)...))
	}
	apps := folder("XDG_CONFIG_HOME", ".config")
	if goos == "darwin" {
		apps = filepath.Join(o.Home, "Library", "Application Support")
	}
	stdio := []field{{[]string{"type"}, `"stdio"`}}
	portable := func(parse parser, path ...string) configFile {
		return configFile{path: filepath.Join(path...), parse: parse, servers: "mcpServers", first: stdio}
	}
	editor := func(dir string) configFile {
		return configFile{path: filepath.Join(dir, "mcp.json"), parse: parseJSONC, servers: "servers", first: stdio}
	}
	// Some clients give up on a tool after minutes, and keel's wait may take an hour.
	patient := []field{{[]string{"timeout"}, "3660000"}}
	codex := func(dir string) []configFile {
		return []configFile{{path: filepath.Join(dir, "config.toml"), parse: parseTOML, servers: "mcp_servers", last: []field{{[]string{"tool_timeout_sec"}, "3660"}}}}
	}
	gemini := func(dir string) []configFile {
		return []configFile{{path: filepath.Join(dir, ".gemini", "settings.json"), parse: parseJSONC, servers: "mcpServers", last: patient}}
	}
	opencode := func(dir string) []configFile {
		return []configFile{{path: filepath.Join(dir, "opencode.json"), parse: parseJSONC, servers: "mcp", first: []field{{[]string{"type"}, `"local"`}}, last: patient, argv: true}}
	}
	opencodeHome := filepath.Join(folder("XDG_CONFIG_HOME", ".config"), "opencode")
	claudeCode := portable(parseJSON, folder("CLAUDE_CONFIG_DIR"), ".claude.json")
	copilot := portable(parseJSONC, folder("COPILOT_HOME", ".copilot"), "mcp-config.json")
	copilot.last = []field{{[]string{"tools"}, `["*"]`}}
	return []client{{
		name: "claude-code", program: "claude", signs: []string{claudeCode.path},
		userFiles:    []configFile{claudeCode},
		projectFiles: []configFile{portable(parseJSON, o.ProjectDir, ".mcp.json")},
	}, {
		name: "claude-desktop", program: "claude-desktop", signs: []string{filepath.Join(apps, "Claude")},
		userFiles: []configFile{{path: filepath.Join(apps, "Claude", "claude_desktop_config.json"), parse: parseJSON, servers: "mcpServers"}},
	}, {
		name: "codex", program: "codex", signs: []string{folder("CODEX_HOME", ".codex")},
		userFiles:    codex(folder("CODEX_HOME", ".codex")),
		projectFiles: codex(filepath.Join(o.ProjectDir, ".codex")),
	}, {
		name: "cursor", program: "cursor", signs: []string{filepath.Join(o.Home, ".cursor")},
		userFiles:    []configFile{portable(parseJSONC, o.Home, ".cursor", "mcp.json")},
		projectFiles: []configFile{portable(parseJSONC, o.ProjectDir, ".cursor", "mcp.json")},
	}, {
		name: "gemini", program: "gemini", signs: []string{filepath.Join(folder("GEMINI_CLI_HOME"), ".gemini", "settings.json")},
		userFiles: gemini(folder("GEMINI_CLI_HOME")), projectFiles: gemini(o.ProjectDir),
	}, {
		name: "opencode", program: "opencode", signs: []string{opencodeHome},
		userFiles: opencode(opencodeHome), projectFiles: opencode(o.ProjectDir),
	}, {
		// VS Code has deprecated its own file for Copilot's, which older versions do not read.
		name: "vscode", program: "code", signs: []string{filepath.Join(apps, "Code", "User")},
		userFiles:    []configFile{editor(filepath.Join(apps, "Code", "User")), copilot},
		projectFiles: []configFile{editor(filepath.Join(o.ProjectDir, ".vscode"))},
	}}
}

// filesFor returns the files to register in, or the reason why there are none.
func (c client) filesFor(o Options) ([]configFile, string) {
	switch {
	case len(o.Only) == 0 && !c.installed(o.Env):
		return nil, "not installed"
	case o.ProjectDir == "":
		return c.userFiles, ""
	case len(c.projectFiles) == 0:
		return nil, "it has no settings per project"
	}
	return c.projectFiles, ""
}

func (c client) installed(env []string) bool {
	_, err := process.LookPath(c.program, env)
	return err == nil || slices.ContainsFunc(c.signs, exists)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
