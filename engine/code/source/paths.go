package source

import (
	"bytes"
	"strings"
)

// maxPathText is far above any real path or command, and far below embedded data.
const maxPathText = 300

// AddPath offers the text of a string literal, with "*" for each computed part.
// The graph links the file to whatever the text may name: a file or folder seen from the
// file's own folder or any above it, or a file anywhere whose path ends that way.
//
// A scanner offers every literal that is no import. One without a slash or an
// extension, such as "fixtures", is kept only if bare is set: set it for the arguments of
// calls that build paths, open files or run programs. Such a text may be a whole command.
func (f *Facts) AddPath(text []byte, bare bool) {
	if len(text) == 0 || len(text) > maxPathText {
		return
	}
	if program, _, spaced := bytes.Cut(text, []byte(" ")); spaced && (bare || startsCommand(program)) {
		for word := range bytes.FieldsSeq(text) {
			f.AddPath(bytes.Trim(word, `"'`), false)
		}
	}
	if pathLike(text, bare) {
		f.Paths = append(f.Paths, string(text))
	}
}

// startsCommand recognises a command line that is handed to a helper, and not to a call that keel knows.
func startsCommand(word []byte) bool {
	switch string(word) {
	case "node", "tsx", "ts-node", "deno", "bun", "python", "python3", "sh", "bash":
		return true
	}
	return bytes.HasPrefix(word, []byte("./")) || bytes.HasPrefix(word, []byte("../"))
}

func pathLike(text []byte, bare bool) bool {
	slash, dot, space := false, -1, false
	for i, c := range text {
		switch c {
		case '/':
			slash = true
		case '.':
			dot = i
		case ' ':
			space = true
		case '\n', '\r', '\t', 0, '<', '>', '"', '|', ':', ';', '=', '?', '#':
			return false
		}
	}
	extension := dot >= 0 && dot < len(text)-1 && len(text)-dot <= 12 && text[dot+1] > '9' &&
		bytes.IndexByte(text[dot:], ' ') < 0
	return bare || extension || slash && !space
}

// Match says whether a whole path fits a pattern, in which "*" stands for any text
// within a segment and "**" for any text at all. "a/**/b" also fits "a/b".
func Match(pattern, path string) bool {
	// Only the latest star of each sort is ever retried, which keeps the time polynomial.
	p, s := 0, 0
	star, starAt, deep, deepAt, wholeSegments := -1, 0, -1, 0, false
	for s < len(path) || p < len(pattern) {
		switch {
		case strings.HasPrefix(pattern[p:], "**"):
			wholeSegments = strings.HasPrefix(pattern[p:], "**/") && (p == 0 || pattern[p-1] == '/')
			if p += 2; wholeSegments {
				p++
			}
			star, deep, deepAt = -1, p, s
		case p < len(pattern) && pattern[p] == '*':
			p++
			star, starAt = p, s
		case p < len(pattern) && s < len(path) && pattern[p] == path[s]:
			p, s = p+1, s+1
		case star >= 0 && starAt < len(path) && path[starAt] != '/':
			starAt++
			p, s = star, starAt
		case deep >= 0 && deepAt < len(path):
			step := 1
			if wholeSegments {
				if step = strings.IndexByte(path[deepAt:], '/') + 1; step == 0 {
					return false
				}
			}
			deepAt += step
			star, p, s = -1, deep, deepAt
		default:
			return false
		}
	}
	return true
}
