package app

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"keel/config/spelling"
	"keel/engine/check/suite"
)

// recipe is how a project becomes a page.
type recipe struct {
	// dir is the app's folder.
	dir string
	// program is its package manager, and installDir the folder that that works in. A static site has neither.
	program, installDir string
	manifest            manifest
	// static is the folder of a static site, below dir.
	static string
	// build runs the project's build script first. Then vite bundles the app, or else script serves it.
	build, vite bool
	script      string
}

// manifest is what a preview reads of a package.json.
type manifest struct {
	needs
	Scripts    map[string]string `json:"scripts"`
	Workspaces any               `json:"workspaces"`
}

func staticFolders() []string { return []string{".", "public", "site", "docs"} }

func recipeOf(files fs.FS, request Request) (r recipe, err error) {
	r.dir = path.Clean(request.Dir)
	file := path.Join(r.dir, "package.json")
	if err := suite.ReadJSON(files, file, &r.manifest); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, faulty("%s cannot be read: %v", file, err)
	}
	scripts := r.manifest.Scripts
	// Any other dev script does more than Vite does, such as run a server of the app's own.
	dev := strings.Fields(scripts["dev"])
	plainVite := len(dev) == 0 || dev[0] == "vite" && !strings.ContainsAny(scripts["dev"], "&|;")
	switch {
	case request.Script != "" && scripts[request.Script] == "":
		return r, faulty("%s has no script %q: %s", file, request.Script, spelling.Hint(request.Script, slices.Sorted(maps.Keys(scripts))))
	case request.Script != "":
		r.script = request.Script
	case r.manifest.Dependencies["vite"]+r.manifest.DevDependencies["vite"] != "" && plainVite && suite.Has(files, r.dir, "index.html"):
		r.vite = true
	case scripts["dev"] != "":
		r.script = "dev"
	case scripts["start"] != "":
		r.script = "start"
	case scripts["build"] == "":
		folders := staticFolders()
		i := slices.IndexFunc(folders, func(dir string) bool { return suite.Has(files, path.Join(r.dir, dir), "index.html") })
		if i < 0 {
			return r, faulty("There is no web app in %q: keel looks for an index.html, or a package.json with a dev, start or build script. Name the app's folder with dir.", r.dir)
		}
		r.static = folders[i]
		return r, nil
	}
	r.build = scripts["build"] != "" && (!r.vite || scripts["prebuild"]+scripts["build"]+scripts["postbuild"] != "vite build")
	r.program, r.installDir = suite.PackageManager(files, r.dir)
	return r, nil
}

// commands lists the scripts that stand between the project's source and its page.
func (r recipe) commands() (lines []string) {
	for _, name := range []string{"build", r.script} {
		for _, name := range []string{"pre" + name, name, "post" + name} {
			if script := r.manifest.Scripts[name]; script != "" {
				lines = append(lines, name+": "+script)
			}
		}
	}
	switch {
	case r.vite:
		lines = append(lines, "bundled by Vite")
	case r.static != "":
		lines = append(lines, "the files of "+r.static)
	}
	return lines
}

// IsAt reports whether a folder holds a web project.
func IsAt(dir string) bool {
	_, err := recipeOf(os.DirFS(dir), Request{})
	return err == nil
}
