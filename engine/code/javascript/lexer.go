package javascript

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// The kinds of token. Punctuation is its own byte.
const (
	word = iota + 1
	number
	quoted
	regex
	// A template is templateOpen, then text and parenthesised substitutions, then templateClose.
	templateOpen
	templateText
	templateClose
	// element stands for a JSX element, and follows the tokens of its attributes and expressions.
	element
)

// token spans its text, without the quotes of a string or the slashes of a regular expression.
type token struct {
	start, end int32
	// mate is the index of the matching bracket, once the tokens have been paired.
	mate int32
	kind byte
}

const (
	// window bounds the tokens held at once, whatever the size of the file.
	window   = 1 << 17
	maxDepth = 200
)

// lexer splits JavaScript or TypeScript into tokens. It needs no grammar: whether a slash starts a
// regular expression, or "<" an element, follows from whether the token before it ends a value.
type lexer struct {
	src    []byte
	at     int
	tokens []token
	// flush takes each window of tokens, and comment the text of each comment that may matter.
	flush   func([]token)
	comment func([]byte)
	jsx     bool
	// retries is how many more bytes may be read twice, after a "<" that proved to be no element.
	retries int
	depth   int
	// heads says of each open parenthesis whether it follows if, for, while or with.
	heads []bool
	// confused says that something was left open, so the tokens cannot be trusted.
	confused bool
}

func (l *lexer) run() {
	l.retries = 4*len(l.src) + 1<<16
	if bytes.HasPrefix(l.src[l.at:], []byte("#!")) {
		l.at = l.lineEnd(l.at)
	}
	for l.code() {
		l.confused = true
	}
	l.flush(l.tokens)
	l.tokens = l.tokens[:0]
}

func (l *lexer) emit(kind byte, start, end int) {
	l.tokens = append(l.tokens, token{start: int32(start), end: int32(end), kind: kind})
}

func (l *lexer) peek() byte {
	if l.at < len(l.src) {
		return l.src[l.at]
	}
	return 0
}

func (l *lexer) lineEnd(from int) int {
	line := l.src[from:]
	if n := bytes.IndexByte(line, '\n'); n >= 0 {
		return from + n
	}
	if n := bytes.IndexByte(line, '\r'); n >= 0 {
		return from + n
	}
	return len(l.src)
}

func isWordByte(c byte) bool {
	return c|0x20-'a' < 26 || c-'0' < 10 || c == '_' || c == '$' || c >= 0x80
}

// code lexes up to a closing brace that it did not open, and says whether it found one.
func (l *lexer) code() (closed bool) {
	src, braces, afterValue := l.src, 0, false
	for l.at < len(src) {
		start, c := l.at, src[l.at]
		if c <= ' ' {
			l.at++
			continue
		}
		if isWordByte(c) {
			afterValue = l.word()
			continue
		}
		l.at++
		switch c {
		case '"', '\'':
			l.quoted(c)
			afterValue = true
			continue
		case '`':
			l.template()
			afterValue = true
			continue
		case '/':
			if l.skipComment() {
				continue
			}
			if !afterValue && l.regex() {
				afterValue = true
				continue
			}
		case '<':
			if l.peek() == '<' {
				l.at++
			} else if !afterValue && l.jsx && l.tryElement() {
				afterValue = true
				continue
			}
		case '{':
			braces++
		case '}':
			if braces--; braces < 0 {
				return true
			}
		}
		afterValue = l.punctuation(c, afterValue)
		l.emit(c, start, l.at)
		if n := len(l.tokens); n >= window && (c == ';' && l.depth == 0 || n >= 4*window) {
			l.flush(l.tokens)
			l.tokens = l.tokens[:0]
		}
	}
	l.confused = l.confused || braces > 0
	return false
}

// punctuation says whether a value ends with the mark.
func (l *lexer) punctuation(c byte, afterValue bool) bool {
	switch c {
	case '(':
		l.heads = append(l.heads, l.followsHead())
	case ')':
		if n := len(l.heads) - 1; n >= 0 {
			head := l.heads[n]
			l.heads = l.heads[:n]
			return !head
		}
		return true
	case ']':
		return true
	case '+', '-':
		if l.peek() == c {
			l.at++
			return afterValue
		}
	case '!':
		// TypeScript's non-null assertion hugs its value.
		return afterValue && l.src[l.at-2] > ' '
	}
	return false
}

func (l *lexer) followsHead() bool {
	n := len(l.tokens)
	if n == 0 || l.tokens[n-1].kind != word || n > 1 && l.tokens[n-2].kind == '.' {
		return false
	}
	switch string(l.src[l.tokens[n-1].start:l.tokens[n-1].end]) {
	case "if", "for", "while", "with":
		return true
	}
	return false
}

// word lexes a name, a keyword or a number, and says whether it is a value.
func (l *lexer) word() bool {
	src, start, end := l.src, l.at, l.at
	for end < len(src) && isWordByte(src[end]) {
		if src[end] >= 0x80 {
			if r, size := utf8.DecodeRune(src[end:]); unicode.IsSpace(r) || r == '\ufeff' {
				if end > start {
					break
				}
				start, end = end+size, end+size
				continue
			}
		}
		end++
	}
	if l.at = end; start == end {
		return false
	}
	if src[start]-'0' < 10 {
		l.emit(number, start, end)
		return true
	}
	property := start > 0 && src[start-1] == '.' && (start < 2 || src[start-2] != '.')
	l.emit(word, start, end)
	switch string(src[start:end]) {
	case "return", "typeof", "instanceof", "in", "of", "new", "delete", "void", "throw", "case", "do", "else", "yield", "await", "default":
		return property
	}
	return true
}

// quoted ends an unclosed string with its line, so that one stray quote costs no more than that.
func (l *lexer) quoted(quote byte) {
	src, start, i := l.src, l.at, l.at
	for ; i < len(src) && src[i] != quote && src[i] != '\n'; i++ {
		if src[i] == '\\' {
			if i++; i+1 < len(src) && src[i] == '\r' && src[i+1] == '\n' {
				i++
			}
		}
	}
	if l.at = min(i+1, len(src)); i < len(src) && src[i] == quote {
		l.emit(quoted, start, i)
	} else {
		l.confused = true
	}
}

func (l *lexer) template() {
	l.emit(templateOpen, l.at-1, l.at)
	for start := l.at; l.at < len(l.src); {
		c := l.src[l.at]
		l.at++
		switch {
		case c == '\\':
			l.at = min(l.at+1, len(l.src))
		case c == '`':
			l.emit(templateText, start, l.at-1)
			l.emit(templateClose, l.at-1, l.at)
			return
		case c == '$' && l.peek() == '{':
			l.emit(templateText, start, l.at-1)
			l.at++
			l.embedded()
			start = l.at
		}
	}
	l.confused = true
}

// embedded lexes the code between braces in a template or an element, after the opening one.
func (l *lexer) embedded() (closed bool) {
	if l.depth == maxDepth {
		l.confused = true
		return false
	}
	l.depth++
	l.emit('(', l.at, l.at)
	closed = l.code()
	l.emit(')', l.at, l.at)
	l.depth--
	return closed
}

// skipComment follows a slash.
func (l *lexer) skipComment() bool {
	start := l.at - 1
	switch l.peek() {
	case '/':
		l.at = l.lineEnd(l.at)
	case '*':
		if n := bytes.Index(l.src[l.at+1:], []byte("*/")); n >= 0 {
			l.at += n + len("**/")
		} else {
			l.at, l.confused = len(l.src), true
		}
	default:
		return false
	}
	l.comment(l.src[start:l.at])
	return true
}

// regex follows a slash, and declines if the line holds no end for it.
func (l *lexer) regex() bool {
	inClass, i := false, l.at
	for ; i < len(l.src) && l.src[i] != '\n' && l.retries > 0; i++ {
		switch l.src[i] {
		case '\\':
			i++
		case '[':
			inClass = true
		case ']':
			inClass = false
		case '/':
			if !inClass {
				l.emit(regex, l.at, i)
				for l.at = i + 1; isWordByte(l.peek()); {
					l.at++
				}
				return true
			}
		}
	}
	l.retries -= i - l.at
	return false
}
