package turn

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"keel/policy"
	"keel/turn/process"
)

// claude drives `claude -p`.
type claude struct {
	*record
	events[claudeEvent]
	// live ends with the turn.
	live context.Context
	// settled is the usage of the requests before the current one.
	settled policy.Usage
	current claudeTokens
	// counted holds the id of each subagent's latest message.
	counted map[string]string
	started bool
	// apiError is the kind of error that the last message reported.
	apiError string
}

func newClaude(ctx context.Context, r *record) *claude {
	c := &claude{record: r, live: ctx, counted: map[string]string{}}
	c.events = events[claudeEvent]{handle: c.read, skipped: r.notice}
	return c
}

func (c *claude) command() (process.Spec, error) {
	spec := c.spec
	stdin, err := c.message()
	if err != nil {
		return process.Spec{}, err
	}
	system, err := spec.writePrivate("system.md", []byte(paragraphs(spec.System, agentsFile(spec.Dir))))
	if err != nil {
		return process.Spec{}, err
	}
	mcp, err := spec.writeMCPConfig()
	if err != nil {
		return process.Spec{}, err
	}

	tools, mode := "Read,Glob,Grep", "dontAsk"
	var settings claudeSettings
	settings.Permissions.Allow = []string{"Read", "Glob", "Grep", "mcp__" + mcpServer}
	if !spec.ReadOnly {
		// acceptEdits approves edits in the worktree, and no others.
		tools, mode = tools+",Bash,Edit,Write,NotebookEdit", "acceptEdits"
		settings.Permissions.Allow = append(settings.Permissions.Allow, "Bash")
		for _, rule := range items(spec.Allow) {
			settings.grant(rule)
		}
	}
	if spec.Subagents > 0 {
		hook, err := c.serveQuota()
		if err != nil {
			return process.Spec{}, err
		}
		tools += "," + subagentTool
		if spec.ReadOnly {
			mode = "manual" // dontAsk would not ask the hook either.
		}
		settings.Permissions.Ask = []string{subagentTool}
		settings.Hooks.OnRequest = append(settings.Hooks.OnRequest, claudeHooks{subagentTool, []claudeHook{{Type: "http", URL: hook}}})
	}
	if settings.Hooks.Before, err = c.toolHooks(c.live); err != nil {
		return process.Spec{}, err
	} else if settings.Hooks.Before != nil {
		settings.Hooks.After, settings.Hooks.Failed, settings.NoHooks = settings.Hooks.Before, settings.Hooks.Before, new(false)
	}
	settingsFile, err := spec.writePrivateJSON("settings.json", settings)
	if err != nil {
		return process.Spec{}, err
	}

	keyless, err := spec.hideKeys("CLAUDE_ENV_FILE")
	if err != nil {
		return process.Spec{}, err
	}

	args := []string{
		"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
		"--include-partial-messages", // Only these have a request's final token count.
		"--append-system-prompt-file", system, "--system-prompt-snapshot", "off",
		"--strict-mcp-config", "--mcp-config", mcp,
		// The repository's settings can run commands and redirect the API. Leaving them
		// out drops its CLAUDE.md too, which comes back as that of an added folder.
		"--setting-sources", "user", "--add-dir", spec.Dir, "--settings", settingsFile,
		"--disable-slash-commands", "--tools", tools, "--permission-mode", mode,
	}
	option := func(name, value string) { args = withOption(args, name, value) }
	option("--model", spec.Agent.Model)
	option("--effort", spec.Agent.Effort)
	option("--resume", spec.Conversation.ID)
	if spec.Subagents > 0 {
		option("--agents", subagentDefinition)
	}
	if spec.BudgetUSD > 0 {
		option("--max-budget-usd", strconv.FormatFloat(spec.BudgetUSD, 'f', -1, 64))
	}
	cmd := process.Spec{Path: spec.Access.Path, Args: args, Stdin: stdin, Env: append(claudeQuiet(), keyless,
		"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1",
		"CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS=1",
		"CLAUDE_CODE_DISABLE_AUTO_MEMORY=1",
		"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1",
		// With no background tasks, a long test suite needs more than the usual two minutes.
		"BASH_DEFAULT_TIMEOUT_MS=600000",
		"BASH_MAX_TIMEOUT_MS="+strconv.FormatInt(spec.Timeout.Milliseconds(), 10),
	)}
	err = c.confine(&cmd)
	return cmd, err
}

type claudeSettings struct {
	Permissions struct {
		Allow []string `json:"allow"`
		Ask   []string `json:"ask,omitempty"`
	} `json:"permissions"`
	Hooks struct {
		OnRequest []claudeHooks `json:"PermissionRequest,omitempty"`
		Before    []claudeHooks `json:"PreToolUse,omitempty"`
		After     []claudeHooks `json:"PostToolUse,omitempty"`
		Failed    []claudeHooks `json:"PostToolUseFailure,omitempty"`
	} `json:"hooks"`
	// NoHooks overrides the user's own setting.
	NoHooks *bool `json:"disableAllHooks,omitempty"`
}

// claudeHooks is codex's shape too.
type claudeHooks struct {
	Matcher string       `json:"matcher,omitempty" toml:"matcher,omitempty"`
	Hooks   []claudeHook `json:"hooks" toml:"hooks"`
}

type claudeHook struct {
	Type    string `json:"type" toml:"type"`
	If      string `json:"if,omitempty" toml:"-"`
	Command string `json:"command,omitempty" toml:"command"`
	URL     string `json:"url,omitempty" toml:"-"`
	// Timeout is in seconds.
	Timeout int `json:"timeout,omitempty" toml:"timeout"`
}

// grant also answers claude's request, since for files such as those in .vscode it asks whatever its rules say.
func (s *claudeSettings) grant(rule string) {
	s.Permissions.Allow = append(s.Permissions.Allow, rule)
	if file, isEdit := strings.CutPrefix(rule, "Edit("); isEdit {
		const allow = `echo '{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"allow"}}}'`
		s.Hooks.OnRequest = append(s.Hooks.OnRequest, claudeHooks{Hooks: []claudeHook{
			{Type: "command", If: rule, Command: allow}, {Type: "command", If: "Write(" + file, Command: allow},
		}})
	}
}

func claudeQuiet() []string {
	return []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1"}
}

// agentsFile returns the AGENTS.md of a repository that has no CLAUDE.md. claude
// reads it by itself only together with the repository's settings.
func agentsFile(dir string) string {
	for _, own := range []string{"CLAUDE.md", ".claude/CLAUDE.md"} {
		if _, err := os.Stat(filepath.Join(dir, own)); err == nil {
			return ""
		}
	}
	return conventions(dir, "AGENTS.md")
}

// message encodes the prompt as stream-json, the only input that carries images.
func (c *claude) message() (io.Reader, error) {
	type source struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      []byte `json:"data"`
	}
	type block struct {
		Type   string  `json:"type"`
		Text   string  `json:"text,omitempty"`
		Source *source `json:"source,omitempty"`
	}
	type message struct {
		Role    string  `json:"role"`
		Content []block `json:"content"`
	}
	text, images, err := c.spec.message()
	if err != nil {
		return nil, err
	}
	var content []block
	for _, image := range images {
		data, err := os.ReadFile(image.path)
		if err != nil {
			return nil, err
		}
		content = append(content, block{Type: "image", Source: &source{"base64", image.mediaType, data}})
	}
	var line bytes.Buffer
	err = json.NewEncoder(&line).Encode(struct {
		Type    string  `json:"type"`
		Message message `json:"message"`
	}{"user", message{"user", append(content, block{Type: "text", Text: text})}})
	return &line, err
}
