// Package upgrade moves a dependency to another version, and finds out what that breaks.
//
// The bump is made in a throw-away tree and leaves it as a commit that no ref points to. Package check
// then judges that commit like any other, so the user's checkout and installed packages never change.
// docs/guides/upgrades.md gives the rules.
//
// Having an agent repair the break is for package engine.
package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/config/spelling"
	"keel/engine/check"
	"keel/engine/check/deps"
	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/policy"
	"keel/policy/gate"
)

// ecosystem is a kind of package, and the programs that install it.
type ecosystem interface {
	// language names the code that imports such packages.
	language() string
	// names lists the packages that a commit asks for.
	names(suite.Tree) []string
	// find describes a package as the commit has it. It names no manifest if the commit does not ask for it.
	find(ctx context.Context, u *Upgrader, name string) (policy.Bump, error)
	// resolve asks the registry which version is meant.
	resolve(ctx context.Context, u *Upgrader, b *policy.Bump, version string) error
	// apply edits a tree's manifests, and settles its lock files.
	apply(ctx context.Context, t tree, b policy.Bump) ([]Conflict, error)
	// owns tells the specifiers that name the package in a commit.
	owns(suite.Tree, policy.Bump) func(specifier string) bool
	// undone says how a commit's manifests depart from the bump, or "".
	undone(suite.Tree, policy.Bump) string
	// installed lists the versions that code in a check's tree will load, where the manifests do not settle that.
	installed(ctx context.Context, t tree, b policy.Bump) ([]string, error)
	// unpack downloads the new version, if need be into dir.
	unpack(ctx context.Context, u *Upgrader, b policy.Bump, dir string) (fs.FS, error)
}

func ecosystems() map[string]ecosystem {
	return map[string]ecosystem{"npm": node{}, "go": golang{}, "pypi": python{}}
}

func ecosystemOf(b policy.Bump) ecosystem { return ecosystems()[b.Ecosystem] }

// Upgrader tries upgrades on one commit.
type Upgrader struct {
	runner check.Runner
	base   policy.Commit
	files  suite.Tree
	graph  *code.Graph
	rules  gate.Upgrades
	// Checks stand in for the detected suites.
	Checks []policy.Check
}

// Open reads the commit that upgrades start from. The runner must have an index.
func Open(ctx context.Context, runner *check.Runner, base policy.Commit) (*Upgrader, error) {
	u := &Upgrader{runner: *runner, base: base}
	var err error
	if u.files, u.graph, err = u.read(ctx, base); err != nil {
		return nil, err
	}
	rules, err := check.ReadPolicy(u.files)
	u.rules = rules.Upgrades
	return u, err
}

func (u *Upgrader) read(ctx context.Context, commit policy.Commit) (suite.Tree, *code.Graph, error) {
	files, err := check.Files(ctx, u.runner.Repo, commit.ID)
	if err != nil {
		return nil, nil, err
	}
	change, err := u.runner.Index.Between(ctx, commit.ID, commit.ID)
	if err != nil {
		return nil, nil, err
	}
	return files, change.After, nil
}

// checkout is the user's own folder, for commands that only ask, and need its registry settings.
func (u *Upgrader) checkout() tree {
	r := u.runner
	return tree{Tree: deps.Tree{Repo: r.Repo, Path: r.Repo.Root, Names: u.files.Names(), Timeout: cmp.Or(r.Timeout, check.DefaultTimeout), Tag: r.Tag, Confine: r.Confine}}
}

const latest = "latest"

// Target is a package and the version that is wanted of it.
type Target struct{ ecosystem, name, version string }

// These forms keep a target from being read as an option, a path or a URL.
var (
	nameForm    = pattern.Lazy(`^@?[A-Za-z0-9][\w.~-]*(/\w[\w.~-]*)*$`)
	versionForm = pattern.Lazy(`^([\^~]?v?\d[0-9A-Za-z.+-]*|[a-z][a-z0-9-]*)$`)
)

// ParseTarget reads [ECOSYSTEM:]PACKAGE[@VERSION]. The version may be given apart, and defaults to the latest.
func ParseTarget(text, version string) (t Target, _ error) {
	t.name = strings.TrimSpace(text)
	if prefix, rest, found := strings.Cut(t.name, ":"); found && ecosystems()[prefix] != nil {
		t.ecosystem, t.name = prefix, rest
	}
	if name, pinned, found := strings.Cut(t.name, "=="); found {
		t.name, t.version = name, pinned
	} else if at := strings.LastIndex(t.name, "@"); at > 0 {
		t.name, t.version = t.name[:at], t.name[at+1:]
	}
	version = strings.TrimSpace(version)
	if t.version != "" && version != "" && version != latest && version != t.version {
		return t, fmt.Errorf("%q and the version %q disagree: give the version once", policy.Headline(text, 100), policy.Headline(version, 100))
	}
	t.version = cmp.Or(t.version, version, latest)
	switch {
	case len(t.name) > 300 || !nameForm().MatchString(t.name):
		return t, fmt.Errorf("%q is no package's name: write it as the manifest does, as in express@5 or github.com/go-chi/chi@v5", policy.Headline(t.name, 100))
	case len(t.version) > 100 || !versionForm().MatchString(t.version) || strings.Contains(t.version, ".tgz") || strings.Contains(t.version, ".tar"):
		return t, fmt.Errorf("%q is no version: give one such as 5.1.0, its start such as 5, or latest", policy.Headline(t.version, 100))
	}
	return t, nil
}

// find looks the target up in the manifests.
func (u *Upgrader) find(ctx context.Context, t Target) (policy.Bump, error) {
	var found []policy.Bump
	var known []string
	for _, name := range slices.Sorted(maps.Keys(ecosystems())) {
		if t.ecosystem != "" && t.ecosystem != name {
			continue
		}
		b, err := ecosystems()[name].find(ctx, u, t.name)
		if b.Ecosystem = name; err != nil {
			return b, err
		} else if len(b.Manifests) > 0 {
			b.Manifests = slices.Compact(slices.Sorted(slices.Values(b.Manifests)))
			found = append(found, b)
		}
	}
	switch len(found) {
	case 1:
		return found[0], nil
	case 0:
		for _, e := range ecosystems() {
			known = append(known, e.names(u.files)...)
		}
		advice := "keel upgrades what a committed package.json, go.mod, pyproject.toml or requirements file asks for"
		if nearest := spelling.Nearest(t.name, slices.Sorted(slices.Values(known))); nearest != "" {
			advice = fmt.Sprintf("did you mean %q?", nearest)
		}
		return policy.Bump{}, fmt.Errorf("commit %.12s does not depend on %s: %s", u.base.ID, t.name, advice)
	}
	return policy.Bump{}, fmt.Errorf("%s names two packages here: write %s:%[1]s or %[3]s:%[1]s", t.name, found[0].Ecosystem, found[1].Ecosystem)
}

func (u *Upgrader) resolve(ctx context.Context, b *policy.Bump, version string) error {
	if err := ecosystemOf(*b).resolve(ctx, u, b, version); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the time ran out before the registry had found %s@%s: try again, or allow more", b.Package, version)
	} else if err != nil {
		return fmt.Errorf("find %s@%s: %w", b.Package, version, err)
	} else if !versionForm().MatchString(b.To) {
		return errors.New("the registry names no usable version of " + b.Package + "@" + version)
	}
	return nil
}
