package python

import (
	"bytes"
)

const (
	// maxNesting is Python's own limit on f-strings within f-strings.
	maxNesting = 150
	// maxName is longer than any module's name or command line worth reading.
	maxName = 300
)

// literal reads the string whose first quote is at i, and gives the place after it.
func (s *scanner) literal(i int) int {
	src := s.src
	quote := src[i : i+1]
	if i+2 < len(src) && src[i+1] == src[i] && src[i+2] == src[i] {
		quote = src[i : i+3]
	}
	start, prefix := i+len(quote), stringPrefix(src, i)
	var end int
	if bytes.ContainsAny(prefix, "fFtT") && s.nesting < maxNesting {
		end = s.formattedEnd(start, quote)
	} else {
		end = plainEnd(src, start, quote)
	}
	if s.nesting < 2 { // Deeper text would be read once for each level.
		s.text(src[start:end], i < s.pathUntil || followsSlash(src, i-len(prefix)))
	}
	if bytes.HasPrefix(src[end:], quote) {
		end += len(quote)
	}
	return end
}

// stringPrefix gives the letters such as rb or f before the quote at i.
func stringPrefix(src []byte, i int) []byte {
	start := i
	for start > 0 && i-start < 3 && isWord(src[start-1]) {
		start--
	}
	if prefix := src[start:i]; start < i && len(prefix) < 3 && len(bytes.Trim(prefix, "rRbBuUfFtT")) == 0 {
		return prefix
	}
	return nil
}

func followsSlash(src []byte, i int) bool {
	for i > 0 && src[i-1] == ' ' {
		i--
	}
	return i > 0 && src[i-1] == '/'
}

// plainEnd finds the closing quote, or the end of the line where a short string lacks one.
func plainEnd(src []byte, i int, quote []byte) int {
	if len(quote) == 1 {
		for q := quote[0]; i < len(src) && src[i] != q && src[i] != '\n'; i++ {
			if src[i] == '\\' {
				i = escapeEnd(src, i)
			}
		}
		return min(i, len(src))
	}
	for start := i; ; i++ {
		found := bytes.Index(src[i:], quote)
		if found < 0 {
			return len(src)
		}
		i += found
		if slashes := i - start - len(bytes.TrimRight(src[start:i], `\`)); slashes%2 == 0 {
			return i
		}
	}
}

// escapeEnd gives the last byte that the backslash at i covers.
func escapeEnd(src []byte, i int) int {
	if i+2 < len(src) && src[i+1] == '\r' && src[i+2] == '\n' {
		return i + 2
	}
	return i + 1
}

// formattedEnd is plainEnd for an f-string, whose fields are code and may reuse its quote.
func (s *scanner) formattedEnd(i int, quote []byte) int {
	s.nesting++
	defer func() { s.nesting-- }()
	src := s.src
	specs := 0 // Open format specifications, in which "{{" is no escape.
	for ; i < len(src); i++ {
		switch c := src[i]; {
		case c == quote[0] && bytes.HasPrefix(src[i:], quote), c == '\n' && len(quote) == 1 && specs == 0:
			return i
		case c == '\\' && i+1 < len(src) && src[i+1] != '{' && src[i+1] != '}':
			i = escapeEnd(src, i)
		case c == '{' && specs == 0 && i+1 < len(src) && src[i+1] == '{':
			i++
		case c == '{':
			if i = s.field(i + 1); i < len(src) && src[i] == ':' {
				specs++
			}
		case c == '}' && specs > 0:
			specs--
		}
	}
	return len(src)
}

// field reads an f-string's expression up to its closing brace or its format specification.
func (s *scanner) field(i int) int {
	for depth := 0; i < len(s.src); {
		switch c := s.src[i]; {
		case isWord(c):
			i = s.word(i, wordEnd(s.src, i))
			continue
		case c == '"' || c == '\'':
			i = s.literal(i)
			continue
		case c == '#':
			i = lineEnd(s.src, i)
			continue
		case depth == 0 && (c == '}' || c == ':'):
			return i
		case c == '(' || c == '[' || c == '{':
			depth++
		case depth > 0 && (c == ')' || c == ']' || c == '}'):
			depth--
		}
		i++
	}
	return i
}

// text notes what the body of a string may name.
func (s *scanner) text(body []byte, isPath bool) {
	if len(body) > len("import ") {
		if !s.has(hasDoctest) && bytes.Contains(body, []byte(">>> ")) {
			s.facts.Flags |= hasDoctest
		}
		s.quotedImports(body)
	}
	if len(body) == 0 || len(body) > maxName {
		return
	}
	if wordEnd(body, 0) == len(body) {
		s.oneWord(body)
		if isPath {
			s.facts.AddPath(body, true)
		}
		return
	}
	if !isPath && bytes.IndexByte(body, '.') < 0 && bytes.IndexByte(body, '/') < 0 && bytes.IndexByte(body, ':') < 0 &&
		!bytes.Contains(body, []byte("-m ")) {
		return
	}
	s.moduleName(body)
	if _, after, found := bytes.Cut(body, []byte("-m ")); found {
		name, _, _ := bytes.Cut(after, []byte(" "))
		s.facts.Flags |= namesPython
		s.moduleName(name)
	}
	var buffer [maxName]byte
	pattern := starred(buffer[:0], body)
	if stem, found := bytes.CutSuffix(pattern, []byte(".py")); found && (len(stem) == 0 || bytes.IndexByte(stem, '*') >= 0) {
		s.facts.Flags |= namesSuffix
	} else if found {
		s.facts.Flags |= namesScript
	}
	if bytes.HasSuffix(pattern, []byte(".md")) || bytes.HasSuffix(pattern, []byte(".rst")) {
		s.noteExamples(namesProse)
	}
	s.facts.AddPath(pattern, isPath)
}

// noteExamples takes one of two signs that a file runs a document's examples, which may import anything.
func (s *scanner) noteExamples(sign uint32) {
	if s.facts.Flags |= sign; s.has(evaluates) && s.has(namesProse) {
		s.add(refPrefix, nil)
	}
}

func (s *scanner) oneWord(word []byte) {
	switch string(word) {
	case "__main__":
		s.facts.Flags |= isProgram
	case "python", "python3":
		s.facts.Flags |= namesPython
	case "PYTHONPATH":
		s.facts.Flags |= editsPath
	case "DJANGO_SETTINGS_MODULE":
		s.facts.Flags |= namesModules
	default:
		s.words = append(s.words, word)
	}
}

// moduleName notes "a.b", "a.b:c", and the fixed start of "a.b.{c}", "a.b.%s" or "a.b.".
func (s *scanner) moduleName(body []byte) {
	name, rest := splitDotted(body)
	if len(name) == 0 || name[0] == '.' {
		s.nameTail(body)
	}
	switch {
	case len(name) == 0 || name[0] <= '9':
	case isComputed(name, rest):
		if dot := bytes.LastIndexByte(name, '.'); dot > 0 {
			s.add(refPrefix, name[:dot])
		}
	case len(rest) == 0 || rest[0] == ':' && len(rest) > 1 && isWord(rest[1]):
		s.add(refName, name)
	}
}

// nameTail notes "b" in "{a}.b.c", "%s.b.c" and ".b.c".
func (s *scanner) nameTail(body []byte) {
	start, tail, _ := bytes.Cut(body, []byte("."))
	name, rest := splitDotted(tail)
	if part, _, isModule := bytes.Cut(name, []byte(".")); isModule && len(rest) == 0 && len(part) > 0 && (len(start) == 0 || isPlaceholder(start[0])) {
		s.add(refTail, name)
	}
}

func splitDotted(body []byte) (name, rest []byte) {
	end := 0
	for end < len(body) && (isWord(body[end]) || body[end] == '.') {
		end++
	}
	return body[:end], body[end:]
}

func isComputed(name, rest []byte) bool {
	if len(rest) > 0 {
		return isPlaceholder(rest[0])
	}
	return len(name) > 0 && name[len(name)-1] == '.'
}

// starred appends body with a star for each "{...}" and "%s".
func starred(out, body []byte) []byte {
	for i := 0; i < len(body); i++ {
		c := body[i]
		if c == '%' && i+1 < len(body) && (body[i+1] == 's' || body[i+1] == 'd') {
			c, i = '*', i+1
		} else if c == '{' {
			if end := bytes.IndexByte(body[i:], '}'); end > 0 {
				c, i = '*', i+end
			}
		}
		out = append(out, c)
	}
	return out
}
