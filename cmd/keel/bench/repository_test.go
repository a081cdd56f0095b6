package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keel/engine/workspace/github/githubtest"
	"keel/policy/record"
)

// The repository's folders each hold a chain of imports, and one in twenty has a test.
const (
	folderFiles = 50
	// subject is the file that the calls ask about. What it reaches is the same in both worlds.
	subject = "src/part0/file10.js"
)

func fileName(i int) string { return fmt.Sprintf("src/part%d/file%d.js", i/folderFiles, i) }

func source(i, version int) string {
	text := fmt.Sprintf("// Version %d.\nexport function step%d(n) {\n  return n + 1\n}\n", version, i)
	if i%folderFiles == 0 {
		return text + fmt.Sprintf("export const total%d = step%[1]d(0)\n", i)
	}
	return fmt.Sprintf("import { total%d } from './file%[1]d.js'\n%sexport const total%d = step%[3]d(total%[1]d)\n", i-1, text, i)
}

// growRepository writes a JavaScript project with its history, ledger, roadmap and plan, a remote, and a CI run's reports.
func (w *world) growRepository() {
	files := map[string]string{
		".gitignore":          "node_modules\n",
		"package.json":        `{"name": "shop", "type": "module", "scripts": {"test": "node --test"}, "dependencies": {"greeter": "1.0.0"}}`,
		"greet.test.js":       "import test from 'node:test'\nimport greeter from 'greeter'\ntest('greets', () => { greeter.hello() })\n",
		"keel.workspace.json": `{"repos": [{"path": ".", "name": "shop"}]}`,
		"site/index.html":     "<!doctype html><title>Shop</title><h1>Open</h1>",
		"TASKS/README.md":     "", "TASKS/01-work/README.md": "",
		record.File: madeUpLedger(usualRecords*w.scale, func(i int) []string { return []string{fileName(i * usualFiles / usualRecords)} }),
		"PLAN.md":   planFile(usualNodes * w.scale),
	}
	var cases strings.Builder
	for i := range usualFiles * w.scale {
		files[fileName(i)] = source(i, 0)
		if i%(20*folderFiles) == folderFiles-1 {
			files[strings.TrimSuffix(fileName(i), "js")+"test.js"] = fmt.Sprintf(
				"import test from 'node:test'\nimport assert from 'node:assert'\nimport { total%d } from './file%[1]d.js'\ntest('adds up', () => assert.equal(total%[1]d, %d))\n", i, folderFiles)
		}
		fmt.Fprintf(&cases, `<testcase classname="shop" name="case %d"/>`, i)
	}
	for i := range usualTasks * w.scale {
		files[fmt.Sprintf("TASKS/01-work/%02d-task.md", i)] = fmt.Sprintf("---\nstatus: free\ntitle: Task %d\n---\nWhat to do.\n", i)
	}
	for i := range usualItems * w.scale {
		files[fmt.Sprintf("docs/adr/%04d-choice.md", i)] = fmt.Sprintf("# Choice %d\nStatus: accepted\n## Context\nIt came up.\n## Decision\nDo it.\n", i)
	}
	w.values["cases"] = cases.String()
	w.Write("reports/passed.xml", w.fill("<testsuite>{cases}</testsuite>"))
	w.Write("reports/failed.xml", `<testsuite><testcase classname="shop" name="case 0"><failure/></testcase></testsuite>`)

	w.Sh("git fast-import --quiet <" + w.Write("history", history(files, w.scale)) + "; git reset -q --hard")
	w.Run("npm", "install")
	remote := filepath.Join(w.Dir, "remote.git")
	w.Sh(fmt.Sprintf("git add -A; git commit -qm lock; git clone -q --bare . %s; git remote add origin %s; git config url.%[1]s.insteadOf %[2]s", remote, githubtest.RemoteURL))
}

// history is for git fast-import: one commit of all the files, then a commit an hour, each to one file.
func history(files map[string]string, scale int) string {
	var out strings.Builder
	commits := usualCommits * scale
	for i := range commits {
		at := time.Now().Add(time.Duration(i-commits) * time.Hour).Unix()
		fmt.Fprintf(&out, "commit refs/heads/main\ncommitter Author %d <author%[1]d@example.com> %d +0000\ndata 6\nChange\n", i%7, at)
		if i == 0 {
			out.WriteString("from refs/heads/main^0\n")
		}
		for name, text := range files {
			fmt.Fprintf(&out, "M 644 inline %s\ndata %d\n%s\n", name, len(text), text)
		}
		changed := i * 10 % (usualFiles * scale)
		files = map[string]string{fileName(changed): source(changed, i+1)}
	}
	return out.String()
}

// planFile is an approved PLAN.md, of which only the first task is ready.
func planFile(tasks int) string {
	var rows, contracts strings.Builder
	for i := 2; i <= tasks; i++ {
		fmt.Fprintf(&rows, "| %d | Task %[1]d | todo | %d | `true` | |\n", i, i/2)
		fmt.Fprintf(&contracts, "- Task %d — OUT: `out%[1]d`\n", i)
	}
	return "**Plan status: APPROVED**\n\n| # | Task | Status | Depends on | Verification | Notes |\n|-|-|-|-|-|-|\n| 1 | First | todo | — | `true` | |\n" +
		rows.String() + "\n## Contracts\n" + contracts.String()
}

// edit changes the subject, so that no result of the last call holds for the next.
func edit(w *world) {
	must(w.b, os.WriteFile(filepath.Join(w.Repo, subject), []byte(source(10, -w.calls)), 0o644))
}

// restoring undoes a call's change to a file.
func restoring(file string) func(*world) {
	return func(w *world) { w.Sh("git checkout -q " + file) }
}
