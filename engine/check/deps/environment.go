package deps

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/check/suite"
	"keel/turn/process"
)

// inTree maps a path of the user's checkout to the same place in the tree.
func (t Tree) inTree(name string) (string, bool) {
	if !filepath.IsAbs(name) {
		return name, false
	}
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		resolved = name
	}
	for _, candidate := range []string{name, resolved} {
		if rel, err := filepath.Rel(t.Repo.Root, candidate); err == nil && filepath.IsLocal(rel) {
			return filepath.Join(t.Path, rel), true
		}
	}
	return name, false
}

// ownPaths turns the variables that lead to the user's checkout toward the tree.
func (t Tree) ownPaths() []string {
	var env []string
	for _, key := range []string{"PATH", "PYTHONPATH", "NODE_PATH", "CLASSPATH"} {
		value := process.Getenv(t.Repo.Env, key)
		var dirs []string
		for _, dir := range filepath.SplitList(value) {
			own, moved := t.inTree(dir)
			if dirs = append(dirs, own); moved && key == "PATH" {
				dirs = append(dirs, dir) // Tools that git ignores are only there.
			}
		}
		if own := strings.Join(dirs, ":"); own != value {
			env = append(env, key+"="+own)
		}
	}
	if work := t.goWork(); work != "" {
		env = append(env, "GOWORK="+work)
	}
	// Cargo tells sources apart by time, so trees that share a build folder run each other's code.
	if t.tracks("Cargo.toml") || process.Getenv(t.Repo.Env, "CARGO_TARGET_DIR") != "" {
		env = append(env, "CARGO_TARGET_DIR="+filepath.Join(t.Path, "target"))
	}
	return env
}

// goWork keeps go from a workspace that lies outside the tree. Empty leaves go to find the tree's own.
func (t Tree) goWork() string {
	files := os.DirFS(t.Path)
	if set := process.Getenv(t.Repo.Env, "GOWORK"); filepath.IsAbs(set) {
		if own, moved := t.inTree(set); moved && Stats(own) != "" {
			return own
		}
		return "auto"
	}
	above := suite.Nearest(os.DirFS("/"), strings.TrimPrefix(t.Path, "/"), "go.work")
	if above != "" && !suite.Has(files, ".", "go.work") {
		return "off"
	}
	return ""
}

func (t Tree) activate(env []string, venv string) []string {
	if venv == "" {
		return env
	}
	path := process.Getenv(slices.Concat(t.Repo.Env, env), "PATH")
	return append(env, "VIRTUAL_ENV="+venv, "PATH="+filepath.Join(venv, "bin")+":"+path)
}
