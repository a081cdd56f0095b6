package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"keel/config/spelling"
	"keel/policy"
	"keel/turn/chat"
)

// A tool is one of the loop's own, or one that the turn's MCP endpoint serves.
type tool struct {
	chat.Tool
	// served is the tool's name at the endpoint.
	served string
	run    func(context.Context, json.RawMessage) (chat.Message, error)
	// withheld says that the tool did not fit the window.
	withheld bool
}

// own declares a tool by its argument type, and holds each call to that.
func own[In any](name, description string, run func(context.Context, In) (string, error)) tool {
	schema, _ := jsonschema.For[In](nil) // It fails only for types that JSON cannot hold.
	parameters, _ := json.Marshal(schema)
	return tool{Tool: chat.Tool{Name: name, Description: description, Parameters: parameters}, run: func(ctx context.Context, input json.RawMessage) (chat.Message, error) {
		var in In
		var given map[string]json.RawMessage
		if err := cmp.Or(json.Unmarshal(input, &in), json.Unmarshal(input, &given)); err != nil {
			return chat.Message{}, fmt.Errorf("the arguments do not fit the schema: %w", err)
		}
		for name := range given { // Go would read "Path" as "path", where a hook would not.
			if schema.Properties[name] == nil && schema.Properties[strings.ToLower(strings.ToUpper(name))] != nil {
				return chat.Message{}, fmt.Errorf("write the argument %q in lower case", name)
			}
		}
		for _, name := range schema.Required {
			if given[name] == nil || bytes.Equal(given[name], []byte("null")) {
				return chat.Message{}, fmt.Errorf("the argument %q is missing", name)
			}
		}
		text, err := run(ctx, in)
		return chat.Message{Text: text}, err
	}}
}

// tools lists the turn's tools, the most needed first.
func (t *Turn) tools(ctx context.Context) (tools []tool, disconnect func(), err error) {
	tools = []tool{
		own("read_file", "Read a text file.", t.readFile),
		own("list_files", "List the files that git does not ignore.", t.listFiles),
		own("search", "Find the lines that match a regular expression.", t.search),
	}
	if !t.ReadOnly {
		tools = append(tools,
			own("write_file", "Create or replace a whole file.", t.writeFile),
			own("edit_file", "Replace exact text, which has to occur once in the file.", t.editFile),
			own("shell", "Run a command with sh in the working folder. What it starts ends with it.", t.shell))
	}
	served, disconnect, err := t.connect(ctx)
	named := func(candidate tool) int {
		if strings.Contains(t.System+t.Prompt.Text, "`"+candidate.served+"`") {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(served, func(a, b tool) int { return cmp.Or(named(a)-named(b), a.Size()-b.Size()) })
	for _, next := range served {
		if slices.ContainsFunc(tools, func(taken tool) bool { return taken.Name == next.Name }) {
			next.Name = "keel_" + next.Name
		}
		tools = append(tools, next)
	}
	return tools, disconnect, err
}

// offer returns the loop's own tools and as many others as fit room, with their size.
func (t *Turn) offer(tools []tool, room int) (offered []chat.Tool, size int) {
	var left []string
	for i, candidate := range tools {
		if candidate.served == "" || size+candidate.Size() <= room {
			offered, size = append(offered, candidate.Tool), size+candidate.Size()
		} else if !candidate.withheld {
			tools[i].withheld, left = true, append(left, candidate.Name)
		}
	}
	if left != nil {
		t.Host.Notice(fmt.Sprintf("a window of %d tokens has no room for the tools %s", t.window(), policy.List(left, 20)))
	}
	return offered, size
}

// call runs one tool. Whatever goes wrong is the result, for the model to put right.
func (t *Turn) call(ctx context.Context, tools []tool, call chat.Call) (result chat.Message) {
	name, input := call.Function.Name, json.RawMessage(call.Function.Arguments)
	var about struct{ Command, Path, Pattern, Glob string }
	_ = json.Unmarshal(input, &about) // The tool itself says what is wrong with them.
	use := Use{ID: call.ID, Tool: name, Subject: cmp.Or(about.Command, about.Path, about.Pattern, about.Glob), Input: input}
	readable := json.Valid(input)
	if !readable {
		use.Input = json.RawMessage("{}")
	}
	found := slices.IndexFunc(tools, func(candidate tool) bool { return candidate.Name == name })
	if found >= 0 && tools[found].served != "" {
		use.Tool, use.Served = tools[found].served, true
	}
	text := t.Host.Do(ctx, use, func() (_ string, err error) {
		switch {
		case found < 0:
			var names []string
			for _, known := range tools {
				names = append(names, known.Name)
			}
			return "", fmt.Errorf("this turn has no tool %q: %s", name, spelling.Hint(name, names))
		case !readable:
			return "", fmt.Errorf("the arguments are not JSON: %s", policy.Clip(string(input), 200))
		}
		result, err = tools[found].run(ctx, input)
		return result.Text, err
	})
	result.Text = policy.Clip(strings.ToValidUTF8(text, "\uFFFD"), t.resultBytes())
	return result
}
