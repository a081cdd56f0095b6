package javascript

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// inPackage resolves a specifier that names a package of this repository.
func (r *resolver) inPackage(specifier string) []string {
	name, subpath := splitPackage(specifier)
	var found []string
	for _, dir := range r.packageFolders(name) {
		var places []string
		if m := manifestIn(r.Tree, dir); m != nil {
			places = slices.Clone(substitute(m.Exports, subpath))
			for _, paths := range m.TypesVersions {
				places = append(places, substitute(paths, strings.TrimPrefix(subpath, "./"))...)
			}
		}
		for _, place := range places {
			found = append(found, r.built(path.Join(dir, place))...)
		}
		// Older resolvers know nothing of "exports".
		if subpath == "." {
			found = append(found, r.folder(dir)...)
		} else if places == nil {
			found = append(found, r.built(path.Join(dir, subpath))...)
		}
		if found == nil {
			r.unbuilt = append(r.unbuilt, dir)
		}
	}
	return found
}

// packageFolders finds a package by its name alone, which covers the workspaces of every package manager.
func (r *resolver) packageFolders(name string) []string {
	if strings.Contains(name, ":") {
		return nil
	}
	for _, installed := range r.installed {
		if dir := path.Join(installed, name); r.HasDir(dir) {
			return []string{dir}
		}
	}
	for _, m := range r.manifests {
		if m.Name == name {
			return []string{m.dir}
		}
		version, required := m.requirement(name)
		protocol, place, _ := strings.Cut(version, ":")
		if dir := path.Join(m.dir, place); (protocol == "file" || protocol == "link" || protocol == "portal" || isRelative(place)) && r.HasDir(dir) {
			return []string{dir}
		}
		// "workspace:other@1" and "npm:other@1" give a package another name.
		if at := strings.LastIndexByte(place, '@'); at > 0 {
			name = place[:at]
		}
		if required {
			break
		}
	}
	// A bundler lets a package take the name of one of Node's modules, but only if it is asked for.
	if isBuiltIn(name) && !r.isRequired(name) {
		return nil
	}
	var folders []string
	for _, file := range r.Declaring(packagePrefix + name) {
		if dir := source.Dir(file); !isOthersFixture(dir, r.from) {
			folders = append(folders, dir)
		}
	}
	return folders
}

// isOthersFixture says whether a package lies among the fixtures of tests that a folder is no part of.
func isOthersFixture(dir, from string) bool {
	for above := range source.Ancestors(dir + "/") {
		if _, shared := beneath(above, from+"/"); shared {
			rest, _ := beneath(above, dir+"/")
			return source.InFixtureFolder(rest) && !source.InTestFolder(from+"/") && !source.InFixtureFolder(from+"/")
		}
	}
	return false
}

func (r *resolver) isRequired(name string) bool {
	return slices.ContainsFunc(r.manifests, func(m *manifest) bool {
		_, required := m.requirement(name)
		return required
	})
}

// guess looks for a specifier that settings which keel cannot read may map into the project.
func (r *resolver) guess(specifier string) []string {
	tails := []string{specifier}
	if first, rest, nested := strings.Cut(specifier, "/"); strings.ContainsAny(first[:min(1, len(first))], "@~$#") {
		if tails = []string{specifier[1:]}; nested && len(first) > 1 {
			tails = append(tails, rest)
		}
	}
	roots := []string{r.project(), path.Join(r.project(), "src"), path.Join(r.project(), "app"), path.Join(r.project(), "lib")}
	for _, tool := range r.tools {
		roots = append(roots, tool.moduleRoots...)
	}
	var found []string
	for _, root := range roots {
		for _, tail := range tails {
			found = append(found, r.at(path.Join(root, tail))...)
		}
	}
	return found
}

// isAliased says whether the settings give a specifier a target that could not be worked out.
func (r *resolver) isAliased(specifier string) bool {
	return slices.ContainsFunc(r.tools, func(tool *toolSettings) bool {
		return slices.ContainsFunc(tool.rewritten(specifier), func(target string) bool { return strings.Contains(withoutBase(target), unknown) })
	})
}

func (r *resolver) hasHiddenAliases() bool {
	return slices.ContainsFunc(r.tools, func(tool *toolSettings) bool { return tool.aliases[unknown] != nil })
}

func isPackageName(name string) bool {
	scope, rest, nested := strings.Cut(name, "/")
	if nested {
		return len(scope) > 1 && rest != ""
	}
	return name != "" && !strings.ContainsAny(name[:1], "@~$#./_")
}

func isBuiltIn(name string) bool {
	switch name {
	case "assert", "async_hooks", "buffer", "child_process", "cluster", "console", "constants", "crypto", "dgram", "diagnostics_channel",
		"dns", "domain", "events", "fs", "http", "http2", "https", "inspector", "module", "net", "os", "path", "perf_hooks", "process",
		"punycode", "querystring", "readline", "repl", "stream", "string_decoder", "sys", "timers", "tls", "trace_events", "tty", "url",
		"util", "v8", "vm", "wasi", "worker_threads", "zlib", "bun", "$app", "$env":
		return true
	}
	return strings.Contains(name, ":")
}
