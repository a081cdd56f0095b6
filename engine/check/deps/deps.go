// Package deps gives a tree outside the user's checkout what its code needs to run.
//
// It makes two promises. Code that is imported from the repository is the tree's
// own, although the user's node_modules and Python environment point back at the
// checkout. And nothing that is done in the tree changes those two.
package deps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/progress"
	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// Tree is a folder that holds a commit of Repo.
type Tree struct {
	Repo  *workspace.Repo
	Path  string
	Names []string
	Setup policy.Setup
	// State is a folder for what is remembered between calls.
	State string
	// Lasting marks an agent's worktree: what is there already may be the agent's work, and stays.
	Lasting bool
	// Audit looks at every installed file, in case an earlier check has altered one.
	Audit bool
	// Placing, if set, is told of paths in the tree before they are made.
	Placing func(paths ...string) error
	Timeout time.Duration
	Tag     string
	// Confine holds every command that runs in the tree. It allows Path and State.
	Confine *process.Confinement
}

// InstallError is a command that failed to set a tree up.
type InstallError struct {
	Command, Outcome, Output string
	// Optional says that the user's checkout runs without this install too.
	Optional bool
}

func (e *InstallError) Error() string {
	return fmt.Sprintf("`%s` %s: fix that, or give the project a setup command that works\n%s", e.Command, e.Outcome, e.Output)
}

// Keep lists what a reused tree may hold on to, as .gitignore patterns: installed
// packages, which Provide checks, and Cargo's build folder, which Cargo does.
func (t Tree) Keep() []string {
	var keep []string
	for _, dir := range suite.Outermost(suite.Projects(t.Names, "Cargo.toml")) {
		keep = append(keep, path.Join("/", dir, "target"))
	}
	if t.Setup.Command == "" {
		for _, dir := range t.packageDirs() {
			keep = append(keep, path.Join("/", dir, "node_modules"))
		}
		if name := t.userVenv(); name != "" {
			keep = append(keep, "/"+name)
		}
	}
	return keep
}

// Provide does all but the default for Node, and returns the variables to add to Repo.Env.
func (t Tree) Provide(ctx context.Context) ([]string, error) {
	if err := errors.Join(os.MkdirAll(t.State, 0o777), unlinked(t.State)); err != nil {
		return nil, err
	}
	if err := t.copyListed(ctx); err != nil {
		return nil, err
	}
	env := t.ownPaths()
	venv, err := t.python(ctx)
	if err != nil {
		return nil, err
	}
	env = t.activate(env, venv)
	if t.Setup.Command == "" {
		return env, nil
	}
	if err := t.runSetup(ctx, env); err != nil {
		return nil, err
	}
	for _, name := range venvNames {
		if suite.Has(os.DirFS(t.Path), name, "pyvenv.cfg") {
			return t.activate(env, filepath.Join(t.Path, name)), nil
		}
	}
	return env, nil
}

func (t Tree) runSetup(ctx context.Context, env []string) error {
	if t.Lasting && t.stamp("setup") == t.Setup.Command {
		return nil
	}
	before, err := t.untracked(ctx)
	if err != nil {
		return err
	}
	failure := t.install(ctx, ".", t.Setup.Command, env)
	after, err := t.untracked(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	made := slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })
	if err := errors.Join(failure, t.placing(made...)); err != nil {
		return err
	}
	return t.setStamp("setup", t.Setup.Command)
}

// untracked lists what a commit of the tree would add, where that matters.
func (t Tree) untracked(ctx context.Context) ([]string, error) {
	if t.Placing == nil {
		return nil, nil
	}
	repo, err := workspace.Open(ctx, t.Path, t.Repo.Env)
	if err != nil {
		return nil, err
	}
	out, err := repo.Git(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
	return workspace.Records(bytes.ReplaceAll(out, []byte("/\x00"), []byte("\x00"))), err
}

func (t Tree) install(ctx context.Context, dir, command string, env []string) error {
	defer progress.Begin(ctx, "Installing: "+command).End()
	var output report.Excerpt
	spec := process.Shell(command)
	spec.Dir, spec.Env, spec.Timeout, spec.Tag = filepath.Join(t.Path, dir), slices.Concat(t.Repo.Env, env, []string{"CI=true"}), t.Timeout, t.Tag
	spec.Stdout, spec.Stderr, spec.Confine = &output, &output, t.Confine
	switch exit, err := process.Run(ctx, spec); {
	case err != nil:
		return err
	case exit.TimedOut:
		return &InstallError{Command: command, Outcome: "did not finish in " + t.Timeout.String(), Output: output.String()}
	case exit.Code != 0:
		return &InstallError{Command: command, Outcome: fmt.Sprint("exited with ", exit.Code), Output: output.String() + t.Confine.Explain(output.String())}
	}
	return nil
}

func (t Tree) placing(paths ...string) error {
	if t.Placing == nil || len(paths) == 0 {
		return nil
	}
	return t.Placing(paths...)
}

func (t Tree) stamp(name string) string {
	data, _ := os.ReadFile(filepath.Join(t.State, name+".stamp"))
	return string(data)
}

func (t Tree) setStamp(name, value string) error {
	file := filepath.Join(t.State, name+".stamp")
	if err := unlinked(t.State); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(file), os.WriteFile(file, []byte(value), 0o666))
}

// unlinked refuses a folder that a confined command has replaced with a link, which would lead keel's own writes out of the tree.
func unlinked(dir string) error {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved != dir {
		return fmt.Errorf("%s has been replaced by a link: remove it", dir)
	}
	return nil
}

// tracks says whether the commit holds a path, or anything below it.
func (t Tree) tracks(name string) bool {
	i, _ := slices.BinarySearch(t.Names, name+"/")
	_, exact := slices.BinarySearch(t.Names, name)
	return exact || i < len(t.Names) && strings.HasPrefix(t.Names[i], name+"/")
}

// listed returns the untracked files of the checkout that the project asks for.
func (t Tree) listed(ctx context.Context) ([]string, error) {
	if len(t.Setup.Copy) == 0 {
		return nil, nil
	}
	args := []string{"--no-literal-pathspecs", "ls-files", "-z", "--others", "--"}
	for _, glob := range t.Setup.Copy {
		if !filepath.IsLocal(glob) {
			return nil, fmt.Errorf("the file to copy %q lies outside the repository: give a path relative to its top", glob)
		}
		args = append(args, ":(glob)"+glob)
	}
	out, err := t.Repo.Git(ctx, args...)
	return workspace.Records(out), err
}

func (t Tree) copyListed(ctx context.Context) error {
	names, err := t.listed(ctx)
	if err != nil || len(names) == 0 {
		return err
	}
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	names = slices.DeleteFunc(names, func(name string) bool {
		_, err := root.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist) || strings.HasSuffix(name, "/")
	})
	if err := t.placing(names...); err != nil {
		return err
	}
	for _, name := range names {
		// Through the root, a link in the tree cannot lead a secret out of it.
		if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		if err := copyFile(filepath.Join(t.Repo.Root, name), filepath.Join(t.Path, name)); err != nil {
			return err
		}
	}
	return nil
}

// Fingerprint changes when anything outside git changes that Provide or Node would bring in.
func (t Tree) Fingerprint(ctx context.Context) (string, error) {
	names, err := t.listed(ctx)
	watched := slices.Concat(t.userModules(), t.userPython())
	for _, r := range Requirements(os.DirFS(t.Repo.Root), t.Names) {
		watched = append(watched, filepath.Join(t.Repo.Root, r.File))
	}
	watched = slices.Compact(watched)
	for _, name := range names {
		watched = append(watched, filepath.Join(t.Repo.Root, name))
	}
	return t.Setup.Command + "\n" + Stats(watched...), err
}

// Stats describes files by size and time.
func Stats(names ...string) string {
	var b strings.Builder
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&b, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return b.String()
}
