package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/code"
	"keel/policy"
)

// codeCommands ask about a checkout. They give what the code tools do, but whole and not in pages.
func codeCommands() []*cobra.Command {
	commands := []*cobra.Command{
		depsCommand(), impactCommand(), testsCommand(), preflightCommand(), verdictCommand(),
		reportCommand(), workspaceCommand(), watchCommand(), evidenceCommand(), upgradeCommand(),
	}
	for _, cmd := range commands {
		cmd.PersistentFlags().String("project", "", "a project's name or a repository's path (default: KEEL_REPO, or this one)")
	}
	return commands
}

// inspection is the action of a command that works on one checkout.
func inspection(body func(ctx context.Context, a app, checkout engine.Inspection, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, a app, args []string) error {
		checkout, err := a.inspect(ctx)
		if err != nil {
			return err
		}
		return body(ctx, a, checkout, args)
	})
}

func (a app) inspect(ctx context.Context) (engine.Inspection, error) {
	place, err := a.place()
	if err != nil {
		return engine.Inspection{}, err
	}
	return a.Engine.Inspect(ctx, place)
}

func (a app) place() (place engine.Place, err error) {
	project, _ := a.cmd.Flags().GetString("project")
	place.Project, err = here(project, false)
	return place, err
}

// locate makes a path absolute if it is found from the folder that the command works in.
// Any other is left as typed, and so counts from the repository's root.
func (a app) locate(typed string) string {
	place, _ := a.place()
	dir, err := filepath.EvalSymlinks(place.Project)
	if _, missing := os.Lstat(filepath.Join(dir, typed)); err != nil || missing != nil || !filepath.IsAbs(dir) || filepath.IsAbs(typed) {
		return typed
	}
	return filepath.Join(dir, typed)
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

// say prints text that may come from a repository.
func say(to *os.File, format string, values ...any) {
	fmt.Fprintln(to, policy.Visible(fmt.Sprintf(format, values...)))
}
