package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"keel/resources"
	"keel/tools"
)

func failuresCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "failures [FAILURE]", Short: "Show what went wrong inside keel and mark it as read, or show one failure's stack", Args: cobra.MaximumNArgs(1),
		Example: "  keel failures\n  keel failures --all",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			failures, err := a.readFailures(ctx, args)
			if err != nil {
				return err
			}
			failures = slices.DeleteFunc(failures, func(f resources.Failure) bool { return !f.Unread && !all && len(args) == 0 })
			var shown []string
			for _, f := range failures {
				shown = append(shown, f.Failure)
			}
			err = a.show(failures, func() {
				if len(failures) == 0 {
					fmt.Println("No unread failures.")
				}
				for _, f := range failures {
					fmt.Printf("%s  %s  %s (%dx)\n  %s\n%s", f.Failure, f.Latest.Local().Format("Jan 2 15:04"), f.Origin, f.Times, f.Message, f.Stack)
				}
			})
			if err != nil || len(shown) == 0 {
				return err
			}
			return a.Engine.MarkFailuresRead(ctx, shown...)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show those that were read too")
	return cmd
}

// readFailures reads the failure that args names, or else every page of the log.
func (a app) readFailures(ctx context.Context, args []string) ([]resources.Failure, error) {
	failures, in := []resources.Failure{}, tools.ReadIn{URI: "keel://failures", MaxBytes: resources.MaxBytes}
	for _, id := range args {
		in.URI += "/" + id
	}
	for {
		out, err := tools.Invoke[tools.ReadOut](ctx, a.call, "read", in)
		if err != nil {
			return nil, err
		}
		if len(args) > 0 {
			failures = make([]resources.Failure, 1)
			return failures, json.Unmarshal(out.Data, &failures[0])
		}
		var page resources.Failures
		err = json.Unmarshal(out.Data, &page)
		if failures, in.Cursor = append(failures, page.Items...), out.Cursor; err != nil || in.Cursor == "" {
			return failures, err
		}
	}
}
