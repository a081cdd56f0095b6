package report

import (
	"fmt"
	"strings"

	"keel/config/pattern"
)

// window keeps the start and the end of a text of any length.
type window struct {
	head, tail []byte
	dropped    int
}

func (w *window) add(text string, headSize, tailSize int) {
	n := min(len(text), headSize-len(w.head))
	w.head = append(w.head, text[:n]...)
	w.tail = append(w.tail, text[n:]...)
	if len(w.tail) > 2*tailSize {
		w.trim(tailSize)
	}
}

func (w *window) trim(tailSize int) {
	if extra := len(w.tail) - tailSize; extra > 0 {
		w.dropped += extra
		w.tail = w.tail[:copy(w.tail, w.tail[extra:])]
	}
}

// text joins the two ends, with between in the place of what was cut.
func (w *window) text(tailSize int, between string) string {
	w.trim(tailSize)
	cut := ""
	if w.dropped > 0 {
		cut = fmt.Sprintf("\n[... %d bytes cut ...]\n%s", w.dropped, between)
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(w.head)+cut+string(w.tail), ""))
}

// trace is a window that fits a failure's trace, with the mark of its cut.
type trace struct{ window }

const traceEnd = traceSize/2 - 20

func (t *trace) line(s string)  { t.add(s+"\n", traceEnd, traceEnd) }
func (t *trace) String() string { return t.text(traceEnd, "") }

func clip(s string, size int) string {
	if len(s) <= size {
		return strings.TrimSpace(s)
	}
	var w window
	w.add(s, size/2-20, size/2-20)
	return w.text(size/2-20, "")
}

// Excerpt keeps the parts of an output that a reader needs: its start, the first
// complaints after that, and its end.
type Excerpt struct {
	window
	complaints []byte
	following  int
}

const (
	excerptHead       = 2000
	excerptComplaints = 4000
	excerptTail       = 6000
)

var complaintWords = []string{"rror", "ERROR", "FAIL", "ailed", "panic", "not ok", "✖", "●"}

func (e *Excerpt) line(s string) {
	s = clipLine(s) + "\n"
	pastHead := len(e.head) == excerptHead
	e.add(s, excerptHead, excerptTail)
	if !pastHead || len(e.complaints)+len(s) > excerptComplaints {
		return
	}
	for _, word := range complaintWords {
		if strings.Contains(s, word) {
			e.following = 6
			break
		}
	}
	if e.following > 0 {
		e.following--
		e.complaints = append(e.complaints, s...)
	}
}

func (e *Excerpt) Write(p []byte) (int, error) {
	e.add(string(p), excerptHead, excerptTail)
	return len(p), nil
}

func clipLine(s string) string {
	if len(s) > 1000 {
		return s[:1000] + " [... line cut ...]"
	}
	return s
}

func (e *Excerpt) String() string {
	e.trim(excerptTail)
	if len(e.complaints) == 0 || strings.Contains(string(e.tail), string(e.complaints[:min(len(e.complaints), 200)])) {
		return e.text(excerptTail, "")
	}
	return e.text(excerptTail, "[... among them ...]\n"+string(e.complaints)+"[... the end follows ...]\n")
}

var terminalCodes = pattern.Lazy(`\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B|[\x00\x1b]`)

// Uncoloured drops a terminal's codes.
func Uncoloured(s string) string {
	if strings.IndexByte(s, 0x1b) >= 0 || strings.IndexByte(s, 0) >= 0 {
		return terminalCodes().ReplaceAllString(s, "")
	}
	return s
}

// plain drops colours, and makes paths in the tree relative, so that two trees'
// outputs compare and an agent is not sent to a folder that is not its own.
func plain(s, root string) string {
	if s = Uncoloured(s); strings.Contains(s, root) {
		s = strings.ReplaceAll(strings.ReplaceAll(s, "file://"+root+"/", ""), root+"/", "")
	}
	return s
}
