package upgrade

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"keel/engine/check/suite"
)

const catalogFile = "pnpm-workspace.yaml"

// declaration is one place where a Node project asks for a package.
type declaration struct {
	// dir is the package that asks, and file holds spec at offset: its package.json, or pnpm's catalog.
	dir, file  string
	name, spec string
	offset     int
	peer       bool
}

// fromRegistry is false for a folder, a URL, an alias and a workspace's own package.
func (d declaration) fromRegistry() bool { return !strings.ContainsAny(d.spec, ":/") }

// declarations lists where the projects among names ask for a package, or with no name for any.
func declarations(files fs.FS, names []string, name string) (all []declaration) {
	for _, dir := range nodeProjects(files, names) {
		file := path.Join(dir, "package.json")
		data, _ := fs.ReadFile(files, file)
		text := bytes.TrimPrefix(data, []byte("\ufeff"))
		manifest, err := hujson.Parse(text)
		if err != nil {
			continue
		}
		for _, section := range []string{"dependencies", "devDependencies", "optionalDependencies", "peerDependencies"} {
			for _, member := range members(manifest.Find("/" + section)) {
				key, _ := member.Name.Value.(hujson.Literal)
				spec, _ := member.Value.Value.(hujson.Literal)
				if spec.Kind() != '"' || name != "" && key.String() != name {
					continue
				}
				d := declaration{dir, file, key.String(), spec.String(), len(data) - len(text) + member.Value.StartOffset + 1, section == "peerDependencies"}
				if catalog, listed := strings.CutPrefix(d.spec, "catalog:"); listed && name != "" {
					d = d.inCatalog(files, catalog)
				}
				all = append(all, d)
			}
		}
	}
	return all
}

// nodeProjects also takes the examples that a workspace lists, since they share its lock file.
func nodeProjects(files fs.FS, names []string) []string {
	dirs := suite.Projects(names, "package.json")
	var lock []byte
	for _, name := range names {
		dir, isManifest := strings.CutSuffix(name, "/package.json")
		if !isManifest || !suite.IsAside(name) {
			continue
		}
		if lock == nil {
			npm, _ := fs.ReadFile(files, "package-lock.json")
			pnpm, _ := fs.ReadFile(files, "pnpm-lock.yaml")
			lock = slices.Concat([]byte("\n"), npm, pnpm)
		}
		if !strings.Contains(name, "node_modules/") && (bytes.Contains(lock, []byte(`"`+dir+`": {`)) || bytes.Contains(lock, []byte("\n  "+dir+":"))) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func members(value *hujson.Value) []hujson.ObjectMember {
	if value != nil {
		if object, ok := value.Value.(*hujson.Object); ok {
			return object.Members
		}
	}
	return nil
}

// inCatalog follows a declaration to its entry in one of pnpm's catalogs.
func (d declaration) inCatalog(files fs.FS, catalog string) declaration {
	file := path.Join(suite.Nearest(files, d.file, catalogFile), catalogFile)
	data, _ := fs.ReadFile(files, file)
	var workspace struct {
		Catalog  map[string]yaml.Node
		Catalogs map[string]map[string]yaml.Node
	}
	_ = yaml.Unmarshal(data, &workspace) // The declaration then stays one that keel cannot move.
	entry, found := workspace.Catalogs[catalog][d.name]
	if !found && (catalog == "" || catalog == "default") {
		if entry, found = workspace.Catalog[d.name]; !found {
			entry, found = workspace.Catalogs["default"][d.name]
		}
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	if !found || entry.Line > len(lines) {
		return d
	}
	start := len(bytes.Join(lines[:entry.Line-1], nil)) + entry.Column - 1
	d.file, d.spec, d.offset = file, entry.Value, start+max(0, bytes.Index(data[start:], []byte(entry.Value)))
	return d
}

// movable lists the declarations of a package that a bump edits.
func movable(files fs.FS, names []string, name string) []declaration {
	return slices.DeleteFunc(declarations(files, names, name), func(d declaration) bool { return d.peer || !d.fromRegistry() })
}

// nodePackage is what keel reads of a package's own manifest.
type nodePackage struct {
	Version string
	Engines any
}

// node is the range of Node versions that it runs on. Old packages give a list for engines, which nothing reads.
func (p nodePackage) node() string {
	engines, _ := p.Engines.(map[string]any)
	allowed, _ := engines["node"].(string)
	return allowed
}

// loaded is the version that Node would find from dir, or "".
func loaded(files fs.FS, dir, name string) string {
	manifest := path.Join("node_modules", name, "package.json")
	var p nodePackage
	_ = suite.ReadJSON(files, path.Join(suite.Nearest(files, path.Join(dir, "package.json"), manifest), manifest), &p)
	return p.Version
}

// locked is the version that a lock file holds for a declaration, or "".
func (d declaration) locked(files fs.FS) string {
	program, root := suite.PackageManager(files, d.dir)
	within := strings.TrimPrefix(strings.TrimPrefix(d.dir+"/", root+"/"), "./")
	type entry struct{ Version string }
	switch program {
	case "npm":
		var lock struct{ Packages map[string]entry }
		_ = suite.ReadJSON(files, path.Join(root, "package-lock.json"), &lock)
		if own, found := lock.Packages[within+"node_modules/"+d.name]; found {
			return own.Version
		}
		return lock.Packages["node_modules/"+d.name].Version
	case "pnpm":
		var lock struct {
			Importers map[string]map[string]map[string]entry
		}
		data, _ := fs.ReadFile(files, path.Join(root, "pnpm-lock.yaml"))
		_ = yaml.Unmarshal(data, &lock)
		for _, section := range lock.Importers[path.Clean(within)] {
			if version, _ := floor(section[d.name].Version); version != "" {
				return version
			}
		}
	default:
		data, _ := fs.ReadFile(files, path.Join(root, "yarn.lock"))
		text, wanted := strings.ReplaceAll(string(data), "@npm:", "@"), false
		for line := range strings.Lines(strings.ReplaceAll(text, `"`, "")) {
			if line[0] != ' ' {
				wanted = slices.Contains(strings.Split(strings.TrimRight(line, ":\r\n"), ", "), d.name+"@"+d.spec)
			} else if wanted && strings.HasPrefix(line, "  version") {
				version, _ := floor(line)
				return version
			}
		}
	}
	return ""
}
