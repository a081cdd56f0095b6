package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"keel/engine/check/suite"
	"keel/policy"
)

// golang is Go's modules, whose major versions each have an import path of their own.
type golang struct{}

func (golang) language() string { return "go" }

// readModule gives a missing or damaged go.mod no requirements.
func readModule(files fs.FS, name string) *modfile.File {
	data, _ := fs.ReadFile(files, name)
	parsed, err := modfile.Parse(name, data, nil)
	if err != nil {
		return &modfile.File{}
	}
	return parsed
}

func required(mod *modfile.File, name string) string {
	if i := slices.IndexFunc(mod.Require, func(r *modfile.Require) bool { return r.Mod.Path == name }); i >= 0 {
		return mod.Require[i].Mod.Version
	}
	return ""
}

// replaced says whether a module is replaced in a go.mod, or in the go.work above it.
func replaced(files fs.FS, manifest, name string) bool {
	replacements := readModule(files, manifest).Replace
	if dir := suite.Nearest(files, manifest, "go.work"); dir != "" {
		data, _ := fs.ReadFile(files, path.Join(dir, "go.work"))
		if work, err := modfile.ParseWork("go.work", data, nil); err == nil {
			replacements = append(replacements, work.Replace...)
		}
	}
	return slices.ContainsFunc(replacements, func(r *modfile.Replace) bool { return r.Old.Path == name })
}

// stem is a module's path less its major version.
func stem(name string) string {
	prefix, _, _ := module.SplitPathVersion(name)
	return prefix
}

// atMajor is the path of one of a module's major versions, such as "v2".
func atMajor(name, major string) string {
	switch {
	case strings.HasPrefix(name, "gopkg.in/"):
		return stem(name) + "." + major
	case major == "v0" || major == "v1":
		return stem(name)
	}
	return stem(name) + "/" + major
}

func (golang) names(files suite.Tree) (names []string) {
	for _, dir := range suite.Projects(files.Names(), "go.mod") {
		for _, r := range readModule(files, path.Join(dir, "go.mod")).Require {
			names = append(names, r.Mod.Path)
		}
	}
	return names
}

// find takes the path of any major version. Of several that are required, it prefers a direct one, and then the one named.
func (golang) find(_ context.Context, u *Upgrader, name string) (b policy.Bump, _ error) {
	best, modules := -1, map[string]*modfile.File{}
	for _, dir := range suite.Projects(u.files.Names(), "go.mod") {
		file := path.Join(dir, "go.mod")
		modules[file] = readModule(u.files, file)
		for _, r := range modules[file].Require {
			rank := 2*oneIf(!r.Indirect) + oneIf(r.Mod.Path == name)
			if stem(r.Mod.Path) == stem(name) && rank > best {
				b.Package, best = r.Mod.Path, rank
			}
		}
	}
	for file, mod := range modules {
		version := required(mod, b.Package)
		if version == "" {
			continue
		} else if replaced(u.files, file, b.Package) {
			return b, fmt.Errorf("a replace directive decides which %s the module %s gets: change or drop it first", b.Package, file)
		}
		if b.Manifests = append(b.Manifests, file); b.From == "" || semver.Compare(version, b.From) < 0 {
			b.From = version
		}
	}
	if name != b.Package && name != stem(name) {
		b.NewPath = name
	}
	return b, nil
}

// release is what go says of one version of a module.
type release struct{ Version, Dir string }

// ask runs a query outside any module, so that no go.mod or go.sum changes.
func (golang) ask(ctx context.Context, t tree, command ...string) (r release, _ error) {
	t.env = append(t.env, "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-mod=mod")
	out, _, err := t.run(ctx, "/", append([]string{"go"}, command...)...)
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(out, &r)
}

func absent(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && slices.ContainsFunc([]string{"no matching versions", "403", "404", "410", "not found", "no such file", "invalid version"}, func(words string) bool {
		return strings.Contains(refused.output, words)
	})
}

func (g golang) resolve(ctx context.Context, u *Upgrader, b *policy.Bump, version string) error {
	t := u.checkout()
	query := func(name, version string) error {
		r, err := g.ask(ctx, t, "list", "-m", "-json", "--", name+"@"+version)
		if err == nil {
			if b.To, b.NewPath = r.Version, name; name == b.Package {
				b.NewPath = ""
			}
		}
		return err
	}
	if numbered := "v" + strings.TrimLeft(version, "^~v"); semver.IsValid(numbered) {
		err := query(atMajor(b.Package, semver.Major(numbered)), numbered)
		// A major version from before modules has no path of its own.
		if err != nil && stem(b.Package) == b.Package && query(b.Package, numbered) == nil {
			return nil
		}
		return err
	}
	// What only other modules import cannot move to another path.
	fixed := b.NewPath != "" || len(surfaceOf(u.files, u.graph, *b).uses) == 0
	if err := query(b.Name(), version); err != nil || fixed || version != latest {
		return err
	}
	// The proxy's word that there is no next major version will do: the origin is slow to ask, and may be out of reach.
	proxies, _, err := t.run(ctx, "/", "go", "env", "GOPROXY")
	if err != nil {
		return err
	}
	t.env = []string{"GOPROXY=" + strings.TrimSuffix(strings.TrimSpace(string(proxies)), ",direct")}
	for {
		major, _ := strconv.Atoi(semver.Major(b.To)[1:])
		next, before := atMajor(b.Package, "v"+strconv.Itoa(max(major+1, 2))), *b
		if err := query(next, latest); absent(err) || err == nil && (semver.Prerelease(b.To) != "" || compare(b.To, before.To) <= 0) {
			*b = before
			return nil
		} else if err != nil {
			return err
		}
	}
}

// provider is the module that an import path lies in: the longest that fits.
func provider(modules []string, imported string) (found string) {
	for _, name := range modules {
		if suite.Under(imported, name) && len(name) > len(found) {
			found = name
		}
	}
	return found
}

func (g golang) owns(files suite.Tree, b policy.Bump) func(string) bool {
	modules := append(g.names(files), b.Package, b.Name())
	return func(imported string) bool {
		return suite.Under(imported, b.Package) && provider(modules, imported) == b.Package || suite.Under(imported, b.Name()) && provider(modules, imported) == b.Name()
	}
}

// moves lists the edits that turn a module's imports to the new path.
func (golang) moves(files fs.FS, names []string, manifest string, b policy.Bump) (edits []edit) {
	mod, modules := readModule(files, manifest), []string{b.Package, b.NewPath}
	for _, r := range mod.Require {
		modules = append(modules, r.Mod.Path)
	}
	if mod.Module != nil {
		modules = append(modules, mod.Module.Mod.Path)
	}
	move := func(file string, offset int, imported string) {
		if provider(modules, imported) == b.Package {
			edits = append(edits, edit{file, offset, b.Package, b.NewPath})
		}
	}
	for _, tool := range mod.Tool {
		move(manifest, tool.Syntax.End.Byte-len(tool.Path), tool.Path)
	}
	for _, name := range names {
		folders := strings.Split(name, "/")
		if path.Ext(name) != ".go" || slices.Contains(folders, "vendor") || slices.Contains(folders, "testdata") || suite.Nearest(files, name, "go.mod") != path.Dir(manifest) {
			continue
		}
		data, _ := fs.ReadFile(files, name)
		positions := token.NewFileSet()
		parsed, _ := parser.ParseFile(positions, name, data, parser.ImportsOnly) // What does not parse, the compiler reports.
		for _, spec := range parsed.Imports {
			move(name, positions.Position(spec.Path.Pos()).Offset+1, strings.Trim(spec.Path.Value, "\"`"))
		}
	}
	return edits
}

func (g golang) apply(ctx context.Context, t tree, b policy.Bump) (conflicts []Conflict, _ error) {
	files := os.DirFS(t.Path)
	for _, manifest := range b.Manifests {
		before, dir := readModule(files, manifest), path.Dir(manifest)
		if b.NewPath != "" {
			if err := t.rewrite(g.moves(files, t.Names, manifest, b)); err != nil {
				return nil, err
			}
		}
		// With -e, a package that the new version drops is left for the compiler to name.
		commands := [][]string{{"go", "get", "--", b.Name() + "@" + b.To}, {"go", "mod", "tidy", "-e"}}
		if suite.Has(files, dir, "vendor/modules.txt") {
			commands = append(commands, []string{"go", "mod", "vendor", "-e"})
		}
		for _, command := range commands {
			if _, _, err := t.run(ctx, dir, command...); err != nil {
				return conflicts, err
			}
		}
		conflicts = append(conflicts, sideEffects(manifest, before, readModule(files, manifest), b)...)
	}
	return conflicts, nil
}

// sideEffects lists what else go had to change in a go.mod, or had to keep.
func sideEffects(manifest string, before, after *modfile.File, b policy.Bump) (conflicts []Conflict) {
	if before.Go != nil && after.Go != nil && compare(before.Go.Version, after.Go.Version) < 0 {
		conflicts = append(conflicts, Conflict{Kind: "engine", Detail: fmt.Sprintf("%s now needs Go %s, in place of %s.", manifest, after.Go.Version, before.Go.Version)})
	}
	for _, r := range before.Require {
		switch now := required(after, r.Mod.Path); {
		case now == "" || r.Mod.Path == b.Name():
		case r.Mod.Path == b.Package:
			conflicts = append(conflicts, Conflict{Kind: "peer", Detail: fmt.Sprintf("%s still needs %s for another module, and the two versions' types do not mix.", manifest, b.Package)})
		case !r.Indirect && now != r.Mod.Version:
			conflicts = append(conflicts, Conflict{Kind: "peer", Detail: fmt.Sprintf("%s also moves %s from %s to %s.", manifest, r.Mod.Path, r.Mod.Version, now)})
		}
	}
	return conflicts
}

// goOutputs lists the paths at which go may have made files that the bump needs.
func goOutputs(t tree, b policy.Bump) (paths []string) {
	for _, manifest := range b.Manifests {
		for name, marker := range map[string]string{"go.sum": "go.sum", "vendor": "vendor/modules.txt"} {
			if dir := path.Dir(manifest); b.Ecosystem == "go" && suite.Has(os.DirFS(t.Path), dir, marker) {
				paths = append(paths, path.Join(dir, name))
			}
		}
	}
	return paths
}

func (golang) undone(files suite.Tree, b policy.Bump) string {
	for _, manifest := range b.Manifests {
		mod := readModule(files, manifest)
		// A module that had the old major version only for the sake of another needs no new one.
		indirect := b.NewPath != "" && len(b.Manifests) > 1 && slices.ContainsFunc(mod.Require, func(r *modfile.Require) bool { return r.Indirect && r.Mod.Path == b.Package })
		if version := required(mod, b.Name()); !reaches(version, b) && (version != "" || !indirect) {
			return fmt.Sprintf("%s does not require %s %s", manifest, b.Name(), b.To)
		} else if replaced(files, manifest, b.Name()) {
			return fmt.Sprintf("%s is replaced for %s", b.Name(), manifest)
		}
	}
	return ""
}

// installed has nothing to add: go builds what go.mod says, or refuses.
func (golang) installed(context.Context, tree, policy.Bump) ([]string, error) { return nil, nil }

func (g golang) unpack(ctx context.Context, u *Upgrader, b policy.Bump, _ string) (fs.FS, error) {
	r, err := g.ask(ctx, u.checkout(), "mod", "download", "-json", "--", b.Name()+"@"+b.To)
	return os.DirFS(r.Dir), err
}
