// Package demo holds the example repository and the scripted agent of `keel demo`.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/tools/txtar"

	"keel/policy"
	"keel/turn/process"
)

// Goal is the demo's job.
const Goal = "Median of an even number of values should be the mean of the middle two"

//go:embed example.txtar
var example []byte

// Example is the demo on disk.
type Example struct {
	Repository string
	// Agent is the scripted agent's command.
	Agent string
}

// Create writes the example into dir, and commits its repository.
func Create(ctx context.Context, dir string) (Example, error) {
	e := Example{filepath.Join(dir, "stats"), "sh " + policy.ShellWord(filepath.Join(dir, "agent.sh"))}
	if _, err := process.LookPath("go", os.Environ()); err != nil {
		return e, fmt.Errorf("the demo runs real Go tests, so it needs go on PATH: %w", err)
	}
	files, err := txtar.FS(txtar.Parse(example))
	if err != nil {
		return e, err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return e, err
	}
	commit := process.Shell("git init -q -b main && git add . && git -c user.name=keel -c user.email=keel@localhost commit -qm 'Add Median'")
	commit.Dir, commit.Timeout = e.Repository, time.Minute
	commit.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	_, err = process.Output(ctx, commit)
	return e, err
}

// Connect starts this same keel as a stdio server with a home of its own, and is its MCP client.
func Connect(ctx context.Context, home string) (session *mcp.ClientSession, stop func(), err error) {
	self, selfErr := os.Executable()
	fromServer, stdout, outErr := os.Pipe()
	stdin, toServer, inErr := os.Pipe()
	if err := errors.Join(selfErr, outErr, inErr); err != nil {
		return nil, nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer stdout.Close() // The client then fails, and the server's own words are on stderr.
		_, _ = process.Run(ctx, process.Spec{
			Path: self, Args: []string{"serve", "--ephemeral", "--home", home}, Env: process.Environment(ctx, os.Environ()),
			Stdin: stdin, Stdout: stdout, Stderr: os.Stderr, Timeout: time.Hour,
		})
	}()
	session, err = mcp.NewClient(&mcp.Implementation{Name: "keel-demo"}, nil).Connect(ctx, &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	return session, func() {
		_ = session.Close() // The server ends at the end of its input.
		<-ended
	}, err
}
