// Package mention finds the members that a turn's prose calls on by @handle.
//
// Each mention costs a turn, so whatever may be code, an address or a package name is none.
package mention

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mention is one member, called on in one paragraph.
type Mention struct {
	// Handle is spelled as in the caller's list.
	Handle string
	// Context is the paragraph, after the one before it.
	Context string
}

// Find returns the mentions of handles in Markdown prose, in order, once for each handle and paragraph.
func Find(prose string, handles []string) []Mention {
	known := make(map[string]string, len(handles))
	for _, handle := range handles {
		known[strings.ToLower(handle)] = handle
	}
	prose = strings.TrimPrefix(prose, "\ufeff")
	var found []Mention
	all := paragraphs(prose)
	for i, p := range all {
		context := strings.TrimSpace(prose[all[max(i-1, 0)].start:p.end])
		first := len(found)
		for _, name := range names(withoutCodeSpans(strings.Join(p.prose, ""))) {
			handle, ok := known[strings.ToLower(name)]
			if ok && !slices.ContainsFunc(found[first:], func(m Mention) bool { return m.Handle == handle }) {
				found = append(found, Mention{Handle: handle, Context: context})
			}
		}
	}
	return found
}

// names lists what follows each @ that begins a word and stands as a name on its own.
func names(text string) []string {
	var found []string
	lines := strings.Split(text+"\n", "\n")
	for i, line := range lines {
		if i+1 < len(lines) && decorates(line, lines[i+1]) {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			word, _, isURL := strings.Cut(word, "://")
			if isURL || strings.HasPrefix(word, "www.") {
				continue
			}
			parts := strings.Split(word, "@")
			for j := 1; j < len(parts); j++ {
				name, ok := leadingName(parts[j])
				versioned := name == parts[j] && j+1 < len(parts)
				if ok && !versioned && opens(parts[j-1], j == 1) {
					found = append(found, name)
				}
			}
		}
	}
	return found
}

// opens reports whether a mention may follow this part of a word.
func opens(before string, startsWord bool) bool {
	if before = strings.TrimRight(before, "*_"); before == "" {
		return startsWord
	}
	last, _ := utf8.DecodeLastRuneInString(before)
	return strings.ContainsRune(`([,;"'¿¡“‘«—–（，。、`, last)
}

// leadingName cuts a name off the text after an @, unless it goes on as a path, a host or a call.
func leadingName(text string) (string, bool) {
	rest := strings.TrimLeftFunc(text, inName)
	name := strings.TrimRight(text[:len(text)-len(rest)], "_-")
	if afterDot, ok := strings.CutPrefix(rest, "."); ok {
		next, _ := utf8.DecodeRuneInString(afterDot)
		return name, !unicode.IsLetter(next) && !unicode.IsDigit(next)
	}
	return name, rest == "" || !strings.ContainsRune("/(=", rune(rest[0]))
}

func inName(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '-' || r == '_'
}

// decorates reports whether line is a decorator or annotation in code that nobody fenced.
func decorates(line, next string) bool {
	words := strings.Fields(line)
	if len(words) == 0 || words[0][0] != '@' {
		return false
	}
	if len(words) > 1 {
		return declares(words[1]) && strings.ContainsAny(line, "({")
	}
	following := strings.Fields(next)
	return len(following) > 0 && (declares(following[0]) || following[0][0] == '@' && len(following) == 1)
}

func declares(word string) bool {
	switch word {
	case "def", "async", "class", "function", "export", "public", "private", "protected", "static", "void", "fun", "func":
		return true
	}
	return false
}
