package turn

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/process"
)

const maxHookInput = 32 << 20

// Hooked reports whether hooks can be run on a provider's own tools.
func Hooked(provider policy.Provider) bool {
	return provider != policy.Custom && provider != policy.Manual
}

// hook runs the hooks of one event, and returns a guard's objection.
func (r *record) hook(ctx context.Context, event policy.ToolEvent) string {
	if r.spec.Hooks == nil {
		return ""
	}
	return r.spec.Hooks(ctx, event)
}

// serveHooks answers a CLI's hooks until ctx ends. It returns the shell command for the CLI to run before and after
// every tool, with no time limit short of the turn's. translate reads what the CLI gives that command on stdin.
func (r *record) serveHooks(ctx context.Context, translate func(stdin []byte) ([]policy.ToolEvent, error)) (command string, err error) {
	url, err := serveOnLoopback(ctx, func(w http.ResponseWriter, request *http.Request) {
		r.unhooked.Store(false)
		stdin, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxHookInput))
		var events []policy.ToolEvent
		if err == nil {
			events, err = translate(stdin)
		}
		if err != nil {
			http.Error(w, "keel's hooks cannot read this call: "+err.Error(), http.StatusBadRequest)
			return
		}
		for _, event := range events {
			if objection := r.hook(ctx, event); objection != "" {
				var call struct {
					ID string `json:"tool_use_id"`
				}
				if json.Unmarshal(stdin, &call) == nil && call.ID != "" {
					r.guarded.Store(call.ID, true)
				}
				http.Error(w, objection, http.StatusForbidden)
				return
			}
		}
		w.WriteHeader(http.StatusNoContent)
	})
	if err != nil {
		return "", err
	}
	file, err := r.spec.writePrivate("hooks.url", []byte(url))
	if err != nil {
		return "", err
	}
	r.unhooked.Store(true)
	return process.RelayCommand(file)
}

// checkHooked stops a CLI that has run one of its own tools without a word to the hooks, as an administrator's settings can make it.
func (r *record) checkHooked(tool string) {
	if r.unhooked.Load() && !strings.Contains(tool, mcpServer) {
		r.stop(ending{policy.Blocked, fmt.Sprintf("%s ran %s without keel's hooks: see whether its managed settings turn hooks off", r.spec.Agent.Provider, tool)})
	}
}

// serveOnLoopback takes posts at a URL that cannot be guessed, until ctx ends.
func serveOnLoopback(ctx context.Context, handle http.HandlerFunc) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("listen for the CLI's hooks: %w", err)
	}
	path, mux := "/"+rand.Text(), http.NewServeMux()
	mux.HandleFunc("POST "+path, handle)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String() + path, nil
}

// toolHooks is the setting by which both claude and codex run keel's hooks on every tool.
func (r *record) toolHooks(ctx context.Context) ([]claudeHooks, error) {
	if r.spec.Hooks == nil {
		return nil, nil
	}
	command, err := r.serveHooks(ctx, readHookCall)
	// A hook that times out lets the tool run, so the turn has to end first.
	return []claudeHooks{{Hooks: []claudeHook{{Type: "command", Command: command, Timeout: int(r.spec.Timeout.Seconds()) + 60}}}}, err
}

// readHookCall reads the hook input of claude, which is also that of codex.
func readHookCall(stdin []byte) ([]policy.ToolEvent, error) {
	var call struct {
		Event  string          `json:"hook_event_name"`
		Tool   string          `json:"tool_name"`
		Dir    string          `json:"cwd"`
		Input  json.RawMessage `json:"tool_input"`
		Output json.RawMessage `json:"tool_response"`
	}
	if err := json.Unmarshal(stdin, &call); err != nil || strings.HasPrefix(call.Tool, "mcp__"+mcpServer+"__") {
		return nil, err // The endpoint runs the hooks of keel's own tools.
	}
	event := policy.ToolEvent{Event: policy.AfterTool, Tool: call.Tool, Input: call.Input, Output: call.Output}
	if call.Event == "PreToolUse" {
		event.Event = policy.BeforeTool
	}
	var input struct{ Command string }
	_ = json.Unmarshal(call.Input, &input) // Only a command can hold a patch.
	edits := patchEvents(event, input.Command, call.Dir)
	if call.Tool == "apply_patch" && len(edits) > 0 {
		return edits, nil
	}
	return append([]policy.ToolEvent{event}, edits...), nil
}

var sectionMark = pattern.Lazy(`(?m)^\s*\*\*\* `)

// patchEvents turns a patch in codex's format into an Edit or a Write of each file.
func patchEvents(event policy.ToolEvent, patch, dir string) (events []policy.ToolEvent) {
	for _, section := range sectionMark().Split(patch, -1)[1:] {
		header, body, _ := strings.Cut(section, "\n")
		action, path, _ := strings.Cut(strings.TrimSpace(header), ": ")
		var added []string
		for line := range strings.Lines(body) {
			if text, isAdded := strings.CutPrefix(line, "+"); isAdded {
				added = append(added, text)
			}
		}
		input := struct {
			Path    string `json:"file_path"`
			Content string `json:"content,omitempty"`
			New     string `json:"new_string,omitempty"`
			Patch   string `json:"patch"`
		}{Path: filepath.Clean(path), Patch: body}
		if !filepath.IsAbs(path) {
			input.Path = filepath.Join(dir, path)
		}
		switch action {
		case "Add File":
			event.Tool, input.Content = "Write", strings.Join(added, "")
		case "Update File", "Delete File", "Move to":
			event.Tool, input.New = "Edit", strings.Join(added, "")
		default:
			continue
		}
		event.Input, _ = json.Marshal(input) // It is plain data.
		events = append(events, event)
	}
	return events
}
