package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/check"
	"keel/policy"
)

func evidenceCommand() *cobra.Command {
	var options check.TrialOptions
	cmd := &cobra.Command{
		Use: "evidence", Short: "Test keel's test selection on this repository, with planted faults", Args: cobra.NoArgs,
		Long: "Plant faults, one at a time and in a throw-away worktree, and run both the whole suite and the selected tests.\n" +
			"An escape is a failure that only the whole suite shows. Exit 1 on an escape or an error.",
		Example: "  keel evidence\n  keel evidence --trials 50 --include src/billing",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			for i, typed := range options.Include {
				if path, err := filepath.Rel(checkout.Repo.Root, a.locate(typed)); err == nil {
					options.Include[i] = path
				}
			}
			trials, err := checkout.Trials(ctx, options)
			if err != nil {
				return err
			}
			return a.conclude(trials, when(trials.Escapes > 0, exitCode(1)), func() { printTrials(trials) })
		}),
	}
	cmd.Flags().IntVar(&options.Trials, "trials", 20, "how many faults to plant")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 1, "the same seed on the same tree plants the same faults")
	cmd.Flags().StringArrayVar(&options.Include, "include", nil, "plant faults only in this folder, file or glob; may repeat")
	cmd.Flags().IntVar(&options.MaxSeconds, "max-seconds", 600, "start no trial after this long")
	return cmd
}

func printTrials(t check.Trials) {
	fmt.Printf("%d trials: %d caught, %d escaped, %d undetected by any test\nselectivity: %.1f%% of the test files left out\n",
		len(t.Trials), t.Caught, t.Escapes, t.Undetected, 100*t.Selectivity)
	if t.Stopped != "" {
		fmt.Println(t.Stopped)
	}
	only := func(fate check.Fate) []check.Trial {
		return slices.DeleteFunc(slices.Clone(t.Trials), func(t check.Trial) bool { return t.Fate != fate })
	}
	printList("escapes", only(check.Escaped), func(t check.Trial) string { return tellFault(t) + "\n    missed " + policy.List(t.Missed, 5) })
	printList("undetected, which says nothing of the selection", only(check.Undetected), tellFault)
}

func tellFault(t check.Trial) string {
	return fmt.Sprintf("%s:%d  %s", t.File, t.Line, policy.Headline(strings.TrimSpace(t.After), 80))
}
