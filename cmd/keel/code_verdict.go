package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/check"
	"keel/policy"
	"keel/policy/gate"
	"keel/resources/ci"
)

// tryFlags are those of the commands that run a change's tests.
type tryFlags struct {
	changeFlags
	fresh bool
}

func (f *tryFlags) addTo(cmd *cobra.Command) {
	f.changeFlags.addTo(cmd)
	cmd.Flags().BoolVar(&f.fresh, "fresh", false, "run the tests even if this tree's result is cached")
	cmd.Flags().Int("max-tests", 0, "run at most this many test files (KEEL_MAX_TESTS; default: all that are needed)")
	cmd.Flags().Int("max-seconds", 0, "stop the tests after this long (KEEL_MAX_SECONDS)")
}

func (f *tryFlags) query() (check.Query, error) {
	diff, err := f.diff()
	return check.Query{Diff: diff, Base: f.base, Fresh: f.fresh}, err
}

func preflightCommand() *cobra.Command {
	var flags tryFlags
	cmd := &cobra.Command{
		Use: "preflight", Short: "Run the tests that the uncommitted change reaches, in a throw-away worktree", Args: cobra.NoArgs,
		Long: "Run the tests that the uncommitted change reaches, in a throw-away worktree.\n" +
			"Exit 0 if they pass or the change reaches none, 2 if they fail or cannot all run, 1 on an error.",
		Example: "  keel preflight\n  keel preflight --base origin/main --max-seconds 120",
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
			query, err := flags.query()
			if err != nil {
				return err
			}
			p, err := checkout.Preflight(ctx, query)
			if err != nil {
				return err
			}
			sound := p.Status == policy.Passed && p.Dropped == 0 || p.Status == policy.NoTests && len(p.Runs) == 0
			return a.conclude(p, when(!sound, exitCode(2)), func() { say(os.Stdout, "%s", p.Tell()) })
		}),
	}
	flags.addTo(cmd)
	return cmd
}

func verdictCommand() *cobra.Command {
	var (
		flags         tryFlags
		hook, publish bool
		target        engine.CheckTarget
		result        *ci.Result
	)
	judge := inspection(func(ctx context.Context, a app, checkout engine.Inspection, _ []string) error {
		query, err := flags.query()
		if err != nil {
			return err
		}
		v, err := checkout.Verdict(ctx, query)
		if err != nil {
			return err
		}
		if publish && v.Verdict == gate.Pass && v.Preflight.Changed == 0 && query.Base == "" {
			return errors.New("there is no change, so a green check would prove nothing: pass --base with the branch to merge into")
		}
		if result = new(ci.OfVerdict(v)); hook {
			err = answerHook(v)
		} else {
			err = a.show(v, func() { printVerdict(os.Stdout, v) })
		}
		if err == nil && publish {
			var url string
			if url, err = checkout.Publish(ctx, v, target); err == nil {
				say(os.Stderr, "Published %s", url)
			}
		}
		if v.Verdict != gate.Block {
			return err
		} else if err != nil {
			complain(err)
		}
		return exitCode(2)
	})
	cmd := &cobra.Command{
		Use: "verdict", Short: "Say whether the uncommitted change may be merged: pass, warn or block", Args: cobra.NoArgs,
		Long:    "Run the tests that the uncommitted change reaches, and judge it under keel.policy.json.\nExit 0 on pass or warn, 2 on block, 1 on an error.",
		Example: "  keel verdict\n  keel verdict --base origin/main --github-check\n  keel verdict --base origin/main --junit /tmp/keel.xml --sarif /tmp/keel.sarif\n  git diff | keel verdict --diff-file -",
		RunE: func(cmd *cobra.Command, args []string) error {
			if hook && hookRepeats() {
				return nil
			}
			return judge(cmd, args)
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&hook, "hook", false, "act as Claude Code's Stop hook")
	cmd.Flags().BoolVar(&publish, "github-check", false, "also publish the verdict as a GitHub check run")
	cmd.Flags().StringVar(&target.Commit, "sha", "", "the commit that the check run is for (default: GITHUB_SHA, or HEAD)")
	cmd.Flags().StringVar(&target.Repository, "repo", "", "the check run's repository, as `OWNER/NAME` (default: the remote origin)")
	return withReports(&result, cmd)
}

func printVerdict(to *os.File, v check.Verdict) {
	if say(to, "%s", v.Tell()); len(v.Preflight.Runs) > 0 {
		say(to, "\n%s", v.Preflight.Tell())
	}
}

// hookRepeats says that the agent is stopping again after a block. A second block could hold it for ever.
func hookRepeats() bool {
	var event struct {
		Active bool `json:"stop_hook_active"`
	}
	return !isTerminal(os.Stdin) && json.NewDecoder(os.Stdin).Decode(&event) == nil && event.Active
}

// answerHook is silent on a pass. A block is told on both streams, since clients differ in which they read at exit 2.
func answerHook(v check.Verdict) error {
	if v.Verdict != gate.Pass {
		printVerdict(os.Stderr, v)
	}
	if v.Verdict != gate.Block {
		return nil
	}
	var reason strings.Builder
	reason.WriteString("keel blocks this change. Put these right before you finish:")
	for _, r := range v.Reasons {
		if r.Outcome == gate.Block {
			fmt.Fprintf(&reason, "\n- %s: %s", r.Rule, r.Detail)
		}
	}
	if len(v.Preflight.Runs) > 0 && v.Preflight.Status != policy.Passed {
		reason.WriteString("\n\n" + policy.Clip(v.Preflight.Tell(), 6000))
	}
	return json.NewEncoder(os.Stdout).Encode(struct {
		Decision string `json:"decision"`
		Reason   string `json:"reason"`
	}{"block", policy.Visible(reason.String())})
}
