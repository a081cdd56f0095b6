package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/policy"
	"keel/tools"
)

func unifyCommand() *cobra.Command {
	in := tools.DeliverIn{As: engine.AsUnify}
	cmd := &cobra.Command{
		Use: "unify SESSION", Short: "Merge the target into a session's branch, prove it, and check it out here", Args: cobra.ExactArgs(1),
		Long: "Merge the target branch into a session's branch, have the result proved, remove the session's worktrees,\n" +
			"and switch the project's checkout to the branch. Without --confirm, it only lists what it would do.\n" + exitCodes,
		Example: "  keel unify k3f7a2xq\n  keel unify k3f7a2xq --confirm e3b0c44298",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			for in.Session = args[0]; ; {
				out, err := tools.Invoke[tools.DeliverOut](ctx, a.call, "deliver", in)
				switch {
				case err != nil:
					return err
				case out.Unify != nil:
					return a.show(out, func() { printUnify(out) })
				case out.Delivered:
					return a.show(out, func() { fmt.Printf("%s is now on %s, which is %s.\n", out.Checkout, out.Branch, out.State) })
				}
				report, err := a.await(ctx, out.Session)
				if err != nil {
					return err
				} else if report.State != policy.Done && (!in.Unproven || report.State != policy.Unproven) {
					return a.exitWith(report)
				}
			}
		}),
	}
	cmd.Flags().StringVar(&in.Confirm, "confirm", "", "the token that the listing gave")
	cmd.Flags().StringVar(&in.Target, "target", "", "the branch to bring in (default: the one that the session started from)")
	cmd.Flags().BoolVar(&in.Unproven, "allow-unproven", false, "unify work that is not done")
	return cmd
}

func printUnify(out tools.DeliverOut) {
	u := out.Unify
	list := func(heading string, total int, items []string) {
		if total > 0 {
			fmt.Printf("%s (%d):\n", heading, total)
		}
		for _, item := range items {
			fmt.Println("  " + policy.Visible(item))
		}
	}
	list("Would merge these commits of "+u.Target, u.IncomingTotal, u.Incoming)
	list("The session's agent would resolve conflicts in", u.ConflictsTotal, u.Conflicts)
	list("Would delete", u.DeletesTotal, u.Deletes)
	fmt.Printf("Would switch %s to %s.\nNothing has changed. To go ahead, add: --confirm %s\n", out.Checkout, out.Branch, u.Confirm)
}
