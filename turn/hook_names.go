package turn

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"keel/policy"
)

// A toolCall is a call of a provider's own tool, under that provider's names.
type toolCall struct {
	tool  string
	input json.RawMessage
	// output is set after the call.
	output json.RawMessage
}

// hookEvents puts a call in claude's names, so that one hook serves every provider.
func (c toolCall) hookEvents(dir string) []policy.ToolEvent {
	event := policy.ToolEvent{Event: policy.BeforeTool, Tool: c.tool, Input: c.input, Output: c.output}
	if c.output != nil {
		event.Event = policy.AfterTool
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(c.input, &fields) // What is no object has no names to change.
	text := func(value json.RawMessage) (text string) {
		_ = json.Unmarshal(value, &text)
		return text
	}

	names := map[string]string{"dir_path": "path"}
	switch c.tool {
	case "shell", "bash", "run_shell_command":
		event.Tool = "Bash"
	case "list_files", "list_directory", "glob":
		event.Tool, names["glob"] = "Glob", "pattern"
	case "search", "grep_search", "grep", "rg":
		event.Tool = "Grep"
	case "read_file", "read", "view":
		event.Tool = "Read"
	case "write_file", "write", "create":
		event.Tool, names["file_text"] = "Write", "content"
	case "edit_file", "delete_file", "replace", "edit":
		event.Tool = "Edit"
		names = map[string]string{"old": "old_string", "old_str": "old_string", "oldString": "old_string", "new": "new_string", "new_str": "new_string", "newString": "new_string"}
	case "apply_patch":
		if edits := patchEvents(event, text(c.input)+text(fields["patchText"])+text(fields["input"]), dir); edits != nil {
			return edits
		}
	}
	if fields == nil {
		return []policy.ToolEvent{event}
	}
	for from, to := range names {
		if value, given := fields[from]; given {
			fields[to] = value
		}
	}
	events := []policy.ToolEvent{}
	add := func() {
		event.Input, _ = json.Marshal(fields) // It has just been read as JSON.
		events = append(events, event)
	}
	// A call might give its file under two names, of which the tool reads only one.
	for _, name := range []string{"file_path", "filePath", "path"} {
		if path := text(fields[name]); path != "" && (event.Tool == "Read" || event.Tool == "Write" || event.Tool == "Edit") {
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			fields["file_path"], _ = json.Marshal(filepath.Clean(path))
			add()
		}
	}
	if len(events) == 0 {
		add()
	}
	return events
}

// subject is the call's command or path.
func (c toolCall) subject() string {
	var in struct {
		claudeInput
		FilePath, Path string
	}
	_ = json.Unmarshal(c.input, &in) // Whatever has the expected shape is read.
	return cmp.Or(in.subject(), in.FilePath, in.Path)
}

// servedName gives keel's own tools one name in the log, whichever prefix a CLI puts before them.
func servedName(tool, prefix string) string {
	if name, served := strings.CutPrefix(tool, prefix); served {
		return "mcp__" + mcpServer + "__" + name
	}
	return tool
}
