package tools

import (
	"embed"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/invopop/jsonschema"

	"keel/policy"
)

// The snapshots show a change of schema in review, and spare each start the reflection.
//
//go:generate go test . -run TestGenerated -update
//go:embed schemas
var snapshots embed.FS

// Schemas returns the JSON of [Tool.InputSchema] and [Tool.OutputSchema].
func (t Tool) Schemas() (input, output json.RawMessage, err error) {
	input, inputErr := snapshots.ReadFile("schemas/" + t.Name + t.variant + ".input.json")
	output, outputErr := snapshots.ReadFile("schemas/" + t.Name + t.variant + ".output.json")
	if inputErr != nil || outputErr != nil {
		return nil, nil, fmt.Errorf("the tool %s has no schemas: run `go generate ./tools`", t.Name)
	}
	return input, output, nil
}

// InputSchema describes the tool's arguments.
func (t Tool) InputSchema() *jsonschema.Schema { return portable(inputSchema(t.in)) }

// portable takes out the keywords for which some model's server refuses the whole request. decode still enforces them.
// Gemini's own schema type has no additionalProperties or contentEncoding, and llama.cpp unrolls a bound into its grammar.
func portable(schema *jsonschema.Schema) *jsonschema.Schema {
	const longestBound = 500
	schema.AdditionalProperties, schema.ContentEncoding = nil, ""
	for _, bound := range []**uint64{&schema.MaxLength, &schema.MaxItems} {
		if *bound != nil && **bound > longestBound {
			*bound = nil
		}
	}
	if schema.Items != nil {
		portable(schema.Items)
	}
	for _, field := range schema.Properties.FromOldest() {
		portable(field)
	}
	return schema
}

// OutputSchema describes the tool's result. It requires no field and allows more,
// since a result leaves out what does not apply.
func (t Tool) OutputSchema() *jsonschema.Schema {
	schema := schemaOf(t.out, jsonschema.Reflector{AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true, Mapper: rawAsObject})
	if t.Effect&Slow != 0 {
		schema.Properties.Set("task", &jsonschema.Schema{Type: "string", Description: "Set, alone, when the work goes on: pass it to wait."})
	}
	return schema
}

func inputSchema(t reflect.Type) *jsonschema.Schema {
	return schemaOf(t, jsonschema.Reflector{Mapper: func(t reflect.Type) *jsonschema.Schema {
		switch t {
		case reflect.TypeFor[policy.Provider]():
			return choice(policy.Providers())
		case reflect.TypeFor[policy.Auth]():
			return choice(policy.Auths())
		case reflect.TypeFor[policy.WorkKind]():
			return choice(policy.WorkKinds())
		}
		return rawAsObject(t)
	}})
}

func choice[T ~string](options []T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, option := range options {
		schema.Enum = append(schema.Enum, string(option))
	}
	return schema
}

// JSONSchemaExtend lists the providers.
func (OpenIn) JSONSchemaExtend(schema *jsonschema.Schema) {
	schema.Properties.Value("provider").Enum = choice(policy.Providers()).Enum
}

func rawAsObject(t reflect.Type) *jsonschema.Schema {
	if t == reflect.TypeFor[json.RawMessage]() {
		return &jsonschema.Schema{Type: "object"}
	}
	return nil
}

// schemaOf makes a plain object schema with no references, which every client loads.
func schemaOf(t reflect.Type, reflector jsonschema.Reflector) *jsonschema.Schema {
	reflector.DoNotReference, reflector.Anonymous = true, true
	schema := reflector.ReflectFromType(t)
	schema.Version = ""
	return schema
}
