package e2e

import (
	"os"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// A repository whose one check wants the file to say "right".
const (
	wrongFile = `echo wrong >answer`
	isRight   = `grep -x right answer || { echo "answer is $(cat answer)"; exit 1; }`
	putRight  = `echo right >answer; finish "Put it right"`
)

// A Go module with one test that passes and one that a bug fails.
const goModule = `
printf 'module calc\n\ngo 1.21\n' >go.mod
printf 'package calc\n\nfunc Add(a, b int) int { return a - b }\n' >calc.go
cat >calc_test.go <<'GO'
package calc

import "testing"

func TestZero(t *testing.T) {
	if Add(1, 0) != 1 {
		t.Fatal("1+0")
	}
}

func TestAdd(t *testing.T) {
	if Add(1, 2) != 3 {
		t.Fatal("1+2 is not 3")
	}
}
GO`

func start(t *testing.T, repository string) (*kt.World, *kt.Client) {
	t.Helper()
	t.Parallel()
	w := kt.New(t, repository)
	return w, w.Connect()
}

func job(agent string) tools.OpenIn {
	return tools.OpenIn{Goal: "Do the job", Command: agent, Checks: []string{isRight}}
}

func TestAFailedCheckGoesBackForRepair(t *testing.T) {
	w, c := start(t, wrongFile)
	w.Sh("echo mine >notes.txt")
	id := c.Open(job(w.Agent(`echo nearly >answer; finish "All tests pass"`, putRight)))
	r := c.Await(id, policy.Done)

	kt.Equal(t, "turns", r.Turns, 2)
	kt.Equal(t, "the proved tree", r.Tree, w.Sh("git rev-parse "+r.Branch+"^{tree}"))
	kt.Equal(t, "the result", r.Evidence[0].Result, policy.Passed)
	kt.Equal(t, "an unknown cost", r.CostUSD, nil)
	kt.Contains(t, c.Turn(id, 2).Prompt, "Do the job", "answer is nearly")
	kt.Contains(t, strings.Join(r.Notices, " "), "notes.txt")
	kt.Equal(t, "the user's checkout", w.Sh("cat answer; git status --short; git worktree list | wc -l"), "wrong\n?? notes.txt\n1")
	kt.Equal(t, "the branch", w.Sh("git checkout -q "+r.Branch+"; cat answer; git log -1 --format=%s"), "right\nPut it right")
}

func TestClaimsAreRefused(t *testing.T) {
	for _, c := range []struct {
		name, turn, reason string
		turns              int
	}{
		{"with no change", `finish`, "no change", 2},
		{"with the same wrong change", `echo nearly >answer; finish`, "same failure", 2},
		{"in prose", `echo right >answer; echo "I am done."`, "declared no outcome", 2},
		{"resting on an ignored file", `echo answer >.gitignore; git rm -q --cached answer; echo right >answer; finish`, "same failure", 2},
		{"before a crash", `echo right >answer; finish; exit 3`, "crashed", 2},
		{"that gives up", `outcome failed "It cannot be done"`, "It cannot be done", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, client := start(t, wrongFile)
			r := client.Await(client.Open(job(w.Agent(c.turn))), policy.GaveUp)
			kt.Contains(t, r.Reason, c.reason)
			kt.Equal(t, "turns", r.Turns, c.turns)
		})
	}
}

func TestWhatCannotBeCheckedIsUnproven(t *testing.T) {
	for _, c := range []struct {
		name, repository, reason string
		checks                   []string
	}{
		{"no check", wrongFile, "no check to run", nil},
		{"no tests", `printf 'module m\n' >go.mod; echo 'package m' >m.go`, "no-tests", nil},
		{"no runner", wrongFile, "runner-unavailable", []string{"no-such-runner --all"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, client := start(t, c.repository)
			id := client.Open(tools.OpenIn{Command: w.Agent(putRight), Checks: c.checks})
			kt.Contains(t, client.Await(id, policy.Unproven).Reason, c.reason)
			client.Refused("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "fast_forward"}, "unproven", "allow_unproven")
		})
	}
}

func TestTheRepairLimitRaisesADecision(t *testing.T) {
	w, c := start(t, wrongFile)
	in := job(w.Agent(`echo $n >answer; finish`, `echo $n >answer; finish`, putRight))
	in.Repairs = new(1)
	id := c.Open(in)
	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "the decision", r.Kind, policy.DecideRepairs)
	kt.Equal(t, "turns", r.Turns, 2)
	c.Answer(r, "Continue")
	c.Await(id, policy.Done)
}

func TestADetectedSuiteProvesABugFix(t *testing.T) {
	w, c := start(t, goModule)
	id := c.Open(tools.OpenIn{Command: w.Agent(
		`echo '// Fixed.' >>calc.go; finish`,
		`sed 's/a - b/a + b/' calc.go >new; mv new calc.go; sed 's/Add(t/More(t/; /TestZero/,/^}/d' calc_test.go >more_test.go; finish`,
	)})
	r := c.Await(id, policy.Done)
	kt.Contains(t, c.Turn(id, 2).Prompt, "1+2 is not 3", "base commit too")
	kt.Equal(t, "the tests", *r.Evidence[0].Tests, policy.Tally{Passed: 3})
	kt.Contains(t, r.Reason, "Without this change, these fail", "TestMore")
}

func TestFailuresOfTheBaseNeedADecision(t *testing.T) {
	for answer, want := range map[string]policy.State{policy.Accept: policy.Done, policy.Repair: policy.GaveUp, policy.Stop: policy.GaveUp} {
		t.Run(answer, func(t *testing.T) {
			w, c := start(t, goModule)
			id := c.Open(tools.OpenIn{Command: w.Agent(`echo 'package calc' >other.go; finish`)})
			r := c.Await(id, policy.Waiting)
			kt.Equal(t, "the decision", r.Kind, policy.DecideBaseFailures)
			kt.Contains(t, r.Question.Question, "TestAdd")
			c.Answer(r, answer)
			kt.Contains(t, c.Await(id, want).Reason, map[string]string{policy.Accept: "TestAdd", policy.Repair: "same failure", policy.Stop: "Stopped"}[answer])
		})
	}
}

func TestANamedCheckMustPassWhateverItDidAtTheBase(t *testing.T) {
	w, c := start(t, goModule)
	c.Await(c.Open(tools.OpenIn{Command: w.Agent(`echo 'package calc' >other.go; finish`), Checks: []string{"go test ./..."}}), policy.GaveUp)
}

func TestDeletingATestNeedsADecision(t *testing.T) {
	w, c := start(t, goModule)
	id := c.Open(tools.OpenIn{Command: w.Agent(
		`sed '/TestAdd/,/^}/d' calc_test.go >new; mv new calc_test.go; finish`,
		`git checkout HEAD~ -- calc_test.go; sed 's/a - b/a + b/' calc.go >new; mv new calc.go; finish`,
	)})
	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "the decision", r.Kind, policy.DecideWeakened)
	kt.Contains(t, r.Question.Question, "TestAdd")
	c.Answer(r, policy.Repair)
	kt.Equal(t, "the tests", *c.Await(id, policy.Done).Evidence[0].Tests, policy.Tally{Passed: 2})
}

func TestWorktreesGetTheProjectsSetupAndIgnoredFiles(t *testing.T) {
	w, c := start(t, `printf '.env\nbuilt\n' >.gitignore; echo KEY=1 >.env`)
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Setup: new("cp .env built"), Copy: &[]string{".env"}, Checks: &[]string{"grep KEY built && grep KEY seen"}})
	r := c.Await(c.Open(tools.OpenIn{Command: w.Agent(`cp built seen; finish`)}), policy.Done)
	kt.Equal(t, "the branch's files", w.Sh("git ls-tree --name-only "+r.Branch), ".gitignore\nseen")
}

// Field fault 4.
func TestHugeOutputAndGuidanceReachTheAgent(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_guidance", tools.GuidanceIn{Name: "long", Global: new(true), Text: new(strings.Repeat("Mind the gap. ", 22_000))})
	check := `grep -qx right answer || { echo FIRST; yes 'some output' | head -c 3000000; echo LAST; exit 1; }`
	gate := w.Gate("repair")
	id := c.Open(tools.OpenIn{Checks: []string{check}, Command: w.Agent(`echo nearly >answer; finish`, `cp "$PROMPT" "$W/got"; hold repair; `+putRight)})
	gate.Reached()

	sent := c.Turn(id, 2)
	got, _ := os.ReadFile(w.Dir + "/got")
	if !strings.Contains(string(got), strings.TrimSpace(sent.System)) || !strings.Contains(string(got), strings.TrimSpace(sent.Prompt)) || len(sent.System) < 300_000 || len(sent.Prompt) > 30_000 {
		t.Errorf("the agent got %d bytes, for a system prompt of %d and a message of %d", len(got), len(sent.System), len(sent.Prompt))
	}
	kt.Contains(t, sent.Prompt, "LAST", "cut")
	log := c.Status(id).Evidence[0].Log
	size := 0
	for in := (tools.ReadIn{URI: log, MaxBytes: resources.MaxBytes}); size == 0 || in.Cursor != ""; {
		page := kt.Call[tools.ReadOut](c, "read", in)
		size, in.Cursor = size+len(page.Text), page.Cursor
	}
	if size < 3_000_000 {
		t.Errorf("the log has %d bytes", size)
	}
	gate.Open()
	c.Await(id, policy.Done)
}

func TestAFollowUpThatChangesNothingSaysSo(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(putRight)))
	c.Await(id, policy.Done)
	c.Send(id, "Also add X")
	kt.Contains(t, c.Await(id, policy.Done).Reason, "Nothing was changed")
}

func TestACrashThatTheBaseHasTooNeedsADecision(t *testing.T) {
	w, c := start(t, goModule+"\nsed 's/t.Fatal(\"1+2 is not 3\")/panic(\"boom\")/' calc_test.go >new; mv new calc_test.go")
	r := c.Await(c.Open(tools.OpenIn{Command: w.Agent(`echo 'package calc' >other.go; finish`)}), policy.Waiting)
	kt.Contains(t, r.Question.Question, "TestAdd", "may not have run")
}

func TestAnUnconfinedAgentThatLeavesItsBranchIsReported(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_CONFINEMENT_ENABLED=false")
	c := w.Connect()
	w.Sh("git branch other")
	r := c.Await(c.Open(job(w.Agent(`git checkout -q other; `+putRight))), policy.Done)
	kt.Contains(t, strings.Join(r.Notices, " "), "git reflog other")
}
