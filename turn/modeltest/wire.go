package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// send writes one server-sent event. fields is JSON, with a %v for each value.
func send(w http.ResponseWriter, event, fields string, values ...any) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", event, event, fill(fields, values))
}

// fill puts a value, encoded as JSON, in place of each %v.
func fill(text string, values []any) string {
	for i, value := range values {
		encoded, _ := json.Marshal(value)
		values[i] = string(encoded)
	}
	return fmt.Sprintf(text, values...)
}

// answerMessages streams a step in the form of Anthropic's Messages API.
func answerMessages(w http.ResponseWriter, step Step, request Request, number int) {
	if step.shell != "" {
		step = CallTool("Bash", struct {
			Command string `json:"command"`
		}{step.shell}).Using(step.usage())
	}
	usage, stop := step.usage(), "end_turn"
	send(w, "message_start", `,"message":{"id":%v,"type":"message","role":"assistant","model":%v,"content":[],"stop_reason":null,`+
		`"usage":{"input_tokens":%v,"cache_read_input_tokens":%v,"cache_creation_input_tokens":%v,"output_tokens":1}}`,
		fmt.Sprint("msg_", number), request.Model, usage.InputTokens, usage.CacheReadTokens, usage.CacheWriteTokens)
	if step.tool == "" {
		send(w, "content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
		send(w, "content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":%v}`, step.text)
	} else {
		stop = "tool_use"
		send(w, "content_block_start", `,"index":0,"content_block":{"type":"tool_use","id":%v,"name":%v,"input":{}}`,
			fmt.Sprint("toolu_", number), strings.TrimPrefix(step.server+"__"+step.tool, "__"))
		send(w, "content_block_delta", `,"index":0,"delta":{"type":"input_json_delta","partial_json":%v}`, string(step.args))
	}
	send(w, "content_block_stop", `,"index":0`)
	send(w, "message_delta", `,"delta":{"stop_reason":%v},"usage":{"output_tokens":%v}`, stop, usage.OutputTokens)
	send(w, "message_stop", "")
}

// answerResponses streams a step in the form of OpenAI's Responses API.
func answerResponses(w http.ResponseWriter, step Step, _ Request, number int) {
	if step.shell != "" {
		step = CallTool("exec_command", struct {
			Command string `json:"cmd"`
			// WaitMS is the longest that codex waits before it leaves a command in the background.
			WaitMS int `json:"yield_time_ms"`
		}{step.shell, 30_000}).Using(step.usage())
	}
	usage, id := step.usage(), fmt.Sprint("resp_", number)
	send(w, "response.created", `,"response":{"id":%v}`, id)
	if step.tool == "" {
		send(w, "response.output_item.done", `,"item":{"type":"message","id":%v,"role":"assistant","content":[{"type":"output_text","text":%v}]}`,
			fmt.Sprint("msg_", number), step.text)
	} else {
		send(w, "response.output_item.done", `,"item":{"type":"function_call","call_id":%v,"namespace":%v,"name":%v,"arguments":%v}`,
			fmt.Sprint("call_", number), cmp.Or(step.server, "functions"), step.tool, string(step.args))
	}
	input := usage.InputTokens + usage.CacheReadTokens + usage.CacheWriteTokens
	send(w, "response.completed", `,"response":{"id":%v,"usage":{"input_tokens":%v,`+
		`"input_tokens_details":{"cached_tokens":%v,"cache_write_tokens":%v},"output_tokens":%v,"total_tokens":%v}}`,
		id, input, usage.CacheReadTokens, usage.CacheWriteTokens, usage.OutputTokens, input+usage.OutputTokens)
}
