package process

import (
	"fmt"
	"strings"
)

// An Excerpt keeps the start and the end of any amount of output, in Limit bytes.
type Excerpt struct {
	Limit      int
	head, tail []byte
	written    int
}

func (e *Excerpt) Write(output []byte) (int, error) {
	half := e.Limit / 2
	first := min(len(output), half-len(e.head))
	e.head, e.tail, e.written = append(e.head, output[:first]...), append(e.tail, output[first:]...), e.written+len(output)
	if len(e.tail) > e.Limit {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-half:]...)
	}
	return len(output), nil
}

// String marks what was cut.
func (e *Excerpt) String() string {
	tail, mark := e.tail[max(0, len(e.tail)-e.Limit/2):], ""
	if cut := e.written - len(e.head) - len(tail); cut > 0 {
		mark = fmt.Sprintf("\n[… %d bytes cut …]\n", cut)
	}
	return strings.ToValidUTF8(string(e.head)+mark+string(tail), "\uFFFD")
}
