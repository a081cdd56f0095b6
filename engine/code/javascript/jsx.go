package javascript

import "bytes"

// tryElement follows a "<" where a value may start. If no well-formed JSX element
// follows, as with the type parameters of an arrow function, it puts everything back.
func (l *lexer) tryElement() bool {
	if l.retries <= 0 {
		l.confused = true
		return false
	}
	at, tokens, heads, confused := l.at, len(l.tokens), len(l.heads), l.confused
	if l.element() {
		l.emit(element, at, l.at)
		return true
	}
	l.retries -= l.at - at
	l.at, l.confused = at, confused
	l.tokens, l.heads = l.tokens[:min(tokens, len(l.tokens))], l.heads[:min(heads, len(l.heads))]
	return false
}

// element follows a "<".
func (l *lexer) element() bool {
	if l.depth == maxDepth {
		return false
	}
	l.depth++
	defer func() { l.depth-- }()
	name := l.tagName()
	if len(name) == 0 && l.peek() != '>' || !l.attributes() {
		return false
	}
	return l.src[l.at-2] == '/' || l.children(name)
}

func (l *lexer) skipSpace() {
	for l.at < len(l.src) {
		c := l.src[l.at]
		if l.at++; c > ' ' && (c != '/' || !l.skipComment()) {
			l.at--
			return
		}
	}
}

func (l *lexer) tagName() []byte {
	l.skipSpace()
	start := l.at
	for c := l.peek(); isWordByte(c) || l.at > start && (c == '.' || c == '-' || c == ':'); c = l.peek() {
		l.at++
	}
	return l.src[start:l.at]
}

// attributes reads to the end of an opening tag.
func (l *lexer) attributes() bool {
	if l.peek() == '<' {
		l.skipTypeArguments()
	}
	for {
		if len(l.tagName()) > 0 {
			continue
		}
		c := l.peek()
		if c == 0 {
			return false
		}
		switch l.at++; c {
		case '>':
			return true
		case '=', '/':
		case '"', '\'':
			n := bytes.IndexByte(l.src[l.at:], c)
			if n < 0 {
				l.at = len(l.src)
				return false
			}
			l.emit(quoted, l.at, l.at+n)
			l.at += n + 1
		case '{':
			if !l.embedded() {
				return false
			}
		case '<':
			if !l.element() {
				return false
			}
		default:
			return false
		}
	}
}

func (l *lexer) skipTypeArguments() {
	for open := 0; l.at < len(l.src); {
		c := l.src[l.at]
		l.at++
		if c == '<' {
			open++
		} else if c == '>' && l.src[l.at-2] != '=' {
			if open--; open == 0 {
				return
			}
		}
	}
}

// children reads through the closing tag.
func (l *lexer) children(name []byte) bool {
	// Text that starts with "(" and goes on to "=>" is a generic function's.
	signature := l.peek() == '('
	for l.at < len(l.src) {
		c := l.src[l.at]
		l.at++
		switch {
		case c == '}' || c == '=' && signature && l.peek() == '>':
			return false
		case c == '{' && !l.embedded():
			return false
		case c == '<' && l.peek() == '/':
			l.at++
			same := bytes.Equal(l.tagName(), name)
			l.skipSpace()
			closed := same && l.peek() == '>'
			l.at = min(l.at+1, len(l.src))
			return closed
		case c == '<' && !l.element():
			return false
		}
	}
	return false
}
