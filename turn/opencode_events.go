package turn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// opencodeEvent is one line of `opencode run --format json`, or of keel's plugin.
type opencodeEvent struct {
	Type      string `json:"type"`
	SessionID string `json:"sessionID"`
	// Server is the status of keel's MCP endpoint.
	Server string `json:"server"`
	Part   struct {
		Text   string `json:"text"`
		Tool   string `json:"tool"`
		CallID string `json:"callID"`
		State  struct {
			Status   string          `json:"status"`
			Input    json.RawMessage `json:"input"`
			Metadata struct {
				Exit int `json:"exit"`
			} `json:"metadata"`
		} `json:"state"`
		Reason string  `json:"reason"`
		Cost   float64 `json:"cost"`
		Tokens struct {
			Input, Output, Reasoning int64
			Cache                    struct{ Read, Write int64 }
		} `json:"tokens"`
	} `json:"part"`
	Error struct {
		Name string `json:"name"`
		Data struct {
			Message string `json:"message"`
			Status  int    `json:"statusCode"`
		} `json:"data"`
	} `json:"error"`
	Retry struct {
		Message string `json:"message"`
		NextMS  int64  `json:"next"`
	} `json:"retry"`
}

// opencodeLongestWait is the most that its own back-off comes to. A longer wait is the service's word, and is left to keel.
const opencodeLongestWait = 45 * time.Second

func (o *opencode) read(event opencodeEvent) {
	switch part := event.Part; event.Type {
	case "keel_ready":
		o.ready = true
		o.start(event.SessionID)
		if o.spec.MCPURL != "" && event.Server != "connected" {
			o.stop(o.explain(policy.Crashed, "it could not connect to keel's MCP endpoint, whose status is "+cmp.Or(event.Server, "missing")))
		}
	case "step_start":
		if !o.ready {
			o.stop(o.explain(policy.Crashed, "it did not load keel's plugin: update it"))
		}
	case "text":
		o.say(part.Text)
	case "keel_tool", "tool_use":
		o.startTool(part.CallID, servedName(part.Tool, opencodeServed), toolCall{input: part.State.Input}.subject())
		if event.Type == "tool_use" {
			o.endTool(part.CallID, part.State.Status != "completed" || part.State.Metadata.Exit != 0)
		}
	case "step_finish":
		t := part.Tokens
		usage := o.price(o.result.Model, policy.Usage{InputTokens: t.Input, OutputTokens: t.Output + t.Reasoning, CacheReadTokens: t.Cache.Read, CacheWriteTokens: t.Cache.Write})
		if usage.Unpriced && part.Cost > 0 { // It says 0 for a price that it does not know.
			usage.CostUSD, usage.Unpriced = part.Cost, false
		}
		o.use(o.result.Usage.Plus(usage))
		if o.answered, o.failure = part.Reason != "tool-calls", (ending{}); !o.answered {
			o.checkBudget()
		}
	case "keel_retry":
		o.notice(fmt.Sprintf("opencode retries a request (%s)", event.Retry.Message))
		if at := time.UnixMilli(event.Retry.NextMS); time.Until(at) > opencodeLongestWait {
			o.result.RetryAt = at
			o.conclude(o.explain(policy.RateLimited, event.Retry.Message))
			o.cancel()
		}
	case "error":
		said := cmp.Or(event.Error.Data.Message, event.Error.Name)
		kind := endingOfWords(event.Error.Data.Status, event.Error.Name+" "+said)
		o.failure = cmp.Or(o.failure, o.explain(kind, said))
	}
}

func (o *opencode) poll() {}

// finish gives the verdict, since opencode prints no final event.
func (o *opencode) finish(exit process.Exit, stderr string) {
	o.flush()
	switch {
	case o.verdict.kind != "", o.stopped.kind != "":
	case o.failure.kind != "":
		o.conclude(o.failure)
	case chat.Mentions(stderr, "session not found"):
		o.conclude(o.explain(policy.StaleConversation, "session not found"))
	// It exits with 1 after any error, even one that it got over by compacting the conversation.
	case o.answered && exit.Code <= 1:
		o.conclude(ending{kind: policy.Completed})
	}
}
