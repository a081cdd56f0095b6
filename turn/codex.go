package turn

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"keel/policy"
	"keel/turn/process"
)

// The variables in which codex gets its secrets. Its shell does not inherit them.
const (
	codexKey       = "CODEX_API_KEY"
	codexMCPToken  = "KEEL_TURN_SECRET_MCP"
	codexSecretVar = "KEEL_TURN_SECRET_"
)

// codex drives `codex exec`.
type codex struct {
	*record
	events[codexEvent]
	// live ends with the turn.
	live    context.Context
	rollout *rollout
	// total is what the final event counted.
	total *codexTokens
}

func newCodex(ctx context.Context, r *record) *codex {
	c := &codex{record: r, live: ctx, rollout: newRollout(r)}
	c.events = events[codexEvent]{handle: c.read, skipped: r.notice}
	return c
}

// codexConfig is what keel itself sets, beside the user's codexSettings.
type codexConfig struct {
	Approval string `toml:"approval_policy"`
	Sandbox  string `toml:"sandbox_mode"`
	Write    struct {
		Network bool     `toml:"network_access"`
		Roots   []string `toml:"writable_roots,omitempty"`
	} `toml:"sandbox_workspace_write"`
	// LoginShell is off because /etc/profile would replace the session's PATH.
	LoginShell bool `toml:"allow_login_shell"`
	Shell      struct {
		Exclude []string `toml:"exclude"`
	} `toml:"shell_environment_policy"`
	Servers   map[string]codexServer   `toml:"mcp_servers,omitempty"`
	Hooks     map[string][]claudeHooks `toml:"hooks,omitempty"`
	WebSearch string                   `toml:"web_search"`
	Features  map[string]bool          `toml:"features"`
	Tools     map[string]codexSwitch   `toml:"tools"`
	Agents    codexSwitch              `toml:"agents"`
	Analytics codexSwitch              `toml:"analytics"`
	Updates   bool                     `toml:"check_for_update_on_startup"`
}

type codexSwitch struct {
	Enabled bool `toml:"enabled"`
}

type codexServer struct {
	URL      string  `toml:"url"`
	TokenVar string  `toml:"bearer_token_env_var"`
	Required bool    `toml:"required"`
	Timeout  float64 `toml:"tool_timeout_sec"`
	// Startup leaves time for the turn's integrations to start.
	Startup  float64  `toml:"startup_timeout_sec"`
	Approval string   `toml:"default_tools_approval_mode"`
	OmitFrom []string `toml:"omit_tools_from"`
}

func (c *codex) message() (io.Reader, error) {
	text, _, err := c.spec.message()
	return c.withSystem(text), err
}

// withSystem puts added instructions into the conversation, since codex takes them only as an argument.
func (c *codex) withSystem(message string) io.Reader {
	if spec := c.spec; spec.Conversation.ID == "" || spec.Conversation.System != digest(spec.System) {
		message = paragraphs(spec.System, message)
	}
	return strings.NewReader(message)
}

// premises has nothing of the worktree or the conversation, which codex opens only after its input.
func (c *codex) premises() []string {
	home := codexHome(c.spec.Env)
	return []string{stamp(filepath.Join(home, "config.toml")), stamp(filepath.Join(home, codexLogin().file)), stamp(filepath.Join(home, "AGENTS.md"))}
}

func (c *codex) command() (process.Spec, error) {
	spec := c.spec
	message, images, err := spec.message()
	if err != nil {
		return process.Spec{}, err
	}
	settings, env, err := codexSettingsOf(spec)
	if err != nil {
		return process.Spec{}, err
	}
	c.result.Model = settings.Model

	args := []string{"exec"}
	if id := spec.Conversation.ID; id != "" {
		args = append(args, "resume", id)
		c.rollout.skipEarlierTurns()
	}
	for i, image := range images {
		// codex would split the image's own path at commas.
		link := filepath.Join(spec.PrivateDir, fmt.Sprintf("image-%d.%s", i+1, filepath.Base(image.mediaType)))
		_ = os.Remove(link) // A killed run of this turn may have left it.
		if err := os.Symlink(image.path, link); err != nil {
			return process.Spec{}, err
		}
		args = append(args, "--image="+link)
	}
	args = append(args, "--json", "--ignore-user-config", "--skip-git-repo-check")
	config := newCodexConfig(spec, settings)
	if hooks, err := c.toolHooks(c.live); err != nil {
		return process.Spec{}, err
	} else if hooks != nil {
		config.Features["hooks"], config.Hooks = true, map[string][]claudeHooks{"PreToolUse": hooks, "PostToolUse": hooks}
		args = append(args, "--dangerously-bypass-hook-trust") // Or they are skipped in silence.
	}
	var overrides bytes.Buffer
	encoder := toml.NewEncoder(&overrides).SetTablesInline(true)
	if err := errors.Join(encoder.Encode(settings), encoder.Encode(config)); err != nil {
		return process.Spec{}, err
	}
	for setting := range strings.Lines(overrides.String()) {
		args = append(args, "-c", strings.TrimSpace(setting))
	}
	env = append(env, codexMCPToken+"="+spec.MCPToken)
	cmd := process.Spec{Path: spec.Access.Path, Args: append(args, "-"), Env: env, Stdin: c.withSystem(message)}
	err = c.confine(&cmd)
	return cmd, err
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// codexSettingsOf lays the agent's choices over the user's, and returns the variables that hold their secrets.
func codexSettingsOf(spec Spec) (settings codexSettings, env []string, err error) {
	if settings, err = readCodexSettings(spec.Env); err != nil {
		return settings, nil, err
	}
	settings.Model = cmp.Or(spec.Agent.Model, settings.Model)
	settings.Effort = cmp.Or(spec.Agent.Effort, settings.Effort)
	if key := cmp.Or(process.Getenv(spec.Env, codexKey), process.Getenv(spec.Env, "OPENAI_API_KEY")); key != "" && spec.Access.Billing == policy.BilledByKey {
		env = append(env, codexKey+"="+key)
		if url := process.Getenv(spec.Env, "OPENAI_BASE_URL"); url != "" && !settings.hasOwnProvider() {
			settings.Provider = "gateway"
			settings.Providers = map[string]codexProvider{"gateway": {Name: "gateway", BaseURL: url, EnvKey: codexKey}}
		}
	}
	hidden, err := settings.hideSecrets()
	return settings, append(env, hidden...), err
}

func newCodexConfig(spec Spec, settings codexSettings) codexConfig {
	config := codexConfig{
		Approval:  "never",
		Sandbox:   "read-only",
		WebSearch: "disabled",
		// A question goes through keel's ask tool. Nobody would see codex's own.
		Tools: map[string]codexSwitch{"experimental_request_user_input": {}},
		Features: map[string]bool{
			"plugins": false, "apps": false, "goals": false, "hooks": false,
			"shell_snapshot":               false, // It writes the environment, secrets included, to disk.
			"unbounded_connection_retries": false, // An outage would use up the turn's time limit.
		},
	}
	config.Shell.Exclude = slices.Concat([]string{codexSecretVar + "*", codexKey, "OPENAI_API_KEY"}, settings.keyNames())
	if spec.Confine != nil {
		config.Sandbox = "danger-full-access" // Its own sandbox cannot start inside keel's.
	} else if !spec.ReadOnly {
		// Without the network, tests could not even listen on loopback.
		config.Sandbox, config.Write.Network, config.Write.Roots = "workspace-write", true, process.Caches(spec.Env)
	}
	if spec.MCPURL != "" {
		config.Servers = map[string]codexServer{mcpServer: {
			URL: spec.MCPURL, TokenVar: codexMCPToken, Required: true, Timeout: spec.Timeout.Seconds(),
			Startup: 30, Approval: "approve", OmitFrom: []string{"deferred", "code_mode"},
		}}
	}
	return config
}
