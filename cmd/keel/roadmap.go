package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/policy"
	"keel/policy/roadmap"
	"keel/resources"
	"keel/tools"
)

func roadmapCommand() *cobra.Command {
	var holder, cursor string
	atDesk := func(body func(ctx context.Context, a app, desk engine.Desk, task string) error) func(*cobra.Command, []string) error {
		return action(func(ctx context.Context, a app, args []string) error {
			place, err := a.place()
			if err != nil {
				return err
			}
			desk, err := a.Engine.Desk(ctx, place)
			if err != nil {
				return err
			}
			return body(ctx, a, desk, strings.Join(args, ""))
		})
	}
	list := &cobra.Command{
		Use: "list [TASK]", Short: "List the tasks, or show one", Args: cobra.MaximumNArgs(1),
		Example: "  keel roadmap list\n  keel roadmap list 02-store",
		RunE: atDesk(func(ctx context.Context, a app, desk engine.Desk, task string) error {
			return listTasks(ctx, a, desk, task, cursor)
		}),
	}
	list.Flags().StringVar(&cursor, "cursor", "", "the next page, as the last one named it")
	check := &cobra.Command{
		Use: "check", Short: "Check the format; exit 2 if it has problems", Args: cobra.NoArgs, RunE: atDesk(checkRoadmap),
		Example: "  keel roadmap check",
	}
	claim := &cobra.Command{
		Use: "claim [TASK]", Short: "Hold a task, or the first that is ready, for 30 minutes; exit 2 if it cannot be claimed", Args: cobra.MaximumNArgs(1),
		Example: "  keel roadmap claim 02-store --as laptop",
		RunE: atDesk(func(ctx context.Context, a app, desk engine.Desk, task string) error {
			return claimTask(ctx, a, desk, task, holder)
		}),
	}
	claim.Flags().StringVar(&holder, "as", "", "your name; claiming again under it renews (default: a new one)")
	release := &cobra.Command{
		Use: "release TASK", Short: "End your claim", Args: cobra.ExactArgs(1),
		Example: "  keel roadmap release 02-store --as laptop",
		RunE: atDesk(func(ctx context.Context, a app, desk engine.Desk, task string) error {
			id, err := desk.Release(ctx, task, roadmap.Holder{Name: holder})
			if err != nil {
				return err
			}
			return a.show(tools.TaskIn{Task: id}, func() { fmt.Println("Nobody holds", policy.Visible(id)) })
		}),
	}
	release.Flags().StringVar(&holder, "as", "", "the name that holds the claim")
	_ = release.MarkFlagRequired("as") // It fails only for an unknown flag.

	cmd := &cobra.Command{
		Use: "roadmap", Short: "List, check and claim the tasks in TASKS/", Args: cobra.NoArgs, RunE: list.RunE,
		Example: "  keel roadmap\n  keel roadmap claim --as laptop\n  keel roadmap release 02-store --as laptop",
	}
	inProject(cmd)
	cmd.AddCommand(list, check, claim, release)
	return cmd
}

func listTasks(ctx context.Context, a app, desk engine.Desk, name, cursor string) error {
	tasks, err := desk.Tasks(ctx)
	if err != nil {
		return err
	}
	if name != "" {
		task, err := resources.TaskOf(ctx, tasks, name)
		if err != nil {
			return err
		}
		return a.show(task, func() {
			fmt.Print(policy.Visible(fmt.Sprintf("%s: %s\n%s\n\n%s\n", task.File, task.Title, strings.TrimSuffix(string(task.State)+": "+task.Why, ": "), task.Text)))
		})
	}
	page, err := resources.RoadmapOf(ctx, tasks, resources.Query{Cursor: cursor, MaxBytes: resources.MaxBytes})
	if err != nil {
		return err
	}
	return a.show(page, func() {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "TASK\tSTATE\tPRIORITY\tTITLE")
		for _, t := range page.Tasks {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", policy.Visible(t.Task), t.State, t.Priority, policy.Headline(t.Title, 50), t.Why)
		}
		_ = table.Flush() // As with every print, there is nowhere to report a failure.
		fmt.Printf("%d%% done. Tasks: %d, ready: %d, stuck: %d.\n", page.PercentDone, page.Total, page.Counts[roadmap.Ready], page.Counts[roadmap.Stuck])
		if page.ProblemCount > 0 {
			fmt.Printf("Format problems: %d. To see them: keel roadmap check\n", page.ProblemCount)
		}
		if page.Cursor != "" {
			fmt.Println("For more: keel roadmap list --cursor", page.Cursor)
		}
	})
}

func checkRoadmap(ctx context.Context, a app, desk engine.Desk, _ string) error {
	tasks, err := desk.Tasks(ctx)
	if err != nil {
		return err
	}
	result := struct {
		Tasks    int               `json:"tasks"`
		Problems []roadmap.Problem `json:"problems"`
	}{len(tasks.Tasks), append([]roadmap.Problem{}, tasks.Problems...)}
	return a.conclude(result, when(len(result.Problems) > 0, exitCode(2)), func() {
		for _, problem := range result.Problems {
			fmt.Println(policy.Visible(problem.String()))
		}
		fmt.Printf("Tasks: %d, problems: %d.\n", result.Tasks, len(result.Problems))
	})

}

func claimTask(ctx context.Context, a app, desk engine.Desk, name, holder string) error {
	if !a.cmd.Flags().Changed("as") {
		// Under a shared default, such as the user's name, a second process would renew where it should be refused.
		holder = strings.ToLower(rand.Text()[:8])
	}
	task, claim, err := desk.Claim(ctx, name, roadmap.Holder{Name: holder})
	if errors.Is(err, roadmap.ErrUnavailable) {
		complain(err)
		return exitCode(2)
	} else if err != nil {
		return err
	}
	return a.show(tools.ClaimOut{Claim: claim, File: task.File, Title: task.Title}, func() {
		fmt.Printf("%s: %s\nYours until %s. To renew or release it, pass --as %q.\n", policy.Visible(task.File), task.Title, claim.Expires.Local().Format("15:04"), holder)
	})
}
