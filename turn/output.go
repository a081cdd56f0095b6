package turn

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
)

// maxLine leaves room for an event that holds an image.
const maxLine = 16 << 20

// events decodes JSON lines as they are written.
type events[Event any] struct {
	handle func(Event)
	// skipped hears of lines that are too long.
	skipped func(string)
	line    []byte
	// skipping is set for the rest of such a line.
	skipping bool
}

func (e *events[Event]) Write(output []byte) (int, error) {
	for part := range bytes.Lines(output) {
		if !e.skipping && len(e.line)+len(part) > maxLine {
			e.line, e.skipping = nil, true
			e.skipped("keel skipped a line of the agent's output that is longer than 16 MB")
		}
		if !e.skipping {
			e.line = append(e.line, part...)
		}
		if part[len(part)-1] == '\n' {
			e.flush()
		}
	}
	return len(output), nil
}

// flush ends the line. What is not JSON, such as a wrapper script's banner, is dropped.
func (e *events[Event]) flush() {
	var event Event
	err := json.Unmarshal(e.line, &event)
	e.line, e.skipping = nil, false
	// Events of different types give one name to fields of different shapes. The other fields still count.
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err == nil || mismatch {
		e.handle(event)
	}
}

// A tail keeps the end of what is written to it.
type tail struct {
	limit   int
	kept    []byte
	written int
}

func (t *tail) Write(output []byte) (int, error) {
	t.written += len(output)
	if t.kept = append(t.kept, output...); len(t.kept) > 2*t.limit {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-t.limit:]...)
	}
	return len(output), nil
}

func (t *tail) String() string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.kept[max(0, len(t.kept)-t.limit):]), "\uFFFD"))
	if t.written > t.limit {
		return "[cut] " + text
	}
	return text
}
