package turn

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// geminiEvent is one line of gemini's stream-json output.
type geminiEvent struct {
	Type      string          `json:"type"`
	SessionID string          `json:"session_id"`
	Model     string          `json:"model"`
	Role      string          `json:"role"`
	Content   string          `json:"content"`
	Message   string          `json:"message"`
	Tool      string          `json:"tool_name"`
	CallID    string          `json:"tool_id"`
	Input     json.RawMessage `json:"parameters"`
	Status    string          `json:"status"`
	Error     struct {
		Message string `json:"message"`
	} `json:"error"`
	// Stats are this turn's, with gemini's own errands.
	Stats struct {
		Models map[string]struct {
			Input  int64 `json:"input_tokens"`
			Cached int64 `json:"cached"`
			Total  int64 `json:"total_tokens"`
		} `json:"models"`
	} `json:"stats"`
}

// geminiEntry is one line of the conversation's file.
type geminiEntry struct {
	ID     string        `json:"id"`
	At     time.Time     `json:"timestamp"`
	Model  string        `json:"model"`
	Tokens *geminiTokens `json:"tokens"`
}

// geminiTokens has the cached tokens in Input, and the model's thinking in Total alone.
type geminiTokens struct{ Input, Cached, Total int64 }

func (t geminiTokens) usage() policy.Usage {
	return policy.Usage{InputTokens: max(0, t.Input-t.Cached), CacheReadTokens: t.Cached, OutputTokens: max(0, t.Total-t.Input)}
}

func (g *gemini) read(event geminiEvent) {
	g.poll()
	if event.Type == "message" {
		if event.Role == "assistant" {
			g.text.WriteString(event.Content)
		}
		return
	}
	g.say(g.text.String())
	g.text.Reset()
	switch event.Type {
	case "init":
		g.result.Model = event.Model
		g.start(event.SessionID)
	case "tool_use":
		g.startTool(event.CallID, servedName(event.Tool, geminiServed), toolCall{input: event.Input}.subject())
	case "tool_result":
		g.endTool(event.CallID, event.Status != "success")
	case "error":
		g.lastError = event.Message
		g.notice(event.Message)
	case "result":
		g.readResult(event)
	}
}

func (g *gemini) readResult(event geminiEvent) {
	var total policy.Usage
	for model, tokens := range event.Stats.Models {
		total = total.Plus(g.price(model, geminiTokens(tokens).usage()))
	}
	if total.Uncached() >= g.result.Usage.Uncached() {
		g.use(total)
	}
	switch said := cmp.Or(event.Error.Message, g.lastError); {
	case event.Status != "success":
		g.result.RetryAt = geminiRetryAt(said)
		g.conclude(g.explain(endingOfWords(0, said), said))
	case total == policy.Usage{} && g.result.Answer == "":
		// It calls it a success when it finds a request too long to send.
		g.conclude(g.explain(policy.ContextFull, "it sent the model nothing"))
	default:
		g.conclude(ending{kind: policy.Completed})
	}
}

// count takes each of this turn's answers once, though the file has them again whenever they grow.
func (g *gemini) count(entry geminiEntry) {
	if entry.Tokens != nil && !g.counted[entry.ID] && !entry.At.Before(g.began) && g.verdict.kind == "" {
		g.counted[entry.ID], g.result.Model = true, cmp.Or(entry.Model, g.result.Model)
		g.use(g.result.Usage.Plus(g.price(g.result.Model, entry.Tokens.usage())))
	}
}

func (g *gemini) poll() {
	// gemini would work on, with no way to ask or to finish.
	if g.spec.MCPURL != "" && strings.Contains(g.stderr.String(), "MCP issues detected") {
		g.stop(g.explain(policy.Crashed, "it could not connect to keel's MCP endpoint"))
	}
	if g.chatFile == "" {
		// A resumed conversation goes on in its first file, and their names sort by time.
		if files, _ := fs.Glob(os.DirFS(g.state), "*/chats/session-*-"+g.id[:8]+".jsonl"); files != nil {
			g.chatFile = files[0]
		}
	}
	g.chat.follow(g.state, g.chatFile)
}

// geminiNoLogin is its exit status for a missing login or key.
const geminiNoLogin = 41

func (g *gemini) finish(exit process.Exit, stderr string) {
	g.flush()
	_ = os.Remove(g.alias)
	switch {
	case g.verdict.kind != "":
	case chat.Mentions(stderr, "error resuming session"):
		g.conclude(g.explain(policy.StaleConversation, stderr))
	case exit.Code == geminiNoLogin:
		g.conclude(g.explain(policy.NotLoggedIn, stderr))
	}
}

var geminiReset = pattern.Lazy(`(?i)(?:retry in|reset after) ((?:[\d.]+(?:ms|s|m|h))+)`)

func geminiRetryAt(said string) time.Time {
	if match := geminiReset().FindStringSubmatch(said); match != nil {
		if wait, err := time.ParseDuration(match[1]); err == nil {
			return time.Now().Add(wait)
		}
	}
	return time.Time{}
}
