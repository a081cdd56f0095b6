package turn

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// copilotEvent is one line of copilot's JSON output, or of its conversation's file.
type copilotEvent struct {
	Type     string `json:"type"`
	ExitCode int    `json:"exitCode"`
	Data     struct {
		Model   string          `json:"model"`
		Content string          `json:"content"`
		Message string          `json:"message"`
		Server  string          `json:"serverName"`
		Status  string          `json:"status"`
		Tool    string          `json:"toolName"`
		CallID  string          `json:"toolCallId"`
		Input   json.RawMessage `json:"arguments"`
		Success bool            `json:"success"`
		Shell   struct {
			Exit int `json:"exitCode"`
		} `json:"shellExecution"`
		Info       string `json:"infoType"`
		Error      string `json:"errorType"`
		StatusCode int    `json:"statusCode"`
		// Usage has the cached tokens in Input.
		Usage struct {
			Model      string `json:"model"`
			Input      int64  `json:"inputTokens"`
			Output     int64  `json:"outputTokens"`
			CacheRead  int64  `json:"cacheReadTokens"`
			CacheWrite int64  `json:"cacheWriteTokens"`
		} `json:"usage"`
	} `json:"data"`
}

func (c *copilot) read(event copilotEvent) {
	switch data := event.Data; event.Type {
	case "session.mcp_server_status_changed":
		// copilot would work on, with no way to ask or to finish.
		if data.Server == mcpServer && (data.Status == "failed" || data.Status == "needs-auth") {
			c.stop(c.explain(policy.Crashed, "it could not connect to keel's MCP endpoint, whose status is "+data.Status))
		}
	case "user.message":
		if !c.started {
			c.started = true
			c.start(c.id)
		}
	case "assistant.message":
		c.result.Model = cmp.Or(data.Model, c.result.Model)
		c.say(data.Content)
	case "tool.execution_start":
		c.poll()
		c.startTool(data.CallID, servedName(data.Tool, copilotServed), toolCall{input: data.Input}.subject())
	case "tool.execution_complete":
		c.endTool(data.CallID, !data.Success || data.Shell.Exit != 0)
	case "session.info":
		if data.Info == "model_retry" {
			c.notice(data.Message)
		}
	case "session.error":
		kind := map[string]policy.Ending{
			"authentication": policy.NotLoggedIn, "authorization": policy.NotLoggedIn, "quota": policy.RateLimited,
			"rate_limit": policy.RateLimited, "context_limit": policy.ContextFull,
		}[data.Error]
		c.failure = c.explain(cmp.Or(kind, endingOfWords(data.StatusCode, data.Message)), data.Message)
	case "result":
		if event.ExitCode == 0 && c.stopped.kind == "" {
			c.conclude(ending{kind: policy.Completed})
		} else if c.failure.kind != "" {
			c.conclude(c.failure)
		}
	}
}

func (c *copilot) count(event copilotEvent) {
	if u := event.Data.Usage; event.Type == "session.usage_record" && !c.result.Spawned.IsZero() {
		c.use(c.result.Usage.Plus(c.price(u.Model, codexTokens{u.Input, u.CacheRead, u.CacheWrite, u.Output}.since(policy.Usage{}))))
	}
}

func (c *copilot) poll() { c.log.follow(c.state, filepath.Join(c.id, "events.jsonl")) }

func (c *copilot) finish(_ process.Exit, stderr string) {
	c.flush()
	_ = os.Remove(c.alias)
	if c.result.Answer != "" && c.result.Usage == (policy.Usage{}) { // Its file was not found.
		c.result.Usage.Unpriced = true
	}
	switch {
	case c.verdict.kind != "":
	case chat.Mentions(stderr, "no session, task, or name matched"):
		c.conclude(c.explain(policy.StaleConversation, "no session matched "+c.id))
	case chat.Mentions(stderr, "no authentication information", "authentication token found but"):
		c.conclude(c.explain(policy.NotLoggedIn, policy.Headline(stderr, 200)))
	}
}
