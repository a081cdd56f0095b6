package javascript

import (
	"bytes"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// The kinds of [source.Ref].
const (
	// importRef and typeRef are specifiers. Names lists the symbols.
	importRef = iota
	typeRef
	// computedRef is a specifier with unknown parts, and globRef a pattern of files.
	computedRef
	globRef
	// mockRef is a specifier that a file in __mocks__ may stand in for.
	mockRef
	// mentionRef may be a specifier or a path, or neither.
	mentionRef
	styleRef
	// jsxRef is where the JSX runtime comes from.
	jsxRef

	// The rest come from settings. An aliasRef or a mapperRef, which is a regular expression, has its targets in Names.
	aliasRef
	mapperRef
	moduleRootRef
	testGlobRef
	testRegexRef
	ignoreRegexRef
)

// The bits of [source.Facts.Flags].
const (
	declaresTests = 1 << iota
	hasInlineTests
	hasJSX
	runsPackageScripts
	mocksEverything
	// runsOwnPackage says that a command may be "node .".
	runsOwnPackage
)

// scanner gathers the facts of one file.
type scanner struct {
	evaluator
	facts source.Facts
	seen  map[refKey]int
	// typed says that the file is TypeScript, in which JSDoc imports nothing.
	typed bool
	// settings says that the file configures a tool, so that its strings name no data.
	settings, manifest bool
	usesPathModule     bool
	ambient            bool
	// setsUpOthers says that the file has a hook or sets a global outside any test.
	setsUpOthers bool
	// loader is the name that the file has given to require.
	loader string
	// bareUntil is the end of the call whose arguments are paths.
	bareUntil int
	buffer    *[]token
}

type refKey struct {
	kind uint8
	text string
}

func (s *scanner) add(kind uint8, text string, names ...string) {
	const longest = 1024
	if text == "" || len(text) > longest {
		return
	}
	if i, ok := s.seen[refKey{kind, text}]; ok {
		if ref := &s.facts.Refs[i]; len(names) != 1 || len(ref.Names) == 0 || ref.Names[len(ref.Names)-1] != names[0] {
			ref.Names = append(ref.Names, names...)
		}
		return
	}
	if s.seen == nil {
		s.seen = map[refKey]int{}
	}
	s.seen[refKey{kind, text}] = len(s.facts.Refs)
	s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: kind, Text: text, Names: names})
	if kind == importRef {
		s.notePowers(text)
	}
}

// notePowers learns from an import what the file can do.
func (s *scanner) notePowers(specifier string) {
	switch strings.TrimPrefix(specifier, "node:") {
	case "path", "path/posix", "pathe", "upath":
		s.usesPathModule = true
	case "fs", "fs/promises", "fs-extra", "graceful-fs", "glob", "fast-glob", "globby", "tinyglobby", "fdir":
		s.facts.ReadsFiles = true
	case "child_process", "worker_threads", "cluster", "vm", "execa", "zx", "cross-spawn", "tinyexec", "nano-spawn", "shelljs", "node-pty":
		s.facts.RunsCode = true
	}
}

// script scans code. If the lexer loses its way, each line that may import is scanned again alone.
func (s *scanner) script(src []byte, jsx bool) {
	if !s.lex(src, jsx) {
		s.importLines(src)
	}
}

func (s *scanner) lex(src []byte, jsx bool) (trusted bool) {
	l := lexer{src: src, tokens: *s.buffer, jsx: jsx, comment: s.comment, flush: func(list []token) {
		const lookUps = 24
		s.evaluator, s.bareUntil = evaluator{&tokens{src, list}, lookUps}, 0
		if s.pair(); s.settings {
			s.settingsIn()
		}
		if !s.manifest {
			s.statements()
			s.topLevel()
		}
	}}
	l.run()
	*s.buffer = l.tokens
	return !l.confused
}

func (s *scanner) importLines(src []byte) {
	for line := range bytes.Lines(src) {
		if slices.ContainsFunc([]string{"import", "require", "from"}, func(word string) bool { return bytes.Contains(line, []byte(word)) }) {
			s.lex(line, false)
		}
	}
}

func (s *scanner) statements() {
	const longestPath = 400
	for i := 0; i < len(s.list); i++ {
		switch s.list[i].kind {
		case word:
			if next := s.kind(i + 1); next == '(' || next == '<' {
				s.call(i)
			}
			i = s.keyword(i)
		case templateText:
			s.inlineProgram(s.bytes(i))
		case quoted:
			if s.inlineProgram(s.bytes(i)); s.list[i].end-s.list[i].start < longestPath {
				s.literal(s.bytes(i), i < s.bareUntil)
			}
		case templateOpen:
			if s.mate(i) < len(s.list) && s.list[s.mate(i)].end-s.list[i].start < longestPath {
				s.literal([]byte(s.template(i, deepest)), i < s.bareUntil)
			}
		case element:
			s.facts.Flags |= hasJSX
		}
	}
}

// literal takes a string that is no specifier.
func (s *scanner) literal(text []byte, bare bool) {
	if s.settings {
		return
	}
	if s.facts.RunsCode {
		command, _, spaced := bytes.Cut(text, []byte(" "))
		switch string(command) {
		case "npm", "npx", "pnpm", "yarn", "bun", "bunx", "make":
			s.facts.Flags |= runsPackageScripts
		}
		for word := range bytes.FieldsSeq(text) {
			if string(word) == "." || string(word) == "./" {
				s.facts.Flags |= runsOwnPackage
			}
		}
		bare = bare || spaced
	}
	s.facts.AddPath(bytes.TrimPrefix(text, []byte("<rootDir>/")), bare)
}

// keyword scans the declaration that a word may start, and returns the last token that it has used up.
func (s *scanner) keyword(i int) int {
	switch string(s.raw(i)) {
	case "import":
		if !s.isProperty(i) {
			return s.importDeclaration(i)
		}
	case "export":
		if !s.isProperty(i) {
			return s.exportDeclaration(i)
		}
	case "from":
		// This catches what is left of a declaration in a line that is scanned alone, or in unknown syntax.
		if s.kind(i+1) == quoted {
			s.add(importRef, s.text(i+1), "*")
			return i + 1
		}
	case "require", "createRequire":
		s.loaderAsValue(i)
	case "__dirname":
		if s.kind(i+1) == '+' {
			s.besideFile(s.fold(s.expression(i)))
		}
	case "exports":
		s.commonExports(i)
	case "declare":
		if s.is(i+1, "global") || s.is(i+1, "module") {
			s.ambient = true
		}
		if s.is(i+1, "module") && s.kind(i+2) == quoted && isRelative(s.text(i+2)) {
			s.add(typeRef, s.text(i+2), "*")
		}
	case "test", "it", "describe", "suite":
		if (!s.isProperty(i) || s.is(i-2, "Deno") || s.is(i-2, "tap") || s.is(i-2, "t")) && s.startsTest(i+1) {
			s.facts.Flags |= declaresTests
		}
	case "vitest":
		if s.is(i-2, "meta") {
			s.facts.Flags |= hasInlineTests
		}
	case "Deno", "Bun":
		s.runtimeCall(string(s.raw(i + 2)))
	}
	return i
}

// startsTest recognises `("name", ...` and `.each(...`, but not a call with one object.
func (s *scanner) startsTest(i int) bool {
	if s.kind(i) == '.' {
		switch string(s.raw(i + 1)) {
		case "each", "for", "only", "skip", "concurrent", "serial", "skipIf", "runIf":
			return true
		}
	}
	return s.kind(i) == '(' && s.item(i, 1) != span{}
}

func (s *scanner) runtimeCall(name string) {
	switch {
	case strings.HasPrefix(name, "read") || name == "file" || name == "open" || name == "Glob":
		s.facts.ReadsFiles = true
	case strings.HasPrefix(name, "spawn") || name == "Command" || name == "$":
		s.facts.RunsCode = true
	}
}

// comment finds what the compiler and the test runners read in comments.
func (s *scanner) comment(text []byte) {
	if rest, ok := bytes.CutPrefix(text, []byte("///")); ok && bytes.Contains(rest, []byte("<reference")) {
		if path := attribute(rest, "path"); path != "" {
			s.add(typeRef, "./"+path, "*")
		}
		s.add(typeRef, attribute(rest, "types"), "*")
	}
	if bytes.IndexByte(text, '@') < 0 {
		return
	}
	s.add(jsxRef, pragma(text, "@jsxImportSource"))
	s.add(mentionRef, pragma(text, "-environment"))
	if s.typed || !bytes.HasPrefix(text, []byte("/**")) {
		return
	}
	for {
		before, after, found := bytes.Cut(text, []byte("import"))
		if text = after; !found {
			return
		}
		nearby := after[:min(len(after), 4096)]
		quote := bytes.IndexAny(nearby, `"'`)
		if quote < 0 {
			text = after[len(nearby):]
			continue
		}
		between := bytes.Trim(nearby[:quote], " \t\r\n*")
		if string(between) == "(" || bytes.HasSuffix(before, []byte("@")) && bytes.HasSuffix(between, []byte("from")) {
			specifier, _, _ := bytes.Cut(nearby[quote+1:], nearby[quote:quote+1])
			s.add(typeRef, string(specifier), "*")
		}
	}
}

// pragma is the word that follows a marker.
func pragma(text []byte, marker string) string {
	_, rest, _ := bytes.Cut(text, []byte(marker+" "))
	for value := range bytes.FieldsSeq(rest) {
		return strings.TrimSuffix(string(value), "*/")
	}
	return ""
}
