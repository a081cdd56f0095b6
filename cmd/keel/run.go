package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keel/policy"
	"keel/resources"
	"keel/resources/ci"
	"keel/tools"
)

const exitCodes = "Exit 0 if done, 2 if unproven, failed or cancelled, 3 if it waits for a decision, 1 on an error."

func runCommand() *cobra.Command {
	var in tools.OpenIn
	var result *ci.Result
	cmd := &cobra.Command{
		Use: "run GOAL", Short: "Run one session in this repository, to its end",
		Long:    "Run one session in this repository, to its end. Ctrl-C cancels it and keeps its edits.\n" + exitCodes,
		Example: "  keel run \"Fix the off-by-one in the pager\"\n  keel run \"Add CSV export\" --check \"make test\" --budget 5\n  keel run --roadmap",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			if err := a.complete(&in, args); err != nil {
				return err
			}
			report, err := tools.Invoke[resources.Report](ctx, a.call, "open_session", in)
			if err != nil {
				return err
			}
			if a.screen.Live {
				fmt.Fprintf(a.screen, "Session %s, by %s.\n", report.Session, report.Provider)
			}
			for _, notice := range report.Notices {
				fmt.Fprintln(a.screen, notice)
			}
			if report, err = a.await(ctx, report.Session); err != nil {
				return err
			}
			session, err := a.Engine.Session(context.WithoutCancel(ctx), report.Session)
			if err != nil {
				return err
			}
			result = new(ci.OfSession(report, session))
			return a.exitWith(report)
		}),
	}
	sessionFlags(cmd.Flags(), &in)
	return withReports(&result, cmd)
}

func sessionFlags(flags *pflag.FlagSet, in *tools.OpenIn) {
	flags.BoolVar(&in.Roadmap, "roadmap", false, "do the free tasks in TASKS/; GOAL is then optional")
	flags.StringVar(&in.Upgrade, "upgrade", "", "bump this `package@version`, and have the agent repair what breaks; GOAL is then optional")
	chooseAgent(flags, &in.Provider, &in.Command, &in.Model, &in.Agent)
	flags.StringArrayVar(&in.Checks, "check", nil, "a shell command that must pass, in place of the detected tests; may repeat")
	flags.StringVar(&in.Workflow, "workflow", "", "quick, app, feature, bug, migration, review, research, chat, or one of your own")
	flags.Float64("budget", 0, "the most to spend, in USD (default 20)")
	flags.StringVar(&in.PlanFile, "plan", "", "a PLAN.md to run, in place of a planning turn")
	flags.StringVar(&in.SkipGate, "skip-plan-gate", "", "approve plans unseen, for this recorded `reason`")
	flags.StringSliceVar(&in.Ensemble, "ensemble", nil, "agents or providers, each maybe with :MODEL, that all try at once")
	flags.StringVar(&in.Worker, "worker", "", "run it on this enrolled worker")
	flags.StringVar((*string)(&in.Priority), "priority", "", "high, normal or low")
	flags.StringVar(&in.Base, "base", "", "the branch or commit to start from (default HEAD)")
	flags.StringArrayVar(&in.Files.Files, "file", nil, "a file or image for the agent; may repeat")
	flags.StringVar(&in.Project, "project", "", "a project's name or a repository's path (default: this one)")
}

func chooseAgent(flags *pflag.FlagSet, provider, command, model, agent *string) {
	flags.StringVar(provider, "provider", "", "claude, codex, gemini, opencode, copilot, api or custom (default: the first CLI found)")
	flags.StringVar(command, "command", "", "the custom provider's shell command, which reads the prompt on stdin")
	flags.StringVar(model, "model", "", "the model, as the provider names it")
	flags.StringVar(agent, "agent", "", "an agent's handle")
}

// complete adds to the flags of [sessionFlags] the goal, and what depends on the working directory.
func (a app) complete(in *tools.OpenIn, goal []string) (err error) {
	in.Goal, in.BudgetUSD = strings.Join(goal, " "), amount(a.cmd, "budget")
	if usd := in.BudgetUSD; usd != nil && (math.IsNaN(*usd) || math.IsInf(*usd, 0)) {
		return fmt.Errorf("--budget %v is no amount: give USD, such as 5", *usd)
	}
	if in.Project, err = here(in.Project, in.Workflow == policy.ChatWorkflow || policy.Name(in.Agent) == policy.Keelai); err != nil {
		return err
	}
	if in.PlanFile != "" {
		if in.PlanFile, err = filepath.Abs(in.PlanFile); err != nil {
			return err
		}
	}
	for i, file := range in.Files.Files {
		if in.Files.Files[i], err = filepath.Abs(file); err != nil {
			return err
		}
	}
	return nil
}

// follow waits for a session to end or to need a decision, prints its report and picks the exit code.
func (a app) follow(ctx context.Context, session string) error {
	report, err := a.await(ctx, session)
	if err != nil {
		return err
	}
	return a.exitWith(report)
}

// await cancels the session if the command is interrupted.
func (a app) await(ctx context.Context, session string) (report resources.Report, _ error) {
	defer a.showGraph(ctx, session)()
	for report.Busy = true; report.Busy; {
		// A decision that nobody here answered must not cut short the nodes that still run.
		out, err := tools.Invoke[tools.WaitOut](ctx, a.call, "wait", tools.WaitIn{Session: session, Idle: report.Question != nil, Timeout: new(3600.0)})
		if ctx.Err() != nil {
			cancel := tools.CancelIn{OfSession: tools.OfSession{Session: session}, Reason: "The command was interrupted."}
			return tools.Invoke[resources.Report](context.WithoutCancel(ctx), a.call, "cancel", cancel)
		} else if err != nil {
			return report, err
		}
		report = *out.Report
	}
	return report, nil
}

func (a app) exitWith(report resources.Report) error {
	return cmp.Or(a.show(report, func() { printReport(report) }), exitFor(report.State))
}

func exitFor(state policy.State) error {
	switch state {
	case policy.Done:
		return nil
	case policy.Waiting:
		return exitCode(3)
	}
	return exitCode(2)
}

func answerCommand() *cobra.Command {
	var note string
	var detach bool
	cmd := &cobra.Command{
		Use: "answer DECISION ANSWER", Short: "Answer a decision, and follow its session", Args: cobra.MinimumNArgs(2),
		Long:    "Answer a decision that `keel status` lists, and follow its session as `keel run` does.\n" + exitCodes,
		Example: "  keel answer k3f7a2xq-1 continue\n  keel answer k3f7a2xq-2 \"Use the v2 API\"",
		RunE: action(func(ctx context.Context, a app, args []string) error {
			report, err := tools.Invoke[resources.Report](ctx, a.call, "answer_decision", tools.AnswerIn{Decision: args[0], Answer: strings.Join(args[1:], " "), Note: note})
			if err != nil {
				return err
			}
			if detach && !a.Engine.Config.Ephemeral {
				return a.show(report, func() { printReport(report) })
			}
			return a.follow(ctx, report.Session)
		}),
	}
	cmd.Flags().StringVar(&note, "note", "", "more words for the agent")
	cmd.Flags().BoolVar(&detach, "detach", false, "return at once, and leave the session to the worker")
	return cmd
}
