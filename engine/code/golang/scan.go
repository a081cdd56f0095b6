package golang

import (
	"bytes"
	"slices"

	"keel/engine/code/source"
)

// scanner reads the imports with the real parser, and the rest of the file in one light pass.
type scanner struct {
	src   []byte
	facts source.Facts
	// packages holds the local name of each import, in the order of facts.Refs.
	packages []string
	// pathUntil is where the arguments of the latest call that takes a path end.
	pathUntil int
}

const (
	// maxText is longer than any path or argument list worth reading.
	maxText = 300
	// maxSymbols bounds the search for a package among a file's imports, and for a symbol among its names.
	maxSymbols = 256
)

func scanSource(src []byte, isTest bool) source.Facts {
	s := scanner{src: src}
	f := &s.facts
	if isTest {
		f.Flags = helpsTests
	}
	s.body(s.header())
	// A test may start programs through a function that lies elsewhere.
	runsGo := s.has(namesGoTool|namesGoVerb) && f.Flags&(spawns|helpsTests) != 0
	if runsGo || s.has(helpsTests|namesShell) {
		f.Flags |= runsOthers
	}
	if runsGo || s.has(loadsPackages) || s.has(listsFolders|namesSuffix) {
		f.Flags |= readsSource
		f.Declares = append(f.Declares, declReadsSource)
	}
	f.RunsCode = s.has(helpsTests | runsOthers)
	return *f
}

func (s *scanner) has(flags uint32) bool { return s.facts.Flags&flags == flags }

// stops has a 1 for each byte at which the light pass looks closer: " ' . / ` and the line feed.
const stops = "" +
	"0000000000100000000000000000000000100001000000110000000000000000" +
	"0000000000000000000000000000000010000000000000000000000000000000" +
	"0000000000000000000000000000000000000000000000000000000000000000" +
	"0000000000000000000000000000000000000000000000000000000000000000"

func (s *scanner) body(i int) {
	for src := s.src; i < len(src); i++ {
		c := src[i]
		if stops[c] == '0' {
			continue
		}
		switch rest := src[i+1:]; {
		case c == '\n':
			s.declaration(rest)
		case c == '.':
			s.selector(i)
		case c == '/' && bytes.HasPrefix(rest, []byte("/")):
			line, _, _ := bytes.Cut(rest, []byte("\n"))
			s.directive(line)
			i += len(line)
		case c == '/' && bytes.HasPrefix(rest, []byte("*")):
			comment, _, _ := bytes.Cut(rest[1:], []byte("*/"))
			i += len(comment) + 3
		case c != '/':
			text := quoted(rest, c)
			s.text(text, i < s.pathUntil)
			i += len(text) + 1
		}
	}
}

// quoted gives the text before the closing quote.
func quoted(src []byte, quote byte) []byte {
	if quote == '`' {
		text, _, _ := bytes.Cut(src, []byte("`"))
		return text
	}
	i := 0
	for ; i < len(src) && src[i] != quote && src[i] != '\n'; i++ {
		if src[i] == '\\' {
			i++
		}
	}
	return src[:min(i, len(src))]
}

func isWord(c byte) bool {
	return c|0x20-'a' < 26 || c-'0' < 10 || c == '_' || c >= 0x80
}

func exportedName(src []byte) []byte {
	if len(src) == 0 || src[0]-'A' >= 26 {
		return nil
	}
	end := 1
	for end < len(src) && isWord(src[end]) {
		end++
	}
	return src[:end]
}

func (s *scanner) declaration(line []byte) {
	if len(line) == 0 || line[0] < 'c' {
		return
	}
	for _, keyword := range [...]string{"func ", "type ", "var ", "const "} {
		if rest, ok := bytes.CutPrefix(line, []byte(keyword)); ok {
			if name := exportedName(rest); name != nil {
				s.facts.Exports = append(s.facts.Exports, string(name))
			}
		}
	}
}

// selector acts on pkg.Name, whose dot is at i.
func (s *scanner) selector(i int) {
	name := exportedName(s.src[i+1:])
	if name == nil {
		return
	}
	start := i
	for start > 0 && isWord(s.src[start-1]) {
		start--
	}
	for at, local := range s.packages[:min(len(s.packages), maxSymbols)] {
		if local == string(s.src[start:i]) && (start == 0 || s.src[start-1] != '.') {
			addSymbol(&s.facts.Refs[at], name)
			break
		}
	}
	switch string(name) {
	case "ReadDir", "Walk", "WalkDir", "Glob", "ParseDir", "ParseGlob", "DirFS", "CopyFS":
		s.facts.Flags |= listsFolders
		fallthrough
	case "Open", "OpenFile", "OpenRoot", "OpenInRoot", "ReadFile", "Stat", "Lstat", "ParseFile", "ParseFiles", "ServeFile",
		"OpenReader", "LoadX509KeyPair", "DecodeFile", "ReadInConfig", "LoadHTMLGlob":
		s.facts.ReadsFiles = true
		fallthrough
	case "Join", "Abs", "Dir", "Chdir":
		s.pathCall(i + 1 + len(name))
	case "Command", "CommandContext", "Cmd":
		args := bytes.TrimPrefix(s.pathCall(i+1+len(name)), []byte("ctx, "))
		if s.has(spawns) && !bytes.HasPrefix(args, []byte(`"git"`)) && !bytes.HasPrefix(args, []byte("os.Args[0]")) {
			s.facts.Flags |= runsOthers
		}
	case "StartProcess", "ForkExec":
		s.facts.Flags |= spawns | runsOthers
		s.pathCall(i + 1 + len(name))
	}
}

func addSymbol(ref *source.Ref, name []byte) {
	if len(ref.Names) < maxSymbols && !slices.Contains(ref.Names, string(name)) {
		ref.Names = append(ref.Names, string(name))
	}
}

// pathCall marks the strings of the call that opens at i as paths, and gives its arguments.
func (s *scanner) pathCall(i int) (args []byte) {
	text, _ := source.Arguments(s.src, i)
	s.pathUntil = max(s.pathUntil, i+1+len(text))
	return text
}
