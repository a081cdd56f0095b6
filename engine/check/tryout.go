package check

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/engine/code/source"
	"keel/engine/workspace"
	"keel/policy"
)

// tryout is a change, the tests chosen for it, and what they came to.
type tryout struct {
	*change
	// target is the commit that the change is to be merged into.
	target policy.Commit
	// rulings is its files, which hold the policy and the ledger.
	rulings *commitFiles
	checks  []policy.Check
	scope   *suite.Scope
	dropped int

	outcomes []outcome
}

func (r *Runner) try(ctx context.Context, q Query) (*tryout, error) {
	if q.MaxTests < 0 || q.MaxSeconds < 0 {
		return nil, errors.New("maxTests and maxSeconds must be 1 or more: leave them out for no cap")
	}
	target, base, head, err := r.resolve(ctx, q)
	if err != nil {
		return nil, err
	}
	l := limits{fresh: q.Fresh}
	if q.MaxSeconds > 0 {
		l.deadline = time.Now().Add(time.Duration(min(q.MaxSeconds, 1<<30)) * time.Second)
	}
	t := &tryout{target: target, checks: q.Checks}
	if t.change, err = r.open(ctx, base, head, l); err != nil || len(t.checks) > 0 {
		return t, err
	}
	t.checks = suite.Detect(t.base.files)
	selection := t.graph.Tests()
	tests := slices.SortedStableFunc(slices.Values(selection.Tests), func(a, b code.Route) int { return len(a.Via) - len(b.Via) })
	later := func(test code.Route) int {
		_, first := slices.BinarySearch(q.First, test.Path)
		return map[bool]int{false: 1}[first]
	}
	slices.SortStableFunc(tests, func(a, b code.Route) int { return later(a) - later(b) })
	if q.MaxTests > 0 && len(tests) > q.MaxTests {
		tests, t.dropped = tests[:q.MaxTests], len(tests)-q.MaxTests
	}
	if !selection.All || t.dropped > 0 {
		t.scope = t.change.scope(tests)
	}
	// A suite that the change brings is run too, beside those of the base.
	if slices.ContainsFunc(t.files, func(f workspace.Change) bool {
		return f.Status != workspace.Modified || path.Base(f.Path) == "package.json"
	}) {
		for _, check := range suite.Detect(t.head.files) {
			if !slices.Contains(t.checks, check) {
				t.checks = append(t.checks, check)
			}
		}
	}
	return t, nil
}

func (r *Runner) resolve(ctx context.Context, q Query) (target, base, head policy.Commit, err error) {
	if q.To.ID != "" {
		return q.From, q.From, q.To, nil
	}
	if target, _, err = r.Repo.Head(ctx); err != nil {
		return target, base, head, err
	}
	if base = target; q.Base != "" {
		if target, err = r.Repo.Resolve(ctx, q.Base); err != nil {
			return target, base, head, err
		}
		if base, err = r.Repo.Fork(ctx, q.Base); err != nil {
			return target, base, head, err
		}
	}
	if q.Diff != "" {
		if head, err = r.Repo.Apply(ctx, "HEAD", []byte(q.Diff)); !errors.Is(err, workspace.ErrDoesNotApply) {
			return target, base, head, err
		}
	}
	head, snapshotErr := Snapshot(ctx, r.Repo)
	if snapshotErr != nil || q.Diff == "" {
		return target, base, head, snapshotErr
	}
	if head, retryErr := r.Repo.Apply(ctx, head.ID, []byte(q.Diff)); retryErr == nil {
		return target, base, head, nil
	}
	return target, base, head, err
}

// run runs each suite on the head, and again whole where the narrowed run leaves doubt.
func (t *tryout) run(ctx context.Context) error {
	if len(t.files) == 0 {
		return nil
	}
	outcomes, err := t.runHead(ctx, jobs(t.checks, t.scope))
	if err != nil {
		return err
	}
	for _, o := range outcomes {
		if o.Result == policy.NoTests && o.narrowed() && !t.selects(o.job.Check) {
			continue // Go packages that have no test were only compiled.
		}
		if o.misnarrowed() {
			if o, err = t.head.run(ctx, job{Check: o.job.Check}); err != nil {
				return err
			}
		}
		t.outcomes = append(t.outcomes, o)
	}
	return nil
}

// confirmBaseFailures runs a suite whole where its narrowed run was excused by failures that the base's
// whole suite does not have. Such a test needs another file to run first, and has yet to judge the change.
func (t *tryout) confirmBaseFailures(ctx context.Context) error {
	for i, o := range t.outcomes {
		if !o.OnlyAtBase || !o.narrowed() {
			continue
		}
		whole := job{Check: o.job.Check}
		base, err := t.apart(ctx, t.base, whole)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(o.Report.Failures, func(f report.Failure) bool { return !base.failed(f.Test) }) {
			continue
		}
		if t.outcomes[i], err = t.apart(ctx, t.head, whole); err != nil {
			return err
		}
		if err := t.weigh(ctx, &t.outcomes[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tryout) selects(check policy.Check) bool {
	command := suite.Parse(check.Command)
	return slices.ContainsFunc(t.scope.Tests, func(test string) bool { return command.Reads(t.head.files, test) })
}

// unrunnable lists the selected tests that no suite covers, or with no suite at all, the changed code.
func (t *tryout) unrunnable() []string {
	var commands []suite.Command
	for _, check := range t.checks {
		if commands = append(commands, suite.Parse(check.Command)); !check.Detected {
			return nil
		}
	}
	var names []string
	for _, test := range t.graph.Tests().Tests {
		covers := func(c suite.Command) bool { return c.Reads(t.head.files, test.Path) }
		if !suite.IsAside(test.Path) && !slices.ContainsFunc(commands, covers) {
			names = append(names, test.Path)
		}
	}
	if len(commands) == 0 && len(names) == 0 {
		return t.uncovered()
	}
	return names
}

// unreadCode lists languages that the graph takes for data.
const unreadCode = ".rs .rb .php .c .cc .cpp .h .hpp .cs .fs .swift .m .kt .scala .dart .ex .exs .erl .hs .lua .pl .zig .sh"

// uncovered lists the changed code that no test reaches. If nothing ran, that is all of it: deleted, or in any language.
func (t *tryout) uncovered() []string {
	names := slices.Clone(t.graph.Tests().Uncovered)
	isCode := func(f workspace.Change) bool {
		return t.graph.Before.Role(f.Path) == source.Code || slices.Contains(strings.Fields(unreadCode), path.Ext(f.Path))
	}
	for _, f := range t.files {
		if len(t.outcomes) == 0 && isCode(f) && !slices.Contains(names, f.Path) {
			names = append(names, f.Path)
		}
	}
	return names
}
