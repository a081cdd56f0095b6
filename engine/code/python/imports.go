package python

import (
	"bytes"

	"keel/engine/code/source"
)

// cursor reads one statement. Within brackets a statement runs over lines and comments.
type cursor struct {
	src       []byte
	at        int
	bracketed bool
}

// peek skips blank space and gives the next byte, or 0 at the end.
func (c *cursor) peek() byte {
	for c.at < len(c.src) {
		switch b := c.src[c.at]; {
		case b == ' ' || b == '\t' || b == '\f' || c.bracketed && (b == '\n' || b == '\r'):
			c.at++
		case b == '#' && c.bracketed:
			c.at = lineEnd(c.src, c.at)
		case b == '\\' && bytes.HasPrefix(c.src[c.at+1:], []byte("\r\n")):
			c.at += 3
		case b == '\\' && c.at+1 < len(c.src) && (c.src[c.at+1] == '\n' || c.src[c.at+1] == '\r'):
			c.at += 2
		default:
			return b
		}
	}
	return 0
}

func (c *cursor) take(b byte) bool {
	if c.peek() != b {
		return false
	}
	c.at++
	return true
}

func (c *cursor) nextWord() []byte {
	c.peek()
	return c.src[c.at:wordEnd(c.src, c.at)]
}

func (c *cursor) word() []byte {
	word := c.nextWord()
	c.at += len(word)
	return word
}

func (c *cursor) takeWord(want string) bool {
	if string(c.nextWord()) != want {
		return false
	}
	c.at += len(want)
	return true
}

func (c *cursor) takeImport() bool { return c.takeWord("import") || c.takeWord("cimport") }

// dotted appends a name such as a.b.c, which may have spaces around its dots.
func (c *cursor) dotted(name []byte) []byte {
	for name = append(name, c.word()...); len(name) < maxName && c.take('.'); {
		name = append(append(name, '.'), c.word()...)
	}
	return name
}

// plainImport reads what follows "import".
func (s *scanner) plainImport(c *cursor, kind uint8) {
	var buffer [128]byte
	for more := true; more; more = c.take(',') {
		s.addImport(c, kind, c.dotted(buffer[:0]), nil)
		if c.takeWord("as") {
			c.word()
		}
	}
}

// fromImport reads what follows "from", and says whether that was an import: "yield from" is none.
func (s *scanner) fromImport(c *cursor, kind uint8) bool {
	var buffer [128]byte
	module := buffer[:0]
	for c.take('.') {
		module = append(module, '.')
	}
	if !c.takeImport() {
		if module = c.dotted(module); !c.takeImport() {
			if kind == refQuoted && isPlaceholder(c.peek()) {
				s.addImport(c, kind, module, nil)
			}
			return false
		}
	}
	var names []string
	c.bracketed = c.take('(')
	for more := true; more; more = c.take(',') {
		name := c.word()
		if len(name) == 0 {
			if c.take('*') {
				names = append(names, "*")
			}
			break
		}
		names = append(names, string(name))
		if c.takeWord("as") {
			c.word()
			s.renamed(name)
		}
	}
	if kind == refQuoted && isPlaceholder(c.peek()) {
		module = append(module, '.')
	}
	s.addImport(c, kind, module, names)
	return true
}

func isPlaceholder(c byte) bool { return c == '{' || c == '%' }

func (s *scanner) addImport(c *cursor, kind uint8, module []byte, names []string) {
	if kind == refQuoted && isPlaceholder(c.peek()) {
		s.add(refPrefix, module[:max(bytes.LastIndexByte(module, '.'), 0)])
		return
	}
	if len(module) == 0 {
		return
	}
	s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: kind, Text: string(module), Names: names})
	if kind == refImport {
		s.imported(module, names)
	}
}

// quotedImports finds the statements that import, in text that is itself code or holds examples.
func (s *scanner) quotedImports(text []byte) {
	for at := 0; ; {
		found := bytes.Index(text[at:], []byte("import "))
		if found < 0 {
			return
		}
		start := at + found
		for start > at && !startsStatement(text, start) {
			start--
		}
		at += found + len("import ")
		c, kind := cursor{src: text, at: start}, refQuoted
		if c.peek(); bytes.HasPrefix(text[c.at:], []byte(">>>")) || bytes.HasPrefix(text[c.at:], []byte("...")) {
			c.at, kind = c.at+3, refDoctest
		} else if s.has(hasDoctest) && start > 0 && text[start-1] == ';' {
			kind = refDoctest
		}
		if c.takeWord("import") {
			s.plainImport(&c, kind)
		} else if c.takeWord("from") {
			s.fromImport(&c, kind)
		}
		at = max(at, c.at)
	}
}

func startsStatement(text []byte, i int) bool {
	switch text[i-1] {
	case '\n', ';', ':', '"', '\'':
		return true
	}
	return i >= 2 && text[i-2] == '\\' && (text[i-1] == 'n' || text[i-1] == 't')
}
