// Command supervisor shows how a program drives keel over MCP: it opens one session
// for each goal, passes their questions to you, and prints what each came to.
//
// It imports nothing of keel's, so it can be copied as it is.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// report is the part of keel's answers that this program reads.
type report struct {
	Session, Goal, State, Reason, Branch string
	Decision, Question                   string
	Options                              []string
}

type job struct {
	Goal    string `json:"goal"`
	Command string `json:"command,omitempty"`
}

type waiting struct {
	Sessions []string `json:"sessions"`
}

type answer struct {
	Decision string `json:"decision"`
	Answer   string `json:"answer"`
}

type delivery struct {
	Session string `json:"session"`
}

func main() {
	command := flag.String("command", "", "a custom agent's command (default: claude or codex)")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: supervisor [-command CMD] GOAL...")
	}
	if err := supervise(context.Background(), flag.Args(), *command); err != nil {
		log.Fatal(err)
	}
}

func supervise(ctx context.Context, goals []string, command string) error {
	server := exec.Command("keel", "serve")
	server.Stderr = os.Stderr
	keel, err := mcp.NewClient(&mcp.Implementation{Name: "supervisor"}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return err
	}
	defer keel.Close()

	var open []string
	for _, goal := range goals {
		r, err := call(ctx, keel, "open_session", job{goal, command})
		if err != nil {
			return err
		}
		open = append(open, r.Session)
	}

	for person := bufio.NewScanner(os.Stdin); len(open) > 0; {
		r, err := call(ctx, keel, "wait", waiting{open})
		if err != nil {
			return err
		}
		switch r.State {
		case "running": // The wait timed out.
			continue
		case "waiting":
			if fmt.Printf("%s: %s %q\n", r.Goal, r.Question, r.Options); !person.Scan() {
				return fmt.Errorf("no answer: the session stays open for `keel answer %s`", r.Decision)
			}
			if _, err := call(ctx, keel, "answer_decision", answer{r.Decision, person.Text()}); err != nil {
				log.Print(err) // The next wait asks again.
			}
			continue
		case "done":
			if r, err = call(ctx, keel, "deliver", delivery{r.Session}); err != nil {
				return err
			}
		}
		fmt.Printf("%s: %s on %s. %s\n", r.Goal, r.State, r.Branch, r.Reason)
		open = slices.DeleteFunc(open, func(session string) bool { return session == r.Session })
	}
	return nil
}

func call(ctx context.Context, keel *mcp.ClientSession, tool string, arguments any) (r report, err error) {
	result, err := keel.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return r, err
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return r, fmt.Errorf("%s: %s", tool, text)
	}
	return r, json.Unmarshal([]byte(text), &r)
}
