package upgrade

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/check/suite"
	"keel/policy"
)

// node is the npm registry's packages, under npm, pnpm or yarn.
type node struct{}

func (node) language() string { return "javascript" }

func (node) names(files suite.Tree) (names []string) {
	for _, d := range declarations(files, files.Names(), "") {
		names = append(names, d.name)
	}
	return names
}

func (node) find(_ context.Context, u *Upgrader, name string) (policy.Bump, error) {
	b, all := policy.Bump{Package: name}, declarations(u.files, u.files.Names(), name)
	seen := map[[2]string]bool{}
	for _, d := range movable(u.files, u.files.Names(), name) {
		b.Manifests = append(b.Manifests, d.file)
		// A lock file is slow to read, and a workspace has many packages that ask alike.
		_, root := suite.PackageManager(u.files, d.dir)
		if seen[[2]string{root, d.spec}] {
			continue
		}
		seen[[2]string{root, d.spec}] = true
		version := cmp.Or(d.locked(u.files), loaded(os.DirFS(u.runner.Repo.Root), d.dir, name))
		if version == "" || !allows(d.spec, version) {
			version, _ = floor(d.spec)
		}
		if b.From == "" || compare(version, b.From) < 0 {
			b.From = version
		}
	}
	if len(all) > 0 && len(b.Manifests) == 0 {
		return b, fmt.Errorf("%s has %s only as a peer, or from somewhere other than a registry (%s): change that by hand", all[0].file, name, policy.Headline(all[0].spec, 80))
	}
	return b, nil
}

// asker is the folder whose .npmrc names the package's registry.
func (node) asker(u *Upgrader, b policy.Bump) string {
	return cmp.Or(suite.Nearest(os.DirFS(u.runner.Repo.Root), b.Manifests[0], ".npmrc"), ".")
}

// view returns the newest version that a range or a tag names.
func (node) view(ctx context.Context, t tree, dir, spec string) (nodePackage, error) {
	out, _, err := t.run(ctx, dir, "npm", "view", "--json", "--workspaces=false", "--", spec, "name", "version", "engines")
	var answer struct{ Error struct{ Summary string } }
	if err != nil && json.Unmarshal(out, &answer) == nil && answer.Error.Summary != "" {
		return nodePackage{}, &refusal{"npm view", policy.Headline(answer.Error.Summary, 300)}
	} else if err != nil {
		return nodePackage{}, err
	}
	if out = bytes.TrimSpace(out); !bytes.HasPrefix(out, []byte("[")) {
		out = slices.Concat([]byte("["), out, []byte("]"))
	}
	var found []nodePackage
	if err := json.Unmarshal(out, &found); err != nil || len(found) == 0 {
		return nodePackage{}, cmp.Or(err, errors.New("the registry has no such version"))
	}
	return slices.MaxFunc(found, func(a, b nodePackage) int { return compare(a.Version, b.Version) }), nil
}

func (n node) resolve(ctx context.Context, u *Upgrader, b *policy.Bump, version string) error {
	wanted, err := n.view(ctx, u.checkout(), n.asker(u, *b), b.Package+"@"+version)
	if b.To = wanted.Version; err != nil || version == latest || !versionForm().MatchString(b.To) {
		return err
	}
	newest, err := n.view(ctx, u.checkout(), n.asker(u, *b), b.Package+"@^"+b.To)
	b.Exact = newest.Version != b.To
	return err
}

func (n node) apply(ctx context.Context, t tree, b policy.Bump) (conflicts []Conflict, _ error) {
	files := os.DirFS(t.Path)
	var edits []edit
	var dirs []string
	for _, d := range declarations(files, t.Names, b.Package) {
		switch {
		case !d.fromRegistry():
		case !d.peer:
			spec := b.To
			if !b.Exact && strings.ContainsAny(d.spec, "^<>*xX|") {
				spec = "^" + b.To
			} else if !b.Exact && strings.HasPrefix(d.spec, "~") {
				spec = "~" + b.To
			}
			edits, dirs = append(edits, edit{d.file, d.offset, d.spec, spec}), append(dirs, d.dir)
		case !allows(d.spec, b.To):
			conflicts = append(conflicts, Conflict{Kind: "peer", Detail: fmt.Sprintf("%s offers to work with %s@%s, which leaves out %s.", d.file, b.Package, policy.Headline(d.spec, 80), b.To)})
		}
	}
	if err := t.rewrite(edits); err != nil || len(dirs) == 0 {
		return nil, err
	}
	engines, err := n.engines(ctx, t, b, dirs)
	if conflicts = append(conflicts, engines...); err != nil {
		return conflicts, err
	}
	settled := map[string]bool{}
	for _, dir := range dirs {
		program, root := suite.PackageManager(files, dir)
		if settled[root] {
			continue
		}
		settled[root] = true
		_, output, err := t.run(ctx, root, lockCommand(files, program, root)...)
		if err != nil {
			return conflicts, err
		}
		conflicts = append(conflicts, peerWarnings(output, b.Package)...)
	}
	return conflicts, nil
}

// lockCommand brings a lock file up to date, and runs no package's scripts.
func lockCommand(files fs.FS, program, root string) []string {
	switch {
	case program == "npm":
		return []string{"npm", "install", "--package-lock-only", "--ignore-scripts", "--no-audit", "--no-fund"}
	case program == "pnpm":
		return []string{"pnpm", "install", "--lockfile-only", "--no-frozen-lockfile", "--ignore-scripts"}
	case suite.Has(files, root, ".yarnrc.yml"):
		return []string{"yarn", "install", "--mode=update-lockfile"}
	}
	return []string{"yarn", "install", "--ignore-scripts", "--ignore-engines", "--non-interactive"}
}

// peerWarnings picks an installer's complaints about the package's peers, and about the package as a peer.
func peerWarnings(output, name string) (conflicts []Conflict) {
	owner := ""
	for line := range strings.Lines(output) {
		text := strings.Trim(policy.Headline(line, 300), " │├└─┬✕")
		if strings.Contains(line, "─┬") {
			owner = text + ": " // pnpm draws a tree, and names the package above its complaints.
		}
		complains := slices.ContainsFunc([]string{"unmet peer", "missing peer", "incorrect peer", "npm warn peer", "YN0002", "YN0060"}, func(words string) bool { return strings.Contains(text, words) })
		names := slices.ContainsFunc(strings.FieldsFunc(owner+text, func(r rune) bool { return strings.ContainsRune(` ",>`, r) }), func(word string) bool {
			return word == name || strings.HasPrefix(word, name+"@")
		})
		if conflict := (Conflict{Kind: "peer", Detail: owner + text}); complains && names && !slices.Contains(conflicts, conflict) {
			conflicts = append(conflicts, conflict)
		}
	}
	return conflicts
}

// engines sets the Node that the new version needs against the one here, and the oldest that the project supports.
func (n node) engines(ctx context.Context, t tree, b policy.Bump, dirs []string) (conflicts []Conflict, _ error) {
	wanted, err := n.view(ctx, t, cmp.Or(suite.Nearest(os.DirFS(t.Path), b.Manifests[0], ".npmrc"), "."), b.Package+"@"+b.To)
	if err != nil || wanted.node() == "" {
		return nil, err
	}
	add := func(but string) {
		conflicts = append(conflicts, Conflict{Kind: "engine", Detail: fmt.Sprintf("%s %s needs Node %s, but %s.", b.Package, b.To, policy.Headline(wanted.node(), 80), but)})
	}
	here, _, err := t.run(ctx, ".", "node", "--version")
	if err == nil && !allows(wanted.node(), string(here)) {
		add("this is Node " + strings.TrimSpace(string(here)))
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(append(dirs, ".")))) {
		var own nodePackage
		_ = suite.ReadJSON(os.DirFS(t.Path), path.Join(dir, "package.json"), &own)
		if oldest, _ := floor(own.node()); oldest != "" && !allows(wanted.node(), oldest) {
			add(path.Join(dir, "package.json") + " supports " + policy.Headline(own.node(), 80))
		}
	}
	return conflicts, err
}

func (node) owns(_ suite.Tree, b policy.Bump) func(string) bool {
	name := b.Package
	if typed, ok := strings.CutPrefix(name, "@types/"); ok {
		if name = typed; strings.Contains(typed, "__") {
			name = "@" + strings.Replace(typed, "__", "/", 1)
		}
	}
	return func(specifier string) bool { return suite.Under(specifier, name) }
}

func (node) undone(files suite.Tree, b policy.Bump) string {
	now := movable(files, files.Names(), b.Package)
	for _, file := range b.Manifests {
		if !slices.ContainsFunc(now, func(d declaration) bool { return d.file == file }) {
			return fmt.Sprintf("%s no longer takes %s from the registry", file, b.Package)
		}
	}
	for _, d := range now {
		if low, _ := floor(d.spec); !allows(d.spec, b.To) || compare(low, b.To) != 0 {
			return fmt.Sprintf("%s asks for %s@%s", d.file, b.Package, policy.Headline(d.spec, 80))
		}
	}
	return ""
}

func (node) installed(ctx context.Context, t tree, b policy.Bump) (versions []string, _ error) {
	if err := t.Node(ctx, t.env); err != nil {
		return nil, err
	}
	files := os.DirFS(t.Path)
	for _, d := range movable(files, t.Names, b.Package) {
		if suite.Nearest(files, path.Join(d.dir, "package.json"), ".pnp.cjs") != "" {
			versions = append(versions, d.locked(files))
		} else {
			versions = append(versions, loaded(files, d.dir, b.Package))
		}
	}
	return versions, nil
}

func (n node) unpack(ctx context.Context, u *Upgrader, b policy.Bump, dir string) (fs.FS, error) {
	t := u.checkout()
	t.Confine = t.Confine.Writing(dir)
	out, _, err := t.run(ctx, n.asker(u, b), "npm", "pack", "--ignore-scripts", "--workspaces=false", "--pack-destination", dir, "--", b.Package+"@"+b.To)
	if err != nil {
		return nil, err
	}
	packed, err := os.Open(filepath.Join(dir, filepath.Base(strings.TrimSpace(string(out)))))
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return os.DirFS(dir), nil
		} else if err != nil {
			return nil, err
		}
		if name := path.Base(header.Name); strings.Count(header.Name, "/") <= 2 && kindOfNotes(name) != "" && !suite.Has(os.DirFS(dir), ".", name) {
			text, err := io.ReadAll(io.LimitReader(archive, maxNotesBytes))
			if err := cmp.Or(err, os.WriteFile(filepath.Join(dir, name), text, 0o600)); err != nil {
				return nil, err
			}
		}
	}
}
