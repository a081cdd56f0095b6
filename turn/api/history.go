package api

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"keel/turn/chat"
)

// History is a conversation, without its system prompt, and what it has shown of the model.
type History struct {
	Messages []chat.Message `json:"messages"`
	// Prompt is the index of the message that began the latest turn.
	Prompt int `json:"prompt"`
	// Trimmed says that messages have been dropped.
	Trimmed bool `json:"trimmed,omitempty"`
	// Window is set once the service has refused a request that the configured one allowed.
	Window  int  `json:"window,omitempty"`
	NoTools bool `json:"no_tools,omitempty"`

	path string
}

// NewHistory starts a conversation that is kept at path.
func NewHistory(path string) (*History, error) {
	return &History{path: path}, os.MkdirAll(filepath.Dir(path), 0o700)
}

// LoadHistory reads the conversation at path.
func LoadHistory(path string) (*History, error) {
	h := &History{path: path}
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return h, json.Unmarshal(saved, h)
}

// Save replaces the file in one step, so that a crash leaves the earlier state.
func (h *History) Save() error {
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return renameio.WriteFile(h.path, encoded, 0o600, renameio.WithTempDir(filepath.Dir(h.path)))
}

// Begin adds a turn's prompt, after closing whatever an interrupted turn left open.
func (h *History) Begin(prompt chat.Message) error {
	if last := len(h.Messages) - 1; last >= 0 && h.Messages[last].Role == chat.User {
		if strings.Contains(prompt.Text, h.Messages[last].Text) {
			h.Messages = h.Messages[:last] // It is being sent again.
		}
	} else if last >= 0 {
		start := h.stepAt(last)
		calls := h.Messages[start].Calls
		for _, call := range calls[min(last-start, len(calls)):] {
			h.add(chat.Message{Role: chat.Result, CallID: call.ID, Text: "The turn was interrupted. This call may or may not have run."})
		}
		if len(calls) > 0 {
			h.add(chat.Message{Role: chat.Assistant, Text: "[interrupted]"})
		}
	}
	h.Prompt = len(h.Messages)
	h.add(prompt)
	return h.Save()
}

func (h *History) add(messages ...chat.Message) {
	for _, m := range messages {
		if strings.TrimSpace(m.Text) == "" && m.Calls == nil { // Several services refuse an empty message.
			m.Text = "[empty]"
		}
		h.Messages = append(h.Messages, m)
	}
}

// stepAt returns where the step of message i starts: a call and its results go together.
func (h *History) stepAt(i int) int {
	for i > 0 && h.Messages[i].Role == chat.Result {
		i--
	}
	return i
}

// sent returns the messages with no two of the user's in a row, which many chat templates refuse.
func (h *History) sent() (messages []chat.Message) {
	for i, m := range h.Messages {
		if i == 0 && h.Trimmed {
			m.Text += "\n\n[Earlier steps were left out to fit your context. The files show their effect.]"
		}
		if last := len(messages) - 1; last >= 0 && m.Role == chat.User && messages[last].Role == chat.User {
			messages[last].Text += "\n\n" + m.Text
			messages[last].Images = slices.Concat(messages[last].Images, m.Images)
		} else {
			messages = append(messages, m)
		}
	}
	return messages
}
