package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Extensions is the shelf of script tools, hooks and integrations.
const Extensions Shelf = "extensions"

// ExtensionKind says what an extension is.
type ExtensionKind string

// The kinds of extension.
const (
	Script      ExtensionKind = "script"
	Hook        ExtensionKind = "hook"
	Integration ExtensionKind = "integration"
)

// Extension is something of the user's that runs: a script tool, a hook or an external MCP server.
// It names secrets, and never holds one.
type Extension struct {
	Name        string        `json:"name"`
	Kind        ExtensionKind `json:"kind"`
	Description string        `json:"description,omitempty"`

	// Interpreter runs a script's Code from a file. It may have options, and is bash if empty.
	Interpreter string `json:"interpreter,omitempty"`
	Code        string `json:"code,omitempty"`
	// Input is the JSON Schema of a script's arguments.
	Input json.RawMessage `json:"input,omitempty"`

	Event HookEvent `json:"event,omitempty"`
	// Matcher is a regular expression for the whole name of a tool. Empty matches all.
	Matcher string `json:"matcher,omitempty"`
	// Tool names the script that is a hook's body, in place of a Command.
	Tool string `json:"tool,omitempty"`
	// Advisory hooks never block. Any other hook is a guard.
	Advisory bool `json:"advisory,omitempty"`

	// Command is a hook's shell command, or the program of a stdio integration.
	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	// URL, and the values of Headers and Env, may name secrets as ${NAME}.
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Secrets are given as variables of the same names.
	Secrets []string `json:"secrets,omitempty"`

	TimeoutS int `json:"timeout_s,omitempty"`
	// Global extensions reach every turn. Any other has to be named by its agent or project.
	Global   bool `json:"global,omitempty"`
	Disabled bool `json:"disabled,omitempty"`
}

// Ref implements [Item].
func (x Extension) Ref() Ref { return Ref{Extensions, x.Name} }

// Uses implements [Item].
func (x Extension) Uses() []Ref {
	if x.Tool == "" {
		return nil
	}
	return []Ref{{Extensions, x.Tool}}
}

// Needs implements [Recipient].
func (x Extension) Needs() []string {
	texts := slices.Concat([]string{x.URL}, slices.Collect(maps.Values(x.Headers)), slices.Collect(maps.Values(x.Env)))
	return slices.Compact(slices.Sorted(slices.Values(append(Placeholders(texts...), x.Secrets...))))
}

// Receiver implements [Recipient].
func (x Extension) Receiver() Receiver {
	// Decoding the schema sorts its keys, so that a round trip through a file lapses no grant.
	var input any
	_ = json.Unmarshal(x.Input, &input)
	runs := Extension{
		Name: x.Name, Kind: x.Kind, Interpreter: x.Interpreter, Command: x.Command, Args: x.Args,
		URL: x.URL, Headers: x.Headers, Env: x.Env, Secrets: x.Needs(),
	}
	if input != nil {
		runs.Input, _ = json.Marshal(input)
	}
	var shown strings.Builder
	encoder := json.NewEncoder(&shown)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(runs) // It is plain data.
	return NewReceiver(string(Extensions)+"/"+x.Name, shown.String()+x.Code)
}

// timeLimits are the usual and the longest time of one run or call, in seconds.
func (x Extension) timeLimits() (usual, most int) {
	if x.Kind == Hook {
		return 10, 120
	}
	return 60, 600
}

// Timeout limits one run of a script or hook, or one call of an integration.
func (x Extension) Timeout() time.Duration {
	usual, _ := x.timeLimits()
	return time.Duration(cmp.Or(x.TimeoutS, usual)) * time.Second
}

// MaxExtensionName leaves room for a CLI's prefix in the 64 characters that models allow a tool's name.
const MaxExtensionName = 32

// Validate implements [Item].
func (x Extension) Validate() error {
	if _, most := x.timeLimits(); x.TimeoutS < 0 || x.TimeoutS > most {
		return fmt.Errorf("timeout_s of a %s is from 1 to %d", x.Kind, most)
	} else if x.Kind != Hook && (len(x.Name) > MaxExtensionName || strings.Contains(x.Name, "__")) {
		return fmt.Errorf("the name %.80q becomes that of a tool: use up to %d characters, and no __", x.Name, MaxExtensionName)
	}
	for name := range x.Env {
		if !isVariable(name) {
			return fmt.Errorf("env: %.80q cannot name a variable", name)
		}
	}
	for _, name := range x.Secrets {
		if err := ValidSecretName(name); err != nil {
			return err
		}
	}
	return cmp.Or(ValidName(x.Name), x.validKind())
}

func (x Extension) validKind() error {
	given := map[string]bool{
		"interpreter": x.Interpreter != "", "code": x.Code != "", "input": len(x.Input) > 0, "event": x.Event != "", "matcher": x.Matcher != "",
		"tool": x.Tool != "", "advisory": x.Advisory, "command": x.Command != "", "args": len(x.Args) > 0, "url": x.URL != "",
		"headers": len(x.Headers) > 0, "env": len(x.Env) > 0, "secrets": len(x.Secrets) > 0,
	}
	only := func(what, fields string) error {
		for _, field := range slices.Sorted(maps.Keys(given)) {
			if given[field] && !slices.Contains(strings.Fields(fields), field) {
				return fmt.Errorf("%s has no %s: leave it out, or set it empty", what, field)
			}
		}
		return nil
	}
	switch blank := strings.TrimSpace(x.Command) == ""; {
	case x.Kind == Script && strings.TrimSpace(x.Code) == "":
		return errors.New("a script needs code: it gets its arguments as JSON on stdin, and what it prints is the result")
	case x.Kind == Script:
		return only("a script", "interpreter code input env secrets")
	case x.Kind == Hook && x.Tool != "":
		return cmp.Or(only("a hook that runs a tool", "event matcher advisory tool"), x.validHook())
	case x.Kind == Hook && blank:
		return errors.New("a hook needs command, a shell command, or tool, the name of a script")
	case x.Kind == Hook:
		return cmp.Or(only("a hook", "event matcher advisory command env secrets"), x.validHook())
	case x.Kind != Integration:
		return fmt.Errorf("set kind: %s for code that agents call, %s for a command on an event, or %s for an MCP server", Script, Hook, Integration)
	case x.URL != "":
		return cmp.Or(only("an integration with a url", "url headers"), validAddress(x.URL))
	case blank:
		return errors.New("an integration needs command, the program of a stdio server, or url")
	case len(Placeholders(append([]string{x.Command}, x.Args...)...)) > 0:
		return errors.New("any process can read a command line, so command and args take no ${SECRET}: pass it in env")
	}
	return only("an integration with a command", "command args env secrets")
}

// validAddress keeps secrets out of the host, which a person has to see in order to grant them.
func validAddress(address string) error {
	scheme, rest, _ := strings.Cut(address, "://")
	host := rest[:strings.IndexAny(rest+"/", "/?#")]
	if scheme != "http" && scheme != "https" || host == "" || strings.ContainsAny(host, "@$ \\") {
		return errors.New("url must be http:// or https:// and a plain host: put credentials in headers, as ${SECRET}")
	}
	return nil
}

func (x Extension) validHook() error {
	switch _, err := regexp.Compile(x.pattern()); {
	case !slices.Contains([]HookEvent{TurnStart, TurnEnd, BeforeTool, AfterTool}, x.Event):
		return fmt.Errorf("a hook needs event: %s, %s, %s or %s", TurnStart, TurnEnd, BeforeTool, AfterTool)
	case x.Matcher != "" && !x.Event.OnTool():
		return fmt.Errorf("matcher picks tools, and %s concerns none: set it empty", x.Event)
	case err != nil:
		return fmt.Errorf("matcher must be a regular expression for a tool's name, such as Edit|Write: %w", err)
	}
	return nil
}
