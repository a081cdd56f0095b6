package golang

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// scanManifest reads the module line and the replacements by folders of a go.mod or go.work.
// It goes line by line, so that an unknown or damaged directive hides no other.
func scanManifest(src []byte) source.Facts {
	var facts source.Facts
	block := ""
	for line := range strings.Lines(string(src)) {
		words := fields(line)
		switch {
		case len(words) == 0:
			continue
		case strings.HasSuffix(words[len(words)-1], "("):
			block = strings.TrimSuffix(words[0], "(")
			continue
		case words[0] == ")":
			block = ""
		case block != "":
			words = append([]string{block}, words...)
		}
		switch last := len(words) - 1; {
		case words[0] == "module" && last == 1:
			facts.Refs = append(facts.Refs, source.Ref{Kind: refModule, Text: words[1]})
		case words[0] == "replace" && last >= 3 && words[last-1] == "=>":
			facts.Refs = append(facts.Refs, source.Ref{Kind: refReplace, Text: words[1], Names: words[last:]})
		}
	}
	return facts
}

// moduleOf gives the folder of the go.mod that rules dir, or "" if there is none.
func moduleOf(t source.Tree, dir string) string {
	return source.Memo(t, "go module of "+dir, func(t source.Tree) string {
		switch {
		case t.Has(path.Join(dir, "go.mod")):
			return dir
		case dir == ".":
			return ""
		}
		return moduleOf(t, source.Dir(dir))
	})
}

// moduleFolders maps each module path to the folders that may supply it. One module's
// replace or go.work decides the imports of all that it builds, so every such folder counts.
func moduleFolders(t source.Tree) map[string][]string {
	return source.Memo(t, "go modules", func(t source.Tree) map[string][]string {
		folders := map[string][]string{}
		for _, file := range slices.Concat(t.Named("go.mod"), t.Named("go.work")) {
			for _, ref := range t.Facts(file).Refs {
				dir := source.Dir(file)
				if ref.Kind == refReplace {
					dir = path.Join(dir, strings.ReplaceAll(ref.Names[0], `\`, "/"))
				}
				if !slices.Contains(folders[ref.Text], dir) {
					folders[ref.Text] = append(folders[ref.Text], dir)
				}
			}
		}
		return folders
	})
}

// resolution is what an import path means.
type resolution struct {
	dirs []string
	// local says that the path lies in one of the repository's modules.
	local bool
}

// resolve finds the folders that an import path may mean to the files of a module.
func resolve(t source.Tree, module, imported string) resolution {
	return source.Memo(t, "go import "+module+"\x00"+imported, func(t source.Tree) resolution {
		var r resolution
		folders := moduleFolders(t)
		for prefix := imported; prefix != ""; prefix, _ = splitLast(prefix) {
			for _, root := range folders[prefix] {
				dir := path.Join(root, imported[len(prefix):])
				r.local = r.local || root == module
				switch {
				case !t.HasDir(dir):
				case root == module && moduleOf(t, dir) == module:
					return resolution{dirs: []string{dir}, local: true}
				case !slices.Contains(r.dirs, dir):
					r.dirs, r.local = append(r.dirs, dir), true
				}
			}
		}
		for dir := range source.Ancestors(path.Join(module, "go.mod")) {
			if vendored := path.Join(dir, "vendor", imported); t.HasDir(vendored) {
				r.dirs = append(r.dirs, vendored)
			}
		}
		// With no go.mod the repository lies somewhere in GOPATH, so any end of the path may be a folder.
		for rest := imported; module == "" && len(r.dirs) == 0 && !isStandard(imported) && rest != ""; {
			if _, rest, _ = strings.Cut(rest, "/"); t.HasDir(path.Clean(rest)) {
				r.dirs, r.local = []string{path.Clean(rest)}, rest != ""
			}
		}
		return r
	})
}

func isStandard(imported string) bool {
	first, _, _ := strings.Cut(imported, "/")
	return !strings.Contains(first, ".")
}
