package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func serveCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve MCP on stdio, or on HTTP", Args: cobra.NoArgs,
		Example: "  keel serve\n  keel serve --http 127.0.0.1:7420",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			if address == "" {
				return a.ServeStdio(ctx)
			}
			return a.ListenAndServe(ctx, address, func(url, tokenSource string) {
				fmt.Fprintf(os.Stderr, "keel listens on %s\nIts bearer token is in %s\n", url, tokenSource)
			})
		}),
	}
	cmd.Flags().StringVar(&address, "http", "", "serve streamable HTTP on this loopback `address`")
	cmd.Flags().StringSlice("toolsets", nil, "offer only these toolsets")
	cmd.Flags().Bool("read-only", false, "offer only the tools that change nothing")
	return cmd
}

func workerCommand() *cobra.Command {
	var queue string
	cmd := &cobra.Command{
		Use: "worker", Short: "Run sessions' jobs (keel starts one by itself when it has to)", Args: cobra.NoArgs,
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			if err := a.Engine.Ready(ctx); err != nil {
				return err
			}
			return a.Engine.Work(ctx, queue)
		}),
	}
	cmd.Flags().StringVar(&queue, "queue", "", "the queue that keel started this worker for")
	cmd.Flags().Lookup("queue").Hidden = true
	return cmd
}
