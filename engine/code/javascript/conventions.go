package javascript

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// toolOf names the package that looks for a script by its name, as ESLint does for eslint.config.js.
func toolOf(base string) string {
	stem := strings.TrimPrefix(strings.TrimSuffix(base, path.Ext(base)), ".")
	for _, ending := range []string{".config", "rc", "file"} {
		if tool, ok := strings.CutSuffix(stem, ending); ok && !isSettings(base) {
			return tool
		}
	}
	return ""
}

// loadedBy links to the scripts that an outside package loads unasked.
func (l *linker) loadedBy(name string) {
	for _, file := range l.Declaring(toolPrefix + name) {
		if _, inside := beneath(source.Dir(file), l.file); inside {
			l.add(source.File(file), source.Uses)
		}
	}
	switch name {
	case "config":
		l.add(source.Glob(path.Join(l.project(), "config/*")), source.Uses)
	case "knex", "umzug", "db-migrate", "node-pg-migrate", "migrate-mongo":
		l.add(source.Glob(path.Join(l.project(), "**/migrations/**")), source.Uses)
		l.add(source.Glob(path.Join(l.project(), "**/seeds/**")), source.Uses)
	case "require-all", "require-dir", "require-directory", "requireindex", "@fastify/autoload", "fastify-autoload", "consign":
		l.add(source.Glob(path.Join(l.from, "**")), source.Uses)
	}
}

// programs links to the programs of the file's package, and of the workspace's packages that it requires.
func (l *linker) programs() {
	if len(l.manifests) == 0 {
		return
	}
	for _, m := range packagesWithPrograms(l.Tree) {
		if m.dir == l.project() || l.isRequired(m.Name) {
			for _, program := range m.Bin {
				l.addFiles(l.built(path.Join(m.dir, program)), source.Uses)
			}
		}
	}
}

func packagesWithPrograms(t source.Tree) []*manifest {
	return source.Memo(t, "js packages with programs", func(t source.Tree) (found []*manifest) {
		for _, file := range t.Named("package.json") {
			if m := manifestIn(t, source.Dir(file)); m != nil && len(m.Bin) > 0 {
				found = append(found, m)
			}
		}
		return found
	})
}

// furtherSettings reads as settings those of the linked files that only their use shows to be such:
// jest -c conf/unit.json, or a base that jest.config.js spreads. Every test depends on what they name.
func (l *linker) furtherSettings() {
	seen := map[string]bool{}
	for i := 0; i < len(l.links.Edges); i++ {
		file := l.links.Edges[i].To.Text
		if l.links.Edges[i].To.Form != source.OneFile || seen[file] || !mayBeSettings(strings.TrimPrefix(file, l.project()+"/")) {
			continue
		}
		seen[file] = true
		s := scanner{settings: true, buffer: new([]token)}
		s.lex(l.Read(file), false)
		for _, ref := range s.facts.Refs {
			switch ref.Kind {
			case mentionRef, importRef:
				l.addFiles(l.mentioned(ref.Text), source.Uses)
				l.addFiles(l.files(path.Join(source.Dir(file), ref.Text)), source.Uses)
			case aliasRef, mapperRef:
				for _, target := range ref.Names {
					l.aliasTarget(target)
				}
			}
		}
	}
}

// fromRoots resolves a string of some settings from each folder that they may make their root.
func (l *linker) fromRoots(text string, facts source.Facts) (found []string) {
	for _, ref := range facts.Refs {
		if ref.Kind == moduleRootRef {
			found = append(found, l.files(path.Join(l.from, withoutBase(ref.Text), withoutBase(text)))...)
		}
	}
	return found
}

func (l *linker) aliasTarget(target string) {
	fixed, _, _ := strings.Cut(withoutBase(target), "$")
	if place := path.Join(l.project(), fixed); l.HasDir(place) {
		l.add(source.Glob(path.Join(place, "**")), source.Uses)
	} else {
		l.addFiles(l.mentioned(fixed), source.Uses)
	}
}

func mayBeSettings(file string) bool {
	format := formatOf(file)
	return (format == script || format == typeScript || path.Ext(file) == ".json") && !isSettings(path.Base(file)) && !strings.HasPrefix(file, "src/") &&
		slices.ContainsFunc([]string{"conf", "jest", "vitest", "mocha", "preset"}, func(word string) bool { return strings.Contains(file, word) })
}
