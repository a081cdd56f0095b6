package javascript

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keel/engine/code/source"
)

// scope is all that the folders above a file say about it. Each list has the nearest first.
// A folder that adds nothing shares its parent's scope.
type scope struct {
	// dir is the nearest folder with a manifest or a tsconfig.json.
	dir       string
	manifests []*manifest
	tsconfigs [][]*tsconfig
	tools     []*toolSettings
	// installed lists the node_modules folders that are part of the repository.
	installed []string
	runner    runner
}

// project is the folder of the nearest package.json, or the root.
func (s *scope) project() string {
	if len(s.manifests) == 0 {
		return "."
	}
	return s.manifests[0].dir
}

func scopeOf(t source.Tree, dir string) *scope {
	return source.Memo(t, "js scope "+dir, func(t source.Tree) *scope {
		parent := &scope{}
		if dir != "." {
			parent = scopeOf(t, source.Dir(dir))
		}
		m, tsconfigs, installed := manifestIn(t, dir), tsconfigsIn(t, dir), t.HasDir(path.Join(dir, "node_modules"))
		if m == nil && tsconfigs == nil && !installed && dir != "." {
			return parent
		}
		s := *parent
		s.dir = dir
		if m != nil {
			s.manifests, s.runner = slices.Concat([]*manifest{m}, s.manifests), s.runner.with(m)
		}
		if m != nil || dir == "." {
			s.tools = slices.Concat(toolSettingsOf(t, dir), s.tools)
		}
		if tsconfigs != nil {
			s.tsconfigs = slices.Concat([][]*tsconfig{tsconfigs}, s.tsconfigs)
		}
		if installed {
			s.installed = slices.Concat([]string{path.Join(dir, "node_modules")}, s.installed)
		}
		return &s
	})
}

// toolSettings is what the settings of one runner or bundler say about specifiers and tests.
type toolSettings struct {
	// bases lists the folders that its paths may start from.
	bases       []string
	aliases     map[string]targets
	mappers     []mapper
	moduleRoots []string
	jsxSources  []string
	// tests and ignored match whole paths, written with a leading slash.
	tests, ignored []*regexp.Regexp
}

type mapper struct {
	pattern *regexp.Regexp
	targets []string
}

// toolSettingsOf gathers the settings that lie anywhere in a project, since a runner can be pointed at any of them.
func toolSettingsOf(t source.Tree, project string) []*toolSettings {
	byProject := source.Memo(t, "js settings by project", func(t source.Tree) map[string][]string {
		files := map[string][]string{}
		for _, file := range t.Declaring(resolutionSettings) {
			for dir := range source.Ancestors(file) {
				if dir == "." || t.Has(dir+"/package.json") {
					files[dir] = append(files[dir], file)
					break
				}
			}
		}
		return files
	})
	var all []*toolSettings
	for _, file := range byProject[project] {
		if strings.HasPrefix(file, project) && source.InFixtureFolder(file[len(project):]) || project == "." && source.InFixtureFolder(file) {
			continue
		}
		all = append(all, newToolSettings(slices.Compact([]string{source.Dir(file), project}), t.Facts(file).Refs))
	}
	return all
}

func newToolSettings(bases []string, refs []source.Ref) *toolSettings {
	s := &toolSettings{bases: bases, aliases: map[string]targets{}}
	for _, ref := range refs {
		if ref.Kind == moduleRootRef {
			s.moduleRoots = append(s.moduleRoots, s.places(ref.Text)...)
		}
	}
	// Any of them may be Jest's rootDir or Vite's root.
	s.bases = slices.Concat(bases, s.moduleRoots)
	for _, ref := range refs {
		switch ref.Kind {
		case aliasRef:
			name := strings.TrimRight(ref.Text, "/$")
			for _, target := range ref.Names {
				s.aliases[name] = append(s.aliases[name], target)
			}
		case mapperRef:
			// A pattern beyond Go's syntax is taken to match everything.
			pattern, err := regexp.Compile(ref.Text)
			if err != nil {
				pattern = regexp.MustCompile(`^(?:[@~$#][^/]*/)?(.*)$`)
			}
			s.mappers = append(s.mappers, mapper{pattern, ref.Names})
		case jsxRef:
			s.jsxSources = append(s.jsxSources, ref.Text)
		case testGlobRef:
			for _, place := range s.places(ref.Text) {
				s.tests = appendPattern(s.tests, globPattern(place))
			}
		case testRegexRef:
			s.tests = appendPattern(s.tests, strings.Replace(ref.Text, "./", ".?/", 1))
		case ignoreRegexRef:
			s.ignored = appendPattern(s.ignored, strings.ReplaceAll(ref.Text, "<rootDir>", ""))
		}
	}
	return s
}

func appendPattern(list []*regexp.Regexp, pattern string) []*regexp.Regexp {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return append(list, compiled)
	}
	return list
}

// places lists what a path in the settings may name.
func (s *toolSettings) places(text string) []string {
	text = withoutBase(text)
	places := make([]string, len(s.bases))
	for i, base := range s.bases {
		places[i] = path.Join(base, text)
	}
	return places
}

// withoutBase drops the start of a path that stands for some root folder.
func withoutBase(text string) string {
	if rest, ok := strings.CutPrefix(text, "<rootDir>"); ok {
		return "./" + rest
	}
	if rest, ok := strings.CutPrefix(text, unknown+"/"); ok {
		return "./" + rest
	}
	return text
}

// rewritten lists what the aliases and mappers make of a specifier.
func (s *toolSettings) rewritten(specifier string) []string {
	var results []string
	if len(s.aliases) > 0 {
		for name := specifier; name != "."; name = source.Dir(name) {
			for _, target := range s.aliases[name] {
				results = append(results, target+specifier[len(name):])
			}
		}
	}
	for _, m := range s.mappers {
		groups := m.pattern.FindStringSubmatchIndex(specifier)
		if groups == nil {
			continue
		}
		for _, target := range m.targets {
			target = strings.ReplaceAll(target, restOfSpecifier, specifier[groups[1]:])
			for i := len(groups)/2 - 1; i >= 0; i-- {
				target = strings.ReplaceAll(target, "$"+strconv.Itoa(i), specifier[max(groups[2*i], 0):max(groups[2*i+1], 0)])
			}
			results = append(results, target)
		}
	}
	return results
}

// globPattern turns a glob with braces and extended groups into a regular expression for "/" and a path.
func globPattern(glob string) string {
	var pattern strings.Builder
	var closers []string
	pattern.WriteString("^/")
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case strings.HasPrefix(glob[i+1:], "(") && strings.IndexByte("?*+@", c) >= 0:
			closers, i = append(closers, ")"+strings.Trim(string(c), "@")), i+1
			pattern.WriteByte('(')
		case c == '{' || c == '(':
			closers = append(closers, ")")
			pattern.WriteByte('(')
		case (c == '}' || c == ')') && len(closers) > 0:
			pattern.WriteString(closers[len(closers)-1])
			closers = closers[:len(closers)-1]
		case (c == ',' || c == '|') && len(closers) > 0:
			pattern.WriteByte('|')
		case strings.HasPrefix(glob[i:], "**/"):
			pattern.WriteString("(.*/)?")
			i += 2
		case strings.HasPrefix(glob[i:], "**"):
			pattern.WriteString(".*")
			i++
		case c == '*':
			pattern.WriteString("[^/]*")
		case c == '?':
			pattern.WriteString("[^/]")
		case c == '[' || c == ']':
			pattern.WriteByte(c)
		default:
			pattern.WriteString(regexp.QuoteMeta(glob[i : i+1]))
		}
	}
	return pattern.String() + "$"
}
