package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"keel/engine"
	"keel/engine/upgrade"
	"keel/policy/gate"
)

type upgradeFlags struct {
	scopeOnly, repair, batch bool
	patchFile                string
	attempt                  upgrade.Attempt
	packageSeconds           int
}

func upgradeCommand() *cobra.Command {
	var f upgradeFlags
	cmd := &cobra.Command{
		Use: "upgrade PACKAGE[@VERSION]...", Short: "Try a dependency upgrade in a throw-away worktree, and say what it breaks",
		Long: "Try an upgrade of one of this repository's dependencies, in a throw-away worktree. It never updates keel itself.\n" +
			"Exit 0 on pass, 2 on warn or --scope-only, 1 on block or an error.\n" +
			"With --repair: 0 if green, 2 if work is left, 1 if exhausted or blocked.\n" +
			"With --batch: 1 if any is blocked or not run, else 2 if any needs review or is pinned.\n" +
			"To have an agent repair the break: keel run --upgrade PACKAGE@VERSION",
		Example: "  keel upgrade express@5\n  git diff | keel upgrade github.com/golang-jwt/jwt@v5 --repair --patch - --attempt 2\n  keel upgrade --batch chalk semver@7",
		Args:    func(_ *cobra.Command, args []string) error { return f.valid(args) },
		RunE: inspection(func(ctx context.Context, a app, checkout engine.Inspection, args []string) error {
			var limits upgrade.Limits
			if f.batch {
				limits.MaxSeconds = cmp.Or(f.packageSeconds, 300)
			}
			u, err := checkout.Upgrader(ctx, &limits)
			if err != nil {
				return err
			} else if f.batch {
				return a.upgradeBatch(ctx, u, args, limits)
			}
			target, err := upgrade.ParseTarget(args[0], "")
			if err != nil {
				return err
			} else if !f.repair {
				return a.upgradeScope(ctx, u, target, f.scopeOnly, limits)
			}
			if f.attempt.Patch, err = (&changeFlags{diffFile: f.patchFile}).diff(); err != nil {
				return err
			}
			return a.upgradeRepair(ctx, u, target, f.attempt, limits)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.scopeOnly, "scope-only", false, "say what it reaches; install and run nothing")
	flags.BoolVar(&f.repair, "repair", false, "give the next break, with what it takes to repair it")
	flags.StringVar(&f.patchFile, "patch", "", "with --repair: a `file` with all edits so far as a unified diff, or - for stdin")
	flags.IntVar(&f.attempt.Number, "attempt", 1, "with --repair: this attempt's number")
	flags.IntVar(&f.attempt.Max, "max-attempts", 10, "with --repair: the number of the last attempt")
	flags.BoolVar(&f.batch, "batch", false, "try each of several packages, safest first")
	flags.IntVar(&f.packageSeconds, "max-package-seconds", 300, "with --batch: the time for one package")
	flags.Int("max-tests", 0, "run at most this many test files (KEEL_MAX_TESTS; default: all that are needed)")
	flags.Int("max-seconds", 0, "the time for install and tests (KEEL_MAX_SECONDS; default 300, or 1800 for a batch)")
	cmd.MarkFlagsMutuallyExclusive("scope-only", "repair", "batch")
	return cmd
}

func (f *upgradeFlags) valid(args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("name a dependency to upgrade, as in `keel upgrade express@5`: this command never updates keel itself")
	case len(args) > 1 && !f.batch:
		return errors.New("that is several packages: add --batch")
	case f.patchFile != "" && !f.repair:
		return errors.New("a patch is part of a repair: add --repair")
	case f.attempt.Number < 1 || f.attempt.Max < 1 || f.packageSeconds < 1:
		return errors.New("--attempt, --max-attempts and --max-package-seconds must be 1 or more")
	}
	return nil
}

func sayPatch(file, notice string) {
	if file != "" {
		say(os.Stdout, "patch: %s", file)
	}
	if notice != "" {
		say(os.Stderr, "%s", notice)
	}
}

func (a app) upgradeScope(ctx context.Context, u *upgrade.Upgrader, target upgrade.Target, only bool, l upgrade.Limits) error {
	s, err := u.Scope(ctx, target, only, l)
	if err != nil {
		return err
	}
	code := map[gate.Outcome]exitCode{gate.Warn: 2, gate.Block: 1}[s.Verdict]
	return a.conclude(s, code, func() {
		if say(os.Stdout, "%s", s.Tell()); s.Tests != nil {
			say(os.Stdout, "\n%s", s.Tests.Tell())
		}
		say(os.Stdout, "\n%s: %s", s.Verdict, s.Summary)
		sayPatch(s.Patch, s.Notice)
	})
}

func (a app) upgradeRepair(ctx context.Context, u *upgrade.Upgrader, target upgrade.Target, attempt upgrade.Attempt, l upgrade.Limits) error {
	r, err := u.Repair(ctx, target, attempt, l)
	if err != nil {
		return err
	}
	code := map[upgrade.Status]exitCode{upgrade.Work: 2, upgrade.Unproven: 2, upgrade.Exhausted: 1, upgrade.Blocked: 1}[r.Status]
	return a.conclude(r, code, func() {
		say(os.Stdout, "%s%s: %s (attempt %d of %d)\n%s", upgrade.TellNotes("Read first:", r.Pins), r.Title(), r.Status, r.Attempt, r.MaxAttempts, r.Summary)
		if r.Break != nil {
			say(os.Stdout, "\n%s\nbreaks behind this one: %d", r.Break.Tell(), r.Remaining)
		}
		sayPatch(r.Patch, r.Notice)
	})
}

func (a app) upgradeBatch(ctx context.Context, u *upgrade.Upgrader, targets []string, each upgrade.Limits) error {
	b, err := u.Batch(ctx, targets, a.Engine.Config.MaxSeconds, each)
	if err != nil {
		return err
	}
	var code exitCode
	if b.Counts[gate.Blocked]+b.Counts[gate.NotRun] > 0 {
		code = 1
	} else if b.Counts[gate.NeedsReview]+b.Counts[gate.Held] > 0 {
		code = 2
	}
	return a.conclude(b, code, func() {
		for _, e := range b.Upgrades {
			versions := ""
			if e.From != "" {
				versions = fmt.Sprintf(" (%s to %s, risk %.2f)", e.From, e.To, e.Risk)
			}
			if say(os.Stdout, "%-12s  %s%s\n  %s", e.Outcome, e.Target, versions, e.Reason); e.Proposal != nil && e.Proposal.Patch != "" {
				say(os.Stdout, "  branch %s, patch %s", e.Proposal.Branch, e.Proposal.Patch)
			}
		}
	})
}
