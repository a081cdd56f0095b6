package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Role is what the holder of a token may do.
type Role string

// The roles, each with more rights than the one before.
const (
	RoleRead      Role = "read"
	RoleSupervise Role = "supervise"
	RolePerson    Role = "person"
)

// Roles lists the roles, the weakest first.
func Roles() []Role { return []Role{RoleRead, RoleSupervise, RolePerson} }

// Owner names whoever has the token in keel's home, or the setting http.token.
const Owner = "owner"

// AllProjects stands among a caller's projects for all of them, and for the catalog.
const AllProjects = "*"

// Caller is who a shared server takes a request to be from. The zero value is the user on their own machine.
type Caller struct {
	Name string `json:"name"`
	// Role is empty for the owner, who is the supervisor, and reaches a person by elicitation.
	Role     Role     `json:"role,omitempty"`
	Projects []string `json:"projects,omitempty"`
}

// Scoped reports whether the caller sees only its own projects.
func (c Caller) Scoped() bool { return c.Role != "" && !slices.Contains(c.Projects, AllProjects) }

// Key tells callers apart. A name does not: an OAuth subject may hold several tokens, and a revoked token's name is free again.
func (c Caller) Key() string { return fmt.Sprintf("%q", c) }

// Actor is who the caller's calls count as.
func (c Caller) Actor() Actor {
	if c.Role == RolePerson {
		return Person
	}
	return Supervisor
}

// ReachesPerson reports whether an answer that its client elicits counts as a person's. Any client can make one up.
func (c Caller) ReachesPerson() bool { return c.Role == "" || c.Role == RolePerson }

// Validate refuses a caller that no token should stand for.
func (c Caller) Validate() error {
	switch {
	case c.Name == Owner:
		return fmt.Errorf("the name %q is taken by keel's own token: choose another", Owner)
	case !slices.Contains(Roles(), c.Role):
		return fmt.Errorf("there is no role %q: use one of %v", c.Role, Roles())
	case len(c.Projects) == 0:
		return errors.New("a token needs its projects: name each, or give '*' for all of them and the catalog")
	}
	return ValidName(c.Name)
}

// The OAuth scopes that keel knows are "keel:" and a role, and "keel:project:" and a project's name or "*".
const scopePrefix = "keel:"

// Scope is the OAuth scope that grants the role.
func (r Role) Scope() string { return scopePrefix + string(r) }

// CallerOf reads an access token's scopes. It reports whether they grant both a role and a project.
func CallerOf(subject string, scopes []string) (c Caller, granted bool) {
	c.Name = "oauth:" + subject
	for _, role := range Roles() {
		if slices.Contains(scopes, role.Scope()) {
			c.Role = role
		}
	}
	for _, scope := range scopes {
		if project, ok := strings.CutPrefix(scope, scopePrefix+"project:"); ok {
			c.Projects = append(c.Projects, project)
		}
	}
	c.Projects = distinct(c.Projects)
	return c, c.Role != "" && len(c.Projects) > 0
}
