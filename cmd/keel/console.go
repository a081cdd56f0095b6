package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"keel/cmd/keel/terminal"
	"keel/policy"
	"keel/resources"
)

// console is the command line as a tool's client. Its zero value shows and asks nothing.
type console struct {
	// screen is stderr. person says that someone watches it, and can also type.
	screen       *terminal.Screen
	person, asks bool
	started      time.Time
}

func newConsole(json bool) *console {
	c := &console{screen: terminal.New(os.Stderr), started: time.Now()}
	c.person = c.screen.Live && isTerminal(os.Stdin)
	c.asks = c.person && !json
	return c
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (c *console) actor() policy.Actor {
	if c.person {
		return policy.Person
	}
	return policy.Supervisor
}

func (*console) Roots(context.Context) ([]string, error) { return nil, nil }

func (c *console) Progress(_ context.Context, _ string, line resources.ThreadLine) {
	if c.screen == nil || line.Kind == policy.Ended || line.Kind == policy.Asked {
		return
	}
	elapsed := time.Since(c.started).Round(time.Second).String()
	note := terminal.Line{Indent: max(6-len(elapsed), 0), Text: elapsed + "  " + line.Text}
	if line.Kind == policy.Acted {
		note.Mark, note.Text = terminal.Aside, elapsed+"    "+line.Text
	}
	c.screen.Note(note)
}

func (c *console) Ask(ctx context.Context, d policy.Decision) (*policy.Answer, error) {
	if !c.asks || d.Kind == policy.DecideManual {
		return nil, nil
	}
	defer c.screen.Pause()()
	dropTypedAhead()
	say(os.Stderr, "\n%s", d.Question)
	if d.Kind == policy.DecidePlan {
		fmt.Fprintf(os.Stderr, "To read it all: keel map %s\n", policy.SessionOf(d.ID))
	}
	besides := map[bool]string{true: "in any words", false: "a note may follow"}[d.FreeText()]
	for {
		fmt.Fprintf(os.Stderr, "%s (%s; Enter leaves it for later): ", policy.Visible(strings.TrimSpace("Answer "+strings.Join(d.Options, " / "))), besides)
		typed := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of input is no answer.
			typed <- strings.TrimSpace(line)
		}()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case text := <-typed:
			switch option, note, _ := strings.Cut(text, " "); {
			case text == "":
				return nil, nil
			case !d.FreeText() && note != "" && slices.Contains(d.Options, strings.ToLower(option)):
				return &policy.Answer{Decision: d.ID, Text: option, Note: note}, nil
			case d.FreeText() || slices.Contains(d.Options, strings.ToLower(text)) && !strings.EqualFold(text, policy.Revise):
				return &policy.Answer{Decision: d.ID, Text: text}, nil
			case strings.EqualFold(text, policy.Revise):
				fmt.Fprintln(os.Stderr, "After that word, say what should change.")
			default:
				fmt.Fprintln(os.Stderr, "That is none of the options.")
			}
		}
	}
}

// dropTypedAhead discards the lines typed while work ran, which would answer a question that nobody has seen.
func dropTypedAhead() {
	for line := make([]byte, maxTyped); ; {
		var input unix.FdSet
		input.Set(unix.Stdin)
		if n, err := unix.Select(unix.Stdin+1, &input, nil, nil, &unix.Timeval{}); errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return
		}
		if n, _ := os.Stdin.Read(line); n == 0 { // The terminal is gone, as the question will find.
			return
		}
	}
}

func (*console) WantsProgress() bool { return true }
