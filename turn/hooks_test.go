package turn

import (
	"context"
	"strings"
	"testing"

	"keel/policy"
)

func TestACLIThatSkipsItsHooksIsStopped(t *testing.T) {
	r := scripted(t, policy.Codex, "cat "+transcript("codex-tools"))
	r.spec.Hooks = func(context.Context, policy.ToolEvent) string { return "" }
	contains(t, r.run(policy.Blocked).Detail, "without keel's hooks")
}

func TestAPatchIsAnEditOfEachFile(t *testing.T) {
	events, err := readHookCall([]byte(`{"hook_event_name": "PreToolUse", "tool_name": "apply_patch", "cwd": "/w", "tool_input": {"command":
		"*** Begin Patch\n*** Add File: a b\n+one *** two\n+three\n*** Update File: x/../c\n*** Move to: /d\n@@\n-old\n+new\n*** Delete File: e\n*** End Patch"}}`))
	var got strings.Builder
	for _, event := range events {
		got.WriteString(string(event.Event) + " " + event.Tool + " " + string(event.Input) + "\n")
	}
	equal(t, "the error", err, nil)
	equal(t, "events", len(events), 4)
	contains(t, got.String(), `before_tool Write {"file_path":"/w/a b","content":"one *** two\nthree`, `Edit {"file_path":"/w/c"`, `{"file_path":"/d","new_string":"new`, `Edit {"file_path":"/w/e"`)
}
