package javascript

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// linker gathers the links of one file.
type linker struct {
	resolver
	file  string
	links source.Links
}

// Link implements [source.Language].
func (Language) Link(t source.Tree, file string, facts source.Facts) source.Links {
	l := linker{resolver: newResolver(t, source.Dir(file)), file: file}
	l.links.Role = l.role(facts)
	for _, ref := range facts.Refs {
		l.ref(ref, facts)
	}
	l.relativePaths(facts)
	l.implied(facts)
	for _, dir := range l.unbuilt {
		l.add(source.Glob(path.Join(dir, "**")), source.Uses)
	}
	return l.links
}

func (l *linker) role(facts source.Facts) source.Role {
	switch format := formatOf(l.file); {
	case isSettings(path.Base(l.file)):
		return source.Config
	case format == page || format == prose:
		return source.Data
	case format <= typeScript && l.isTest(l.file, facts):
		return source.Test
	}
	return source.Code
}

func (l *linker) add(to source.Target, kind source.Kind) {
	l.links.Edges = append(l.links.Edges, source.Edge{To: to, Kind: kind})
}

func (l *linker) addFiles(files []string, kind source.Kind) {
	for _, file := range files {
		l.add(source.File(file), kind)
	}
}

func (l *linker) ref(ref source.Ref, facts source.Facts) {
	switch ref.Kind {
	case importRef, typeRef:
		l.imports(ref)
	case mockRef:
		for _, file := range l.imports(source.Ref{Text: ref.Text, Names: []string{"*"}}) {
			name := path.Base(file)
			l.addFiles(l.files(path.Join(source.Dir(file), "__mocks__", strings.TrimSuffix(name, path.Ext(name)))), source.Uses)
		}
	case computedRef:
		l.computed(ref.Text)
	case globRef:
		l.glob(ref.Text)
	case mentionRef:
		l.mention(ref.Text, facts)
	case styleRef:
		l.addFiles(l.styleSheets(ref.Text), source.Imports)
	}
}

func (l *linker) imports(ref source.Ref) (found []string) {
	found = l.resolve(ref.Text)
	for _, file := range found {
		l.links.Edges = append(l.links.Edges, source.Edge{To: source.File(file), Names: ref.Names, TypeOnly: ref.Kind == typeRef})
	}
	specifier := plainSpecifier(ref.Text)
	if specifier == "" {
		return found
	}
	name, _ := splitPackage(specifier)
	if !isRelative(specifier) {
		// Jest puts a mock in place of a package without being asked.
		l.addFiles(l.Declaring(mockPrefix+strings.TrimPrefix(specifier, "node:")), source.Uses)
	}
	switch {
	case found != nil:
	case isRelative(specifier):
		l.links.Unresolved = append(l.links.Unresolved, ref.Text)
		l.missing(path.Join(l.from, specifier))
	case isBuiltIn(name) || l.packageFolders(name) != nil:
	default:
		l.outside(name, specifier, ref.Kind == typeRef)
		if ref.Kind != typeRef {
			l.loadedBy(name)
		}
	}
	return found
}

// missing links to what may stand for a file that is not there: one that
// differs in case, as macOS allows, or the submodule that would hold it.
func (l *linker) missing(place string) {
	l.add(source.File(place), source.Imports)
	for _, file := range l.In(source.Dir(place)) {
		if strings.EqualFold(file, place) || strings.EqualFold(strings.TrimSuffix(file, path.Ext(file)), strings.TrimSuffix(place, ".js")) {
			l.add(source.File(file), source.Uses)
		}
	}
}

// outside takes a specifier that names nothing in the repository by any rule that keel has read.
func (l *linker) outside(name, specifier string, typeOnly bool) {
	aliased, required := l.isAliased(specifier), l.isRequired(name)
	var guesses []string
	if aliased || !required {
		guesses = l.guess(specifier)
	}
	l.addFiles(guesses, source.Uses)
	if isPackageName(name) && (required || guesses == nil) {
		l.links.External = append(l.links.External, name)
	} else if guesses == nil {
		l.links.Unresolved = append(l.links.Unresolved, specifier)
	}
	// A name that no manifest asks for may be an alias that is worked out at run time.
	stranger := !required && guesses == nil && specifier[0] != '/' && (!isPackageName(name) || l.hasHiddenAliases() && !typeOnly)
	if aliased || stranger {
		l.add(source.Glob(path.Join(l.project(), "**")), source.Uses)
	}
}

// computed links to all that a specifier with unknown parts may load.
func (l *linker) computed(pattern string) {
	fixed := fixedPart(pattern)
	dir, start := path.Split(fixed)
	var folders []string
	switch name, subpath := splitPackage(fixed); {
	case strings.Contains(fixed, ":") && !strings.HasPrefix(fixed, "file:"):
		return
	case isRelative(fixed) && !strings.Contains(pattern[len(fixed):], ".."):
		if folders = []string{path.Join(l.from, dir)}; dir == "" {
			folders, start = []string{path.Join(l.from, fixed)}, ""
		}
	case subpath != "." && l.isRequired(name) && l.packageFolders(name) == nil:
		l.links.External = append(l.links.External, name)
		return
	case subpath != "." && !isRelative(fixed):
		folders, start = l.packageFolders(name), ""
	}
	for _, folder := range folders {
		if l.HasDir(folder) {
			l.add(source.Glob(path.Join(folder, start+"**")), source.Uses)
		} else {
			folders = nil // It may be a build's output.
		}
	}
	if folders == nil {
		l.add(source.Group(anyModuleGroup), source.Uses)
	}
}

// glob links to the matches of import.meta.glob, or to more where the pattern has groups.
func (l *linker) glob(pattern string) {
	if special := strings.IndexAny(pattern, "{([?"); special >= 0 {
		pattern = strings.TrimRight(pattern[:special], "*+@!") + "**"
	}
	switch {
	case isRelative(pattern):
		l.add(source.Glob(path.Join(l.from, pattern)), source.Imports)
	case strings.HasPrefix(pattern, "/"):
		l.add(source.Glob(path.Join(l.project(), pattern)), source.Imports)
	default:
		l.add(source.Glob(path.Join(l.project(), "**")), source.Uses)
	}
}

func (l *linker) mention(text string, facts source.Facts) {
	found := l.mentioned(text)
	if l.links.Role == source.Config {
		found = append(found, l.fromRoots(text, facts)...)
	}
	l.addFiles(found, source.Uses)
	tail, rootless := strings.CutPrefix(text, unknown+"/")
	switch {
	case found != nil || strings.Trim(tail, "./*") == "":
	case rootless && !strings.Contains(tail, unknown):
		for _, file := range l.Named(path.Base(tail)) {
			if _, inside := beneath(l.project(), file); inside && strings.HasSuffix(file, "/"+tail) {
				l.add(source.File(file), source.Uses)
			}
		}
	case facts.ReadsFiles:
		// Settings that list a folder load what they find in it.
		if dir := path.Join(l.from, fixedPart(tail)); dir != l.from && l.HasDir(dir) {
			l.add(source.Glob(path.Join(dir, "**")), source.Uses)
		}
	}
}

func fixedPart(pattern string) string {
	fixed, _, _ := strings.Cut(pattern, unknown)
	return fixed
}

// mentioned resolves a string that is not known to be a specifier, nor what it is relative to.
func (r *resolver) mentioned(text string) []string {
	text = withoutBase(text)
	if strings.Contains(text, unknown) || strings.Trim(text, "./") == "" {
		return nil
	}
	unbuilt := len(r.unbuilt)
	found := slices.Concat(r.files(path.Join(r.from, text)), r.files(path.Join(r.project(), text)))
	if strings.ContainsAny(text, "/-") {
		found = append(found, r.resolve(text)...)
	}
	if r.unbuilt = r.unbuilt[:unbuilt]; found == nil && !isRelative(text) {
		return r.inPackage(text)
	}
	return found
}

// styleSheets resolves an import in a style sheet, where a bare name is relative too, and may be a Sass partial.
func (l *linker) styleSheets(target string) []string {
	target = plainSpecifier(target)
	if target == "" {
		return nil
	}
	spellings := func(place string) []string {
		dir, name := path.Split(place)
		return []string{place, dir + "_" + name, place + "/index", place + "/_index"}
	}
	var found []string
	for _, spelling := range spellings(target) {
		for _, extension := range []string{"", ".scss", ".sass", ".less", ".styl", ".css"} {
			if file := path.Join(l.from, spelling+extension); l.Has(file) {
				found = append(found, file)
			} else if specifier := strings.TrimPrefix(spelling, "~") + extension; !isRelative(target) && specifier != "" {
				unbuilt := len(l.unbuilt)
				found = append(found, l.module(specifier)...)
				l.unbuilt = l.unbuilt[:unbuilt]
			}
		}
	}
	if found == nil && !isRelative(target) {
		return l.guess(target)
	}
	return found
}

// relativePaths resolves the strings that some function may hand to require, or run once they are built.
func (l *linker) relativePaths(facts source.Facts) {
	for _, text := range facts.Paths {
		text = strings.TrimPrefix(text, unknown+"/")
		switch {
		case strings.Contains(text, unknown) || strings.Trim(text, "./") == "":
		case facts.RunsCode:
			l.addFiles(slices.Concat(l.built(path.Join(l.from, text)), l.built(path.Join(l.project(), text))), source.Uses)
		case isRelative(text):
			l.addFiles(l.files(path.Join(l.from, text)), source.Uses)
		}
	}
}

// implied adds the dependencies that no string of the file states.
func (l *linker) implied(facts source.Facts) {
	if facts.Flags&hasJSX != 0 {
		l.jsxRuntime(facts)
	}
	project := l.project()
	if facts.Flags&runsPackageScripts != 0 || l.links.Role == source.Config && importsAutomatically(l.file, l.links.External) {
		l.add(source.Glob(path.Join(project, "**")), source.Uses)
	}
	if facts.Flags&mocksEverything != 0 {
		l.add(source.Glob(path.Join(project, "**/__mocks__/**")), source.Uses)
	}
	if facts.Flags&runsOwnPackage != 0 {
		l.addFiles(l.folder(project), source.Uses)
	}
	if facts.RunsCode {
		l.listedPrograms()
		l.programs()
	}
	switch base := path.Base(l.file); l.links.Role {
	case source.Test:
		l.add(source.File(path.Join(l.from, "__snapshots__", base+".snap")), source.Reads)
		l.add(source.Group(runnerGroup+l.from), source.Configures)
	case source.Code:
		l.add(source.Group(buildGroup+l.dir), source.Configures)
	case source.Config:
		if isRunnerSettings(base) {
			l.furtherSettings()
		}
		if isTSConfig(base) {
			l.addFiles(loadTSConfig(l.Tree, l.file).files, source.Configures)
		}
	}
}

// importsAutomatically recognises the settings under which a project's modules use each other without imports.
func importsAutomatically(file string, external []string) bool {
	return strings.HasPrefix(path.Base(file), "nuxt.") || slices.ContainsFunc(external, func(name string) bool {
		return name == "unplugin-auto-import" || name == "unplugin-vue-components" || name == "unplugin-vue-router" || name == "vite-plugin-pages"
	})
}

func (l *linker) jsxRuntime(facts source.Facts) {
	var sources []string
	for _, ref := range facts.Refs {
		if ref.Kind == jsxRef {
			sources = append(sources, ref.Text)
		}
	}
	for _, c := range slices.Concat(l.tsconfigs...) {
		sources = append(sources, c.jsxImportSource)
	}
	for _, tool := range l.tools {
		sources = append(sources, tool.jsxSources...)
	}
	for _, from := range sources {
		for _, runtime := range []string{"/jsx-runtime", "/jsx-dev-runtime"} {
			if from != "" {
				l.addFiles(l.mentioned(from+runtime), source.Uses)
			}
		}
	}
}
