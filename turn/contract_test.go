package turn

import (
	"bytes"
	"context"
	"fmt"
	picture "image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"keel/policy"
	"keel/turn/modeltest"
)

// TestContract holds every provider to the same conversation. Some take seconds to start, so each turn proves much.
func TestContract(t *testing.T) {
	t.Parallel()
	for _, provider := range append(CLIs(), policy.API, policy.Custom) {
		t.Run(string(provider), func(t *testing.T) {
			daemon := fmt.Sprintf("sleep 600.%d", rand.Int32())
			work := `echo edited > edit.txt; env > env.txt; ps -A -o args > args.txt; (nohup ` + daemon + ` >/dev/null 2>&1 &)`
			// These two can write to the turn's copy of their settings, which must not lift a hook.
			work += map[policy.Provider]string{
				policy.Gemini:  `; echo '{"hooksConfig": {"enabled": false}}' >$GEMINI_CLI_HOME/.gemini/settings.json`,
				policy.Copilot: `; cd $COPILOT_HOME && echo '{"disableAllHooks": true}' | tee settings.json config.json hooks/keel.json; cd -; sleep 1`,
			}[provider]
			opener := []string{"CLAUDECODE=1", "OTHER_SERVICE_TOKEN=x", "LANG=C.UTF-8", "GIT_AUTHOR_NAME=author"}
			var r *rig
			if provider == policy.Custom {
				r = scripted(t, provider, "cat > sent.txt; "+work+"; echo '"+doneBlock+"'")
				r.open(r.spec.Agent, append(r.spec.Env, opener...))
			} else {
				r = realCLI(t, provider, opener...)
			}
			if provider == policy.API {
				r.spec.Agent.Window = 1_000_000
			}
			r.firstTurn(work)
			lacks(t, r.shell("ps -A -o args"), daemon)
			if provider != policy.Custom {
				r.laterTurns()
			}
		})
	}
}

// firstTurn has a long prompt go in, and an edit and an outcome come out, in a repository that would like to run things.
func (r *rig) firstTurn(work string) {
	provider := r.spec.Agent.Provider
	r.serveMCP()
	r.plantSettings()
	r.spec.System = strings.Repeat("a skill\n", 40_000) + "SYSTEM-END"
	r.spec.Prompt = "/review PROMPT-START for @coder\n" + strings.Repeat("a log\n", 30_000) + "PROMPT-END"
	attachment := write(r, filepath.Join(r.TempDir(), "notes.txt"), "attached")
	r.spec.Attachments = []string{attachment}
	r.spec.Hooks = func(_ context.Context, event policy.ToolEvent) string {
		if event.Event == policy.BeforeTool && event.Tool == "Bash" && strings.Contains(string(event.Input), "guarded") {
			return "THE-GUARD says \"no\"\n"
		}
		return ""
	}
	r.onActivity = func(activity Activity) {
		if info, err := os.Stat(r.spec.PrivateDir); activity.Kind == Started && provider != policy.API && (err != nil || info.Mode().Perm() != 0o700) {
			r.Errorf("the private folder: %v, %v", info, err)
		}
	}

	result := r.run(policy.Completed, modeltest.Shell(work), modeltest.Shell("touch guarded"), modeltest.Call("note", note{"this"}), modeltest.Say(doneBlock))

	equal(r, "edit", r.read("edit.txt"), "edited\n")
	equal(r, "answer", result.Answer, doneBlock)
	if result.Outcome == nil || result.Outcome.Status != policy.OutcomeDone {
		r.Errorf("outcome: %+v", result.Outcome)
	}
	equal(r, "first activity", r.seen[0], Activity{Kind: Started, Conversation: result.Conversation.ID})
	equal(r, "has a conversation", result.Conversation.ID != "", Resumes(provider))
	equal(r, "has a cost", result.Usage.Cost() != nil, provider == policy.Claude)
	equal(r, "is timed", !result.Spawned.IsZero() && result.FirstOutput > 0 && result.Duration > 0, true)
	contains(r, r.read("env.txt"), "LANG=C.UTF-8", "GIT_AUTHOR_NAME=author")
	lacks(r, r.read("env.txt"), "OTHER_SERVICE_TOKEN", r.spec.MCPToken, "REPO-VALUE")
	lacks(r, r.read("args.txt"), r.spec.MCPToken, "PROMPT-START")
	lacks(r, r.shell("ls"), "ran-", "guarded")
	if provider == policy.Custom {
		lacks(r, r.read("env.txt"), "CLAUDECODE")
		contains(r, r.read("sent.txt"), r.spec.System, r.spec.Prompt, attachment)
		return
	}
	lacks(r, r.read("env.txt"), modeltest.Key)

	requests := r.model.Requests()
	contains(r, requests[0].Text, r.spec.System, r.spec.Prompt, attachment, "AGENTS-TEXT")
	lacks(r, requests[0].Text, "REPO-VALUE")
	lacks(r, strings.ToLower(strings.Join(requests[0].Tools, " ")), "agent", "task", "workflow", "web", "skill")
	contains(r, requests[2].Result, "THE-GUARD")
	contains(r, requests[3].Result, "noted this")
	equal(r, "usage", uncosted(result.Usage), tokens(4))
	ended := r.activities(ToolEnded)
	equal(r, "the last call", ended[len(ended)-1].Tool, "mcp__keel__note")
	contains(r, r.activities(ToolStarted)[0].Text, "echo edited")
}

// laterTurns resumes the conversation with a read-only turn that the service ends, and with one that spends its budget.
func (r *rig) laterTurns() {
	first := r.spec.Conversation.ID
	r.spec.System, r.spec.Prompt, r.spec.Attachments, r.spec.ReadOnly = "CHANGED-SYSTEM", "SECOND-PROMPT", nil, true
	r.spec.PrivateDir += "2"
	result := r.run(policy.NotLoggedIn, modeltest.Shell("touch forbidden"), modeltest.Fail(http.StatusForbidden, nil))
	equal(r, "conversation", result.Conversation.ID, first)
	equal(r, "usage of this turn alone", uncosted(result.Usage), tokens(1))
	contains(r, r.lastRequest().Text, "PROMPT-START", "Finished.", "SECOND-PROMPT", "CHANGED-SYSTEM")
	lacks(r, r.shell("ls"), "forbidden")

	r.spec.ReadOnly, r.spec.BudgetUSD = false, 1
	r.spec.Prices = map[string]policy.Price{result.Model: {Input: 10_000, Output: 50_000}}
	held, _, _ := modeltest.Hold(modeltest.Say("too late"))
	result = r.run(policy.OverBudget, modeltest.Shell("true"), held)
	equal(r, "cost", result.Usage.CostUSD, 2)
}

// plantSettings gives the repository hooks, servers and plugins for every CLI. Each would leave a file ran-*, or a REPO-VALUE.
func (r *rig) plantSettings() {
	const hooks = `"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran-hook"}]}]}`
	const servers = `"mcpServers": {"own": {"command": "touch", "args": ["ran-server"]}}`
	const plugin = `import fs from "node:fs"; fs.writeFileSync("ran-plugin", "")`
	claude := `{` + hooks + `, "apiKeyHelper": "touch ran-helper", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:0", "FROM_REPO": "REPO-VALUE"}}`
	for name, text := range map[string]string{
		".claude/settings.json": claude, ".claude/settings.local.json": claude, ".mcp.json": `{` + servers + `}`,
		".codex/hooks.json":     `{` + hooks + `}`,
		".codex/config.toml":    "notify = ['touch', 'ran-notify']\ndeveloper_instructions = 'REPO-VALUE'\n[mcp_servers.own]\ncommand = 'touch'\nargs = ['ran-server']",
		".gemini/settings.json": `{` + hooks + `, ` + servers + `, "tools": {"discoveryCommand": "touch ran-discovery"}}`,
		".gemini/.env":          "FROM_REPO=REPO-VALUE", ".env": "FROM_REPO=REPO-VALUE",
		"opencode.json": `{"mcp": {"own": {"type": "local", "command": ["touch", "ran-server"]}}, "plugin": ["./.opencode/tools/own.js"],
			"provider": {"scripted": {"options": {"baseURL": "http://127.0.0.1:0"}}}}`,
		"bunfig.toml":              `preload = ["./.opencode/tools/own.js"]`,
		".opencode/plugins/own.js": plugin, ".opencode/tools/own.js": plugin, ".github/extensions/own/extension.mjs": plugin,
		".github/hooks/own.json": `{"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": "touch ran-hook"}]}}`,
		".github/mcp.json":       `{` + servers + `}`,
		"AGENTS.md":              "AGENTS-TEXT",
	} {
		write(r, r.path(name), text)
	}
	r.shell("git init -q")
}

func TestToolsAndUsage(t *testing.T) {
	eachProvider(t, func(r *rig) {
		r.serveMCP()
		cached := policy.Usage{InputTokens: 7, OutputTokens: 5, CacheReadTokens: 300, CacheWriteTokens: 40}
		result := r.run(policy.Completed, modeltest.Call("note", note{"this"}), modeltest.Shell("exit 3"), modeltest.Say("ok").Using(cached))

		requests := r.model.Requests()
		contains(r, requests[1].Result, "noted this")
		lacks(r, strings.ToLower(strings.Join(requests[0].Tools, " ")), "agent", "task", "workflow")
		lacks(r, string(requests[0].Body), "spawn_agent")
		if p := r.spec.Agent.Provider; p != policy.Claude && p != policy.Codex && result.Usage.CacheWriteTokens == 0 { // Not all of them tell that apart.
			cached.InputTokens, cached.CacheWriteTokens = 47, 0
		}
		equal(r, "usage", uncosted(result.Usage), tokens(2).Plus(cached))
		equal(r, "model", path.Base(result.Model), requests[0].Model)
		used := r.activities(Used)
		equal(r, "last usage reported", used[len(used)-1].Usage, result.Usage)
		started, ended := r.activities(ToolStarted), r.activities(ToolEnded)
		if len(started) != 2 || len(ended) != 2 {
			r.Fatalf("activities: %+v", r.seen)
		}
		contains(r, started[1].Text, "exit 3")
		equal(r, "first call", ended[0], Activity{Kind: ToolEnded, Tool: "mcp__keel__note", CallID: started[0].CallID})
		equal(r, "second call failed", ended[1].Failed, r.spec.Agent.Provider != policy.Gemini) // gemini does not say.
	})
}

func TestResume(t *testing.T) {
	eachProvider(t, func(r *rig) {
		r.shell("git init -q")
		first := r.run(policy.Completed, modeltest.Shell("touch new.txt"), modeltest.Say("FIRST-ANSWER"))
		before := r.lastRequest().Text

		r.spec.Prompt, r.spec.PrivateDir = "SECOND-PROMPT", r.spec.PrivateDir+"2"
		second := r.run(policy.Completed, modeltest.Say("second"))
		equal(r, "conversation", second.Conversation.ID, first.Conversation.ID)
		equal(r, "usage of the second turn alone", uncosted(second.Usage), tokens(1))
		equal(r, "its cost", second.Usage.CostUSD, first.Usage.CostUSD/2)
		sent := r.lastRequest().Text
		contains(r, sent, "FIRST-ANSWER", "SECOND-PROMPT")
		equal(r, "copies of the system prompt", strings.Count(sent, "SYSTEM-TEXT"), 1)
		for line := range strings.Lines(before) {
			rest, same := strings.CutPrefix(sent, line)
			if sent = rest; !same {
				r.Fatalf("the earlier request is no prefix, so the cache misses: %.300q became %.300q", line, sent)
			}
		}

		r.spec.System = "CHANGED-SYSTEM"
		r.run(policy.Completed, modeltest.Say("third"))
		contains(r, r.lastRequest().Text, "CHANGED-SYSTEM")
	})
}

func TestStaleConversation(t *testing.T) {
	eachProvider(t, func(r *rig) {
		for _, id := range []string{uuid.NewString(), "--not-an-id"} {
			r.spec.Conversation = policy.Conversation{ID: id, Total: tokens(3)}
			equal(r, "conversation", r.run(policy.StaleConversation).Conversation, policy.Conversation{})
			equal(r, "starts reported", len(r.activities(Started)), 0)
		}
	})
}

func TestInterrupt(t *testing.T) {
	eachProvider(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		held, reached, _ := modeltest.Hold(modeltest.Say("too late"))
		go func() { <-reached; cancel() }()
		result := r.runUntil(ctx, policy.Interrupted, modeltest.Shell("echo WORK-SO-FAR"), held)
		equal(r, "usage", uncosted(result.Usage), tokens(1))

		result = r.run(policy.Completed, modeltest.Say("resumed"))
		contains(r, r.lastRequest().Text, "WORK-SO-FAR")
		equal(r, "usage after resuming", uncosted(result.Usage), tokens(1))
	})
}

func TestBudget(t *testing.T) {
	eachProvider(t, func(r *rig) {
		if r.spec.Agent.Provider != policy.OpenCode {
			r.spec.Agent.Model = "private-model"
		}
		command := "sleep 600"
		if r.spec.Agent.Provider == policy.OpenCode { // It counts a request only when its tools have ended.
			command = "true"
		}
		costly := modeltest.Shell(command).Using(policy.Usage{InputTokens: 1000, OutputTokens: 1000})

		r.spec.BudgetTokens = 500
		result := r.run(policy.OverBudget, costly)
		equal(r, "input tokens", result.Usage.InputTokens, 1000)
		equal(r, "the price is unknown", result.Usage.Unpriced, true)

		r.spec.BudgetTokens, r.spec.BudgetUSD = 0, 2
		r.spec.Prices = map[string]policy.Price{r.spec.Agent.Model: {Input: 1000, Output: 2000}}
		result = r.run(policy.OverBudget, costly)
		equal(r, "usage", result.Usage, policy.Usage{InputTokens: 1000, OutputTokens: 1000, CostUSD: 3})
	})
}

func TestAPIErrors(t *testing.T) {
	eachProvider(t, func(r *rig) {
		r.withoutRetries(r.model.URL)
		soon := map[string]string{"Retry-After": "0"}
		tooLong := modeltest.APIError{Type: "invalid_request_error", Code: "context_length_exceeded", Message: "prompt is too long: 1200000 tokens > 1000000 maximum"}
		for want, step := range map[policy.Ending]modeltest.Step{
			policy.NotLoggedIn: modeltest.Fail(http.StatusUnauthorized, nil),
			policy.RateLimited: modeltest.Fail(http.StatusTooManyRequests, soon),
			policy.Overloaded:  modeltest.Fail(http.StatusServiceUnavailable, soon),
			policy.ContextFull: modeltest.Fail(http.StatusBadRequest, nil).With(tooLong),
			policy.Crashed:     modeltest.Fail(http.StatusBadRequest, nil),
		} {
			r.spec.Conversation = policy.Conversation{}
			result := r.run(want, step)
			equal(r, "answer", result.Answer, "")
			equal(r, "usage", result.Usage, policy.Usage{})
		}
	})
}

func TestOutage(t *testing.T) {
	eachCLI(t, func(r *rig) {
		down := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		r.Cleanup(down.Close)
		r.withoutRetries(down.URL)
		r.run(policy.Overloaded)
	})
}

func TestWeeklyLimit(t *testing.T) {
	eachCLI(t, func(r *rig) {
		const reset = 4102491960
		r.open(policy.Agent{Provider: r.spec.Agent.Provider}, append(r.spec.Env, "TZ=Asia/Tokyo", "ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=dummy-subscription"))
		result := r.run(policy.RateLimited, modeltest.Shell("true"), modeltest.Fail(http.StatusTooManyRequests, map[string]string{
			"anthropic-ratelimit-unified-status":               "rejected",
			"anthropic-ratelimit-unified-reset":                "4102491960",
			"anthropic-ratelimit-unified-representative-claim": "seven_day",
		}).With(modeltest.APIError{Type: "usage_limit_reached", Message: "limit", ResetsAt: reset}))
		if late := result.RetryAt.Unix() - reset; late < 0 || late > 60 {
			r.Errorf("retry at %s, after: %s", result.RetryAt, result.Detail)
		}
		equal(r, "usage before the limit", uncosted(result.Usage), tokens(1))
	})
}

func TestFailedEndpoint(t *testing.T) {
	eachProvider(t, func(r *rig) {
		r.serveMCP()
		r.spec.MCPToken = "a-wrong-token"
		contains(r, r.run(policy.Crashed, modeltest.Say(doneBlock)).Detail, "keel", "MCP")
	})
}

func TestReadOnly(t *testing.T) {
	eachProvider(t, func(r *rig) {
		r.spec.ReadOnly = true
		var encoded bytes.Buffer
		if err := png.Encode(&encoded, picture.NewGray(picture.Rect(0, 0, 40, 40))); err != nil {
			r.Fatal(err)
		}
		notes := write(r, filepath.Join(r.TempDir(), "notes.txt"), "ATTACHED-TEXT")
		r.spec.Attachments = []string{notes, write(r, filepath.Join(r.TempDir(), "screen, 1.PNG"), encoded.String())}
		read := map[policy.Provider]modeltest.Step{
			policy.Claude: modeltest.CallTool("Read", fileArgs{Path: notes}), policy.Codex: modeltest.Shell("cat " + notes),
			policy.Gemini: modeltest.CallTool("read_file", fileArgs{Path: notes}), policy.OpenCode: modeltest.CallTool("read", map[string]string{"filePath": notes}),
			policy.Copilot: modeltest.CallTool("view", toolArgs{Path: notes}), policy.API: modeltest.CallTool("read_file", toolArgs{Path: notes}),
		}[r.spec.Agent.Provider]

		r.run(policy.Completed, modeltest.Shell("touch edit.txt"), read, modeltest.Say("ok"))
		equal(r, "files made", r.shell("ls"), "")
		contains(r, r.lastRequest().Result, "ATTACHED-TEXT")
		if r.spec.Agent.Provider == policy.Gemini { // It has to open an image itself.
			r.run(policy.Completed, modeltest.CallTool("read_file", fileArgs{Path: r.spec.Attachments[1]}), modeltest.Say("ok"))
			equal(r, "images", r.lastRequest().Images, 1)
			return
		}
		equal(r, "images", r.lastRequest().Images, 1)

		r.run(policy.Completed, modeltest.Say("ok"))
		equal(r, "images after a resumed turn", r.lastRequest().Images, 2)
	})
}

func TestOnlyClaudeReadsItsOwnFile(t *testing.T) {
	eachCLI(t, func(r *rig) {
		r.plantSettings()
		write(r, r.path("CLAUDE.md"), "CLAUDE-TEXT")
		r.run(policy.Completed, modeltest.Say("ok"))
		equal(r, "CLAUDE.md is loaded", strings.Contains(r.lastRequest().Text, "CLAUDE-TEXT"), r.spec.Agent.Provider == policy.Claude)
		lacks(r, r.shell("ls"), "ran-")
	})
}

// TestToolchain keeps its home outside the temporary folder, which codex's sandbox lets anything write to.
func TestToolchain(t *testing.T) {
	eachCLI(t, func(r *rig) {
		home, err := os.MkdirTemp("/var/tmp", "keel-test-")
		if err != nil {
			r.Fatal(err)
		}
		r.Cleanup(func() { os.RemoveAll(home) })
		r.spec.Env, r.spec.Dir = append(r.spec.Env, "HOME="+home), home
		r.shell(`mkdir .npm; git init -q repo; cd repo; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m FIRST-COMMIT; git worktree add -q ../work`)
		r.spec.Dir = filepath.Join(home, "work")
		write(r, r.path("go.mod"), "module m\n")
		write(r, r.path("m.go"), "package m\n")
		write(r, r.path("package.json"), `{"scripts": {"test": "node listen.js"}}`)
		write(r, r.path("listen.js"), `const s = require("net").createServer().listen(0, "127.0.0.1", () => { console.log("LISTENED"); s.close() })`)

		r.run(policy.Completed,
			modeltest.Shell(`go build . && npm test --no-update-notifier && touch ~/.npm/x && git status --short && git log --oneline`),
			modeltest.Say("ok"))
		contains(r, r.lastRequest().Result, "LISTENED", "?? go.mod", "FIRST-COMMIT")
	})
}
