package turn

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/policy"
	"keel/turn/process"
)

// probeLimit keeps Find within the time that a tool call has.
const probeLimit = 20 * time.Second

// Find settles, before work begins, which program runs an agent's turns and who
// pays for them. An agent with no provider gets custom if it has a command, and
// otherwise the first CLI that is found.
//
// configured holds the settings providers.NAME.path. environ is the opener's
// whole environment, and env the part of it that [process.Environment] keeps.
func Find(ctx context.Context, agent policy.Agent, configured map[policy.Provider]string, environ, env []string) (policy.Agent, policy.Access, error) {
	if agent.Provider == "" && agent.Command != "" {
		agent.Provider = policy.Custom
	}
	if agent.Auth != "" && agent.Auth != policy.AuthLogin && agent.Auth != policy.AuthAPIKey {
		return agent, policy.Access{}, fmt.Errorf("unknown auth %q: use login or api_key, or leave it out", agent.Auth)
	}
	wanted := CLIs()
	switch agent.Provider {
	case "":
	case policy.Claude, policy.Codex, policy.Gemini, policy.Copilot, policy.OpenCode:
		wanted = []policy.Provider{agent.Provider}
	case policy.API:
		access, err := findAPI(agent, environ)
		return agent, access, err
	case policy.Custom:
		if strings.TrimSpace(agent.Command) == "" {
			return agent, policy.Access{}, errNoCommand
		}
		secrets := present(environ, append(process.Withheld(environ), agent.Env...))
		return agent, policy.Access{Billing: policy.BilledElsewhere, Secrets: secrets}, nil
	default:
		return agent, policy.Access{}, unknownProvider(agent.Provider)
	}

	for _, provider := range wanted {
		path, err := locate(provider, configured[provider], env)
		if err != nil {
			return agent, policy.Access{}, err
		}
		if path != "" {
			if agent.Provider = provider; provider == policy.OpenCode {
				if agent.Model, err = opencodeModel(agent, env); err != nil {
					return agent, policy.Access{}, err
				}
			}
			access, err := settleBilling(ctx, agent, path, environ, env)
			return agent, access, err
		}
	}
	return agent, policy.Access{}, notFound(wanted, env)
}

func notFound(wanted []policy.Provider, env []string) error {
	var names, packages []string
	for _, provider := range wanted {
		names = append(names, string(provider))
		packages = append(packages, "`npm install -g "+clis(policy.Agent{})[provider].npm+"`")
	}
	return fmt.Errorf("found no %s: run %s, or set providers.%s.path to the program. The providers api, custom and manual need no CLI. It looked on PATH (%s) and in %s",
		strings.Join(names, " or "), strings.Join(packages, " or "), names[0], process.Getenv(env, "PATH"), strings.Join(installFolders(), ", "))
}

func unknownProvider(provider policy.Provider) error {
	return fmt.Errorf("unknown provider %q: use claude, codex, gemini, opencode, copilot, api or custom", provider)
}

func installFolders() []string {
	return strings.Fields(`~/.local/bin ~/.claude/local ~/.opencode/bin ~/.npm-global/bin ~/.bun/bin ~/.volta/bin ~/.yarn/bin
		~/.local/share/pnpm ~/Library/pnpm ~/.nvm/versions/node/*/bin ~/.config/nvm/versions/node/*/bin
		~/.local/share/fnm/aliases/default/bin ~/.local/share/mise/shims ~/.asdf/shims ~/.nodenv/shims ~/.nix-profile/bin
		/opt/homebrew/bin /home/linuxbrew/.linuxbrew/bin /usr/local/bin`)
}

// locate returns the path of a provider's CLI, or "" if there is none.
func locate(provider policy.Provider, configured string, env []string) (string, error) {
	home := process.Getenv(env, "HOME")
	if configured != "" {
		if rest, inHome := strings.CutPrefix(configured, "~/"); inHome {
			configured = filepath.Join(home, rest)
		}
		path, err := process.LookPath(configured, env)
		if err == nil {
			_, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("providers.%s.path names no program: %w; set it to what `which %s` prints", provider, err, provider)
		}
		return filepath.Abs(path)
	}
	dirs := filepath.SplitList(process.Getenv(env, "PATH"))
	for _, dir := range installFolders() {
		pattern, inHome := strings.CutPrefix(dir, "~/")
		if !inHome {
			dirs = append(dirs, dir)
			continue
		}
		matches, _ := fs.Glob(os.DirFS(home), pattern)
		for _, match := range slices.Backward(matches) { // The latest version of node first.
			dirs = append(dirs, filepath.Join(home, match))
		}
	}
	path, _ := process.LookPath(string(provider), []string{"PATH=" + strings.Join(dirs, ":")})
	return path, nil
}

// probe asks a CLI something, away from any repository's settings, and returns all that it prints.
func probe(ctx context.Context, path string, env []string, args ...string) (string, error) {
	output := tail{limit: maxDetail}
	_, err := process.Output(ctx, process.Spec{
		Path: path, Args: args, Dir: "/", Timeout: probeLimit, Stdout: &output, Stderr: &output,
		Env: slices.Concat(cliEnv(env, policy.Access{Path: path}), claudeQuiet(), geminiQuiet(), opencodeQuiet(), copilotQuiet()),
	})
	if err != nil {
		err = fmt.Errorf("%w%s", err, output.String())
	}
	return output.String(), err
}
