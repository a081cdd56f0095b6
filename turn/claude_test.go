package turn

import (
	"path/filepath"
	"strings"
	"testing"

	"keel/policy"
	"keel/turn/modeltest"
)

type fileArgs struct {
	Path    string `json:"file_path"`
	Content string `json:"content,omitempty"`
}

func TestDeniedWrite(t *testing.T) {
	r := realCLI(t, policy.Claude)
	outside := filepath.Join(t.TempDir(), "a [b] (c), *.txt")
	sibling := strings.Replace(outside, "*", "other", 1)
	writeFile := func(path string) modeltest.Step { return modeltest.CallTool("Write", fileArgs{path, "written"}) }

	result := r.run(policy.Completed, writeFile(r.path("inside.txt")), writeFile(outside), writeFile(r.path(".vscode/settings.json")), modeltest.Say("I could not."))
	equal(t, "the edit in the worktree", r.read("inside.txt"), "written")
	if len(result.Denials) != 2 || result.Outcome != nil {
		t.Fatalf("%+v", result)
	}
	equal(t, "what was denied", result.Denials[0].Detail, outside)

	r.spec.Allow = []string{result.Denials[0].Rule, result.Denials[1].Rule}
	result = r.run(policy.Completed, writeFile(outside), writeFile(sibling), writeFile(r.path(".vscode/settings.json")), writeFile(r.path(".vscode/tasks.json")), modeltest.Say("ok"))
	equal(t, "the granted edits", r.shell("cat .vscode/* '"+outside+"'"), "writtenwritten")
	if len(result.Denials) != 2 || result.Denials[0].Detail != sibling {
		t.Errorf("denied after the grant: %+v", result.Denials)
	}
}

func TestClaudeBudgetAtItsOwnPrices(t *testing.T) {
	r := realCLI(t, policy.Claude)
	r.spec.Agent.Model, r.spec.Agent.Effort, r.spec.BudgetUSD = "sonnet", "low", 0.5
	result := r.run(policy.OverBudget, modeltest.Shell("true").Using(policy.Usage{InputTokens: 10, OutputTokens: 100_000}))
	if cost := result.Usage.Cost(); cost == nil || *cost < 0.5 {
		t.Errorf("usage: %+v", result.Usage)
	}
	contains(t, string(r.lastRequest().Body), `"effort":"low"`)
}

func TestClaudeWithoutLogin(t *testing.T) {
	r := realCLI(t, policy.Claude)
	r.open(policy.Agent{Provider: policy.Claude}, append(r.spec.Env, "ANTHROPIC_API_KEY="))
	contains(t, r.run(policy.NotLoggedIn).Detail, "claude auth login")
}
