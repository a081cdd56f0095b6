package e2e

import (
	"encoding/json"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"slices"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

const (
	badImportApp = "import { useState } from 'react'\nimport List from './List.jsx'\n\nexport default function App() {\n  return <List items={useState([])} />\n}\n"
	throwingApp  = "export default function App() {\n  const state = {}\n  return (\n    <ul>\n      {state.todos.map(todo => <li key={todo}>{todo}</li>)}\n    </ul>\n  )\n}\n"
	addsMilk     = "keel preview --type 'New todo=Buy milk' --click Add --expect 'Buy milk' --expect '1 left'"
)

// writesApp is a scripted turn.
func writesApp(source string) string {
	return "cat >src/App.jsx <<'END'\n" + source + "END\nfinish 'Write the app'"
}

func newApp(dir, command string, checks ...string) tools.OpenIn {
	return tools.OpenIn{Goal: "A todo list", Workflow: "app", InProject: tools.InProject{Project: dir}, Command: command, Checks: checks}
}

// hasBlueButton looks for the todo app's button in a screenshot.
func hasBlueButton(picture image.Image) bool {
	count := 0
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, g, b, _ := picture.At(x, y).RGBA(); r>>8 == 0x25 && g>>8 == 0x63 && b>>8 == 0xeb {
				count++
			}
		}
	}
	return count > 1000
}

// The parts share a world, and so one install.
func TestApp(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "echo hi >README.md").Web()
	c := w.Connect()
	part := func(name string, body func(t *testing.T, dir string)) {
		t.Run(name, func(part *testing.T) {
			defer func() { w.T, c.T = t, t }()
			w.T, c.T = part, part
			body(part, filepath.Join(w.Dir, "apps", name))
		})
	}

	part("heals", func(t *testing.T, dir string) {
		agent := w.Agent("test -x node_modules/.bin/vite || exit 1\n"+writesApp(badImportApp), writesApp(throwingApp), writesApp(kt.TodoApp),
			"sed -i.old 's/Things to do/Shopping/' src/App.jsx; rm src/App.jsx.old; finish 'Rename it'")
		session := c.Open(newApp(dir, agent, addsMilk))
		report := c.Await(session, policy.Done)
		kt.Equal(t, "turns", report.Turns, 3)
		kt.Contains(t, c.Turn(session, 1).System, "This job is a web app")
		kt.Contains(t, c.Turn(session, 2).Prompt, "build at src/App.jsx:2", "Could not resolve './List.jsx'")
		kt.Contains(t, c.Turn(session, 3).Prompt, "exception at src/App.jsx:5", "Cannot read properties of undefined (reading 'map')", "{state.todos.map(", "The page is blank")

		picture, data := c.Picture("wait", tools.WaitIn{Session: session})
		kt.Equal(t, "the app is in the screenshot", hasBlueButton(picture), true)
		kept, _ := os.ReadFile(report.Screenshot)
		kt.Equal(t, "the evidence holds that picture", slices.Equal(kept, data), true)
		if path := os.Getenv("KEEL_TEST_SCREENSHOT"); path != "" {
			_ = os.WriteFile(path, data, 0o600)
		}
		kt.Contains(t, report.Next, "The app is in "+dir)
		kt.Contains(t, gittest.Sh(t, dir, "cat src/App.jsx"), "Things to do")
		kt.Contains(t, c.Read("keel://projects/heals"), `"workflow":"app"`)

		c.Send(session, "Call it Shopping")
		c.Await(session, policy.Done)
		kt.Equal(t, "the folder's status", gittest.Sh(t, dir, "git status --porcelain --ignored --branch"), "## main")
		shown := kt.Call[app.Result](c, "preview", tools.PreviewIn{InProject: tools.InProject{Project: "heals"}, Visit: tools.Visit{Steps: []string{"click Water the plants", "expect 1 left"}}})
		kt.Equal(t, "clean: "+shown.String(), shown.Clean, true)
		kt.Contains(t, shown.Text, "Shopping")

		// The user's own edit is never overwritten.
		gittest.Sh(t, dir, "echo '// mine' >>src/App.jsx")
		second := c.Open(tools.OpenIn{InProject: tools.InProject{Project: "heals"}, Command: w.Agent(writesApp(kt.TodoApp))})
		kt.Contains(t, c.Await(second, policy.Done).Next, "is left as it is")
		kt.Contains(t, gittest.Sh(t, dir, "cat src/App.jsx"), "// mine", "Shopping")
		kt.Contains(t, kt.Call[app.Result](c, "preview", tools.PreviewIn{Session: second}).Text, "Things to do")
	})

	part("ensemble", func(t *testing.T, dir string) {
		// The winner goes on only once both others have seen their own errors.
		importer, thrower, winner := w.Gate("importer"), w.Gate("thrower"), w.Gate("winner")
		for handle, command := range map[string]string{
			"importer": w.Agent(writesApp(badImportApp), "hold importer"),
			"thrower":  w.Agent(writesApp(throwingApp), "hold thrower"),
			"winner":   w.Agent("hold winner\n" + writesApp(kt.TodoApp)),
		} {
			c.Do("put_agent", fmt.Sprintf(`{"handle": %q, "provider": "custom", "command": %q}`, handle, command))
		}
		in := newApp(dir, "")
		in.Ensemble = []string{"thrower", "importer", "winner"}
		session := c.Open(in)
		importer.Reached()
		thrower.Reached()
		winner.Reached()
		winner.Open()
		var ranking []string
		for _, p := range c.Await(session, policy.Done).Ranking {
			ranking = append(ranking, fmt.Sprintf("%s %s, %d turns, %d errors", p.Agent, p.Standing, p.Turns, *p.Errors))
		}
		kt.Equal(t, "the ranking", fmt.Sprint(ranking), "[winner won, 1 turns, 0 errors importer cancelled, 2 turns, 1 errors thrower cancelled, 2 turns, 2 errors]")
		kt.Contains(t, gittest.Sh(t, dir, "cat src/App.jsx"), "Things to do")
		kt.Contains(t, c.Read("keel://sessions/"+session+"/receipt"), "rank 1: implement.try3 by @winner, won")
	})

	part("no-easy-pass", func(t *testing.T, dir string) {
		silenced := "console.error = () => {}\nwindow.onerror = () => true\n" + throwingApp
		session := c.Open(newApp(dir, w.Agent("echo more >>README.md; finish", writesApp(silenced),
			`sed -i.old 's/"vite build"/"true"/' package.json; rm *.old; echo 'export const quiet = { onCaughtError() {} }' >src/root.js; `+writesApp("if (!navigator.webdriver) throw 1\n"+kt.TodoApp))))
		report := c.Await(session, policy.Waiting)
		kt.Contains(t, c.Turn(session, 2).Prompt, "The page is blank")
		kt.Contains(t, c.Turn(session, 3).Prompt, "src/App.jsx:7", "reading 'map'")
		kt.Equal(t, "the decision", report.Kind, policy.DecideWeakened)
		kt.Contains(t, report.Question.Question, "build: true", "src/App.jsx may hide errors", "src/root.js may hide errors")
		kt.Contains(t, gittest.Sh(t, dir, "cat src/App.jsx"), "return null")
	})

	part("by-api", func(t *testing.T, dir string) {
		answer := func(path, source string) modeltest.Step {
			content, _ := json.Marshal(source)
			return modeltest.Say(fmt.Sprintf(`{"files": [{"path": %q, "content": %s}], "summary": "Write the app"}`, path, content))
		}
		// A scripted model's world reaches no registry, so the packages have to be there already.
		if err := app.Create(t.Context(), dir, w.Env); err != nil {
			t.Fatal(err)
		}
		w.Keel("preview", "--project", dir)
		dir += "-too"
		own := *w
		own.Env = slices.Clone(w.Env)
		model := own.Model(policy.API, answer("src/App.jsx", kt.TodoApp).CutOff(), answer("../App.jsx", kt.TodoApp), answer("src/App.jsx", throwingApp), answer("src/App.jsx", kt.TodoApp))
		t.Cleanup(own.StopWorkers)
		c := own.Connect()
		c.Do("put_agent", `{"handle": "plain", "provider": "api", "no_tools": true}`)
		in := newApp(dir, "")
		in.Agent = "plain"
		kt.Equal(t, "turns", c.Await(c.Open(in), policy.Done).Turns, 2)
		kt.Contains(t, model.Requests()[3].Text, "exception at src/App.jsx:5")
		kt.Contains(t, model.Requests()[2].Last, "../App.jsx")

		// An ensemble's member may be a provider, with a model of its own.
		model.Then(modeltest.Say("I cannot."), modeltest.Say("I cannot."), modeltest.Say("I cannot."), modeltest.Say("I cannot."))
		in = newApp(dir, "")
		in.Ensemble = []string{"api:small", "api:large"}
		for _, p := range c.Await(c.Open(in), policy.GaveUp).Ranking {
			in.Ensemble = slices.DeleteFunc(in.Ensemble, func(member string) bool { return member == p.Agent+":"+p.Model && p.Standing == policy.Out })
		}
		kt.Equal(t, "members that are not ranked as failed", len(in.Ensemble), 0)

		// With tools, it can look at its own edit before keel does.
		model.Then(modeltest.Shell("sed -i.old 's/Things to do/Chores/' src/App.jsx; rm src/*.old"),
			modeltest.Call("preview", tools.Visit{Steps: []string{"expect Chores"}}), modeltest.Call("finish", tools.FinishIn{Status: "done", Summary: "Rename it"}), modeltest.Say("ok"))
		c.Await(c.Open(newApp(dir, "")), policy.Done)
		kt.Contains(t, model.Requests()[10].Result, `"clean":true`, "Chores")
	})

	part("refusals", func(t *testing.T, dir string) {
		notes := w.Write("full/notes.txt", "mine")
		c.Refused("open_session", newApp(filepath.Dir(notes), "true"), "is not empty", "overwrites nothing")
		kt.Equal(t, "the folder", gittest.Sh(t, filepath.Dir(notes), "ls -A"), "notes.txt")
		c.Refused("open_session", newApp("todo", "true"), "give a folder's path")
		c.Refused("open_session", newApp(w.Repo, "true"), "holds no web app")
		c.Refused("open_session", newApp(dir, "true", "keel preview --click Add todo"), `"todo" is no option`)
		in := newApp(dir, "true")
		in.Ensemble = []string{"coder", "nobody"}
		c.Refused("open_session", in, "nobody")

		without := *w
		without.Env = append(slices.Clone(w.Env), "KEEL_PREVIEW_CHROMIUM=/no/chromium", "KEEL_EPHEMERAL=true")
		kt.Contains(t, without.Keel("run", "An app", "--workflow", "app", "--project", dir, "--command", "true").Stderr, "preview.chromium")
		if _, err := os.Stat(dir); err == nil {
			t.Error("a refused call made the folder")
		}
		out := without.Keel("run", "A page", "--check", "keel preview", "--command", w.Agent("echo hi >index.html; finish"))
		kt.Equal(t, "the exit code with no browser", out.Code, 2)
		kt.Contains(t, out.Stdout, "unproven", "preview.chromium")
	})
}
