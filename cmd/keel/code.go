package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/code"
)

// codeCommands ask about a checkout. They give what the code tools do, but whole and not in pages.
func codeCommands() []*cobra.Command {
	return inProject(
		depsCommand(), impactCommand(), testsCommand(), preflightCommand(), verdictCommand(),
		reportCommand(), workspaceCommand(), watchCommand(), evidenceCommand(), upgradeCommand(),
	)
}

// changeFlags name a change.
type changeFlags struct{ diffFile, base string }

func (f *changeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.diffFile, "diff-file", "", "take the unified diff in this `file` (- for stdin), and not the uncommitted change")
	cmd.Flags().StringVar(&f.base, "base", "", "take all that the checkout adds to this `ref`, committed or not")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset variable in a script would otherwise have a clean checkout judged, and pass.
		for _, name := range []string{"diff-file", "base"} {
			if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
			}
		}
		return nil
	}
}

func (f *changeFlags) diff() (_ string, err error) {
	if f.diffFile == "" {
		return "", nil
	}
	file := os.Stdin
	if f.diffFile != "-" {
		if file, err = os.Open(f.diffFile); err != nil {
			return "", fmt.Errorf("--diff-file: %w", err)
		}
		defer file.Close()
	}
	text, err := readText(file)
	// An empty file is an empty change, where no diff at all is the uncommitted one.
	return cmp.Or(string(text), "\n"), err
}

func (f *changeFlags) change(ctx context.Context, checkout engine.Inspection) (*code.Change, error) {
	diff, err := f.diff()
	if err != nil {
		return nil, err
	}
	return checkout.Change(ctx, diff, f.base)
}
