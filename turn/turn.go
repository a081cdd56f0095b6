// Package turn runs one coding agent's process from spawn to exit.
//
// [Find] settles which CLI a session uses and who pays for it. [Run] starts it,
// translates its output into [Activity] values and says how it ended. When Run
// returns, every process of the turn is gone. [StartAhead] starts a CLI before its turn is due.
//
// Whether a turn may start is for package policy. Waiting, retrying and
// rebuilding a lost conversation are for package engine.
package turn

import (
	"context"
	"time"

	"keel/policy"
	"keel/turn/process"
)

// Spec describes one turn.
type Spec struct {
	// ID is the tag under which process.Reap finds the turn's processes.
	ID     string
	Agent  policy.Agent
	Access policy.Access
	Dir    string
	// PrivateDir is the turn's own folder. Run makes it, for the user alone, and removes it.
	PrivateDir string
	// StateDir outlasts the turn, and holds the conversations that keel keeps itself.
	StateDir string
	// Key is the api provider's, where Access says that it is in the vault.
	Key string
	// Env is the session's recorded environment, and the values of Access.Secrets.
	Env            []string
	System, Prompt string
	// Attachments are absolute paths of files or images. Those that Prompt does not name are listed after it.
	Attachments []string
	// Conversation is resumed, unless its ID is empty.
	Conversation policy.Conversation
	ReadOnly     bool
	// Confine is what the turn may read and write, beside its CLI's own state. It may also read PrivateDir. Nil is anything.
	Confine *process.Confinement
	// Subagents is how many read-only subagents the turn may start. Only claude can be held to that, so no other starts any.
	Subagents int
	// Allow holds the Rule of each Denial that was granted.
	Allow []string
	// Hooks, if set, hears of each call of the provider's own tools, and returns a guard's objection. See [Hooked].
	Hooks func(context.Context, policy.ToolEvent) (objection string)
	// MCPURL is keel's endpoint for this turn. Empty gives the agent no MCP server.
	MCPURL, MCPToken string
	// BudgetUSD and BudgetTokens (uncached) are what is left to spend. 0 is no limit.
	// BudgetTokens holds only while the price is unknown.
	BudgetUSD    float64
	BudgetTokens int64
	// Prices, by model, take precedence over a CLI's own figures.
	Prices map[string]policy.Price
	// Timeout is required.
	Timeout time.Duration
	// Silence limits the time without output, outside tool calls. 0 is no limit.
	Silence time.Duration
}

// Kind says what an Activity reports.
type Kind string

// The kinds of Activity.
const (
	// Started comes first, with the Conversation where the provider has one.
	Started Kind = "started"
	// Said carries a message of the agent in Text.
	Said Kind = "text"
	// ToolStarted has Tool, CallID and, in Text, the command or path.
	ToolStarted Kind = "tool_start"
	// ToolEnded has Tool, CallID and Failed. Every ToolStarted gets one.
	ToolEnded Kind = "tool_end"
	// Used carries the turn's Usage so far.
	Used Kind = "usage"
	// Notice carries a remark of the CLI or of keel in Text, such as a retry.
	Notice Kind = "notice"
)

// Activity is something that happened during a turn.
type Activity struct {
	Kind                             Kind
	Conversation, Text, Tool, CallID string
	Failed                           bool
	Usage                            policy.Usage
}

// Resumes reports whether a provider keeps a conversation between turns.
// One that does not must be sent the whole context each time.
func Resumes(provider policy.Provider) bool {
	return provider != policy.Custom && provider != policy.Manual
}
