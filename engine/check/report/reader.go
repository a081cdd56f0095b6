package report

import (
	"bytes"
	"io"
	"strings"
)

const maxLine = 64 << 10

// Reader follows the output of one command. It is the command's stdout and stderr.
type Reader struct {
	root                string
	log                 io.Writer
	partial             []byte
	excerpt             Excerpt
	runs                map[string]*run
	golang              goTest
	cargo               cargoTest
	node                nodeTest
	javac, tsc, startup loadErrors
}

// NewReader reads the output of a command that runs in the tree at root, and
// copies it to log in a form fit to read.
func NewReader(root string, log io.Writer) *Reader {
	r := &Reader{root: root, log: log, runs: map[string]*run{}}
	r.golang = newGoTest(r.of("go"), root)
	r.cargo.run, r.node.run = r.of("cargo"), r.of("node")
	r.javac = loadErrors{run: r.of("java"), hint: []string{".java:", ".kt:"}, start: javacError}
	r.tsc = loadErrors{run: r.of("tsc"), hint: []string{" error TS"}, start: tscError}
	r.startup = loadErrors{run: r.of("startup"), hint: []string{"loading conftest", "during run"}, start: runnerError, endless: true}
	return r
}

func (r *Reader) of(runner string) *run {
	if r.runs[runner] == nil {
		r.runs[runner] = &run{}
	}
	return r.runs[runner]
}

func (r *Reader) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		r.partial = append(r.partial, line...)
		if line[len(line)-1] == '\n' || len(r.partial) > maxLine {
			r.flush()
		}
	}
	return len(p), nil
}

func (r *Reader) flush() {
	line := strings.TrimRight(string(r.partial), "\r\n")
	r.partial = r.partial[:0]
	if text, notable, ok := r.golang.event(line); ok {
		_, _ = io.WriteString(r.log, text) // A full disk costs the log, not the result.
		for line := range strings.Lines(notable) {
			r.excerpt.line(strings.TrimSuffix(line, "\n"))
		}
		return
	}
	_, _ = io.WriteString(r.log, line+"\n")
	line = plain(line, r.root)
	r.excerpt.line(line)
	r.golang.line(line)
	r.cargo.line(line)
	r.node.line(line)
	r.javac.line(line)
	r.tsc.line(line)
	r.startup.line(line)
	if runner, tally, ok := summary(line); ok {
		r.of(runner).summarise(tally)
	}
	if stoppedEarly(line) {
		r.of("any").Incomplete = "the runner stopped before it had run every test"
	}
}

// Report ends the reading. It adds what the runners wrote to files, and returns
// the report with the part of the output that matters.
func (r *Reader) Report(files Files, exitCode int) (Report, string) {
	if len(r.partial) > 0 {
		r.flush()
	}
	r.golang.end()
	r.cargo.end()
	r.node.end()
	r.javac.end()
	if exitCode != 0 { // A test that passes may print such lines.
		r.tsc.end()
		r.startup.end()
	}
	r.readFiles(files)
	return join(r.runs), r.excerpt.String()
}
