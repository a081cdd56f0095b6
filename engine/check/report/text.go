package report

import (
	"fmt"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/turn/process"
)

// trace keeps the two ends of a failure's trace.
type trace struct{ ends process.Excerpt }

// traceText leaves room for the mark of a cut.
const traceText = traceSize - 40

func (t *trace) line(s string) {
	t.ends.Limit = traceText
	fmt.Fprintln(&t.ends, s)
}

func (t *trace) String() string { return strings.TrimSpace(t.ends.String()) }

// Excerpt keeps the parts of an output that a reader needs: its start, the first
// complaints after that, and its end.
type Excerpt struct {
	ends       process.Excerpt
	written    int
	complaints []byte
	following  int
}

const (
	excerptStart      = 2000
	excerptComplaints = 4000
	excerptEnd        = 6000
)

var complaintWords = []string{"rror", "ERROR", "FAIL", "ailed", "panic", "not ok", "✖", "●"}

func (e *Excerpt) line(s string) {
	pastStart := e.written >= excerptStart
	s = clipLine(s) + "\n"
	if fmt.Fprint(e, s); !pastStart || len(e.complaints)+len(s) > excerptComplaints {
		return
	}
	if slices.ContainsFunc(complaintWords, func(word string) bool { return strings.Contains(s, word) }) {
		e.following = 6
	}
	if e.following > 0 {
		e.following--
		e.complaints = append(e.complaints, s...)
	}
}

func (e *Excerpt) Write(p []byte) (int, error) {
	e.ends.Start, e.ends.Limit, e.written = excerptStart, excerptStart+excerptEnd, e.written+len(p)
	return e.ends.Write(p)
}

func clipLine(s string) string {
	if len(s) > 1000 {
		return s[:1000] + " [… line cut …]"
	}
	return s
}

func (e *Excerpt) String() string {
	text := e.ends.String()
	if !strings.Contains(text, string(e.complaints[:min(len(e.complaints), 200)])) {
		text = e.ends.Around("[… among them …]\n" + string(e.complaints) + "[… the end follows …]\n")
	}
	return strings.TrimSpace(text)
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
