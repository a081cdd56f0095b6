package scrub

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// A span is where a secret stands in a text.
type span struct {
	start, end int
	name       string
}

func (l *list) replace(text string) string {
	spans, _ := l.find(text)
	if len(spans) == 0 {
		return text
	}
	return without(text, spans, 0, len(text))
}

// without returns text[from:to], with a mark in place of each span.
func without(text string, spans []span, from, to int) string {
	var out strings.Builder
	for _, s := range spans {
		if from < to && s.end > from && s.start < to {
			out.WriteString(text[from:max(from, s.start)] + "[secret " + s.name + "]")
			from = s.end
		}
	}
	out.WriteString(text[min(from, to):to])
	return out.String()
}

// find returns the secrets in text, in order and with overlaps joined.
// From open on, more text could still complete one.
func (l *list) find(text string) (spans []span, open int) {
	open = len(text)
	for i := 0; l != nil && i < len(text); i++ {
		first := text[i : i+1]
		switch c := text[i]; {
		case c == '%':
			first, _ = unescapeURL(text[i:])
		case c == '\\':
			first, _ = unescapeJSON(text[i:])
		case i+1 < len(text):
			if pair := uint16(c)<<8 | uint16(text[i+1]); l.pairs[pair>>6]&(1<<(pair&63)) == 0 {
				continue
			}
		}
		try := func(forms []form) {
			for _, f := range forms {
				length, cut := f.match(text[i:])
				if cut {
					open = min(open, i)
				}
				if last := len(spans) - 1; length > 0 && last >= 0 && spans[last].end > i {
					spans[last].end = max(spans[last].end, i+length)
				} else if length > 0 {
					spans = append(spans, span{i, i + length, f.name})
				}
			}
		}
		try(l.byFirst[text[i]])
		if first == "" {
			open = min(open, i)
		} else if first[0] != text[i] {
			try(l.byFirst[first[0]])
		}
	}
	return spans, open
}

// An unescape reads one character, and says how long it was. It returns "" if the text ends within it.
type unescape func(text string) (character string, length int)

// match returns the length of the form at the start of text, and whether text ends within what may be the form.
func (f form) match(text string) (length int, cut bool) {
	for _, next := range [...]unescape{verbatim, unescapeURL, unescapeJSON} {
		rest, at := f.text, 0
		for rest != "" {
			character, n := "", 0
			if at < len(text) {
				character, n = next(text[at:])
			}
			if character == "" {
				cut = true
				break
			}
			if strings.HasPrefix(rest, character) || character == "+" && rest[0] == ' ' {
				rest = rest[len(character):]
			} else if !f.wraps || at == 0 || character != "\n" && character != "\r" || at > 8*len(f.text) {
				break
			}
			at += n
		}
		if rest == "" {
			length = max(length, at)
		}
	}
	return length, cut
}

func verbatim(text string) (string, int) { return text[:1], 1 }

func unescapeURL(text string) (string, int) {
	if text[0] != '%' {
		return text[:1], 1
	}
	switch value, state := number(text[1:], 2); state {
	case whole:
		return string([]byte{byte(value)}), 3
	case begun:
		return "", 0
	}
	return "%", 1
}

func unescapeJSON(text string) (string, int) {
	if text[0] != '\\' {
		return text[:1], 1
	} else if len(text) == 1 {
		return "", 0
	}
	if i := strings.IndexByte(`"\/'bfnrt`, text[1]); i >= 0 {
		return "\"\\/'\b\f\n\r\t"[i : i+1], 2
	} else if text[1] != 'u' {
		return `\`, 1
	}
	value, state := number(text[2:], 4)
	length := 6
	if state == whole && utf16.IsSurrogate(value) {
		var low rune
		low, state = number(text[min(len(text), 8):], 4)
		value, length = utf16.DecodeRune(value, low), 12
	}
	switch state {
	case whole:
		return string(value), length
	case begun:
		return "", 0
	}
	return `\`, 1
}

type progress int

const (
	absent progress = iota
	begun
	whole
)

// number reads that many hex digits.
func number(text string, digits int) (rune, progress) {
	text = text[:min(len(text), digits)]
	if strings.Trim(text, "0123456789abcdefABCDEF") != "" {
		return 0, absent
	} else if len(text) < digits {
		return 0, begun
	}
	value, _ := strconv.ParseUint(text, 16, 32) // They are hex digits.
	return rune(value), whole
}
