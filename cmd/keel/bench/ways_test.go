package bench

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
)

// tool is the call's first word, which for a command is keel.
func (c call) tool() string { return strings.Fields(c.name)[0] }

func overStdio(w *world, c call) func() (string, error) { return w.over(w.Client, c) }

func overSharedHTTP(w *world, c call) func() (string, error) { return w.over(w.http, c) }

// overScopedHTTP is a token that may read two projects.
func overScopedHTTP(w *world, c call) func() (string, error) {
	if uri, isResource := strings.CutPrefix(c.name, "read "); isResource && !w.scopedReads(uri) {
		return nil
	}
	return w.over(w.scoped, c)
}

func (w *world) over(client *kt.Client, c call) func() (string, error) {
	if client.Tools[c.tool()] == nil {
		return nil
	}
	arguments := w.fill(c.input)
	return func() (string, error) { return plainly(client, c.tool(), arguments) }
}

// plainly calls a tool without the harness's own checks, which take longer. Any goroutine may call it.
func plainly(c *kt.Client, tool, arguments string) (string, error) {
	result, err := c.CallTool(c.T.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "", err
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "", fmt.Errorf("%s failed: %s", tool, text)
	}
	return text, nil
}

func overCommandLine(w *world, c call) func() (string, error) {
	args := []string{"call", c.tool(), "-"}
	if c.tool() == "keel" {
		words, err := shellquote.Split(c.name)
		must(w.b, err)
		args = nil
		for _, word := range words[1:] {
			args = append(args, w.fill(word))
		}
	}
	if c.person {
		return func() (string, error) {
			out := w.Person(func(string) string { return w.fill(c.input) }, args...)
			if out.Code != 0 {
				return out.Stderr, fmt.Errorf("exit status %d", out.Code)
			}
			return out.Stdout, nil
		}
	}
	cmd := w.Command(args...)
	cmd.Env, cmd.Stdin = slices.Concat(cmd.Env, c.env), strings.NewReader(w.fill(c.input))
	if c.stays {
		return func() (string, error) { return untilItSays(cmd, c.want) }
	}
	return func() (string, error) {
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
}

// untilItSays times a command that stays running to the line which shows that it is ready, and then kills it.
func untilItSays(cmd *exec.Cmd, ready string) (said string, err error) {
	out, _ := cmd.StdoutPipe() // Start fails too if this does.
	if cmd.Stderr = cmd.Stdout; cmd.Start() != nil {
		return "", errors.New("it did not start")
	}
	for lines := bufio.NewScanner(out); !strings.Contains(said, ready) && lines.Scan(); {
		said += lines.Text() + "\n"
	}
	err = cmd.Process.Kill()
	go cmd.Wait() //nolint:errcheck // It was killed.
	return said, err
}
