package java

import (
	"bytes"
	"strconv"
	"unicode/utf8"
)

// classes has w for each byte of an identifier or a number, and s for the other bytes that matter.
const classes = "" +
	"..................................s.w..s.......swwwwwwwwww......" +
	"swwwwwwwwwwwwwwwwwwwwwwwwww....w.wwwwwwwwwwwwwwwwwwwwwwwwwws.s.." +
	"wwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwww" +
	"wwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwww"

func isWord(c byte) bool { return classes[c] == 'w' }

func wordEnd(src []byte, i int) int {
	for i < len(src) && isWord(src[i]) {
		i++
	}
	return i
}

// unescaped turns each \uXXXX into its character, as the compiler does before all else.
func unescaped(src []byte) []byte {
	if !bytes.Contains(src, []byte(`\u`)) {
		return src
	}
	out := make([]byte, 0, len(src))
	for {
		before, rest, found := bytes.Cut(src, []byte(`\`))
		if out = append(out, before...); !found || len(rest) == 0 {
			return out
		}
		if digits := bytes.TrimLeft(rest, "u"); len(digits) < len(rest) && len(digits) >= 4 {
			if code, err := strconv.ParseUint(string(digits[:4]), 16, 16); err == nil {
				out, src = utf8.AppendRune(out, rune(code)), digits[4:]
				continue
			}
		}
		out, src = append(out, '\\', rest[0]), rest[1:]
	}
}

// commentEnd gives the place after the comment at i, or i if there is none.
func commentEnd(src []byte, i int) int {
	if i+1 >= len(src) || src[i] != '/' {
		return i
	}
	switch src[i+1] {
	case '/':
		for i < len(src) && src[i] != '\n' && src[i] != '\r' {
			i++
		}
	case '*':
		// Slashes are far rarer than stars in comments.
		for i += 3; i < len(src); i++ {
			found := bytes.IndexByte(src[i:], '/')
			if found < 0 {
				break
			}
			if i += found; src[i-1] == '*' {
				return i + 1
			}
		}
		return len(src)
	}
	return i
}

// skip gives the place of the next token.
func (s *scanner) skip(i int) int {
	for i < len(s.src) {
		if c := s.src[i]; c <= ' ' {
			i++
		} else if c != '/' || s.foreign {
			break
		} else if end := commentEnd(s.src, i); end > i {
			i = end
		} else {
			break
		}
	}
	return i
}

func (s *scanner) at(i int, c byte) bool { return i >= 0 && i < len(s.src) && s.src[i] == c }

// dotted appends the name that starts at i, which may have spaces and comments around its dots.
// With toType it stops after the first capitalised part.
func (s *scanner) dotted(name []byte, i int, toType bool) (_ []byte, end int) {
	for {
		end = wordEnd(s.src, i)
		if name = append(name, s.src[i:end]...); end == i || toType && isCapital(s.src[i]) || len(name) > maxText {
			return name, end
		}
		dot := s.skip(end)
		if !s.at(dot, '.') {
			return name, end
		}
		name, i = append(name, '.'), s.skip(dot+1)
	}
}
