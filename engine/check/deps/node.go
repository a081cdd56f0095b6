package deps

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/check/suite"
)

// needs is the part of a package.json that decides what is installed.
type needs struct {
	Dependencies, DevDependencies, OptionalDependencies, PeerDependencies map[string]string
	Overrides, Resolutions, Workspaces, Pnpm                              any
}

func (n needs) empty() bool {
	return len(n.Dependencies)+len(n.DevDependencies)+len(n.OptionalDependencies) == 0 && n.Workspaces == nil
}

func readNeeds(files fs.FS, dir string) needs {
	var n needs
	_ = suite.ReadJSON(files, path.Join(dir, "package.json"), &n) // The package manager reports a damaged one.
	return n
}

// packageDirs lists the folders that may get a node_modules.
func (t Tree) packageDirs() []string {
	dirs := []string{"."}
	for _, name := range t.Names {
		if dir, ok := strings.CutSuffix(name, "/package.json"); ok && !strings.Contains(name, "node_modules/") {
			dirs = append(dirs, dir)
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return t.tracks(path.Join(dir, "node_modules")) })
}

// userModules lists the files that change when the user installs a package.
func (t Tree) userModules() []string {
	var names []string
	for _, dir := range t.packageDirs() {
		modules := filepath.Join(t.Repo.Root, dir, "node_modules")
		entries, _ := os.ReadDir(modules)
		for _, entry := range entries {
			if !slices.Contains(toolCaches, entry.Name()) {
				names = append(names, filepath.Join(modules, entry.Name()))
			}
		}
	}
	return names
}

// wanted describes what the files under root ask to have installed below dir.
func (t Tree) wanted(root, dir string) string {
	files, sum := os.DirFS(root), sha256.New()
	for _, pkg := range suite.Projects(t.Names, "package.json") {
		if !suite.Under(pkg, dir) {
			continue
		}
		fmt.Fprintln(sum, pkg, suite.Has(files, pkg, "package.json"), readNeeds(files, pkg))
		for _, lock := range suite.LockFiles {
			if name := path.Join(pkg, lock); t.tracks(name) {
				data, _ := fs.ReadFile(files, name)
				sum.Write(data)
			}
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Node gives the tree a copy of the user's node_modules. It installs where the user
// has none, or the tree asks for other packages. With a setup command it does nothing.
func (t Tree) Node(ctx context.Context, env []string) error {
	if t.Setup.Command != "" {
		return nil
	}
	dirs := t.packageDirs()
	key := func() string {
		placed := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !suite.Has(os.DirFS(t.Path), dir, "node_modules") })
		return fmt.Sprintln(dirs, placed, t.wanted(t.Path, ".")) + Stats(t.userModules()...)
	}
	if stamp := t.stamp("node"); stamp != "" && (t.Lasting || stamp == key() && (!t.Audit || t.stamp("node-files") == t.survey(dirs))) {
		return nil
	}
	if err := t.setStamp("node", ""); err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := unlinked(filepath.Join(t.Path, dir)); err != nil {
			return err
		}
		if err := t.placeModules(ctx, dir); err != nil {
			return err
		}
	}
	if err := t.installModules(ctx, env); err != nil {
		if _, failed := errors.AsType[*InstallError](err); !failed || !t.Lasting {
			return err
		}
		// An agent can work without, and may be there to fix just this. The checks will say so.
	}
	return errors.Join(t.setStamp("node-files", t.survey(dirs)), t.setStamp("node", key()))
}

// survey changes when a file of an installed package does. It passes over folders
// such as .cache and .prisma, which tools write on every run.
func (t Tree) survey(dirs []string) string {
	sum := sha256.New()
	for _, dir := range dirs {
		top := filepath.Join(t.Path, dir, "node_modules")
		_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				if err == nil && entry.Name()[0] == '.' && entry.Name() != ".pnpm" && entry.Name() != ".bin" {
					return fs.SkipDir
				}
				return nil
			}
			if info, err := entry.Info(); err == nil {
				fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
			}
			return nil
		})
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (t Tree) placeModules(ctx context.Context, dir string) error {
	name := path.Join(dir, "node_modules")
	from, to := filepath.Join(t.Repo.Root, name), filepath.Join(t.Path, name)
	if err := errors.Join(t.placing(name), os.RemoveAll(to)); err != nil || Stats(from) == "" {
		return err
	}
	return t.copyModules(ctx, from, to)
}

func (t Tree) installModules(ctx context.Context, env []string) error {
	files := os.DirFS(t.Path)
	var done []string
	for _, pkg := range suite.Projects(t.Names, "package.json") {
		if pkg != "." && !suite.ReadManifest(files, pkg).HasTests() {
			continue
		}
		program, dir := suite.PackageManager(files, pkg)
		if slices.ContainsFunc(done, func(outer string) bool {
			return outer == dir || suite.Under(dir, outer) && readNeeds(files, outer).Workspaces != nil
		}) {
			continue
		}
		done = append(done, dir)
		same, copied := t.wanted(t.Path, dir) == t.wanted(t.Repo.Root, dir), suite.Has(files, dir, "node_modules")
		needless := !copied && readNeeds(files, dir).empty() && !suite.Has(files, dir, "pnpm-workspace.yaml")
		if same && copied || needless {
			continue
		}
		if err := t.placing(path.Join(dir, ".pnp.cjs"), path.Join(dir, ".pnp.loader.mjs"), path.Join(dir, ".yarn/install-state.gz")); err != nil {
			return err
		}
		if err := t.install(ctx, dir, InstallCommand(files, program, dir), env); err != nil {
			if failure, ok := errors.AsType[*InstallError](err); ok {
				failure.Optional = same
			}
			return err
		}
	}
	return nil
}

// InstallCommand never writes a lock file, and fails on one that does not match.
func InstallCommand(files fs.FS, program, dir string) string {
	switch locked := suite.Has(files, dir, "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"); {
	case program == "yarn" && suite.Has(files, dir, ".yarnrc.yml"):
		return "yarn install --immutable"
	case program != "npm" && locked:
		return program + " install --frozen-lockfile"
	case program != "npm":
		return program + " install --no-lockfile"
	case locked:
		return "npm ci --no-audit --no-fund"
	}
	return "npm install --no-package-lock --no-audit --no-fund"
}
