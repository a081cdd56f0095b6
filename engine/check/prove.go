package check

import (
	"context"
	"slices"
	"strings"

	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/policy"
)

// Request asks for the proof of a commit.
type Request struct {
	Base, Head policy.Commit
	// Checks come from the base commit, the project or the caller.
	Checks []policy.Check
	// LogDir takes the whole output of each run. Empty means a folder in Runner.Dir.
	LogDir string
	// Reproduce asks which of the change's tests fail on the base.
	Reproduce bool
	// Interim is for a tree that a full proof will cover later. Where the selected tests pass, they
	// stand for their suite, and weakened checks are not looked for.
	Interim bool
}

// Prove runs the checks on Head. A check that fails, or cannot run, is evidence like
// any other: the error is set only when ctx ends or git fails.
//
// The tests that the change reaches run first, and a new failure among them ends
// the proof early. So a proof that passes has always run every check in full.
func (r *Runner) Prove(ctx context.Context, req Request) (policy.Proof, error) {
	proof := policy.Proof{Tree: req.Head.Tree}
	l := limits{logDir: req.LogDir, fresh: true, audit: true}
	if req.Interim && !slices.ContainsFunc(req.Checks, func(c policy.Check) bool { return c.Detected }) {
		return r.proveNamed(ctx, req, l)
	}
	c, err := r.open(ctx, req.Base, req.Head, l)
	if err != nil {
		return proof, err
	}
	defer c.close()
	early, err := c.judge(ctx, c.likeliest(req.Checks))
	if err != nil {
		return proof, err
	}
	for _, o := range early {
		if o.Result == policy.Failed && slices.ContainsFunc(o.Report.Failures, isNew) && !o.misnarrowed() {
			o.Detail += " Only the tests that the change reaches have run."
			proof.Evidence = append(proof.Evidence, o.sealed())
		}
	}
	if len(proof.Evidence) > 0 {
		return proof, nil
	}
	c.close()
	whole := slices.Clone(req.Checks)
	for _, o := range early {
		if req.Interim && o.Result == policy.Passed {
			o.Detail += " Only the tests that the change reaches have run."
			proof.Evidence = append(proof.Evidence, o.sealed())
			whole = slices.DeleteFunc(whole, func(c policy.Check) bool { return c == o.job.Check })
		}
	}
	outcomes, err := c.judge(ctx, jobs(whole, nil))
	if err != nil {
		return proof, err
	}
	for _, o := range outcomes {
		if i := slices.IndexFunc(early, func(e outcome) bool { return e.job.Check == o.job.Check }); i >= 0 {
			o.Flaky = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Flaky, early[i].Flaky))))
		}
		proof.Evidence = append(proof.Evidence, o.sealed())
	}
	if req.Interim {
		return proof, nil
	}
	if proof.Weakened, err = c.weakened(ctx, req.Checks, outcomes); err != nil || !req.Reproduce {
		return proof, err
	}
	proof.Reproduced, err = c.reproduced(ctx, outcomes)
	return proof, err
}

func jobs(checks []policy.Check, scope *suite.Scope) []job {
	var all []job
	for _, check := range checks {
		all = append(all, job{Check: check, scope: scope})
	}
	return all
}

// likeliest narrows the detected suites to the selected tests, where that leaves out enough to be worth a run of its own.
func (c *change) likeliest(checks []policy.Check) []job {
	selection := c.graph.Tests()
	if selection.All || 2*len(selection.Tests) >= selection.Total {
		return nil
	}
	scope := c.scope(selection.Tests)
	return slices.DeleteFunc(jobs(checks, scope), func(j job) bool {
		return !j.Detected || suite.Parse(j.Command).Narrow(c.head.files, *scope) == j.Command
	})
}

// runAll runs the jobs in order in one tree, as a user would.
func (s *site) runAll(ctx context.Context, jobs []job) ([]outcome, error) {
	var outcomes []outcome
	for _, j := range jobs {
		o, err := s.run(ctx, j)
		if err != nil {
			return nil, err
		}
		if o.Result != "" {
			outcomes = append(outcomes, o)
		}
	}
	return outcomes, nil
}

// runHead puts the failures nearest to the change first, since only so many are shown.
func (c *change) runHead(ctx context.Context, jobs []job) ([]outcome, error) {
	outcomes, err := c.head.runAll(ctx, jobs)
	nearness := map[string]int{}
	for _, test := range c.graph.Tests().Tests {
		nearness[test.Path] = 1000 - len(test.Via)
	}
	for _, o := range outcomes {
		slices.SortStableFunc(o.Report.Failures, func(a, b report.Failure) int { return nearness[b.File] - nearness[a.File] })
	}
	return outcomes, err
}

// judge runs the jobs on the head, and weighs each against the base.
func (c *change) judge(ctx context.Context, jobs []job) ([]outcome, error) {
	outcomes, err := c.runHead(ctx, jobs)
	if err != nil {
		return nil, err
	}
	return outcomes, c.weighAll(ctx, outcomes)
}

func (c *change) weighAll(ctx context.Context, outcomes []outcome) error {
	for i := range outcomes {
		if err := c.weigh(ctx, &outcomes[i]); err != nil {
			return err
		}
	}
	return nil
}

func (o outcome) narrowed() bool { return o.Check.Command != o.job.Command }

// misnarrowed says whether a narrowed run may have ended badly for being narrow: it found
// no test, missed a coverage threshold, or named a Go package that build tags leave out.
func (o outcome) misnarrowed() bool {
	if !o.narrowed() {
		return false
	}
	return o.Result == policy.NoTests || o.Result == policy.Failed && len(o.Report.Failures) == 0 ||
		slices.ContainsFunc(o.Report.Failures, func(f report.Failure) bool {
			return f.Broken && strings.Contains(f.Trace, "build constraints exclude all Go files")
		})
}

// proveNamed runs checks that nothing excuses or narrows, and so needs neither the base nor the graph.
func (r *Runner) proveNamed(ctx context.Context, req Request, l limits) (policy.Proof, error) {
	proof := policy.Proof{Tree: req.Head.Tree}
	head, err := r.at(ctx, req.Head, l)
	if err != nil {
		return proof, err
	}
	defer head.release()
	outcomes, err := head.runAll(ctx, jobs(req.Checks, nil))
	for _, o := range outcomes {
		proof.Evidence = append(proof.Evidence, o.sealed())
	}
	return proof, err
}
