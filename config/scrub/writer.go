package scrub

import "io"

// Writer passes a stream on without secrets, however it is cut into writes.
type Writer struct {
	to io.Writer
	// tail may be the start of a secret. Its first sent bytes have been passed on.
	tail string
	sent int
}

// NewWriter returns a writer that has to be flushed at the stream's end.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to} }

func (w *Writer) Write(p []byte) (int, error) {
	if !Active() {
		return w.to.Write(p)
	}
	text := w.tail + string(p)
	spans, open := hidden.Load().find(text)
	for _, s := range spans {
		if s.start < open && open < s.end {
			open = s.start
		}
	}
	// Someone may be waiting for this line, and so few characters give nothing away.
	end := open
	if open < len(text) && len(text)-open < MinLength && text[len(text)-1] == '\n' {
		end = len(text)
	}
	end = max(end, w.sent)
	out := without(text, spans, w.sent, end)
	w.tail, w.sent = text[open:], end-open
	return len(p), w.pass(out)
}

// Flush passes on what was held back.
func (w *Writer) Flush() error {
	spans, _ := hidden.Load().find(w.tail)
	out := without(w.tail, spans, w.sent, len(w.tail))
	w.tail, w.sent = "", 0
	return w.pass(out)
}

func (w *Writer) pass(text string) (err error) {
	if text != "" {
		_, err = w.to.Write([]byte(text))
	}
	return err
}

// Records scrubs a stream of which each write is complete in itself, such as a log.
type Records struct{ To io.Writer }

func (r Records) Write(p []byte) (int, error) {
	_, err := r.To.Write(Bytes(p))
	return len(p), err
}

// ReadFrom copies through a quarter of [io.Copy]'s buffer, since each running child keeps two for as long as it lives.
func (w *Writer) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, 8<<10))
}
