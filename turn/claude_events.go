package turn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// claudeEvent is one line of claude's stream-json output.
type claudeEvent struct {
	Type      string `json:"type"`
	Subtype   string `json:"subtype"`
	SessionID string `json:"session_id"`
	Model     string `json:"model"`
	Servers   []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"mcp_servers"`

	// Parent is set on the messages of a subagent.
	Parent  string      `json:"parent_tool_use_id"`
	Message claudeReply `json:"message"`
	Stream  struct {
		Type    string       `json:"type"`
		Message claudeReply  `json:"message"`
		Usage   claudeTokens `json:"usage"`
	} `json:"event"`

	// Error is the kind of an API error, on a retry and on the message that reports it.
	Error     string `json:"error"`
	Attempt   int    `json:"attempt"`
	RateLimit struct {
		Status   string `json:"status"`
		ResetsAt int64  `json:"resetsAt"`
	} `json:"rate_limit_info"`

	IsError bool     `json:"is_error"`
	Reason  string   `json:"terminal_reason"`
	Status  int      `json:"api_error_status"`
	Result  string   `json:"result"`
	Errors  []string `json:"errors"`
	Denials []struct {
		ID    string      `json:"tool_use_id"`
		Tool  string      `json:"tool_name"`
		Input claudeInput `json:"tool_input"`
	} `json:"permission_denials"`
	// Usage is this turn's, by model. The result's other totals count resumed turns too.
	Usage map[string]struct {
		Input      int64   `json:"inputTokens"`
		Output     int64   `json:"outputTokens"`
		CacheRead  int64   `json:"cacheReadInputTokens"`
		CacheWrite int64   `json:"cacheCreationInputTokens"`
		CostUSD    float64 `json:"costUSD"`
		CostBasis  string  `json:"costBasis"`
	} `json:"model_usage_since_last_result"`
}

type claudeReply struct {
	ID      string       `json:"id"`
	Model   string       `json:"model"`
	Usage   claudeTokens `json:"usage"`
	Content []struct {
		Type    string      `json:"type"`
		Text    string      `json:"text"`
		ID      string      `json:"id"`
		Name    string      `json:"name"`
		Input   claudeInput `json:"input"`
		CallID  string      `json:"tool_use_id"`
		IsError bool        `json:"is_error"`
	} `json:"content"`
}

type claudeTokens struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

func (t claudeTokens) usage() policy.Usage {
	return policy.Usage{InputTokens: t.Input, OutputTokens: t.Output, CacheReadTokens: t.CacheRead, CacheWriteTokens: t.CacheWrite}
}

type claudeInput struct {
	Command  string `json:"command"`
	File     string `json:"file_path"`
	Notebook string `json:"notebook_path"`
	Pattern  string `json:"pattern"`
}

func (i claudeInput) subject() string { return cmp.Or(i.Command, i.File, i.Notebook, i.Pattern) }

func (c *claude) read(event claudeEvent) {
	switch event.Type {
	case "system":
		c.readSystem(event)
	case "stream_event":
		c.readStream(event)
	case "assistant", "user":
		if event.Parent != "" {
			c.countSubagent(event.Parent, event.Message)
		}
		for _, block := range event.Message.Content {
			switch {
			case block.Type == "text" && event.Type == "assistant" && event.Error == "" && event.Parent == "":
				c.say(block.Text)
			case block.Type == "tool_use":
				c.startTool(block.ID, block.Name, block.Input.subject())
			case block.Type == "tool_result":
				c.endTool(block.CallID, block.IsError)
			}
		}
		c.apiError = event.Error
	case "rate_limit_event":
		if limit := event.RateLimit; limit.Status == "rejected" && limit.ResetsAt > 0 {
			c.result.RetryAt = time.Unix(limit.ResetsAt, 0)
		}
	case "result":
		c.readResult(event)
	}
}

func (c *claude) readSystem(event claudeEvent) {
	switch event.Subtype {
	case "init":
		if c.started {
			return // It comes again after the conversation is compacted.
		}
		c.started, c.result.Model = true, event.Model
		c.start(event.SessionID)
		status := "missing"
		for _, server := range event.Servers {
			if server.Name == mcpServer {
				status = server.Status
			}
		}
		// claude would work on, with no way to ask or to finish.
		if c.spec.MCPURL != "" && status != "connected" && status != "pending" {
			c.stop(c.explain(policy.Crashed, "it could not connect to keel's MCP endpoint, whose status is "+status))
		}
	case "api_retry":
		c.notice(fmt.Sprintf("claude retries a request (%s, attempt %d)", event.Error, event.Attempt))
	case "compact_boundary":
		c.notice("claude compacted the conversation")
	}
}

// readStream counts tokens as they are spent: for the budget, and for a turn that gives no result.
func (c *claude) readStream(event claudeEvent) {
	switch stream := event.Stream; stream.Type {
	case "message_start":
		c.settled, c.current = c.result.Usage, stream.Message.Usage
		c.result.Model = cmp.Or(stream.Message.Model, c.result.Model)
	case "message_delta":
		was, now := c.current, stream.Usage
		c.current = claudeTokens{
			max(was.Input, now.Input), max(was.Output, now.Output),
			max(was.CacheRead, now.CacheRead), max(was.CacheWrite, now.CacheWrite),
		}
	default:
		return
	}
	c.use(c.settled.Plus(c.price(c.result.Model, c.current.usage())))
}

func (c *claude) readResult(event claudeEvent) {
	var total policy.Usage
	for model, reported := range event.Usage {
		usage := c.price(model, claudeTokens{reported.Input, reported.Output, reported.CacheRead, reported.CacheWrite}.usage())
		// For a model that it does not know, claude's figure is a guess.
		if usage.Unpriced && reported.CostBasis != "unknown" {
			usage.CostUSD, usage.Unpriced = reported.CostUSD, false
		}
		total = total.Plus(usage)
	}
	if len(event.Usage) > 0 {
		c.use(total)
	}

	for _, denied := range event.Denials {
		if _, byGuard := c.guarded.Load(denied.ID); byGuard {
			continue // No answer could allow it.
		}
		denial := policy.Denial{Tool: denied.Tool, Detail: c.clip(denied.Input.subject(), maxDetail), Rule: claudeRule(denied.Tool, denied.Input)}
		if denied.Tool != subagentTool && denied.Tool != subagentToolAlias && !slices.Contains(c.result.Denials, denial) {
			c.result.Denials = append(c.result.Denials, denial)
		}
	}

	// The subtype says "success" for API errors too.
	if !event.IsError {
		c.result.Answer = cmp.Or(event.Result, c.result.Answer)
		c.conclude(ending{kind: policy.Completed})
		return
	}
	said := cmp.Or(event.Result, strings.Join(event.Errors, "; "), event.Subtype)
	kind := chat.EndingOf(event.Status, "")
	switch {
	case event.Reason == "budget_exhausted":
		kind = policy.OverBudget
	case event.Reason == "prompt_too_long", event.Reason == "blocking_limit", chat.Mentions(said, "prompt is too long"):
		kind = policy.ContextFull
	case chat.Mentions(said, "no conversation found"):
		kind = policy.StaleConversation
	case c.apiError == "authentication_failed", c.apiError == "billing_error":
		kind = policy.NotLoggedIn
	case c.apiError == "rate_limit":
		kind = policy.RateLimited
	case c.apiError == "server_error", c.apiError == "overloaded":
		kind = policy.Overloaded
	}
	c.conclude(c.explain(kind, said))
}

var patternCharacter = pattern.Lazy(`[\\*?\[\]()]`)

// claudeRule returns the rule that lets claude edit one file. Everything else is approved
// in advance, so it was denied by the user's own settings, which no rule overrides.
func claudeRule(tool string, input claudeInput) string {
	path := cmp.Or(input.File, input.Notebook)
	if tool == "Read" || !strings.HasPrefix(path, "/") {
		return ""
	}
	return "Edit(/" + patternCharacter().ReplaceAllString(path, `\$0`) + ")"
}

func (c *claude) poll() {}

func (c *claude) finish(process.Exit, string) { c.flush() }
