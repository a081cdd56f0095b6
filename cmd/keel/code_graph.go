package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/code"
	"keel/policy"
)

func depsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "deps FILE", Short: "Show what a file imports, and all that depends on it", Args: cobra.ExactArgs(1),
		Example: "  keel deps src/billing/total.ts",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, args []string) error {
			d, err := checkout.Dependencies(ctx, a.locate(args[0]))
			if err != nil {
				return err
			}
			return a.show(d, func() {
				withSymbols := func(i code.Import) string { return i.Path + "  " + policy.List(i.Symbols, 8) }
				say(os.Stdout, "%s: blast radius %d", d.File, d.BlastRadius.Count)
				printList("imports", d.Imports, withSymbols)
				printList("outside packages", d.External, plain)
				printList("unresolved imports", d.Unresolved, plain)
				printList("imported by", d.Importers, withSymbols)
				printList("blast radius", d.BlastRadius.Files, plain)
			})
		}),
	}
}

func impactCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use: "impact", Short: "Show the files that the uncommitted change reaches", Args: cobra.NoArgs,
		Example: "  keel impact\n  keel impact --base origin/main",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			change, err := flags.change(ctx, checkout)
			if err != nil {
				return err
			}
			impact := change.Impact()
			return a.show(impact, func() {
				fmt.Printf("%d changed, blast radius %d, narrowed by symbol %d\n", len(impact.Changed), impact.Count, impact.NarrowedCount)
				printList("changed", impact.Changed, func(f code.Cause) string {
					return fmt.Sprintf("%-8s  %s  %s", f.Status, f.Path, policy.List(f.Symbols, 8))
				})
				printList("impacted", impact.Impacted, func(f code.ImpactedFile) string {
					return tellRoute(f.Route) + when(f.Unaffected, "  (uses no changed symbol)")
				})
			})
		}),
	}
	flags.addTo(cmd)
	return cmd
}

func tellRoute(r code.Route) string {
	if r.Omitted > 0 {
		r.Via = slices.Insert(slices.Clone(r.Via), len(r.Via)-1, fmt.Sprintf("(%d more)", r.Omitted))
	}
	return strings.Join(r.Via, " -> ")
}

func testsCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use: "tests", Short: "List the test files that the uncommitted change can break", Args: cobra.NoArgs,
		Long:    "List the test files that the uncommitted change can break, one to a line. Counts and warnings go to stderr.",
		Example: "  keel tests\n  keel tests --base origin/main --json",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			change, err := flags.change(ctx, checkout)
			if err != nil {
				return err
			}
			selection := change.Tests()
			return a.show(selection, func() {
				var paths strings.Builder
				for _, test := range selection.Tests {
					paths.WriteString(test.Path + "\n")
				}
				// A pipe gets the names as they are, since it will open them.
				if isTerminal(os.Stdout) {
					fmt.Print(policy.Visible(paths.String()))
				} else {
					fmt.Print(paths.String())
				}
				say(os.Stderr, "%s", tellSelection(selection))
			})
		}),
	}
	flags.addTo(cmd)
	return cmd
}

func tellSelection(s code.Selection) string {
	text := fmt.Sprintf("%d of %d test files", len(s.Tests), s.Total)
	if s.All {
		text += "; only the whole suite is safe"
	}
	if s.Reason != "" {
		text += ": " + s.Reason
	}
	if len(s.Uncovered) > 0 {
		text += "\nno test reaches " + policy.List(s.Uncovered, 10)
	}
	return text
}

func reportCommand() *cobra.Command {
	var options code.ReportOptions
	cmd := &cobra.Command{
		Use: "report", Short: "Show forbidden imports, import cycles and hotspots", Args: cobra.NoArgs,
		Example: "  keel report\n  keel report --hotspots --days 30",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			r, err := checkout.Health(ctx, options)
			if err != nil {
				return err
			}
			return a.show(r, func() {
				fmt.Printf("%d files, %d of them tests\n", r.Files, r.Tests)
				if r.Violations != nil {
					fmt.Printf("forbidden imports: %d, import cycles: %d\n", len(r.Violations), len(r.Cycles))
				}
				printList("forbidden imports", r.Violations, func(v code.Violation) string { return v.From + " -> " + v.To + "  " + v.Rule.Reason })
				printList("import cycles", r.Cycles, func(c code.Cycle) string {
					return fmt.Sprintf("%d files, as in %s", len(c.Files), strings.Join(c.Example, " -> "))
				})
				printList("hotspots", r.Hotspots, func(h code.Hotspot) string {
					return fmt.Sprintf("%-7d %s  (commits %d, blast radius %d%s)", h.Score, h.Path, h.Commits, h.BlastRadius, when(!h.Covered, ", no test"))
				})
				if r.Note != "" {
					fmt.Fprintln(os.Stderr, "Note:", r.Note)
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&options.Architecture, "arch", false, "only forbidden imports and cycles")
	cmd.Flags().BoolVar(&options.Hotspots, "hotspots", false, "only hotspots")
	cmd.Flags().IntVar(&options.Days, "days", 90, "how far back commits count")
	cmd.Flags().IntVar(&options.Limit, "limit", 20, "how many hotspots to list")
	return cmd
}
