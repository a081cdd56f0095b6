package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/catalog"
	"keel/policy"
)

var errPreview = errors.New("only a preview")

func catalogCommand() *cobra.Command {
	var dryRun, overwrite, prune bool
	cmd := &cobra.Command{
		Use: "catalog", Short: "Keep agents, guidance, workflows, extensions and boards as files, for git",
		Example: "  keel catalog export .keel/catalog\n  keel catalog apply .keel/catalog --dry-run",
	}
	add := func(use, short string, do func(context.Context, app, engine.Sync) (engine.Synced, error)) {
		cmd.AddCommand(&cobra.Command{
			Use: use, Short: short, Example: "  keel catalog " + strings.Replace(use, "DIR", ".keel/catalog", 1), Args: cobra.ExactArgs(1),
			RunE: action(func(ctx context.Context, a app, args []string) error {
				dir, err := filepath.Abs(args[0])
				if err != nil {
					return err
				}
				synced, err := do(ctx, a, engine.Sync{Dir: dir, Prune: prune, Confirm: func(s engine.Synced) error {
					if !a.json() {
						printChanges(os.Stdout, s)
					}
					switch {
					case dryRun:
						return errPreview
					case s.Overwrites() == 0 || overwrite:
						return nil
					case a.choose(ctx, "Make these changes?", "yes", "no") == "yes":
						return nil
					}
					return fmt.Errorf("nothing was changed, since it would replace or remove %d: pass --overwrite, or --dry-run to only see which", s.Overwrites())
				}})
				if err != nil && !errors.Is(err, errPreview) {
					return err
				}
				return a.show(synced, func() {})
			}),
		})
	}
	add("export DIR", "Write the catalog to a folder", func(ctx context.Context, a app, s engine.Sync) (engine.Synced, error) {
		return a.Engine.ExportCatalog(ctx, s)
	})
	add("apply DIR", "Make the catalog what a folder says, all or nothing", func(ctx context.Context, a app, s engine.Sync) (engine.Synced, error) {
		return a.Engine.ApplyCatalog(ctx, a.call.By, s)
	})
	flags := cmd.PersistentFlags()
	flags.BoolVar(&dryRun, "dry-run", false, "show the changes, and make none")
	flags.BoolVar(&overwrite, "overwrite", false, "replace and remove without asking")
	flags.BoolVar(&prune, "prune", false, "remove what the other side lacks")
	return cmd
}

func printChanges(to io.Writer, s engine.Synced) {
	same := 0
	for _, c := range s.Changes {
		switch {
		case c.Action == catalog.Same:
			same++
		case len(c.Fields) > 0:
			fmt.Fprintf(to, "%-8s %s (%s)\n", c.Action, c.URI, strings.Join(c.Fields, ", "))
		default:
			fmt.Fprintf(to, "%-8s %s\n", c.Action, c.URI)
		}
	}
	if same > 0 {
		fmt.Fprintf(to, "%d unchanged\n", same)
	}
	for _, note := range s.Notes {
		fmt.Fprintln(to, policy.Visible(note))
	}
}

// withCatalog gives a command --catalog, which applies a folder before the command runs.
func withCatalog(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("catalog", "", "first apply the catalog in this `folder`, replacing items of the same names")
	return cmd
}

func (a app) applyCatalog(ctx context.Context) error {
	dir, _ := a.cmd.Flags().GetString("catalog") // Most commands have no such flag.
	if dir == "" {
		return nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	_, err = a.Engine.ApplyCatalog(ctx, a.call.By, engine.Sync{Dir: dir, Confirm: func(s engine.Synced) error {
		printChanges(os.Stderr, s)
		return nil
	}})
	return err
}
