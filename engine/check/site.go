package check

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/progress"
	"keel/config/scrub"
	"keel/engine/check/deps"
	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// site is a commit that checks run on. Its throw-away tree is made at the first run.
type site struct {
	*Runner
	limits
	commit policy.Commit
	files  *commitFiles
	// fingerprint is the part of a cache key that all checks share.
	fingerprint string

	scratch *workspace.Scratch
	tree    deps.Tree
	env     []string
	// setupErr is why the tree could not be set up.
	setupErr error
}

// job is a check, or the part of it that a change bears on.
type job struct {
	policy.Check
	// scope, if set, narrows the check.
	scope *suite.Scope
	// attempt tells a second run from the first, which the cache would give.
	attempt int
}

// outcome is one run of one command. Its Result is empty where there was nothing to run.
type outcome struct {
	policy.Evidence
	Report report.Report `json:"report"`
	job    job
	cached bool
}

func (r *Runner) at(ctx context.Context, commit policy.Commit, l limits) (*site, error) {
	files, err := readCommit(ctx, r.Repo, commit.ID)
	if err != nil {
		return nil, err
	}
	tree := deps.Tree{Repo: r.Repo, Names: files.Names(), Setup: r.Setup, Timeout: cmp.Or(r.Timeout, DefaultTimeout), Tag: r.Tag, Audit: l.audit}
	l.logDir = cmp.Or(l.logDir, filepath.Join(r.Dir, "logs"))
	return &site{Runner: r, limits: l, commit: commit, files: files, tree: tree}, nil
}

// release gives the tree back. The next run starts from a clean one.
func (s *site) release() {
	if s.scratch != nil {
		s.scratch.Close()
		s.scratch = nil
	}
}

func (s *site) acquire(ctx context.Context) (err error) {
	if s.scratch != nil {
		return nil
	}
	if s.scratch, err = s.Repo.Scratch(ctx, filepath.Join(s.Dir, "trees"), s.commit.ID, s.tree.Keep()...); err != nil {
		return err
	}
	s.tree.Path, s.tree.State = s.scratch.Path, s.scratch.Path+".keel"
	s.tree.Timeout = s.timeLeft()
	s.tree.Confine = s.Confine.Writing(s.tree.Path, s.tree.State, s.scratch.GitDir).Keyed(s.tree.Path)
	s.env, s.setupErr = s.tree.Provide(ctx)
	return nil
}

func (s *site) timeLeft() time.Duration {
	limit := cmp.Or(s.Timeout, DefaultTimeout)
	if s.deadline.IsZero() {
		return limit
	}
	return max(time.Millisecond, min(limit, time.Until(s.deadline)))
}

// run gives a job's outcome, from the cache where it may. Its error is ctx's or git's.
func (s *site) run(ctx context.Context, j job) (o outcome, err error) {
	check := j.Check
	if j.scope != nil {
		if check.Command = suite.Parse(check.Command).Narrow(s.files, *j.scope); check.Command == "" {
			return outcome{job: j}, nil
		}
	}
	entry := s.cacheEntry(ctx, check.Command, j.attempt)
	if !s.fresh {
		o = entry.read()
	}
	if !o.cached {
		if o, err = s.runNow(ctx, check); err != nil {
			return o, err
		}
		scrub.Value(&o) // A runner's report files have not passed through package process.
		if entry.write(o); s.Runs != nil && len(o.Report.Tests) > 0 {
			s.Runs.Saw(ctx, s.commit, check.Command, o.Report.Tests)
		}
	}
	o.Check, o.job = check, j
	return o, nil
}

func (s *site) runNow(ctx context.Context, check policy.Check) (outcome, error) {
	o := outcome{Evidence: policy.Evidence{Check: check, Tree: s.commit.Tree, ExitCode: -1, Started: time.Now()}}
	if err := s.acquire(ctx); err != nil {
		return o, err
	}
	if s.builtin(check) && s.setupErr == nil {
		err := s.runBuiltin(ctx, &o)
		return o, err
	}
	command, problem := suite.Parse(check.Command), s.setupErr
	if problem == nil && !slices.Contains([]suite.Runner{suite.Go, suite.Cargo, suite.Pytest, suite.Maven, suite.Gradle}, command.Runner) {
		problem = s.tree.Node(ctx, s.env)
	}
	if s.setupErr == nil && s.Vet != nil {
		problem = cmp.Or(s.Vet(ctx, s.commit, s.tree, s.env), problem)
	}
	if install, ok := errors.AsType[*deps.InstallError](problem); problem == nil || ok && install.Optional {
		if err := s.execute(ctx, command, &o); err != nil || o.Result == policy.Passed {
			problem = err
		}
	}
	if ctx.Err() != nil {
		return o, ctx.Err()
	}
	if problem != nil {
		detail, output, _ := strings.Cut(problem.Error(), "\n")
		o.Result, o.Detail, o.Output = policy.EnvironmentError, detail, cmp.Or(output, o.Output)
	}
	return o, nil
}

func (s *site) execute(ctx context.Context, command suite.Command, o *outcome) error {
	defer progress.Begin(ctx, "Running "+o.Check.Name).End()
	files := report.Files{Dir: filepath.Join(s.tree.State, "reports")}
	for _, dir := range suite.JavaProjects(s.files.Names()) {
		files.Java = append(files.Java, filepath.Join(s.tree.Path, dir))
	}
	if err := errors.Join(files.Clear(), os.RemoveAll(files.Dir), os.Mkdir(files.Dir, 0o700)); err != nil {
		return err
	}
	// CI keeps runners from watching for changes, and from writing the snapshots that they should compare.
	env := slices.Concat(s.Repo.Env, s.env, []string{"CI=true"})
	instruments, err := report.Instrument(env, files.Dir, s.tree.State)
	if err != nil {
		return err
	}
	log, err := createLog(s.logDir, o.Check.Name, s.commit.Tree)
	if err != nil {
		return err
	}
	reader := report.NewReader(s.tree.Path, log)
	spec := process.Shell(command.Instrumented())
	spec.Dir, spec.Env = s.tree.Path, slices.Concat(env, instruments, s.goEnv(ctx, command, env))
	spec.Stdout, spec.Stderr, spec.Timeout, spec.Tag = reader, reader, s.timeLeft(), s.Tag
	spec.Confine = s.tree.Confine
	exit, err := process.Run(ctx, spec)
	o.Report, o.Output = reader.Report(files, exit.Code)
	log.close(o.Output)
	if err != nil {
		return err
	}
	o.Log, o.ExitCode, o.Duration, o.Tests = log.path, exit.Code, exit.Duration, o.Report.Tally
	locate(o.Report.Failures, s.files.Names(), command.Dir)
	o.Result, o.Detail = judge(command, exit, *o)
	if o.Result == policy.Failed {
		o.Detail += spec.Confine.Explain(o.Output)
	}
	return nil
}
