package java

import (
	"bytes"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// scanner reads a source file in one pass.
type scanner struct {
	src   []byte
	facts source.Facts
	// foreign code has strings and comments that Java's rules would misread, so all of it is read as code.
	foreign bool

	pkg               string
	types, supertypes []string
	mentions          nameSet
	seen              source.RefSet

	depth int
	// inHeader is set from a type's name to its brace, and inSupers from "extends" to there.
	inHeader, inSupers bool
	// abstract is set from the modifier to the end of its top-level type.
	abstract, concrete bool
	// pathUntil is where the arguments of the latest call that takes a path end.
	pathUntil int
}

// maxText is longer than any name, path or argument list worth reading.
const maxText = 400

func scanSource(file string, src []byte) source.Facts {
	foreign := isForeign(file)
	if !foreign {
		src = unescaped(src)
	}
	s := scanner{src: src, foreign: foreign}
	s.facts.Refs = make([]source.Ref, fixedRefs, 24)
	for i := 0; i < len(src); {
		switch c := src[i]; classes[c] {
		case '.':
			i++
		case 'w':
			i = s.word(i, wordEnd(src, i+1))
		default:
			i = s.symbol(i)
		}
	}
	return s.finish(stem(file))
}

func (s *scanner) symbol(i int) int {
	switch s.src[i] {
	case '{':
		s.depth++
		s.inHeader, s.inSupers = false, false
	case '}':
		s.depth = max(s.depth-1, 0)
	case '@':
		s.annotation(i + 1)
	case '/':
		if !s.foreign {
			return max(commentEnd(s.src, i), i+1)
		}
	default:
		return s.literal(i)
	}
	return i + 1
}

// word acts on the identifier src[start:end], and gives the place to go on from.
func (s *scanner) word(start, end int) int {
	word := s.src[start:end]
	if isCapital(word[0]) {
		s.mention(word)
		return end
	}
	if next, ok := s.keyword(start, end); ok {
		return next
	}
	if s.at(end, '(') || s.at(start-1, ':') && s.at(start-2, ':') {
		s.call(start, end)
		return end
	}
	if dot := s.skip(end); !s.at(dot, '.') || word[0] <= '9' {
		return end
	}
	var buffer [128]byte
	name, end := s.dotted(buffer[:0], start, true)
	if s.at(end, '@') {
		name, _ = s.dotted(name, s.afterAnnotations(end), true)
	}
	last := name[bytes.LastIndexByte(name, '.')+1:]
	switch {
	case len(last) == 0:
	case isCapital(last[0]):
		if string(word) != "this" {
			s.add(refQualified, name)
			s.mention(last)
		}
	case s.foreign:
		s.add(refQualified, name)
		fallthrough
	case s.at(end, '('):
		s.call(max(end-len(last), start), end)
	}
	return end
}

// afterAnnotations looks past the annotations within a name such as a.b.@Nullable C.
func (s *scanner) afterAnnotations(i int) int {
	for limit := i + maxText; s.at(i, '@') && i < limit; {
		_, end := s.dotted(nil, i+1, false)
		if args, isCall := source.Arguments(s.src, end); isCall {
			end += len(args) + len("()")
		}
		i = s.skip(end)
	}
	return min(i, len(s.src))
}

func (s *scanner) keyword(start, end int) (next int, isKeyword bool) {
	switch word := s.src[start:end]; string(word) {
	case "package":
		if s.pkg == "" && !s.afterWordOnLine(start) {
			name, next := s.dotted(nil, s.skip(end), false)
			s.pkg = string(name)
			return next, true
		}
	case "import":
		return s.importDeclaration(end), true
	case "abstract":
		s.abstract = s.abstract || s.depth == 0
	case "object", "trait", "typealias":
		if !s.foreign {
			return end, false
		}
		fallthrough
	case "class", "interface", "enum", "record":
		return end, s.typeDeclaration(string(word), start, end)
	case "extends", "implements":
		s.inSupers = s.inHeader
	case "permits":
		s.inSupers = false
		return end, false
	default:
		return end, false
	}
	return end, true
}

// afterWordOnLine tells prose in a foreign file's comments from a declaration.
func (s *scanner) afterWordOnLine(start int) bool {
	return s.foreign && start > 0 && s.src[start-1] != '\n'
}

func (s *scanner) importDeclaration(i int) int {
	var buffer [128]byte
	name, end := s.dotted(buffer[:0], s.skip(i), false)
	if string(name) == "static" {
		name, end = s.dotted(buffer[:0], s.skip(end), false)
		for part := range bytes.SplitSeq(name, []byte(".")) { // The code need not name the type again.
			s.typeName(part)
		}
	}
	kind := refImport
	// Scala's "a._" and "a.{B, C}" are wildcards too.
	if owner, ok := bytes.CutSuffix(bytes.TrimSuffix(name, []byte("_")), []byte(".")); ok {
		kind, name = refWildcard, owner
	}
	if len(name) > 0 {
		s.facts.Refs = append(s.facts.Refs, source.Ref{Kind: kind, Text: string(name)})
		s.imported(name)
	}
	return end
}

func (s *scanner) typeDeclaration(keyword string, start, end int) bool {
	at := s.skip(end)
	name := s.src[at:wordEnd(s.src, at)]
	if len(name) == 0 || s.at(start-1, '.') || s.foreign && !isCapital(name[0]) {
		return false
	}
	if next := s.skip(at + len(name)); keyword == "record" && !s.at(next, '(') && !s.at(next, '<') {
		return false
	}
	// In Kotlin only a colon leads to the supertypes.
	s.inHeader, s.inSupers = true, s.foreign
	if s.depth == 0 || s.foreign {
		s.types = append(s.types, string(name))
		s.concrete = s.concrete || !s.abstract && keyword != "interface"
		s.abstract = false
	}
	return true
}

func (s *scanner) mention(name []byte) {
	if s.mentions.add(name) {
		s.typeName(name)
	}
	if s.inSupers && len(s.supertypes) < maxText {
		s.supertypes = append(s.supertypes, string(name))
	}
}

func (s *scanner) add(kind uint8, text []byte) { s.seen.Add(&s.facts, kind, text) }

// fixedRefs counts the references that every source file starts with.
const fixedRefs = 4

func (s *scanner) finish(name string) source.Facts {
	f := &s.facts
	if s.foreign && name != "" { // Kotlin's top-level functions lie in a class named after their file.
		s.types = append(s.types, strings.ToUpper(name[:1])+name[1:]+"Kt")
	}
	s.types, s.supertypes = sortedSet(s.types), sortedSet(s.supertypes)
	copy(f.Refs, []source.Ref{
		{Kind: refPackage, Text: s.pkg},
		{Kind: refTypes, Names: s.types},
		{Kind: refSupertypes, Names: s.supertypes},
		{Kind: refMentions, Text: string(s.mentions.text)},
	})
	f.Declares = slices.Grow(f.Declares, 4+len(s.types)+len(s.supertypes))
	if len(s.types) > 1 || len(s.types) == 1 && s.types[0] != name {
		f.Declares = append(f.Declares, declMoreTypes+s.pkg)
	}
	f.Exports = s.types
	f.RunsCode = f.Flags&spawns != 0
	if !s.concrete && !s.foreign {
		f.Flags |= isAbstract
	}
	f.Declares = append(f.Declares, declSource, declPackage+s.pkg)
	if s.foreign {
		f.Declares = append(f.Declares, declForeign+s.pkg)
	}
	for _, name := range s.types {
		f.Declares = append(f.Declares, declType+qualify(s.pkg, name))
		if !isCapital(name[0]) && !s.foreign || hasCapitalPart(s.pkg) {
			f.Declares = append(f.Declares, declOddName)
		}
		if _, found := slices.BinarySearch(s.supertypes, name); found {
			f.Flags |= extendsItself
		}
	}
	for _, name := range s.supertypes {
		f.Declares = append(f.Declares, declSubtype+name)
	}
	if f.Flags&isComponent != 0 || f.Flags&(isAnnotated|hasTests) == isAnnotated {
		f.Declares = append(f.Declares, declBean)
	}
	return *f
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
