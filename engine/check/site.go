package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	commit policy.Commit
	files  *workspace.Files
	logDir string
	// fingerprint is the part of a cache key that all checks share.
	fingerprint string

	scratch *workspace.Scratch
	tree    deps.Tree
	env     []string
	// setupErr is why the tree could not be set up.
	setupErr error
}

// outcome is one run of one command.
type outcome struct {
	policy.Evidence
	Report report.Report `json:"report"`
	cached bool
}

func (r *Runner) at(ctx context.Context, commit policy.Commit, logDir string) (*site, error) {
	files, err := r.Repo.Files(ctx, commit.ID)
	if err != nil {
		return nil, err
	}
	tree := deps.Tree{Repo: r.Repo, Names: files.Names(), Setup: r.Setup, Timeout: cmp.Or(r.Timeout, DefaultTimeout), Tag: r.Tag}
	return &site{Runner: r, commit: commit, files: files, logDir: cmp.Or(logDir, filepath.Join(r.Dir, "logs")), tree: tree}, nil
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
	s.env, s.setupErr = s.tree.Provide(ctx)
	return nil
}

// run runs a check, and keeps the result for [site.recall]. Its error is ctx's or git's.
func (s *site) run(ctx context.Context, check policy.Check) (outcome, error) {
	o := outcome{Evidence: policy.Evidence{Check: check, Tree: s.commit.Tree, ExitCode: -1, Started: time.Now()}}
	if err := s.acquire(ctx); err != nil {
		return o, err
	}
	command, problem := suite.Parse(check.Command), s.setupErr
	if problem == nil && !slices.Contains([]suite.Runner{suite.Go, suite.Cargo, suite.Pytest, suite.Maven, suite.Gradle}, command.Runner) {
		problem = s.tree.Node(ctx, s.env)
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
	s.remember(ctx, o)
	return o, nil
}

func (s *site) execute(ctx context.Context, command suite.Command, o *outcome) error {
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
	spec.Dir, spec.Env = s.tree.Path, slices.Concat(env, instruments, s.goFlags(ctx, command, env))
	spec.Stdout, spec.Stderr, spec.Timeout, spec.Tag = reader, reader, s.tree.Timeout, s.Tag
	exit, err := process.Run(ctx, spec)
	o.Report, o.Output = reader.Report(files)
	log.close(o.Output)
	if err != nil {
		return err
	}
	o.Log, o.ExitCode, o.Duration, o.Tests = log.path, exit.Code, exit.Duration, o.Report.Tally
	locate(o.Report.Failures, s.files.Names(), command.Dir)
	o.Result, o.Detail = s.judge(command, exit, *o)
	return nil
}

// goFlags makes a go test that lies deep in a command name its tests, and skip its cache.
func (s *site) goFlags(ctx context.Context, command suite.Command, env []string) []string {
	if command.Runner.ReportsTests() || len(suite.Projects(s.files.Names(), "go.mod")) == 0 {
		return nil
	}
	// The variable would hide what `go env -w` has set.
	flags, err := process.Output(ctx, process.Spec{Path: "go", Args: []string{"env", "GOFLAGS"}, Dir: "/", Env: env, Timeout: time.Minute})
	if err != nil {
		return nil
	}
	return []string{"GOFLAGS=" + strings.TrimSpace(string(flags)) + " -test.v=true -test.count=1"}
}

// judge holds the rule that only a run which checked something is a pass.
func (s *site) judge(command suite.Command, exit process.Exit, o outcome) (policy.Result, string) {
	tests := cmp.Or(o.Tests, &policy.Tally{})
	switch missing := missingProgram(exit, o.Output); {
	case exit.TimedOut:
		return policy.TimedOut, fmt.Sprintf("It did not finish in %s.", s.tree.Timeout.Round(time.Second))
	case tests.Failed > 0 && exit.Code == 0:
		return policy.Failed, fmt.Sprintf("The runner reported %s, although the command exited with 0.", plural(tests.Failed, "failure"))
	case tests.Failed > 0:
		return policy.Failed, fmt.Sprintf("%s failed and %d passed.", plural(tests.Failed, "test"), tests.Passed)
	case missing != "":
		return policy.RunnerUnavailable, "A program that it needs is missing: " + missing
	case o.Tests != nil && tests.Passed == 0 && (exit.Code == 0 || exit.Code == pytestFoundNone || strings.Contains(o.Output, "No test")):
		return policy.NoTests, fmt.Sprintf("No test ran (%d skipped).", tests.Skipped)
	case exit.Code != 0:
		return policy.Failed, fmt.Sprintf("It exited with %d.", exit.Code)
	case o.Report.Incomplete != "":
		return policy.Failed, "It exited with 0, but " + o.Report.Incomplete + "."
	case o.Tests == nil && slices.ContainsFunc(command.Runners(), suite.Runner.ReportsTests):
		return policy.NoTests, "It starts a test runner, and keel saw no test run. Let the runner's output through."
	}
	return policy.Passed, ""
}

const pytestFoundNone = 5

// missingProgram returns the line that says a runner is not installed, or "".
func missingProgram(exit process.Exit, output string) string {
	if exit.Code == 0 {
		return ""
	}
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		fromShell := strings.Contains(line, "sh: ") || strings.HasPrefix(line, "make")
		if fromShell && (strings.HasSuffix(line, "not found") || strings.HasPrefix(line, "make: ") && strings.HasSuffix(line, ": No such file or directory")) &&
			(exit.Code == 127 || strings.Contains(output, " 127") || strings.Contains(output, "ELIFECYCLE")) ||
			strings.HasSuffix(line, ": No module named pytest") {
			return policy.Headline(line, 200)
		}
	}
	return ""
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
