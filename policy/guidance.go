package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// The kinds of guidance.
const (
	Rule      = "rule"
	Skill     = "skill"
	Knowledge = "knowledge"
)

// Guidance is text that reaches prompts.
type Guidance struct {
	Name        string `json:"name"`
	Kind        string `json:"kind"`
	Description string `json:"description,omitempty"`
	// Global guidance reaches every turn.
	Global bool `json:"global,omitempty"`
	// Source is where a knowledge base lies: a folder, absolute or inside the project, or a git URL.
	Source string `json:"source,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Bundle is the digest of files that the store keeps: a skill's, or the documents of a base with no source.
	Bundle string `json:"bundle,omitempty"`
	// Front is the rest of a SKILL.md's front matter, as YAML.
	Front string `json:"front,omitempty"`
	// Text comes last, so that the store can read the rest without it.
	Text string `json:"text,omitempty"`
}

// Ref implements [Item].
func (g Guidance) Ref() Ref { return Ref{Guidances, g.Name} }

// Uses implements [Item].
func (Guidance) Uses() []Ref { return nil }

// Validate implements [Item].
func (g Guidance) Validate() error {
	if g.Kind != Knowledge {
		switch {
		case strings.TrimSpace(g.Text) == "":
			return errors.New("guidance needs text")
		case g.Source != "" || g.Branch != "":
			return fmt.Errorf("only a knowledge base has a source, and this is a %s: set kind to knowledge, or source to \"\"", g.Kind)
		case g.Kind == Rule && g.Bundle != "":
			return errors.New("this skill has files, which a rule cannot: put the rule under another name")
		}
		return ValidName(g.Name)
	}
	scheme, rest, _ := strings.Cut(g.Source, "://")
	authority, _, _ := strings.Cut(rest, "/")
	user, _, hasUser := strings.Cut(authority, "@")
	switch {
	case g.Source == "" && g.Bundle == "":
		return errors.New("a knowledge base needs source: an absolute folder, a folder of the project such as docs, or a git URL")
	case g.Global:
		return errors.New("a knowledge base cannot be global, since a project sees only its own: name it in put_project's guidance")
	case g.Text != "":
		return errors.New("a knowledge base has no text of its own: put it in the base's INDEX.md, and set text to \"\"")
	case strings.HasPrefix(g.Source, "-") || strings.HasPrefix(g.Source, "~") || strings.Contains(g.Source, "::") && rest == "",
		rest != "" && !slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme):
		return fmt.Errorf("source %q is neither a folder nor a git URL: give the whole path, from /, or an https or ssh URL", g.Source)
	case hasUser && (scheme != "ssh" || strings.Contains(user, ":")):
		return errors.New("the source's URL holds a user name or a password: leave it out, and let git's credential helper or ssh supply it")
	case g.Branch != "" && (!g.InGit() || strings.ContainsAny(g.Branch, ": *^~") || strings.ContainsAny(g.Branch[:1], "-+")):
		return fmt.Errorf("branch %q needs a git URL as the source, such as file:///srv/docs, and must be the plain name of a branch or tag", g.Branch)
	case g.Source != "" && !g.InGit() && !filepath.IsAbs(g.Source) && !filepath.IsLocal(g.Source):
		return fmt.Errorf("source %q leads out of the project: give the whole path, from /", g.Source)
	}
	return ValidName(g.Name)
}

// InGit reports whether the source is a git URL. As for git, that is a colon before any slash.
func (g Guidance) InGit() bool {
	first, _, _ := strings.Cut(g.Source, "/")
	return strings.Contains(first, ":")
}

// Reaches reports whether the guidance is for an agent's turns in a session. A knowledge
// base that projects declare is theirs alone, whatever an agent or a workflow names.
func (g Guidance) Reaches(s Session, agent Agent, projects []Project) bool {
	declares := func(p Project) bool { return slices.Contains(p.Guidance, g.Name) }
	if g.Kind == Knowledge && slices.ContainsFunc(projects, declares) {
		return slices.ContainsFunc(projects, func(p Project) bool { return p.Name == s.Project.Name && declares(p) })
	}
	return g.Global || g.Kind != Knowledge && declares(s.Project) || slices.Contains(s.Workflow.Guidance, g.Name) || slices.Contains(agent.Guidance, g.Name)
}
