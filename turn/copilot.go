package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"keel/policy"
	"keel/turn/process"
)

// copilotServed is its prefix for keel's tools.
const copilotServed = mcpServer + "-"

// copilot drives GitHub's Copilot CLI.
type copilot struct {
	*record
	events[copilotEvent]
	// live ends with the turn.
	live      context.Context
	id, alias string
	// state holds the conversations, and log follows this one's file, which alone counts tokens.
	state   string
	log     journal[copilotEvent]
	started bool
	failure ending
}

func newCopilot(ctx context.Context, r *record) *copilot {
	c := &copilot{record: r, live: ctx, id: cmp.Or(r.spec.Conversation.ID, uuid.NewString())}
	c.events = events[copilotEvent]{handle: c.read, skipped: r.notice}
	c.log.events = events[copilotEvent]{handle: c.count, skipped: func(string) {}}
	return c
}

// copilotAccount is the part of the user's settings that holds in keel's turns. The folders that they trust do not.
type copilotAccount struct {
	Model  string          `json:"model,omitempty"`
	Users  json.RawMessage `json:"loggedInUsers,omitempty"`
	Latest json.RawMessage `json:"lastLoggedInUser,omitempty"`
	// Tokens are there only where the system has no keyring.
	Tokens json.RawMessage `json:"copilotTokens,omitempty"`
}

func readCopilotAccount(env []string) (account copilotAccount, err error) {
	err = readSettings(&account, inHome(env, "COPILOT_HOME", ".copilot"), "config.json", "settings.json")
	return account, err
}

func copilotLoggedIn(env []string) bool {
	account, _ := readCopilotAccount(env) // copilotService reports settings that cannot be read.
	return len(account.Latest) > len("null")
}

func copilotKeys() []string {
	return []string{"COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_HEADERS"}
}

func copilotService(env []string) (name string, secrets []string, err error) {
	if _, err = readCopilotAccount(env); process.Getenv(env, "COPILOT_PROVIDER_BASE_URL") != "" {
		return "the model provider of COPILOT_PROVIDER_BASE_URL", copilotKeys(), err
	}
	return "", nil, err
}

// copilotHook takes the command of keel's hooks. copilot shows the model no reason but one that is given as JSON.
const copilotHook = `why=$({ %s; } 2>&1) || { why=$(printf %%s "$why" | tr '\001-\037"\\' ' '); ` +
	`printf '{"permissionDecision":"deny","permissionDecisionReason":"%%s","additionalContext":"%%s"}' "$why" "$why"; }`

func (c *copilot) command() (process.Spec, error) {
	spec := c.spec
	message, images, err := spec.message()
	if err != nil {
		return process.Spec{}, err
	}
	account, err := readCopilotAccount(spec.Env)
	if err != nil {
		return process.Spec{}, err
	}
	c.result.Model, account.Model = cmp.Or(spec.Agent.Model, process.Getenv(spec.Env, "COPILOT_MODEL"), account.Model), ""

	h := spec.newHome("copilot")
	c.state = h.conversations(spec)
	c.alias = h.alias(spec, c.id)
	c.poll() // This passes over the earlier turns.
	h.link("session-state", c.state)
	h.writeJSON("config.json", account)
	h.write("settings.json", `{"memory": false, "includeCoAuthoredBy": false, "ide": {"autoConnect": false}}`)
	h.write("copilot-instructions.md", spec.System)
	if err := c.configure(h); err != nil {
		return process.Spec{}, err
	}

	tools := "view,grep,rg,glob," + mcpServer
	if !spec.ReadOnly {
		tools += ",create,edit,apply_patch,bash,read_bash,stop_bash,list_bash"
	}
	args := []string{
		"--output-format=json", "--no-auto-update", "--disable-client-telemetry", "--no-remote-export", "--no-ask-user", "--disable-builtin-mcps",
		"--available-tools=" + tools, "--allow-all-tools", "--allow-all-urls",
		"--secret-env-vars=" + strings.Join(append(copilotKeys(), "COPILOT_GITHUB_TOKEN"), ","),
	}
	if spec.Conversation.ID == "" {
		args = append(args, "--session-id="+c.id)
	}
	args = withOption(withOption(withOption(args, "--resume", spec.Conversation.ID), "--model", c.result.Model), "--reasoning-effort", spec.Agent.Effort)
	if spec.Confine != nil || spec.ReadOnly {
		args = append(args, "--allow-all-paths")
	}
	for _, attachment := range spec.Attachments {
		args = append(args, "--add-dir="+filepath.Dir(attachment))
	}
	for _, image := range images {
		args = append(args, "--attachment="+image.path)
	}
	return process.Spec{
		Path: spec.Access.Path, Args: args, Stdin: strings.NewReader(noCommand(message)),
		// It locks and replaces files beside its settings, which it has read before any tool runs.
		Confine: spec.Confine.Writing(c.state, h.dir),
		Env:     append(copilotQuiet(), "COPILOT_HOME="+c.alias),
	}, h.err
}

func copilotQuiet() []string {
	return []string{"COPILOT_AUTO_UPDATE=false", "COPILOT_DISABLE_LOGIN_SHELL_ENV=1"}
}

func (c *copilot) configure(h *home) error {
	spec := c.spec
	if spec.MCPURL != "" {
		h.write("mcp-config.json", fmt.Sprintf(`{"mcpServers": {%q: {"type": "http", "url": %s, "headers": %s, "timeout": %d, "tools": ["*"]}}}`,
			mcpServer, inJSON(spec.MCPURL), inJSON(spec.mcpHeaders()), spec.Timeout.Milliseconds()))
	}
	if spec.Hooks == nil {
		return nil
	}
	command, err := c.serveHooks(c.live, c.readHook)
	// A hook that times out lets the tool run, so the turn has to end first.
	hook := fmt.Sprintf(`[{"type": "command", "bash": %s, "timeoutSec": %.0f}]`, inJSON(fmt.Sprintf(copilotHook, command)), spec.Timeout.Seconds()+60)
	h.write("hooks/keel.json", fmt.Sprintf(`{"version": 1, "hooks": {"preToolUse": %s, "postToolUse": %[1]s}}`, hook))
	return err
}

func (c *copilot) readHook(stdin []byte) ([]policy.ToolEvent, error) {
	var call struct {
		Tool   string          `json:"toolName"`
		Input  json.RawMessage `json:"toolArgs"`
		Output json.RawMessage `json:"toolResult"`
	}
	if err := json.Unmarshal(stdin, &call); err != nil || strings.HasPrefix(call.Tool, copilotServed) {
		return nil, err
	}
	return toolCall{call.Tool, call.Input, call.Output}.hookEvents(c.spec.Dir), nil
}
