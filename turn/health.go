package turn

import (
	"context"
	"fmt"

	"keel/policy"
)

// CLIs lists the providers that are programs to install, in the order in which keel looks for one.
func CLIs() []policy.Provider {
	return []policy.Provider{policy.Claude, policy.Codex, policy.Gemini, policy.Copilot, policy.OpenCode}
}

// Health is the state of one CLI.
type Health struct {
	// Path is empty if it is not installed, and Version if it does not start.
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"`
	// Login is "yes", "no" or "unknown". A key that turns would be billed to counts as one.
	Login string `json:"login"`
	// Fix is what the user should do, if anything.
	Fix string `json:"fix,omitempty"`
}

// Examine asks a CLI for its version and its login. It calls no model. The arguments are those of [Find].
func Examine(ctx context.Context, provider policy.Provider, configured string, environ, env []string) Health {
	agent, health := policy.Agent{Provider: provider}, Health{Login: "unknown"}
	program := clis(agent)[provider]
	var err error
	if health.Path, err = locate(provider, configured, env); err != nil {
		health.Fix = err.Error()
		return health
	} else if health.Path == "" {
		health.Fix = "npm install -g " + program.npm
		return health
	}
	version, err := probe(ctx, health.Path, env, "--version")
	if err != nil {
		health.Fix = fmt.Sprintf("repair it, or set providers.%s.path: %v", provider, err)
		return health
	}
	health.Version = policy.Headline(version, 80)
	service, _, err := program.service(env)
	loggedIn := service != "" || len(present(environ, program.keys)) > 0
	if err == nil && !loggedIn {
		loggedIn, err = program.hasLogin(ctx, health.Path, append(valuesOf(environ, program.companions), env...))
	}
	switch {
	case err != nil:
		health.Fix = err.Error()
	case loggedIn:
		health.Login = "yes"
	default:
		health.Login, health.Fix = "no", program.login
	}
	return health
}
