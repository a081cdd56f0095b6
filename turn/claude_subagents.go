package turn

import (
	"encoding/json"
	"net/http"
)

const (
	subagentTool = "Agent"
	// subagentToolAlias is its name in the list of denials.
	subagentToolAlias = "Task"
	// subagentKind is the only subagent that a turn can start.
	subagentKind       = "reader"
	subagentDefinition = `{"` + subagentKind + `":{"description":"Reads and searches files, and reports what it found. It changes nothing.",` +
		`"prompt":"Answer the question that you are given by reading and searching files. Report briefly, with paths.","tools":["Read","Glob","Grep"]}}`
)

type subagentInput struct {
	Kind string `json:"subagent_type"`
	// Isolation asks for a worktree or a remote machine.
	Isolation string `json:"isolation,omitempty"`
	Model     string `json:"model,omitempty"`
}

// serveQuota answers claude's requests to start a subagent until the turn ends, and returns the hook's URL.
// claude is told to ask before each one, so a hook that fails or is turned off starts none.
func (c *claude) serveQuota() (string, error) {
	return serveOnLoopback(c.live, c.answerQuota)
}

func (c *claude) answerQuota(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Input subagentInput `json:"tool_input"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var reply struct {
		Output struct {
			Event    string `json:"hookEventName"`
			Decision struct {
				Behavior string `json:"behavior"`
				Message  string `json:"message,omitempty"`
			} `json:"decision"`
		} `json:"hookSpecificOutput"`
	}
	reply.Output.Event = "PermissionRequest"
	decision := &reply.Output.Decision
	decision.Behavior = "allow"
	if decision.Message = c.refuseSubagent(request.Input); decision.Message != "" {
		decision.Behavior = "deny"
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

// refuseSubagent says why a subagent may not start, or else counts it.
func (c *claude) refuseSubagent(input subagentInput) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.result.Subagents >= c.spec.Subagents:
		return "The quota of subagents is used up. Do this part yourself."
	case input != subagentInput{Kind: subagentKind}:
		return "Set subagent_type to " + subagentKind + ", and leave out model and isolation."
	}
	c.result.Subagents++
	return ""
}

// countSubagent holds a subagent's requests against the budget as they come. They have no stream events, and a
// message repeats for each of its blocks. Only the turn's result has their final output tokens.
func (c *claude) countSubagent(call string, message claudeReply) {
	if message.ID == "" || c.counted[call] == message.ID {
		return
	}
	c.counted[call] = message.ID
	usage := c.price(message.Model, message.Usage.usage())
	c.settled = c.settled.Plus(usage)
	c.use(c.result.Usage.Plus(usage))
}
