package tools

import (
	"context"
	"slices"

	"keel/engine/check"
	"keel/policy"
	"keel/resources"
)

// runsCode is the effect of running the repository's own tests, which may write or reach anywhere.
const runsCode = Writes | Repeatable | ReachesOut | Slow | Storeless

// TryIn is the input of preflight and verdict.
type TryIn struct {
	OfChange
	MaxTests   int  `json:"maxTests,omitempty" jsonschema:"minimum=1" jsonschema_description:"A cap on test files. Default: none."`
	MaxSeconds int  `json:"maxSeconds,omitempty" jsonschema:"minimum=1" jsonschema_description:"A cap on time. Reaching it is no pass."`
	Fresh      bool `json:"fresh,omitempty" jsonschema_description:"Run even if this tree's result is cached."`
}

func (in TryIn) query() check.Query {
	return check.Query{Diff: in.Diff, Base: in.Base, MaxTests: in.MaxTests, MaxSeconds: in.MaxSeconds, Fresh: in.Fresh}
}

func preflight() Tool {
	return define("preflight", runsCode,
		"Run the tests that a change reaches, in a throw-away worktree. Each failure has its trace and its imports back to the change. Only the status passed is a pass.",
		func(ctx context.Context, c Call, in TryIn) (check.Preflight, error) {
			checkout, err := in.inspect(ctx, c)
			if err != nil {
				return check.Preflight{}, err
			}
			result, err := checkout.Preflight(ctx, in.query())
			return brief(result), err
		})
}

func verdict() Tool {
	return define("verdict", runsCode,
		"Before you call a change done, ask whether it may be merged: pass, warn or block, with each rule's reason. It runs preflight, compares failures with the base, and applies keel.policy.json.",
		func(ctx context.Context, c Call, in TryIn) (check.Verdict, error) {
			checkout, err := in.inspect(ctx, c)
			if err != nil {
				return check.Verdict{}, err
			}
			result, err := checkout.Verdict(ctx, in.query())
			for i := range result.Reasons {
				result.Reasons[i].Detail = policy.Clip(result.Reasons[i].Detail, 1000)
			}
			result.Reasons, result.Preflight = resources.Fit(result.Reasons, 3000), brief(result.Preflight)
			return result, err
		})
}

// brief fits a preflight to an answer. Its counts stay whole, and the runs' logs hold the rest.
func brief(p check.Preflight) check.Preflight {
	for _, failures := range [][]check.Failure{p.Failures, p.BaseFailures} {
		for i, f := range failures {
			failures[i].Test, failures[i].Trace = policy.Clip(f.Test, 300), policy.Clip(f.Trace, 1500)
		}
	}
	for i, r := range p.Runs {
		if r.Result == policy.Passed { // A failed one is worth running again as it stands.
			p.Runs[i].Command = policy.Headline(r.Command, 120)
		}
	}
	passed := func(r check.Run) int { return map[bool]int{true: 1}[r.Result == policy.Passed] }
	slices.SortStableFunc(p.Runs, func(a, b check.Run) int { return passed(a) - passed(b) })
	p.Detail, p.Runs = policy.Clip(p.Detail, 1000), resources.Fit(p.Runs, 2000)
	p.Failures, p.BaseFailures = resources.Fit(p.Failures, 6000), resources.Fit(p.BaseFailures, 1000)
	p.Flaky, p.Uncovered = resources.Fit(p.Flaky, 500), resources.Fit(p.Uncovered, 500)
	return p
}
