package plain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"keel/config/spelling"
)

// The limits of one YAML document. Aliases count each time that they are used.
const (
	maxYAML  = 2 << 20
	maxNodes = 100_000
	maxDepth = 40
)

// toYAML writes a value under its JSON names, in the order of its fields.
func toYAML(value any) (string, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return emit(nodeOf(decoder))
}

// nodeOf reads the next value of valid JSON.
func nodeOf(decoder *json.Decoder) *yaml.Node {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case json.Delim:
		node := &yaml.Node{Kind: map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[token]}
		for decoder.More() {
			node.Content = append(node.Content, nodeOf(decoder))
		}
		_, _ = decoder.Token()
		return node
	case string:
		return textNode(token)
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// A block of lines cannot keep these as they are.
	if strings.TrimLeft(text, " \t\n") != text || strings.HasSuffix(text, "\n\n") || strings.ContainsAny(text, "\r\u0085\u2028\u2029") || text == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func emit(node *yaml.Node) (string, error) {
	if len(node.Content) == 0 {
		return "", nil
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return text.String(), err
}

// parseYAML returns the mapping that a text holds. An empty text holds an empty one.
func parseYAML(text string) (*yaml.Node, error) {
	if len(text) > maxYAML {
		return nil, fmt.Errorf("it has more than %d MB of YAML", maxYAML>>20)
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			budget := maxNodes
			return mapping, measure(mapping, &budget, maxDepth)
		case err != nil && strings.Contains(text, "\u00a0"):
			return nil, fmt.Errorf("%w: it has no-break spaces, as text from a web page does: replace them with plain ones", err)
		case err != nil:
			return nil, fmt.Errorf("%w: indent with spaces, and put a value in quotes if it holds \": \" or starts with a sign such as { or *", err)
		case document.Content[0].Tag == "!!null":
		case document.Content[0].Kind != yaml.MappingNode || len(mapping.Content) > 0:
			return nil, fmt.Errorf("line %d: a file holds one item, as lines of \"field: value\"", document.Content[0].Line)
		default:
			mapping = document.Content[0]
		}
	}
}

// measure refuses what aliases or nesting would blow up, and a key that is given twice.
func measure(node *yaml.Node, budget *int, depth int) error {
	if *budget -= 1 + len(node.Value)/64; *budget < 0 || depth < 0 {
		return fmt.Errorf("line %d: it has more than %d values, or more than %d levels", node.Line, maxNodes, maxDepth)
	} else if node.Alias != nil {
		return measure(node.Alias, budget, depth-1)
	}
	seen := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if seen[child.Value] {
				return fmt.Errorf("line %d: %.80q is given twice: keep one", child.Line, child.Value)
			}
			seen[child.Value] = true
		}
		if err := measure(child, budget, depth-1); err != nil {
			return err
		}
	}
	return nil
}

// fromYAML fills a struct by its JSON names. The field's type says how a value is read, so that `model: 4.10` stays that text.
func fromYAML[T any](text string, into *T) error {
	node, err := parseYAML(text)
	if err != nil {
		return err
	}
	return fill(node, "", reflect.ValueOf(into).Elem())
}

func fill(node *yaml.Node, field string, into reflect.Value) error {
	if node.Alias != nil {
		node = node.Alias
	}
	wrong := func(shape string) error { return fmt.Errorf("line %d: %s must be %s", node.Line, field, shape) }
	switch kind := into.Kind(); {
	case node.Tag == "!!null":
	case into.Type() == reflect.TypeFor[json.RawMessage]():
		into.SetBytes(jsonOf(node))
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return fill(node, field, into.Elem())
	case kind == reflect.Struct || kind == reflect.Map:
		if node.Kind != yaml.MappingNode {
			return wrong(`indented lines of "name: value"`)
		}
		return fillMapping(node, into)
	case kind == reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			return wrong("a list, such as [a, b]")
		}
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i, child := range node.Content {
			if err := fill(child, "each item of "+field, into.Index(i)); err != nil {
				return err
			}
		}
	case kind == reflect.String:
		if node.Kind != yaml.ScalarNode || strings.ContainsRune(node.Value, 0) {
			return wrong("text: put it in quotes")
		}
		into.SetString(node.Value)
	case kind == reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			return wrong("true or false")
		}
	case json.Unmarshal([]byte(node.Value), into.Addr().Interface()) != nil || strings.HasPrefix(node.Value, "-"):
		return wrong("a plain number that is not negative, such as 20")
	}
	return nil
}

func fillMapping(node *yaml.Node, into reflect.Value) error {
	fields := map[string]reflect.Value{}
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	} else {
		for _, f := range reflect.VisibleFields(into.Type()) {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
				fields[name] = into.FieldByIndex(f.Index)
			}
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0].Value, fields[strings.ToLower(pair[0].Value)]
		if into.Kind() == reflect.Map {
			value = reflect.New(into.Type().Elem()).Elem()
		} else if !value.IsValid() {
			return fmt.Errorf("line %d: unknown field %.80q: %s", pair[0].Line, key, spelling.Hint(key[:min(len(key), 80)], slices.Sorted(maps.Keys(fields))))
		}
		if err := fill(pair[1], key, value); err != nil {
			return err
		} else if into.Kind() == reflect.Map {
			into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), value)
		}
	}
	return nil
}

// jsonOf converts a value of no fixed shape, and keeps the order of its keys.
func jsonOf(node *yaml.Node) []byte {
	var parts [][]byte
	for i, child := range node.Content {
		if part := jsonOf(child); node.Kind != yaml.MappingNode {
			parts = append(parts, part)
		} else if i%2 == 1 {
			parts = append(parts, slices.Concat(jsonOf(textNode(node.Content[i-1].Value)), []byte(":"), part))
		}
	}
	switch bare := []byte(strings.ToLower(node.Value)); {
	case node.Alias != nil:
		return jsonOf(node.Alias)
	case node.Kind == yaml.MappingNode:
		return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(",")))
	case node.Kind == yaml.SequenceNode:
		return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(",")))
	case node.Tag == "!!null":
		return []byte("null")
	case node.Tag != "!!str" && json.Valid(bare):
		return bare
	}
	quoted, _ := json.Marshal(node.Value)
	return quoted
}
