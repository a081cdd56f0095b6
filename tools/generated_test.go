package tools

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"keel/resources"
)

var update = flag.Bool("update", false, "write the generated files")

// TestGenerated keeps the schemas' snapshots and docs/tools.md current.
func TestGenerated(t *testing.T) {
	files := map[string]string{"../docs/tools.md": reference()}
	old, _ := filepath.Glob("schemas/*")
	for _, path := range old {
		files[path] = ""
	}
	for _, tool := range slices.Concat(All(), ForTurns()) {
		for side, schema := range map[string]*jsonschema.Schema{"input": tool.InputSchema(), "output": tool.OutputSchema()} {
			path, text := "schemas/"+tool.Name+tool.variant+"."+side+".json", snapshot(t, schema)
			if files[path] != "" && files[path] != text {
				t.Errorf("two different tools are named %s", tool.Name)
			}
			files[path] = text
		}
	}
	for path, want := range files {
		got, err := os.ReadFile(path)
		switch {
		case err == nil && want != "" && strings.ReplaceAll(string(got), "\r\n", "\n") == want:
		case !*update:
			err = fmt.Errorf("%s is stale: run `go generate ./tools`", path)
		case want == "":
			err = os.Remove(path)
		default:
			err = os.WriteFile(path, []byte(want), 0o644)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

// snapshot puts each property on a line of its own, which reads well in a diff and adds few bytes to scan.
func snapshot(t *testing.T, schema *jsonschema.Schema) string {
	encode := func(value any) string {
		data, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	var lines []string
	for name, property := range schema.Properties.FromOldest() {
		lines = append(lines, "\t"+encode(name)+":"+encode(property))
	}
	return strings.Replace(encode(schema), encode(schema.Properties), "{\n"+strings.Join(lines, ",\n")+"\n}", 1) + "\n"
}

func reference() string {
	var page strings.Builder
	page.WriteString("# Tools and resources\n\n" +
		"`go generate ./tools` writes this page from the code. The whole schemas are in [tools/schemas](../tools/schemas), and\n" +
		"[clients.md](guides/clients.md) says how to connect.\n")
	heading := ""
	for _, tool := range slices.Concat(All(), ForTurns()) {
		next := "Toolset `" + tool.Toolset + "`"
		if tool.Toolset == "" {
			next = "An agent's tools during its turn"
		}
		if next != heading {
			heading = next
			fmt.Fprintf(&page, "\n## %s\n", heading)
		}
		fmt.Fprintf(&page, "\n### %s\n\n%s\n\n%s\n", tool.Name, tool.Description, effects(tool.Effect))
		if input := tool.InputSchema(); input.Properties.Len() > 0 {
			page.WriteString("\n| Argument | Type | |\n|---|---|---|\n")
			describeFields(&page, "", input)
		}
		fmt.Fprintf(&page, "\nResult: `%s`.\n", strings.Join(fieldsOf(tool.OutputSchema()), "`, `"))
	}
	page.WriteString("\n## Resources\n\n| URI | Type | |\n|---|---|---|\n")
	for _, r := range resources.All() {
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", r.URI, r.MIME, r.Description)
	}
	return page.String()
}

func effects(effect Effect) string {
	said := []string{"It only reads."}
	if effect&Writes != 0 {
		said = []string{"`--read-only` leaves it out."}
	}
	for i, sentence := range []string{"It may replace or remove data.", "It is safe to repeat.", "It may reach a model or another service.", "After 20 s it returns a `task` for `wait`."} {
		if effect&[]Effect{Destroys, Repeatable, ReachesOut, Slow}[i] != 0 {
			said = append(said, sentence)
		}
	}
	return strings.Join(said, " ")
}

func describeFields(page *strings.Builder, prefix string, object *jsonschema.Schema) {
	for name, field := range object.Properties.FromOldest() {
		kind := typeName(field)
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		fmt.Fprintf(page, "| `%s%s` | %s | %s |\n", prefix, name, kind, strings.ReplaceAll(field.Description, "|", `\|`))
		if inner := cmp.Or(field.Items, field); inner.Properties != nil {
			describeFields(page, prefix+name+".", inner)
		}
	}
}

func typeName(field *jsonschema.Schema) string {
	var options []string
	for _, option := range field.Enum {
		options = append(options, fmt.Sprintf("`%v`", option))
	}
	if field.Items != nil {
		return "list of " + typeName(field.Items)
	}
	return cmp.Or(strings.Join(options, ", "), field.Type)
}
