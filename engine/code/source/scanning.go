package source

// Arguments gives the text between the brackets of the call that opens at src[open], cut short
// if it is long. It says false if no bracket opens there.
func Arguments(src []byte, open int) (text []byte, isCall bool) {
	if open >= len(src) || src[open] != '(' {
		return nil, false
	}
	text = src[open+1 : min(open+maxPathText, len(src))]
	depth := 0
	for i, c := range text {
		switch c {
		case '(':
			depth++
		case ')':
			if depth--; depth < 0 {
				return text[:i], true
			}
		}
	}
	return text, true
}

// RefSet keeps a scanner from noting the same reference twice. Its zero value is ready.
type RefSet struct{ seen map[refKey]bool }

type refKey struct {
	kind uint8
	text string
}

// Add appends a reference without names to f, unless it has done so before.
func (r *RefSet) Add(f *Facts, kind uint8, text []byte) {
	if r.seen[refKey{kind, string(text)}] {
		return
	}
	if r.seen == nil {
		r.seen = map[refKey]bool{}
	}
	key := refKey{kind, string(text)}
	r.seen[key] = true
	f.Refs = append(f.Refs, Ref{Kind: kind, Text: key.text})
}
