package extend

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"keel/policy"
	"keel/turn/process"
)

const (
	maxStdout    = 20_000
	maxStderr    = 4000
	maxArguments = 1 << 20
	// maxVariable is the longest argument that also comes as a variable.
	maxVariable = 16 << 10
	maxSchema   = 16 << 10
)

// inputOf is a script's schema. With none, it takes no arguments.
func inputOf(x policy.Extension) json.RawMessage {
	if len(x.Input) == 0 {
		return json.RawMessage(`{"type":"object","properties":{},"additionalProperties":false}`)
	}
	return x.Input
}

func resolve(x policy.Extension) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if len(x.Input) > maxSchema {
		return nil, fmt.Errorf("it is larger than %d KB", maxSchema>>10)
	} else if err := json.Unmarshal(inputOf(x), &schema); err != nil {
		return nil, err
	} else if schema.Type != "object" {
		return nil, errors.New(`its type must be "object"`)
	} else if bytes.Contains(x.Input, []byte(`"$ref"`)) || bytes.Contains(x.Input, []byte(`"$dynamicRef"`)) {
		return nil, errors.New("not every model takes $ref: write the schema out")
	}
	for name, property := range schema.Properties {
		if kinds := " string number integer boolean array object null "; property != nil && property.Type != "" && !strings.Contains(kinds, " "+property.Type+" ") {
			return nil, fmt.Errorf("the type of %s is %q, and must be one of:%s", name, property.Type, strings.TrimRight(kinds, " "))
		}
	}
	// A misspelt argument should be refused, and not be passed over.
	schema.AdditionalProperties = cmp.Or(schema.AdditionalProperties, &jsonschema.Schema{Not: &jsonschema.Schema{}})
	return schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
}

// CheckInput refuses a script whose schema could not be served.
func CheckInput(x policy.Extension) error {
	if _, err := resolve(x); err != nil {
		return fmt.Errorf(`input must be a JSON Schema such as {"type":"object","properties":{"name":{"type":"string"}}}: %w`, err)
	}
	return nil
}

// conform checks arguments against a script's schema, and fills in its defaults.
func conform(x policy.Extension, arguments json.RawMessage) (json.RawMessage, error) {
	schema, err := resolve(x)
	if err != nil {
		return nil, CheckInput(x)
	} else if len(arguments) > maxArguments {
		return nil, fmt.Errorf("the arguments are larger than %d MB: pass the path of a file instead", maxArguments>>20)
	}
	var given map[string]json.RawMessage
	var value any = map[string]any{}
	if len(arguments) > 0 && string(arguments) != "null" {
		err = errors.Join(json.Unmarshal(arguments, &given), json.Unmarshal(arguments, &value))
	}
	if err = cmp.Or(err, schema.Validate(value)); err != nil {
		return nil, fmt.Errorf("the arguments do not fit the schema of %s: %w", x.Name, err)
	}
	// What was given is passed on as it was written, since a long number would not survive decoding.
	filled := map[string]json.RawMessage{}
	for name, property := range schema.Schema().Properties {
		if property.Default != nil {
			filled[name] = property.Default
		}
	}
	maps.Copy(filled, given)
	return json.Marshal(filled)
}

// variables gives each short argument as KEEL_ARG_NAME too, for a shell that has no JSON.
func variables(input json.RawMessage) (env []string) {
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(input, &arguments) // It is an object.
	room := 16 * maxVariable
	for name, argument := range arguments {
		text := string(argument)
		_ = json.Unmarshal(argument, &text) // Anything but a string stays JSON.
		name = policy.SecretName(name)
		if policy.ValidSecretName(name) == nil && len(text) <= min(maxVariable, room) && !strings.ContainsRune(text, 0) {
			env, room = append(env, "KEEL_ARG_"+name+"="+text), room-len(text)
		}
	}
	return env
}

// output is what a script or a hook came to.
type output struct {
	process.Exit
	stdout, stderr string
}

// run runs a script, or a hook's command, with input on stdin.
func (s Site) run(ctx context.Context, x policy.Extension, input json.RawMessage) (output, error) {
	l, err := s.prepare(ctx, x)
	if err != nil {
		return output{}, err
	}
	defer l.close()
	words := interpreterOf(x)
	file := filepath.Join(l.private, "script"+suffixFor(words[0]))
	code, _ := policy.Decode([]byte(cmp.Or(x.Code, x.Command))) // bash would take a carriage return for part of a word.
	if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
		return output{}, err
	}
	stdout, stderr := &process.Excerpt{Limit: maxStdout}, &process.Excerpt{Limit: maxStderr}
	l.Path, l.Args, l.Env = words[0], slices.Concat(words[1:], []string{file}), append(l.Env, variables(input)...)
	l.Stdin, l.Stdout, l.Stderr = bytes.NewReader(input), stdout, stderr
	exit, err := process.Run(ctx, l.Spec)
	return output{exit, shown(stdout), shown(stderr)}, err
}

func interpreterOf(x policy.Extension) []string {
	return strings.Fields(cmp.Or(strings.TrimSpace(x.Interpreter), "bash"))
}

// Runnable says why a script's interpreter would not be found in that environment.
func Runnable(x policy.Extension, env []string) error {
	if _, err := process.LookPath(interpreterOf(x)[0], env); err != nil && x.Kind == policy.Script {
		return fmt.Errorf("its interpreter cannot be run (%w): install it, or change interpreter", err)
	}
	return nil
}

// suffixFor serves the interpreters that go by a file's name.
func suffixFor(interpreter string) string {
	return map[string]string{"go": ".go", "java": ".java", "dart": ".dart", "deno": ".ts", "bun": ".ts", "tsx": ".ts", "uv": ".py", "pwsh": ".ps1"}[filepath.Base(interpreter)]
}

// failure says how a run went wrong, or is empty.
func (o output) failure(x policy.Extension) string {
	if o.TimedOut {
		return fmt.Sprintf("it was stopped at its time limit of %s", x.Timeout())
	} else if o.Code != 0 {
		return fmt.Sprintf("it exited with status %d", o.Code)
	}
	return ""
}

// shown is a child's output as a model may read it.
func shown(output *process.Excerpt) string { return strings.TrimSpace(policy.Visible(output.String())) }
