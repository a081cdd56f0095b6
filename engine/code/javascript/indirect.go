package javascript

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// loaderAsValue follows require where it is given another name, or handed to a list of specifiers.
func (s *scanner) loaderAsValue(i int) {
	called := s.kind(i+1) == '(' || s.kind(i+1) == '.'
	if s.is(i, "createRequire") && s.kind(i+1) == '(' {
		if called = s.kind(s.after(i+1)) == '('; s.isProperty(i) {
			i -= 2
		}
	}
	switch {
	case called:
	case s.kind(i-1) == '=' && s.kind(i-2) == word:
		s.loader = string(s.raw(i - 2))
	case s.kind(i-1) == '(' && s.kind(i+1) == ')' && (s.is(i-2, "map") || s.is(i-2, "flatMap") || s.is(i-2, "forEach")):
		s.add(computedRef, unknown)
	}
}

// besideFile takes a path that starts with __dirname. A pattern of scripts is for a library to load, as TypeORM does its entities.
func (s *scanner) besideFile(text string) {
	s.literal([]byte(text), true)
	if strings.Contains(text, "/**/") && (strings.Contains(text, "js") || strings.Contains(text, "ts")) {
		s.add(computedRef, text)
	}
}

// inlineProgram finds the specifiers in a string that may be run, as by node -e.
func (s *scanner) inlineProgram(text []byte) {
	if !s.facts.RunsCode || !bytes.Contains(text, []byte("require(")) && !bytes.Contains(text, []byte("import")) {
		return
	}
	for piece := range bytes.FieldsFuncSeq(text, isQuote) {
		if !bytes.ContainsAny(piece, " \n();") {
			s.add(mentionRef, string(piece))
		}
	}
}

func isQuote(r rune) bool { return r == '"' || r == '\'' || r == '\\' }

// topLevel notes what Mocha, which loads all files into one process, applies to every test.
func (s *scanner) topLevel() {
	for i := 0; i < len(s.list) && !s.setsUpOthers; i = s.after(i) {
		if s.kind(i) != word {
			continue
		}
		switch string(s.raw(i)) {
		case "before", "beforeEach", "after", "afterEach":
			s.setsUpOthers = s.kind(i+1) == '(' && !s.isProperty(i)
		case "global", "globalThis":
			s.setsUpOthers = s.kind(i+1) == '.' && s.kind(i+3) == '='
		}
	}
}

// listedPrograms links a file that starts programs to the scripts that its JSON files name.
func (l *linker) listedPrograms() {
	for _, edge := range slices.Clone(l.links.Edges) {
		list := edge.To.Text
		if edge.To.Form != source.OneFile || path.Ext(list) != ".json" || isSettings(path.Base(list)) {
			continue
		}
		for word := range bytes.FieldsFuncSeq(l.Read(list), func(r rune) bool { return isQuote(r) || r == ' ' }) {
			if name := string(word); formatOf(name) == script || formatOf(name) == typeScript {
				l.add(source.File(path.Join(source.Dir(list), name)), source.Uses)
				l.add(source.File(path.Join(l.project(), name)), source.Uses)
			}
		}
	}
}
