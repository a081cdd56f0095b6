package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"keel/config/scrub"
	"keel/policy"
	"keel/resources"
)

// exitCode ends keel with that code, when the command has already said why.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

func (a app) json() bool {
	wanted, _ := a.cmd.Flags().GetBool("json")
	return wanted
}

// show prints a result as JSON if that was asked for, and otherwise through text.
func (a app) show(result any, text func()) error {
	if a.json() {
		return printJSON(result)
	}
	text()
	return nil
}

// conclude shows a result, and then ends keel with the code.
func (a app) conclude(result any, code exitCode, text func()) error {
	if err := a.show(result, text); err != nil || code == 0 {
		return err
	}
	return code
}

// when is a word or an exit code that applies only on a condition.
func when[T string | exitCode](holds bool, value T) (otherwise T) {
	if holds {
		return value
	}
	return otherwise
}

// complain tells of an error, which may quote a secret or a repository's text.
func complain(err error) { say(os.Stderr, "keel: %s", scrub.Text(err.Error())) }

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// say prints text that may come from a repository.
func say(to *os.File, format string, values ...any) {
	fmt.Fprintln(to, policy.Visible(fmt.Sprintf(format, values...)))
}

// printList prints a counted heading and a line for each item, or nothing for an empty list.
func printList[T any](heading string, items []T, line func(T) string) {
	if len(items) == 0 {
		return
	}
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	fmt.Fprintf(out, "\n%s (%d)\n", heading, len(items))
	for _, item := range items {
		fmt.Fprintln(out, " ", policy.Visible(strings.TrimSpace(line(item))))
	}
}

func plain(text string) string { return text }

func warn(notes []string) {
	for _, note := range notes {
		say(os.Stderr, "%s", note)
	}
}

func listing[Line any](uri string, tell func(Line)) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, a app, _ []string) error { return list(ctx, a, uri, tell) })
}

func list[Line any](ctx context.Context, a app, uri string, tell func(Line)) error {
	page, err := resources.Decoded[resources.List[Line]](ctx, a.Engine, uri)
	if err != nil {
		return err
	}
	return a.show(page, func() {
		for _, line := range page.Items {
			tell(line)
		}
		if len(page.Items) == 0 {
			fmt.Println("None.")
		} else if page.Cursor != "" {
			fmt.Printf("For more: keel call read '{\"uri\": %q, \"cursor\": %q}'\n", uri, page.Cursor)
		}
	})
}
