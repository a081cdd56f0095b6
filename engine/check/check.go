// Package check runs checks on a git tree and says what they prove.
//
// There is one runner. [Runner.Prove] gates a session, [Runner.Preflight] and
// [Runner.Verdict] judge a change, and [Runner.Trials] tests the test selection.
// Each runs its commands in a throw-away tree that holds exactly one commit, so that
// nothing uncommitted can make them pass. docs/guides/proof.md gives the rules.
//
// What to do about a failure is for packages policy and engine.
package check

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"keel/engine/check/deps"
	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// DefaultTimeout is the limit on one command where none is set.
const DefaultTimeout = 30 * time.Minute

// Runner runs checks for one repository, in the environment Repo.Env. It is safe for concurrent use.
type Runner struct {
	Repo *workspace.Repo
	// Dir holds throw-away trees and cached results. Processes and repositories may share it.
	Dir   string
	Setup policy.Setup
	// Timeout limits each command. Zero means [DefaultTimeout].
	Timeout time.Duration
	// Tag marks the child processes, for process.Reap.
	Tag string
	// Confine is what commands may read and write beside their tree. Nil is anything.
	Confine *process.Confinement
	// Builtin, if set, takes the checks that are keel's own.
	Builtin Builtin
	// Index is the import graph of Repo. If nil, the runner opens one with its cache in Dir.
	Index *code.Index
	// Runs, if set, hears of each test run, and knows the flaky tests.
	Runs Runs
	// Bearing, if set, names the recorded constraints, and all the records, that cover a change.
	Bearing func(ctx context.Context, before, after fs.FS, changed []string) (constraints, all []string, err error)
	// Vet, if set, sees each tree before a check runs in it. Its error keeps the check from running.
	Vet func(ctx context.Context, commit policy.Commit, tree deps.Tree, env []string) error
}

// Runs is the memory of test runs.
type Runs interface {
	Saw(ctx context.Context, commit policy.Commit, command string, tests map[string]policy.Tally)
	// Proven says whether a test has both passed and failed on base, or on one commit before it.
	Proven(ctx context.Context, test string, base policy.Commit) (bool, error)
}

func (r *Runner) between(ctx context.Context, base, head policy.Commit) (*code.Change, error) {
	index := r.Index
	if index == nil {
		index = code.Open(r.Repo, code.Options{CacheDir: filepath.Join(r.Dir, "graphs")})
		defer index.Close()
	}
	return index.Between(ctx, base.ID, head.ID)
}

// Detect lists the test suites of a commit. It is empty where there is none.
func Detect(ctx context.Context, repo *workspace.Repo, commit string) ([]policy.Check, error) {
	files, err := readCommit(ctx, repo, commit)
	if err != nil {
		return nil, err
	}
	return suite.Detect(files), ctx.Err()
}

// Options are the limits of [Prepare], as in [Runner].
type Options struct {
	Timeout time.Duration
	Tag     string
	Confine *process.Confinement
}

// Prepare gives an agent's worktree its dependencies, once, and returns the variables
// to add to the agent's environment. Nothing that it places is ever committed.
func Prepare(ctx context.Context, repo *workspace.Repo, wt *workspace.Worktree, setup policy.Setup, opts Options) ([]string, error) {
	const state = ".keel-deps"
	root, names, err := wt.Tracked(ctx)
	if err != nil {
		return nil, err
	}
	tree := deps.Tree{
		Repo: repo, Path: root, Names: names, Setup: setup, State: filepath.Join(root, state), Lasting: true,
		Placing: func(paths ...string) error { return wt.Exclude(context.WithoutCancel(ctx), paths...) },
		Timeout: cmp.Or(opts.Timeout, DefaultTimeout), Tag: opts.Tag, Confine: opts.Confine,
	}
	if err := tree.Placing(state); err != nil {
		return nil, err
	}
	env, err := tree.Provide(ctx)
	if err != nil {
		return nil, err
	}
	return env, tree.Node(ctx, env)
}
