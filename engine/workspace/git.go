package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/turn/process"
)

// gitTimeout leaves room to check out or push a very large tree.
const gitTimeout = 10 * time.Minute

// git says where and how git runs. Its methods return changed copies.
type git struct {
	dir      string
	env      []string
	settings []string
	stdin    string
	hooks    bool
	// lentDir is the git folder of a tree that a confined agent has had, and userEnv is env without that folder.
	lentDir string
	userEnv []string
}

func newGit(dir string, env []string) git {
	g := git{dir: dir, userEnv: env, env: slices.DeleteFunc(slices.Clone(env), misleadsGit)}.
		with("GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1", "LC_ALL=C").
		configured("core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false", "submodule.recurse=false", "core.filesRefLockTimeout=500")
	if gitDir, found := lent.Load(dir); found {
		return g.at(gitDir.(string))
	}
	return g
}

// at names the git folder, so that the tree's .git file has no say.
func (g git) at(gitDir string) git {
	if exists(filepath.Join(gitDir, agentRepo)) {
		g.lentDir = gitDir
	}
	return g.with("GIT_DIR="+gitDir, "GIT_WORK_TREE="+g.dir)
}

// misleadsGit picks the variables that would point git at another repository, as
// they do when keel is started from a hook, or change the meaning of its arguments.
func misleadsGit(variable string) bool {
	switch name, _, _ := strings.Cut(variable, "="); name {
	case "GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE",
		"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_CONFIG",
		"GIT_DIFF_OPTS", "GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS":
		return true
	}
	return false
}

// gitIn is git for a tree of keel's own, where no setting of the user's may hide or refuse a file.
func (r *Repo) gitIn(tree, gitDir string) git {
	return newGit(tree, r.Env).at(gitDir).configured(
		"core.sparseCheckout=false", "core.ignoreStat=false", "core.trustctime=true", "core.checkStat=default",
		"core.safecrlf=false", "core.splitIndex=false", "checkout.workers=0")
}

func (g git) with(variables ...string) git {
	g.env = slices.Concat(g.env, variables)
	return g
}

func (g git) configured(settings ...string) git {
	g.settings = slices.Concat(g.settings, settings)
	return g
}

func (g git) reading(stdin string) git {
	g.stdin = stdin
	return g
}

func (g git) withHooks() git {
	g.hooks = true
	return g
}

func (g git) stream(ctx context.Context, stdout io.Writer, args ...string) error {
	if slices.ContainsFunc(args, entersSubmodules) {
		if err := g.vetSubmodules(ctx); err != nil {
			return err
		}
	}
	if !g.hooks {
		g = g.configured("core.hooksPath=/dev/null")
	}
	spec := process.Spec{Path: "git", Dir: g.dir, Env: g.env, Stdout: stdout, Timeout: gitTimeout}
	for _, setting := range g.settings {
		spec.Args = append(spec.Args, "-c", setting)
	}
	spec.Args = append(spec.Args, args...)
	if g.stdin != "" {
		spec.Stdin = strings.NewReader(g.stdin)
	}
	_, err := process.Output(ctx, spec)
	if err == nil {
		return nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w: install git 2.38 or later, or put it on PATH", err)
	}
	command := strings.Join(args[:min(1, len(args))], "")
	if exit, ok := errors.AsType[*process.ExitError](err); ok {
		return &GitError{Command: command, ExitCode: exit.Code, Stderr: strings.TrimSpace(exit.Stderr)}
	}
	return fmt.Errorf("git %s: %w", command, err)
}

func entersSubmodules(command string) bool {
	return slices.Contains([]string{"add", "status", "diff", "diff-files", "diff-index", "merge", "checkout", "commit", "stash"}, command)
}

func (g git) run(ctx context.Context, args ...string) error {
	return g.stream(ctx, io.Discard, args...)
}

func (g git) output(ctx context.Context, args ...string) ([]byte, error) {
	var out bytes.Buffer
	if err := g.stream(ctx, &out, args...); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// line returns the output without its last line break.
func (g git) line(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

func (g git) records(ctx context.Context, args ...string) ([]string, error) {
	out, err := g.output(ctx, args...)
	if len(out) == 0 {
		return nil, err
	}
	return Records(out), nil
}

// Records splits the output of a git command that was given -z.
func Records(out []byte) []string {
	if len(out) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}
