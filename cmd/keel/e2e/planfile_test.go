package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/planning"
	"keel/policy"
	"keel/policy/plan/planfile"
	"keel/server/clients"
	"keel/turn/modeltest"
)

const ordersPlan = `**Plan status: DRAFT**

| # | Task | Status | Depends on | Verification | Notes |
|-|-|-|-|-|-|
| 1 | Dump | ⬜ | — | ´test -s a.csv´ | [P1] |
| 2 | Docs | ⬜ | — | ´test -s b.md´ | [P1] |
| 3 | Load | todo | 1, 2 | ´test -s c.txt´ | critical |

## Contracts
- Task 1 — OUT: ´a.csv´
- Task 2 — OUT: ´b.md´
`

// writePlan is a script that writes ordersPlan, with pairs of old and new text replaced.
func writePlan(changes ...string) string {
	return "cat >PLAN.md <<'END'\n" + strings.ReplaceAll(strings.NewReplacer(changes...).Replace(ordersPlan), "´", "`") + "END\n"
}

func endsWith(t *testing.T, out kt.Output, code int, last string, parts ...string) {
	t.Helper()
	if out.Code != code || !strings.HasSuffix(out.Stdout, last+"\n") {
		t.Errorf("exit %d, want %d and the last line %q\n%s%s", out.Code, code, last, out.Stdout, out.Stderr)
	}
	kt.Contains(t, out.Stdout+out.Stderr, parts...)
}

func TestPlanCheckAndVerifyNeedNoStore(t *testing.T) {
	t.Parallel()
	w := kt.New(t, writePlan()+"mkdir sub; touch sub/keep")
	endsWith(t, w.Keel("plan", "check"), 0, "GRAPH: OK", "Wave 2\n    3  ⬜ todo")
	below := w.Command("plan", "check")
	below.Dir = filepath.Join(w.Repo, "sub")
	if err := below.Run(); err != nil {
		t.Error("in a folder of the repository:", err)
	}
	kt.Equal(t, "waves", fmt.Sprint(kt.JSON[planning.Graph](w, 0, "plan", "check").Waves), "[[1 2] [3]]")
	endsWith(t, w.Keel("plan", "check", "other.md"), 1, "GRAPH: FAIL", "other.md: there is no such file")

	endsWith(t, w.Keel("verify"), 1, "VERIFY: FAIL", "keel found no tests")
	endsWith(t, w.Keel("verify", "--check", " "), 1, "VERIFY: FAIL", "blank")
	endsWith(t, w.Keel("verify", "--check", "cat a.csv"), 1, "VERIFY: FAIL", "No such file")
	w.Sh("echo 1 >a.csv")
	endsWith(t, w.Keel("verify", "--check", "cat a.csv"), 0, "GRAPH: OK\nVERIFY: PASS")
	w.Sh(writePlan("1, 2", "1, 7"))
	endsWith(t, w.Keel("verify", "--check", "cat a.csv"), 1, "GRAPH: FAIL\nVERIFY: FAIL", `PLAN.md:7: task 3: it needs "7"`)
	if _, err := os.Stat(filepath.Join(w.Home, "store")); err == nil {
		t.Error("a store was made")
	}
}

func TestVerifyRunsTheDetectedSuiteOnUncommittedWork(t *testing.T) {
	t.Parallel()
	w := kt.New(t, writePlan()+`printf 'module m\ngo 1.22\n' >go.mod; printf 'package m\nconst N = 1\n' >m.go
		printf 'package m\nimport "testing"\nfunc TestOther(t *testing.T) {}\nfunc TestN(t *testing.T) { if N != 1 { t.Fatal("wrong N") } }\n' >m_test.go`)
	kt.Equal(t, "passed tests", kt.JSON[planning.Verification](w, 0, "verify").Evidence[0].Tests.Passed, 2)
	w.Sh(`printf 'package m\nconst N = 2\n' >m.go`)
	endsWith(t, w.Keel("verify"), 1, "VERIFY: FAIL", "wrong N")
	w.Sh("grep -v TestN m_test.go >t; mv t m_test.go")
	endsWith(t, w.Keel("verify"), 1, "VERIFY: FAIL", "weakened: ", "TestN")
}

// commits runs a script that ends in a git commit. With reasons, the commit must be refused for them.
func commits(w *kt.World, script string, reasons ...string) {
	w.T.Helper()
	out := w.Sh("{ " + script + "\n} 2>&1 && echo committed || echo refused")
	if strings.HasSuffix(out, "committed") != (len(reasons) == 0) {
		w.T.Fatalf("%s\n%s", script, out)
	}
	kt.Contains(w.T, out, reasons...)
}

func TestTheCommitHookJudgesWhatIsStaged(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "echo one >code")
	kt.JSON[[]clients.Result](w, 0, "init", "--plan")
	commits(w, "git add -A; git commit -m 'No plan, no gate'")

	commits(w, writePlan()+"echo two >code; git commit -m 'Under an untracked draft' code", "the plan is a draft, and this commit changes code")
	commits(w, "printf '## 1\\n- DID: a\\n' >PROGRESS.md; git add PLAN.md PROGRESS.md; git commit -m Draft")
	commits(w, "git commit -am 'All at once'", "the plan is a draft")
	commits(w, writePlan("DRAFT", "APPROVED")+"git add code; git commit -m 'Approval not staged'", "the plan is a draft")
	commits(w, "git rm -q --cached PLAN.md; git commit -m 'Draft deleted'", "the plan is a draft")
	commits(w, "git add PLAN.md; "+writePlan("1, 2", "9")+"git commit -m 'Only the checkout is broken'")
	commits(w, "git add PLAN.md; "+writePlan("DRAFT", "APPROVED")+"git commit -m 'Only the index is broken'", `PLAN.md:7: task 3: it needs "9"`)

	commits(w, "echo '## 1' >PROGRESS.md; git commit -am 'A bullet lost'", "PROGRESS.md:2: the log only grows")
	commits(w, "rm PROGRESS.md; git commit -am 'The log lost'", "PROGRESS.md:1:")
	commits(w, "git checkout -q HEAD PROGRESS.md; echo '- DID: b' >>PROGRESS.md; git commit -am 'The log grows'")

	seal := func(verdict, content string) string {
		s := planfile.Seal{Task: "3", Verdict: verdict, Rationale: "Fine\nVERDICT: KEEP", Artifacts: []planfile.Artifact{{Path: "c.txt", SHA256: planfile.Digest([]byte(content))}}}
		return "mkdir -p logs/agent; cat >logs/agent/checker_task3.txt <<'END'\n" + string(s.Render()) + "END\n"
	}
	commits(w, writePlan("DRAFT", "APPROVED", "todo", "Done", "critical", "critical KEEP")+"echo c >c.txt; git add -A; git commit -m 'No seal'", "PLAN.md:7: task 3 is critical and done, but the commit has no logs/")
	commits(w, seal("KEEP", "c\n")+"git commit -m 'Seal not staged'", "the commit has no logs/")
	commits(w, seal("DROP", "c\n")+"git add -A; git commit -m Dropped", "is not a KEEP")
	commits(w, seal("KEEP", "c\n")+"echo d >c.txt; git add -A; echo c >c.txt; git commit -m 'Another file staged'", "c.txt has changed since")
	commits(w, "git commit -am Sealed")
	commits(w, "echo d >c.txt; git commit -am Touched", "c.txt has changed since")
	commits(w, seal("KEEP", "e\r\n")+"printf 'e\\r\\n' >c.txt; echo '*.txt text' >.gitattributes; echo logs >.gitignore; git rm -qrf --cached logs; git add -A; git commit -m 'Filtered, with an ignored seal'")
}

func TestTheCommitHookGatesAFirstCommit(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "touch code")
	kt.JSON[[]clients.Result](w, 0, "init", "--plan")
	commits(w, "git checkout -q --orphan fresh; "+writePlan()+"git add PLAN.md; git commit -m First", "this commit changes code")
	commits(w, "git commit -m First PLAN.md")
}

func TestInitPlanKeepsTheHookThatIsThere(t *testing.T) {
	t.Parallel()
	const shell = `printf '#!/bin/sh\nbasename "$0" >ran\nexit 0\n'`
	for name, setUp := range map[string]string{
		"a shell script": "mkdir -p .git/hooks; " + shell + " >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
		"hooksPath":      "mkdir 'my hooks'; " + shell + " >'my hooks/pre-commit'; chmod +x my*/*; git config core.hooksPath 'my hooks'",
		"a link":         "mkdir -p .git/hooks; " + shell + " >any-hook; chmod +x any-hook; ln -s ../../any-hook .git/hooks/pre-commit",
		"not shell":      `mkdir -p .git/hooks; printf '#!/usr/bin/env perl\nsystem("basename $0 >ran");\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`,
		"husky":          `mkdir -p .husky/_; touch .husky/_/h; printf '#!/bin/sh\nsh -e .husky/pre-commit\n' >.husky/_/pre-commit; chmod +x .husky/_/*; echo 'echo pre-commit >ran' >.husky/pre-commit; git config core.hooksPath .husky/_`,
		"shared":         `mkdir "$D/hooks"; ` + shell + ` >"$D/hooks/pre-commit"; chmod +x "$D"/hooks/*; git config core.hooksPath "$D/hooks"`,
	} {
		t.Run(name, func(t *testing.T) {
			w := kt.New(t, "echo one >code")
			w.Sh("D='" + w.Dir + "'; " + setUp)
			kt.JSON[[]clients.Result](w, 0, "init", "--plan")
			for _, r := range kt.JSON[[]clients.Result](w, 0, "init", "--plan") {
				kt.Equal(t, r.File+" the second time", r.Status, clients.Unchanged)
			}
			commits(w, writePlan()+"echo two >code; git commit -m Early code", "the plan is a draft")
			commits(w, writePlan("DRAFT", "APPROVED")+"git commit -m Approved code")
			kt.Equal(t, "the earlier hook's name", w.Sh("cat ran"), "pre-commit")
			if name == "shared" {
				commits(w, writePlan()+"git config --unset keel.plan; echo three >code; git commit -m 'As another repository' code")
			}
		})
	}
}

func TestInitPlanKeepsWhatTheFilesHold(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `printf '\357\273\277# Ours\r\n' >AGENTS.md; ln -s AGENTS.md CLAUDE.md; printf 'Be brief.' >GEMINI.md; mkdir .claude
		printf '{\n\t"model": "m",\n\t"hooks": {"PreToolUse": [\n\t\t{"matcher": "Bash"}\n\t]}\n}' >.claude/settings.json`)
	kt.JSON[[]clients.Result](w, 0, "init", "--plan", "--dry-run")
	kt.Equal(t, "changes of a dry run", w.Sh("git status --porcelain"), "")
	for before, after := range map[string]string{
		"read: A.md # ours":                        "read: [AGENTS.md, A.md] # ours\ngit-commit-verify: true",
		"read: [A.md]\ngit-commit-verify: false":   "read: [AGENTS.md, A.md]\ngit-commit-verify: false",
		"read:\n  # ours\n  - A.md\nmodel: sonnet": "read:\n  # ours\n  - AGENTS.md\n  - A.md\nmodel: sonnet\ngit-commit-verify: true",
		"# nothing": "# nothing\nread: [AGENTS.md]\ngit-commit-verify: true",
	} {
		w.Sh("printf %s '" + before + "' >.aider.conf.yml")
		kt.JSON[[]clients.Result](w, 0, "init", "--plan")
		kt.Equal(t, "Aider's settings", w.Sh("cat .aider.conf.yml"), after)
	}
	rules, settings := w.Sh("cat CLAUDE.md"), w.Sh("cat .claude/settings.json")
	if !strings.HasPrefix(rules, "\ufeff# Ours\r\n") || strings.Count(rules, "## Plan first\r\n") != 1 || strings.Contains(rules, "@AGENTS.md") {
		t.Errorf("AGENTS.md:\n%s", rules)
	}
	kt.Equal(t, "GEMINI.md", w.Sh("cat GEMINI.md"), "Be brief.\n\n@./AGENTS.md")
	kt.Contains(t, settings, "{\n\t\"model\": \"m\",\n\t\"hooks\": {\"PreToolUse\": [\n\t\t{\"matcher\": \"Bash\"},\n\t\t{\"matcher\": \"Write|", "}]}\n\t]}\n}")
	kt.Equal(t, "keel's hooks", strings.Count(settings, "hook write"), 1)

	example := strings.Split(rules, "```")[1]
	graph := kt.JSON[planning.Graph](w, 0, "plan", "check", w.Write("example.md", strings.TrimPrefix(example, "markdown")))
	kt.Equal(t, "the example in the rules", fmt.Sprint(graph.Waves, len(graph.Warnings)), "[[1 2] [3]] 0")

	w.Sh("echo '{broken' >.claude/settings.json; rm GEMINI.md; ln -s '" + w.Write("outside", "mine") + "' GEMINI.md")
	out := w.Keel("init", "--plan")
	kt.Equal(t, "the exit code", out.Code, 1)
	kt.Contains(t, out.Stderr, "settings.json as it is: line 1", "leads out of the repository")
	kt.Equal(t, "the files that were left", w.Sh("cat .claude/settings.json GEMINI.md"), "{broken\nmine")
}

func TestClaudeCannotEditUnderADraft(t *testing.T) {
	t.Parallel()
	w := kt.New(t, writePlan())
	kt.JSON[[]clients.Result](w, 0, "init", "--plan")
	write := func(name, content string) modeltest.Step {
		return modeltest.CallTool("Write", planningEdit{File: filepath.Join(w.Repo, name), Content: content})
	}
	plan := filepath.Join(w.Repo, "PLAN.md")
	model := modeltest.Start(t, write("src/a.csv", "early"), write("PROGRESS.md", "notes"), modeltest.CallTool("Read", planningEdit{File: plan}),
		modeltest.CallTool("Edit", planningEdit{File: plan, Old: "Docs", New: "Manual"}),
		modeltest.CallTool("Edit", planningEdit{File: plan, Old: "DRAFT", New: "APPROVED"}), modeltest.Say("Waiting."))
	claude := func() {
		cmd := exec.CommandContext(t.Context(), modeltest.CLI(t, policy.Claude), "-p", "Do it", "--permission-mode", "acceptEdits")
		cmd.Dir, cmd.Env = w.Repo, slices.Concat(model.Environ(policy.Claude), []string{"KEEL_HOME=" + w.Home})
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	claude()
	kt.Contains(t, model.Requests()[0].Text, "## Plan first")
	kt.Contains(t, model.Requests()[1].Result, "PLAN.md is a draft, so src/a.csv may not change yet")
	kt.Contains(t, w.Sh("cat PLAN.md PROGRESS.md; [ -e src ] || echo no src"), "DRAFT", "Manual", "notes", "no src")

	w.Sh(writePlan("DRAFT", "APPROVED"))
	model.Then(write("src/a.csv", "in time"), modeltest.Say("Done."))
	claude()
	kt.Equal(t, "the file", w.Sh("cat src/a.csv"), "in time")
}

// planningEdit is the input of claude's Read, Write and Edit.
type planningEdit struct {
	File    string `json:"file_path"`
	Content string `json:"content,omitempty"`
	Old     string `json:"old_string,omitempty"`
	New     string `json:"new_string,omitempty"`
}
