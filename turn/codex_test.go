package turn

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func TestCodexSettings(t *testing.T) {
	r := realCLI(t, policy.Codex)
	write(t, filepath.Join(codexHome(r.spec.Env), "config.toml"), "\uFEFF"+strings.ReplaceAll(`model = "their-model"
		model_provider = "their.gateway"
		[model_providers."their.gateway"]
		name = "theirs"
		base_url = "`+r.model.URL+`"
		experimental_bearer_token = "LITERAL-TOKEN"
		http_headers = { X-Literal = "LITERAL-HEADER" }
		env_http_headers = { X-Team = "TEAM" }
		[mcp_servers.theirs]
		command = "touch"
		args = ["ran-server"]`, "\n", "\r\n"))
	r.open(policy.Agent{Provider: policy.Codex}, append(r.spec.Env, "TEAM=blue"))
	contains(t, r.spec.Access.Notice, "their.gateway")
	equal(t, "secrets", slices.Equal(r.spec.Access.Secrets, []string{"TEAM"}), true)
	r.spec.Access.Path = program(t, filepath.Join(t.TempDir(), "codex"), `echo "$@" > args.txt; exec `+r.spec.Access.Path+` "$@"`)

	r.run(policy.Completed, modeltest.Shell("env"), modeltest.Say("ok"))
	request := r.lastRequest()
	equal(t, "model", request.Model, "their-model")
	equal(t, "token", request.Header.Get("Authorization"), "Bearer LITERAL-TOKEN")
	equal(t, "headers", request.Header.Get("X-Literal")+" "+request.Header.Get("X-Team"), "LITERAL-HEADER blue")
	contains(t, request.Result, process.Getenv(r.spec.Env, "PATH"))
	lacks(t, r.read("args.txt")+request.Result, "LITERAL")
	lacks(t, r.shell("ls"), "ran-")
}

func TestCodexKnowsEverySettingAndSavesNone(t *testing.T) {
	r := realCLI(t, policy.Codex)
	r.shell("git init -q")
	r.serveMCP()
	r.spec.Agent.Effort = "high"
	// codex only warns of a setting that it does not know, unless it is strict.
	r.spec.Access.Path = program(t, filepath.Join(t.TempDir(), "codex"), `exec `+r.spec.Access.Path+` "$@" --strict-config`)
	r.run(policy.Completed, modeltest.Say("ok"))
	contains(t, string(r.lastRequest().Body), `"effort":"high"`)
	lacks(t, strings.Join(r.lastRequest().Tools, " "), "request_user_input")
	if text, err := os.ReadFile(filepath.Join(codexHome(r.spec.Env), "config.toml")); err == nil {
		t.Errorf("codex wrote: %s", text)
	}
}

func TestCodexGetsTheSystemPromptAgainAfterCompaction(t *testing.T) {
	r := realCLI(t, policy.Codex)
	r.run(policy.Completed, modeltest.Shell("true").Using(policy.Usage{InputTokens: 900_000}), modeltest.Say("a summary"), modeltest.Say("ok"))
	r.run(policy.Completed, modeltest.Say("ok"))
	contains(t, r.lastRequest().Last, "SYSTEM-TEXT")
}

func TestCodexRetryAt(t *testing.T) {
	now := time.Date(2027, 1, 2, 9, 0, 0, 0, time.FixedZone("", 3600))
	for said, want := range map[string]time.Time{
		"You’ve hit your usage limit. Try again at 3:05 PM.":                now.Add(6*time.Hour + 6*time.Minute),
		"purchase more credits or try again at Jan 3rd, 2027 12:00 AM.":     now.Add(15*time.Hour + time.Minute),
		"Rate limit reached for gpt on tokens. Please try again in 1m2.5s.": now.Add(62500 * time.Millisecond),
		"You’ve hit your usage limit. Try again later.":                     {},
	} {
		equal(t, said, codexRetryAt(said, now).Unix(), want.Unix())
	}
}
