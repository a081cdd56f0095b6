package tools

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/invopop/jsonschema"

	"keel/config/spelling"
)

// decode fills in from a tool's arguments, or says which field is wrong and what it should be.
func decode[In any](arguments json.RawMessage, in *In) error {
	if isNull(arguments) {
		arguments = json.RawMessage("{}")
	}
	conformed, err := conform("arguments", inputSchema(reflect.TypeFor[In]()), bytes.TrimSpace(arguments))
	if err != nil {
		return err
	}
	return json.Unmarshal(conformed, in)
}

func isNull(value json.RawMessage) bool {
	value = bytes.TrimSpace(value)
	return len(value) == 0 || string(value) == "null"
}

// conform checks a value against its schema. Some clients send every value as a string
// that holds JSON, so a string is unwrapped where the schema wants something else.
func conform(field string, schema *jsonschema.Schema, value json.RawMessage) (json.RawMessage, error) {
	var text string
	isString := bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil
	if schema.Type == "string" && isString {
		return conformString(field, schema, value, text)
	}
	if isString {
		value = json.RawMessage(strings.TrimSpace(text))
	}
	var (
		fields map[string]json.RawMessage
		items  []json.RawMessage
		number float64
		truth  bool
	)
	fits := func(kind string, into any) bool {
		return schema.Type == kind && !isNull(value) && json.Unmarshal(value, into) == nil
	}
	switch {
	case schema.Properties == nil && fits("object", &fields):
		return conformMap(field, schema.AdditionalProperties, fields)
	case fits("object", &fields):
		return conformObject(field, schema, fields)
	case fits("array", &items):
		return conformArray(field, schema, items)
	case fits("number", &number), fits("integer", &number) && number == math.Trunc(number) && math.Abs(number) < 1<<53:
		return conformNumber(field, schema, number)
	case fits("boolean", &truth):
		return value, nil
	}
	return nil, fmt.Errorf("%s must be %s", field, shape(schema))
}

func shape(schema *jsonschema.Schema) string {
	switch schema.Type {
	case "array":
		return "a list, such as [...], of which each item is " + shape(schema.Items)
	case "object":
		if schema.Properties == nil {
			return "a JSON object"
		}
		return "a JSON object with the fields " + strings.Join(fieldsOf(schema), ", ")
	case "integer":
		return "a whole number"
	case "boolean":
		return "true or false"
	}
	return "a " + schema.Type
}

func fieldsOf(schema *jsonschema.Schema) []string {
	return slices.Collect(schema.Properties.KeysFromOldest())
}

func conformString(field string, schema *jsonschema.Schema, value json.RawMessage, text string) (json.RawMessage, error) {
	if schema.MaxLength != nil && uint64(len(text)) > *schema.MaxLength {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d: shorten it, or attach the rest as a file", field, len(text), *schema.MaxLength)
	}
	if strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s holds a NUL character: pass text", field)
	}
	if schema.ContentEncoding == "base64" {
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return nil, fmt.Errorf("%s must be padded standard base64, with no data: prefix: %w", field, err)
		}
	}
	if len(schema.Enum) == 0 {
		return value, nil
	}
	var options []string
	for _, option := range schema.Enum {
		if options = append(options, fmt.Sprint(option)); strings.EqualFold(fmt.Sprint(option), text) {
			return json.Marshal(option)
		}
	}
	return nil, fmt.Errorf("%s must be one of %s, not %.80q", field, strings.Join(options, ", "), text)
}

func conformNumber(field string, schema *jsonschema.Schema, number float64) (json.RawMessage, error) {
	if least, err := schema.Minimum.Float64(); err == nil && number < least {
		return nil, fmt.Errorf("%s must be at least %s", field, schema.Minimum)
	}
	if most, err := schema.Maximum.Float64(); err == nil && number > most {
		return nil, fmt.Errorf("%s must be at most %s", field, schema.Maximum)
	}
	return json.RawMessage(strconv.FormatFloat(number, 'f', -1, 64)), nil
}

func conformArray(field string, schema *jsonschema.Schema, items []json.RawMessage) (_ json.RawMessage, err error) {
	if schema.MaxItems != nil && uint64(len(items)) > *schema.MaxItems {
		return nil, fmt.Errorf("%s has %d items, and the limit is %d", field, len(items), *schema.MaxItems)
	}
	for i, item := range items {
		if items[i], err = conform(fmt.Sprintf("%s[%d]", field, i), schema.Items, item); err != nil {
			return nil, err
		}
	}
	return json.Marshal(items)
}

// conformMap checks an object whose names are free. With no schema, so are its values.
func conformMap(field string, schema *jsonschema.Schema, fields map[string]json.RawMessage) (_ json.RawMessage, err error) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if schema != nil && err == nil {
			fields[name], err = conform(fmt.Sprintf("%s.%.80s", field, name), schema, fields[name])
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func conformObject(field string, schema *jsonschema.Schema, fields map[string]json.RawMessage) (_ json.RawMessage, err error) {
	prefix := strings.TrimPrefix(field+".", "arguments.")
	respell(schema, fields)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, known := schema.Properties.Get(name)
		switch {
		case !known:
			return nil, fmt.Errorf("unknown field %.80q: %s", prefix+name, meant(name[:min(len(name), 80)], schema, fields))
		case isNull(fields[name]), len(property.Enum) > 0 && string(fields[name]) == `""`:
			delete(fields, name)
		default:
			if fields[name], err = conform(prefix+name, property, fields[name]); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range schema.Required {
		if fields[name] == nil {
			return nil, fmt.Errorf("%s%s is missing. %s", prefix, name, schema.Properties.Value(name).Description)
		}
	}
	return json.Marshal(fields)
}

// respell takes max_tests for maxTests and the reverse, since the tools have names of both kinds.
func respell(schema *jsonschema.Schema, fields map[string]json.RawMessage) {
	for known := range schema.Properties.KeysFromOldest() {
		var other []byte
		for i := 0; i < len(known); i++ {
			if c := rune(known[i]); unicode.IsUpper(c) {
				other = append(other, '_', byte(unicode.ToLower(c)))
			} else if c == '_' && i+1 < len(known) {
				i++
				other = append(other, byte(unicode.ToUpper(rune(known[i]))))
			} else {
				other = append(other, known[i])
			}
		}
		if value, given := fields[string(other)]; given && fields[known] == nil {
			delete(fields, string(other))
			fields[known] = value
		}
	}
}

// meant guesses at an unknown field: it is likeliest a near spelling, and then the required field that is missing.
// A guess may be wrong, so the list follows, and the next call can be right in any case.
func meant(typed string, schema *jsonschema.Schema, fields map[string]json.RawMessage) string {
	known := fieldsOf(schema)
	guess := spelling.Nearest(typed, known)
	if missing := slices.DeleteFunc(slices.Clone(schema.Required), func(name string) bool { return fields[name] != nil }); guess == "" && len(missing) == 1 {
		guess = missing[0]
	}
	if guess == "" {
		return "known: " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q? Known: %s", guess, strings.Join(known, ", "))
}
