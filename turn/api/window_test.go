package api

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/turn/chat"
)

// Whatever is trimmed, a request fits, keeps its prompt, and answers each call right after it.
func TestTrim(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	rapid.Check(t, func(t *rapid.T) {
		text := func() string {
			return strings.Repeat(rapid.SampledFrom([]string{"word ", "語"}).Draw(t, "unit"), rapid.IntRange(1, 4000).Draw(t, "size"))
		}
		h, room, prompt := &History{}, rapid.IntRange(1000, 8000).Draw(t, "room"), ""
		for step := range rapid.IntRange(1, 25).Draw(t, "steps") {
			if calls := rapid.IntRange(0, 3).Draw(t, "calls"); calls == 0 || step == 0 {
				h.Prompt, prompt = len(h.Messages), fmt.Sprintf("P%d.", step)
				h.add(chat.Message{Role: chat.User, Text: prompt + text(), Images: make([]string, step%2)})
			} else {
				answer := chat.Message{Role: chat.Assistant, Calls: make([]chat.Call, calls)}
				answer.Calls[0].Function.Arguments = text()
				h.add(answer)
				for range calls {
					h.add(chat.Message{Role: chat.Result, Text: text()})
				}
			}
			h.trim(room)
			sent, open := h.sent(), 0
			if size := chat.Size(sent...); size > room || !strings.HasPrefix(h.Messages[h.Prompt].Text, prompt) || !strings.HasPrefix(sent[0].Text, "P0.") {
				t.Fatalf("%d tokens in %d, with the prompt %.10q", size, room, h.Messages[h.Prompt].Text)
			}
			for _, m := range append(sent, chat.Message{}) {
				if (m.Role == chat.Result) != (open > 0) {
					t.Fatalf("a message of %q comes with %d calls open", m.Role, open)
				}
				open = max(open-1, len(m.Calls))
			}
		}
	})
}
