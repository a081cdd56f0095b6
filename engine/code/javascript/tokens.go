package javascript

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf8"
)

// tokens is a window of a file's tokens. Any index may be asked about.
type tokens struct {
	src  []byte
	list []token
}

// span is the tokens from one index up to another.
type span struct{ from, to int }

// pair finds each bracket's mate. One that is never closed reaches to the end.
func (t *tokens) pair() {
	innermost := int32(-1) // While a bracket is open, its mate is the bracket around it.
	for i := range t.list {
		switch tok := &t.list[i]; tok.kind {
		case '(', '[', '{', templateOpen:
			tok.mate, innermost = innermost, int32(i)
		case ')', ']', '}', templateClose:
			if tok.mate = int32(i); innermost >= 0 {
				opener := &t.list[innermost]
				tok.mate, innermost, opener.mate = innermost, opener.mate, int32(i)
			}
		default:
			tok.mate = int32(i)
		}
	}
	for innermost >= 0 {
		opener := &t.list[innermost]
		innermost, opener.mate = opener.mate, int32(len(t.list))
	}
}

func (t *tokens) kind(i int) byte {
	if uint(i) < uint(len(t.list)) {
		return t.list[i].kind
	}
	return 0
}

func (t *tokens) raw(i int) []byte {
	if uint(i) < uint(len(t.list)) {
		return t.src[t.list[i].start:t.list[i].end]
	}
	return nil
}

func (t *tokens) is(i int, name string) bool { return t.kind(i) == word && string(t.raw(i)) == name }
func (t *tokens) mate(i int) int             { return int(t.list[i].mate) }

// after is the index that follows a token, or all that it brackets.
func (t *tokens) after(i int) int { return max(t.mate(i), i) + 1 }

// isProperty says whether a word follows a dot that is no part of "...".
func (t *tokens) isProperty(i int) bool { return t.kind(i-1) == '.' && t.kind(i-2) != '.' }

// bytes is a token's value, with the escapes of a string resolved. It may alias the source.
func (t *tokens) bytes(i int) []byte {
	raw := t.raw(i)
	if t.kind(i) == regex || bytes.IndexByte(raw, '\\') < 0 {
		return raw
	}
	value := make([]byte, 0, len(raw))
	for rest := string(raw); rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, 0)
		if err != nil {
			rest = rest[1:] // JavaScript drops a backslash that starts no escape.
			continue
		}
		value, rest = utf8.AppendRune(value, r), tail
	}
	return value
}

func (t *tokens) text(i int) string { return string(t.bytes(i)) }

// split yields the parts of a span between the separators that no bracket encloses.
func (t *tokens) split(s span, separator byte) iter.Seq[span] {
	return func(yield func(span) bool) {
		start, end := s.from, min(s.to, len(t.list))
		for i := start; i < end; i = t.after(i) {
			if t.list[i].kind == separator {
				if !yield(span{start, i}) {
					return
				}
				start = i + 1
			}
		}
		if start < end {
			yield(span{start, end})
		}
	}
}

// items yields the arguments, elements or properties within the bracket at open.
func (t *tokens) items(open int) iter.Seq[span] { return t.split(span{open + 1, t.mate(open)}, ',') }

// item is the nth of [tokens.items], or an empty span.
func (t *tokens) item(open, n int) span {
	for s := range t.items(open) {
		if n--; n < 0 {
			return s
		}
	}
	return span{}
}

// expression is the span that starts at i and ends before a comma, a semicolon, a closing bracket or a new statement.
func (t *tokens) expression(i int) span {
	const longest = 64
	end := i
	for steps := 0; end < len(t.list) && steps < longest; end, steps = t.after(end), steps+1 {
		switch t.kind(end) {
		case ',', ';', ')', ']', '}':
			return span{i, end}
		case word:
			if previous := t.kind(end - 1); end > i && (previous == quoted || previous == ')' || previous == templateClose ||
				previous == '}' || previous == ']' || previous == word && !t.is(end-1, "new") && !t.is(end-1, "await")) {
				return span{i, end}
			}
		}
	}
	return span{i, min(end, len(t.list))}
}
