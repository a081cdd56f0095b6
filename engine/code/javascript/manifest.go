package javascript

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// manifest is a package.json.
type manifest struct {
	Name string `json:"name"`

	Main    targets  `json:"main"`
	Module  targets  `json:"module"`
	Types   targets  `json:"types"`
	Typings targets  `json:"typings"`
	Source  targets  `json:"source"`
	Svelte  targets  `json:"svelte"`
	Style   targets  `json:"style"`
	Browser targets  `json:"browser"`
	Bin     targets  `json:"bin"`
	Exports subpaths `json:"exports"`
	Imports subpaths `json:"imports"`
	// TypesVersions maps a range of compilers to paths like those of a tsconfig.json.
	TypesVersions map[string]map[string]targets `json:"typesVersions"`

	Scripts              map[string]string `json:"scripts"`
	Dependencies         map[string]string `json:"dependencies"`
	DevDependencies      map[string]string `json:"devDependencies"`
	PeerDependencies     map[string]string `json:"peerDependencies"`
	OptionalDependencies map[string]string `json:"optionalDependencies"`

	dir string
}

// targets is every string within a JSON value, under whatever conditions.
type targets []string

func (t *targets) UnmarshalJSON(data []byte) error {
	var (
		one        string
		list       []targets
		conditions map[string]targets
	)
	var err error
	switch data[0] {
	case '"':
		err = json.Unmarshal(data, &one)
		*t = targets{one}
	case '[':
		err = json.Unmarshal(data, &list)
		*t = slices.Concat(list...)
	case '{':
		err = json.Unmarshal(data, &conditions)
		*t = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(conditions))...))))
	}
	return err
}

// subpaths is "exports" or "imports", with the short forms of "exports" put under ".".
type subpaths map[string]targets

func (s *subpaths) UnmarshalJSON(data []byte) error {
	var keyed map[string]targets
	if json.Unmarshal(data, &keyed) == nil {
		for key := range keyed {
			if strings.HasPrefix(key, ".") || strings.HasPrefix(key, "#") {
				*s = keyed
				return nil
			}
		}
	}
	var whole targets
	err := json.Unmarshal(data, &whole)
	*s = subpaths{".": whole}
	return err
}

// substitute gives the targets of the keys that fit a specifier. A key may hold one "*", or end in a slash.
// Only the most specific key counts, as in Node and in the compiler.
func substitute(patterns map[string]targets, specifier string) []string {
	if exact, ok := patterns[specifier]; ok {
		return exact
	}
	best, middle, longest := "", "", -1
	for key := range patterns {
		prefix, suffix, starred := strings.Cut(key, "*")
		rest, fits := strings.CutPrefix(specifier, prefix)
		if !fits || !strings.HasSuffix(rest, suffix) || !starred && !strings.HasSuffix(key, "/") {
			continue
		}
		if len(prefix) > longest || len(prefix) == longest && len(key) > len(best) {
			best, middle, longest = key, strings.TrimSuffix(rest, suffix), len(prefix)
		}
	}
	if longest < 0 {
		return nil
	}
	var found []string
	for _, target := range patterns[best] {
		if strings.HasSuffix(best, "/") {
			target += "*"
		}
		found = append(found, strings.ReplaceAll(target, "*", middle))
	}
	return found
}

// parseManifest keeps what it can of a manifest with a field of the wrong type.
func parseManifest(src []byte) *manifest {
	m := &manifest{}
	_ = json.Unmarshal(src, m)
	return m
}

// manifestIn is nil for a folder without a package.json.
func manifestIn(t source.Tree, dir string) *manifest {
	file := path.Join(dir, "package.json")
	if !t.Has(file) {
		return nil
	}
	return source.Memo(t, "js manifest "+dir, func(t source.Tree) *manifest {
		m := parseManifest(t.Read(file))
		m.dir = dir
		return m
	})
}

// requirement is the version or the place that a manifest asks for.
func (m *manifest) requirement(name string) (string, bool) {
	for _, list := range [...]map[string]string{m.Dependencies, m.DevDependencies, m.PeerDependencies, m.OptionalDependencies} {
		if version, ok := list[name]; ok {
			return version, true
		}
	}
	return "", false
}

func (m *manifest) entries() []string {
	return slices.Concat(m.Main, m.Module, m.Types, m.Typings, m.Source, m.Svelte, m.Style, m.Browser)
}

// testWords lists the words of the test script, or failing that of any named like one, and of the scripts that those call.
func (m *manifest) testWords() []string {
	var words, open []string
	names := slices.Sorted(maps.Keys(m.Scripts))
	for _, name := range names {
		if _, plain := m.Scripts["test"]; name == "test" || name == "pretest" || name == "test:unit" || !plain && strings.Contains(name, "test") {
			open = append(open, name)
		}
	}
	for i := 0; i < len(open); i++ {
		for _, word := range strings.FieldsFunc(m.Scripts[open[i]], func(r rune) bool { return strings.ContainsRune(" \t\"'=;&|", r) }) {
			// The runners of scripts take "npm:build" and "test:*" too.
			for _, name := range names {
				called := strings.TrimPrefix(word, "npm:")
				if (name == called || name == "pre"+called || strings.Contains(called, ":*") && source.Match(called, name)) && !slices.Contains(open, name) {
					open = append(open, name)
				}
			}
			words = append(words, word)
		}
	}
	return words
}
