package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keel/policy"
	"keel/turn/chat"
)

const (
	// longestAnswer is the most that is kept free for the model's answer.
	longestAnswer = 16_384
	// leastRoom is what a conversation needs beside the instructions and the tools.
	leastRoom = 500
	// leastText is the size below which no message is cut.
	leastText = 40
	// longestResult bounds a tool's result, in bytes, however large the window.
	longestResult = 30_000
)

func (t *Turn) window() int { return min(t.Client.Window, cmp.Or(t.History.Window, t.Client.Window)) }

// room is how many estimated tokens a request may have.
func (t *Turn) room() int {
	return int(float64(t.window()-min(t.window()/4, longestAnswer)) / t.density)
}

// resultBytes leaves room for a few results at once.
func (t *Turn) resultBytes() int { return min(longestResult, t.room()/5*chat.BytesPerToken) }

func (t *Turn) system(addition string) chat.Message {
	conventions := policy.Clip(t.Conventions, t.window()/10*chat.BytesPerToken)
	return chat.Message{Role: chat.System, Text: strings.TrimSpace(t.System + "\n\n" + strings.TrimSpace(conventions+"\n\n"+addition))}
}

// fit returns the system prompt and the conversation, in at most room tokens.
func (t *Turn) fit(system chat.Message, room int) ([]chat.Message, error) {
	h := t.History
	if room -= chat.Size(system); room < leastRoom {
		return nil, &chat.Error{Ending: policy.ContextFull, Message: fmt.Sprintf(
			"the instructions alone take about %d tokens, too many for a window of %d: give the agent less guidance, or raise its window", chat.Size(system), t.window())}
	}
	prompt := h.Messages[h.Prompt].Text
	if h.trim(room) {
		t.Host.Notice(fmt.Sprintf("keel trimmed the conversation to fit the model's window of %d tokens", t.window()))
	}
	if h.Messages[h.Prompt].Text != prompt {
		t.Host.Notice("the turn's prompt is too long for that window, and its middle was cut")
	}
	return append([]chat.Message{system}, h.sent()...), nil
}

// trim makes the conversation fit room, and reports whether it had to. It gives up old results
// first, then old steps. The first prompt, the latest one and the latest step stay, if only in part.
func (h *History) trim(room int) bool {
	const framing = 40 // For the remark that steps were left out.
	size := chat.Size(h.Messages...)
	if room -= framing; size <= room {
		return false
	}
	// To trim well below the limit keeps the next requests' prefix the same, for the provider's cache.
	goal, latest := room*2/3, h.stepAt(len(h.Messages)-1)
	for i := 0; i < latest && size > goal; i++ {
		m := &h.Messages[i]
		size -= chat.Size(*m)
		if m.Role == chat.Result && chat.Tokens(m.Text) > leastText {
			m.Text = "[left out to fit your context: call again if you need it]"
		} else if i != h.Prompt {
			dropImages(m)
		}
		size += chat.Size(*m)
	}

	var kept []chat.Message
	prompt, dropping := h.Prompt, false
	for i, m := range h.Messages {
		if m.Role != chat.Result {
			dropping = size > goal && i > 0 && i != prompt && i < latest
		}
		if i == prompt {
			h.Prompt = len(kept)
		}
		if dropping {
			size, h.Trimmed = size-chat.Size(m), true
		} else {
			kept = append(kept, m)
		}
	}
	h.Messages = kept

	for size > room {
		if !shorten(largest(h.Messages), size-room) {
			break // The service has the last word.
		}
		size = chat.Size(h.Messages...)
	}
	return true
}

func largest(messages []chat.Message) *chat.Message {
	best, most := 0, 0
	for i, m := range messages {
		if size := chat.Size(m); size > most {
			best, most = i, size
		}
	}
	return &messages[best]
}

// shorten takes some of excess tokens off a message, and reports whether it could.
func shorten(m *chat.Message, excess int) bool {
	before := chat.Size(*m)
	switch tokens := chat.Tokens(m.Text); {
	case tokens > 2*leastText:
		keep := max(leastText, tokens/2, tokens-excess-leastText)
		m.Text = policy.Clip(m.Text, len(m.Text)*keep/tokens)
	case m.Images != nil:
		dropImages(m)
	default:
		m.Calls, m.Reasoning = slices.Clone(m.Calls), policy.Clip(m.Reasoning, leastText)
		for i := range m.Calls {
			m.Calls[i].Function.Arguments = "{}"
		}
	}
	return chat.Size(*m) < before
}

func dropImages(m *chat.Message) {
	if m.Images != nil {
		m.Text, m.Images = m.Text+"\n[images left out]", nil
	}
}
