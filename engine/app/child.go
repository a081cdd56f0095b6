package app

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"keel/config/progress"
	"keel/engine/check/report"
	"keel/turn/process"
)

const (
	// signal starts each line by which keel's own scripts report.
	signal = "@keel "
	// lifeLimit ends a bundler or a server that is never idle.
	lifeLimit  = 24 * time.Hour
	maxLineLen = 1 << 20
)

// child is a process that stays beyond one call.
type child struct {
	stop  context.CancelFunc
	ended chan struct{}
	// reports are the lines that start with signal, less that.
	reports chan string
	stdin   io.WriteCloser

	mu     sync.Mutex
	line   []byte
	output report.Excerpt
}

func (j job) spec(dir string, spec process.Spec) process.Spec {
	spec.Dir, spec.Env, spec.Confine = filepath.Join(j.tree.Name(), dir), append(j.env[:len(j.env):len(j.env)], spec.Env...), j.confine
	return spec
}

func (j job) spawn(spec process.Spec) *child {
	ctx, stop := context.WithCancel(j.ctx)
	c := &child{stop: stop, ended: make(chan struct{}), reports: make(chan string, 32)}
	spec = j.spec(j.dir, spec)
	spec.Stdout, spec.Stderr, spec.Timeout = c, c, lifeLimit
	go func() {
		defer close(c.ended)
		if exit, err := process.Run(ctx, spec); err != nil {
			fmt.Fprintf(c, "\n%v\n", err)
		} else {
			fmt.Fprintf(c, "\nIt exited with %d.\n", exit.Code)
		}
	}()
	return c
}

func (c *child) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range bytes.Lines(p) {
		if c.line = append(c.line, piece...); !bytes.HasSuffix(piece, []byte("\n")) && len(c.line) < maxLineLen {
			continue
		}
		// A tool such as concurrently puts its own words before each line.
		if _, said, ours := bytes.Cut(c.line, []byte(signal)); !ours {
			_, _ = c.output.Write(c.line)
		} else if len(c.reports) < cap(c.reports) {
			c.reports <- string(bytes.TrimSpace(said))
		}
		c.line = c.line[:0]
	}
	return len(p), nil
}

func (c *child) said() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.TrimSpace(c.output.String())
}

func (c *child) alive() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// end returns when the child, if there is one, is gone.
func (c *child) end() {
	if c == nil {
		return
	}
	c.stop()
	if <-c.ended; c.stdin != nil {
		c.stdin.Close()
	}
}

// run runs a command in a folder of the tree, to its end.
func (j job) run(ctx context.Context, dir, command string) error {
	return j.finish(ctx, j.spec(dir, process.Shell(command)), command)
}

func (j job) finish(ctx context.Context, spec process.Spec, command string) error {
	defer progress.Begin(ctx, "Running "+command).End()
	var output report.Excerpt
	spec.Stdout, spec.Stderr, spec.Timeout = &output, &output, j.limit
	exit, err := process.Run(ctx, spec)
	if err == nil && (exit.Code != 0 || exit.TimedOut) {
		return j.located(command, fmt.Sprintf("exited with %d", exit.Code), output.String())
	}
	return err
}
