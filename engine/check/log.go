package check

import (
	"bufio"
	"fmt"
	"os"

	"keel/config/pattern"
)

const maxLogSize = 32 << 20

// logFile holds the output of one run, up to a size.
type logFile struct {
	path    string
	file    *os.File
	buffer  *bufio.Writer
	written int64
}

var unsafeInName = pattern.Lazy(`\W+`)

func createLog(dir, check, tree string) (*logFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, fmt.Sprintf("%.40s-%.8s-*.log", unsafeInName().ReplaceAllString(check, "-"), tree))
	if err != nil {
		return nil, err
	}
	return &logFile{path: file.Name(), file: file, buffer: bufio.NewWriter(file)}, nil
}

func (l *logFile) Write(p []byte) (int, error) {
	room := max(0, maxLogSize-l.written)
	l.written += int64(len(p))
	_, err := l.buffer.Write(p[:min(int64(len(p)), room)])
	return len(p), err
}

// close ends the log. One that was cut gets the excerpt, which holds the output's end.
func (l *logFile) close(excerpt string) {
	if l.written > maxLogSize {
		fmt.Fprintf(l.buffer, "\n[... %d more bytes were not kept; an excerpt of the whole follows ...]\n%s\n", l.written-maxLogSize, excerpt)
	}
	_ = l.buffer.Flush() // A full disk costs the log, not the result.
	l.file.Close()
}
