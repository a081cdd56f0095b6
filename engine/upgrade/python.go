package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keel/engine/check/deps"
	"keel/engine/check/suite"
	"keel/policy"
)

// python is an index's packages, under pip or uv.
type python struct{}

func (python) language() string { return "python" }

func requirementsOf(files fs.FS, names []string, name string) []deps.Requirement {
	return slices.DeleteFunc(deps.Requirements(files, names), func(r deps.Requirement) bool { return r.Name != deps.PythonName(name) })
}

func (python) names(files suite.Tree) (names []string) {
	for _, r := range deps.Requirements(files, files.Names()) {
		names = append(names, r.Name)
	}
	return names
}

// describeScript prints a package's version and then its modules, as found in the given folders or else the environment.
const describeScript = `
import sys
sys.path[:] = [entry for entry in sys.path if entry]
from importlib.metadata import distributions
for found in distributions(name=sys.argv[1], path=sys.argv[2:] or sys.path):
    print(found.version, *{file.parts[0].split(".")[0] for file in found.files or [] if file.suffix in (".py", ".so")})
    break
`

func describe(ctx context.Context, t tree, interpreter, name string, folders ...string) (version string, modules []string, _ error) {
	if interpreter == "" {
		return "", nil, errors.New("no Python is on PATH, or the commit has no Python code")
	}
	out, _, err := t.run(ctx, ".", append([]string{interpreter, "-c", describeScript, strings.ReplaceAll(name, "-", "_")}, folders...)...)
	words := strings.Fields(string(out))
	if len(words) == 0 {
		return "", nil, err
	}
	return words[0], slices.Sorted(slices.Values(words[1:])), err
}

func (python) find(ctx context.Context, u *Upgrader, name string) (b policy.Bump, _ error) {
	b.Package = deps.PythonName(name)
	pinned := ""
	for _, r := range requirementsOf(u.files, u.files.Names(), name) {
		b.Manifests = append(b.Manifests, r.File)
		if version, exact := strings.CutPrefix(r.Range, "=="); exact && !strings.ContainsAny(version, "*,") {
			pinned = strings.TrimSpace(version)
		}
		data, _ := fs.ReadFile(u.files, r.File)
		if strings.Contains(string(data), "--hash=") || suite.Has(u.files, path.Dir(r.File), "poetry.lock", "pdm.lock") {
			return b, fmt.Errorf("%s is locked by hashes, Poetry or PDM, which keel cannot bring up to date: bump %s with that tool, and ask verdict", r.File, name)
		}
	}
	if len(b.Manifests) > 0 {
		// Where it is not installed, its modules are guessed until the new version tells them.
		b.From, b.Modules, _ = describe(ctx, u.checkout(), u.checkout().Interpreter(), b.Package)
		if b.From = cmp.Or(pinned, b.From); len(b.Modules) == 0 {
			b.Modules = []string{strings.ReplaceAll(b.Package, "-", "_")}
		}
	}
	return b, nil
}

// download unpacks a wheel alone into dir. A source package would have to be run to be read.
func (python) download(ctx context.Context, u *Upgrader, requirement, dir string, anyPython bool) error {
	t := u.checkout()
	t.Confine = t.Confine.Writing(dir)
	interpreter := cmp.Or(t.Interpreter(), "python3")
	command := []string{interpreter, "-m", "pip", "install", "--no-compile"}
	if _, _, err := t.run(ctx, ".", interpreter, "-c", "import pip"); err != nil {
		command = []string{"uv", "pip", "install", "--python", interpreter}
	} else if anyPython {
		command = append(command, "--ignore-requires-python")
	}
	_, _, err := t.run(ctx, ".", append(command, "--no-deps", "--only-binary=:all:", "--target", dir, "--", requirement)...)
	return err
}

func (p python) resolve(ctx context.Context, u *Upgrader, b *policy.Bump, version string) error {
	version = strings.TrimLeft(version, "^~v")
	wanted := "==" + version
	if version == latest {
		wanted = ">=0"
	} else if _, stated := floor(version); stated < 3 && strings.Trim(version, "0123456789.") == "" {
		wanted += ".*"
	}
	return inTemporary(func(dir string) error {
		if err := p.download(ctx, u, b.Package+wanted, dir, version != latest); err != nil {
			return err
		}
		to, modules, err := describe(ctx, u.checkout(), u.checkout().Interpreter(), b.Package, dir)
		b.To, b.Exact, b.Modules = to, version != latest, slices.Compact(slices.Sorted(slices.Values(append(modules, b.Modules...))))
		return err
	})
}

func (python) apply(ctx context.Context, t tree, b policy.Bump) (conflicts []Conflict, err error) {
	var edits []edit
	var locks []string
	for _, r := range requirementsOf(os.DirFS(t.Path), t.Names, b.Package) {
		operator := ">="
		if b.Exact || strings.HasPrefix(r.Range, "==") {
			operator = "=="
		} else if strings.HasPrefix(r.Range, "~=") && strings.Contains(b.To, ".") {
			operator = "~="
		}
		edits = append(edits, edit{r.File, r.Offset, r.Range, operator + b.To})
		if dir := suite.Nearest(os.DirFS(t.Path), r.File, "uv.lock"); dir != "" && !slices.Contains(locks, dir) {
			locks = append(locks, dir)
		}
	}
	if err := t.rewrite(edits); err != nil {
		return nil, err
	}
	for _, dir := range locks {
		if _, _, err := t.run(ctx, dir, "uv", "lock", "--upgrade-package="+b.Package+"=="+b.To); err != nil {
			return nil, err
		}
	}
	if t.env, err = t.Provide(ctx); err != nil {
		return nil, err
	}
	// It fails for what it finds, which may be old, and where there is no pip.
	out, _, _ := t.run(ctx, ".", "python3", "-m", "pip", "check")
	for line := range strings.Lines(string(out)) {
		if slices.ContainsFunc(strings.Fields(line), func(word string) bool { return deps.PythonName(strings.TrimRight(word, ",")) == b.Package }) {
			conflicts = append(conflicts, Conflict{Kind: "peer", Detail: policy.Headline(line, 300)})
		}
	}
	return conflicts, ctx.Err()
}

func (python) owns(_ suite.Tree, b policy.Bump) func(string) bool {
	return func(specifier string) bool {
		top, _, _ := strings.Cut(specifier, ".")
		return slices.Contains(b.Modules, top)
	}
}

func (python) undone(files suite.Tree, b policy.Bump) string {
	now := requirementsOf(files, files.Names(), b.Package)
	for _, file := range b.Manifests {
		if !slices.ContainsFunc(now, func(r deps.Requirement) bool { return r.File == file }) {
			return fmt.Sprintf("%s no longer asks for %s", file, b.Package)
		}
	}
	for _, r := range now {
		if strings.HasPrefix(r.Range, "<") || strings.HasPrefix(r.Range, "!") || compare(r.Range, b.To) != 0 {
			return fmt.Sprintf("%s asks for %s", r.File, r.Text)
		}
	}
	return ""
}

func (python) installed(ctx context.Context, t tree, b policy.Bump) ([]string, error) {
	version, _, err := describe(ctx, t, "python3", b.Package)
	return []string{version}, err
}

func (p python) unpack(ctx context.Context, u *Upgrader, b policy.Bump, dir string) (fs.FS, error) {
	return os.DirFS(dir), p.download(ctx, u, b.Package+"=="+b.To, dir, true)
}
