package turn

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"

	"keel/policy"
	"keel/turn/process"
)

//go:embed opencode.mjs
var opencodePlugin string

// opencodeServed is its prefix for keel's tools.
const opencodeServed = mcpServer + "_"

// opencode drives `opencode run`.
type opencode struct {
	*record
	events[opencodeEvent]
	// live ends with the turn.
	live context.Context
	// ready says that keel's plugin has spoken, and answered that the latest request called no tool.
	ready, answered bool
	// failure is the latest error that no answer has followed.
	failure ending
}

func newOpencode(ctx context.Context, r *record) *opencode {
	o := &opencode{record: r, live: ctx}
	o.events = events[opencodeEvent]{handle: o.read, skipped: r.notice}
	return o
}

// opencodeAccount is the part of the user's settings that holds in keel's turns: which model answers, and on whose account.
type opencodeAccount struct {
	// Model is MAKER/MODEL.
	Model  string                     `json:"model"`
	Makers map[string]json.RawMessage `json:"provider"`

	maker string
	// loginFile holds login, whose kind is "oauth", "api" or none.
	loginFile, login string
	anyLogin         bool
}

func readOpencodeAccount(agent policy.Agent, env []string) (account opencodeAccount, err error) {
	data := filepath.Join(inHome(env, "XDG_DATA_HOME", ".local/share"), "opencode")
	var logins map[string]struct{ Type string }
	err = errors.Join(readSettings(&logins, data, "auth.json"),
		readSettings(&account, filepath.Join(inHome(env, "XDG_CONFIG_HOME", ".config"), "opencode"), "config.json", "opencode.json", "opencode.jsonc"))
	account.Model = cmp.Or(agent.Model, account.Model)
	account.maker, _, _ = strings.Cut(account.Model, "/")
	account.loginFile, account.login, account.anyLogin = filepath.Join(data, "auth.json"), logins[account.maker].Type, len(logins) > 0
	return account, err
}

// opencodeModel settles the model. Left to itself, opencode might pick a free service that the user never chose.
func opencodeModel(agent policy.Agent, env []string) (string, error) {
	account, err := readOpencodeAccount(agent, env)
	if err == nil && !strings.Contains(account.Model, "/") {
		err = errors.New("opencode needs a model, as PROVIDER/MODEL: set the agent's to a line of `opencode models`, or set one in opencode.json")
	}
	return account.Model, err
}

// keys names the variables that opencode would read for the model's maker.
func (a opencodeAccount) keys() []string {
	if a.maker == "google" {
		return []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"}
	}
	return []string{strings.ToUpper(strings.ReplaceAll(cmp.Or(a.maker, "opencode"), "-", "_")) + "_API_KEY"}
}

// service tells of a maker whose address or key the user's settings give.
func (a opencodeAccount) service() (name string, secrets []string) {
	var maker struct {
		Env     []string
		Options struct{ BaseURL, APIKey string }
	}
	if _ = json.Unmarshal(a.Makers[a.maker], &maker); maker.Options.BaseURL+maker.Options.APIKey == "" && maker.Env == nil {
		return "", nil
	}
	for _, match := range regexp.MustCompile(`\{env:(\w+)\}`).FindAllSubmatch(a.Makers[a.maker], -1) {
		maker.Env = append(maker.Env, string(match[1]))
	}
	return fmt.Sprintf("the provider %q of its opencode.json", a.maker), maker.Env
}

// opencodeSettings takes the model, its maker, the system prompt's file, the servers, the plugin and the tools, each as JSON.
const opencodeSettings = `{
	"$schema": "https://opencode.ai/config.json", "model": %s, "provider": %s, "instructions": [%s], "mcp": %s, "plugin": [[%s, %s]],
	"agent": {"keel": {"mode": "primary", "permission": {"*": "deny", "%s": "allow", "external_directory": %s}}},
	"autoupdate": false, "share": "disabled", "snapshot": false, "formatter": false, "lsp": false
}`

func (o *opencode) command() (process.Spec, error) {
	spec := o.spec
	message, images, err := spec.message()
	if err != nil {
		return process.Spec{}, err
	}
	account, err := readOpencodeAccount(spec.Agent, spec.Env)
	if err != nil {
		return process.Spec{}, err
	}
	o.result.Model = account.Model

	h := spec.newHome("opencode")
	state := h.conversations(spec)
	writable := []string{state, h.folder("data"), h.folder("cache"), h.folder("state")}
	// A login would take the bill from the key. Only one that renews itself has to be written.
	if len(present(spec.Env, account.keys())) == 0 && h.link("data/opencode/auth.json", account.loginFile) && account.login == "oauth" {
		writable = append(writable, account.loginFile)
	}
	for _, name := range []string{"models.json", "bin/rg", "packages"} {
		h.link("cache/opencode/"+name, filepath.Join(inHome(spec.Env, "XDG_CACHE_HOME", ".cache"), "opencode", name))
	}
	env := append(opencodeQuiet(), "OPENCODE_DB="+filepath.Join(state, "opencode.db"), "OPENCODE_TEST_HOME="+h.dir,
		"OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS=600000")
	// The agent's shell gets the user's folders back, and no key.
	shell := map[string]string{}
	for _, name := range []string{"config", "data", "cache", "state"} {
		variable := "XDG_" + strings.ToUpper(name) + "_HOME"
		usual := map[string]string{"config": ".config", "data": ".local/share", "cache": ".cache", "state": ".local/state"}[name]
		env, shell[variable] = append(env, variable+"="+h.folder(name)), inHome(spec.Env, variable, usual)
	}
	_, secrets := account.service()
	for _, name := range present(spec.Env, append(secrets, account.keys()...)) {
		shell[name] = ""
	}
	// The file's path heads each request, so it must change only with the text, for the provider's cache.
	instructions := paragraphs(spec.System, conventionsOf(spec.Dir))
	system := filepath.Join(spec.StateDir, "system-"+digest(instructions)+".md")
	if _, err := os.Stat(system); err != nil {
		h.err = cmp.Or(h.err, renameio.WriteFile(system, []byte(instructions), 0o600, renameio.WithTempDir(spec.StateDir)))
	}
	if err := o.configure(h, account, system, shell); err != nil {
		return process.Spec{}, err
	}

	args := []string{"run", "--format=json", "--agent=keel", "--title=keel", "--dir=" + spec.Dir}
	args = withOption(withOption(args, "--variant", spec.Agent.Effort), "--session", spec.Conversation.ID)
	for _, image := range images {
		args = append(args, "--file="+image.path)
	}
	return process.Spec{Path: spec.Access.Path, Args: args, Env: env, Stdin: strings.NewReader(message), Confine: spec.Confine.Writing(writable...).Reading(system)}, h.err
}

func opencodeQuiet() (env []string) {
	for what := range strings.FieldsSeq("AUTOUPDATE MODELS_FETCH PROJECT_CONFIG CLAUDE_CODE EXTERNAL_SKILLS LSP_DOWNLOAD SHARE") {
		env = append(env, "OPENCODE_DISABLE_"+what+"=1")
	}
	return env
}

func (o *opencode) configure(h *home, account opencodeAccount, system string, shell map[string]string) (err error) {
	spec := o.spec
	type server struct {
		Type      string            `json:"type"`
		URL       string            `json:"url"`
		Headers   map[string]string `json:"headers"`
		OAuth     bool              `json:"oauth"`
		TimeoutMS int64             `json:"timeout"`
	}
	servers, makers := map[string]server{}, map[string]json.RawMessage{}
	if spec.MCPURL != "" {
		servers[mcpServer] = server{"remote", spec.MCPURL, spec.mcpHeaders(), false, spec.Timeout.Milliseconds()}
	}
	if maker := account.Makers[account.maker]; maker != nil {
		makers[account.maker] = maker
	}
	options := struct {
		Hook  string            `json:"hook"`
		Shell map[string]string `json:"shell"`
	}{Shell: shell}
	if spec.Hooks != nil {
		options.Hook, err = o.serveHooks(o.live, o.readHook)
	}
	tools := []string{"read", "glob", "grep", opencodeServed + "*"}
	if !spec.ReadOnly {
		tools = append(tools, "edit", "bash")
	}
	// It also asks this of a path that a command names, such as the temporary folder.
	outside := map[string]string{"*": "deny"}
	if spec.Confine != nil || spec.ReadOnly {
		outside["*"] = "allow"
	}
	for _, attachment := range spec.Attachments {
		outside[filepath.Dir(attachment)+"/*"] = "allow"
	}

	plugin := url.URL{Scheme: "file", Path: h.write("keel.mjs", opencodePlugin)}
	h.write("config/opencode/opencode.json", fmt.Sprintf(opencodeSettings, inJSON(account.Model), inJSON(makers), inJSON(system), inJSON(servers),
		inJSON(plugin.String()), inJSON(options), strings.Join(tools, `": "allow", "`), inJSON(outside)))
	// Without these it would install its plugin library from npm, in every turn.
	h.folder("config/opencode/node_modules")
	h.write("config/opencode/.gitignore", "")
	h.write("config/opencode/package-lock.json", `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`)
	return err
}

func (o *opencode) readHook(stdin []byte) ([]policy.ToolEvent, error) {
	var call struct {
		Tool          string
		Input, Output json.RawMessage
	}
	if err := json.Unmarshal(stdin, &call); err != nil || strings.HasPrefix(call.Tool, opencodeServed) {
		return nil, err
	}
	return toolCall{call.Tool, call.Input, call.Output}.hookEvents(o.spec.Dir), nil
}
