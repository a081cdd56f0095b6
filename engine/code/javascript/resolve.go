package javascript

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// resolver finds the files that the specifiers of one folder may load.
type resolver struct {
	source.Tree
	*scope
	from string
	// unbuilt collects the packages whose build output is wanted, and matches no source file.
	unbuilt []string
}

func newResolver(t source.Tree, dir string) resolver {
	return resolver{Tree: t, scope: scopeOf(t, dir), from: dir}
}

func isRelative(specifier string) bool {
	return specifier == "." || specifier == ".." || strings.HasPrefix(specifier, "./") || strings.HasPrefix(specifier, "../")
}

// splitPackage splits "@a/b/c" into "@a/b" and "./c".
func splitPackage(specifier string) (name, subpath string) {
	scoped := 0
	if strings.HasPrefix(specifier, "@") {
		scoped = strings.IndexByte(specifier, '/') + 1
	}
	if slash := strings.IndexByte(specifier[scoped:], '/'); slash >= 0 {
		return specifier[:scoped+slash], "." + specifier[scoped+slash:]
	}
	return specifier, "."
}

// resolve tries a specifier as it is written, and then as a URL or a bundler would read it.
func (r *resolver) resolve(specifier string) []string {
	found := r.module(specifier)
	if plain := plainSpecifier(specifier); found == nil && plain != specifier && plain != "" {
		return r.module(plain)
	}
	return found
}

func plainSpecifier(specifier string) string {
	specifier = specifier[strings.LastIndexByte(specifier, '!')+1:]
	if end := strings.IndexAny(specifier[min(1, len(specifier)):], "?#"); end >= 0 {
		specifier = specifier[:end+1]
	}
	if unescaped, err := url.PathUnescape(specifier); err == nil {
		specifier = unescaped
	}
	return strings.ReplaceAll(specifier, `\`, "/")
}

func (r *resolver) module(specifier string) []string {
	found := r.aliased(specifier)
	switch {
	case isRelative(specifier):
		return append(found, r.relative(specifier)...)
	case specifier[0] == '/':
		return slices.Concat(found, r.at(path.Join(r.project(), specifier)), r.files(path.Join(r.project(), "public", specifier)))
	case specifier[0] == '#':
		found = append(found, r.subpathImport(specifier)...)
	}
	return slices.Concat(found, r.compilerPaths(specifier), r.inPackage(specifier))
}

func (r *resolver) relative(specifier string) []string {
	place := path.Join(r.from, specifier)
	if base := path.Base(specifier); base == "." || base == ".." || strings.HasSuffix(specifier, "/") {
		return r.folder(place)
	}
	found := r.built(place)
	for _, c := range slices.Concat(r.tsconfigs...) {
		for _, root := range c.rootDirs {
			if rest, ok := beneath(root, place); ok && found == nil {
				for _, other := range c.rootDirs {
					found = append(found, r.at(path.Join(other, rest))...)
				}
			}
		}
	}
	return found
}

// beneath gives a path from a folder that holds it.
func beneath(dir, file string) (string, bool) {
	if dir == "." {
		return file, true
	}
	return strings.CutPrefix(file, dir+"/")
}

// at resolves a place as a file, and as a folder unless a script stands in the way.
func (r *resolver) at(place string) []string {
	found := r.files(place)
	if slices.ContainsFunc(found, func(file string) bool {
		return formatOf(file) <= typeScript && formatOf(file) != foreign && !isDeclaration(file)
	}) {
		return found
	}
	return append(found, r.folder(place)...)
}

// files lists every file that a place may mean once an extension is added or, for TypeScript, replaced.
func (r *resolver) files(place string) []string {
	extension := path.Ext(place)
	stem := strings.TrimSuffix(place, extension)
	var twins []string
	switch extension {
	case ".js", ".jsx", ".ts", ".tsx":
		twins = []string{".ts", ".tsx", ".d.ts", ".js", ".jsx"}
	case ".mjs", ".mts":
		twins = []string{".mts", ".d.mts", ".mjs"}
	case ".cjs", ".cts":
		twins = []string{".cts", ".d.cts", ".cjs"}
	}
	if strings.HasSuffix(stem, "/") || stem == "" {
		stem, extension = place, "" // The name starts with its only dot.
	}
	var found []string
	if extension == "" && r.Has(place) {
		found = append(found, place)
	}
	// Behind a linked folder, the files' paths start otherwise than the place does.
	name := path.Base(stem)
	for _, file := range r.Extending(stem) {
		ending := path.Base(file)[len(name):]
		added, extends := strings.CutPrefix(ending, extension)
		if extends && (added == "" || isImplied(added)) || slices.Contains(twins, ending) || ending == ".d"+extension+".ts" {
			found = append(found, file)
		}
	}
	return found
}

// isImplied says whether some tool lets a specifier leave out an ending.
func isImplied(ending string) bool {
	for _, platform := range []string{".ios", ".android", ".native", ".web"} {
		ending = strings.TrimPrefix(ending, platform)
	}
	switch ending {
	case ".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".json", ".vue", ".node":
		return true
	}
	return false
}

func (r *resolver) folder(dir string) []string {
	if !r.HasDir(dir) {
		return nil
	}
	found := r.files(path.Join(dir, "index"))
	if m := manifestIn(r.Tree, dir); m != nil {
		for _, entry := range m.entries() {
			if place := path.Join(dir, entry); place != dir {
				found = slices.Concat(found, r.files(place), r.files(place+"/index"), r.sourcesOf(m, place))
			}
		}
	}
	return found
}

// built is [resolver.at] for a place that may be a build's output, which git seldom holds.
func (r *resolver) built(place string) []string {
	found := r.at(place)
	// A folder called lib or build that has the file is source.
	if inDist := source.InFolder(place+"/", "dist"); found != nil && !inDist {
		return found
	}
	for dir := range source.Ancestors(place) {
		if m := manifestIn(r.Tree, dir); m != nil {
			return append(found, r.sourcesOf(m, place)...)
		}
	}
	return found
}

// sourcesOf finds what a package's build makes a place from.
func (r *resolver) sourcesOf(m *manifest, place string) []string {
	inside, _ := beneath(m.dir, place)
	output, _, _ := strings.Cut(inside, "/")
	var roots []string
	for _, c := range tsconfigsIn(r.Tree, m.dir) {
		if rest, ok := beneath(c.outDir, place+"/"); ok && c.outDir != "" && c.outDir != m.dir {
			output, inside = "dist", "dist/"+strings.TrimSuffix(rest, "/")
			roots = append(roots, c.rootDir)
		}
	}
	switch output {
	case "dist", "out", ".output":
	case "lib", "build", "es", "esm", "cjs", "types":
		if r.files(place) != nil || r.files(place+"/index") != nil {
			return nil
		}
	default:
		return nil
	}
	for _, ending := range []string{".d.ts", ".d.mts", ".d.cts", ".js", ".mjs", ".cjs", ".min", ".esm", ".cjs", ".umd"} {
		inside = strings.TrimSuffix(inside, ending)
	}
	roots = append(slices.DeleteFunc(roots, func(root string) bool { return root == "" }), path.Join(m.dir, "src"), path.Join(m.dir, "source"), path.Join(m.dir, "lib"), m.dir)
	// Each leading folder, as in dist/esm/index.js, may be the build's own.
	for more := true; more; {
		_, inside, more = strings.Cut(inside, "/")
		for _, root := range roots {
			if found := slices.Concat(r.files(path.Join(root, inside)), r.files(path.Join(root, inside, "index"))); found != nil && (more || inside == "" && output == strings.TrimPrefix(place, m.dir+"/")) {
				return found
			}
		}
	}
	r.unbuilt = append(r.unbuilt, m.dir)
	return nil
}

// aliased follows the aliases of runners and bundlers.
func (r *resolver) aliased(specifier string) []string {
	var found []string
	for _, tool := range r.tools {
		for _, target := range tool.rewritten(specifier) {
			if target = withoutBase(target); target == "" || strings.Contains(target, unknown) {
				continue
			}
			for _, place := range tool.places(target) {
				found = append(found, r.built(place)...)
			}
			if isRelative(target) {
				found = append(found, r.at(path.Join(r.from, target))...)
			} else {
				found = append(found, r.inPackage(target)...)
			}
		}
	}
	return found
}

// compilerPaths goes by "paths" and "baseUrl" in the nearest tsconfig.json that finds anything.
func (r *resolver) compilerPaths(specifier string) []string {
	var found []string
	for _, level := range r.tsconfigs {
		for _, c := range level {
			places := c.mapped(specifier)
			if c.baseURL != "" {
				places = append(places, path.Join(c.baseURL, specifier))
			}
			for _, place := range places {
				if files := r.built(place); files != nil {
					found = append(found, files...)
					break
				}
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

func (r *resolver) subpathImport(specifier string) []string {
	var found []string
	for _, m := range r.manifests {
		for _, target := range substitute(m.Imports, specifier) {
			if isRelative(target) {
				found = append(found, r.built(path.Join(m.dir, target))...)
			} else if target != "" {
				found = append(found, r.inPackage(target)...)
			}
		}
		if found != nil {
			break
		}
	}
	return found
}
