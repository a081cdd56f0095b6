package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"net/http"
	"slices"
	"strings"
)

// data writes one server-sent event with no name. body is JSON, with a %v for each value.
func data(w http.ResponseWriter, body string, values ...any) {
	fmt.Fprintf(w, "data: %s\n\n", fill(body, values))
}

// offeredAs turns a step into the call of a tool that the request offers, by whatever name its program has for it.
func (s Step) offeredAs(request Request) Step {
	names := []string{s.tool}
	if s.shell != "" {
		names, s.args = []string{"shell", "bash", "run_shell_command"}, []byte(fill(`{"command":%v,"description":"run"}`, []any{s.shell}))
	} else if s.server != "" {
		names = []string{s.tool, "keel_" + s.tool, "keel-" + s.tool, "mcp_keel_" + s.tool}
	}
	s.tool = names[0]
	for _, name := range names {
		if slices.Contains(request.Tools, name) {
			s.tool = name
		}
	}
	return s
}

// answerChat streams a step in the form of OpenAI's Chat Completions.
func answerChat(w http.ResponseWriter, step Step, request Request, number int) {
	chunk := func(rest string, values ...any) {
		data(w, `{"id":%v,"object":"chat.completion.chunk","created":1,"model":%v,`+rest+`}`, append([]any{fmt.Sprint("chat_", number), request.Model}, values...)...)
	}
	finish := "stop"
	if step = step.offeredAs(request); step.tool == "" || step.text != "" {
		chunk(`"choices":[{"index":0,"delta":{"role":"assistant","content":%v}}]`, step.text)
	}
	if step.tool != "" {
		finish = "tool_calls"
		chunk(`"choices":[{"index":0,"delta":{"role":"assistant","tool_calls":[{"index":0,"id":%v,"type":"function","function":{"name":%v,"arguments":""}}]}}]`,
			fmt.Sprint("call_", number), step.tool)
		chunk(`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":%v}}]}}]`, string(step.args))
	}
	chunk(`"choices":[{"index":0,"delta":{},"finish_reason":%v}]`, cmp.Or(step.finish, finish))
	usage := step.usage()
	input := usage.InputTokens + usage.CacheReadTokens + usage.CacheWriteTokens
	chunk(`"choices":[],"usage":{"prompt_tokens":%v,"prompt_tokens_details":{"cached_tokens":%v,"cache_write_tokens":%v},"completion_tokens":%v,"total_tokens":%v}`,
		input, usage.CacheReadTokens, usage.CacheWriteTokens, usage.OutputTokens, input+usage.OutputTokens)
	data(w, "[DONE]")
}

// answerGemini streams a step in the form of Google's generateContent.
func answerGemini(w http.ResponseWriter, step Step, request Request, _ int) {
	part := fill(`{"text":%v}`, []any{step.text})
	if step = step.offeredAs(request); step.tool != "" {
		part = fill(`{"functionCall":{"name":%v,"args":%v}}`, []any{step.tool, step.args})
	}
	usage := step.usage()
	input := usage.InputTokens + usage.CacheReadTokens + usage.CacheWriteTokens
	data(w, `{"candidates":[{"index":0,"finishReason":"STOP","content":{"role":"model","parts":[%v]}}],`+
		`"usageMetadata":{"promptTokenCount":%v,"cachedContentTokenCount":%v,"candidatesTokenCount":%v,"totalTokenCount":%v}}`,
		json.RawMessage(part), input, usage.CacheReadTokens, usage.OutputTokens, input+usage.OutputTokens)
}

// answerEmbeddings takes no step. Each vector counts a text's words, so texts that share words lie close.
func answerEmbeddings(w http.ResponseWriter, r *http.Request) {
	var request struct{ Input []string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var items []string
	for i, text := range request.Input {
		var vector [64]int
		for word := range strings.FieldsSeq(strings.ToLower(text)) {
			hash := fnv.New32()
			hash.Write([]byte(word))
			vector[hash.Sum32()%uint32(len(vector))]++
		}
		items = append(items, fill(`{"index":%v,"embedding":%v}`, []any{i, vector}))
	}
	fmt.Fprintf(w, `{"data":[%s],"usage":{"prompt_tokens":%d,"total_tokens":%[2]d}}`, strings.Join(items, ","), InputTokens)
}
