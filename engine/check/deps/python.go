package deps

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/engine/check/suite"
	"keel/turn/process"
)

//go:embed overlay.py
var overlayScript string

var venvNames = []string{".venv", "venv", "env"}

// userVenv is the folder of the checkout that holds the user's virtual environment, or "".
func (t Tree) userVenv() string {
	for _, dir := range append([]string{"."}, suite.PythonProjects(t.Names)...) {
		for _, name := range venvNames {
			if name = filepath.Join(dir, name); suite.Has(os.DirFS(t.Repo.Root), name, "pyvenv.cfg") && !t.tracks(name) {
				return name
			}
		}
	}
	return ""
}

// interpreters lists the Pythons that the user may run the tests with, the likeliest first.
func (t Tree) interpreters() []string {
	if !slices.ContainsFunc(t.Names, func(name string) bool { return strings.HasSuffix(name, ".py") }) {
		return nil
	}
	if name := t.userVenv(); name != "" {
		return []string{filepath.Join(t.Repo.Root, name, "bin", "python")}
	}
	if active := process.Getenv(t.Repo.Env, "VIRTUAL_ENV"); active != "" {
		return []string{filepath.Join(active, "bin", "python")}
	}
	var found []string
	for _, name := range []string{"python3", "python", "pytest"} {
		program, err := process.LookPath(name, t.Repo.Env)
		if err == nil && name == "pytest" {
			program, _ = filepath.EvalSymlinks(program)
			program, err = process.LookPath(filepath.Join(filepath.Dir(program), "python3"), nil)
		}
		if err == nil && Stats(program) != "" {
			found = append(found, program)
		}
	}
	return found
}

// userPython lists the files that change when the user installs a package.
func (t Tree) userPython() []string {
	var names []string
	for _, program := range t.interpreters() {
		names = append(names, program)
		prefix := filepath.Dir(filepath.Dir(program))
		for _, pattern := range []string{
			prefix + "/lib/python*/*-packages", prefix + "/local/lib/python*/*-packages", prefix + "/versions/*/lib/python*/*-packages",
			process.Getenv(t.Repo.Env, "HOME") + "/.local/lib/python*/*-packages",
		} {
			sites, _ := filepath.Glob(pattern)
			names = append(names, sites...)
		}
	}
	return names
}

// python makes the tree a virtual environment that lies over the user's, and returns its folder.
func (t Tree) python(ctx context.Context) (string, error) {
	interpreters := t.interpreters()
	if len(interpreters) == 0 {
		return "", nil
	}
	venv := filepath.Join(t.State, "venv")
	if name := t.userVenv(); name != "" && t.Setup.Command == "" {
		if err := t.placing(name); err != nil {
			return "", err
		}
		venv = filepath.Join(t.Path, name) // Commands name it, as in .venv/bin/pytest.
	}
	args := append([]string{t.Repo.Root, t.Path, venv}, suite.Projects(t.Names, "pyproject.toml", "setup.py")...)
	wanted := t.newRequirements()
	key := fmt.Sprintln(args, t.Setup.Command, wanted) + Stats(t.userPython()...)
	// A setup command may install into it, so each throw-away tree then starts afresh.
	reusable := t.Lasting || t.stamp("python") == key && t.Setup.Command == ""
	if reusable && t.stamp("python") != "" && Stats(filepath.Join(venv, "pyvenv.cfg")) != "" {
		return venv, nil
	}
	if err := unlinked(filepath.Dir(venv)); err != nil {
		return "", err
	}
	if err := errors.Join(t.setStamp("python", ""), os.RemoveAll(venv)); err != nil {
		return "", err
	}
	if !slices.ContainsFunc(interpreters, func(program string) bool { return t.overlay(ctx, program, "pytest", args) == nil }) {
		if err := t.overlay(ctx, interpreters[0], "", args); err != nil {
			return "", fmt.Errorf("make a Python environment from %s: %w", interpreters[0], err)
		}
	}
	// An agent can work without, and the checks will say so.
	if err := t.installRequirements(ctx, venv, wanted); err != nil && !t.Lasting {
		return "", err
	}
	return venv, t.setStamp("python", key)
}

func (t Tree) overlay(ctx context.Context, program, required string, args []string) error {
	// In the checkout, version managers pick the user's interpreter.
	_, err := process.Output(ctx, process.Spec{
		Path: program, Args: append([]string{"-B", "-c", overlayScript, required}, args...),
		Dir: t.Repo.Root, Env: t.Repo.Env, Timeout: time.Minute, Confine: t.Confine,
	})
	return err
}
