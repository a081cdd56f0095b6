package chat

import (
	"encoding/json"
	"unicode/utf8"
)

// The roles of a Message.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
	// Result answers the tool call CallID.
	Result = "tool"
)

// Message is one entry of a conversation.
type Message struct {
	Role string `json:"role"`
	Text string `json:"text,omitempty"`
	// Images are data URLs.
	Images []string `json:"images,omitempty"`
	Calls  []Call   `json:"tool_calls,omitempty"`
	CallID string   `json:"tool_call_id,omitempty"`
	// Reasoning (DeepSeek) and Thoughts (OpenRouter) have to come back with the calls that they led to.
	Reasoning string            `json:"reasoning_content,omitempty"`
	Thoughts  []json.RawMessage `json:"reasoning_details,omitempty"`
}

// Call is the model's call of a tool.
type Call struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	// Extra holds the signature without which Gemini refuses the next request.
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// Tool is a function that the model may call.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

// sentMessage is a Message as the API takes it.
type sentMessage struct {
	Message
	// Content is a string unless there are images, since many servers take nothing else.
	Content any `json:"content"`
}

func (m Message) sent() sentMessage {
	type link struct {
		URL string `json:"url"`
	}
	type part struct {
		Type  string `json:"type"`
		Text  string `json:"text,omitempty"`
		Image link   `json:"image_url,omitzero"`
	}
	sent := sentMessage{m, m.Text}
	if sent.Text, sent.Images = "", nil; len(m.Images) > 0 {
		parts := []part{{Type: "text", Text: m.Text}}
		for _, image := range m.Images {
			parts = append(parts, part{Type: "image_url", Image: link{image}})
		}
		sent.Content = parts
	}
	return sent
}

// BytesPerToken errs low for prose, and is about right for code.
const BytesPerToken = 3

// Tokens estimates the size of text. No one tokenizer fits all models.
func Tokens(text string) int {
	plain := 0
	for i := range len(text) {
		if text[i] < utf8.RuneSelf {
			plain++
		}
	}
	return (plain+BytesPerToken-1)/BytesPerToken + (len(text)-plain+1)/2
}

// Size estimates the tokens of messages.
func Size(messages ...Message) (size int) {
	const framing, image = 8, 1000
	for _, m := range messages {
		size += framing + Tokens(m.Text) + Tokens(m.Reasoning) + image*len(m.Images)
		for _, call := range m.Calls {
			size += 2*framing + Tokens(call.Function.Name) + Tokens(call.Function.Arguments)
		}
	}
	return size
}

// Size estimates the tokens of the tool's declaration.
func (t Tool) Size() int { return 12 + Tokens(t.Name+t.Description+string(t.Parameters)) }
