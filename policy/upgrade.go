package policy

import "cmp"

// UpgradeWorkflow is the built-in in which keel bumps a dependency, and an agent repairs what that breaks.
const UpgradeWorkflow = "upgrade"

// Bump moves one dependency to another version.
type Bump struct {
	Ecosystem string `json:"ecosystem,omitempty" jsonschema:"enum=npm,enum=go,enum=pypi"`
	Package   string `json:"package"`
	From      string `json:"from,omitempty"`
	To        string `json:"to,omitempty"`
	// NewPath is the import path of a Go module's other major version.
	NewPath   string   `json:"new_path,omitempty"`
	Manifests []string `json:"manifests,omitempty"`
	// Modules are the names by which Python code imports the package.
	Modules []string `json:"modules,omitempty"`
	// Exact says that a range would install some later version, so the manifests get the version itself.
	Exact bool `json:"exact,omitempty"`
}

// Name is what the package is called after the bump.
func (b Bump) Name() string { return cmp.Or(b.NewPath, b.Package) }

// Title is the subject of the bump's commit.
func (b Bump) Title() string {
	if b.From == "" {
		return "Upgrade " + b.Package + " to " + b.To
	}
	return "Upgrade " + b.Package + " from " + b.From + " to " + b.To
}

// Upgrade is the bump that a session is to make, and to keep.
type Upgrade struct {
	Bump
	// Alone says that the goal asks for nothing else, so that no agent is needed if nothing breaks.
	Alone bool `json:"alone,omitempty"`
	// Contested says that a constraint in the ledger names the package, so that a decision starts the work.
	Contested bool     `json:"contested,omitempty"`
	Notices   []string `json:"notices,omitempty"`
}
