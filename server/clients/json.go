package clients

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const blank = " \t\r\n"

type jsonDocument struct {
	text string
	// root is nil for a blank file.
	root *hujson.Value
}

// parseJSON is for clients that themselves reject comments and trailing commas.
func parseJSON(text string) (document, error) {
	if strings.Trim(text, blank) != "" {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
			return nil, unreadable(lineOf(text, int(syntax.Offset)-1), syntax.Error())
		}
	}
	return parseJSONC(text)
}

func parseJSONC(text string) (document, error) {
	if strings.Trim(text, blank) == "" {
		return jsonDocument{text: text}, nil
	}
	root, err := hujson.Parse([]byte(text + "\n")) // A last comment needs its line break.
	if err != nil {
		return nil, fmt.Errorf("%s: %s", strings.TrimPrefix(err.Error(), "hujson: "), fixAndRetry)
	}
	return jsonDocument{text: text, root: &root}, nil
}

// descend follows path as far as it exists, and returns the rest.
func (d jsonDocument) descend(path []string) (*hujson.Value, []string) {
	at := d.root
	for ; at != nil && len(path) > 0; path = path[1:] {
		next := memberOf(at, path[0])
		if next == nil {
			break
		}
		at = next
	}
	return at, path
}

// memberOf finds the last member of that name, which is the one that clients use. "0" is a list's first item.
func memberOf(value *hujson.Value, name string) *hujson.Value {
	if list, ok := value.Value.(*hujson.Array); ok && name == "0" && len(list.Elements) > 0 {
		return &list.Elements[0]
	}
	if object, ok := value.Value.(*hujson.Object); ok {
		for i, member := range slices.Backward(object.Members) {
			if stringOf(&member.Name) == name {
				return &object.Members[i].Value
			}
		}
	}
	return nil
}

func stringOf(value *hujson.Value) string {
	if literal, ok := value.Value.(hujson.Literal); ok && literal.Kind() == '"' {
		return literal.String()
	}
	return ""
}

func (d jsonDocument) lookUp(path ...string) (string, bool) {
	if value, rest := d.descend(path); len(rest) == 0 {
		return stringOf(value), true
	}
	return "", false
}

func (d jsonDocument) set(f field) (splice, error) {
	newline, step := newlineOf(d.text), d.indentStep()
	at, rest := d.descend(f.path)
	if at == nil {
		return splice{len(d.text), len(d.text), nested(rest, f.literal, newline, step) + newline}, nil
	}
	if len(rest) == 0 {
		return splice{at.StartOffset, at.EndOffset, f.literal}, nil
	}
	object, ok := at.Value.(*hujson.Object)
	if !ok {
		name := cmp.Or(strings.Join(f.path[:len(f.path)-len(rest)], "."), "the file")
		return splice{}, unreadable(lineOf(d.text, at.StartOffset), name+" must be an object")
	}
	member := func(newline, step string) string {
		return newline + quote(rest[0]) + ": " + nested(rest[1:], f.literal, newline, step)
	}
	// The new member goes after the last one's comments, and before the space that closes the object.
	closing := at.EndOffset - 1
	end := len(strings.TrimRight(d.text[:closing], blank))
	outer := newline + d.indentAt(at.StartOffset)
	if len(object.Members) == 0 {
		if strings.Contains(d.text[end:closing], "\n") {
			return splice{end, end, member(outer+step, step)}, nil
		}
		return splice{end, end, member(outer+step, step) + outer}, nil
	}
	last := object.Members[len(object.Members)-1]
	addition := member(newline+d.indentAt(last.Name.StartOffset), step)
	if !strings.Contains(d.text[at.StartOffset:closing], "\n") {
		addition = member(" ", "")
	}
	if hasTrailingComma := last.Value.AfterExtra != nil; hasTrailingComma {
		return splice{end, end, addition + ","}, nil
	}
	return splice{last.Value.EndOffset, end, "," + d.text[last.Value.EndOffset:end] + addition}, nil
}

// nested writes literal inside one object for each key of path. The newline carries the indentation so far.
func nested(path []string, literal, newline, step string) string {
	if len(path) == 0 {
		return literal
	}
	return "{" + newline + step + quote(path[0]) + ": " + nested(path[1:], literal, newline+step, step) + newline + "}"
}

// indentAt returns the indentation of the line that holds offset.
func (d jsonDocument) indentAt(offset int) string {
	line := d.text[strings.LastIndexByte(d.text[:offset], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (d jsonDocument) indentStep() string {
	const usual = "  "
	if d.root != nil {
		if object, ok := d.root.Value.(*hujson.Object); ok && len(object.Members) > 0 {
			return cmp.Or(d.indentAt(object.Members[0].Name.StartOffset), usual)
		}
	}
	return usual
}
