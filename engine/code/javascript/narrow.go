package javascript

import (
	"bytes"
	"maps"
	"slices"

	"keel/engine/code/source"
)

// ChangedSymbols pins an edit that lies wholly within the bodies of exported functions which the
// rest of the file never mentions. Such a body runs only when an importer calls it by its name.
func (l Language) ChangedSymbols(file string, before, after []byte) []string {
	format := formatOf(file)
	if format != script && format != typeScript {
		return nil
	}
	oldBodies, oldRest := exportedBodies(before, format == script)
	newBodies, newRest := exportedBodies(after, format == script)
	// A bundler hoists some of what a body imports, so that it runs when the module loads.
	sameRef := func(a, b source.Ref) bool { return a.Kind == b.Kind && a.Text == b.Text }
	if oldRest == nil || !bytes.Equal(oldRest, newRest) || bytes.Contains(after, []byte("eval(")) ||
		!slices.EqualFunc(l.Scan(file, before).Refs, l.Scan(file, after).Refs, sameRef) {
		return nil
	}
	const most = 32
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(newBodies)) {
		body := newBodies[name]
		if bytes.Equal(body, oldBodies[name]) {
			continue
		}
		if len(changed) == most || mentions(after, name)-mentions(body, name) != 1 {
			return nil
		}
		changed = append(changed, name)
	}
	return changed
}

// mentions counts a word anywhere, comments and JSX tags included.
func mentions(text []byte, name string) (count int) {
	for field := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r < 0x80 && !isWordByte(byte(r)) }) {
		if string(field) == name {
			count++
		}
	}
	return count
}

// exportedBodies splits a file into the bodies of its exported functions and the rest, which is nil if in doubt.
func exportedBodies(src []byte, jsx bool) (bodies map[string][]byte, rest []byte) {
	t, windows := tokens{src: src}, 0
	l := lexer{src: src, jsx: jsx, comment: func([]byte) {}, flush: func(list []token) { t.list, windows = list, windows+1 }}
	if l.run(); l.confused || windows > 1 {
		return nil, nil
	}
	t.pair()
	bodies, rest = map[string][]byte{}, []byte{}
	kept := int32(0)
	for i := 0; i < len(t.list); i = t.after(i) {
		if !t.is(i, "export") {
			continue
		}
		if name, open := t.exportedFunction(i + 1); open > 0 && t.mate(open) < len(t.list) && bodies[name] == nil {
			start, end := t.list[open].end, t.list[t.mate(open)].start
			bodies[name], rest, kept, i = src[start:end], append(rest, src[kept:start]...), end, open
		}
	}
	return bodies, append(rest, src[kept:]...)
}

// exportedFunction recognises `function name(…) {` and `const name = (…) => {`, and gives the index of the brace, or 0.
func (t *tokens) exportedFunction(i int) (name string, open int) {
	skip := func(optional string) {
		if t.is(i, optional) {
			i++
		}
	}
	skip("async")
	arrow := t.is(i, "const") && t.kind(i+2) == '='
	if !arrow && !t.is(i, "function") || t.kind(i+1) != word {
		return "", 0
	}
	if name, i = t.text(i+1), i+2; arrow {
		i++
		skip("async")
	}
	if t.kind(i) != '(' {
		return "", 0
	}
	// Only a plain return type is passed over, since any other may hold braces of its own.
	if i = t.after(i); t.kind(i) == ':' && t.kind(i+1) == word {
		for i += 2; t.kind(i) == word && !t.is(i, "export") || bytes.IndexByte([]byte(".<>,[]|"), t.kind(i)) >= 0; {
			i++
		}
		if last := t.kind(i - 1); last != word && last != '>' && last != ']' {
			return "", 0
		}
	}
	if arrow {
		if t.kind(i) != '=' || t.kind(i+1) != '>' {
			return "", 0
		}
		i += 2
	}
	if t.kind(i) != '{' {
		return "", 0
	}
	return name, i
}
