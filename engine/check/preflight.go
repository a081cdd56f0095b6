package check

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"keel/config/progress"
	"keel/engine/workspace"
	"keel/policy"
)

// Query names a change to try. The zero value is the uncommitted change, with no cap.
type Query struct {
	// Diff is a unified diff against HEAD, or else against the checkout as it stands.
	Diff string
	// Base is a ref. The change is then all that the checkout holds beyond it, committed or not.
	Base string
	// From and To, if set, are the change, in place of anything in the checkout.
	From, To policy.Commit
	// First lists, sorted, the tests that a cap drops last.
	First []string
	// Checks are run whole, in place of the detected suites.
	Checks []policy.Check
	// MaxTests caps the selected test files, nearest first, and MaxSeconds the time of all runs. Zero is no cap.
	MaxTests, MaxSeconds int
	// Fresh runs the tests even if the cache knows their result.
	Fresh bool
}

// The results that only a preflight has.
const (
	ApplyFailed policy.Result = "apply-failed"
	// RunnerUnsupported means that no known test command covers the change.
	RunnerUnsupported policy.Result = "runner-unsupported"
)

// Preflight is what the selected tests made of a change.
type Preflight struct {
	Status policy.Result `json:"status" jsonschema:"enum=passed,enum=failed,enum=no-tests,enum=timed-out,enum=runner-unavailable,enum=runner-unsupported,enum=environment-error,enum=apply-failed" jsonschema_description:"Only passed is a pass."`
	Detail string        `json:"detail,omitempty"`
	Tree   string        `json:"tree,omitempty" jsonschema_description:"The git tree that was tested."`
	// Changed, Selected, Total and Dropped count files.
	Changed  int          `json:"changed"`
	Selected int          `json:"selected" jsonschema_description:"Test files that the change reaches, of total."`
	Total    int          `json:"total"`
	All      bool         `json:"all" jsonschema_description:"Only the whole suite was safe."`
	Dropped  int          `json:"dropped,omitempty" jsonschema_description:"Selected test files that maxTests left out."`
	Tests    policy.Tally `json:"tests"`
	Failures []Failure    `json:"failures,omitempty" jsonschema_description:"The first failures; tests.failed counts them all."`
	// BaseFailures and Flaky are known only to a verdict.
	BaseFailures []Failure `json:"base_failures,omitempty" jsonschema_description:"Tests that fail without the change too."`
	Flaky        []string  `json:"flaky,omitempty"`
	Uncovered    []string  `json:"uncovered,omitempty" jsonschema_description:"The first changed source files that no test reaches."`
	Runs         []Run     `json:"runs,omitempty"`
}

// Failure is a failing test and how the change reaches it.
type Failure struct {
	policy.Failure
	Via []string `json:"via,omitempty" jsonschema_description:"The imports from the test's file to a changed file."`
}

// Run is one command of a preflight.
type Run struct {
	Name    string        `json:"name"`
	Command string        `json:"command"`
	Result  policy.Result `json:"result"`
	Detail  string        `json:"detail,omitempty"`
	// Output is set where no failure tells the story.
	Output  string  `json:"output,omitempty"`
	Log     string  `json:"log,omitempty" jsonschema_description:"The file with the whole output."`
	Seconds float64 `json:"seconds"`
	Cached  bool    `json:"cached,omitempty"`
	// FailsAtBase is known only to a verdict.
	FailsAtBase bool `json:"fails_at_base,omitempty"`
}

// Preflight runs the tests that a change reaches, once. It does not look at the base.
func (r *Runner) Preflight(ctx context.Context, q Query) (Preflight, error) {
	defer progress.Begin(ctx, "Testing the change").End()
	t, err := r.try(ctx, q)
	if errors.Is(err, workspace.ErrDoesNotApply) {
		return Preflight{Status: ApplyFailed, Detail: err.Error()}, nil
	} else if err != nil {
		return Preflight{}, err
	}
	defer t.close()
	if err := t.run(ctx); err != nil {
		return Preflight{}, err
	}
	return t.preflight(), nil
}

// A preflight fits in a tool's answer.
const (
	shownFailures = 20
	shownNames    = 20
	shownBytes    = 10_000
)

// severity orders results: the status of a preflight is the first of these that any run has.
var severity = []policy.Result{policy.Failed, policy.TimedOut, policy.EnvironmentError, policy.RunnerUnavailable, RunnerUnsupported, policy.NoTests, policy.Passed}

func (t *tryout) preflight() Preflight {
	selection, uncovered := t.graph.Tests(), t.uncovered()
	p := Preflight{
		Tree: t.head.commit.Tree, Changed: len(t.files), Selected: len(selection.Tests), Total: selection.Total, All: selection.All,
		Dropped: t.dropped, Uncovered: uncovered[:min(len(uncovered), shownNames)],
	}
	worsen := func(result policy.Result, detail string) {
		if p.Status == "" || slices.Index(severity, result) < slices.Index(severity, p.Status) {
			p.Status, p.Detail = result, detail
		}
	}
	room := shownBytes
	fitted := func(text string) string {
		if room <= 0 {
			return ""
		}
		text = policy.Clip(text, 3000)
		room -= len(text)
		return text
	}
	for _, o := range t.outcomes {
		e, tally := o.sealed(), cmp.Or(o.Tests, &policy.Tally{})
		worsen(e.Result, e.Detail)
		p.Tests = p.Tests.Plus(*tally)
		p.Flaky = append(p.Flaky, e.Flaky...)
		run := Run{e.Check.Name, policy.Clip(e.Check.Command, 400), e.Result, e.Detail, "", e.Log, e.Duration.Round(time.Millisecond).Seconds(), o.cached, e.FailsAtBase}
		if e.Result != policy.Passed && len(e.Failures) == 0 {
			run.Output = fitted(e.Output)
		}
		p.Runs = append(p.Runs, run)
		for _, f := range e.Failures {
			if f.AtBase && len(p.BaseFailures) < shownFailures {
				f.Trace = ""
				p.BaseFailures = append(p.BaseFailures, Failure{Failure: f})
			} else if !f.AtBase && len(p.Failures) < shownFailures {
				f.Trace = fitted(f.Trace)
				p.Failures = append(p.Failures, Failure{f, t.route(f.File)})
			}
		}
	}
	if names := t.unrunnable(); len(names) > 0 {
		worsen(RunnerUnsupported, "keel found no test command that covers "+policy.List(names, 5)+".")
	}
	if len(t.files) == 0 {
		worsen(policy.NoTests, "There is no change. Commits count only with a base.")
	} else if p.Status == "" {
		worsen(policy.NoTests, "No test reaches the change.")
	}
	return p
}

// route is the chain of imports from a file to the change.
func (c *change) route(file string) []string {
	for _, test := range c.graph.Tests().Tests {
		if test.Path == file {
			return test.Via
		}
	}
	for _, impacted := range c.graph.Impact().Impacted {
		if impacted.Path == file {
			return impacted.Via
		}
	}
	return nil
}
