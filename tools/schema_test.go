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
	if schema.Items != nil {
		checkArgument(t, path+"[]", schema.Items)
	}
	for name, field := range schema.Properties.FromOldest() {
		checkArgument(t, path+"."+name, field)
	}
}

func TestToolsFitTheirBudget(t *testing.T) {
	size := 0
	for _, tool := range All() {
		schema, err := json.Marshal(tool.InputSchema())
		if err != nil {
			t.Fatal(err)
		}
		size += len(tool.Name) + len(tool.Description) + len(schema)
	}
	if t.Logf("%d tools take %d bytes", len(All()), size); len(All()) > 40 || size > 40_000 {
		t.Error("the limits are 40 tools and 40 KB")
	}
}
