package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keel/policy"
	"keel/tools"
)

func mapCommand() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use: "map [SESSION]", Short: "Follow sessions in a browser: graph, thread, diff, cost, decisions and boards", Args: cobra.MaximumNArgs(1),
		Long: "Serve the map on this machine until Ctrl-C, and print a link to it. A link works once; then the next is printed.\n" +
			"Started on a terminal, the map answers decisions as you. Otherwise it answers as the supervisor.",
		Example: "  keel map\n  keel map k3v9q2xd --read-only",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			var in tools.StatusIn
			if len(args) > 0 {
				in.Session = args[0]
			}
			status, err := tools.Invoke[tools.StatusOut](ctx, a.call, "status", in)
			if err != nil {
				return err
			} else if status.Report != nil {
				in.Session = status.Session
			}
			heading := "Open this link. Ctrl-C ends the map, and no session."
			return a.ServeMap(ctx, port, in.Session, a.call.By, func(link string) {
				// Whoever has closed the output needs no further link.
				_ = a.show(struct {
					URL string       `json:"url"`
					As  policy.Actor `json:"as"`
				}{link, a.call.By}, func() {
					fmt.Fprintln(os.Stderr, heading)
					fmt.Println(link)
				})
				heading = "That link is used. For another tab:"
			})
		}),
	}
	cmd.Flags().IntVar(&port, "port", 0, "listen on this port of 127.0.0.1 (default: a free one)")
	cmd.Flags().Bool("read-only", false, "answer no decision and run no board")
	return cmd
}
