package chat

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"keel/policy"
)

// Reply is the model's answer to one request.
type Reply struct {
	Message
	// CutOff says that the model reached its limit of output before it had finished.
	CutOff bool
	// PromptTokens is the request's size as the service counted it, or 0.
	PromptTokens int
}

type offer struct {
	Type     string `json:"type"`
	Function Tool   `json:"function"`
}

type format struct {
	Type   string `json:"type"`
	Schema struct {
		Name   string          `json:"name"`
		Schema json.RawMessage `json:"schema"`
	} `json:"json_schema,omitzero"`
}

// Complete streams the model's next message.
func (c *Client) Complete(ctx context.Context, messages []Message, tools []Tool) (Reply, error) {
	return c.complete(ctx, messages, tools, format{})
}

func (c *Client) complete(ctx context.Context, messages []Message, tools []Tool, shape format) (Reply, error) {
	var request struct {
		Model    string        `json:"model"`
		Messages []sentMessage `json:"messages"`
		Tools    []offer       `json:"tools,omitempty"`
		Format   format        `json:"response_format,omitzero"`
		Effort   string        `json:"reasoning_effort,omitempty"`
		Stream   bool          `json:"stream"`
		Options  struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	request.Model, request.Effort, request.Format, request.Stream, request.Options.Usage = c.Model, c.Effort, shape, true, true
	size := Size(messages...)
	for _, message := range messages {
		request.Messages = append(request.Messages, message.sent())
	}
	for _, tool := range tools {
		request.Tools, size = append(request.Tools, offer{"function", tool}), size+tool.Size()
	}

	var reply Reply
	err := c.post(ctx, "/chat/completions", request, func(body io.Reader) error {
		var s stream
		err := s.read(body, c.OnData)
		if reply = s.reply(); err == nil || s.usage.Prompt > 0 {
			c.spend(s.usage, policy.Usage{InputTokens: int64(size), OutputTokens: int64(Size(reply.Message))})
		}
		if err == nil && s.finish == "content_filter" {
			return &Error{Ending: policy.Crashed, Message: "the service's content filter stopped the answer"}
		}
		return err
	})
	return reply, err
}

// A chunk is one event of a stream, or the whole answer of a server that does not stream.
type chunk struct {
	Choices []struct {
		Delta   *delta `json:"delta"`
		Message *delta `json:"message"`
		Finish  string `json:"finish_reason"`
	} `json:"choices"`
	Usage *tokens `json:"usage"`
	Groq  struct {
		Usage *tokens `json:"usage"`
	} `json:"x_groq"`
	Error *json.RawMessage `json:"error"`
}

type delta struct {
	Content   string            `json:"content"`
	Refusal   string            `json:"refusal"`
	Reasoning string            `json:"reasoning_content"`
	Thoughts  []json.RawMessage `json:"reasoning_details"`
	Calls     []struct {
		Call
		Index int `json:"index"`
	} `json:"tool_calls"`
}

// A stream gathers chunks into a reply.
type stream struct {
	text, reasoning strings.Builder
	thoughts        []json.RawMessage
	calls           []*growingCall
	usage           tokens
	finish          string
}

type growingCall struct {
	Call
	index     int
	arguments strings.Builder
}

func (s *stream) read(body io.Reader, heard func()) error {
	buffered := bufio.NewReader(body)
	if first, _ := buffered.Peek(1); string(first) == "{" {
		heard()
		whole, err := io.ReadAll(buffered)
		if err != nil {
			return err
		}
		return s.take(whole)
	}
	lines := bufio.NewScanner(buffered)
	lines.Buffer(nil, maxResponse)
	for lines.Scan() {
		// A comment only keeps the connection open, and is no sign that the model works.
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !isData || len(data) == 0 {
			continue
		}
		if heard(); string(data) == "[DONE]" {
			return nil
		}
		if err := s.take(data); err != nil {
			return err
		}
	}
	if s.finish == "" {
		return cmp.Or(lines.Err(), errors.New("the stream ended before the answer did; is this the base URL of an OpenAI-compatible API?"))
	}
	return nil
}

func (s *stream) take(data []byte) error {
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return errors.New("the answer is no chat completion: " + err.Error())
	}
	s.usage = *cmp.Or(c.Usage, c.Groq.Usage, &s.usage)
	if c.Error != nil {
		return readFault(0, *c.Error)
	}
	for _, choice := range c.Choices {
		d := cmp.Or(choice.Delta, choice.Message, &delta{})
		s.finish, s.thoughts = cmp.Or(choice.Finish, s.finish), append(s.thoughts, d.Thoughts...)
		s.text.WriteString(d.Content + d.Refusal)
		s.reasoning.WriteString(d.Reasoning)
		for _, part := range d.Calls {
			call := s.call(part.Index, part.ID, part.Function.Name)
			call.ID, call.Function.Name = cmp.Or(call.ID, part.ID), cmp.Or(call.Function.Name, part.Function.Name)
			if call.arguments.WriteString(part.Function.Arguments); part.Extra != nil {
				call.Extra = part.Extra
			}
		}
	}
	if s.finish == "error" || s.finish == "insufficient_system_resource" {
		return errors.New("the service broke off its answer")
	}
	return nil
}

// call finds the call that a part continues. Gemini and Ollama may give each call the same index, or none.
func (s *stream) call(index int, id, name string) *growingCall {
	for _, call := range slices.Backward(s.calls) {
		if call.index == index {
			if id == call.ID && id != "" || id == "" && (name == "" || !json.Valid([]byte(call.arguments.String()))) {
				return call
			}
			break
		}
	}
	s.calls = append(s.calls, &growingCall{index: index})
	return s.calls[len(s.calls)-1]
}

func (s *stream) reply() Reply {
	reply := Reply{Message{Role: Assistant, Text: s.text.String()}, s.finish == "length", int(s.usage.Prompt)}
	for _, call := range s.calls {
		call.ID, call.Type, call.Function.Arguments = cmp.Or(call.ID, rand.Text()[:9]), "function", cmp.Or(call.arguments.String(), "{}")
		reply.Calls = append(reply.Calls, call.Call)
	}
	if len(reply.Calls) > 0 {
		reply.Reasoning, reply.Thoughts = s.reasoning.String(), s.thoughts
	}
	return reply
}
