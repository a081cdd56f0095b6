package process

import (
	"cmp"
	"fmt"
	"strings"
)

// An Excerpt keeps the start and the end of any amount of output, in Limit bytes.
type Excerpt struct {
	Limit int
	// Start is the start's share of them, if not half.
	Start      int
	head, tail []byte
	written    int
}

func (e *Excerpt) Write(output []byte) (int, error) {
	first := min(len(output), e.start()-len(e.head))
	e.head, e.tail, e.written = append(e.head, output[:first]...), append(e.tail, output[first:]...), e.written+len(output)
	if len(e.tail) > 2*e.Limit {
		e.tail = append(e.tail[:0], e.end()...)
	}
	return len(output), nil
}

func (e *Excerpt) start() int { return cmp.Or(e.Start, e.Limit/2) }

func (e *Excerpt) end() []byte { return e.tail[max(0, len(e.tail)-e.Limit+e.start()):] }

// String marks what was cut.
func (e *Excerpt) String() string { return e.Around("") }

// Around is [Excerpt.String] with a text in the place of what was cut.
func (e *Excerpt) Around(between string) string {
	tail, mark := e.end(), ""
	if cut := e.written - len(e.head) - len(tail); cut > 0 {
		mark = fmt.Sprintf("\n[… %d bytes cut …]\n%s", cut, between)
	}
	return strings.ToValidUTF8(string(e.head)+mark+string(tail), "\uFFFD")
}
