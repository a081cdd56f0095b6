package tools

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type sample struct {
	Text   string            `json:"text" jsonschema:"maxLength=200" jsonschema_description:"Some text."`
	Kind   string            `json:"kind,omitempty" jsonschema:"enum=red,enum=green"`
	Count  int               `json:"count,omitempty" jsonschema:"minimum=0,maximum=9"`
	Share  *float64          `json:"share,omitempty"`
	On     bool              `json:"on,omitempty"`
	Words  []string          `json:"words,omitempty" jsonschema:"maxItems=3"`
	Files  []Inline          `json:"files,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

func drawSample(t *rapid.T) sample {
	text := rapid.OneOf(rapid.StringMatching(`[^\x00]{0,20}`), rapid.SampledFrom([]string{`["a"]`, `"a"`, "null", "7", "{}", " true "}))
	file := rapid.Custom(func(t *rapid.T) Inline {
		return Inline{text.Draw(t, "name"), rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(t, "data")}
	})
	return sample{
		text.Draw(t, "text"), rapid.SampledFrom([]string{"", "red", "green"}).Draw(t, "kind"), rapid.IntRange(0, 9).Draw(t, "count"),
		rapid.Ptr(rapid.Float64Range(-1e300, 1e300), true).Draw(t, "share"), rapid.Bool().Draw(t, "on"),
		rapid.SliceOfN(text, 1, 3).Draw(t, "words"), rapid.SliceOfN(file, 1, 3).Draw(t, "files"), rapid.MapOfN(text, text, 1, 2).Draw(t, "labels"),
	}
}

// stringify wraps any of the values that are not strings in a string, at any depth.
func stringify(t *rapid.T, value json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case value[0] == '"':
		return value
	case json.Unmarshal(value, &fields) == nil:
		for _, name := range []string{"count", "share", "on", "words", "files", "labels"} {
			if fields[name] != nil {
				fields[name] = stringify(t, fields[name])
			}
		}
		value, _ = json.MarshalIndent(fields, "", " ")
	case json.Unmarshal(value, &items) == nil:
		for i := range items {
			items[i] = stringify(t, items[i])
		}
		value, _ = json.Marshal(items)
	}
	if rapid.Bool().Draw(t, "as a string") {
		value, _ = json.Marshal(string(value))
	}
	return value
}

// Field fault 19.
func TestStringifiedArgumentsDecodeAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawSample(t)
		plain, _ := json.Marshal(want)
		sent := stringify(t, plain)
		var got sample
		if err := decode(sent, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gave %+v, %v", sent, got, err)
		}
	})
}

func TestAnyValueFitsOrItsFieldIsNamed(t *testing.T) {
	values := rapid.SampledFrom([]string{
		`null`, `""`, `"null"`, `"x"`, `-1`, `1.5`, `1e400`, `9007199254740993`, `true`, `[]`, `[null]`, `[[1]]`, `"[1"`,
		`{}`, `{"a": 1}`, `[{}]`, `[{"name": "a", "base64": "!"}]`, `"\u0000"`, `"\"\\\"1\\\"\""`,
	})
	rapid.Check(t, func(t *rapid.T) {
		field := rapid.SampledFrom(fieldsOf(inputSchema(reflect.TypeFor[sample]()))).Draw(t, "field")
		sent := `{"text": "x", "` + field + `": ` + values.Draw(t, "value") + `}`
		if err := decode([]byte(sent), &sample{}); err != nil && (!strings.HasPrefix(err.Error(), field) || strings.Contains(err.Error(), "Go ")) {
			t.Fatalf("%s gave: %v", sent, err)
		}
	})
}

func TestDecodeErrorsSayWhatToSend(t *testing.T) {
	for sent, want := range map[string]string{
		``:                                 "text is missing. Some text.",
		`[]`:                               "arguments must be a JSON object with the fields text, kind",
		`{"text": 7}`:                      "text must be a string",
		`{"text": "", "word": []}`:         `unknown field "word": did you mean`,
		`{"message": ""}`:                  `unknown field "message": did you mean "text"? Known: text, kind`,
		`{"text": "", "kind": "blue"}`:     `kind must be one of red, green, not "blue"`,
		`{"text": "", "count": "10"}`:      "count must be at most 9",
		`{"text": "", "count": 1.5}`:       "count must be a whole number",
		`{"text": "", "words": "a, b"}`:    "words must be a list",
		`{"text": "", "words": "[1]"}`:     "words[0] must be a string",
		`{"text": "", "files": [{}]}`:      "files[0].name is missing",
		`{"text": "", "labels": "a=b"}`:    "labels must be a JSON object",
		`{"text": "", "words": [1,2,3,4]}`: "words has 4 items, and the limit is 3",
	} {
		if err := decode([]byte(sent), &sample{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", sent, err, want)
		}
	}
}

func TestAFieldIsTakenInSnakeOrCamelCase(t *testing.T) {
	var try TryIn
	if err := decode([]byte(`{"max_tests": 3, "maxSeconds": 4}`), &try); err != nil || try.MaxTests != 3 || try.MaxSeconds != 4 {
		t.Errorf("got %+v, %v", try, err)
	}
	var read ReadIn
	if err := decode([]byte(`{"uri": "u", "maxBytes": 500}`), &read); err != nil || read.MaxBytes != 500 {
		t.Errorf("got %+v, %v", read, err)
	}
	if err := decode([]byte(`{"max_tests": 3, "maxTests": 4}`), &try); err == nil {
		t.Error("one of two values was dropped in silence")
	}
}
