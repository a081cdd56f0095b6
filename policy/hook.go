package policy

import (
	"encoding/json"
	"regexp"
	"slices"
)

// HookEvent is when a hook runs.
type HookEvent string

// The events of hooks.
const (
	TurnStart  HookEvent = "turn_start"
	TurnEnd    HookEvent = "turn_end"
	BeforeTool HookEvent = "before_tool"
	AfterTool  HookEvent = "after_tool"
)

// OnTool reports whether the event concerns a call of a tool.
func (e HookEvent) OnTool() bool { return e == BeforeTool || e == AfterTool }

// ToolEvent is a call of a tool, as hooks see it. A provider's own tools go by claude's
// names and fields, so that one hook serves for all: Bash has command, and Read, Edit and Write have file_path.
type ToolEvent struct {
	Event HookEvent
	Tool  string
	// Output is set after the call.
	Input, Output json.RawMessage
}

func (x Extension) pattern() string {
	if x.Matcher == "" || x.Matcher == "*" {
		return ".*"
	}
	return "(?i)^(?:" + x.Matcher + ")$"
}

// Matches reports whether a hook concerns a tool, under keel's name for it or under a CLI's.
func (x Extension) Matches(tool string) bool {
	matcher, err := regexp.Compile(x.pattern())
	return err != nil || slices.ContainsFunc([]string{tool, "mcp__" + tool, "mcp__keel__" + tool}, matcher.MatchString)
}

// OnOwnTools reports whether a hook concerns tools that a provider has by itself, and keel does not serve.
func (x Extension) OnOwnTools() bool {
	return x.Event.OnTool() && slices.ContainsFunc([]string{"Bash", "Read", "Edit", "Write", "Glob", "Grep", "NotebookEdit", "Agent"}, x.Matches)
}
