// Package javascript scans and links JavaScript and TypeScript, with their components,
// style sheets, manifests and tool settings.
//
// Node, the TypeScript compiler, bundlers and test runners each resolve a specifier in their own
// way, and keel does not know which will run. A file is therefore linked to what any of them would load.
package javascript

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"sync"

	"keel/engine/code/source"
)

// Language implements [source.Language] and [source.Narrower].
type Language struct {
	// buffers holds lists of tokens, which would otherwise be most of what scanning allocates.
	buffers *sync.Pool
}

// New returns the language.
func New() Language {
	return Language{&sync.Pool{New: func() any { return new([]token) }}}
}

// Name implements [source.Language].
func (Language) Name() string { return "javascript" }

type format uint8

const (
	foreign format = iota
	script
	// typeScript has no JSX, since "<T>x" is a cast there.
	typeScript
	component
	// page and prose are data that may refer to code.
	page
	prose
	styleSheet
	// program has no extension, and is a script only if its first line says so.
	program
	jsonSettings
	textSettings
)

func formatOf(file string) format {
	base := path.Base(file)
	switch path.Ext(base) {
	case ".js", ".jsx", ".mjs", ".cjs", ".tsx":
		return script
	case ".ts", ".mts", ".cts":
		return typeScript
	case ".vue", ".svelte", ".astro":
		return component
	case ".html":
		return page
	case ".mdx":
		return prose
	case ".css", ".scss", ".sass", ".less", ".styl", ".pcss":
		return styleSheet
	case ".yml", ".yaml", ".toml":
		if isSettings(base) {
			return textSettings
		}
	default:
		if isSettings(base) {
			return jsonSettings
		}
		if !strings.Contains(base, ".") && path.Base(source.Dir(file)) == "bin" {
			return program
		}
	}
	return foreign
}

// isRunnerSettings recognises the files that affect every test beneath their folder.
func isRunnerSettings(base string) bool {
	tool, rest, _ := strings.Cut(strings.TrimPrefix(base, "."), ".")
	switch tool {
	case "vitest", "vite", "jest", "ava", "playwright", "karma", "cypress", "nuxt", "next", "astro", "craco", "web-test-runner":
		return !isTestName(base) && (strings.Contains("."+rest, ".conf") || strings.HasPrefix(rest, "workspace.") ||
			strings.HasPrefix(rest, "projects.") || strings.HasPrefix(rest, "preset."))
	case "mocharc", "taprc", "bunfig":
		return true
	}
	return base == "jest-preset.js" || base == "jest-preset.json" || base == "jest-e2e.json"
}

// isBuildSettings recognises the files that affect how every module beneath their folder loads.
func isBuildSettings(base string) bool {
	tool, rest, _ := strings.Cut(base, ".")
	switch tool {
	case "package", "deno":
		return rest == "json" || rest == "jsonc"
	case "babel", "svelte", "postcss":
		return strings.HasPrefix(rest, "config.")
	case "":
		return strings.HasPrefix(rest, "babelrc") || rest == "swcrc"
	}
	return isTSConfig(base)
}

func isTSConfig(base string) bool {
	return (strings.HasPrefix(base, "tsconfig") || strings.HasPrefix(base, "jsconfig")) && strings.HasSuffix(base, ".json")
}

func isSettings(base string) bool { return isBuildSettings(base) || isRunnerSettings(base) }

// Claims leaves out installed packages.
func (Language) Claims(file string) bool {
	return formatOf(file) != foreign && (!strings.Contains(file, "node_modules/") || !source.InFolder(file, "node_modules"))
}

// The names that files declare.
const (
	packagePrefix = "npm:"
	toolPrefix    = "js-tool:"
	mockPrefix    = "js-mock:"
	// resolutionSettings is declared by the settings that change what specifiers mean, or what a test is.
	resolutionSettings = "js-settings"
	ambientTypes       = "js-ambient"
	sharedSetup        = "js-setup"
)

// Scan implements [source.Language].
func (l Language) Scan(file string, src []byte) source.Facts {
	base := path.Base(file)
	s := scanner{settings: isSettings(base), manifest: base == "package.json" || strings.HasPrefix(base, "deno.")}
	s.buffer = l.buffers.Get().(*[]token)
	defer l.buffers.Put(s.buffer)
	switch formatOf(file) {
	case script:
		s.typed = strings.HasSuffix(file, ".tsx")
		s.script(src, true)
	case typeScript:
		s.typed = true
		s.script(src, false)
	case component, page:
		s.markup(src)
	case prose:
		s.importLines(src)
	case styleSheet:
		s.style(src)
	case program:
		if first, _, _ := bytes.Cut(src, []byte("\n")); bytes.HasPrefix(first, []byte("#!")) && bytes.Contains(first, []byte("node")) {
			s.script(src, true)
		} else {
			s.facts.Flags |= runsPackageScripts
		}
	case jsonSettings:
		if !isTSConfig(base) {
			s.lex(src, false)
		}
	case textSettings:
		s.settingsWords(src)
	}
	s.declare(file, src)
	return s.facts
}

func (s *scanner) declare(file string, src []byte) {
	declare := func(name string) { s.facts.Declares = append(s.facts.Declares, name) }
	if path.Base(file) == "package.json" {
		if name := parseManifest(src).Name; name != "" {
			declare(packagePrefix + name)
		}
	}
	if s.settings && slices.ContainsFunc(s.facts.Refs, func(ref source.Ref) bool { return ref.Kind >= jsxRef }) {
		declare(resolutionSettings)
	}
	if _, mocked, ok := strings.Cut(file, "__mocks__/"); ok {
		declare(mockPrefix + strings.TrimSuffix(strings.TrimSuffix(mocked, path.Ext(mocked)), "/index"))
	}
	if tool := toolOf(path.Base(file)); tool != "" {
		declare(toolPrefix + tool)
	}
	if s.setsUpOthers && (source.InTestFolder(file) || isTestName(path.Base(file))) {
		declare(sharedSetup)
	}
	if s.ambient || strings.HasSuffix(file, ".d.ts") && len(s.facts.Exports) == 0 {
		declare(ambientTypes)
	}
}
