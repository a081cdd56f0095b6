package chat_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/modeltest"
)

func open(t *testing.T, agent policy.Agent) *chat.Client {
	t.Helper()
	client, err := chat.New(agent, modeltest.Key+"\r\n", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// canned is a client of a server that gives every request the same answer.
func canned(t *testing.T, preset string, status int, retryAfter, body string) *chat.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return open(t, policy.Agent{Endpoint: preset + server.URL, Model: "m"})
}

func events(chunks ...string) string {
	return ": busy\r\n\r\ndata: " + strings.Join(chunks, "\r\n\r\ndata:") + "\r\n\r\n"
}

func hello() []chat.Message { return []chat.Message{{Role: chat.User, Text: "hello"}} }

func TestDialects(t *testing.T) {
	const hi = `{"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}],"error":null`
	for name, c := range map[string]struct {
		preset, body, want string
		usage              policy.Usage
	}{
		"OpenRouter's cost": {"", events(hi+`}`, `{"usage":{"prompt_tokens":9,"completion_tokens":2,"cost":0.5}}`, "[DONE]"), "hi", policy.Usage{InputTokens: 9, OutputTokens: 2, CostUSD: 0.5}},
		"DeepSeek's cache":  {"", events(hi + `,"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_cache_hit_tokens":8}}`), "hi", policy.Usage{InputTokens: 1, OutputTokens: 2, CacheReadTokens: 8, Unpriced: true}},
		"Groq's usage":      {"", events(hi + `,"x_groq":{"usage":{"prompt_tokens":9,"completion_tokens":2}}}`), "hi", policy.Usage{InputTokens: 9, OutputTokens: 2, Unpriced: true}},
		"no usage":          {"", events(hi + `}`), "hi", policy.Usage{InputTokens: 10, OutputTokens: 9, Unpriced: true}},
		"local and whole":   {"LM Studio=", `{"choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":9,"completion_tokens":2}}`, "hi", policy.Usage{InputTokens: 9, OutputTokens: 2}},
		"Gemini's calls and thinking": {"", events(
			`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"a","arguments":"{}"},"extra_content":"sig"},{"function":{"name":"b","arguments":"{}"}}]},"finish_reason":"stop"}],` +
				`"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":50}}`), `a{}"sig"b{}`, policy.Usage{InputTokens: 9, OutputTokens: 41, Unpriced: true}},
		"interleaved calls": {"", events(
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"1","function":{"name":"a","arguments":"["}},{"index":1,"id":"2","function":{"name":"b"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"]"}}]}}],"usage":{"prompt_tokens":9}}`, "[DONE]"), "a[]b{}", policy.Usage{InputTokens: 9, Unpriced: true}},
	} {
		client := canned(t, c.preset, http.StatusOK, "", c.body)
		reply, err := client.Complete(t.Context(), hello(), nil)
		parts := []string{reply.Text}
		for _, call := range reply.Calls {
			parts = append(parts, call.Function.Name, call.Function.Arguments, string(call.Extra))
		}
		if got := strings.Join(parts, ""); err != nil || got != c.want || client.Spent != c.usage {
			t.Errorf("%s: got %q, %+v, %v", name, got, client.Spent, err)
		}
	}
}

func TestFailures(t *testing.T) {
	for i, c := range []struct {
		status      int
		after, body string
		want        policy.Ending
		retries     int
	}{
		{401, "", `{"error":{"message":"bad key ` + modeltest.Key + `"}}`, policy.NotLoggedIn, 0},
		{400, "", `[{"error":{"code":400,"message":"API key not valid."}}]`, policy.NotLoggedIn, 0},
		{429, "", `{"error":{"message":"pay","code":"insufficient_quota"}}`, policy.NotLoggedIn, 0},
		{429, "0", `slow down`, policy.RateLimited, 5},
		{429, "3600", `{}`, policy.RateLimited, 0},
		{429, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), `{}`, policy.RateLimited, 0},
		{429, "", `[{"error":{"message":"quota","details":[{"retryDelay":"3600s"}]}}]`, policy.RateLimited, 0},
		{400, "", `{"error":{"message":"the request exceeds the available context size"}}`, policy.ContextFull, 0},
		{404, "", `{"error":"model not found"}`, policy.Crashed, 0},
		{200, "", events(`{"choices":[{"delta":{"content":"half"}}]}`), policy.Overloaded, 2},
		{200, "", events(`{"error":{"code":402,"message":"no credit"}}`), policy.NotLoggedIn, 0},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			client, retries := canned(t, "", c.status, c.after, c.body), 0
			client.OnRetry = func(string) { retries++ }
			_, err := client.Complete(t.Context(), hello(), nil)
			failure, ok := errors.AsType[*chat.Error](err)
			if !ok || failure.Ending != c.want || retries != c.retries || strings.Contains(err.Error(), modeltest.Key) || client.Spent != (policy.Usage{}) {
				t.Fatalf("got %+v after %d retries", err, retries)
			}
			if c.want == policy.RateLimited && c.retries == 0 && time.Until(failure.RetryAt) < 30*time.Minute {
				t.Errorf("retry at %s", failure.RetryAt)
			}
		})
	}
}

func TestStructured(t *testing.T) {
	type answer struct {
		Count int `json:"count"`
	}
	refused := modeltest.Fail(http.StatusBadRequest, nil).With(modeltest.APIError{Message: "This response_format type is unavailable now"}).Once()
	model := modeltest.Start(t, refused, modeltest.Say(`{"count":1}`).CutOff(), modeltest.Say(`{"count":"2"}`), modeltest.Say("<think>{</think>Here:\n```json\n{\"count\":3}\n```"))
	client := open(t, model.Agent())
	got, err := chat.Structured[answer](t.Context(), client, hello(), nil)
	requests := model.Requests()
	if err != nil || got.Count != 3 || client.Spent.InputTokens != 3*modeltest.InputTokens {
		t.Fatalf("got %+v, %v, %+v", got, err, client.Spent)
	}
	for i, want := range []string{`"type":"json_schema"`, `"type":"json_object"`, "cut off", "does not fit the schema"} {
		if !strings.Contains(string(requests[i].Body), want) {
			t.Errorf("request %d lacks %q: %s", i, want, requests[i].Body)
		}
	}

	model.Then(modeltest.Say(`{}`), modeltest.Say(`{"count":`), modeltest.Say(`{"count":4}`))
	if got, err = chat.Structured(t.Context(), client, hello(), func(answer) error { return errors.New("it is even") }); got.Count != 0 || !strings.Contains(fmt.Sprint(err), "it is even") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEmbed(t *testing.T) {
	texts := strings.Split(strings.Repeat("a,", 100)+"b,a", ",")
	vectors, err := open(t, modeltest.Start(t).Agent()).Embed(t.Context(), texts)
	if err != nil || fmt.Sprint(vectors[0]) != fmt.Sprint(vectors[101]) || fmt.Sprint(vectors[0]) == fmt.Sprint(vectors[100]) {
		t.Errorf("got %v", err)
	}
	if _, err := canned(t, "", http.StatusOK, "", `{"data":[]}`).Embed(t.Context(), texts); err == nil {
		t.Error("an answer with no vectors was taken")
	}
}

func TestResolve(t *testing.T) {
	for endpoint, want := range map[string]string{
		"Groq":                               "{groq https://api.groq.com/openai/v1 GROQ_API_KEY 128000 false true}",
		"llama.cpp=http://gpu:1/v1/":         "{llamacpp http://gpu:1/v1  4096 true false}",
		"https://h.test/v1/chat/completions": "{h.test https://h.test/v1  32768 false false}",
		"openruoter":                         `did you mean "openrouter"?`,
		"https://me:pw@h.test/v1":            "no password",
		"file:///v1":                         "https://host/v1",
		"":                                   "needs an endpoint",
	} {
		resolved, err := chat.Resolve(policy.Agent{Endpoint: endpoint, Model: "m"})
		if got := fmt.Sprint(resolved, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", endpoint, got, want)
		}
	}
}
