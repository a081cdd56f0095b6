package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const followUp = `Then call wait until the session ends. If it waits for a decision, answer from what I have told you, or else ask me. ` +
	`At the end call deliver, and tell me the state, the branch, what keel's checks showed and the cost. Call the work done only if its state is done.`

// job is a prompt for a common job. Its subject is its one required argument.
type job struct {
	name, description, subject, aboutSubject, text string
}

func jobs() []job {
	return []job{
		{"fix_bug", "Have keel fix a bug and prove the fix.", "bug", "What goes wrong, and how to see it.",
			"Use keel to fix the bug below. Call open_session with a goal that gives the symptom, how to reproduce it and the right behaviour, " +
				"and that asks for a test which fails without the fix. " + followUp},
		{"build_feature", "Have keel build a feature, with tests.", "feature", "What it should do.",
			"Use keel to build the feature below. Call open_session with a goal that says what it should do, what is out of scope and which tests should show it. " + followUp},
		{"review", "Have an agent review code, changing nothing.", "subject", "A branch, a session's id, or the part of the code to review.",
			"Use keel to review the subject below. Call open_session with the chat workflow and a goal that asks for faults, each with its file, line and consequence. " +
				"For a branch, pass it as base and name the files that it changes; for a session, first read keel://sessions/ID/diff and /evidence, and put the diff in the goal. " +
				"Call wait, then give me the findings, worst first."},
		{"supervise", "Watch over keel's sessions until all have ended.", "", "",
			"Supervise keel's sessions. Call status, then wait on those that have not ended. Answer a decision when the goal and what I have told you settle it, and otherwise ask me. " +
				"For a session that fails, read its /thread and /evidence before you choose between send_message and giving up. " +
				"When all have ended, list each with its state, branch and cost."},
	}
}

func addPrompts(server *mcp.Server) {
	for _, j := range jobs() {
		prompt := &mcp.Prompt{Name: j.name, Description: j.description}
		if j.subject != "" {
			prompt.Arguments = append(prompt.Arguments, &mcp.PromptArgument{Name: j.subject, Description: j.aboutSubject, Required: true})
		}
		prompt.Arguments = append(prompt.Arguments, &mcp.PromptArgument{Name: "project", Description: "A project's name, or a repository's absolute path."})
		server.AddPrompt(prompt, j.render)
	}
}

func (j job) render(_ context.Context, request *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	text, given := j.text, request.Params.Arguments
	if project := given["project"]; project != "" {
		text += fmt.Sprintf("\n\nThe project is %q.", project)
	}
	if j.subject != "" {
		if strings.TrimSpace(given[j.subject]) == "" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("the argument %s is missing. %s", j.subject, j.aboutSubject)}
		}
		text += fmt.Sprintf("\n\nThe %s:\n%s", j.subject, given[j.subject])
	}
	return &mcp.GetPromptResult{Description: j.description, Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
}
