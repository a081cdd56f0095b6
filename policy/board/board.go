// Package board defines boards: fields to fill in, and actions that send requests or run commands.
//
// A board is data. Its rules keep what a field holds from choosing a host or a program,
// so that whoever reads a board knows where its secrets can go.
package board

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/config/spelling"
	"keel/policy"
)

// Shelf is where the catalog keeps boards.
const Shelf policy.Shelf = "boards"

// Board is a form with buttons.
type Board struct {
	Name string `json:"name,omitempty"`
	// Project is where its commands run, and whose agents may edit it.
	Project string   `json:"project,omitempty"`
	Note    string   `json:"note,omitempty"`
	Fields  []Field  `json:"fields,omitempty"`
	Actions []Action `json:"actions"`
}

// The kinds of field.
const (
	Text      = "text"
	Multiline = "multiline"
	Number    = "number"
	Boolean   = "boolean"
	Choice    = "choice"
	JSON      = "json"
	Secret    = "secret"
)

// Field is a value that steps name as {{key}}.
type Field struct {
	Key   string `json:"key"`
	Label string `json:"label,omitempty"`
	// Kind is [Text] if empty.
	Kind    string   `json:"kind,omitempty"`
	Default string   `json:"default,omitempty"`
	Options []string `json:"options,omitempty"`
	// Secret names the secret that keel fills in.
	Secret   string `json:"secret,omitempty"`
	Required bool   `json:"required,omitempty"`
	Hint     string `json:"hint,omitempty"`
}

// Action is a button. Its steps run in order, until one fails.
type Action struct {
	Label string `json:"label"`
	Steps []Step `json:"steps"`
}

// Step is a request if it has a URL, and otherwise a command, which runs with no shell.
type Step struct {
	Method  string            `json:"method,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    string            `json:"body,omitempty"`

	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Stdin   string            `json:"stdin,omitempty"`

	Captures []Capture `json:"captures,omitempty"`
	TimeoutS int       `json:"timeout_s,omitempty"`
}

// The sources of a capture.
const (
	FromOutput = "output"
	FromJSON   = "json"
	FromHeader = "header"
)

// Capture takes a value from a step's result, for later steps.
type Capture struct {
	As   string `json:"as"`
	From string `json:"from"`
	// Path is a header's name, or a path such as items.0.id.
	Path string `json:"path,omitempty"`
}

// Timeout limits the step.
func (s Step) Timeout() time.Duration { return time.Duration(cmp.Or(s.TimeoutS, 30)) * time.Second }

// Ref implements [policy.Item].
func (b Board) Ref() policy.Ref { return policy.Ref{Shelf: Shelf, Name: b.Name} }

// Uses implements [policy.Item].
func (b Board) Uses() []policy.Ref {
	if b.Project == "" {
		return nil
	}
	return []policy.Ref{{Shelf: policy.Projects, Name: b.Project}}
}

// Needs implements [policy.Recipient].
func (b Board) Needs() (names []string) {
	for _, f := range b.Fields {
		if f.Kind == Secret {
			names = append(names, f.Secret)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Receiver implements [policy.Recipient]. Any change of the board lapses its grants.
func (b Board) Receiver() policy.Receiver {
	var shown strings.Builder
	encoder := json.NewEncoder(&shown)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(b) // It is plain data.
	return policy.NewReceiver(string(Shelf)+"/"+b.Name, shown.String())
}

// Labels lists the actions.
func (b Board) Labels() (labels []string) {
	for _, a := range b.Actions {
		labels = append(labels, a.Label)
	}
	return labels
}

// Action finds an action by its label, in any letter case.
func (b Board) Action(label string) (Action, error) {
	for _, a := range b.Actions {
		if strings.EqualFold(a.Label, strings.TrimSpace(label)) {
			return a, nil
		}
	}
	return Action{}, fmt.Errorf("board %s has no action %q: %s", b.Name, label, spelling.Hint(label, b.Labels()))
}

// Mentioned reports whether a text has the word board, and not only as a part of one such as dashboard.
func Mentioned(text string) bool {
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r < 'a' || r > 'z' }) {
		if word == "board" || word == "boards" {
			return true
		}
	}
	return false
}

var placeholder = pattern.Lazy(`\{\{ *([A-Za-z_][\w-]*) *\}\}`)

// Piece is a template's own text, and the key of the placeholder that follows it. The last piece has no key.
type Piece struct{ Text, Key string }

// Pieces splits a template at its placeholders.
func Pieces(template string) (pieces []Piece) {
	from := 0
	for _, at := range placeholder().FindAllStringSubmatchIndex(template, -1) {
		pieces, from = append(pieces, Piece{template[from:at[0]], template[at[2]:at[3]]}), at[1]
	}
	return append(pieces, Piece{Text: template[from:]})
}

func keysIn(templates ...string) (keys []string) {
	for _, template := range templates {
		for _, piece := range Pieces(template) {
			if piece.Key != "" {
				keys = append(keys, piece.Key)
			}
		}
	}
	return keys
}

// Keys lists the placeholders of a step.
func (s Step) Keys() []string {
	templates := append([]string{s.URL, s.Body, s.Stdin}, s.Args...)
	for _, named := range []map[string]string{s.Headers, s.Env} {
		for _, template := range named {
			templates = append(templates, template)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keysIn(templates...))))
}

// SplitURL cuts a URL's template where its scheme, host and port end.
func SplitURL(template string) (origin, rest string) {
	start := 0
	if at := strings.Index(template, "://"); at >= 0 && !strings.ContainsAny(template[:at], "/?#") {
		start = at + len("://")
	}
	end := start + strings.IndexAny(template[start:]+"/", "/?#")
	return template[:end], template[end:]
}
