package turn

import (
	"path/filepath"
	"strings"
	"testing"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func TestFindPrograms(t *testing.T) {
	home, bin := t.TempDir(), t.TempDir()
	env := []string{"HOME=" + home, "PATH=" + bin}
	find := func(agent policy.Agent, claudePath string) (string, string) {
		agent, access, err := Find(t.Context(), agent, map[policy.Provider]string{policy.Claude: claudePath}, env, env)
		if err != nil {
			return "", err.Error()
		}
		return string(agent.Provider) + " " + access.Path, ""
	}
	refused := func(agent policy.Agent, claudePath string, parts ...string) {
		t.Helper()
		_, err := find(agent, claudePath)
		contains(t, err, parts...)
	}
	refused(policy.Agent{Provider: "gpt"}, "", `"gpt"`, "api or custom")
	refused(policy.Agent{Provider: policy.Custom}, "", "needs a command")
	refused(policy.Agent{Auth: "key"}, "", "login or api_key")
	refused(policy.Agent{}, home+"/missing", "providers.claude.path", "missing")
	refused(policy.Agent{}, program(t, home+"/broken", "echo no version is set; exit 126"), "does not start", "no version is set", "providers.claude.path")

	// Like npm's launchers, this one needs the node beside it.
	managed := program(t, home+"/.nvm/versions/node/v22.1.0/bin/codex", "node")
	program(t, filepath.Join(filepath.Dir(managed), "node"), "")
	found, err := find(policy.Agent{Provider: policy.Codex}, "")
	equal(t, "in a version manager's folder"+err, found, "codex "+managed)

	onPath := program(t, bin+"/claude", "")
	found, _ = find(policy.Agent{}, "")
	equal(t, "the first choice", found, "claude "+onPath)

	configured := program(t, home+"/own/claude", "")
	found, _ = find(policy.Agent{}, "~/own/claude")
	equal(t, "the setting", found, "claude "+configured)
}

func TestFindSaysWhereItLooked(t *testing.T) {
	contains(t, notFound([]policy.Provider{policy.Claude, policy.Codex}, []string{"PATH=/usr/bin:/bin"}).Error(),
		"no claude or codex", "/usr/bin:/bin", "~/.nvm", "@openai/codex", "providers.claude.path")
}

func TestBilling(t *testing.T) {
	eachCLI(t, func(r *rig) {
		provider := r.spec.Agent.Provider
		environ, key, gateway := r.spec.Env, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
		if provider == policy.Codex {
			key, gateway = "OPENAI_API_KEY", "OPENAI_BASE_URL"
		}
		settle := func(auth policy.Auth, want policy.Billing, why string) {
			r.Helper()
			r.open(policy.Agent{Provider: provider, Auth: auth}, environ)
			equal(r, "billing", r.spec.Access.Billing, want)
			contains(r, r.spec.Access.Notice, key, why)
			env := cliEnv(r.spec.Env, r.spec.Access)
			equal(r, "the key is passed", process.Getenv(env, key) != "", want == policy.BilledByKey)
			equal(r, "its gateway is passed", process.Getenv(env, gateway) != "", want == policy.BilledByKey)
		}
		settle("", policy.BilledByKey, "has no login")
		settle(policy.AuthLogin, policy.BilledByLogin, "auth is login")

		// A stored login, in each CLI's own format.
		if provider == policy.Codex {
			r.shell("echo dummy-login | codex login --with-api-key")
		} else {
			write(r, filepath.Join(process.Getenv(environ, "CLAUDE_CONFIG_DIR"), ".credentials.json"),
				`{"claudeAiOauth": {"accessToken": "dummy-login", "expiresAt": 4102444800000, "scopes": ["user:inference"]}}`)
		}
		settle("", policy.BilledByLogin, "has a login")
		settle(policy.AuthAPIKey, policy.BilledByKey, "auth is api_key")
		r.run(policy.Completed, modeltest.Say("ok"))
		sent := r.lastRequest().Header.Get("Authorization") + r.lastRequest().Header.Get("X-Api-Key")
		equal(r, "the credential sent", strings.TrimPrefix(sent, "Bearer "), modeltest.Key)

		_, _, err := Find(r.Context(), r.spec.Agent, nil, append(environ, key+"="), environ)
		if err == nil || !strings.Contains(err.Error(), key+" ") {
			r.Errorf("api_key without a key: %v", err)
		}
	})
}

func TestAnUnclearLoginPassesNoKey(t *testing.T) {
	path := program(t, filepath.Join(t.TempDir(), "claude"), `[ "$1" = --version ]`)
	_, _, err := Find(t.Context(), policy.Agent{}, map[policy.Provider]string{policy.Claude: path}, []string{"ANTHROPIC_API_KEY=dummy"}, nil)
	if err == nil || !strings.Contains(err.Error(), "cannot tell whether it has a login") {
		t.Error(err)
	}
}

func TestSecretsOfAccess(t *testing.T) {
	r := scripted(t, policy.Claude, "")
	environ := []string{"PATH=" + filepath.Dir(program(t, filepath.Join(t.TempDir(), "claude"), "")),
		"HTTPS_PROXY=http://user:dummy@127.0.0.1:1", "CLAUDE_CODE_OAUTH_TOKEN=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "OPENAI_API_KEY=dummy"}
	r.open(policy.Agent{}, environ)
	equal(t, "with a login", strings.Join(r.spec.Access.Secrets, " "), "HTTPS_PROXY CLAUDE_CODE_OAUTH_TOKEN")
	equal(t, "notice", r.spec.Access.Notice, "")

	r.open(policy.Agent{}, append(environ, "CLAUDE_CODE_USE_BEDROCK=1"))
	equal(t, "with Bedrock", strings.Join(r.spec.Access.Secrets, " "), "HTTPS_PROXY CLAUDE_CODE_OAUTH_TOKEN AWS_SECRET_ACCESS_KEY")
	contains(t, r.spec.Access.Notice, "Bedrock")
}
