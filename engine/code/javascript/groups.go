package javascript

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// The groups. A folder follows the first two.
const (
	// buildGroup is the settings under which a folder's modules load, and runnerGroup those under which its tests run.
	buildGroup  = "build "
	runnerGroup = "runner "
	// anyModuleGroup is what import(x) may load.
	anyModuleGroup = "any"
)

// Group implements [source.Language].
func (Language) Group(t source.Tree, name string) []source.Edge {
	if name == anyModuleGroup {
		var edges []source.Edge
		for extension := range strings.FieldsSeq("js jsx mjs cjs ts tsx mts cts vue svelte json") {
			edges = append(edges, source.Edge{To: source.Glob("**." + extension), Kind: source.Uses})
		}
		return edges
	}
	dir, forTests := strings.CutPrefix(name, runnerGroup)
	dir = strings.TrimPrefix(dir, buildGroup)
	l := linker{resolver: newResolver(t, dir)}
	for _, file := range t.In(dir) {
		if base := path.Base(file); isBuildSettings(base) || isInstallSettings(base) || forTests && isRunnerSettings(base) {
			l.add(source.File(file), source.Configures)
		}
	}
	if forTests && len(l.manifests) > 0 && l.project() == dir {
		l.testScripts()
	}
	switch {
	case dir == ".":
	case forTests:
		l.add(source.Group(runnerGroup+source.Dir(dir)), source.Configures)
	default:
		l.add(source.Group(buildGroup+scopeOf(t, source.Dir(dir)).dir), source.Configures)
	}
	return l.links.Edges
}

func isInstallSettings(base string) bool {
	switch base {
	case "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock", "bun.lock", "bun.lockb", "deno.lock":
		return true
	}
	return false
}

// testScripts adds what a package's tests run under, wherever in the package that lies.
func (l *linker) testScripts() {
	project := l.project()
	for _, word := range l.manifests[0].testWords() {
		if !strings.ContainsAny(word, "./") || strings.Contains(word, unknown) {
			continue
		}
		for _, file := range l.files(path.Join(project, word)) {
			if !l.isTest(file, l.Facts(file)) {
				l.add(source.File(file), source.Configures)
			}
		}
	}
	l.furtherSettings()
	for _, word := range l.manifests[0].testWords() {
		switch word {
		case "jasmine":
			l.add(source.Glob(path.Join(project, "spec/helpers/**")), source.Configures)
		case "cucumber-js":
			l.add(source.Glob(path.Join(project, "features/**")), source.Configures)
		}
	}
	// Create React App and Angular load the first two unasked.
	for _, place := range []string{"src/setupTests", "src/test-setup", "config/jest.config", "config/vitest.config"} {
		l.addFiles(l.files(path.Join(project, place)), source.Configures)
	}
	if slices.Contains(l.manifests[0].testWords(), "mocha") {
		for _, file := range l.Declaring(sharedSetup) {
			if _, inside := beneath(project, file); inside && !source.InFixtureFolder(file) {
				l.add(source.File(file), source.Configures)
			}
		}
	}
	if l.runner.checksTypes {
		for _, file := range l.Declaring(ambientTypes) {
			if _, inside := beneath(project, file); inside && !source.InFixtureFolder(file) && !isTestName(path.Base(file)) {
				l.add(source.File(file), source.Reads)
			}
		}
	}
}
