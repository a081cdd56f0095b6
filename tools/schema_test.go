package tools

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
)

// Field fault 20.
func TestSchemasArePlainObjects(t *testing.T) {
	for _, tool := range slices.Concat(All(), ForTurns()) {
		if !regexp.MustCompile(`^[a-z_]{1,40}$`).MatchString(tool.Name) || tool.Description == "" {
			t.Errorf("%q needs a plain name and a description", tool.Name)
		}
		for _, schema := range []*jsonschema.Schema{tool.InputSchema(), tool.OutputSchema()} {
			if schema.Type != "object" || len(slices.Concat(schema.OneOf, schema.AnyOf, schema.AllOf)) > 0 {
				t.Errorf("a schema of %s is not a plain object", tool.Name)
			}
		}
		checkArgument(t, tool.Name, tool.InputSchema())
	}
}

// checkArgument holds an input to the shapes that every client passes on, and that decode knows.
func checkArgument(t *testing.T, path string, schema *jsonschema.Schema) {
	if !slices.Contains(strings.Fields("object array string number integer boolean"), schema.Type) {
		t.Errorf("%s has no single type", path)
	}
	// The rest of JSON Schema is refused by Gemini's own schema type, and a long bound by llama.cpp.
	encoded, _ := json.Marshal(schema)
	var keywords map[string]json.RawMessage
	_ = json.Unmarshal(encoded, &keywords)
	for keyword, value := range keywords {
		if !slices.Contains(strings.Fields("type description enum items properties required minimum maximum minLength maxLength minItems maxItems"), keyword) ||
			(keyword == "maxLength" || keyword == "maxItems") && len(value) > 3 {
			t.Errorf("%s has %s: %s", path, keyword, value)
		}
	}
	if schema.Items != nil {
		checkArgument(t, path+"[]", schema.Items)
	}
	for name, field := range schema.Properties.FromOldest() {
		if checkArgument(t, path+"."+name, field); !regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]{0,63}$`).MatchString(name) {
			t.Errorf("%s.%s is not a name that every API takes", path, name)
		}
	}
}

func TestToolsFitTheirBudget(t *testing.T) {
	size := 0
	for _, tool := range All() {
		schema, err := json.Marshal(tool.InputSchema())
		if err != nil {
			t.Fatal(err)
		}
		if len(schema) > 4000 {
			t.Errorf("%s has a schema of %d bytes, from which codex would drop every description", tool.Name, len(schema))
		}
		size += len(tool.Name) + len(tool.Description) + len(schema)
	}
	if t.Logf("%d tools take %d bytes", len(All()), size); len(All()) > 40 || size > 40_000 {
		t.Error("the limits are 40 tools and 40 KB")
	}
}
