package clients

import (
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"keel/config/pattern"
)

type tomlDocument struct {
	text string
	// items are the headers and the keys, those in inline tables too, in the file's order.
	items []tomlItem
}

type tomlItem struct {
	// path is the whole key, of which the first scope parts come from the enclosing table.
	path  []string
	scope int
	// kind is Table or ArrayTable for a header, and else that of the value.
	kind  unstable.Kind
	value string
	// start is where a string or inline table begins. end is on the item's last line.
	start, end int
	empty      bool
}

func parseTOML(text string) (document, error) {
	// The decoder knows the rules that the parser does not, such as that no key is defined twice.
	if err := toml.Unmarshal([]byte(text), &struct{}{}); err != nil {
		if failure, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := failure.Position()
			return nil, unreadable(line, strings.TrimPrefix(failure.Error(), "toml: "))
		}
		return nil, err
	}
	doc := &tomlDocument{text: text}
	var parser unstable.Parser
	var table []string
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			doc.addKey(table, node)
			continue
		}
		header := tomlItem{kind: node.Kind}
		for key := node.Key(); key.Next(); {
			header.path, header.end = append(header.path, string(key.Node().Data)), endOf(key.Node())
		}
		table, header.scope = header.path, len(header.path)
		doc.items = append(doc.items, header)
	}
	return doc, parser.Error()
}

func endOf(node *unstable.Node) int { return int(node.Raw.Offset + node.Raw.Length) }

func (d *tomlDocument) addKey(table []string, node *unstable.Node) {
	value := node.Value()
	item := tomlItem{
		path: slices.Clone(table), scope: len(table), kind: value.Kind, value: string(value.Data),
		start: int(value.Raw.Offset), end: endOf(node), empty: value.Child() == nil,
	}
	for key := node.Key(); key.Next(); {
		item.path = append(item.path, string(key.Node().Data))
	}
	d.items = append(d.items, item)
	for child := value.Children(); value.Kind == unstable.InlineTable && child.Next(); {
		d.addKey(item.path, child.Node())
	}
}

func startsWith(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (d *tomlDocument) lookUp(path ...string) (string, bool) {
	for _, item := range d.items {
		if startsWith(item.path, path) {
			if item.kind == unstable.String && len(item.path) == len(path) {
				return item.value, true
			}
			return "", true
		}
	}
	return "", false
}

func (d *tomlDocument) set(f field) (splice, error) {
	newline, table := newlineOf(d.text), f.path[:len(f.path)-1]
	assignment := func(scope int) string { return dotted(f.path[scope:]) + " = " + f.literal }
	// An inline table is closed to additions from outside, so the innermost one on the path takes the key.
	for _, item := range slices.Backward(d.items) {
		switch {
		case !startsWith(f.path, item.path), item.kind == unstable.Table:
		case len(item.path) == len(f.path) && item.kind == unstable.String:
			return splice{item.start, item.end, f.literal}, nil
		case item.kind != unstable.InlineTable:
			return splice{}, unreadable(lineOf(d.text, item.end), dotted(item.path)+" must be a table")
		case item.empty:
			return splice{item.start + 1, item.start + 1, " " + assignment(len(item.path)) + " "}, nil
		default:
			return splice{item.start + 1, item.start + 1, " " + assignment(len(item.path)) + ","}, nil
		}
	}
	// A table that a header or dotted keys have defined takes it after its last line.
	for _, item := range slices.Backward(d.items) {
		if startsWith(item.path, table) && item.scope <= len(table) {
			rest, _, _ := strings.Cut(d.text[item.end:], "\n")
			at := item.end + len(strings.TrimSuffix(rest, "\r"))
			return splice{at, at, newline + assignment(item.scope)}, nil
		}
	}
	var gap string
	for d.text != "" && !strings.HasSuffix(d.text+gap, newline+newline) {
		gap += newline
	}
	return splice{len(d.text), len(d.text), gap + "[" + dotted(table) + "]" + newline + assignment(len(table)) + newline}, nil
}

var bareKey = pattern.Lazy(`^[\w-]+$`)

func dotted(path []string) string {
	keys := slices.Clone(path)
	for i, key := range keys {
		if !bareKey().MatchString(key) {
			keys[i] = quote(key)
		}
	}
	return strings.Join(keys, ".")
}
