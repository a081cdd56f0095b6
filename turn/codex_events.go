package turn

import (
	"strconv"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// codexEvent is one line of the output of `codex exec --json`.
type codexEvent struct {
	Type    string    `json:"type"`
	Thread  string    `json:"thread_id"`
	Message string    `json:"message"`
	Item    codexItem `json:"item"`
	// Usage counts resumed turns too.
	Usage codexTokens `json:"usage"`
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}

type codexItem struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Status  string `json:"status"`
	Text    string `json:"text"`
	Message string `json:"message"`
	Command string `json:"command"`
	Server  string `json:"server"`
	Tool    string `json:"tool"`
	Changes []struct {
		Path string `json:"path"`
	} `json:"changes"`
}

type codexTokens struct {
	// Input includes the cached tokens.
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cached_input_tokens"`
	CacheWrite int64 `json:"cache_write_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

// since returns the tokens beyond an earlier total.
func (t codexTokens) since(earlier policy.Usage) policy.Usage {
	return policy.Usage{
		InputTokens:      max(0, t.Input-t.CacheRead-t.CacheWrite-earlier.InputTokens),
		OutputTokens:     max(0, t.Output-earlier.OutputTokens),
		CacheReadTokens:  max(0, t.CacheRead-earlier.CacheReadTokens),
		CacheWriteTokens: max(0, t.CacheWrite-earlier.CacheWriteTokens),
	}
}

func (c *codex) read(event codexEvent) {
	c.poll()
	switch event.Type {
	case "thread.started":
		if asked := c.spec.Conversation.ID; asked != "" && asked != event.Thread {
			c.stop(c.explain(policy.StaleConversation, "it began a new one"))
			return
		}
		c.start(event.Thread)
	case "item.started", "item.completed":
		c.readItem(event.Item, event.Type == "item.completed")
	case "error": // Retries come as errors too.
		c.notice(event.Message)
	case "turn.completed":
		c.total = &event.Usage
		c.conclude(ending{kind: policy.Completed})
	case "turn.failed":
		said := event.Error.Message
		c.result.RetryAt = codexRetryAt(said, time.Now().In(timeZone(c.spec.Env)))
		c.conclude(c.explain(codexEnding(said), said))
	}
}

func (c *codex) readItem(item codexItem, completed bool) {
	switch item.Type {
	case "agent_message":
		if completed {
			c.say(item.Text)
		}
	case "error": // Only a warning.
		c.notice(item.Message)
	case "command_execution":
		c.startTool(item.ID, "shell", item.Command)
	case "mcp_tool_call":
		c.startTool(item.ID, "mcp__"+item.Server+"__"+item.Tool, "")
	case "file_change":
		var paths []string
		for _, change := range item.Changes {
			paths = append(paths, change.Path)
		}
		c.startTool(item.ID, "apply_patch", strings.Join(paths, ", "))
	}
	if completed {
		c.endTool(item.ID, item.Status != "completed")
	}
}

func (c *codex) poll() { c.rollout.follow() }

func (c *codex) finish(_ process.Exit, stderr string) {
	c.flush()
	conversation := &c.result.Conversation
	if c.total == nil {
		conversation.Total = conversation.Total.Plus(c.result.Usage)
	} else {
		if c.result.Usage == (policy.Usage{}) { // The rollout was not found.
			c.use(c.price(c.result.Model, c.total.since(conversation.Total)))
		}
		conversation.Total = c.total.since(policy.Usage{})
	}
	switch {
	case c.rollout.compacted:
		conversation.System = ""
	case c.result.Usage != (policy.Usage{}): // The model has answered, so the message is in the conversation.
		conversation.System = digest(c.spec.System)
	}
	if c.verdict.kind == "" && chat.Mentions(stderr, "no rollout found") {
		c.conclude(c.explain(policy.StaleConversation, "no rollout found for "+c.spec.Conversation.ID))
	}
}

var codexStatus = pattern.Lazy(`status:? (\d{3})\b`)

// codexEnding classifies a failure, of which codex gives only the wording.
func codexEnding(said string) policy.Ending {
	switch {
	case chat.Mentions(said, "context window", "context_length_exceeded"):
		return policy.ContextFull
	case chat.Mentions(said, "usage limit", "rate limit", "out of credits", "spend cap"):
		return policy.RateLimited
	case chat.Mentions(said, "quota exceeded", "sign in again", "upgrade to plus", "missing environment variable"):
		return policy.NotLoggedIn
	}
	if match := codexStatus().FindStringSubmatch(said); match != nil {
		status, _ := strconv.Atoi(match[1])
		return chat.EndingOf(status, "")
	}
	if chat.Mentions(said, "high demand", "at capacity", "capacity is unavailable", "stream disconnected", "connection failed", "error sending request", "timed out") {
		return policy.Overloaded
	}
	return policy.Crashed
}

var (
	codexResetAt = pattern.Lazy(`(?i)try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)`)
	codexResetIn = pattern.Lazy(`(?i)try again in ((?:[\d.]+(?:ms|s|m|h))+)`)
)

// codexRetryAt reads when a limit lifts. codex gives that in local time, and with no date if it is today.
func codexRetryAt(said string, now time.Time) time.Time {
	if match := codexResetAt().FindStringSubmatch(said); match != nil {
		const dateLayout = "Jan 2, 2006"
		date := match[1] + match[2]
		if date == "" {
			date = now.Format(dateLayout)
		}
		if at, err := time.ParseInLocation(dateLayout+" 3:04 PM", date+" "+match[3], now.Location()); err == nil {
			return at.Add(time.Minute) // The seconds were cut off.
		}
	}
	if match := codexResetIn().FindStringSubmatch(said); match != nil {
		if wait, err := time.ParseDuration(match[1]); err == nil {
			return now.Add(wait)
		}
	}
	return time.Time{}
}

func timeZone(env []string) *time.Location {
	if name := process.Getenv(env, "TZ"); name != "" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone
		}
	}
	return time.Local
}
