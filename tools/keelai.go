package tools

import (
	"context"
	"fmt"
	"strings"

	"keel/engine"
	"keel/policy"
	"keel/resources"
)

// Served returns a turn's tools, and the call that they run under.
// keelai has the supervisor's, as far as the process that opened its session offered them.
func Served(turn engine.Turn) ([]Tool, Call, error) {
	e := turn.Engine()
	if !turn.Session.Supervises() {
		return append(ForTurn(turn), guidanceToolsFor(turn)...), Call{Engine: e, Turn: turn}, nil
	}
	deputy, err := e.Deputy(turn.Session)
	if err != nil {
		return nil, Call{}, err
	}
	offered, err := Offered(deputy)
	return append(offered, guidanceToolsFor(turn)...), Call{Engine: deputy, By: policy.Keelai, Client: unattended{}}, err
}

// unattended is a client with no folder, no screen and no person.
type unattended struct{}

func (unattended) Roots(context.Context) ([]string, error)                      { return nil, nil }
func (unattended) WantsProgress() bool                                          { return false }
func (unattended) Progress(context.Context, string, resources.ThreadLine)       {}
func (unattended) Ask(context.Context, policy.Decision) (*policy.Answer, error) { return nil, nil }

// SystemMap describes keel by the tools that are on offer and the resources that there are, in Markdown.
func SystemMap(offered []Tool) string {
	var page strings.Builder
	toolset := ""
	for _, tool := range offered {
		if tool.Toolset != toolset {
			toolset = tool.Toolset
			fmt.Fprintf(&page, "\n## Tools: %s\n\n", toolset)
		}
		purpose, _, _ := strings.Cut(tool.Description, ". ")
		fmt.Fprintf(&page, "- `%s`: %s.\n", tool.Name, strings.TrimSuffix(purpose, "."))
	}
	page.WriteString("\n## Resources\n\n")
	for _, resource := range resources.All() {
		fmt.Fprintf(&page, "- `%s`: %s\n", resource.URI, resource.Description)
	}
	return strings.TrimSpace(page.String())
}
