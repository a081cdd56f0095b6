package java

import (
	"bytes"

	"keel/engine/code/source"
)

// literal reads the string or character whose first quote is at i, and gives the place after it.
func (s *scanner) literal(i int) int {
	src, quote := s.src, s.src[i:i+1]
	if s.foreign {
		// Any quote may open a string, and what follows is still read as code.
		text, _, _ := bytes.Cut(src[i+1:min(i+maxText, len(src))], quote)
		if bytes.IndexByte(text, '\n') < 0 {
			s.text(text, i < s.pathUntil)
		}
		return i + 1
	}
	if bytes.HasPrefix(src[i:], []byte(`"""`)) {
		quote = src[i : i+3]
	}
	start := i + len(quote)
	end := start
	for ; end < len(src); end++ {
		if c := src[end]; c == '\\' {
			end++
		} else if c == quote[0] && bytes.HasPrefix(src[end:], quote) || c == '\n' && len(quote) == 1 {
			break
		}
	}
	end = min(end, len(src))
	s.text(src[start:end], i < s.pathUntil)
	return min(end+len(quote), len(src))
}

// text notes what a string may name.
func (s *scanner) text(text []byte, isPath bool) {
	hasDot := bytes.IndexByte(text, '.') >= 0
	if hasDot {
		s.dottedNames(text)
	}
	if len(text) > maxText || !hasDot && !isPath && bytes.IndexByte(text, '/') < 0 {
		return
	}
	if string(text) == ".java" || bytes.HasSuffix(text, []byte("*.java")) {
		s.facts.Flags |= namesSuffix
	}
	for _, scheme := range [...]string{"classpath:", "classpath*:", "file:"} {
		text = bytes.TrimPrefix(text, []byte(scheme))
	}
	if bytes.IndexByte(text, '%') >= 0 {
		text = bytes.ReplaceAll(text, []byte("%s"), []byte("*"))
	}
	s.facts.AddPath(text, isPath)
	s.fileName(text)
}

// fileName notes a resource that may itself name classes.
func (s *scanner) fileName(text []byte) {
	base := text[bytes.LastIndexAny(text, "/:")+1:]
	if dot := bytes.LastIndexByte(base, '.'); dot > 0 && isWiringFormat(string(base[dot:])) {
		s.add(refFile, base)
	}
}

// dottedNames finds classes and packages anywhere in a text: "a.B", "T(a.B).c", "a.b.*", "a.b.%s".
func (s *scanner) dottedNames(text []byte) {
	for i := 0; ; {
		dot := bytes.IndexByte(text[i:], '.')
		if dot < 0 {
			return
		}
		start, end, typeEnd := i+dot, i+dot, 0
		for start > i && isWord(text[start-1]) {
			start--
		}
		for end < len(text) && text[end] == '.' && (end == start || text[end-1] != '.') {
			next := wordEnd(text, end+1)
			if typeEnd == 0 && next > end+1 && isCapital(text[end+1]) {
				typeEnd = next
			}
			end = next
		}
		name := text[start:end]
		switch i = max(end, start+1); {
		case name[0] < 'a' || name[0] > 'z' || len(name) > maxText:
		case typeEnd > 0:
			name, _, _ = bytes.Cut(text[start:typeEnd], []byte("$"))
			s.add(refQuoted, name)
			if end < len(text) && (text[end] == '%' || text[end] == '*') {
				s.add(refPrefix, name[:max(bytes.LastIndexByte(name, '.'), 0)])
			}
		case name[len(name)-1] == '.' || bytes.Contains(name, []byte(".$")):
			if end == len(text) || text[end] > ' ' { // Not the end of a sentence.
				s.add(refPrefix, name[:bytes.LastIndexByte(name, '.')])
			}
		case len(name) == len(text):
			s.add(refQuoted, name)
		}
	}
}

// scanWiring finds the classes and the other resources that a resource names.
func scanWiring(src []byte) source.Facts {
	s := scanner{src: src}
	for token := range bytes.FieldsFuncSeq(src, isSeparator) {
		if bytes.IndexByte(token, '.') > 0 {
			s.dottedNames(token)
			s.fileName(token)
		}
	}
	if bytes.Contains(src, []byte("-scan")) || bytes.Contains(src, []byte("base-package")) || bytes.Contains(src, []byte("<persistence")) {
		s.facts.Flags |= startsBeans
	}
	if bytes.Contains(src, []byte("<suite")) {
		s.facts.Flags |= listsTests
	}
	if len(s.facts.Refs) > 0 || s.facts.Flags != 0 {
		s.facts.Declares = []string{declWiring}
	}
	return s.facts
}

func isSeparator(r rune) bool {
	switch r {
	case ' ', '\t', '\r', '\n', '"', '\'', '<', '>', '=', ',', '\\':
		return true
	}
	return false
}
