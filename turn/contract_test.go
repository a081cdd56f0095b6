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
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"keel/policy"
	"keel/turn/modeltest"
)

// TestContract holds every provider to the same turn: a long prompt in, an edit, an outcome out.
func TestContract(t *testing.T) {
	t.Parallel()
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex, policy.Custom} {
		t.Run(string(provider), func(t *testing.T) {
			daemon := fmt.Sprintf("sleep 600.%d", rand.Int32())
			work := `echo edited > edit.txt; env > env.txt; (nohup ` + daemon + ` >/dev/null 2>&1 &)`
			var r *rig
			if provider == policy.Custom {
				r = scripted(t, provider, "cat > sent.txt; "+work+"; echo '"+doneBlock+"'")
			} else {
				r = realCLI(t, provider)
			}
			r.open(r.spec.Agent, append(r.spec.Env, "CLAUDECODE=1", "OTHER_SERVICE_TOKEN=x", "LANG=C.UTF-8"))
			r.serveMCP()
			r.spec.System = strings.Repeat("a skill\n", 40_000) + "SYSTEM-END"
			r.spec.Prompt = "/review PROMPT-START\n" + strings.Repeat("a log\n", 30_000) + "PROMPT-END"
			attachment := write(t, filepath.Join(t.TempDir(), "notes.txt"), "attached")
			r.spec.Attachments = []string{attachment}
			r.onActivity = func(activity Activity) {
				if info, err := os.Stat(r.spec.PrivateDir); activity.Kind == Started && (err != nil || info.Mode().Perm() != 0o700) {
					t.Errorf("the private folder: %v, %v", info, err)
				}
			}

			result := r.run(policy.Completed, modeltest.Shell(work), modeltest.Say(doneBlock))

			equal(t, "edit", r.read("edit.txt"), "edited\n")
			lacks(t, r.shell("ps -A -o args"), daemon)
			equal(t, "answer", result.Answer, doneBlock)
			if result.Outcome == nil || result.Outcome.Status != policy.OutcomeDone {
				t.Errorf("outcome: %+v", result.Outcome)
			}
			equal(t, "first activity", r.seen[0], Activity{Kind: Started, Conversation: result.Conversation.ID})
			equal(t, "has a conversation", result.Conversation.ID != "", Resumes(provider))
			equal(t, "has a cost", result.Usage.Cost() != nil, provider == policy.Claude)
			equal(t, "is timed", !result.Spawned.IsZero() && result.FirstOutput > 0 && result.Duration > 0, true)
			contains(t, r.read("env.txt"), "LANG=C.UTF-8")
			lacks(t, r.read("env.txt"), "OTHER_SERVICE_TOKEN", r.spec.MCPToken)
			var sent string
			if provider == policy.Custom {
				sent = r.read("sent.txt")
				lacks(t, r.read("env.txt"), "CLAUDECODE")
			} else {
				sent = r.model.Requests()[0].Text
			}
			contains(t, sent, r.spec.System, r.spec.Prompt, attachment)
		})
	}
}

func TestToolsAndUsage(t *testing.T) {
	eachCLI(t, func(r *rig) {
		r.serveMCP()
		cached := policy.Usage{InputTokens: 7, OutputTokens: 5, CacheReadTokens: 300, CacheWriteTokens: 40}
		result := r.run(policy.Completed, modeltest.Call("note", note{"this"}), modeltest.Shell("exit 3"), modeltest.Say("ok").Using(cached))

		requests := r.model.Requests()
		contains(r, requests[1].Result, "noted this")
		contains(r, strings.Join(requests[0].Tools, " "), "mcp__keel__note")
		lacks(r, strings.ToLower(strings.Join(requests[0].Tools, " ")), "agent", "task", "workflow")
		lacks(r, string(requests[0].Body), "spawn_agent")
		equal(r, "usage", uncosted(result.Usage), tokens(2).Plus(cached))
		equal(r, "model", result.Model, requests[0].Model)
		used := r.activities(Used)
		equal(r, "last usage reported", used[len(used)-1].Usage, result.Usage)
		started, ended := r.activities(ToolStarted), r.activities(ToolEnded)
		if len(started) != 2 || len(ended) != 2 {
			r.Fatalf("activities: %+v", r.seen)
		}
		contains(r, started[1].Text, "exit 3")
		equal(r, "first call", ended[0], Activity{Kind: ToolEnded, Tool: "mcp__keel__note", CallID: started[0].CallID})
		equal(r, "second call failed", ended[1].Failed, true)
	})
}

func TestResume(t *testing.T) {
	eachCLI(t, func(r *rig) {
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
		equal(r, "the earlier request is a prefix, for the cache", strings.HasPrefix(sent, before), true)

		r.spec.System = "CHANGED-SYSTEM"
		r.run(policy.Completed, modeltest.Say("third"))
		contains(r, r.lastRequest().Text, "CHANGED-SYSTEM")
	})
}

func TestStaleConversation(t *testing.T) {
	eachCLI(t, func(r *rig) {
		for _, id := range []string{uuid.NewString(), "--not-an-id"} {
			r.spec.Conversation = policy.Conversation{ID: id, Total: tokens(3)}
			equal(r, "conversation", r.run(policy.StaleConversation).Conversation, policy.Conversation{})
			equal(r, "starts reported", len(r.activities(Started)), 0)
		}
	})
}

func TestInterrupt(t *testing.T) {
	eachCLI(t, func(r *rig) {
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
	eachCLI(t, func(r *rig) {
		r.spec.Agent.Model = "private-model"
		costly := modeltest.Shell("sleep 600").Using(policy.Usage{InputTokens: 1000, OutputTokens: 1000})

		r.spec.BudgetTokens = 500
		result := r.run(policy.OverBudget, costly)
		equal(r, "input tokens", result.Usage.InputTokens, 1000)
		equal(r, "the price is unknown", result.Usage.Unpriced, true)

		r.spec.BudgetTokens, r.spec.BudgetUSD = 0, 2
		r.spec.Prices = map[string]policy.Price{"private-model": {Input: 1000, Output: 2000}}
		result = r.run(policy.OverBudget, costly)
		equal(r, "usage", result.Usage, policy.Usage{InputTokens: 1000, OutputTokens: 1000, CostUSD: 3})
	})
}

func TestAPIErrors(t *testing.T) {
	eachCLI(t, func(r *rig) {
		r.withoutRetries(r.model.URL)
		tooLong := modeltest.APIError{Type: "invalid_request_error", Code: "context_length_exceeded", Message: "prompt is too long: 1200000 tokens > 1000000 maximum"}
		for want, step := range map[policy.Ending]modeltest.Step{
			policy.NotLoggedIn: modeltest.Fail(http.StatusUnauthorized, nil),
			policy.RateLimited: modeltest.Fail(http.StatusTooManyRequests, nil),
			policy.Overloaded:  modeltest.Fail(http.StatusServiceUnavailable, nil),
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
	eachCLI(t, func(r *rig) {
		r.serveMCP()
		r.spec.MCPToken = "a-wrong-token"
		contains(r, r.run(policy.Crashed, modeltest.Say(doneBlock)).Detail, "keel", "MCP")
	})
}

func TestReadOnly(t *testing.T) {
	eachCLI(t, func(r *rig) {
		r.spec.ReadOnly = true
		var encoded bytes.Buffer
		if err := png.Encode(&encoded, picture.NewGray(picture.Rect(0, 0, 40, 40))); err != nil {
			r.Fatal(err)
		}
		notes := write(r, filepath.Join(r.TempDir(), "notes.txt"), "ATTACHED-TEXT")
		r.spec.Attachments = []string{notes, write(r, filepath.Join(r.TempDir(), "screen, 1.PNG"), encoded.String())}
		read := modeltest.Shell("cat " + notes)
		if r.spec.Agent.Provider == policy.Claude {
			read = modeltest.CallTool("Read", fileArgs{Path: notes})
		}

		r.run(policy.Completed, modeltest.Shell("touch edit.txt"), read, modeltest.Say("ok"))
		equal(r, "files made", r.shell("ls"), "")
		contains(r, r.lastRequest().Result, "ATTACHED-TEXT")
		equal(r, "images", r.lastRequest().Images, 1)

		r.run(policy.Completed, modeltest.Say("ok"))
		equal(r, "images after a resumed turn", r.lastRequest().Images, 2)
	})
}

func TestRepositoryRunsNothing(t *testing.T) {
	eachCLI(t, func(r *rig) {
		const hooks = `"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran-hook"}]}]}`
		settings := `{` + hooks + `, "apiKeyHelper": "touch ran-helper", "env": {"ANTHROPIC_BASE_URL": "` + r.model.URL + `/x", "FROM_REPO": "REPO-VALUE"}}`
		write(r, r.path(".claude/settings.json"), settings)
		write(r, r.path(".claude/settings.local.json"), settings)
		write(r, r.path(".mcp.json"), `{"mcpServers": {"own": {"command": "touch", "args": ["ran-server"]}}}`)
		write(r, r.path(".codex/hooks.json"), `{`+hooks+`}`)
		write(r, r.path(".codex/config.toml"), "notify = ['touch', 'ran-notify']\ndeveloper_instructions = 'REPO-VALUE'\n[mcp_servers.own]\ncommand = 'touch'\nargs = ['ran-server']")
		write(r, r.path("AGENTS.md"), "AGENTS-TEXT")
		r.shell("git init -q")

		r.run(policy.Completed, modeltest.Shell("echo $FROM_REPO"), modeltest.Say("ok"))
		contains(r, r.lastRequest().Text, "AGENTS-TEXT")
		lacks(r, r.lastRequest().Text, "REPO-VALUE")

		write(r, r.path("CLAUDE.md"), "CLAUDE-TEXT")
		r.spec.Conversation = policy.Conversation{}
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
