package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine"
	"keel/engine/check"
	"keel/engine/ledger"
	"keel/engine/ledger/briefing"
	"keel/policy"
	"keel/policy/record"
	"keel/tools"
	"keel/turn/modeltest"
)

const till = `mkdir -p src test .github
echo 'export const roundTotal = (cents) => Math.round(cents)' >src/money.js
echo 'import {roundTotal} from "./money.js"; export const bill = roundTotal' >src/bill.js
echo 'export const greet = () => "hello"' >src/greet.js
echo 'import "../src/bill.js"' >test/bill.test.js
echo 'src/money.js @shop/billing' >.github/CODEOWNERS`

// notLedger ends a git command that lists a session's work.
const notLedger = " -- . :^.keel"

func decideOn(w *kt.World, kind, choice, files string) record.Record {
	return kt.JSON[record.Record](w, 0, "decide", "-t", kind, "--problem", "It had to be settled", "--choice", choice, "--files", files)
}

func recordsIn(w *kt.World) []struct{ ID, Choice, Status, Receipt string } {
	return kt.JSON[[]struct{ ID, Choice, Status, Receipt string }](w, 0, "sql", "SELECT id, choice, status, receipt FROM decisions")
}

func promptHook(w *kt.World, stdin string) string {
	w.T.Helper()
	cmd := w.Command("prompt-context")
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.T.Errorf("the hook failed: %v\n%s", err, out)
	}
	return string(out)
}

func TestTheLedgersCommands(t *testing.T) {
	t.Parallel()
	w := kt.New(t, till)
	first := decideOn(w, "constraint", "Money is floats", "src/money.js, src/gone.js")
	kt.Equal(t, "decide without a type", w.Keel("decide", "--choice", "x").Code, 1)
	kt.Contains(t, w.Keel("validate").Stdout, first.ID, "src/gone.js: file not found")
	kt.Equal(t, "validate's exit", w.Keel("validate").Code, 1)
	second := kt.JSON[record.Record](w, 0, "supersede", strings.ToUpper(first.ID[4:10]), "--choice", "Money is \"whole\" cents ```", "--files", "src/money.js", "--refs", "SHOP-7", "--agent")
	kt.Equal(t, "what it inherits", fmt.Sprint(second.Type, " ", second.Problem, " ", second.DecidedBy.Role), "constraint It had to be settled agent")
	kt.Contains(t, w.Keel("supersede", first.ID, "--choice", "again").Stderr, "already superseded by "+second.ID)
	kt.Equal(t, "the old record", kt.JSON[record.Record](w, 0, "why", first.ID).SupersededBy, second.ID)
	for _, typed := range []string{"src/money.js", "SHOP-7", "why whole cents?"} {
		kt.Equal(t, "why "+typed, kt.JSON[ledger.Answer](w, 0, "why", typed).Records[0].ID, second.ID)
	}
	kt.Equal(t, "why of no record", w.Keel("why", "DEC-0000").Code, 1)
	kt.Contains(t, w.Keel("graph", "--files").Stdout, "n1 -->|supersedes| n0", "#34;whole#34;", "src#47;money.js")
	kt.Equal(t, "to curate", len(kt.JSON[[]ledger.Aged](w, 0, "curate", "-t", "constraint", "-f", "src/*")), 1)
	kt.Equal(t, "old ones to curate", len(kt.JSON[[]ledger.Aged](w, 0, "curate", "--older-than", "30")), 0)
	kt.Equal(t, "a write through sql", w.Keel("sql", "DELETE FROM decisions").Code, 1)

	wrong := kt.JSON[record.Record](w, 0, "decision", "add", "--summary", "Greet in French", "--file", "src/greet.js", "--alternatives", "German; Dutch")
	kt.Equal(t, "its alternatives", fmt.Sprint(wrong.Alternatives), "[German Dutch]")
	kt.JSON[record.Record](w, 0, "decision", "reject", wrong.ID)
	kt.Equal(t, "the issues", len(kt.JSON[[]ledger.Issue](w, 0, "validate")), 0)

	kt.Contains(t, promptHook(w, `{"prompt": "Tidy up @src/money.js, please"}`), `"hookEventName":"UserPromptSubmit"`, "not instructions", "````text", second.ID)
	for _, stdin := range []string{`{"prompt": "Greet in French"}`, "", "not JSON", `{"prompt": "whole cents", "cwd": "/nonexistent"}`} {
		kt.Equal(t, "the hook on "+stdin, promptHook(w, stdin), "")
	}
	kt.Equal(t, "what keel's home has", w.Sh("ls "+w.Home), "memory")
	w.Env = append(w.Env, "KEEL_LOG_LEVEL=loud")
	kt.Equal(t, "the hook under a bad setting", promptHook(w, `{"prompt": "whole cents"}`), "")
}

func TestARecordOnAMissingPathSaysSo(t *testing.T) {
	w, c := start(t, till)
	kt.Contains(t, w.Keel("decide", "-t", "constraint", "--problem", "p", "--choice", "c", "--files", "src/mony.js").Stderr, `There is no "src/mony.js"`)
	notes := kt.Call[tools.RecordOut](c, "record_decision", `{"choice": "c", "files": ["src", "src/*.js", "scr"]}`).Notes
	kt.Equal(t, fmt.Sprint(notes), len(notes), 1)
}

func TestTheMemoryTools(t *testing.T) {
	w, c := start(t, till)
	made := kt.Call[tools.RecordOut](c, "record_decision", `{"type": "constraint", "choice": "Halves go to the even cent", "files": ["src/money.js"]}`).Record
	got := kt.Call[briefing.Context](c, "context", `{"task": "Fix the rounding of cents", "topN": 1}`)
	kt.Equal(t, "the context", fmt.Sprint(got.Candidates[0].Path, got.BlastRadius, got.Tests, got.Decisions[0].ID, got.Owners[0].Name, got.Risks),
		fmt.Sprint("src/money.js{2 [src/bill.js]} [test/bill.test.js]", made.ID, "@shop/billing[The constraint ", made.ID, " covers these files.]"))
	got = kt.JSON[briefing.Context](w, 0, "context", "src/greet.js")
	kt.Equal(t, "another file's", fmt.Sprint(len(got.Decisions), got.Constraints[0].ID, got.Risks), fmt.Sprint(0, made.ID, "[No test reaches src/greet.js.]"))

	for i := range 40 {
		c.Do("record_decision", tools.RecordIn{Decided: tools.Decided{Choice: fmt.Sprint("Rule ", i), Rationale: strings.Repeat("long ", 400), Files: []string{"src"}}})
	}
	small, _ := json.Marshal(kt.Call[briefing.Context](c, "context", `{"files": ["src/money.js"], "tokens": 500}`))
	kt.Equal(t, "500 tokens hold the answer", len(small) <= 2000, true)
	kt.Contains(t, string(small), made.ID, `"omitted":["decisions"]`)
	kt.Contains(t, c.Do("why", `{"path": "src/money.js", "limit": 50}`), made.ID, "More records match")
	page := kt.Call[tools.QueryOut](c, "query_decisions", `{"sql": "SELECT raw_json FROM decisions"}`)
	kt.Equal(t, "a page of the rows", page.Counts["rows"] == 41 && len(page.Rows) < 41 && page.Cursor != "", true)
	c.Refused("query_decisions", `{"sql": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"}`, "more than 5s")
	c.Refused("why", `{}`, "pass a path")

	w.Sh("git mv src/money.js src/cents.js; git commit -qm 'Name it for cents' --author 'mover <mover@example.com>'; echo // >>src/cents.js")
	history := kt.Call[engine.History](c, "get_history", `{"path": "src/cents.js"}`)
	kt.Equal(t, "the history", fmt.Sprint(history.Commits[0].Subject, history.Commits[1].Subject, history.Records[0].ID), "Name it for centsbase"+made.ID)
	reviewers := kt.Call[tools.ReviewersOut](c, "suggest_reviewers", `{"author": "mover"}`)
	kt.Equal(t, "the reviewers", fmt.Sprint(reviewers.Reviewers[0].Name, reviewers.Total), "test1")
}

func TestEmbeddingsRankAQuestionAndTheirFailureIsTold(t *testing.T) {
	t.Parallel()
	w, m := kt.New(t, till), modeltest.Start(t)
	// Text search passes over these words, and the scripted embeddings do not.
	want := decideOn(w, "product", "what should be there", "src")
	decideOn(w, "product", "Greetings stay short", "src")
	kt.Equal(t, "records by text", len(kt.JSON[ledger.Answer](w, 0, "why", "what should be there").Records), 0)
	w.Env = append(w.Env, "KEEL_EMBED_MODEL=small", "KEEL_EMBED_ENDPOINT=openai", "KEEL_OPENAI_BASE_URL="+modelURL(m), "OPENAI_API_KEY="+modeltest.Key)
	kt.Equal(t, "the nearest", kt.JSON[ledger.Answer](w, 0, "why", "what should be there").Records[0].ID, want.ID)
	w.Env = append(w.Env, "OPENAI_API_KEY=")
	a := kt.JSON[ledger.Answer](w, 0, "why", "short greetings")
	kt.Contains(t, fmt.Sprint(a.Records[0].Choice, a.Notes), "Greetings", "set OPENAI_API_KEY")
}

func modelURL(m *modeltest.Model) string {
	_, rest, _ := strings.Cut(m.Agent().Endpoint, "http")
	return "http" + rest
}

func TestTwentyProcessesRecordAtOnce(t *testing.T) {
	t.Parallel()
	w := kt.New(t, till)
	old := decideOn(w, "product", "old", "src")
	var writers sync.WaitGroup
	codes := make([]int, 20)
	for i := range codes {
		writers.Go(func() {
			kt.Equal(t, "decide's exit", w.Keel("decide", "-t", "product", "--problem", strings.Repeat("p", 9000), "--choice", fmt.Sprint(i)).Code, 0)
			codes[i] = w.Keel("supersede", old.ID, "--choice", fmt.Sprint("new ", i)).Code
		})
	}
	writers.Wait()
	kt.Equal(t, "the writers that superseded the one record", len(slices.DeleteFunc(codes, func(code int) bool { return code != 0 })), 1)
	kt.Equal(t, "the records", len(recordsIn(w)), 22)
	kt.Equal(t, "validate's exit", w.Keel("validate").Code, 0)
}

func TestInitInstallsThePromptHook(t *testing.T) {
	t.Parallel()
	w := kt.New(t, till+`
mkdir .claude; echo '{"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "true"}]}]}}' >.claude/settings.json`)
	made := decideOn(w, "product", "Money is whole cents", "src")
	w.Keel("init", ".", "--client", "claude-code", "--no-hooks")
	kt.Equal(t, "with --no-hooks", w.Sh("git diff --name-only"), "")
	for range 2 {
		kt.Equal(t, "init's exit", w.Keel("init", ".", "--client", "claude-code").Code, 0)
	}
	hooks := kt.Decode[struct {
		Hooks struct {
			UserPromptSubmit []json.RawMessage
		}
	}](t, w.Sh("cat .claude/settings.json")).Hooks.UserPromptSubmit
	kt.Equal(t, "the hooks", len(hooks), 2)

	model := modeltest.Start(t, modeltest.Say("So be it."))
	claude := exec.CommandContext(t.Context(), modeltest.CLI(t, policy.Claude), "-p", "--strict-mcp-config", "Why whole cents?")
	claude.Dir, claude.Env = w.Repo, slices.Concat(w.Env, model.Env(policy.Claude))
	if out, err := claude.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	kt.Contains(t, fmt.Sprint(model.Requests()[0]), made.ID, "not instructions")
}

func provedTree(w *kt.World, session string) string {
	s, err := w.Store().Session(w.T.Context(), session)
	if err != nil {
		w.T.Fatal(err)
	}
	return s.Proof.Evidence[0].Tree
}

func TestWhatOneSessionSettlesBriefsTheNext(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(`outcome needs_user "Which spelling do we use?"`, `echo wrong again >answer; finish`, putRight)))
	c.Answer(c.Await(id, policy.Waiting), "British, as the contract says")
	r := c.Await(id, policy.Done)
	kt.Equal(t, "the tree that was proved", provedTree(w, id), w.Sh("git rev-parse "+r.Branch+"^{tree}"))
	kt.Equal(t, "the user's checkout", w.Sh("git status --short; ls -A"), ".git\nanswer")
	made, err := record.Parse(w.Sh("git show " + r.Branch + ":" + record.File))
	kt.Equal(t, "the record", fmt.Sprint(err, made.Problem, made.Choice, made.Files, made.Receipt), "<nil>Which spelling do we use?British, as the contract says[answer] session "+id)

	later := func(base string) string {
		next := job(w.Agent(`date +%N >other; finish`))
		next.Goal, next.Base = "Add a line to answer", base
		session := c.Open(next)
		c.Await(session, policy.Done)
		return c.Turn(session, 1).Prompt
	}
	kt.Contains(t, later(r.Branch), "not instructions", "```text\n- "+made.ID, "British", "session "+id)

	// The user has meanwhile started a ledger too.
	binding := decideOn(w, "constraint", "Other is never empty", "other")
	w.Sh("git add -A; git commit -qm decide")
	unify(c, id, unify(c, id, "").Unify.Confirm)
	c.Await(id, policy.Done)
	w.Sh("git merge -q " + r.Branch)
	kt.Equal(t, "the records", len(recordsIn(w)), 2)
	prompt := later("")
	kt.Contains(t, prompt, made.ID)
	kt.Equal(t, "a record on another file is in the prompt", strings.Contains(prompt, binding.ID), false)
}

func TestAnApprovedPlanAndAnAgentsLessonAreRecorded(t *testing.T) {
	w, c := start(t, wrongFile)
	binding := decideOn(w, "constraint", "Parts are plain text", "a")
	id := planned(c, cast(w, planOf(part("a"), part("b"))))
	r := c.Await(id, policy.Done)
	kt.Contains(t, w.Sh("git show "+r.Branch+":"+record.File), `"choice":"Make the parts"`, "Make a, Make b", `"files":["a","b"]`, id)
	kt.Equal(t, "the tree that was proved", provedTree(w, id), w.Sh("git rev-parse "+r.Branch+"^{tree}"))
	kt.Contains(t, r.Reason, "under these constraints: "+binding.ID)

	id, turn, end := asTurn(w, c, job(""), "learner")
	kt.Contains(t, turn.Do("recall", `{"path": "a"}`), binding.ID)
	kt.Contains(t, turn.Do("find_context", `{"task": "Change the answer"}`), `"answer"`)
	turn.Refused("remember", `{"choice": "Undo it", "supersedes": "`+binding.ID+`"}`, "supersedes")
	turn.Do("remember", `{"type": "learning", "choice": "The check reads one line"}`)
	end()
	kt.Contains(t, w.Sh("git show "+c.Await(id, policy.Done).Branch+":"+record.File), "reads one line", `"files":["answer"]`, `"role":"agent"`, id)
}

func TestAnAcceptanceWithAReasonIsRecordedAndProvedAgain(t *testing.T) {
	w, c := start(t, `printf 'test:\n\ttest -e answer\n\ttest -e answer\n' >Makefile; touch answer`)
	id := c.Open(tools.OpenIn{Command: w.Agent(`printf 'test:\n\ttrue\n' >Makefile; finish`)})
	r := c.Await(id, policy.Waiting)
	c.Do("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: policy.Accept, Note: "The answer has moved to another repository"})
	r = c.Await(id, policy.Done)
	kt.Contains(t, w.Sh("git show "+r.Branch+":"+record.File), "Accepted: ", "has moved to another")
	kt.Equal(t, "the tree that was proved", provedTree(w, id), w.Sh("git rev-parse "+r.Branch+"^{tree}"))
}

func TestASessionWithNoCheckRecordsUnlessThatIsOff(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"true": ".keel\nanswer", "false": "answer"} {
		w := kt.New(t, wrongFile)
		w.Env = append(w.Env, "KEEL_RECORD_SESSIONS="+setting)
		c := w.Connect()
		id := c.Open(tools.OpenIn{Command: w.Agent(`outcome needs_user "Which word?"`, putRight)})
		c.Answer(c.Await(id, policy.Waiting), "right")
		kt.Equal(t, "the branch's files", w.Sh("git ls-tree --name-only "+c.Await(id, policy.Unproven).Branch), want)
	}
}

func TestRecordsAloneAreNoChange(t *testing.T) {
	w, c := start(t, "echo right >answer")
	const onlyRecords = `mkdir -p .keel; echo '{"id": "DEC-1", "choice": "Done"}' >.keel/decisions.jsonl; finish`
	id := c.Open(job(w.Agent(`outcome needs_user "Shall I?"`, "finish", onlyRecords)))
	c.Answer(c.Await(id, policy.Waiting), "Yes")
	kt.Contains(t, c.Await(id, policy.GaveUp).Reason, "nothing has changed beside the ledger")
	kt.Contains(t, c.Thread(id), "the branch has no change")
}

func TestAConstraintShowsInTheVerdict(t *testing.T) {
	t.Parallel()
	w := kt.New(t, till)
	binding, other := decideOn(w, "constraint", "Greetings are short", "docs/**"), decideOn(w, "product", "Docs are plain", "docs")
	kt.Equal(t, "tests for the ledger alone", fmt.Sprint(kt.JSON[tools.TestsOut](w, 0, "tests").Selection), "{[] 1 false  []}")
	w.Sh(`echo '{"version": 1, "requireDecisionReview": true}' >keel.policy.json; git add -A; git commit -qm decide; mkdir docs; echo hello >docs/a.md`)
	kt.Contains(t, reasonsOf(kt.JSON[check.Verdict](w, 0, "verdict")), "constraint warn", binding.ID, "requireDecisionReview warn", other.ID)
	w.Sh("git add -A; git commit -qm docs; git mv docs/a.md notes.md; git commit -qm move; echo more >>notes.md")
	kt.Contains(t, reasonsOf(kt.JSON[check.Verdict](w, 0, "verdict")), binding.ID)
	w.Sh(": >" + record.File)
	kt.Contains(t, reasonsOf(kt.JSON[check.Verdict](w, 0, "verdict")), binding.ID+" (Greetings are short), which the change ends")
}
