package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/policy"
)

func upkeepCommands() []*cobra.Command {
	commands := []*cobra.Command{backupCommand(), restoreCommand(), doctorCommand(), gcCommand(), failuresCommand()}
	for _, cmd := range commands {
		cmd.Annotations = map[string]string{startsNoWork: ""}
	}
	return commands
}

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup [FILE|DIR]", Short: "Write the store and the sessions' files to one file, while keel runs", Args: cobra.MaximumNArgs(1),
		Example: "  keel backup\n  keel backup /mnt/backups",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			backup, err := a.Engine.Backup(ctx, strings.Join(args, ""))
			if err != nil {
				return err
			}
			return a.show(backup, func() { printBackup("Backed up %s of %s to %s\n", backup) })
		}),
	}
}

func restoreCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Fill the store from a backup of either kind of store", Args: cobra.ExactArgs(1),
		Example: "  keel restore keel.zip\n  KEEL_DATABASE_URL=postgres://keel@db/keel keel restore keel.zip",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			backup, err := a.Engine.Restore(ctx, args[0], replace)
			if err != nil {
				return err
			}
			return a.show(backup, func() { printBackup("Restored %s to %s from %s\n", backup) })
		}),
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "replace a store that is not empty, after backing it up")
	return cmd
}

func printBackup(headline string, b engine.Backup) {
	fmt.Printf(headline, fmt.Sprintf("%d sessions and %d files", b.Rows("sessions"), b.Files), b.Store, b.Path)
	if b.Replaced != "" {
		fmt.Println("What it held before is in", b.Replaced)
	}
	if len(b.Interrupted) > 0 {
		fmt.Printf("These were running, and wait for a decision to resume: %s. See them with: keel status\n", policy.List(b.Interrupted, 20))
	}
	for _, notice := range b.Notices {
		fmt.Println(notice)
	}
}

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check all that keel needs, without spending a token; exit 1 on red", Args: cobra.NoArgs,
		Example: "  keel doctor",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			diagnosis := a.Doctor(ctx)
			return a.conclude(diagnosis, when(!diagnosis.Healthy, exitCode(1)), func() {
				for _, f := range diagnosis.Findings {
					fmt.Printf("%-7s %-13s %s\n", f.Health, f.Name, policy.Visible(strings.ReplaceAll(f.Detail, "\n", " ")))
					if f.Fix != "" && f.Health != engine.Absent {
						fmt.Printf("%22sto fix: %s\n", "", policy.Visible(f.Fix))
					}
				}
			})

		}),
	}
}

func gcCommand() *cobra.Command {
	var dryRun bool
	var sessionDays, cacheDays uint16
	cmd := &cobra.Command{
		Use: "gc", Short: "Remove old sessions, caches and logs, and never undelivered work", Args: cobra.NoArgs,
		Example: "  keel gc --dry-run\n  keel gc --session-days 7",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			keep := a.Engine.Config.Retention
			if a.cmd.Flags().Changed("session-days") {
				keep.SessionDays = int(sessionDays)
			}
			if a.cmd.Flags().Changed("cache-days") {
				keep.CacheDays = int(cacheDays)
			}
			collection, err := a.Engine.Collect(ctx, keep, dryRun)
			if err != nil && len(collection.Removed) == 0 {
				return err
			}
			return errors.Join(err, a.show(collection, func() { printCollection(collection) }))
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would go, and remove nothing")
	cmd.Flags().Uint16Var(&sessionDays, "session-days", 0, "keep ended sessions for this many `days` (default: retention.session_days, 30)")
	cmd.Flags().Uint16Var(&cacheDays, "cache-days", 0, "keep caches, scratch trees and logs for this many `days` (default: retention.cache_days, 7)")
	return cmd
}

func printCollection(c engine.Collection) {
	verb := "Removed"
	if c.DryRun {
		verb = "Would remove"
		for _, g := range c.Removed {
			fmt.Printf("%-8s %s\n", g.Kind, g.Name)
		}
	}
	fmt.Printf("%s %d things, with %.1f MB of files.\n", verb, len(c.Removed), float64(c.Bytes)/1e6)
	for _, g := range c.Kept {
		fmt.Printf("Kept session %s: %s.\n", g.Name, g.Reason)
	}
}
