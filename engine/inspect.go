package engine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"keel/engine/check"
	"keel/engine/code"
	"keel/engine/workspace"
	"keel/policy"
)

// NamedRepository is the absolute path that KEEL_REPO gives in place of the working directory, or "".
func NamedRepository() string {
	dir := os.Getenv("KEEL_REPO")
	if dir != "" {
		dir, _ = filepath.Abs(dir) // With no working directory, there is no such folder.
	}
	return dir
}

func (e *Engine) newIndexes(watch bool) *code.Indexes {
	return code.NewIndexes(code.Options{CacheDir: e.path("scratch", "graphs"), Watch: watch})
}

// WatchCheckouts has the import graphs follow their files, which pays in a process that
// will ask many times. Call it before the first question.
func (e *Engine) WatchCheckouts() { e.indexes, e.serving = e.newIndexes(true), true }

// Inspection answers questions about one checkout's code. It registers no project.
type Inspection struct {
	*code.Index
	Repo   *workspace.Repo
	engine *Engine
}

// Inspect opens the checkout that a call means.
func (e *Engine) Inspect(ctx context.Context, place Place) (Inspection, error) {
	repo, err := e.repository(ctx, place, e.graphEnv())
	if err != nil {
		return Inspection{}, err
	}
	return Inspection{e.indexes.For(repo), repo, e}, nil
}

// graphEnv is the environment of the git that feeds a graph. A command has its shell's PATH
// already, and asking the login shell for another would take ten times as long as the answer.
func (e *Engine) graphEnv() []string {
	if e.serving {
		return e.env()
	}
	return os.Environ()
}

// Dependencies describes one file.
func (i Inspection) Dependencies(ctx context.Context, file string) (code.Dependencies, error) {
	graph, err := i.Graph(ctx)
	if err != nil {
		return code.Dependencies{}, err
	}
	return graph.Dependencies(file)
}

// Change is a diff, or all that the checkout holds beyond a base, or else the uncommitted change.
func (i Inspection) Change(ctx context.Context, diff, base string) (*code.Change, error) {
	if base == "" {
		return i.Diff(ctx, diff)
	}
	if diff != "" {
		return nil, errors.New("a diff and a base each name a change: pass only one")
	}
	fork, err := i.Repo.Fork(ctx, base)
	if err != nil {
		return nil, err
	}
	return i.Since(ctx, fork.ID)
}

// Health reports on the graph, under the import rules of the checkout's own policy.
func (i Inspection) Health(ctx context.Context, options code.ReportOptions) (code.Report, error) {
	rules, err := check.ReadPolicy(workspace.Inside(i.Repo.Root))
	if err != nil {
		return code.Report{}, err
	}
	options.Rules = check.ImportRules(rules)
	return i.Report(ctx, options)
}

// Preflight runs the tests that a change reaches.
func (i Inspection) Preflight(ctx context.Context, q check.Query) (check.Preflight, error) {
	runner, err := i.runner(ctx, &q)
	if err != nil {
		return check.Preflight{}, err
	}
	return runner.Preflight(ctx, q)
}

// Verdict says whether a change may be merged.
func (i Inspection) Verdict(ctx context.Context, q check.Query) (check.Verdict, error) {
	runner, err := i.runner(ctx, &q)
	if err != nil {
		return check.Verdict{}, err
	}
	return runner.Verdict(ctx, q)
}

// Trials tests the test selection with planted faults.
func (i Inspection) Trials(ctx context.Context, options check.TrialOptions) (check.Trials, error) {
	runner, err := i.runner(ctx, &check.Query{})
	if err != nil {
		return check.Trials{}, err
	}
	return runner.Trials(ctx, options)
}

// runner has the project's set-up, and completes a query with its checks and the configured caps.
func (i Inspection) runner(ctx context.Context, q *check.Query) (*check.Runner, error) {
	e := i.engine
	project, err := e.knownProject(ctx, i.Repo.Root)
	if err != nil {
		return nil, err
	}
	for _, command := range project.Checks {
		q.Checks = append(q.Checks, policy.NamedCheck(command))
	}
	q.MaxTests, q.MaxSeconds = cmp.Or(q.MaxTests, e.Config.MaxTests), cmp.Or(q.MaxSeconds, e.Config.MaxSeconds)
	repo := *i.Repo
	repo.Env = e.env() // Tests get no secret.
	return &check.Runner{Repo: &repo, Builtin: e.previews, Index: i.Index, Dir: e.path("scratch"), Setup: project.Setup, Timeout: e.Config.Limits.CheckTimeout, Runs: i.Runs(), Bearing: i.bearing, Confine: e.Confinement(project)}, nil
}

// Workspace links the repositories of the keel.workspace.json at or above a place, which need not be in one of them.
func (e *Engine) Workspace(ctx context.Context, place Place) (*code.Workspace, error) {
	dir := cmp.Or(place.Project, NamedRepository(), cmp.Or(place.Roots...), ".")
	if place.Project != "" && !filepath.IsAbs(dir) {
		repo, err := e.Repository(ctx, place)
		if err != nil {
			return nil, err
		}
		dir = repo.Root
	}
	return e.indexes.Workspace(ctx, dir, append(slices.Clip(e.graphEnv()), "KEEL_WORKSPACE="+os.Getenv("KEEL_WORKSPACE")))
}
