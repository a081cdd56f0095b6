package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"keel/config/progress"
	"keel/engine/check/fault"
	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/check/weaken"
	"keel/engine/code/source"
	"keel/policy"
)

// TrialOptions says which faults to plant.
type TrialOptions struct {
	// Trials is how many. Zero means 20.
	Trials int
	// Seed picks them: the same seed on the same tree gives the same faults.
	Seed uint64
	// Include keeps them to these folders, files or globs.
	Include []string
	// MaxSeconds is the time after which no new trial starts. Zero means 600.
	MaxSeconds int
}

// Fate is what became of a fault.
type Fate string

// The fates of a fault.
const (
	// Caught means that the selected tests show every failure that the whole suite does.
	Caught Fate = "caught"
	// Escaped means that the whole suite shows a failure that they do not.
	Escaped Fate = "escaped"
	// Undetected means that no test at all notices, which says nothing of the selection.
	Undetected Fate = "undetected"
)

// Trial is one fault, tried with the whole suite and with the selected tests.
type Trial struct {
	fault.Fault
	Fate     Fate `json:"fate" jsonschema:"enum=caught,enum=escaped,enum=undetected"`
	Selected int  `json:"selected"`
	Total    int  `json:"total"`
	// Failed counts the whole suite's new failures, and Missed names those that the selection lacks.
	Failed int      `json:"failed"`
	Missed []string `json:"missed,omitempty"`
}

// Trials measures the test selection on one repository.
type Trials struct {
	Seed       uint64 `json:"seed"`
	Caught     int    `json:"caught"`
	Escapes    int    `json:"escapes"`
	Undetected int    `json:"undetected"`
	// Selectivity is the mean share of the test files that were left out, from 0 to 1.
	Selectivity float64 `json:"selectivity"`
	// Stopped says why there are fewer trials than were asked for.
	Stopped string  `json:"stopped,omitempty"`
	Trials  []Trial `json:"trials"`
}

// Trials plants faults in the checkout as it stands, one at a time and in a throw-away tree.
func (r *Runner) Trials(ctx context.Context, opts TrialOptions) (Trials, error) {
	step := progress.Begin(ctx, "Running the tests with no fault")
	defer step.End()
	result := Trials{Seed: opts.Seed, Trials: []Trial{}}
	if opts.Trials < 0 || opts.MaxSeconds < 0 {
		return result, errors.New("trials and maxSeconds must be 1 or more")
	}
	end := time.Now().Add(time.Duration(min(cmp.Or(opts.MaxSeconds, 600), 1<<30)) * time.Second)
	lab, err := r.openLab(ctx, opts.Include)
	if err != nil {
		return result, err
	}
	random, wanted, tried := rand.New(rand.NewPCG(opts.Seed, 0)), cmp.Or(opts.Trials, 20), map[fault.Fault]bool{}
	for draws := 0; len(result.Trials) < wanted; draws++ {
		if time.Now().After(end) {
			result.Stopped = "The time ran out."
			break
		} else if draws >= 100+20*wanted {
			result.Stopped = "No other fault was found that compiles."
			break
		}
		name := lab.sources[random.IntN(len(lab.sources))]
		text, err := lab.sound.files.ReadFile(name)
		if err != nil {
			return result, err
		}
		planted, faulty, ok := fault.Plant(name, string(text), random)
		if !ok || tried[planted] {
			continue
		}
		tried[planted] = true
		step.Say(fmt.Sprintf("Fault %d of %d, in %s: %d caught, %d escaped", len(result.Trials)+1, opts.Trials, name, result.Caught, result.Escapes))
		trial, err := lab.try(ctx, planted, diff.Diff("a/"+name+"\t", text, "b/"+name+"\t", []byte(faulty)))
		if err != nil {
			return result, err
		}
		if trial.Fate != "" {
			result.add(trial)
		}
	}
	return result, nil
}

func (t *Trials) add(trial Trial) {
	t.Trials = append(t.Trials, trial)
	*map[Fate]*int{Caught: &t.Caught, Escaped: &t.Escapes, Undetected: &t.Undetected}[trial.Fate]++
	t.Selectivity += (float64(trial.Total-trial.Selected)/float64(max(1, trial.Total)) - t.Selectivity) / float64(len(t.Trials))
}

// lab is a tree with no fault, and what its suites make of it.
type lab struct {
	runner   Runner
	sound    *site
	checks   []policy.Check
	baseline map[policy.Check]outcome
	sources  []string
}

func (r *Runner) openLab(ctx context.Context, include []string) (*lab, error) {
	commit, err := Snapshot(ctx, r.Repo)
	if err != nil {
		return nil, err
	}
	l := &lab{runner: *r, baseline: map[policy.Check]outcome{}}
	if l.sound, err = r.at(ctx, commit, limits{fresh: true}); err != nil {
		return nil, err
	}
	defer l.sound.release()
	l.checks = suite.Detect(l.sound.files)
	for _, name := range l.sound.files.Names() {
		included := len(include) == 0 && !suite.IsAside(name) || slices.ContainsFunc(include, func(glob string) bool {
			return suite.Under(name, path.Clean(glob)) || source.Match(path.Clean(glob), name)
		})
		tested := func(check policy.Check) bool { return suite.Parse(check.Command).Reads(l.sound.files, name) }
		if included && fault.Supports(name) && !weaken.IsTestSide(name) && slices.ContainsFunc(l.checks, tested) {
			l.sources = append(l.sources, name)
		}
	}
	if len(l.sources) == 0 {
		return nil, errors.New("there is nowhere to plant a fault: that takes JavaScript, TypeScript, Python, Go or Java source that a detected suite covers, within any include")
	}
	outcomes, err := l.sound.runAll(ctx, jobs(l.checks, nil))
	var slowest time.Duration
	for _, o := range outcomes {
		if o.Result != policy.Passed && (o.Result != policy.Failed || o.Tests == nil || o.Tests.Passed == 0) {
			return nil, fmt.Errorf("`%s` must work before faults are planted, and ended as %s. %s\n%s", o.Check.Command, o.Result, o.Detail, policy.Clip(o.Output, 2000))
		}
		l.baseline[o.Check], slowest = o, max(slowest, o.Duration)
	}
	// A fault may make a loop endless.
	l.runner.Timeout = min(cmp.Or(r.Timeout, DefaultTimeout), 3*slowest+20*time.Second)
	return l, err
}

// try gives no fate to a fault that does not compile.
func (l *lab) try(ctx context.Context, planted fault.Fault, patch []byte) (Trial, error) {
	trial := Trial{Fault: planted}
	commit, err := l.runner.Repo.Apply(ctx, l.sound.commit.ID, patch)
	if err != nil {
		return trial, err
	}
	c, err := l.runner.open(ctx, l.sound.commit, commit, limits{fresh: true})
	if err != nil {
		return trial, err
	}
	defer c.close()
	selection := c.graph.Tests()
	trial.Selected, trial.Total = len(selection.Tests), selection.Total
	whole, err := l.newFailures(ctx, c, nil)
	if err != nil || slices.ContainsFunc(whole, func(f report.Failure) bool { return f.Broken && f.File == planted.File }) {
		return trial, err
	}
	trial.Fate, trial.Failed = Undetected, len(whole)
	if len(whole) == 0 {
		return trial, nil
	}
	if trial.Fate = Caught; selection.All {
		return trial, nil
	}
	// The selection runs as a preflight would run it, so that a fault of the narrowing shows too.
	selected, err := l.newFailures(ctx, c, c.scope(selection.Tests))
	missed := without(whole, selected)
	if err != nil || len(missed) == 0 {
		return trial, err
	}
	again, err := l.newFailures(ctx, c, nil) // A flake is no escape.
	for _, f := range without(missed, without(missed, again)) {
		trial.Fate, trial.Missed = Escaped, append(trial.Missed, f.Test)
	}
	if trial.Fate == Caught && len(selected) == 0 {
		trial.Fate, trial.Failed = Undetected, 0
	}
	trial.Missed = trial.Missed[:min(len(trial.Missed), shownNames)]
	return trial, err
}

// newFailures runs the suites on the faulty tree. A suite that breaks without naming a test is one failure.
func (l *lab) newFailures(ctx context.Context, c *change, scope *suite.Scope) ([]report.Failure, error) {
	c.close()
	t := tryout{change: c, checks: l.checks, scope: scope}
	err := t.run(ctx)
	var found []report.Failure
	for _, o := range t.outcomes {
		sound := l.baseline[o.job.Check]
		markAtBase(&o, sound)
		if o.Result == policy.TimedOut || o.Result != policy.Passed && len(o.Report.Failures) == 0 && o.Result != sound.Result {
			found = append(found, report.Failure{Failure: policy.Failure{Test: o.Check.Name + " " + string(o.Result)}})
			continue
		}
		found = append(found, slices.DeleteFunc(o.Report.Failures, func(f report.Failure) bool { return f.AtBase })...)
	}
	return found, err
}

func without(failures, others []report.Failure) []report.Failure {
	known := map[string]bool{}
	for _, f := range others {
		known[f.Test] = true
	}
	return slices.DeleteFunc(slices.Clone(failures), func(f report.Failure) bool { return known[f.Test] })
}
