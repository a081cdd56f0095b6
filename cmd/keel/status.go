package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"keel/cmd/keel/terminal"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

func statusCommand() *cobra.Command {
	var in tools.StatusIn
	var watch bool
	cmd := &cobra.Command{
		Use: "status [SESSION]", Short: "List the sessions and the decisions that wait, or show one session", Args: cobra.MaximumNArgs(1),
		Example: "  keel status\n  keel status --watch\n  keel status k3f7a2xq --watch",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			if in.Session = strings.Join(args, ""); watch {
				return a.watch(ctx, in.Session)
			}
			out, err := tools.Invoke[tools.StatusOut](ctx, a.call, "status", in)
			if err != nil {
				return err
			}
			return a.show(out, func() {
				if out.Report != nil {
					printReport(*out.Report)
				} else {
					printOverview(out)
				}
				if out.UnreadFailures > 0 {
					fmt.Printf("\nUnread failures inside keel: %d. See them with: keel failures\n", out.UnreadFailures)
				}
			})
		}),
	}
	cmd.Flags().StringVar(&in.State, "state", "", "list only the sessions in this state")
	cmd.Flags().StringVar(&in.Cursor, "cursor", "", "the next page, as the last one named it")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow the graph and the spend: of SESSION to its end, or of all until Ctrl-C")
	cmd.MarkFlagsMutuallyExclusive("watch", "state")
	cmd.MarkFlagsMutuallyExclusive("watch", "cursor")
	return cmd
}

func printOverview(out tools.StatusOut) {
	if out.Total == 0 {
		fmt.Println("No sessions. Start one with: keel run GOAL")
		printWorkers(out.Workers)
		return
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SESSION\tSTATE\tPROJECT\tUPDATED\tGOAL")
	for _, s := range out.Sessions {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", s.Session, s.State, s.Project, s.Updated.Local().Format("Jan 2 15:04"), policy.Headline(s.Goal, 60))
	}
	_ = table.Flush() // As with every print, there is nowhere to report a failure.
	if out.Cursor != "" {
		fmt.Printf("%d in all. For more: keel status --cursor %s\n", out.Total, out.Cursor)
	}
	printWorkers(out.Workers)
	for _, waiting := range out.Decisions {
		printQuestion(waiting.Question)
	}
}

func printWorkers(workers []resources.WorkerLine) {
	for _, w := range workers {
		if w.Worker == nil {
			continue
		}
		state := when(w.Draining, ", draining") + when(w.Stalled, ", stalled")
		fmt.Printf("worker %s: %d of %d jobs%s %v\n", w.Name, w.Jobs, w.Capacity, state, w.Labels)
		for _, run := range w.Running {
			fmt.Printf("  %s %s: %s\n", run.Session, run.Node, run.Duty)
		}
	}
}

func printQuestion(q resources.Question) {
	say(os.Stdout, "\n%s\n  %s", q.Question, terminal.HowToAnswer(q))
}

func printReport(r resources.Report) {
	field := func(name, value string) {
		if value != "" {
			fmt.Printf("%-9s %s\n", name, strings.ReplaceAll(value, "\n", "\n          "))
		}
	}
	field("session", r.Session)
	field("state", strings.TrimSpace(string(r.State)+"\n"+r.Reason+r.Doing))
	field("nodes", r.Progress)
	field("agent", r.Summary)
	field("branch", r.Branch)
	field("worktree", r.Worktree)
	field("folder", r.Folder)
	for _, e := range r.Evidence {
		line := fmt.Sprintf("%s: %s", e.Check, e.Result)
		if e.Tests != nil {
			line += " (" + e.Tests.Tell() + ")"
		}
		field("check", strings.TrimSpace(line+"\n"+strings.TrimSpace(e.Failing+"\n"+e.Cause)))
	}
	field("picture", r.Screenshot)
	for i, p := range r.Ranking {
		field(fmt.Sprint("rank ", i+1), fmt.Sprintf("@%s: %s, after %d turns and %d tokens", strings.TrimSuffix(p.Agent+":"+p.Model, ":"), p.Standing, p.Turns, p.Tokens))
	}
	cost := "unknown"
	if r.CostAtLeast > 0 {
		cost = fmt.Sprintf("at least %.4f USD", r.CostAtLeast)
	} else if r.CostUSD != nil {
		cost = fmt.Sprintf("%.4f USD", *r.CostUSD)
		if r.CostEstimated {
			cost += " (an estimate)"
		}
	}
	field("turns", fmt.Sprint(r.Turns))
	field("cost", cost)
	if r.Question != nil {
		printQuestion(*r.Question)
	}
}
