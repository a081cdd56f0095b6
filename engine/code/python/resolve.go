package python

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// place is one thing that a module's name may mean.
type place struct {
	// stem is the path that the whole name spells, without an extension.
	stem string
	// files belong to the module or, if it is not whole, to the longest start of its name that has any.
	files []string
	// whole says that the name leads to a module, a package or a folder.
	whole bool
	// isDir says that there may be submodules.
	isDir bool
	// guessed says that nothing known puts this place on sys.path.
	guessed bool
}

// moduleFiles lists what makes up the module at stem, in the order that Python prefers.
func moduleFiles(t source.Tree, stem string) (files []string, isDir bool) {
	if isDir = t.HasDir(stem); isDir {
		for _, name := range [...]string{"__init__.py", "__init__.pyi"} {
			if file := join(stem, name); t.Has(file) {
				files = append(files, file)
			}
		}
	}
	for _, ext := range [...]string{".py", ".pyx", ".pxd", ".pyi"} {
		if t.Has(stem + ext) {
			files = append(files, stem+ext)
		}
	}
	return files, isDir
}

// placeAt follows a dotted name down from a folder.
func placeAt(t source.Tree, root, name string) place {
	return source.Memo(t, "python place "+root+"\x00"+name, func(t source.Tree) place {
		p := place{stem: root, whole: true, isDir: true}
		if name == "" {
			p.files, _ = moduleFiles(t, root)
			return p
		}
		for part := range strings.SplitSeq(name, ".") {
			if !p.isDir || part == "" {
				return place{files: p.files}
			}
			p.stem = join(p.stem, part)
			files, isDir := moduleFiles(t, p.stem)
			if len(files) > 0 {
				p.files = files
			}
			p.whole, p.isDir = isDir || len(files) > 0, isDir
		}
		return p
	})
}

func (p place) exists() bool { return p.whole || len(p.files) > 0 }

// relativePlace resolves a name that starts with dots.
func relativePlace(t source.Tree, dir, name string) place {
	rest := strings.TrimLeft(name, ".")
	for range len(name) - len(rest) - 1 {
		dir = source.Dir(dir)
	}
	return placeAt(t, dir, rest)
}

// places lists all that an absolute name may mean to a file in f, the likeliest first.
func places(t source.Tree, f *folder, name string, anyRoot bool) []place {
	key := "python places " + name + "\x00" + f.project + "\x00" + strings.Join(f.roots, "\x00")
	if anyRoot {
		key += "\x00"
	}
	return source.Memo(t, key, func(t source.Tree) []place {
		var found []place
		for _, root := range f.roots {
			if p := placeAt(t, root, name); p.exists() {
				found = append(found, p)
			}
		}
		found = append(found, renamedPlaces(t, name)...)
		top, _, _ := strings.Cut(name, ".")
		known := isStandard(top) || slices.ContainsFunc(found, func(p place) bool { return p.whole && len(p.files) > 0 })
		for _, root := range rootsHolding(t, name) {
			if slices.Contains(f.roots, root) {
				continue
			}
			// A folder that is no package may be installed, or be put on the path by pytest for its tests.
			loose := !t.Has(join(root, "__init__.py"))
			if p := placeAt(t, root, name); p.exists() && (anyRoot || !known || loose && within(f.project, root) && holdsTests(t, root)) {
				p.guessed = known || !loose || !installs(t, root)
				found = append(found, p)
			}
		}
		slices.SortStableFunc(found, func(a, b place) int { return b.rank() - a.rank() })
		return found
	})
}

func (p place) rank() int {
	rank := 0
	for _, merit := range [...]bool{len(p.files) > 0, !p.guessed, p.whole} {
		if rank *= 2; merit {
			rank++
		}
	}
	return rank
}

// rootsHolding lists the folders anywhere from which some start of the name is a module or a package.
func rootsHolding(t source.Tree, name string) []string {
	var roots []string
	asPath, end := "/"+strings.ReplaceAll(name, ".", "/"), 0
	for part := range strings.SplitSeq(name, ".") {
		end += len("/") + len(part)
		for _, stem := range slices.Concat(t.Declaring(declPackage+part), t.Named(part+".py"), t.Named(part+".pyx")) {
			stem = strings.TrimSuffix(strings.TrimSuffix(stem, path.Ext(stem)), "/__init__")
			if root, ok := strings.CutSuffix(stem, asPath[:end]); ok {
				roots = append(roots, root)
			}
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// installs says whether some project installs what lies in root.
func installs(t source.Tree, root string) bool {
	f := folderAt(t, root)
	return slices.Contains(folderAt(t, f.project).roots, root)
}

func holdsTests(t source.Tree, dir string) bool {
	return source.Memo(t, "python holds tests "+dir, func(t source.Tree) bool {
		f := folderAt(t, dir)
		return slices.ContainsFunc(t.In(dir), func(file string) bool {
			return path.Base(file) == "conftest.py" || f.pytest.collects(file, 0)
		})
	})
}

// renamedPlaces follows setuptools' package_dir, which installs a folder under another name.
func renamedPlaces(t source.Tree, name string) []place {
	type rename struct{ name, dir string }
	renames := source.Memo(t, "python renames", func(t source.Tree) (all []rename) {
		for _, file := range t.Declaring(declManifest) {
			for _, ref := range t.Facts(file).Refs {
				if name, ok := strings.CutPrefix(ref.Text, keyPackageDir); ok && name != "" && ref.Kind == refSetting {
					all = append(all, rename{name, path.Join(source.Dir(file), ref.Names[0])})
				}
			}
		}
		return all
	})
	var found []place
	for _, r := range renames {
		if rest, ok := strings.CutPrefix(name+".", r.name+"."); ok {
			found = append(found, placeAt(t, r.dir, strings.TrimSuffix(rest, ".")))
		}
	}
	return found
}
