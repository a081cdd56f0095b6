package policy

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Visible drops the characters that a reader cannot see but a model or a
// terminal would act on: controls, direction overrides, zero-width and tag characters.
func Visible(text string) string {
	return strings.Map(func(r rune) rune {
		if (r < ' ' || r > '~') && r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf) {
			return -1
		}
		return r
	}, text)
}

// ShellWord quotes text, so that a shell takes it for one word and nothing more.
func ShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Clip shortens text to about limit bytes. It keeps both ends and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit/2], text[len(text)-limit/2:]
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", strings.ToValidUTF8(head, ""), len(text)-len(head)-len(tail), strings.ToValidUTF8(tail, ""))
}

// Headline is the first line of text, at most limit characters long.
func Headline(text string, limit int) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	runes := []rune(strings.TrimSpace(Visible(line[:min(len(line), 8*limit)])))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:limit-1]) + "…"
}

// List joins up to limit names, and counts the rest.
func List(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}

// Fenced puts text in a Markdown code block that nothing in the text can close.
func Fenced(text string) string {
	text = strings.TrimRight(Visible(text), "\n")
	longest, run := 2, 0
	for _, r := range text {
		if r != '`' {
			run = -1
		}
		run++
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "text\n" + text + "\n" + fence
}

// Decode reads a file as editors save it: UTF-8, or the UTF-16 that a byte order mark
// announces, with any line ending. For anything else it reports false, beside its best reading.
func Decode(data []byte) (string, bool) {
	data, _, err := transform.Bytes(utf.BOMOverride(transform.Nop), data)
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	return text, err == nil && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}
