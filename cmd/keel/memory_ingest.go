package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/ledger/threads"
	"keel/policy"
	"keel/tools"
)

func (a app) ingest(ctx context.Context, from engine.Sources) error {
	place, err := a.place()
	if err != nil {
		return err
	}
	done, err := tools.Invoke[engine.Ingested](ctx, a.call, "ingest", tools.IngestIn{Sources: from, InProject: tools.InProject{Project: place.Project}})
	if err != nil {
		return err
	}
	return a.show(done, func() {
		if r := done.Reports; r != nil {
			fmt.Printf("%d reports on %.12s, %d of them new: %s\n", r.Reports, r.Commit, r.New, r.Tests.Tell())
		}
		if r := done.ADRs; r != nil {
			fmt.Printf("ADRs: %d added, %d updated, %d unchanged, %d only proposed, %d not read\n", r.Added, r.Updated, r.Unchanged, r.Proposed, len(r.Refused))
			warn(r.Refused)
		}
		if r := done.GitHub; r != nil {
			if fmt.Printf("%s: %d pull requests from %d pages. `keel mine` makes records of them.\n", r.Repository, r.Threads, r.Pages); !r.RetryAt.IsZero() {
				fmt.Println("GitHub's rate limit ends at", r.RetryAt.Local().Format(time.DateTime))
			}
		}
		if done.Note != "" {
			say(os.Stderr, "%s", done.Note)
		}
	})
}

func ingestCommand() *cobra.Command {
	var from engine.Sources
	cmd := &cobra.Command{
		Use: "ingest", Short: "Read the repository's ADRs into the ledger, and fetch its merged pull requests", Args: cobra.NoArgs,
		Example: "  keel ingest\n  keel ingest --max-pages 2",
		RunE:    action(func(ctx context.Context, a app, _ []string) error { return a.ingest(ctx, from) }),
	}
	cmd.Flags().StringVar(&from.Repository, "repo", "", "`OWNER/NAME` on GitHub (default: the remote origin)")
	cmd.Flags().IntVar(&from.MaxPages, "max-pages", 0, "how many pages of 100 pull requests to go through (default 10)")
	return cmd
}

func ciCommand() *cobra.Command {
	var from engine.Sources
	cmd := &cobra.Command{
		Use: "ci XML-OR-DIR...", Short: "Keep a CI run's JUnit reports, to find flaky tests", Args: cobra.MinimumNArgs(1),
		Example: "  keel ci build/test-results --run-id 412",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			for _, arg := range args {
				path, err := filepath.Abs(arg)
				if from.Paths = append(from.Paths, path); err != nil {
					return err
				}
			}
			return a.ingest(ctx, from)
		}),
	}
	cmd.Flags().StringVar(&from.Commit, "sha", "", "the commit that the run tested (default HEAD)")
	cmd.Flags().StringVar(&from.RunID, "run-id", "", "tells apart two runs whose reports are the same")
	cmd.Flags().StringVar(&from.Timestamp, "timestamp", "", "when it ran, as 2026-01-31T09:30:00Z (default now)")
	return cmd
}

func mineCommand() *cobra.Command {
	var service string
	var noEmbed bool
	mining := threads.Mining{Foresee: func(m threads.Mined) {
		if m.Paid && m.Threads > 0 {
			say(os.Stderr, "Estimate for %d pull requests: %s", m.Threads, tellUsage(m.Estimate))
		}
	}}
	cmd := &cobra.Command{
		Use: "mine", Short: "Have a model make records of the pull requests that `keel ingest` has fetched", Args: cobra.NoArgs,
		Example: "  keel mine --dry-run\n  keel mine --model anthropic --limit 50",
		RunE: onLedger(func(ctx context.Context, m memory, _ []string) error {
			if err := m.writable(ctx); err != nil {
				return err
			}
			done, err := m.checkout.Mine(ctx, m.Ledger, service, mining)
			if done.Threads == 0 && err != nil {
				return err
			}
			if m.Embedder != nil && !noEmbed && !mining.DryRun {
				if _, _, err := m.Vectors(ctx); err != nil {
					say(os.Stderr, "The records have no embeddings yet: %v", err)
				}
			}
			if err == nil && len(done.Failures) > 0 && done.Mined == 0 {
				err = errors.New("no record was mined; the threads that failed are kept for the next run")
			}
			return errors.Join(err, m.show(done, func() {
				fmt.Printf("%d pull requests to read: %d records, %d routine, %d failed. Spent: %s\n", done.Threads, done.Mined, done.Routine, len(done.Failures), tellUsage(done.Spent))
				warn(done.Failures)
			}))
		}),
	}
	cmd.Flags().StringVar(&service, "model", "ollama", "ollama, anthropic, openai, or an endpoint of the api provider; KEEL_MINER_MODEL names the model")
	cmd.Flags().IntVar(&mining.Limit, "limit", 200, "how many pull requests to read")
	cmd.Flags().BoolVar(&mining.DryRun, "dry-run", false, "give the estimate, and send nothing")
	cmd.Flags().BoolVar(&noEmbed, "no-embed", false, "leave the embeddings to the first question")
	return cmd
}

func tellUsage(u policy.Usage) string {
	if u.Unpriced {
		return fmt.Sprintf("%d tokens, at a price that is not in the setting prices", u.Uncached())
	}
	return fmt.Sprintf("%d tokens, %.2f USD", u.Uncached(), u.CostUSD)
}
