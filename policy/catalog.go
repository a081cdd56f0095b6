package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Shelf is a kind of thing in the catalog, named as in its URI.
type Shelf string

// The shelves of the catalog.
const (
	Agents    Shelf = "agents"
	Guidances Shelf = "guidance"
	Projects  Shelf = "projects"
	Workflows Shelf = "workflows"
)

// Item is a thing in the catalog.
type Item interface {
	Ref() Ref
	// Uses lists the other items that this one names.
	Uses() []Ref
	Validate() error
}

// Ref names an item.
type Ref struct {
	Shelf Shelf
	Name  string
}

// URI is the item's resource.
func (r Ref) URI() string { return "keel://" + string(r.Shelf) + "/" + r.Name }

func refs(shelf Shelf, names []string) (all []Ref) {
	for _, name := range names {
		all = append(all, Ref{shelf, name})
	}
	return all
}

// MaxName is the length of the longest name in the catalog.
const MaxName = 64

// Slug turns any text into a name of at most limit characters, which may be empty.
func Slug(text string, limit int) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_'
	})
	slug := strings.Join(words, "-")
	if len(slug) <= limit {
		return slug
	}
	if end := strings.LastIndexByte(slug[:limit+1], '-'); end > 0 {
		return slug[:end]
	}
	return slug[:limit]
}

// Name is the form in which a typed name is stored and looked up.
func Name(typed string) string {
	return strings.ToLower(strings.TrimPrefix(strings.TrimSpace(typed), "@"))
}

// ValidName refuses what cannot name an item.
func ValidName(name string) error {
	if name == "" || name != Slug(name, MaxName) {
		return fmt.Errorf("%q is not a valid name: use up to %d letters, digits, _ and -, such as %q", name, MaxName, Slug(name+" x", 20))
	}
	return nil
}

// DefaultAgent does the work where nobody names another.
func DefaultAgent() Agent { return Agent{Handle: "coder", Role: "implementer"} }

// Ref implements [Item].
func (a Agent) Ref() Ref { return Ref{Agents, a.Handle} }

// Uses implements [Item].
func (a Agent) Uses() []Ref {
	return append(append(refs(Guidances, a.Guidance), refs(Extensions, a.Extensions)...), refs(Agents, a.Fallbacks)...)
}

// Validate implements [Item].
func (a Agent) Validate() error {
	switch {
	case a.Provider == Custom && strings.TrimSpace(a.Command) == "":
		return errors.New("the custom provider needs a command: it runs in the worktree with the prompt on stdin")
	case a.Provider != Custom && a.Command != "":
		return fmt.Errorf("command is only for the custom provider, and the provider is %q: set provider to custom, or command to \"\"", a.Provider)
	case strings.HasPrefix(a.Model, "-") || strings.HasPrefix(a.Effort, "-"):
		return errors.New("model and effort cannot start with a dash")
	case a.Provider != API && (a.Endpoint != "" || a.Key != "" || a.Window != 0 || a.NoTools):
		return fmt.Errorf("endpoint, key, window and no_tools are only for the api provider, and the provider is %q: set provider to api, or clear them", a.Provider)
	case strings.Trim(a.Key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "" || strings.HasPrefix(a.Key, "KEEL_"):
		return errors.New("key is the name of a variable or a secret, such as GROQ_API_KEY: never the key itself, nor one of keel's own variables")
	case slices.ContainsFunc(a.Env, func(name string) bool { return strings.HasPrefix(name, "KEEL_") }):
		return errors.New("env cannot name keel's own variables, which hold its secrets and the way to its store: give a secret to a script tool instead")
	case strings.ContainsAny(a.Endpoint, "@?"):
		return errors.New("the endpoint is stored, so its URL may hold no password and no query: name the key in key")
	case a.Window != 0 && a.Window < MinWindow:
		return fmt.Errorf("window is counted in tokens, and has to be at least %d", MinWindow)
	case slices.Contains(a.Fallbacks, a.Handle) || len(a.Fallbacks) > 5:
		return errors.New("fallbacks names up to 5 other agents")
	}
	return cmp.Or(ValidName(a.Handle), oneOf("provider", a.Provider, Providers()...), oneOf("auth", a.Auth, Auths()...))
}

// oneOf refuses a value that is neither empty nor among the options.
func oneOf[T ~string](field string, value T, options ...T) error {
	if value == "" || slices.Contains(options, value) {
		return nil
	}
	return fmt.Errorf("%s must be one of %v, not %.80q", field, options, value)
}

// Project is one repository and how keel works in it.
type Project struct {
	Name     string   `json:"name"`
	Path     string   `json:"path"`
	Agents   []string `json:"agents,omitempty"`
	Guidance []string `json:"guidance,omitempty"`
	// Extensions reach every member's turns.
	Extensions []string `json:"extensions,omitempty"`
	Workflow   string   `json:"workflow,omitempty"`
	// Checks replace the detected test commands.
	Checks []string `json:"checks,omitempty"`
	Setup  Setup    `json:"setup,omitzero"`
	Remote string   `json:"remote,omitempty"`
	// Models overrides a member's model in this project, by handle.
	Models map[string]string `json:"models,omitempty"`
	// ReadOnly allows only sessions that change nothing.
	ReadOnly bool `json:"read_only,omitempty"`
	// Fleet sends its sessions to the enrolled workers that have its Labels.
	Fleet  bool     `json:"fleet,omitempty"`
	Labels []string `json:"labels,omitempty"`
}

// Ref implements [Item].
func (p Project) Ref() Ref { return Ref{Projects, p.Name} }

// Uses implements [Item].
func (p Project) Uses() []Ref {
	used := slices.Concat(refs(Agents, p.Agents), refs(Agents, slices.Sorted(maps.Keys(p.Models))), refs(Guidances, p.Guidance), refs(Extensions, p.Extensions))
	if p.Workflow != "" {
		used = append(used, Ref{Workflows, p.Workflow})
	}
	return used
}

// Validate implements [Item].
func (p Project) Validate() error {
	if p.Path == "" {
		return errors.New("a new project needs path, the absolute path of its git repository")
	} else if slices.Contains(p.Agents, Keelai) {
		return errReserved
	}
	return errors.Join(ValidName(p.Name), validLabels(p.Labels), ValidChecks(p.Checks), validPaths(p.Setup.Writable))
}

// ValidChecks refuses a blank command, which would pass without checking anything.
func ValidChecks(commands []string) error {
	if slices.ContainsFunc(commands, func(c string) bool { return strings.TrimSpace(c) == "" }) {
		return errors.New("a check is blank: give a shell command that exits 0 on success, or leave it out")
	}
	return nil
}
