package extend

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"keel/policy"
)

// Occasion is what a hook reads on stdin. The names are claude's, so that hooks written for it run as they are.
type Occasion struct {
	Event   policy.HookEvent `json:"event"`
	Claude  string           `json:"hook_event_name"`
	Session string           `json:"session_id"`
	Node    string           `json:"node"`
	Agent   string           `json:"agent"`
	Dir     string           `json:"cwd"`
	// ReadOnly marks a turn that cannot change files, such as a review.
	ReadOnly bool `json:"read_only"`

	Prompt string          `json:"prompt,omitempty"`
	Tool   string          `json:"tool_name,omitempty"`
	Input  json.RawMessage `json:"tool_input,omitempty"`
	Output json.RawMessage `json:"tool_response,omitempty"`
	Answer string          `json:"last_assistant_message,omitempty"`
	// Outcome is the status that the turn declared.
	Outcome policy.OutcomeStatus `json:"outcome,omitempty"`
}

func claudeName(event policy.HookEvent) string {
	return map[policy.HookEvent]string{
		policy.TurnStart: "UserPromptSubmit", policy.TurnEnd: "Stop", policy.BeforeTool: "PreToolUse", policy.AfterTool: "PostToolUse",
	}[event]
}

// EventOf is keel's name for one of claude's events, or "" if it has none.
func EventOf(claude string) policy.HookEvent {
	for _, event := range []policy.HookEvent{policy.TurnStart, policy.TurnEnd, policy.BeforeTool, policy.AfterTool} {
		if claudeName(event) == claude {
			return event
		}
	}
	return map[string]policy.HookEvent{"SessionStart": policy.TurnStart, "SessionEnd": policy.TurnEnd}[claude]
}

// hookReply is the JSON by which a hook that exits with 0 can object all the same.
type hookReply struct {
	Decision, Reason, StopReason string
	Continue                     *bool
	HookSpecificOutput           struct{ PermissionDecision, PermissionDecisionReason, AdditionalContext string }
}

// Watches reports whether any hook runs on tool events.
func (k *Kit) Watches() bool {
	return slices.ContainsFunc(k.hooks, func(x policy.Extension) bool { return x.Event.OnTool() })
}

// WatchesOwnTools reports whether any hook runs on the tools that a provider has by itself.
func (k *Kit) WatchesOwnTools() bool {
	return slices.ContainsFunc(k.hooks, policy.Extension.OnOwnTools)
}

// OnTool runs the hooks of a tool event, and returns a guard's objection.
func (k *Kit) OnTool(ctx context.Context, event policy.ToolEvent) string {
	_, objection := k.Fire(ctx, Occasion{Event: event.Event, Tool: event.Tool, Input: event.Input, Output: event.Output})
	if objection != "" {
		k.note(fmt.Sprintf("On %s of %s: %s", event.Event, policy.Headline(event.Tool, 80), objection), false)
	}
	return objection
}

// Fire runs an event's hooks by name, until a guard objects. It returns what they printed, and that objection.
// A guard that cannot run, or does not end with 0 in time, objects.
func (k *Kit) Fire(ctx context.Context, o Occasion) (printed, objection string) {
	o.Claude, o.Session, o.Node, o.Agent, o.Dir = claudeName(o.Event), k.turn.Session, k.turn.Node, k.turn.Agent, k.site.Worktree
	o.ReadOnly = k.turn.ReadOnly
	for _, hook := range k.hooks {
		if hook.Event != o.Event || o.Event.OnTool() && !hook.Matches(o.Tool) {
			continue
		}
		switch said, problem := k.runHook(ctx, hook, o); {
		case problem == "":
			printed = strings.TrimSpace(printed + "\n\n" + said)
		case hook.Advisory:
			k.note(fmt.Sprintf("The advisory hook %s says: %s", hook.Name, problem), false)
		default:
			return printed, fmt.Sprintf("The hook %s blocks this: %s", hook.Name, problem)
		}
	}
	return printed, ""
}

// objects is the exit status by which a hook objects on purpose.
const objects = 2

func (k *Kit) runHook(ctx context.Context, hook policy.Extension, o Occasion) (said, problem string) {
	body := hook
	if hook.Tool != "" {
		i := slices.IndexFunc(k.catalog, func(x policy.Extension) bool { return x.Name == hook.Tool && x.Kind == policy.Script && !x.Disabled })
		if i < 0 {
			return "", fmt.Sprintf("it could not run: %s is no script, or is disabled", hook.Tool)
		}
		body = k.catalog[i]
		body.TimeoutS = int(hook.Timeout().Seconds())
	}
	input, err := json.Marshal(o)
	var out output
	if err == nil {
		out, err = k.site.run(ctx, body, input)
	}
	words := policy.Clip(cmp.Or(out.stderr, out.stdout), maxStderr)
	var reply hookReply
	switch specific := &reply.HookSpecificOutput; {
	case err != nil:
		return "", "it could not run: " + err.Error()
	case out.Code == objects && !out.TimedOut && words != "":
		return "", words
	case out.failure(body) != "":
		return "", strings.TrimSpace(out.failure(body) + ". " + words)
	case json.Unmarshal([]byte(out.stdout), &reply) != nil:
		return out.stdout, ""
	// Nobody is there to be asked.
	case reply.Decision == "block", reply.Continue != nil && !*reply.Continue, specific.PermissionDecision == "deny", specific.PermissionDecision == "ask":
		return "", cmp.Or(specific.PermissionDecisionReason, reply.Reason, reply.StopReason, "it gave no reason")
	default:
		return specific.AdditionalContext, ""
	}
}

// Exposed returns a script that a guard's command names by a relative path, and so would take from the agent's worktree.
func Exposed(x policy.Extension) string {
	if x.Kind != policy.Hook || x.Advisory {
		return ""
	}
	for command := range strings.FieldsFuncSeq(x.Command, func(r rune) bool { return strings.ContainsRune(";|&\n", r) }) {
		words := slices.DeleteFunc(strings.Fields(command), func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
		if len(words) == 0 {
			continue
		}
		program, isFile := words[0], strings.Contains(words[0], "/")
		if len(words) > 1 && slices.Contains(strings.Fields("sh bash zsh source . python python3 node ruby perl"), program) {
			program, isFile = words[1], strings.ContainsAny(words[1], "./")
		}
		if program = strings.Trim(program, `"'`); isFile && !strings.HasPrefix(program, "/") && !strings.HasPrefix(program, "~") && !strings.ContainsAny(program, "$(<>") {
			return program
		}
	}
	return ""
}
