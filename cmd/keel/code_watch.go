package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"keel/engine/code"
	"keel/policy"
)

// watchLine is what keel watch says each time. The first has no touched files.
type watchLine struct {
	Touched []string `json:"touched"`
	code.Selection
}

func watchCommand() *cobra.Command {
	var debounce uint32
	cmd := &cobra.Command{
		Use: "watch", Short: "Follow the checkout, and say after each edit which tests it needs", Args: cobra.NoArgs,
		Long:    "Follow the checkout until Ctrl-C. After each edit, say which tests the uncommitted change needs.\nWith --json, each answer is one line.",
		Example: "  keel watch\n  keel watch --json --debounce 1000",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			a.Engine.WatchCheckouts()
			checkout, err := a.inspect(ctx)
			if err != nil {
				return err
			}
			err = checkout.Watch(ctx, time.Duration(debounce)*time.Millisecond, func(paths []string) error {
				change, err := checkout.Uncommitted(ctx)
				if err != nil {
					return err
				}
				switch {
				case a.json():
					return json.NewEncoder(os.Stdout).Encode(watchLine{append([]string{}, paths...), change.Tests()})
				case len(paths) == 0:
					say(os.Stdout, "watching %s: %s", checkout.Repo.Root, tellSelection(change.Tests()))
				default:
					say(os.Stdout, "%s %s: %s", time.Now().Format(time.TimeOnly), policy.List(paths, 3), tellSelection(change.Tests()))
				}
				return nil
			})
			if errors.Is(ctx.Err(), context.Canceled) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().Uint32Var(&debounce, "debounce", 400, "how many `milliseconds` the checkout must be quiet")
	return cmd
}
