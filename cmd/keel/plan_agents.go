package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"keel/config/scrub"
	"keel/engine"
	"keel/policy"
	"keel/policy/plan"
	"keel/policy/plan/planfile"
)

// agentFlags choose the agent of a command that works on PLAN.md.
type agentFlags struct{ engine.Request }

func (f *agentFlags) addTo(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	chooseAgent(flags, (*string)(&f.Provider), &f.Command, &f.Model, &f.Agent)
	flags.Func("budget", "the most to spend, in `USD` (default 20)", func(typed string) error {
		usd, err := strconv.ParseFloat(typed, 64)
		if f.BudgetUSD = &usd; err != nil || math.IsNaN(usd) || math.IsInf(usd, 0) || usd <= 0 {
			return errors.New("give a number above 0")
		}
		return nil
	})
	return cmd
}

// awaitOpinion is [engine.Await].
func (a app) awaitOpinion(ctx context.Context, session string) error {
	_, err := a.await(ctx, session)
	return err
}

// erring has every failure of a command, a wrong flag too, end with the line "NAME: ERROR" and exit 2.
func erring(name string, cmd *cobra.Command) *cobra.Command {
	fail := func(cmd *cobra.Command, err error) error {
		if _, told := errors.AsType[exitCode](err); told || err == nil {
			return err
		}
		complain(err)
		out := struct {
			Verdict string `json:"verdict"`
			Error   string `json:"error"`
		}{"ERROR", scrub.Text(err.Error())}
		return errors.Join(exitCode(2), app{cmd: cmd}.show(out, func() { fmt.Println(name + ": ERROR") }))
	}
	run, vet := cmd.RunE, cmd.Args
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return fail(cmd, run(cmd, args)) }
	cmd.Args = func(cmd *cobra.Command, args []string) error { return fail(cmd, vet(cmd, args)) }
	cmd.SetFlagErrorFunc(fail)
	return cmd
}

// spent names the session behind an opinion.
type spent struct {
	Session string   `json:"session"`
	CostUSD *float64 `json:"cost_usd"`
}

func premortemCommand() *cobra.Command {
	var flags agentFlags
	return erring("PREMORTEM", flags.addTo(&cobra.Command{
		Use: "premortem", Short: "Have a fresh agent say how PLAN.md will fail, and add that to it", Args: cobra.NoArgs,
		Long: "Have a fresh, read-only agent name the three likeliest causes of failure, and add them to PLAN.md with countermeasures.\n" +
			"Ends PREMORTEM: DONE, or PREMORTEM: ERROR with exit 2.",
		Example: "  keel premortem --provider codex --budget 2",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			s, err := checkout.Premortem(ctx, a.call.By, flags.Request, a.awaitOpinion)
			if err != nil {
				return err
			}
			return a.show(struct {
				spent
				Risks []plan.Risk `json:"risks"`
			}{spent{s.ID, s.Usage().Cost()}, s.Opinion.Risks}, func() {
				for i, risk := range s.Opinion.Risks {
					say(os.Stdout, "%d. %s\n   Countermeasure: %s", i+1, risk.Cause, risk.Countermeasure)
				}
				fmt.Println("These are now at the end of PLAN.md. Change its tasks to match.\nPREMORTEM: DONE")
			})
		}),
	}))
}

func checkerCommand() *cobra.Command {
	var flags agentFlags
	return erring("CHECKER", flags.addTo(&cobra.Command{
		Use: "checker TASK [FILE...]", Short: "Have a fresh agent judge a task's files, and seal the verdict", Args: cobra.MinimumNArgs(1),
		Long: "Have a fresh, read-only agent judge copies of the files, and of those in the task's contract.\n" +
			"The verdict is sealed with their hashes in " + planfile.SealName("<TASK>") + ".\n" +
			"Ends CHECKER: KEEP, DROP or ERROR, with exit 0, 1 or 2.",
		Example: "  keel checker 3 load.sql docs/runbook.md",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, args []string) error {
			var paths []string
			for _, typed := range args[1:] {
				paths = append(paths, a.locate(typed))
			}
			s, seal, err := checkout.Checker(ctx, a.call.By, flags.Request, args[0], paths, a.awaitOpinion)
			if err != nil {
				return err
			}
			return a.conclude(struct {
				spent
				planfile.Seal
			}{spent{s.ID, s.Usage().Cost()}, seal}, when(seal.Verdict != policy.Keep, exitCode(1)), func() {
				say(os.Stdout, "%sSealed in %s.\nCHECKER: %s", seal.Render(), planfile.SealName(seal.Task), seal.Verdict)
			})
		}),
	}))
}

func fanoutCommand() *cobra.Command {
	var flags agentFlags
	cmd := flags.addTo(&cobra.Command{
		Use: "fanout [GROUP]", Short: "Run the ready tasks of an approved PLAN.md as one session", Args: cobra.MaximumNArgs(1),
		Long: "Run the tasks of an approved PLAN.md whose dependencies are done, or only those of one parallel group.\n" +
			"The work starts from HEAD and ends on a branch: merge that, and then mark the tasks.\n" + exitCodes,
		Example: "  keel fanout P1",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, args []string) error {
			s, err := checkout.FanOut(ctx, a.call.By, flags.Request, cmp.Or(args...))
			if err != nil {
				return err
			}
			for _, notice := range s.Notices() {
				fmt.Fprintln(os.Stderr, notice)
			}
			return a.follow(ctx, s.ID)
		}),
	})
	cmd.Flags().StringArrayVar(&flags.Checks, "check", nil, "a shell command that must pass, in place of the detected tests; may repeat")
	return cmd
}
