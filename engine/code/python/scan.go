package python

import (
	"bytes"

	"keel/engine/code/source"
)

// scanner reads a module in one pass. It builds no tokens: it stops only at
// comments, strings and the few words that matter.
type scanner struct {
	src   []byte
	facts source.Facts
	// words holds the one-word strings, which count only if the file turns out to name modules.
	words [][]byte
	seen  source.RefSet
	// pathUntil is where the arguments of the latest call that takes a path end.
	pathUntil int
	// nesting counts the open f-strings.
	nesting int
}

// wordBytes has a 1 for each byte of an identifier or a number.
const wordBytes = "" +
	"0000000000000000000000000000000000000000000000001111111111000000" +
	"0111111111111111111111111110000101111111111111111111111111100000" +
	"1111111111111111111111111111111111111111111111111111111111111111" +
	"1111111111111111111111111111111111111111111111111111111111111111"

func isWord(c byte) bool { return wordBytes[c] == '1' }

func wordEnd(src []byte, i int) int {
	for i < len(src) && isWord(src[i]) {
		i++
	}
	return i
}

func scanModule(src []byte) source.Facts {
	s := scanner{src: src}
	for i := 0; i < len(src); {
		switch c := src[i]; {
		case isWord(c):
			start := i
			if i = wordEnd(src, i+1); i-start >= shortestKeyword {
				i = s.word(start, i)
			}
		case c == '"' || c == '\'':
			i = s.literal(i)
		case c == '#':
			i = lineEnd(src, i)
		default:
			i++
		}
	}
	return s.finish()
}

func scanDocument(src []byte) source.Facts {
	s := scanner{src: src}
	if bytes.Contains(src, []byte(">>> ")) {
		s.facts.Flags = hasDoctest
		s.quotedImports(src)
	}
	return s.facts
}

// lineEnd finds the end of a line, which for Python a lone carriage return marks too.
func lineEnd(src []byte, i int) int {
	for i < len(src) && src[i] != '\n' && src[i] != '\r' {
		i++
	}
	return i
}

func (s *scanner) add(kind uint8, text []byte) { s.seen.Add(&s.facts, kind, text) }

func (s *scanner) has(flags uint32) bool { return s.facts.Flags&flags == flags }

func (s *scanner) finish() source.Facts {
	f := &s.facts
	if f.Flags&(namesModules|namesApps|spawns) != 0 {
		for _, word := range s.words {
			s.add(refName, word)
		}
	}
	if s.has(loadsByPath) && f.Flags&(namesScript|namesSuffix|listsFolders) != namesScript || s.has(loadsSettings) && f.ReadsFiles {
		s.add(refPrefix, nil)
	}
	f.RunsCode = f.RunsCode || f.Flags&(spawns|loadsByPath) != 0
	for _, d := range [...]struct {
		flag uint32
		name string
	}{{isProgram, declProgram}, {sessionWide, declSessionWide}, {namesApps, declApps}, {runsDoctests, declDoctests}} {
		if s.has(d.flag) {
			f.Declares = append(f.Declares, d.name)
		}
	}
	return *f
}
