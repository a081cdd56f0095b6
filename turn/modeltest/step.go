package modeltest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"keel/policy"
)

// A Step is the model's answer to one request.
type Step struct {
	text  string
	shell string
	// tool is a tool of server, or else a CLI's own.
	server, tool string
	args         json.RawMessage
	tokens       *policy.Usage
	finish       string

	status  int
	headers map[string]string
	failure APIError
	// A step that repeats stays at the head of the script once it is reached.
	repeats, reached bool

	decide func(context.Context, Request) Step
}

// Say answers with text, which ends the turn.
func Say(text string) Step { return Step{text: text} }

// Shell runs a command with the CLI's shell tool.
func Shell(command string) Step { return Step{shell: command} }

// Call calls a tool of the MCP server named keel. args is encoded as JSON.
func Call(tool string, args any) Step {
	step := CallTool(tool, args)
	step.server = "mcp__keel"
	return step
}

// CallTool calls a tool by the name that one CLI has for it, such as claude's Write.
func CallTool(name string, args any) Step {
	encoded, err := json.Marshal(args)
	if err != nil {
		panic(fmt.Sprintf("modeltest: the arguments of %s: %v", name, err))
	}
	return Step{tool: name, args: encoded}
}

// Saying has a tool call of Chat Completions come with text.
func (s Step) Saying(text string) Step {
	s.text = text
	return s
}

// CutOff makes a step of Chat Completions end at the limit of output.
func (s Step) CutOff() Step {
	s.finish = "length"
	return s
}

// Using makes a step report these tokens.
func (s Step) Using(tokens policy.Usage) Step {
	s.tokens = &tokens
	return s
}

func (s Step) usage() policy.Usage {
	if s.tokens == nil {
		return policy.Usage{InputTokens: InputTokens, OutputTokens: OutputTokens}
	}
	return *s.tokens
}

// APIError is the error object of both APIs.
type APIError struct {
	Type     string `json:"type"`
	Code     string `json:"code,omitempty"`
	Message  string `json:"message"`
	ResetsAt int64  `json:"resets_at,omitempty"`
}

// Fail answers with an HTTP error. Since the CLIs retry, it does so for every
// request until [Model.Then] is called, unless it is made [Step.Once].
func Fail(status int, headers map[string]string) Step {
	kind, known := map[int]string{
		http.StatusBadRequest:      "invalid_request_error",
		http.StatusUnauthorized:    "authentication_error",
		http.StatusTooManyRequests: "rate_limit_error",
		529:                        "overloaded_error",
	}[status]
	if !known {
		kind = "api_error"
	}
	return Step{status: status, headers: headers, repeats: true, failure: APIError{Type: kind, Message: fmt.Sprint("scripted HTTP ", status)}}
}

// With gives a [Fail] its error object.
func (s Step) With(failure APIError) Step {
	s.failure = failure
	return s
}

// Once makes a [Fail] answer one request only.
func (s Step) Once() Step {
	s.repeats = false
	return s
}

// Decide picks the step when its request has come, for an answer that depends on a tool's result.
// It does not run on the test's goroutine.
func Decide(decide func(Request) Step) Step {
	return Step{decide: func(_ context.Context, request Request) Step { return decide(request) }}
}

// Hold returns a step that answers as then does, but only once release is called.
// reached is closed when its request has come.
func Hold(then Step) (step Step, reached <-chan struct{}, release func()) {
	came := make(chan struct{})
	released, release := context.WithCancel(context.Background())
	return Step{decide: func(ctx context.Context, _ Request) Step {
		close(came)
		select {
		case <-released.Done():
		case <-ctx.Done():
		}
		return then
	}}, came, release
}
