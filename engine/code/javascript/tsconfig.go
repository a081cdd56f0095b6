package javascript

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"keel/engine/code/source"
)

// tsconfig is a tsconfig.json with what it extends. Its paths start at the repository's root.
type tsconfig struct {
	// files lists it and what it extends.
	files      []string
	references []string
	baseURL    string
	paths      map[string]targets
	// starred is the part of paths that a specifier must be tried against, key by key.
	starred map[string]targets
	// pathsDir is the folder of the file that set paths, which they start from if there is no baseURL.
	pathsDir        string
	rootDirs        []string
	rootDir, outDir string
	jsxImportSource string
	dir             string
}

type tsconfigFile struct {
	Extends    targets `json:"extends"`
	References []struct {
		Path string `json:"path"`
	} `json:"references"`
	Options struct {
		BaseURL         *string            `json:"baseUrl"`
		Paths           map[string]targets `json:"paths"`
		RootDirs        []string           `json:"rootDirs"`
		RootDir         *string            `json:"rootDir"`
		OutDir          *string            `json:"outDir"`
		JSXImportSource string             `json:"jsxImportSource"`
	} `json:"compilerOptions"`
}

func readTSConfigFile(t source.Tree, file string) tsconfigFile {
	return source.Memo(t, "js tsconfig file "+file, func(t source.Tree) (parsed tsconfigFile) {
		// A last line that is a comment needs its line break.
		if plain, err := hujson.Standardize(append(bytes.Clone(t.Read(file)), '\n')); err == nil {
			_ = json.Unmarshal(plain, &parsed)
		}
		return parsed
	})
}

func loadTSConfig(t source.Tree, file string) *tsconfig {
	return source.Memo(t, "js tsconfig "+file, func(t source.Tree) *tsconfig {
		c := &tsconfig{dir: source.Dir(file)}
		c.apply(t, file)
		c.starred = maps.Clone(c.paths)
		maps.DeleteFunc(c.starred, func(key string, _ targets) bool { return !strings.Contains(key, "*") })
		for _, reference := range readTSConfigFile(t, file).References {
			target := path.Join(c.dir, reference.Path)
			if !strings.HasSuffix(target, ".json") {
				target = path.Join(target, "tsconfig.json")
			}
			c.references = append(c.references, target)
		}
		return c
	})
}

func (c *tsconfig) place(dir, relative string) string {
	if rest, ok := strings.CutPrefix(relative, "${configDir}"); ok {
		return path.Join(c.dir, rest)
	}
	return path.Join(dir, strings.ReplaceAll(relative, `\`, "/"))
}

func (c *tsconfig) apply(t source.Tree, file string) {
	if slices.Contains(c.files, file) {
		return
	}
	c.files = append(c.files, file)
	parsed, dir := readTSConfigFile(t, file), source.Dir(file)
	for _, parent := range parsed.Extends {
		if found, ok := findExtended(t, dir, parent); ok {
			c.apply(t, found)
		}
	}
	options := parsed.Options
	for setting, value := range map[*string]*string{&c.baseURL: options.BaseURL, &c.rootDir: options.RootDir, &c.outDir: options.OutDir} {
		if value != nil {
			*setting = c.place(dir, *value)
		}
	}
	if options.Paths != nil {
		c.paths, c.pathsDir = options.Paths, dir
	}
	if options.RootDirs != nil {
		c.rootDirs = nil
	}
	for _, root := range options.RootDirs {
		c.rootDirs = append(c.rootDirs, c.place(dir, root))
	}
	c.jsxImportSource = cmp.Or(options.JSXImportSource, c.jsxImportSource)
}

func findExtended(t source.Tree, dir, specifier string) (string, bool) {
	var places []string
	if isRelative(specifier) {
		places = []string{path.Join(dir, specifier)}
	} else {
		name, subpath := splitPackage(specifier)
		for _, file := range t.Declaring(packagePrefix + name) {
			home := source.Dir(file)
			for _, target := range append(slices.Clone(substitute(manifestIn(t, home).Exports, subpath)), subpath) {
				places = append(places, path.Join(home, target))
			}
		}
	}
	for _, place := range places {
		for _, file := range []string{place, place + ".json", path.Join(place, "tsconfig.json")} {
			if t.Has(file) {
				return file, true
			}
		}
	}
	return "", false
}

// tsconfigsIn lists the projects that a folder's files may belong to: its own, and those that it refers to within it.
func tsconfigsIn(t source.Tree, dir string) []*tsconfig {
	var files []string
	for _, stem := range []string{"tsconfig", "jsconfig"} {
		files = append(files, slices.DeleteFunc(slices.Clone(t.Extending(path.Join(dir, stem))), func(f string) bool { return !isTSConfig(path.Base(f)) })...)
	}
	var configs []*tsconfig
	for i := 0; i < len(files); i++ {
		c := loadTSConfig(t, files[i])
		configs = append(configs, c)
		for _, reference := range c.references {
			// A project in a folder of its own is found from its own files.
			if path.Base(reference) != "tsconfig.json" && !slices.Contains(files, reference) {
				files = append(files, reference)
			}
		}
	}
	return configs
}

// mapped lists the places that "paths" gives for a specifier.
func (c *tsconfig) mapped(specifier string) []string {
	var places []string
	found, exact := c.paths[specifier]
	if !exact {
		found = substitute(c.starred, specifier)
	}
	for _, target := range found {
		places = append(places, c.place(cmp.Or(c.baseURL, c.pathsDir), target))
	}
	return places
}
