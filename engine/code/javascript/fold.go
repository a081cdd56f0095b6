package javascript

import "strings"

// unknown stands for the part of a string that is computed at run time.
const unknown = "*"

// deepest bounds the nesting that is folded.
const deepest = 8

// evaluator works out what it can of the strings that expressions come to.
type evaluator struct {
	*tokens
	// lookUps is how many more constants may be searched for, which keeps the time linear.
	lookUps int
}

// fold gives the text of an expression. The file's own folder is ".".
func (f *evaluator) fold(s span) string { return f.sum(s, 0) }

func (f *evaluator) sum(s span, depth int) string {
	if depth > deepest || s.from >= s.to {
		return unknown
	}
	for i := s.from; i < min(s.to, len(f.list)); i = f.after(i) {
		if kind := f.kind(i); kind == '?' || kind == '|' || kind == '&' {
			return unknown
		}
	}
	var text strings.Builder
	for term := range f.split(s, '+') {
		text.WriteString(f.term(term, depth+1))
	}
	return text.String()
}

func (f *evaluator) term(s span, depth int) string {
	last := s.to - 1
	switch {
	case s.from > last:
	case f.kind(s.from) == quoted && (s.from == last || f.is(s.from+1, "as")):
		return f.text(s.from)
	case f.kind(s.from) == templateOpen && f.mate(s.from) == last:
		return f.template(s.from, depth)
	case f.kind(s.from) == '(' && f.mate(s.from) == last:
		return f.sum(span{s.from + 1, last}, depth)
	case f.is(last, "__dirname") || f.is(last-2, "meta") && (f.is(last, "dirname") || f.is(last, "dir")):
		return "."
	case f.is(last, "__filename") || f.is(last-2, "meta") && (f.is(last, "url") || f.is(last, "filename")):
		return thisFile
	case f.kind(last-1) == '.' && (f.is(last, "href") || f.is(last, "pathname")):
		return f.term(span{s.from, last - 1}, depth)
	case f.kind(last) == ')' && f.mate(last) > s.from:
		return f.call(f.mate(last), depth)
	case s.from == last && f.kind(last) == word:
		return f.constant(last, depth)
	}
	return unknown
}

// thisFile stands for the path of the file that is being scanned.
const thisFile = "./\x00"

func (f *evaluator) template(open, depth int) string {
	var text strings.Builder
	for i := open + 1; i < min(f.mate(open), len(f.list)); i = f.after(i) {
		if f.kind(i) == templateText {
			text.Write(f.bytes(i))
		} else {
			text.WriteString(f.sum(span{i + 1, f.mate(i)}, depth+1))
		}
	}
	return text.String()
}

// call folds the functions that build paths.
func (f *evaluator) call(open, depth int) string {
	first := func() string { return f.sum(f.item(open, 0), depth) }
	switch name := string(f.raw(open - 1)); name {
	case "fileURLToPath", "pathToFileURL", "normalize", "normalizePath", "slash", "String":
		return first()
	case "dirname":
		if first() == thisFile {
			return "."
		}
	case "URL":
		if text := first(); f.sum(f.item(open, 1), depth) == thisFile {
			return "./" + text
		}
	case "join", "resolve":
		if f.kind(open-3) == ']' || f.kind(open-3) == ')' && name == "join" && f.item(open, 1) == (span{}) {
			break // This joins an array.
		}
		if f.is(open-3, "require") || f.is(open-3, "meta") {
			return first()
		}
		var parts []string
		for argument := range f.items(open) {
			parts = append(parts, f.sum(argument, depth))
		}
		if text := strings.Replace(strings.Join(parts, "/"), thisFile+"/..", ".", 1); text == "" || text[0] == '.' || text[0] == '*' {
			return text
		}
		return unknown + "/" + strings.Join(parts, "/") // It starts from the working directory.
	}
	return unknown
}

// constant folds a name whose only other mention is "const name = value", so that nothing can shadow it.
func (f *evaluator) constant(use, depth int) string {
	if f.lookUps--; f.lookUps < 0 {
		return unknown
	}
	name, declared := string(f.raw(use)), -1
	for i := range f.list {
		if i != use && f.is(i, name) {
			if declared >= 0 || !f.is(i-1, "const") || f.kind(i+1) != '=' {
				return unknown
			}
			declared = i
		}
	}
	if declared < 0 {
		return unknown
	}
	return f.sum(f.expression(declared+2), depth)
}
