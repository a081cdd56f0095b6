package policy

import (
	"fmt"
	"strings"
	"unicode"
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
