package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keel/config"
	"keel/config/progress"
	"keel/policy"
)

func serveCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve MCP on stdio, or on HTTP", Args: cobra.NoArgs,
		Example: "  keel serve\n  keel serve --http 127.0.0.1:7420",
		RunE: action(func(ctx context.Context, a app, _ []string) error {
			if ctx = progress.With(ctx, nil); address == "" {
				return a.ServeStdio(ctx)
			}
			return a.ListenAndServe(ctx, address, func(url, tokenSource string) {
				fmt.Fprintf(os.Stderr, "keel listens on %s\nIts bearer token is in %s\n", url, tokenSource)
			})
		}),
	}
	cmd.Flags().StringVar(&address, "http", "", "serve streamable HTTP on this `address`; beyond loopback it needs TLS or http.proxy")
	cmd.Flags().StringSlice("toolsets", nil, "offer only these toolsets")
	cmd.Flags().Bool("read-only", false, "offer only the tools that change nothing")
	return cmd
}

func workerCommand() *cobra.Command {
	var queue string
	cmd := &cobra.Command{
		Use: "worker", Short: "Run sessions' jobs; on PostgreSQL, enrol this machine in the fleet", Args: cobra.NoArgs,
		Long: "On one machine keel starts a worker by itself. On PostgreSQL this command enrols a machine, which then runs\n" +
			"the sessions of projects that have fleet set. SIGTERM lets its running jobs end; a second one stops it at once.",
		Example: "  KEEL_DATABASE_URL=postgres://keel@db/keel keel worker --name build-1 --labels gpu --concurrency 8",
		RunE: stored(func(ctx context.Context, a app, _ []string) error {
			ctx = progress.With(ctx, nil)
			if !a.Engine.Enrols() && a.cmd.Flags().Changed("name") {
				return errors.New("a worker enrols only on PostgreSQL: set KEEL_DATABASE_URL")
			} else if queue != "" || !a.Engine.Enrols() {
				return a.Engine.Work(ctx, queue)
			}
			return a.Engine.Enrol(ctx, func(w policy.Worker) {
				fmt.Fprintf(os.Stderr, "The worker %s is enrolled for %d jobs at once, with the labels %v.\n", w.Name, w.Capacity, w.Labels)
			})
		}),
	}
	cmd.Flags().String("name", "", "the worker's name (default: the host's)")
	cmd.Flags().StringSlice("labels", nil, "labels, beside those of the CLIs and toolchains that it finds")
	cmd.Flags().Int("concurrency", 0, "how many jobs it runs at once (default 48)")
	for _, name := range []string{"name", "labels", "concurrency"} {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{config.Sets: {"worker." + name}}
	}
	cmd.Flags().StringVar(&queue, "queue", "", "the queue that keel started this worker for")
	cmd.Flags().Lookup("queue").Hidden = true
	return cmd
}
