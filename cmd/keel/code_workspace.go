package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine/code"
)

func workspaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "workspace", Short: "Show the imports between the repositories of keel.workspace.json", Args: cobra.NoArgs,
		Example: "  keel workspace\n  keel workspace impact shared::src/money.ts",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			w, err := a.workspace(ctx)
			if err != nil {
				return err
			}
			return a.show(w, func() {
				say(os.Stdout, "%s", w.File)
				printList("repositories", w.Members, func(m code.Member) string { return m.Name + "  " + m.Path })
				printList("imports between them", w.Crossings, tellCrossing)
			})
		}),
	}
	cmd.AddCommand(
		workspaceFileCommand("impact", "Show a file's blast radius across repositories", func(i code.WorkspaceImpact) {
			printList("imports between repositories", i.Crossings, tellCrossing)
			printList("blast radius", i.BlastRadius.Files, plain)
			printList("tests", i.Tests, plain)
		}),
		workspaceFileCommand("deps", "Show a file's direct imports and importers across repositories", func(i code.WorkspaceImpact) {
			printList("imports", i.Imports, plain)
			printList("imported by", i.Importers, plain)
		}),
	)
	return cmd
}

func workspaceFileCommand(name, short string, text func(code.WorkspaceImpact)) *cobra.Command {
	return &cobra.Command{
		Use: name + " [REPOSITORY::]FILE", Short: short, Args: cobra.ExactArgs(1),
		Example: "  keel workspace " + name + " shared::src/money.ts",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			w, err := a.workspace(ctx)
			if err != nil {
				return err
			}
			impact, err := w.Impact(a.locate(args[0]))
			if err != nil {
				return err
			}
			return a.show(impact, func() {
				say(os.Stdout, "%s: blast radius %d", impact.File, impact.BlastRadius.Count)
				text(impact)
			})
		}),
	}
}

func (a app) workspace(ctx context.Context) (*code.Workspace, error) {
	place, err := a.place()
	if err != nil {
		return nil, err
	}
	return a.Engine.Workspace(ctx, place)
}

func tellCrossing(c code.Crossing) string {
	return c.From + " -> " + c.To + "  " + strings.Join(c.Packages, ", ")
}
