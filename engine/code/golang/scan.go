package golang

import (
	"bytes"
	"go/ast"
	"go/build/constraint"
	"go/parser"
	"go/token"
	"strconv"
	"strings"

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

// header reads the constraints, the package clause and the imports, and gives the place after them.
// Of a file with a syntax error it keeps what the parser could make out.
func (s *scanner) header() int {
	file, _ := parser.ParseFile(token.NewFileSet(), "", s.src, parser.ImportsOnly|parser.SkipObjectResolution)
	if file == nil || !file.Package.IsValid() {
		return 0
	}
	if ignored(s.src[:file.Package-file.FileStart]) {
		s.facts.Declares = append(s.facts.Declares, declIgnored)
	}
	if file.Name.Name == "main" {
		s.facts.Flags |= isMain
		s.facts.Declares = append(s.facts.Declares, declProgram)
	}
	end := file.Package
	for _, spec := range file.Imports {
		s.addImport(spec)
		end = spec.End()
	}
	return min(int(end-file.FileStart), len(s.src))
}

func ignored(header []byte) bool {
	for line := range bytes.Lines(header) {
		if bytes.Contains(line, []byte("/*")) { // The line may be commented out, and taking the file in is safe.
			return false
		}
		if bytes.HasPrefix(line, []byte("//go:build")) {
			expr, err := constraint.Parse(strings.TrimSpace(string(line)))
			return err == nil && needsIgnore(expr)
		}
	}
	return false
}

func needsIgnore(expr constraint.Expr) bool {
	switch e := expr.(type) {
	case *constraint.TagExpr:
		return e.Tag == "ignore"
	case *constraint.AndExpr:
		return needsIgnore(e.X) || needsIgnore(e.Y)
	}
	return false
}

func (s *scanner) addImport(spec *ast.ImportSpec) {
	imported, err := strconv.Unquote(spec.Path.Value)
	if err != nil || imported == "" {
		return
	}
	switch {
	case imported == "C":
		s.facts.Flags |= usesC
		return
	case imported == "testing":
		s.facts.Flags |= helpsTests
	case imported == "os/exec", strings.HasSuffix(imported, "/execabs"):
		s.facts.Flags |= spawns
	case imported == "plugin", strings.HasSuffix(imported, "/testscript"), strings.HasSuffix(imported, "/gexec"),
		strings.HasSuffix(imported, "/icmd"):
		s.facts.Flags |= spawns | runsOthers
	case imported == "go/build", imported == "go/importer", strings.HasSuffix(imported, "/go/packages"),
		strings.HasSuffix(imported, "/go/loader"):
		s.facts.Flags |= loadsPackages
	}
	ref, name := source.Ref{Kind: refImport, Text: imported}, likelyName(imported)
	if spec.Name != nil {
		name = spec.Name.Name
	}
	if name == "." {
		ref.Names = []string{"*"}
	}
	s.facts.Refs = append(s.facts.Refs, ref)
	s.packages = append(s.packages, name)
}

// likelyName guesses a package's name from its path. A wrong guess only hides symbols from display.
func likelyName(imported string) string {
	dir, name := splitLast(imported)
	if len(name) > 1 && name[0] == 'v' && strings.Trim(name[1:], "0123456789") == "" && dir != "" {
		_, name = splitLast(dir)
	}
	name, _, _ = strings.Cut(name, ".")
	return strings.TrimSuffix(strings.TrimPrefix(name, "go-"), "-go")
}

func splitLast(imported string) (dir, name string) {
	slash := strings.LastIndexByte(imported, '/')
	return imported[:max(slash, 0)], imported[slash+1:]
}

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
			s.addSymbol(&s.facts.Refs[at], name)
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

func (s *scanner) addSymbol(ref *source.Ref, name []byte) {
	for _, known := range ref.Names {
		if known == string(name) {
			return
		}
	}
	if len(ref.Names) < maxSymbols {
		ref.Names = append(ref.Names, string(name))
	}
}

// pathCall marks the strings of the call that opens at i as paths, and gives its arguments.
func (s *scanner) pathCall(i int) (args []byte) {
	text, _ := source.Arguments(s.src, i)
	s.pathUntil = max(s.pathUntil, i+1+len(text))
	return text
}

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
