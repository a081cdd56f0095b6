package turn

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// A cli is what keel knows of an agent's program before any turn runs.
type cli struct {
	npm, login string
	// keys are the variables that would take the bill away from the login, and gateway says where they are sent.
	keys    []string
	gateway []string
	// companions are secrets that do not change who pays.
	companions []string
	// status are the arguments that make it print loggedOut, or else end well.
	status    []string
	loggedOut *regexp.Regexp
	// loggedIn reads the same from the files of a CLI that cannot be asked.
	loggedIn func(env []string) bool
	// service returns the service that the user has set the CLI up for in place of its maker's, and its secrets.
	service func(env []string) (name string, secrets []string, err error)
}

// clis describes each CLI. Of the agent, only the model matters, and only to opencode.
func clis(agent policy.Agent) map[policy.Provider]cli {
	maker, _, _ := strings.Cut(agent.Model, "/")
	return map[policy.Provider]cli{
		policy.Claude: {
			npm: "@anthropic-ai/claude-code", login: "claude auth login",
			keys: []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}, gateway: []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"},
			companions: []string{"CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"},
			status:     []string{"auth", "status"}, loggedOut: regexp.MustCompile(`"loggedIn":\s*false`),
			service: claudeService,
		},
		policy.Codex: {
			npm: "@openai/codex", login: "codex login",
			keys: []string{codexKey, "OPENAI_API_KEY"}, gateway: []string{"OPENAI_BASE_URL"},
			status: []string{"login", "status"}, loggedOut: regexp.MustCompile(`Not logged in`),
			service: codexService,
		},
		policy.Gemini: {
			npm: "@google/gemini-cli", login: "gemini",
			keys: []string{"GEMINI_API_KEY"}, gateway: []string{"GOOGLE_GEMINI_BASE_URL"},
			loggedIn: geminiLoggedIn, service: geminiService,
		},
		policy.Copilot: {
			npm: "@github/copilot", login: "copilot login",
			// GH_TOKEN and GITHUB_TOKEN would do for it too, but they are seldom meant for it, and can push.
			keys: []string{"COPILOT_GITHUB_TOKEN"}, loggedIn: copilotLoggedIn, service: copilotService,
		},
		policy.OpenCode: {
			npm: "opencode-ai", login: "opencode auth login", keys: opencodeAccount{maker: maker}.keys(),
			loggedIn: func(env []string) bool {
				account, _ := readOpencodeAccount(agent, env)
				return account.login != "" || account.maker == "" && account.anyLogin
			},
			service: func(env []string) (string, []string, error) {
				account, err := readOpencodeAccount(agent, env)
				name, secrets := account.service()
				return name, secrets, err
			},
		},
	}
}

func (c cli) hasLogin(ctx context.Context, path string, env []string) (bool, error) {
	if c.loggedIn != nil {
		return c.loggedIn(env), nil
	}
	said, err := probe(ctx, path, env, c.status...)
	if c.loggedOut.MatchString(said) {
		return false, nil
	}
	return true, err
}

// Secrets names the variables of environ that [Find] might choose for any provider.
func Secrets(environ, env []string) []string {
	names := append(process.Withheld(environ), chat.Keys()...)
	for _, program := range clis(policy.Agent{}) {
		_, ofService, _ := program.service(env) // Find reports settings that cannot be read.
		names = slices.Concat(names, program.keys, program.companions, ofService)
	}
	return present(environ, names)
}

// hideKeys keeps the CLI's keys from its commands, through a variable that names a file for its shell to read first.
// They still get the other secrets, such as a proxy's URL.
func (s Spec) hideKeys(variable string, keys ...string) (entry string, err error) {
	shared := process.Withheld(s.Env)
	keys = slices.DeleteFunc(slices.Concat(keys, s.Access.Secrets), func(name string) bool { return slices.Contains(shared, name) })
	file, err := s.writePrivate("shell.sh", []byte("unset "+strings.Join(append(keys, variable), " ")+"\n"))
	return variable + "=" + file, err
}

// settleBilling passes an API key only where the user chose that or the CLI has no login.
func settleBilling(ctx context.Context, agent policy.Agent, path string, environ, env []string) (policy.Access, error) {
	name, program := agent.Provider, clis(agent)[agent.Provider]
	access := policy.Access{Path: path, Billing: policy.BilledByLogin}
	access.Secrets = present(environ, append(process.Withheld(environ), program.companions...))
	env = slices.Concat(env, valuesOf(environ, access.Secrets))
	if _, err := probe(ctx, path, env, "--version"); err != nil {
		return access, fmt.Errorf("%s does not start: %w; repair it, or set providers.%s.path", path, err, name)
	}
	service, secrets, err := program.service(env)
	if err != nil {
		return access, err
	}
	if service != "" {
		access.Billing, access.Secrets = policy.BilledByKey, present(environ, append(access.Secrets, secrets...))
		access.Notice = fmt.Sprintf("%s is set up for %s, which bills these turns.", name, service)
		return access, nil
	}

	keys := present(environ, program.keys)
	named := strings.Join(keys, " and ")
	useKey, why := agent.Auth == policy.AuthAPIKey, "the agent's auth is "+string(agent.Auth)
	switch {
	case len(keys) == 0 && useKey:
		return access, fmt.Errorf("%s, but %s is not set: set it where keel starts, or change auth to login", why, strings.Join(program.keys, " or "))
	case len(keys) == 0:
		return access, nil
	case agent.Auth == "":
		loggedIn, err := program.hasLogin(ctx, path, env)
		useKey, why = !loggedIn, fmt.Sprintf("%s has a login", name)
		if useKey {
			why = fmt.Sprintf("%s has no login", name)
		} else if err != nil {
			return access, fmt.Errorf("%s is set, and %s cannot tell whether it has a login: %w; set the agent's auth to login or api_key", named, name, err)
		}
	}
	if useKey {
		access.Billing, access.Secrets = policy.BilledByKey, append(access.Secrets, keys...)
		access.Notice = fmt.Sprintf("These turns are billed to %s, because %s.", named, why)
		return access, nil
	}
	// The gateway was meant for the key, and must not be sent the login's token.
	access.Omit = present(environ, program.gateway)
	access.Notice = fmt.Sprintf("keel left out %s, because %s. To bill the key, set the agent's auth to api_key.",
		strings.Join(append(keys, access.Omit...), " and "), why)
	return access, nil
}

func claudeService(env []string) (name string, secrets []string, err error) {
	switchedOn := func(variable string) bool {
		return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(process.Getenv(env, variable)))
	}
	switch {
	case switchedOn("CLAUDE_CODE_USE_BEDROCK"):
		return "Amazon Bedrock", strings.Fields(`AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK
			AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE
			AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE`), nil
	case switchedOn("CLAUDE_CODE_USE_VERTEX"):
		return "Google Vertex AI", []string{"GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"}, nil
	case switchedOn("CLAUDE_CODE_USE_FOUNDRY"):
		return "Microsoft Foundry", []string{"ANTHROPIC_FOUNDRY_API_KEY", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"}, nil
	}
	return "", nil, nil
}

func codexService(env []string) (name string, secrets []string, err error) {
	settings, err := readCodexSettings(env)
	if err != nil || !settings.hasOwnProvider() {
		return "", nil, err
	}
	return fmt.Sprintf("the model provider %q of its config.toml", settings.Provider), settings.keyNames(), nil
}

// present returns those of names that are set in environ, each once.
func present(environ, names []string) []string {
	var set []string
	for _, name := range names {
		if process.Getenv(environ, name) != "" && !slices.Contains(set, name) {
			set = append(set, name)
		}
	}
	return set
}

// valuesOf returns environ's entries for those of names that are set.
func valuesOf(environ, names []string) (entries []string) {
	for _, name := range present(environ, names) {
		entries = append(entries, name+"="+process.Getenv(environ, name))
	}
	return entries
}
