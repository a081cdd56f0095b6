package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/process"
)

// The ways in which gemini pays, and its prefix for keel's tools.
const (
	geminiByLogin  = "oauth-personal"
	geminiByKey    = "gemini-api-key"
	geminiByVertex = "vertex-ai"
	geminiServed   = "mcp_" + mcpServer + "_"
)

// gemini drives Google's Gemini CLI.
type gemini struct {
	*record
	events[geminiEvent]
	// live ends with the turn.
	live      context.Context
	id, alias string
	// state holds the conversations, and chat follows this one's file, which alone counts each request.
	state, chatFile string
	chat            journal[geminiEntry]
	began           time.Time
	counted         map[string]bool
	// text is the message that is being streamed, and lastError the latest complaint.
	text      strings.Builder
	lastError string
}

func newGemini(ctx context.Context, r *record) *gemini {
	g := &gemini{record: r, live: ctx, began: time.Now().Truncate(time.Millisecond), counted: map[string]bool{}}
	g.id = cmp.Or(r.spec.Conversation.ID, uuid.NewString())
	g.events = events[geminiEvent]{handle: g.read, skipped: r.notice}
	g.chat.events = events[geminiEntry]{handle: g.count, skipped: func(string) {}}
	return g
}

// geminiChoices is the part of the user's settings.json that holds in keel's turns.
type geminiChoices struct {
	Model struct {
		Name string `json:"name"`
	} `json:"model"`
	Security struct {
		Auth struct {
			Type string `json:"selectedType"`
		} `json:"auth"`
	} `json:"security"`
}

func geminiHome(env []string) string {
	return filepath.Join(inHome(env, "GEMINI_CLI_HOME", ""), ".gemini")
}

func readGeminiChoices(env []string) (choices geminiChoices, err error) {
	err = readSettings(&choices, geminiHome(env), "settings.json")
	return choices, err
}

func geminiService(env []string) (name string, secrets []string, err error) {
	choices, err := readGeminiChoices(env)
	switch kind := choices.Security.Auth.Type; {
	case kind == geminiByVertex, kind == "" && process.Getenv(env, "GOOGLE_GENAI_USE_VERTEXAI") == "true":
		return "Google Vertex AI", []string{"GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"}, err
	case kind == geminiByKey:
		return "a Gemini API key", []string{"GEMINI_API_KEY"}, err
	}
	return "", nil, err
}

func geminiLoggedIn(env []string) bool {
	choices, _ := readGeminiChoices(env) // geminiService reports settings that cannot be read.
	_, err := os.Stat(filepath.Join(geminiHome(env), "oauth_creds.json"))
	return err == nil || choices.Security.Auth.Type != ""
}

// geminiSettings takes the way to pay, the servers and the hooks, each as JSON.
// Without useExternal, gemini would load the repository's .gemini/.env as it checks the login.
const geminiSettings = `{
	"security": {"auth": {"selectedType": %s, "useExternal": true}, "folderTrust": {"enabled": true}},
	"mcpServers": %s, "hooks": %s,
	"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 3,
		"topicUpdateNarration": false, "plan": {"enabled": false}, "sessionRetention": {"enabled": false}},
	"privacy": {"usageStatisticsEnabled": false}, "billing": {"overageStrategy": "never"},
	"advanced": {"ignoreLocalEnv": true}, "experimental": {"enableAgents": false}, "skills": {"enabled": false},
	"context": {"fileName": ["GEMINI.md", "AGENTS.md"], "includeDirectoryTree": false, "fileFiltering": {"enableRecursiveFileSearch": false}},
	"tools": {"sandbox": false, "shell": {"enableInteractiveShell": false, "inactivityTimeout": 3600}}
}`

// geminiRules leave the model only the given tools, and keel's.
const geminiRules = `rule = [
	{toolName = "*", decision = "deny", priority = 1},
	{toolName = ["%s"], decision = "allow", priority = 2},
	{toolName = "*", mcpName = "` + mcpServer + `", decision = "allow", priority = 2},
]`

func (g *gemini) command() (process.Spec, error) {
	spec := g.spec
	message, _, err := spec.message() // It looks at an image as it reads any file.
	if err != nil {
		return process.Spec{}, err
	}
	choices, err := readGeminiChoices(spec.Env)
	if err != nil {
		return process.Spec{}, err
	}
	settings, err := g.settings(choices)
	if err != nil {
		return process.Spec{}, err
	}
	tools := []string{"read_file", "list_directory", "glob", "grep_search"}
	if !spec.ReadOnly {
		tools = append(tools, "write_file", "replace", "run_shell_command")
	}

	h, users := spec.newHome("gemini"), geminiHome(spec.Env)
	g.state = h.conversations(spec)
	g.alias = h.alias(spec, g.id)
	h.write(".gemini/settings.json", settings)
	h.write(".gemini/policies/keel.toml", fmt.Sprintf(geminiRules, strings.Join(tools, `", "`)))
	h.link(".gemini/tmp", g.state)
	// Of that file, gemini takes only the key and the cloud project.
	_ = h.link(".env", filepath.Join(users, ".env")) || h.link(".env", filepath.Join(filepath.Dir(users), ".env"))
	// It locks and replaces files beside its settings, which it has read before any tool runs.
	writable := []string{h.dir, g.state}
	for _, login := range []string{"oauth_creds.json", "google_accounts.json", "gemini-credentials.json"} {
		if h.link(".gemini/"+login, filepath.Join(users, login)) {
			writable = append(writable, filepath.Join(users, login))
		}
	}
	system, err := spec.writePrivate("system.md", []byte(spec.System))
	keyless, hideErr := spec.hideKeys("BASH_ENV", "GEMINI_API_KEY", "GOOGLE_API_KEY") // Those may come from .env.

	// --skip-trust comes into force after the settings are read, so the repository's stay out. A relaunch would read them again.
	args := []string{"--output-format=stream-json", "--skip-trust", "--approval-mode=yolo", "--allowed-mcp-server-names=" + mcpServer}
	args = withOption(args, "--model", cmp.Or(spec.Agent.Model, process.Getenv(spec.Env, "GEMINI_MODEL"), choices.Model.Name))
	if args = withOption(args, "--resume", spec.Conversation.ID); spec.Conversation.ID == "" {
		args = append(args, "--session-id="+g.id)
	}
	for i, attachment := range spec.Attachments {
		// gemini would split the folder's own path at commas.
		name := fmt.Sprint("attached-", i)
		h.link(name, filepath.Dir(attachment))
		args = append(args, "--include-directories="+h.path(name))
	}
	return process.Spec{
		Path: spec.Access.Path, Args: args, Stdin: strings.NewReader(geminiLiteral(message, spec.Dir)), Confine: spec.Confine.Writing(writable...),
		Env: append(geminiQuiet(), "GEMINI_CLI_HOME="+g.alias, "GEMINI_SYSTEM_MD="+system, keyless),
	}, cmp.Or(err, hideErr, h.err)
}

func geminiQuiet() []string { return []string{"GEMINI_CLI_NO_RELAUNCH=true", "NO_BROWSER=true"} }

func (g *gemini) settings(choices geminiChoices) (string, error) {
	spec := g.spec
	auth := cmp.Or(choices.Security.Auth.Type, geminiByLogin)
	if service, _, _ := geminiService(spec.Env); spec.Access.Billing != policy.BilledByKey {
		if service != "" { // The settings have changed since the session opened.
			auth = geminiByLogin
		}
	} else if auth = geminiByKey; strings.Contains(service, "Vertex") {
		auth = geminiByVertex
	}
	type server struct {
		Command   string   `json:"command"`
		Args      []string `json:"args"`
		TimeoutMS int64    `json:"timeout"`
	}
	servers, hooks := map[string]server{}, map[string][]claudeHooks{}
	if spec.MCPURL != "" {
		// Over HTTP, gemini sends loopback to the proxy unless NO_PROXY is set, and on Node 26 fails if it is.
		config, writeErr := spec.writeMCPConfig()
		program, args, err := process.BridgeCommand(config)
		if err := cmp.Or(writeErr, err); err != nil {
			return "", err
		}
		servers[mcpServer] = server{program, args, spec.Timeout.Milliseconds()}
	}
	if spec.Hooks != nil {
		command, err := g.serveHooks(g.live, g.readHook)
		if err != nil {
			return "", err
		}
		// A hook that times out lets the tool run, so the turn has to end first.
		all := []claudeHooks{{Hooks: []claudeHook{{Type: "command", Command: command, Timeout: int((spec.Timeout + time.Minute).Milliseconds())}}}}
		hooks["BeforeTool"], hooks["AfterTool"] = all, all
	}
	return fmt.Sprintf(geminiSettings, inJSON(auth), inJSON(servers), inJSON(hooks)), nil
}

func (g *gemini) readHook(stdin []byte) ([]policy.ToolEvent, error) {
	var call struct {
		Tool   string          `json:"tool_name"`
		Input  json.RawMessage `json:"tool_input"`
		Output json.RawMessage `json:"tool_response"`
	}
	if err := json.Unmarshal(stdin, &call); err != nil || strings.HasPrefix(call.Tool, geminiServed) {
		return nil, err
	}
	return toolCall{call.Tool, call.Input, call.Output}.hookEvents(g.spec.Dir), nil
}

var geminiMention = pattern.Lazy(`@[^\s,;!?()\[\]{}]+`)

// geminiLiteral keeps a prompt text: gemini would run a leading /command, and paste in the file of an @path.
func geminiLiteral(message, dir string) string {
	message = geminiMention().ReplaceAllStringFunc(message, func(mention string) string {
		path := strings.Trim(strings.TrimSuffix(mention[1:], "."), `"`)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if _, err := os.Stat(path); err == nil {
			return `\` + mention
		}
		return mention
	})
	return noCommand(message)
}
