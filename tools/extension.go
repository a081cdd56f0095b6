package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"keel/engine"
	"keel/policy"
)

// ExtensionIn is the input of put_extension.
type ExtensionIn struct {
	Name        string               `json:"name,omitempty"`
	Kind        policy.ExtensionKind `json:"kind,omitempty" jsonschema:"enum=script,enum=hook,enum=integration"`
	Description *string              `json:"description,omitempty" jsonschema:"maxLength=2000"`
	Code        *string              `json:"code,omitempty" jsonschema:"maxLength=200000" jsonschema_description:"A script. It gets its arguments as JSON on stdin and in $KEEL_ARG_NAME."`
	Interpreter *string              `json:"interpreter,omitempty" jsonschema_description:"Default bash."`
	Input       *json.RawMessage     `json:"input,omitempty" jsonschema_description:"JSON Schema of its arguments."`
	Event       policy.HookEvent     `json:"event,omitempty" jsonschema:"enum=turn_start,enum=turn_end,enum=before_tool,enum=after_tool"`
	Matcher     *string              `json:"matcher,omitempty" jsonschema_description:"Regex of tool names, such as Edit|Write."`
	Tool        *string              `json:"tool,omitempty" jsonschema_description:"A script as the hook's body."`
	Advisory    *bool                `json:"advisory,omitempty" jsonschema_description:"Never block. Otherwise any failure blocks."`
	Command     *string              `json:"command,omitempty" jsonschema_description:"A hook's shell command, or a stdio server's program."`
	Args        *[]string            `json:"args,omitempty"`
	URL         *string              `json:"url,omitempty" jsonschema_description:"An HTTP server's."`
	Headers     *map[string]string   `json:"headers,omitempty" jsonschema_description:"For url: {NAME: TEXT}."`
	Env         *map[string]string   `json:"env,omitempty" jsonschema_description:"{NAME: TEXT}."`
	Secrets     *[]string            `json:"secrets,omitempty" jsonschema_description:"Given as variables. In url, headers and env, write ${NAME}."`
	TimeoutS    *int                 `json:"timeout_s,omitempty"`
	Global      *bool                `json:"global,omitempty"`
	Disabled    *bool                `json:"disabled,omitempty"`
	Import      string               `json:"import,omitempty" jsonschema_description:"Alone: the path of a JSON file with mcpServers or Claude hooks."`
}

// ExtensionOut is the result of put_extension: one extension, or those of an import.
type ExtensionOut struct {
	*engine.SavedExtension
	Imported []engine.SavedExtension `json:"imported,omitempty"`
}

func putExtension() Tool {
	return define("put_extension", Writes|Destroys|Repeatable|ReachesOut|Slow,
		"Create or patch a script tool, a hook, or an MCP server (probed when saved) for agents' turns. Unless global, name it in an agent's or project's extensions.",
		func(ctx context.Context, c Call, in ExtensionIn) (out ExtensionOut, err error) {
			if in.Import == "" {
				saved, err := c.Engine.PutExtension(ctx, in.Name, in.apply)
				return ExtensionOut{SavedExtension: &saved}, err
			} else if !reflect.DeepEqual(in, ExtensionIn{Import: in.Import}) {
				return out, errors.New("import takes no other field: import first, then change an extension by its name")
			}
			out.Imported, err = c.Engine.ImportExtensions(ctx, in.Import)
			for i, saved := range out.Imported {
				if share := 150 / len(out.Imported); len(saved.Tools) > share {
					saved.Tools = append(saved.Tools[:share], fmt.Sprintf("and %d more", len(saved.Tools)-share))
				}
				saved.Problem = policy.Clip(saved.Problem, 8000/len(out.Imported))
				out.Imported[i] = saved
			}
			return out, err
		})
}

func (in ExtensionIn) apply(x *policy.Extension) error {
	x.Kind, x.Event = cmp.Or(in.Kind, x.Kind), cmp.Or(in.Event, x.Event)
	patch(&x.Description, in.Description)
	patch(&x.Code, in.Code)
	patch(&x.Interpreter, in.Interpreter)
	patch(&x.Input, in.Input)
	patch(&x.Matcher, in.Matcher)
	patch(&x.Tool, in.Tool)
	patch(&x.Advisory, in.Advisory)
	patch(&x.Command, in.Command)
	patch(&x.Args, in.Args)
	patch(&x.URL, in.URL)
	patch(&x.Headers, in.Headers)
	patch(&x.Env, in.Env)
	patch(&x.Secrets, in.Secrets)
	patch(&x.TimeoutS, in.TimeoutS)
	patch(&x.Global, in.Global)
	patch(&x.Disabled, in.Disabled)
	for i, name := range x.Secrets {
		x.Secrets[i] = policy.SecretName(name)
	}
	if x.Tool = policy.Name(x.Tool); string(x.Input) == "{}" {
		x.Input = nil
	}
	switch {
	case x.Kind != "":
	case x.Code != "":
		x.Kind = policy.Script
	case x.Event != "":
		x.Kind = policy.Hook
	case x.URL != "":
		x.Kind = policy.Integration
	}
	return nil
}

// SecretIn is the input of request_secret.
type SecretIn struct {
	Name        string `json:"name" jsonschema_description:"Such as STRIPE_KEY."`
	Description string `json:"description" jsonschema:"maxLength=500" jsonschema_description:"What it is for, and where to get it."`
}

// SecretOut is the result of request_secret.
type SecretOut struct {
	Name string `json:"name"`
	Set  bool   `json:"set"`
	Next string `json:"next"`
}

func requestSecret() Tool {
	return define("request_secret", Writes|Repeatable,
		"Register a secret for the user to set in a terminal. Never ask for its value: no agent sees one.",
		func(ctx context.Context, c Call, in SecretIn) (SecretOut, error) {
			s, err := c.Engine.Vault.Request(ctx, policy.SecretName(in.Name), in.Description)
			if err != nil {
				return SecretOut{}, err
			} else if s.Source != "" {
				return SecretOut{s.Name, true, "It has a value, which goes only to the extensions and boards that name it and that the user has granted it to."}, nil
			}
			next := fmt.Sprintf("Ask the user to run `keel secret set %s` in a terminal.", s.Name)
			c.Turn.Kit.Note(fmt.Sprintf("The agent asks for the secret %s (%s). %s", s.Name, policy.Headline(s.Description, 200), next))
			return SecretOut{s.Name, false, next}, nil
		})
}
