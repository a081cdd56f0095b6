package clients

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const (
	serverName = "keel"
	bom        = "\ufeff"
)

var errOwnEntry = errors.New("its keel entry has a URL or a wrapper command of your own: remove that entry to have it replaced")

// document is a parsed file that is edited as text.
type document interface {
	// lookUp reports whether path exists, and its value if that is a string.
	lookUp(path ...string) (value string, found bool)
	// set says how to give path a value, making the tables that lead to it.
	set(f field) (splice, error)
}

// parser reads a document. Its errors name the line.
type parser func(text string) (document, error)

// field is a key path and a literal that means the same in JSON and TOML.
type field struct {
	path    []string
	literal string
}

// splice replaces the bytes from start to end.
type splice struct {
	start, end int
	text       string
}

func quote(text string) string {
	literal, _ := json.Marshal(text) // Any string can be encoded.
	return string(literal)
}

// withKeel returns the text of the file with keel's entry in it.
func (c configFile) withKeel(original string, o Options) (string, Status, error) {
	text, hasBOM := strings.CutPrefix(original, bom)
	doc, err := c.parse(text)
	if err != nil {
		return "", Failed, err
	}
	fields, status, err := c.lacking(doc, o)
	if err != nil {
		return "", Failed, err
	}
	for _, f := range fields {
		edit, err := doc.set(field{slices.Concat([]string{c.servers, cmp.Or(o.Name, serverName)}, f.path), f.literal})
		if err != nil {
			return "", Failed, err
		}
		text = text[:edit.start] + edit.text + text[edit.end:]
		if doc, err = c.parse(text); err != nil {
			return "", Failed, errors.Join(errors.New("keel's entry does not fit into it"), err)
		}
	}
	if hasBOM {
		text = bom + text
	}
	return text, status, nil
}

// lacking lists what keel's entry needs. One that exists keeps its arguments and all else that the user gave it.
func (c configFile) lacking(doc document, o Options) ([]field, Status, error) {
	entry := func(path ...string) (string, bool) {
		return doc.lookUp(slices.Concat([]string{c.servers, cmp.Or(o.Name, serverName)}, path)...)
	}
	start, variables := field{[]string{"command"}, quote(o.Command)}, "env"
	invocation := []field{start, {[]string{"args"}, `["serve"]`}}
	if c.argv {
		invocation = []field{{start.path, "[" + start.literal + `, "serve"]`}}
		start.path, variables = []string{"command", "0"}, "environment"
	}
	command, _ := entry(start.path...)
	_, hasCommand := entry("command")
	program := filepath.Base(command)
	if _, remote := entry("url"); remote || hasCommand && program != serverName && program != filepath.Base(o.Command) {
		return nil, Skipped, errOwnEntry
	}
	var fields []field
	status := Updated
	if !hasCommand {
		status, fields = Added, slices.Concat(c.first, invocation, c.last)
	}
	for _, name := range slices.Sorted(maps.Keys(o.ServerEnv)) {
		fields = append(fields, field{[]string{variables, name}, quote(o.ServerEnv[name])})
	}
	fields = slices.DeleteFunc(fields, func(f field) bool {
		_, found := entry(f.path...)
		return found
	})
	if hasCommand && command != o.Command {
		fields = append(fields, start)
	}
	if len(fields) == 0 {
		status = Unchanged
	}
	return fields, status, nil
}

// newlineOf returns the line ending that text uses.
func newlineOf(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

const fixAndRetry = "fix that, then run `keel init` again"

func unreadable(line int, cause string) error {
	return fmt.Errorf("line %d: %s: %s", line, cause, fixAndRetry)
}

func lineOf(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
