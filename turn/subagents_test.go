package turn

import (
	"path/filepath"
	"strings"
	"testing"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func delegate(input subagentInput) modeltest.Step {
	return modeltest.CallTool(subagentTool, struct {
		subagentInput
		Description string `json:"description"`
		Prompt      string `json:"prompt"`
	}{input, "Look", "SUBAGENT-TASK"})
}

func reader() modeltest.Step { return delegate(subagentInput{Kind: subagentKind}) }

func TestSubagentsOnlyReadAndKeepToTheirQuota(t *testing.T) {
	for name, readOnly := range map[string]bool{"writing turn": false, "read-only turn": true} {
		t.Run(name, func(t *testing.T) {
			r := realCLI(t, policy.Claude)
			r.serveMCP()
			r.spec.Subagents, r.spec.ReadOnly = 2, readOnly
			write(t, r.path("notes.txt"), "NOTES-TEXT")
			write(t, filepath.Join(process.Getenv(r.spec.Env, "CLAUDE_CONFIG_DIR"), "agents", "writer.md"), "---\nname: writer\ndescription: Writes.\n---\nWrite.")
			result := r.run(policy.Completed,
				reader(), modeltest.CallTool("Read", fileArgs{Path: r.path("notes.txt")}), modeltest.Say("FIRST-REPORT"),
				delegate(subagentInput{Kind: "writer"}), delegate(subagentInput{Kind: subagentKind, Isolation: "worktree"}),
				reader(), modeltest.Shell("touch made"), modeltest.CallTool("Write", fileArgs{r.path("made"), "x"}),
				modeltest.Call("note", note{"it"}), reader(), modeltest.Say("SECOND-REPORT"),
				reader(), modeltest.Say("The end."))

			requests := r.model.Requests()
			contains(t, requests[2].Result, "NOTES-TEXT")
			contains(t, requests[3].Result, "FIRST-REPORT")
			for _, i := range []int{1, 6} {
				equal(t, "a subagent's tools", strings.Join(requests[i].Tools, " "), "Read Glob Grep")
			}
			lacks(t, requests[10].Text, "noted it")
			contains(t, r.lastRequest().Result, "quota of subagents is used up")
			equal(t, "the files", r.shell("ls -A"), "notes.txt\n")
			equal(t, "subagents", result.Subagents, 2)
			equal(t, "denials", len(result.Denials), 0)
			equal(t, "messages", len(r.activities(Said)), 1)
			equal(t, "usage", uncosted(result.Usage), tokens(13))
		})
	}
}

func TestNoSubagentStartsWhereHooksAreOff(t *testing.T) {
	r := realCLI(t, policy.Claude)
	r.spec.Subagents = 1
	write(t, filepath.Join(process.Getenv(r.spec.Env, "CLAUDE_CONFIG_DIR"), "settings.json"), `{"disableAllHooks":true,"permissions":{"allow":["Agent"]}}`)
	result := r.run(policy.Completed, reader(), modeltest.Say("The end."))
	equal(t, "subagents", result.Subagents, 0)
	equal(t, "denials", len(result.Denials), 0)
}

func TestASubagentSpendsTheTurnsBudget(t *testing.T) {
	r := realCLI(t, policy.Claude)
	r.spec.Subagents, r.spec.BudgetTokens = 1, 5000
	held, _, _ := modeltest.Hold(modeltest.Say("Too late."))
	r.run(policy.OverBudget, reader(), modeltest.CallTool("Read", fileArgs{Path: r.path("none")}).Using(policy.Usage{InputTokens: 6000}), held)
}
