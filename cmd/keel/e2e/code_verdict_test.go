package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/check"
	"keel/engine/workspace/github/githubtest"
	"keel/policy"
	"keel/policy/gate"
	"keel/tools"
	"keel/turn/modeltest"
)

func reasonsOf(v check.Verdict) string { return fmt.Sprint(v.Reasons) }

func TestVerdictNamesTheFailureAndItsRoute(t *testing.T) {
	w := shopWorld(t, "")
	c := w.Connect()
	w.Sh(breakPrice)
	p := kt.Call[check.Preflight](c, "preflight", "{}")
	kt.Equal(t, "the tally", fmt.Sprint(p.Status, p.Selected, p.Total, p.Tests), "failed1 2 {0 1 0}")
	kt.Equal(t, "the route", strings.Join(p.Failures[0].Via, " "), "test/cart.test.js src/cart.js src/price.js")
	kt.Contains(t, p.Failures[0].Trace, "7")
	kt.Equal(t, "the verdict", kt.Call[check.Verdict](c, "verdict", `{"maxTests": 50, "maxSeconds": 120}`).Verdict, gate.Block)
	exits(w, 2, []string{"preflight"}, "FAIL", "total is right", "via test/cart.test.js -> src/cart.js -> src/price.js")
	exits(w, 2, []string{"verdict"}, "verdict: block", "requireSimPass")

	w.Sh(tidyPrice)
	kt.Equal(t, "a sound change", kt.JSON[check.Verdict](w, 0, "verdict").Verdict, gate.Pass)
	exits(w, 0, []string{"preflight"}, "passed", "(cached)")
	kt.Equal(t, "a fresh run is cached", kt.JSON[check.Preflight](w, 0, "preflight", "--fresh").Runs[0].Cached, false)

	w.Sh("git checkout -q .; echo // >>src/spare.js")
	kt.Equal(t, "an untested change", kt.JSON[check.Verdict](w, 0, "verdict").Verdict, gate.Warn)
	kt.Equal(t, "the user's checkout", w.Sh("git status --short --ignored; git worktree list | wc -l"), "M src/spare.js\n1")
}

func TestManyFailuresFitAnAnswer(t *testing.T) {
	w := shopWorld(t, `cat >>test/cart.test.js <<'JS'
for (let i = 0; i < 200; i++) test(i + " is long ".repeat(200), () => assert.ok(total(2) == 5, "wrong\n".repeat(2000)))
JS`)
	w.Sh(breakPrice)
	text := w.Connect().Do("verdict", "{}")
	v := kt.Decode[check.Verdict](t, text)
	kt.Equal(t, "the count of failures", v.Preflight.Tests.Failed, 201)
	kt.Equal(t, fmt.Sprint("whether ", len(text), " bytes fit twice"), 2*len(text) < 25_000, true)
}

func TestCapsAndPolicy(t *testing.T) {
	w := shopWorld(t, `echo '{"version": 1, "protectedPaths": [{"glob": "src/spare.js", "reason": "Ask first."}]}' >keel.policy.json`)
	w.Sh("echo // | tee -a src/name.js src/price.js")
	capped := within(w, w.Repo, "KEEL_MAX_TESTS=1")
	kt.Contains(t, reasonsOf(kt.JSON[check.Verdict](capped, 2, "verdict")), "forbidTruncatedSim block")
	kt.Equal(t, "the tool's dropped tests", kt.Call[check.Preflight](capped.Connect(), "preflight", "{}").Dropped, 1)
	exits(capped, 2, []string{"preflight"}, "left out 1")
	exits(capped, 0, []string{"verdict", "--max-tests", "2"})
	exits(w, 1, []string{"verdict", "--max-tests", "-1"}, "max_tests")

	w.Sh(`echo 'setInterval(() => {}, 1000)' >>src/price.js`)
	exits(within(w, w.Repo, "KEEL_MAX_SECONDS=1"), 2, []string{"verdict"}, "timed-out")

	w.Sh(`git checkout -q .; echo // >>src/spare.js; echo '{"version": 1}' >keel.policy.json`)
	exits(w, 2, []string{"verdict"}, "protectedPaths", "Ask first.")
	w.Sh(`echo '{"version": 1, "requireSimPas": true}' >keel.policy.json; git commit -qam typo; echo // >>src/spare.js`)
	exits(w, 1, []string{"verdict"}, "requireSimPas", "requireSimPass")
}

func TestVerdictUsesTheProjectsChecksAndSetup(t *testing.T) {
	w := shopWorld(t, "echo .env >.gitignore")
	w.Sh("echo secret >.env; " + tidyPrice)
	c := w.Connect()
	c.Do("put_project", fmt.Sprintf(`{"path": %q, "name": "shop", "checks": ["cat .env; grep -qF '* 2' src/price.js"], "copy": [".env"]}`, w.Repo))
	v := kt.JSON[check.Verdict](within(w, w.Dir), 2, "verdict", "--project", "shop")
	kt.Contains(t, v.Preflight.Runs[0].Output, "secret")
}

func TestTestsSeeNoSecret(t *testing.T) {
	w := shopWorld(t, "")
	w.Sh(`echo 'if (process.env.GITHUB_TOKEN) throw new Error("leaked")' >>src/price.js`)
	exits(within(w, w.Repo, "GITHUB_TOKEN=secret"), 0, []string{"preflight"}, "1 passed")
}

func TestDiffFilesAsUsersSaveThem(t *testing.T) {
	w := shopWorld(t, `printf 'caf\351\n' >notes.txt`)
	diff := w.Sh(breakPrice+"; git diff; git checkout -q .") + "\n"
	crlf, wide := strings.ReplaceAll(diff, "\n", "\r\n"), ""
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	latin1 := w.Sh(`printf 'th\351\n' >>notes.txt; git diff; git checkout -q .`) + "\n"
	for name, text := range map[string]string{"plain": diff, "bom": "\ufeff" + diff, "crlf": crlf, "utf16": wide, "trimmed": strings.TrimSpace(diff), "latin1": latin1 + diff} {
		file := w.Write(name+".diff", text)
		kt.Contains(t, exits(w, 0, []string{"tests", "--diff-file", file}).Stdout, "test/cart.test.js")
		exits(w, 2, []string{"verdict", "--diff-file", file}, "total is right")
	}
	piped := w.Command("verdict", "--diff-file", "-")
	piped.Stdin = strings.NewReader(diff)
	out, _ := piped.Output()
	kt.Contains(t, string(out), "total is right")

	w.Sh(breakPrice)
	exits(w, 0, []string{"verdict", "--diff-file", w.Write("empty.diff", "")}, "no change")
	exits(w, 1, []string{"verdict", "--diff-file", "missing.diff"}, "missing.diff")
}

func TestSelectionAndPreflightAgreeOnADiff(t *testing.T) {
	w := shopWorld(t, "")
	// Only an uncommitted edit keeps the cart from importing the price.
	onHead := w.Sh(breakPrice + "; git diff; git checkout -q .; echo 'export const total = () => 5' >src/cart.js")
	onEdit := w.Sh("echo // >>src/name.js; git add src/name.js; echo // >>src/name.js; git diff src/name.js; git checkout -q src/name.js")
	c := w.Connect()
	for diff, want := range map[string]int{onHead: 1, onEdit: 2} {
		in := tools.OfChange{Diff: diff}
		kt.Equal(t, "the selected tests", len(kt.Call[tools.TestsOut](c, "select_tests", in).Tests), want)
		kt.Equal(t, "preflight's tests", kt.Call[check.Preflight](c, "preflight", in).Selected, want)
	}
}

func TestTheStopHook(t *testing.T) {
	w := shopWorld(t, "")
	stop := func(event string) kt.Output {
		var stdout, stderr strings.Builder
		cmd := w.Command("verdict", "--hook")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(event), &stdout, &stderr
		_ = cmd.Run()
		return kt.Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	}
	w.Sh(tidyPrice)
	kt.Equal(t, "a pass", stop(`{"stop_hook_active": false}`), kt.Output{})
	w.Sh(breakPrice)
	kt.Equal(t, "a second stop", stop(`{"stop_hook_active": true}`), kt.Output{})
	for _, event := range []string{`{"hook_event_name": "Stop"}`, "not JSON", ""} {
		out := stop(event)
		answer := kt.Decode[struct{ Decision, Reason string }](t, out.Stdout)
		kt.Equal(t, "a block", fmt.Sprint(answer.Decision, out.Code), "block2")
		kt.Contains(t, answer.Reason, "\n- requireSimPass: ", "total is right")
		kt.Contains(t, out.Stderr, "total is right", "src/price.js")
	}
}

func TestTheStopHookSendsClaudeBack(t *testing.T) {
	w := shopWorld(t, `mkdir .claude; echo '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "keel verdict --hook", "timeout": 1800}]}]}}' >.claude/settings.json`)
	w.Sh("mkdir -p " + w.Dir + "/bin; ln -s " + kt.Binary(t) + " " + w.Dir + "/bin/keel; " + breakPrice)
	model := modeltest.Start(t, modeltest.Say("All done."), modeltest.Say("I cannot mend it."))
	claude := exec.CommandContext(t.Context(), modeltest.CLI(t, policy.Claude), "-p", "Finish.")
	claude.Dir, claude.Env = w.Repo, slices.Concat(w.Env, model.Env(policy.Claude))
	if out, err := claude.CombinedOutput(); err != nil || len(model.Requests()) != 2 {
		t.Fatalf("%v after %d requests: %s", err, len(model.Requests()), out)
	}
	kt.Contains(t, model.Requests()[1].Last, "total is right", "test/cart.test.js -> src/cart.js -> src/price.js")
}

func TestGitHubCheckRuns(t *testing.T) {
	w, hub := shopWorld(t, ""), githubtest.New(t)
	w.Env = append(w.Env, "KEEL_GITHUB_API_URL="+hub.URL, "GITHUB_TOKEN="+githubtest.Token)
	publish := []string{"verdict", "--github-check"}
	exits(w, 1, publish, "pass --base")

	w.Sh(tidyPrice)
	exits(w, 1, publish, "--repo OWNER/NAME")
	exits(w, 1, append(publish, "--repo", "cart"), "OWNER/NAME")
	exits(w, 0, append(publish, "--repo", "shop/cart"), "/runs/1")
	w.Sh("git remote add origin " + githubtest.RemoteURL)
	hub.FailNext(http.MethodPost, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		githubtest.Refuse(w, http.StatusForbidden, "Resource not accessible by integration")
	})
	exits(w, 1, publish, "verdict: pass", "checks: write")

	pushed := strings.Repeat("a", 40)
	w.Sh("git checkout -q .; echo // >>src/spare.js")
	exits(within(w, w.Repo, "GITHUB_SHA="+pushed), 0, publish)
	w.Sh("echo 'throw new Error(\"``` @everyone\")' >>src/price.js")
	exits(w, 2, append(publish, "--sha", "main"))
	exits(within(w, w.Repo, "GITHUB_TOKEN=wrong"), 2, publish, "rejected the token")

	runs, head := hub.CheckRuns(), w.Sh("git rev-parse HEAD")
	var got []string
	for _, run := range runs {
		got = append(got, run.Name, run.Commit, run.Conclusion)
	}
	kt.Equal(t, "the check runs", strings.Join(got, " "), fmt.Sprintf("keel/verdict %s success keel/verdict %s neutral keel/verdict %[1]s failure", head, pushed))
	kt.Contains(t, runs[2].Output.Text, "@everyone", "````text\n")
}

func TestASlowVerdictBecomesATask(t *testing.T) {
	w := shopWorld(t, "")
	// The check ends only once the test has seen the call become a task.
	gate := filepath.Join(w.Dir, "gate")
	w.Sh("mkfifo " + gate + "; " + tidyPrice)
	c := within(w, w.Repo, "KEEL_CALL_TIME=1ms").Connect()
	c.Do("put_project", fmt.Sprintf(`{"path": %q, "checks": ["cat %s"]}`, w.Repo, gate))
	wait := tools.WaitIn{Task: kt.Call[tools.Pending](c, "verdict", "{}").Task, Timeout: new(0.0)}
	kt.Equal(t, "timed_out", kt.Call[tools.WaitOut](c, "wait", wait).TimedOut, true)

	if err := os.WriteFile(gate, []byte("go\n"), 0); err != nil {
		t.Fatal(err)
	}
	wait.Timeout = new(240.0)
	v := kt.Decode[check.Verdict](t, string(kt.Call[tools.WaitOut](c, "wait", wait).Result))
	kt.Equal(t, "the task's result", v.Preflight.Status, policy.Passed)
}

func TestEvidence(t *testing.T) {
	w := shopWorld(t, "")
	trials := kt.JSON[check.Trials](within(w, filepath.Join(w.Repo, "src")), 0, "evidence", "--trials", "1", "--include", "cart.js")
	kt.Equal(t, "the trial", fmt.Sprint(trials.Trials[0].File, trials.Caught, trials.Escapes, trials.Selectivity), "src/cart.js1 0 0.5")

	// This test reads the file by a path that is written nowhere.
	w.Sh(`cat >test/blind.test.js <<'JS'
import test from "node:test"
import assert from "node:assert"
const decode = (text) => Buffer.from(text, "base64").toString()
const tools = process[decode("Z2V0QnVpbHRpbk1vZHVsZQ==")](decode("ZnM="))
test("the text", () => assert.match(tools[decode("cmVhZEZpbGVTeW5j")](decode("c3JjL2NhcnQuanM="), "utf8"), /\(n\) \+ 1\n/))
JS`)
	exits(w, 1, []string{"evidence", "--trials", "1", "--include", "src/cart.js"}, "1 escaped", "missed", "the text")
}
