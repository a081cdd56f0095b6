package turn

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/modeltest"
)

type toolArgs struct {
	Path    string `json:"path,omitempty"`
	Content string `json:"content,omitempty"`
	Old     string `json:"old,omitempty"`
	New     string `json:"new,omitempty"`
	Pattern string `json:"pattern,omitempty"`
	Glob    string `json:"glob,omitempty"`
	Line    int    `json:"line,omitempty"`
	Command string `json:"command,omitempty"`
	Seconds int    `json:"timeout_s,omitempty"`
}

func TestAPITools(t *testing.T) {
	r := realCLI(t, policy.API)
	outside := write(t, filepath.Join(t.TempDir(), "outside.txt"), "OUTSIDE-TEXT")
	write(t, r.path("src/a.go"), "\uFEFFone\r\ntwo\r\ntwo\r\n")
	write(t, r.path("long.txt"), strings.Repeat("a line\n", 10_000))
	r.shell(`git init -q; echo built >.gitignore; echo two >built; ln -s ` + outside + ` out; ln -s .git meta; ln -s src/a.go alias; mkfifo pipe`)
	calls := []struct {
		tool string
		args toolArgs
		want string
	}{
		{"list_files", toolArgs{Glob: "*.{go,md}"}, "src/a.go\n"},
		{"search", toolArgs{Pattern: "^two$", Glob: "src"}, "src/a.go:2:two\nsrc/a.go:3:two\n"},
		{"search", toolArgs{Pattern: "OUTSIDE|^two", Glob: "{out,built,pipe}"}, "no line matches"},
		{"edit_file", toolArgs{Path: "src/a.go", Old: "two", New: "2"}, "occurs 2 times"},
		{"edit_file", toolArgs{Path: r.path("alias"), Old: "one\ntwo", New: "1\n2"}, "Saved"},
		{"write_file", toolArgs{Path: "src/a.go"}, `"content" is missing`},
		{"write_file", toolArgs{Path: "new/b.txt", Content: "b"}, "Saved"},
		{"read_file", toolArgs{Path: "long.txt", Line: 2}, "the file goes on: read it from line"},
		{"read_file", toolArgs{Path: "pipe"}, "not a file"},
		{"read_file", toolArgs{Path: "out"}, "not a file inside the project"},
		{"read_file", toolArgs{Path: outside}, "not a file inside the project"},
		{"write_file", toolArgs{Path: "../escaped", Content: "x"}, "not a file inside the project"},
		{"write_file", toolArgs{Path: "meta/config", Content: "x"}, "git's own"},
		{"red_file", toolArgs{}, `did you mean "read_file"`},
		{"shell", toolArgs{Command: "echo BEGUN; sleep 600", Seconds: 1}, "BEGUN\n\n\nError: the command was stopped"},
		{"shell", toolArgs{Command: "seq 1000000; env | grep -c SCRIPTED"}, "1000000\n0\n"},
	}
	for _, call := range calls {
		r.model.Then(modeltest.CallTool(call.tool, call.args))
	}
	r.run(policy.Completed, modeltest.CallTool("write_file", toolArgs{Path: "half", Content: "x"}).CutOff(), modeltest.Say("ok"))
	for i, call := range calls {
		contains(t, r.model.Requests()[i+1].Result, call.want)
	}
	contains(t, r.lastRequest().Last, "cut off")
	equal(t, "the key", r.lastRequest().Header.Get("Authorization"), "Bearer "+modeltest.Key)
	equal(t, "the edit keeps the mark and the line ends", r.read("src/a.go"), "\uFEFF1\r\n2\r\ntwo\r\n")
	equal(t, "files", r.shell("test -x src/a.go -a -L alias && LC_ALL=C ls -A . new | xargs"), ".: .git .gitignore alias built long.txt meta new out pipe src new: b.txt\n")

	r.spec.ReadOnly = true
	r.run(policy.Completed, modeltest.Say("ok"))
	equal(t, "a read-only turn's tools", strings.Join(r.lastRequest().Tools, " "), "read_file list_files search")
}

func TestAPISmallWindow(t *testing.T) {
	r := realCLI(t, policy.API)
	r.serveMCP()
	r.spec.Agent.Window = policy.MinWindow
	write(t, r.path("AGENTS.md"), strings.Repeat("a convention\n", 5000))
	write(t, r.path("big.txt"), strings.Repeat("много текста\n", 5000))
	for turn := range 3 {
		for line := range 20 {
			r.model.Then(modeltest.CallTool("read_file", toolArgs{Path: "big.txt", Line: line + 1}))
		}
		r.spec.Prompt = fmt.Sprintf("TURN-%d %s END-%[1]d", turn, strings.Repeat("a log ", 5000*turn))
		r.run(policy.Completed, modeltest.Say("ok"))
		contains(t, r.lastRequest().Text, "SYSTEM-TEXT", "TURN-0", fmt.Sprint("TURN-", turn), fmt.Sprint("END-", turn), "много", "left out")
	}
	for i, request := range r.model.Requests() {
		if size := chat.Tokens(request.Text); size > policy.MinWindow*3/4 {
			t.Fatalf("request %d has %d tokens", i, size)
		}
	}

	r.spec.System = strings.Repeat("a rule\n", 2000)
	contains(t, r.run(policy.ContextFull).Detail, "less guidance")
}

func TestAPIAdaptsToTheModel(t *testing.T) {
	r := realCLI(t, policy.API)
	refuse := func(message string) modeltest.Step {
		return modeltest.Fail(http.StatusBadRequest, nil).With(modeltest.APIError{Message: message}).Once()
	}
	r.spec.Prompt = strings.Repeat("a log ", 10_000)
	r.spec.Attachments = []string{write(t, filepath.Join(t.TempDir(), "a.gif"), "GIF89a")}
	r.run(policy.Completed, modeltest.Fail(http.StatusTooManyRequests, map[string]string{"Retry-After": "0"}).Once(),
		refuse("this model takes no image input"), refuse("maximum context length is 16000 tokens"), modeltest.Say("ok"))
	requests := r.model.Requests()
	equal(t, "images", [2]int{requests[1].Images, requests[2].Images}, [2]int{1, 0})
	equal(t, "the request shrank", len(requests[3].Text) < len(requests[2].Text)*3/4, true)

	r.spec.Prompt, r.spec.Attachments = "again", nil
	for range 8 {
		r.model.Then(modeltest.CallTool("read_file", toolArgs{Path: "missing"}))
	}
	contains(t, r.run(policy.Crashed).Detail, "same call 8 times")

	r.run(policy.Completed, refuse("llama2 does not support tools"), modeltest.Say(`{"files":[{"path":"a","content":"1"}],"summary":"s"}`))
	r.run(policy.Completed, modeltest.Say(`{"files":[{"path":"a","content":"2"}],"summary":"s"}`))
	equal(t, "the file", r.read("a"), "2")
}

func TestAPILimitsOfTime(t *testing.T) {
	r := realCLI(t, policy.API)
	r.spec.Silence = 100 * time.Millisecond
	held, _, _ := modeltest.Hold(modeltest.Say("too late"))
	r.run(policy.Silent, held)

	r.model = modeltest.Start(t, modeltest.Shell("sleep 600"))
	r.spec.Agent, r.spec.Silence, r.spec.Timeout = r.model.Agent(), 0, time.Second
	r.run(policy.OverTime)
}

func TestAPIWithoutToolCalling(t *testing.T) {
	r := realCLI(t, policy.API)
	r.spec.Agent.NoTools, r.spec.Agent.Window = true, policy.MinWindow
	r.shell(`git init -q; printf 'OLD-APP\r\n' >app.js; echo ENV-TEXT >.env; echo LOCK-TEXT >yarn.lock; seq 100000 >huge.txt; ln -s .. up; touch gone`)
	answer := func(files string) modeltest.Step {
		return modeltest.Say(`{"summary":"Greet\n` + "```" + `","files":[{"path":"first.js","content":"1"},` + files + `]}`)
	}
	const app = `{"path":"app.js","content":"new\n"}`
	before := r.shell("ls -A . ..")

	for _, bad := range [][]string{{"../escaped", "up/escaped"}, {"/etc/keel-escaped", ".git/config"}, {"first.js/inside", "app.js/inside"}} {
		result := r.run(policy.Crashed, answer(app).CutOff(), answer(`{"path":"`+bad[0]+`","content":""}`), answer(`{"path":"`+bad[1]+`","content":""}`))
		contains(t, result.Detail, "none of the model's 3 answers")
	}
	contains(t, r.run(policy.ContextFull, answer(`{"path":"huge.txt","content":""}`), answer(`{"path":"huge.txt","content":""}`)).Detail, "huge.txt")
	equal(t, "files after refused answers", r.shell("ls -A . .."), before)
	first := r.model.Requests()[0]
	contains(t, first.Text, "OLD-APP", "huge.txt", "PROMPT-TEXT")
	lacks(t, first.Text, "ENV-TEXT", "LOCK-TEXT", "99999")
	equal(t, "tools", len(first.Tools), 0)

	result := r.run(policy.Completed, modeltest.Say(`{"files":[{"path":"app.js"}],"summary":""}`),
		modeltest.Say(`{"files":[],"summary":"","read":["yarn.lock"]}`), answer(app+`],"delete":["gone"`))
	contains(t, r.lastRequest().Text, "LOCK-TEXT")
	equal(t, "the files", r.read("first.js")+r.read("app.js"), "1new\r\n")
	if _, err := os.Stat(r.path("gone")); err == nil || result.Outcome == nil || result.Outcome.Status != policy.OutcomeDone {
		t.Errorf("outcome %+v, and the deleted file: %v", result.Outcome, err)
	}

	r.spec.ReadOnly = true
	equal(t, "a read-only answer", r.run(policy.Completed, modeltest.Say(doneBlock)).Outcome.Summary, "edited")
}
