package turn

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"keel/policy"
	"keel/turn/process"
)

// transcript is the path of a real CLI's recorded output.
func transcript(name string) string {
	path, _ := filepath.Abs("testdata/" + name + ".jsonl")
	return "'" + path + "'"
}

func TestTranscripts(t *testing.T) {
	for name, want := range map[string]struct {
		ending          policy.Ending
		answer          string
		requests, calls int
	}{
		"claude-plain":          {policy.Completed, "Hello.", 1, 0},
		"claude-tools":          {policy.Completed, "Done.", 5, 4},
		"claude-resume":         {policy.Completed, "I changed hello.txt.", 1, 0},
		"claude-budget":         {policy.OverBudget, "", 3, 3},
		"claude-error-401":      {ending: policy.NotLoggedIn},
		"claude-error-429":      {ending: policy.RateLimited},
		"claude-error-529":      {ending: policy.Overloaded},
		"claude-no-login":       {ending: policy.NotLoggedIn},
		"claude-resume-unknown": {ending: policy.StaleConversation},
		"claude-interrupted":    {policy.Crashed, "", 1, 1}, // keel did not ask for it.
		"codex-plain":           {policy.Completed, "Hello.", 1, 0},
		"codex-tools":           {policy.Completed, "Done.", 4, 3},
		"codex-error-401":       {ending: policy.NotLoggedIn},
		"codex-error-429":       {ending: policy.RateLimited},
		"codex-error-503":       {ending: policy.Overloaded},
		"codex-interrupted":     {policy.Crashed, "", 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			provider, _, _ := strings.Cut(name, "-")
			r := scripted(t, policy.Provider(provider), "echo a banner; cat "+transcript(name))
			result := r.run(want.ending)
			equal(t, "answer", result.Answer, want.answer)
			equal(t, "usage", uncosted(result.Usage), tokens(int64(want.requests)))
			equal(t, "calls started", len(r.activities(ToolStarted)), want.calls)
			equal(t, "calls ended", len(r.activities(ToolEnded)), want.calls)
			equal(t, "has a conversation", result.Conversation.ID != "", want.ending != policy.StaleConversation)
		})
	}
}

func TestRunningTotalsAreSubtracted(t *testing.T) {
	r := scripted(t, policy.Codex, `if [ "$2" = resume ]; then cat `+transcript("codex-resume")+"; else cat "+transcript("codex-tools")+"; fi")
	r.run(policy.Completed)
	equal(t, "usage", uncosted(r.run(policy.Completed).Usage), tokens(1))
}

func TestAnotherConversationIsStale(t *testing.T) {
	r := scripted(t, policy.Codex, "cat "+transcript("codex-plain"))
	r.spec.Conversation.ID = "11111111-1111-4111-8111-111111111111"
	equal(t, "conversation", r.run(policy.StaleConversation).Conversation, policy.Conversation{})
}

func TestSuccessWithoutTheEndpointIsNone(t *testing.T) {
	r := scripted(t, policy.Claude, "trap '' INT TERM; cat "+transcript("claude-mcp-failed"))
	r.serveMCP()
	contains(t, r.run(policy.Crashed).Detail, "MCP endpoint")
}

func TestNoChildOutlivesItsTurn(t *testing.T) {
	r := scripted(t, policy.Custom, "sleep 600 & echo $! >> pids; sleep 600 & echo $! >> pids; echo ok")
	for range 10 {
		r.run(policy.Completed)
	}
	equal(t, "children", len(strings.Fields(r.read("pids"))), 20)
	equal(t, "children left", r.shell(`ps -o stat= -p "$(paste -sd, pids)" | grep -v Z || true`), "")
}

func TestLingeringAfterTheResult(t *testing.T) {
	t.Parallel()
	r := scripted(t, policy.Claude, "cat "+transcript("claude-plain")+"; sleep 600")
	r.spec.Timeout = time.Hour
	result := r.run(policy.Completed)
	equal(t, "answer", result.Answer, "Hello.")
	equal(t, "cost", result.Usage.CostUSD, 0.0004)
}

func TestLongTextAndSecretsAreNoArguments(t *testing.T) {
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex} {
		r := scripted(t, provider, `cat > stdin.txt; printf '%s\n' "$@" > args.txt; cat `+transcript(string(provider)+"-tools"))
		r.serveMCP()
		r.spec.Prompt += strings.Repeat("x", 3<<20)
		r.spec.System += strings.Repeat("y", 300<<10)
		r.spec.Allow = []string{"Edit(//GRANTED)"}
		r.run(policy.Completed)
		contains(t, r.read("stdin.txt"), r.spec.Prompt)
		lacks(t, r.read("args.txt"), "PROMPT-TEXT", "SYSTEM-TEXT", "GRANTED", r.spec.MCPToken, `{"`)
	}
}

func TestLongLines(t *testing.T) {
	line := func(size string) string {
		return `printf '{"type":"item.completed","item":{"type":"agent_message","text":"'; head -c ` + size + ` /dev/zero | tr '\0' x; echo '"}}'; `
	}
	r := scripted(t, policy.Codex, line("5000000")+line("17000000")+"cat "+transcript("codex-plain"))
	result := r.run(policy.Completed)
	equal(t, "the line of 5 MB", len(r.activities(Said)[0].Text), 5_000_000)
	contains(t, r.activities(Notice)[0].Text, "skipped a line")
	equal(t, "answer", result.Answer, "Hello.")
	equal(t, "usage", uncosted(result.Usage), tokens(1))
}

func TestEventsSurviveAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOf(rapid.String()).Draw(t, "texts")
		var stream []byte
		for _, text := range texts {
			line, _ := json.Marshal(text)
			stream = append(append(stream, line...), rapid.SampledFrom([]string{"\n", "\r\n", "\nnoise\n\n"}).Draw(t, "end")...)
		}
		var got []string
		reader := events[string]{handle: func(text string) { got = append(got, text) }}
		for len(stream) > 0 {
			n, _ := reader.Write(stream[:rapid.IntRange(1, len(stream)).Draw(t, "size")])
			stream = stream[n:]
		}
		if len(got) != len(texts) || strings.Join(got, "\x00") != strings.Join(texts, "\x00") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestCrashKeepsUsageAndHidesSecrets(t *testing.T) {
	r := scripted(t, policy.Claude, "head -1 "+transcript("claude-plain")+`
		echo '{"type":"stream_event","event":{"type":"message_start","message":{"usage":{"input_tokens":100,"output_tokens":1}}}}'
		echo '{"type":"stream_event","event":{"type":"message_delta","usage":{"output_tokens":20}}}'
		echo "out of memory near $ANTHROPIC_API_KEY" >&2; kill -9 $$`)
	r.spec.Access.Secrets, r.spec.Env = []string{"ANTHROPIC_API_KEY"}, append(r.spec.Env, "ANTHROPIC_API_KEY=a-dummy-value")
	result := r.run(policy.Crashed)
	contains(t, result.Detail, "status 137", "out of memory near [secret ANTHROPIC_API_KEY]")
	equal(t, "usage", uncosted(result.Usage), tokens(1))
	equal(t, "the cost is unknown", result.Usage.Unpriced, true)
	equal(t, "has a conversation", result.Conversation.ID != "", true)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	t.Run("silence", func(t *testing.T) {
		r := scripted(t, policy.Custom, "trap 'exit 0' INT; echo '"+doneBlock+"'; sleep 600")
		r.spec.Silence = time.Millisecond
		equal(t, "outcome", r.run(policy.Silent).Outcome, nil)
	})
	t.Run("time", func(t *testing.T) {
		r := scripted(t, policy.Custom, "sleep 600")
		r.spec.Timeout = time.Millisecond
		r.run(policy.OverTime)
	})
	t.Run("a quiet tool call is no silence", func(t *testing.T) {
		r := newRecord(Spec{Silence: time.Minute}, nil, func() {})
		r.heard = time.Now().Add(-time.Hour)
		r.startTool("1", "Bash", "make test")
		r.checkLimits()
		equal(t, "during the call", r.stopped.kind, "")
		r.endTool("1", false)
		r.checkLimits()
		equal(t, "after it", r.stopped.kind, policy.Silent)
	})
}

func TestTurnsThatCannotStart(t *testing.T) {
	const id = "11111111-1111-4111-8111-111111111111"
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		change func(*Spec)
		ctx    context.Context
		want   policy.Ending
		detail string
	}{
		"removed CLI":        {func(s *Spec) { s.Access.Path += "-gone" }, t.Context(), policy.NotInstalled, "providers.claude.path"},
		"missing command":    {func(s *Spec) { s.Agent = policy.Agent{Provider: policy.Custom, Command: "no-such-agent"} }, t.Context(), policy.NotInstalled, "no-such-agent"},
		"removed worktree":   {func(s *Spec) { s.Dir += "-gone" }, t.Context(), policy.Crashed, "cannot work in"},
		"missing attachment": {func(s *Spec) { s.Attachments = []string{s.Dir + "/a.png"} }, t.Context(), policy.Crashed, "a.png"},
		"unknown provider":   {func(s *Spec) { s.Agent.Provider = "other" }, t.Context(), policy.Crashed, "use claude, codex, gemini"},
		"lost key":           {func(s *Spec) { s.Access.Billing, s.Access.Secrets = policy.BilledByKey, []string{"A_KEY"} }, t.Context(), policy.NotLoggedIn, "A_KEY"},
		"cancelled":          {func(*Spec) {}, cancelled, policy.Interrupted, "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted(t, policy.Claude, "touch ran")
			ran := r.path("ran")
			r.spec.Conversation.ID = id
			c.change(&r.spec)
			result := r.runUntil(c.ctx, c.want)
			contains(t, result.Detail, c.detail)
			equal(t, "the conversation is kept", result.Conversation.ID, id)
			if _, err := os.Stat(ran); err == nil {
				t.Error("the CLI ran")
			}
		})
	}
}

func TestCustomCommand(t *testing.T) {
	r := scripted(t, policy.Custom, `cp "$KEEL_MCP_CONFIG" mcp.json; echo "$MODEL_NAME $MODEL_KEY $UNLISTED"; echo progress >&2`)
	r.open(policy.Agent{Command: r.spec.Agent.Command, Env: []string{"MODEL_NAME", "MODEL_KEY", "UNSET"}},
		append(r.spec.Env, "MODEL_NAME=a-local-model", "MODEL_KEY=another-dummy-value", "UNLISTED=x"))
	r.serveMCP()
	r.spec.Prompt = strings.Repeat("never read ", 100_000)
	equal(t, "answer", r.run(policy.Completed).Answer, "a-local-model [secret MODEL_KEY]")
	contains(t, r.read("mcp.json"), `{"mcpServers":{"keel":{"type":"http","url":"`+r.spec.MCPURL, "Bearer "+r.spec.MCPToken)

	r.spec.Agent.Command = "yes | head -c 3000000; echo '" + doneBlock + "'"
	result := r.run(policy.Completed)
	equal(t, "a flood is cut, and its end read", strings.HasPrefix(result.Answer, "[cut]") && result.Outcome != nil, true)

	r.spec.Agent.Command = "echo '" + doneBlock + "'; exit 1"
	equal(t, "the outcome of a failed command", r.run(policy.Crashed).Outcome, nil)
}

// BenchmarkRun gives keel's own time per turn: its result, less that of the same program run bare.
func BenchmarkRun(b *testing.B) {
	spec := baseSpec(b)
	spec.Agent.Provider = policy.Claude
	spec.Access.Path = program(b, filepath.Join(b.TempDir(), "claude"), "exec cat "+transcript("claude-tools"))
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			if _, err := process.Output(b.Context(), process.Spec{Path: spec.Access.Path, Env: spec.Env, Timeout: time.Minute}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("turn", func(b *testing.B) {
		for b.Loop() {
			if result := Run(b.Context(), spec, func(Activity) {}); result.Ending != policy.Completed {
				b.Fatal(result.Detail)
			}
		}
	})
}
