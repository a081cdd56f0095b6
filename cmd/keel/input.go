package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"keel/policy"
)

// readText reads UTF-8, or the UTF-16 that a byte order mark announces.
func readText(r io.Reader) ([]byte, error) {
	return io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

// choose asks the person at the terminal. With none, or no answer, it returns "".
func (a app) choose(ctx context.Context, question string, options ...string) string {
	answer, _ := a.call.Client.Ask(ctx, policy.Decision{Question: question, Options: options}) // An interruption is no answer.
	if answer == nil {
		return ""
	}
	return strings.ToLower(answer.Text)
}

// typed reads a line from the terminal, or several that are pasted at once.
func typed(prompt string, hidden bool) (string, error) {
	state, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(os.Stdin.Fd()), state) //nolint:errcheck // The terminal is gone.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{byteByByte{os.Stdin}, os.Stderr}, prompt)
	if !hidden {
		return terminal.ReadLine()
	}
	terminal.SetBracketedPasteMode(true)
	defer terminal.SetBracketedPasteMode(false)
	var lines []string
	for {
		line, err := terminal.ReadPassword(prompt)
		if lines, prompt = append(lines, line), ""; len(line) >= maxTyped {
			return "", fmt.Errorf("a terminal takes no line of %d characters: use --file", maxTyped)
		} else if errors.Is(err, io.EOF) {
			return "", errors.New("no value was given, and nothing has changed")
		} else if !errors.Is(err, term.ErrPasteIndicator) {
			return strings.Join(lines, "\n"), err
		}
	}
}

// maxTyped is where package term cuts a line off.
const maxTyped = 4096

// byteByByte leaves what is typed ahead for the next question.
type byteByByte struct{ io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }

// amount is a flag's value, or nil if it was not given.
func amount(cmd *cobra.Command, flag string) *float64 {
	if usd, _ := cmd.Flags().GetFloat64(flag); cmd.Flags().Changed(flag) {
		return &usd
	}
	return nil
}
