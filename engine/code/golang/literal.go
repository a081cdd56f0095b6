package golang

import (
	"bytes"
	"strconv"
	"strings"

	"keel/engine/code/source"
)

// directive acts on a comment's line, less its first slash.
func (s *scanner) directive(line []byte) {
	if patterns, ok := bytes.CutPrefix(line, []byte("/go:embed")); ok {
		for _, pattern := range fields(string(patterns)) {
			s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: refEmbed, Text: pattern})
		}
	} else if names, ok := bytes.CutPrefix(line, []byte("/go:linkname")); ok {
		if parts := fields(string(names)); len(parts) == 2 {
			dir, symbol := splitLast(parts[1])
			name, _, _ := strings.Cut(symbol, ".")
			s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: refNamed, Text: strings.TrimPrefix(dir+"/"+name, "/")})
		}
	}
}

// fields splits a line of a directive or of go.mod, in which a field may be quoted.
func fields(line string) []string {
	var all []string
	for line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "//"); line = strings.TrimSpace(line) {
		if line[0] != '"' && line[0] != '`' {
			end := strings.IndexAny(line, " \t")
			if end < 0 {
				end = len(line)
			}
			all, line = append(all, line[:end]), line[end:]
			continue
		}
		text, err := strconv.QuotedPrefix(line)
		if err != nil {
			break
		}
		field, _ := strconv.Unquote(text)
		all, line = append(all, field), line[len(text):]
	}
	return all
}

// text notes what a string may name.
func (s *scanner) text(text []byte, isPath bool) {
	if len(text) > maxText {
		return
	}
	switch word, rest, _ := bytes.Cut(text, []byte(" ")); string(word) {
	case "go":
		s.facts.Flags |= namesGoTool
		if verb, _, _ := bytes.Cut(rest, []byte(" ")); isGoVerb(verb) {
			s.facts.Flags |= namesGoVerb
		}
	case "make", "sh", "bash":
		if len(rest) == 0 {
			s.facts.Flags |= namesShell
		}
	default:
		if isGoVerb(text) {
			s.facts.Flags |= namesGoVerb
		}
	}
	if string(text) == ".go" || bytes.HasSuffix(text, []byte("*.go")) {
		s.facts.Flags |= namesSuffix
	}
	if bytes.HasPrefix(text, []byte("..")) || bytes.HasSuffix(text, []byte("/...")) {
		s.facts.Flags |= namesParent
	}
	if s.facts.Flags&(spawns|loadsPackages) != 0 && bytes.IndexByte(text, '/') > 0 && !bytes.ContainsAny(text, " \n:%") {
		s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: refNamed, Text: string(text)})
	}
	if bytes.IndexByte(text, '%') >= 0 {
		for _, verb := range [...]string{"%s", "%v", "%d"} {
			text = bytes.ReplaceAll(text, []byte(verb), []byte("*"))
		}
	}
	// In a program a lone word such as "git" names something of its user's, not a folder here.
	s.facts.AddPath(text, isPath && s.has(helpsTests))
}

func isGoVerb(word []byte) bool {
	switch string(word) {
	case "build", "run", "test", "install", "generate", "vet", "list":
		return true
	}
	return false
}
