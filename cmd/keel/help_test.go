package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
)

func TestEveryCommandHasAGroupAndAnExampleThatParses(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		} else if cmd.Parent() == cmd.Root() && cmd.GroupID == "" {
			t.Errorf("%s is in no group", cmd.CommandPath())
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			if err := parse(line); err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(root())
}

// parse takes a line of shell as far as keel's command would go before it runs.
func parse(line string) error {
	words, err := shellquote.Split(line)
	if err != nil {
		return err
	}
	words = words[slices.Index(words, "keel")+1:]
	if end := slices.IndexFunc(words, func(word string) bool { return word == "<" || word == ">" || word == "|" }); end >= 0 {
		words = words[:end]
	}
	cmd, rest, err := root().Find(words)
	if err != nil {
		return err
	}
	cmd.PreRunE, cmd.RunE = nil, func(*cobra.Command, []string) error { return nil }
	cmd.Root().SetArgs(append(strings.Fields(cmd.CommandPath())[1:], rest...))
	return cmd.Root().Execute()
}
