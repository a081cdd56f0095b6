package planning

import (
	"context"
	"path/filepath"
	"slices"

	"keel/engine/check"
	"keel/policy"
	"keel/policy/plan/planfile"
)

// Verification is what the project's checks and the plan's graph came to.
type Verification struct {
	Pass  bool  `json:"pass"`
	Graph Graph `json:"graph"`
	policy.Proof
	// Unchecked says why the checks did not run.
	Unchecked string `json:"unchecked,omitempty"`
}

// Verify runs checks, or else the detected suites, on the checkout as it stands. What could not be checked does not pass.
func Verify(ctx context.Context, runner *check.Runner, checks []policy.Check) Verification {
	v := Verification{Graph: Check(Read(filepath.Join(runner.Repo.Root, planfile.PlanName)))}
	var err error
	if v.Proof, err = prove(ctx, runner, checks); err != nil {
		v.Unchecked = err.Error()
	} else if len(v.Evidence) == 0 {
		v.Unchecked = "keel found no tests: name a command with --check, or set the project's checks"
	}
	failed := slices.ContainsFunc(v.Evidence, func(e policy.Evidence) bool { return e.Result != policy.Passed })
	v.Pass = v.Graph.OK && v.Unchecked == "" && !failed && len(v.Weakened) == 0
	return v
}

func prove(ctx context.Context, runner *check.Runner, checks []policy.Check) (proof policy.Proof, err error) {
	request := check.Request{Checks: checks}
	if request.Base, _, err = runner.Repo.Head(ctx); err != nil {
		return proof, err
	}
	if request.Head, err = check.Snapshot(ctx, runner.Repo); err != nil {
		return proof, err
	}
	if len(checks) > 0 {
		return runner.Prove(ctx, request)
	}
	// The uncommitted change can add a suite, but cannot take one away.
	for _, commit := range slices.Compact([]string{request.Base.ID, request.Head.ID}) {
		suites, err := check.Detect(ctx, runner.Repo, commit)
		if err != nil {
			return proof, err
		}
		for _, suite := range suites {
			if !slices.Contains(request.Checks, suite) {
				request.Checks = append(request.Checks, suite)
			}
		}
	}
	return runner.Prove(ctx, request)
}
