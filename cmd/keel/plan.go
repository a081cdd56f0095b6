package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/planning"
	"keel/policy"
	"keel/policy/plan/planfile"
)

// planCommands work on a repository's PLAN.md and PROGRESS.md.
func planCommands() []*cobra.Command {
	plan := &cobra.Command{
		Use: "plan", Short: "Check a PLAN.md, or write one from a session", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Example: "  keel plan check\n  keel plan export k3f7a2xq",
	}
	plan.AddCommand(planCheckCommand(), planExportCommand())
	return []*cobra.Command{plan, verifyCommand(), premortemCommand(), checkerCommand(), fanoutCommand(), hookCommand()}
}

func planCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check [FILE]", Short: "Check a plan's graph, and show its waves", Args: cobra.MaximumNArgs(1),
		Long:    "Check the graph of FILE, or of the PLAN.md here or at the root of this repository.\nEnds GRAPH: OK, or GRAPH: FAIL with exit 1.",
		Example: "  keel plan check\n  keel plan check docs/PLAN.md",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			path := planfile.PlanName
			if len(args) == 1 {
				path = args[0]
			} else if _, err := os.Stat(path); err != nil || engine.NamedRepository() != "" {
				if checkout, err := a.inspect(ctx); err == nil {
					path = filepath.Join(checkout.Repo.Root, path)
				}
			}
			f, err := planning.Read(path)
			graph := planning.Check(f, err)
			return a.conclude(graph, when(!graph.OK, exitCode(1)), func() {
				for i, wave := range graph.Waves {
					fmt.Println("Wave", i+1)
					for _, number := range wave {
						r, _ := f.Row(number)
						say(os.Stdout, "%5s  %-14s %s", r.Number, r.Mark.Cell(), policy.Headline(r.Node.Title, 100))
					}
				}
				printGraph(graph)
			})
		}),
	}
}

func planExportCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "export SESSION", Short: "Write a session's PLAN.md into its repository, and add to PROGRESS.md", Args: cobra.ExactArgs(1),
		Example: "  keel plan export k3f7a2xq",
		RunE: stored(func(ctx context.Context, a app, args []string) error {
			s, err := a.Engine.Session(ctx, args[0])
			if err != nil {
				return err
			}
			out := struct {
				Folder string   `json:"folder"`
				Files  []string `json:"files"`
				Branch string   `json:"branch,omitempty"`
			}{Folder: s.Project.Path, Branch: s.Branch}
			if out.Files, err = a.Engine.ExportPlan(ctx, s, force); err != nil {
				return err
			}
			return a.show(out, func() {
				if say(os.Stdout, "Wrote %s in %s.", policy.List(out.Files, 20), out.Folder); out.Branch != "" {
					say(os.Stdout, "They describe the branch %s.", out.Branch)
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace a PLAN.md that holds something else")
	return cmd
}

func printGraph(graph planning.Graph) {
	for _, p := range graph.Warnings {
		say(os.Stdout, "warning: %s", p)
	}
	for _, p := range graph.Errors {
		say(os.Stdout, "error: %s", p)
	}
	fmt.Println("GRAPH:", cmp.Or(when(graph.OK, "OK"), "FAIL"))
}

func verifyCommand() *cobra.Command {
	var checks []string
	cmd := &cobra.Command{
		Use: "verify", Short: "Run the project's checks on this checkout, and check its PLAN.md", Args: cobra.NoArgs,
		Long: "Run the project's checks, whole, on a copy of this checkout as it stands, and check the graph of its PLAN.md.\n" +
			"Ends VERIFY: PASS, or VERIFY: FAIL with exit 1. What could not be checked fails.",
		Example: "  keel verify\n  keel verify --check \"make test\"",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			var v planning.Verification
			checkout, err := a.inspect(ctx)
			if err == nil {
				v, err = checkout.Verify(ctx, checks)
			}
			if err != nil {
				v.Unchecked = err.Error()
			}
			return a.conclude(v, when(!v.Pass, exitCode(1)), func() { printVerification(v) })
		}),
	}
	cmd.Flags().StringArrayVar(&checks, "check", nil, "a shell command that must pass, in place of the project's checks; may repeat")
	return cmd
}

func printVerification(v planning.Verification) {
	indented := func(text string) {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			say(os.Stdout, "    %s", strings.TrimRight(line, "\n"))
		}
	}
	for _, e := range v.Evidence {
		if say(os.Stdout, "%s: %s", e.Result, strings.TrimSpace(e.Check.Name+"  "+e.Detail)); e.Result == policy.Passed {
			continue
		}
		for _, f := range e.Failures {
			say(os.Stdout, "  %s", f.Test)
			indented(f.Trace)
		}
		if len(e.Failures) == 0 {
			indented(e.Output)
		}
	}
	for _, way := range v.Weakened {
		say(os.Stdout, "weakened: %s (if that is meant, commit it first)", way)
	}
	if v.Unchecked != "" {
		say(os.Stdout, "not checked: %s", v.Unchecked)
	}
	if v.Graph.OK || v.Graph.Errors != nil {
		printGraph(v.Graph)
	}
	fmt.Println("VERIFY:", cmp.Or(when(v.Pass, "PASS"), "FAIL"))
}
