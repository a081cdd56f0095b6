package database

import (
	"fmt"
	"strings"
)

type kind int

const (
	// word is a keyword or a plain name, and quoted a name in double quotes.
	word kind = iota
	quoted
	literal
	symbol
)

// A token is a piece of SQL, as PostgreSQL reads it with standard_conforming_strings on.
type token struct {
	kind kind
	text string
	line int
	// spaced says that white space or a comment comes before it.
	spaced bool
}

// is reports whether the token is that keyword or symbol.
func (t token) is(text string) bool {
	return t.kind == symbol && t.text == text || t.kind == word && t.name() == text
}

// name is what the token names, or "".
func (t token) name() string {
	switch t.kind {
	case quoted:
		return strings.ReplaceAll(t.text[1:len(t.text)-1], `""`, `"`)
	case word: // PostgreSQL folds only ASCII.
		return strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return r + 'a' - 'A'
			}
			return r
		}, t.text)
	}
	return ""
}

func lex(sql string) (tokens []token, err error) {
	line, spaced := 1, false
	for sql != "" {
		size := blank(sql)
		if size > 0 {
			spaced = true
		} else if size == 0 {
			t := token{line: line, spaced: spaced}
			if t.kind, size = scan(sql); size > 0 {
				t.text, spaced = sql[:size], false
				tokens = append(tokens, t)
			}
		}
		if size < 0 {
			return nil, fmt.Errorf("line %d: the string, name or comment that starts with %.12q never ends", line, sql)
		}
		line, sql = line+strings.Count(sql[:size], "\n"), sql[size:]
	}
	return tokens, nil
}

const space = " \t\n\r\f\v"

// blank measures the white space or the comment at the start of s. It is -1 for a comment without an end.
func blank(s string) int {
	switch {
	case strings.HasPrefix(s, "--"):
		if end := strings.IndexAny(s, "\r\n"); end >= 0 {
			return end
		}
		return len(s)
	case strings.HasPrefix(s, "/*"):
		for i, depth := 2, 1; i+1 < len(s); i++ {
			if pair := s[i : i+2]; pair == "/*" {
				i, depth = i+1, depth+1
			} else if pair == "*/" {
				if i, depth = i+1, depth-1; depth == 0 {
					return i + 1
				}
			}
		}
		return -1
	}
	return len(s) - len(strings.TrimLeft(s, space))
}

// scan measures the token at the start of s. The size is -1 for one without an end.
func scan(s string) (kind, int) {
	switch c := s[0]; {
	case c == '\'':
		return literal, stringEnd(s, 0, false)
	case (c == 'e' || c == 'E') && strings.HasPrefix(s[1:], "'"):
		return literal, stringEnd(s, 1, true)
	case c == '"':
		return quoted, quoteEnd(s, 0, false)
	case isLetter(c):
		return word, run(s, 0, func(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' })
	case isDigit(c):
		return literal, run(s, 0, isDigit)
	case c == '$' && len(s) > 1 && !isDigit(s[1]):
		tag := run(s, 1, func(c byte) bool { return isLetter(c) || isDigit(c) }) + 1
		if tag > len(s) || s[tag-1] != '$' {
			break
		}
		if body := strings.Index(s[tag:], s[:tag]); body >= 0 {
			return literal, body + 2*tag
		}
		return literal, -1
	}
	return symbol, 1
}

// stringEnd also takes the strings on the following lines, which continue the first.
func stringEnd(s string, open int, backslashes bool) int {
	for {
		end := quoteEnd(s, open, backslashes)
		if end < 0 {
			return end
		}
		open = end
		for size := 1; size > 0 && !strings.HasPrefix(s[open:], "/*"); open += size {
			size = blank(s[open:])
		}
		if !strings.HasPrefix(s[open:], "'") || !strings.ContainsAny(s[end:open], "\r\n") {
			return end
		}
	}
}

func quoteEnd(s string, open int, backslashes bool) int {
	for i := open + 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && backslashes, s[i] == s[open] && i+1 < len(s) && s[i+1] == s[open]:
			i++
		case s[i] == s[open]:
			return i + 1
		}
	}
	return -1
}

func run(s string, from int, takes func(byte) bool) int {
	for from < len(s) && takes(s[from]) {
		from++
	}
	return from
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
