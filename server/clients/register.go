// Package clients registers keel as a stdio MCP server with the clients on this machine.
//
// The files belong to the user. [Register] only inserts text, and replaces
// nothing but the path of an earlier keel; a file that it cannot read stays as it is.
package clients

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"keel/config/spelling"
	"keel/policy"
)

// Options says what to register, and where.
type Options struct {
	// Home is the user's home folder.
	Home string
	// ProjectDir, if set, registers keel in that project's files instead of the user's.
	ProjectDir string
	// Name is what the clients call the server, if not keel.
	Name string
	// Command is the path of keel. For the user's files it must be absolute, since desktop clients have a bare PATH.
	Command string
	// Env is the user's environment, which says where clients and their files are.
	Env []string
	// ServerEnv holds variables for keel, such as KEEL_HOME. A value that an entry has already is kept.
	ServerEnv map[string]string
	// Only names the clients, installed or not. Left empty, it is all that are installed.
	Only []string
	// PromptHook also installs Claude Code's hook for `keel prompt-context`.
	PromptHook bool
	// DryRun reports what would happen, and writes nothing.
	DryRun bool
}

// Status says what became of one file.
type Status string

// The values of Status.
const (
	Added     Status = "added"
	Updated   Status = "updated"
	Unchanged Status = "unchanged"
	// Skipped and Failed come with a Detail.
	Skipped Status = "skipped"
	Failed  Status = "failed"
)

// Result is the outcome for one file of one client.
type Result struct {
	Client string `json:"client"`
	File   string `json:"file,omitempty"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// Names lists the clients that [Options.Only] may name.
func Names() []string {
	var names []string
	for _, c := range knownClients(Options{}, runtime.GOOS) {
		names = append(names, c.name)
	}
	return names
}

// Register adds keel to each client's configuration, and is safe to repeat.
// One file's failure does not stop the others, so results come beside an error too.
func Register(options Options) ([]Result, error) {
	only, err := options.validate()
	if err != nil {
		return nil, err
	}
	var results []Result
	var failures []error
	for _, c := range knownClients(options, runtime.GOOS) {
		if len(only) > 0 && !slices.Contains(only, c.name) {
			continue
		}
		files, reason := c.filesFor(options)
		if reason != "" {
			results = append(results, Result{Client: c.name, Status: Skipped, Detail: reason})
		}
		for _, file := range files {
			result := Result{Client: c.name, File: file.path}
			if result.Status, err = file.register(options); errors.Is(err, errOwnEntry) {
				result.Status, result.Detail = Skipped, err.Error()
			} else if err != nil {
				result.Status, result.Detail = Failed, err.Error()
				failures = append(failures, fmt.Errorf("left %s as it is: %w", file.path, err))
			}
			results = append(results, result)
		}
		if c.name == "claude-code" && len(files) > 0 && options.PromptHook {
			results = append(results, installPromptHook(options))
		}
	}
	if len(only) == 0 && !slices.ContainsFunc(results, func(r Result) bool { return r.File != "" }) {
		failures = append(failures, fmt.Errorf("found no MCP client: install one, or name one of %s", strings.Join(Names(), ", ")))
	}
	return results, errors.Join(failures...)
}

// validate returns the names in Only, as this package spells them.
func (o Options) validate() ([]string, error) {
	if !filepath.IsAbs(o.Home) {
		return nil, fmt.Errorf("the home folder %q is not an absolute path: set HOME", o.Home)
	}
	if o.Name != policy.Slug(o.Name, 32) {
		return nil, fmt.Errorf("%q cannot name a server: use up to 32 small letters, digits and dashes", o.Name)
	}
	if o.Command == "" || o.ProjectDir == "" && !filepath.IsAbs(o.Command) {
		return nil, fmt.Errorf("the command %q is not an absolute path, so desktop clients would not find it: give keel's whole path", o.Command)
	}
	if o.ProjectDir != "" && !exists(o.ProjectDir) {
		return nil, fmt.Errorf("the project %s does not exist: name its folder", o.ProjectDir)
	}
	var only []string
	for _, typed := range o.Only {
		name := strings.Join(strings.Fields(strings.ToLower(typed)), "-")
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("no client %q: %s", typed, spelling.Hint(name, Names()))
		}
		only = append(only, name)
	}
	return only, nil
}
