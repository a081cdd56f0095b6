package app

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/safefs"
	"keel/engine/check/deps"
	"keel/engine/check/suite"
	"keel/turn/process"
)

// packagesKept is how long a set of packages stays that no app has used.
const packagesKept = 14 * 24 * time.Hour

// needs is the part of a package.json that decides what npm installs.
type needs struct {
	Dependencies         map[string]string `json:"dependencies,omitempty"`
	DevDependencies      map[string]string `json:"devDependencies,omitempty"`
	OptionalDependencies map[string]string `json:"optionalDependencies,omitempty"`
	PeerDependencies     map[string]string `json:"peerDependencies,omitempty"`
	Overrides            json.RawMessage   `json:"overrides,omitempty"`
}

func (n needs) versions() (all []string) {
	for _, group := range []map[string]string{n.Dependencies, n.DevDependencies, n.OptionalDependencies, n.PeerDependencies} {
		all = slices.AppendSeq(all, maps.Values(group))
	}
	return all
}

// shareable says whether the app's packages depend on nothing of it but its needs, so that other apps can use them.
func (r recipe) shareable() bool {
	scripts := r.manifest.Scripts
	return r.program == "npm" && r.installDir == r.dir && r.manifest.Workspaces == nil &&
		scripts["preinstall"]+scripts["install"]+scripts["postinstall"]+scripts["prepare"] == "" &&
		!slices.ContainsFunc(r.manifest.versions(), func(version string) bool {
			return strings.HasPrefix(version, ".") || strings.HasPrefix(version, "/") || strings.HasPrefix(version, "file:") || strings.HasPrefix(version, "link:")
		})
}

// install gives the tree its packages, and the job its confinement.
func (j *job) install(ctx context.Context, source Source) error {
	j.confine = source.Confine.Reading(j.path).Writing(j.tree.Name(), j.out.Name())
	if !j.shareable() {
		return j.installInTree(ctx, source)
	} else if len(j.manifest.versions()) == 0 {
		j.packages = ""
		return j.tree.RemoveAll(path.Join(j.dir, "node_modules"))
	}
	shared, err := j.shared(ctx, filepath.Dir(filepath.Dir(j.path)), j.tree.FS(), source.Confine)
	if j.confine = j.confine.Reading(shared); err != nil || j.packages == shared && j.bundler.alive() {
		return err
	}
	j.bundler.end()
	j.packages = ""
	// Vite follows links. Other tools refuse a package outside their project, and get copies.
	if err := place(shared, j.tree, j.dir, j.vite); err != nil {
		return err
	}
	j.packages = shared
	return nil
}

func (j job) installInTree(ctx context.Context, source Source) error {
	sum := sha256.New()
	for _, name := range source.Names {
		if base := path.Base(name); base == "package.json" || base == ".npmrc" || slices.Contains(suite.LockFiles, base) {
			data, _ := j.tree.ReadFile(name)
			fmt.Fprintf(sum, "%q %q", name, data)
		}
	}
	key := fmt.Sprintf("%x", sum.Sum(nil))
	if j.packages == key {
		return nil
	}
	j.bundler.end()
	j.packages = ""
	if err := j.tree.RemoveAll(path.Join(j.dir, "node_modules")); err != nil {
		return err
	}
	if err := j.run(ctx, j.installDir, deps.InstallCommand(j.tree.FS(), j.program, j.installDir)); err != nil {
		return err
	}
	j.packages = key
	return nil
}

// shared returns a node_modules with the app's needs, which the first app to have them installs. No app's code can write to it.
func (j job) shared(ctx context.Context, home string, files fs.FS, confine *process.Confinement) (string, error) {
	listed, err := json.Marshal(j.manifest.needs)
	if err != nil {
		return "", err
	}
	inputs := map[string][]byte{"package.json": listed}
	for _, name := range []string{"package-lock.json", "npm-shrinkwrap.json", ".npmrc"} {
		if data, err := fs.ReadFile(files, path.Join(j.dir, name)); err == nil {
			inputs[name] = data
		}
	}
	node, _ := process.LookPath("node", j.env)
	key := sha256.Sum256(fmt.Appendf(nil, "%q %s", inputs, deps.Stats(node)))
	dir := filepath.Join(home, "packages", fmt.Sprintf("%x", key[:12]))
	modules, stamp := filepath.Join(dir, "node_modules"), dir+".done"
	installed := func() bool { return deps.Stats(modules) != "" && os.Chtimes(stamp, time.Time{}, time.Now()) == nil }
	if installed() {
		return modules, nil
	}
	lock, err := safefs.Lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if installed() {
		return modules, nil
	}
	expire(filepath.Dir(dir), "*.done", packagesKept)
	err = errors.Join(os.RemoveAll(stamp), os.RemoveAll(dir), os.Mkdir(dir, 0o700))
	for name, data := range inputs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	if err == nil {
		// This follows a lock file, and also takes a package that an agent with no shell could add only to package.json.
		const command = "npm install --no-audit --no-fund"
		spec := process.Shell(command)
		spec.Dir, spec.Env, spec.Confine = dir, j.env, confine.Writing(dir)
		err = j.finish(ctx, spec, command)
	}
	if info, _ := os.Lstat(modules); err == nil && (info == nil || !info.IsDir()) {
		err = faulty("npm installed no node_modules: see the project's .npmrc.")
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return modules, os.WriteFile(stamp, nil, 0o600)
}

// expire removes each file that fits the pattern and is older than age, and the folder that has its name less the extension.
func expire(dir, pattern string, age time.Duration) {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		name = filepath.Join(dir, name)
		if info, err := os.Stat(name); err == nil && time.Since(info.ModTime()) > age && os.Remove(name) == nil {
			_ = os.RemoveAll(strings.TrimSuffix(name, filepath.Ext(name)))
		}
	}
}

// place gives a folder of the tree a node_modules of links to the shared packages, or of copies.
func place(shared string, tree *os.Root, dir string, link bool) error {
	modules := path.Join(dir, "node_modules")
	if err := errors.Join(tree.RemoveAll(modules), tree.Mkdir(modules, 0o777)); err != nil {
		return err
	} else if !link {
		return os.CopyFS(filepath.Join(tree.Name(), modules), os.DirFS(shared))
	}
	entries, err := os.ReadDir(shared)
	for _, entry := range entries {
		if name := entry.Name(); err == nil && (name[0] != '.' || name == ".bin") {
			err = tree.Symlink(filepath.Join(shared, name), path.Join(modules, name))
		}
	}
	return err
}

// Provide gives an agent's worktree a copy of the shared packages, unless it has its own. It reports
// whether the worktree now has them; if not, the ordinary set-up has to install them, or say why it cannot.
func (p *Previews) Provide(ctx context.Context, source Source) bool {
	tree, err := os.OpenRoot(source.Root)
	if err != nil {
		return false
	}
	defer tree.Close()
	if _, err := tree.Lstat("node_modules"); err == nil {
		return true
	}
	how, err := recipeOf(tree.FS(), Request{})
	if err != nil || !how.shareable() || len(how.manifest.versions()) == 0 {
		return false
	}
	shared, err := job{recipe: how, env: source.Env, limit: source.Timeout}.shared(ctx, p.Dir, tree.FS(), source.Confine)
	return err == nil && place(shared, tree, ".", false) == nil
}
