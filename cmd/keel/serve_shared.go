package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// sharedCommands run a server that a team shares.
func sharedCommands() []*cobra.Command {
	return []*cobra.Command{tokenCommand(), budgetCommand(), scheduleCommand(), {
		Use: "audit", Short: "List who changed what over HTTP, the latest first", Args: cobra.NoArgs,
		Example: "  keel audit --json",
		RunE: listing("keel://audit", func(act resources.AuditLine) {
			fmt.Printf("%s  %s  %s %s: %s\n", act.At.Local().Format(time.DateTime), act.Caller, act.Action, act.Subject, act.Outcome)
		}),
	}}
}

// removal is a command that removes a thing by its name.
func removal(parent, verb, short string, remove func(*engine.Engine, context.Context, policy.Actor, string) error) *cobra.Command {
	return &cobra.Command{Use: verb + " NAME", Short: short, Example: "  keel " + parent + " " + verb + " nightly", Args: cobra.ExactArgs(1), RunE: stored(func(ctx context.Context, a app, args []string) error {
		if err := remove(a.Engine, ctx, a.call.By, args[0]); err != nil {
			return err
		}
		return a.show(struct {
			Removed string `json:"removed"`
		}{args[0]}, func() { fmt.Println("Removed", args[0]) })
	})}
}

func tokenCommand() *cobra.Command {
	var caller policy.Caller
	var life time.Duration
	create := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print it this once", Args: cobra.ExactArgs(1),
		Example: "  keel token create ci --project shop --role supervise --expires 720h",
		RunE: stored(func(ctx context.Context, a app, args []string) error {
			caller.Name = policy.Name(args[0])
			for i, project := range caller.Projects {
				caller.Projects[i] = policy.Name(project)
			}
			token, err := a.Engine.CreateToken(ctx, a.call.By, caller, life)
			if err != nil {
				return err
			}
			return a.show(struct {
				Token string `json:"token"`
			}{token}, func() {
				fmt.Fprintln(os.Stderr, "keel keeps only this token's hash, and cannot show it again.")
				fmt.Println(token)
			})
		}),
	}
	create.Flags().StringSliceVar(&caller.Projects, "project", nil, "a project that it is for; may repeat; '*' is all of them and the catalog")
	create.Flags().StringVar((*string)(&caller.Role), "role", string(policy.RoleRead), "read, supervise or person")
	create.Flags().DurationVar(&life, "expires", 0, "how long it lasts (default: until it is revoked)")
	cmd := &cobra.Command{Use: "token", Short: "Make, list and revoke the tokens of a shared server", Example: "  keel token create ci --project shop --role supervise\n  keel token list"}
	cmd.AddCommand(create, removal("token", "revoke", "End a token at once", (*engine.Engine).RevokeToken), &cobra.Command{
		Use: "list", Short: "List the tokens", Example: "  keel token list", Args: cobra.NoArgs,
		RunE: stored(func(ctx context.Context, a app, _ []string) error {
			tokens, err := a.Engine.Store.Tokens(ctx, "")
			if err != nil {
				return err
			}
			return a.show(tokens, func() {
				for _, token := range tokens {
					until := when(!token.Expires.IsZero(), ", until "+token.Expires.Local().Format(time.DateTime))
					fmt.Printf("%s: %s in %s%s\n", token.Name, token.Role, strings.Join(token.Projects, ", "), until)
				}
			})
		}),
	})
	return cmd
}

func budgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "budget [project/NAME | token/NAME]", Short: "Show the daily and monthly budgets, or set one", Args: cobra.MaximumNArgs(1),
		Example: "  keel budget project/shop --daily 25 --monthly 300\n  keel budget token/ci --daily 0",
		RunE: stored(func(ctx context.Context, a app, args []string) error {
			if daily, monthly := amount(a.cmd, "daily"), amount(a.cmd, "monthly"); daily != nil || monthly != nil {
				if err := a.Engine.SetBudget(ctx, a.call.By, strings.Join(args, ""), daily, monthly); err != nil {
					return err
				}
			}
			return list(ctx, a, "keel://budgets", func(b policy.Budget) {
				of := func(limit float64) string { return when(limit > 0, fmt.Sprintf(" of %.2f", limit)) }
				fmt.Printf("%s: %.2f%s USD today, %.2f%s this month\n", b.Payer, b.TodayUSD, of(b.DailyUSD), b.MonthUSD, of(b.MonthlyUSD))
			})
		}),
	}
	cmd.Flags().Float64("daily", 0, "the most USD in a day of UTC; 0 is no limit")
	cmd.Flags().Float64("monthly", 0, "the most USD in a month of UTC; 0 is no limit")
	return cmd
}

func scheduleCommand() *cobra.Command {
	var in tools.OpenIn
	add := &cobra.Command{
		Use: "add NAME CRON [GOAL]", Short: "Open a session at set times, while a `keel serve --http` runs", Args: cobra.MinimumNArgs(2),
		Example: "  keel schedule add nightly '0 3 * * *' --roadmap --budget 10\n  keel schedule add lint 'CRON_TZ=Europe/Rome 0 6 * * 1' \"Fix the linter's findings\"",
		RunE: stored(func(ctx context.Context, a app, args []string) error {
			if err := a.complete(&in, args[2:]); err != nil {
				return err
			}
			req, err := in.Request(ctx, a.call)
			if err != nil {
				return err
			}
			next, err := a.Engine.PutSchedule(ctx, a.call.By, args[0], args[1], req)
			if err != nil {
				return err
			}
			return a.show(struct {
				Due time.Time `json:"due"`
			}{next}, func() { fmt.Println("It is first due at", next.Local().Format(time.DateTime+" MST")) })
		}),
	}
	sessionFlags(add.Flags(), &in)
	cmd := &cobra.Command{Use: "schedule", Short: "Add, list and remove scheduled sessions", Example: "  keel schedule add nightly '0 3 * * *' --roadmap\n  keel schedule list"}
	cmd.AddCommand(add, removal("schedule", "remove", "End a schedule", (*engine.Engine).RemoveSchedule), &cobra.Command{
		Use: "list", Short: "List the schedules", Example: "  keel schedule list", Args: cobra.NoArgs,
		RunE: listing("keel://schedules", func(s resources.ScheduleLine) {
			fmt.Println(strings.TrimSpace(fmt.Sprintf("%s (%s) in %s, due %s: %s %s", s.Name, s.Cron, s.Project, s.Due.Local().Format(time.DateTime), s.Goal, s.Problem)))
		}),
	})
	return cmd
}
