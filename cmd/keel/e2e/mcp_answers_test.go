package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

func TestTheMainJobTakesThreeCallsThatEachNameTheNext(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile+`; printf 'test:\n\tgrep -qx right answer\n' >Makefile`)
	c := w.Connect()
	opened := c.Do("open_session", tools.OpenIn{Goal: "Put it right", Command: w.Agent(putRight)})
	kt.Contains(t, opened, `"checks":["make test"]`, `"next":"Call wait."`)
	session := fieldOf(opened, "session")
	ended := c.Do("wait", tools.WaitIn{Session: session, Timeout: new(240.0)})
	kt.Contains(t, ended, `"state":"done"`, `"next":"Call deliver`, `"cost_usd":null,"cost_note":"The provider has reported no usage."`)
	delivered := c.Do("deliver", of(session))
	kt.Equal(t, "the branch", w.Sh("git show "+fieldOf(delivered, "branch")+":answer"), "right")
	if size := len(opened + ended + delivered); size > 2500 {
		t.Errorf("the answers take %d bytes:\n%s\n%s\n%s", size, opened, ended, delivered)
	}
}

func TestAnswersAreShortAndAWrongGuessGetsTheRightOne(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	id := c.Open(job(w.Agent(askWhich, "echo nearly >answer; finish")))
	asked := c.Await(id, policy.Waiting)
	kt.Equal(t, "what wait repeats", fmt.Sprint(asked.Goal, asked.Checks, asked.Tree, asked.Trace), "[]")
	kt.Contains(t, c.Do("wait", tools.WaitIn{}), `"goal":"Do the job"`)
	kt.Contains(t, c.Do("status", of(id)), `"goal"`, `"checks"`, `"tree"`, `"trace"`)

	c.Refused("answer_decision", tools.AnswerIn{Decision: id, Answer: "right"}, `waits for the decision "`+asked.Decision)
	session := "keel://sessions/" + id
	for uri, hint := range map[string]string{
		"sessions/" + id + "/diff": `mean "` + session + `/diff"`, "keel://session/" + id: `mean "` + session + `"`, session + "/threads": `mean "` + session + `/thread"`,
		session + "/output": "has /thread, /plan", "/tmp/a.log": "a file's path", "keel://": "one of agents, ",
	} {
		c.Refused("read", tools.ReadIn{URI: uri}, hint)
	}

	c.Answer(asked, "right")
	failed := c.Await(id, policy.GaveUp)
	kt.Contains(t, failed.Evidence[0].Cause, "answer is nearly")
	kt.Contains(t, failed.Next, session+"/diff")
}

func TestACommittedChangeIsNotPassedInSilence(t *testing.T) {
	w, c := start(t, wrongFile)
	w.Sh("echo other >answer; git commit -qam Change")
	for _, tool := range []string{"get_impact", "select_tests", "preflight", "verdict"} {
		kt.Contains(t, c.Do(tool, "{}"), "There is no change", " base.")
	}
}

func TestAWideBlastRadiusComesByFolderFirst(t *testing.T) {
	t.Parallel()
	c := kt.New(t, wrongFile).Connect()
	other := kt.New(t, `mkdir a b; echo 'export const x = 1' >x.js; echo 'export * from "./x.js"' >all.js
		for i in $(seq 100); do echo 'import "../all.js"' | tee a/file$i.js >b/file$i.js; done`)
	// The file's path alone says which repository is meant.
	in := tools.FileIn{File: filepath.Join(other.Repo, "x.js")}
	first := kt.Call[tools.DependenciesOut](c, "get_dependencies", in)
	kt.Equal(t, "the counts", fmt.Sprint(first.BlastRadius.Count, first.Folders, first.Importers[0].Path), "201 map[.:1 a:100 b:100]all.js")
	in.Cursor = first.Cursor
	rest := kt.Call[tools.DependenciesOut](c, "get_dependencies", in)
	if a, b := len(first.BlastRadius.Files), len(rest.BlastRadius.Files); a > b || a+b != 201 || rest.Cursor != "" {
		t.Errorf("the pages hold %d and %d files, and then comes %q", a, b, rest.Cursor)
	}
}
