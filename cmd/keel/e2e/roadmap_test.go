package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/policy/roadmap"
	"keel/resources"
	"keel/store"
	"keel/tools"
)

// withTasks starts a script in which `task NAME PRIORITY [BLOCKER]` writes a free task.
const withTasks = `mkdir -p TASKS/01-g; touch TASKS/README.md TASKS/01-g/README.md
task() { printf -- '---\r\nestado: libre\r\ntitulo: Make %s\r\nprioridad: %s\r\n---\r\n## Bloqueantes\r\n- [ ] %s\r\n' "$1" "$2" "$3" >"TASKS/01-g/$1.md"; }
`

// asTurn opens a session, and connects to its first turn's own tools. end lets the turn put the answer right.
func asTurn(w *kt.World, c *kt.Client, in tools.OpenIn, name string) (session string, turn *kt.Client, end func()) {
	w.T.Helper()
	gate := w.Gate(name)
	in.Goal, in.Command = "Be "+name, w.Agent(`cp "$KEEL_MCP_CONFIG" "$W/`+name+`.json"; hold `+name+"; "+putRight, putRight)
	session = c.Open(in)
	gate.Reached()
	turn = w.ConnectToTurn(name+".json", kt.Options{})
	return session, turn, func() {
		_ = turn.Close()
		gate.Open()
	}
}

func offers(turn *kt.Client, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(turn.Tools)), func(name string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}), " ")
}

func taskStates(w *kt.World) string {
	w.T.Helper()
	var states []string
	for _, t := range kt.JSON[resources.Roadmap](w, 0, "roadmap").Tasks {
		states = append(states, strings.TrimPrefix(t.Task, "01-g/")+":"+string(t.State))
	}
	slices.Sort(states)
	return strings.Join(states, " ")
}

func TestFiftyProcessesClaimTwentyTasksOnceEach(t *testing.T) {
	t.Parallel()
	w := kt.New(t, withTasks+`for n in $(seq 10 29); do task $n-t media; done; task 30-late alta 10-t.md`)
	outputs := make([]kt.Output, 50)
	var racers sync.WaitGroup
	for i := range outputs {
		racers.Go(func() { outputs[i] = w.Keel("roadmap", "claim", "--json") })
	}
	racers.Wait()
	holders := map[string]string{}
	for _, out := range outputs {
		if out.Code != 0 {
			kt.Equal(t, "the exit code after "+out.Stderr, out.Code, 2)
			continue
		}
		claim := kt.Decode[tools.ClaimOut](t, out.Stdout)
		kt.Equal(t, "the earlier holder of "+claim.Task, holders[claim.Task], "")
		holders[claim.Task] = claim.Name
	}
	kt.Equal(t, "tasks claimed", len(holders), 20)
	for _, line := range kt.JSON[resources.Roadmap](w, 0, "roadmap").Tasks[1:] {
		kt.Contains(t, line.Why, holders[line.Task]+" holds it")
	}
}

func TestClaimsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	w := kt.New(t, withTasks+`task 01-a baja; task 02-b alta 01-a.md; task 03-c media`)
	exits(w, 0, strings.Fields("roadmap check"), "Tasks: 3, problems: 0")
	exits(w, 2, strings.Fields("roadmap claim 02-b --as one"), "it waits for 01-g/01-a")
	exits(w, 0, strings.Fields("roadmap claim --as one"), "03-c.md")
	exits(w, 0, strings.Fields("roadmap claim 03-c --as one"))
	exits(w, 1, strings.Fields("roadmap release 03-c --as two"), "only its holder")
	exits(w, 1, strings.Fields("roadmap claim 01-g/03-x"), `did you mean "01-g/0`)
	w.Sh("git worktree add -q " + w.Dir + "/other")
	exits(w, 2, strings.Fields("roadmap claim 03-c --as two --project "+w.Dir+"/other"), "one holds it until")
	exits(w, 0, strings.Fields("roadmap release 03-c --as one"))
	claim := kt.JSON[tools.ClaimOut](w, 0, "roadmap", "claim", "03-c", "--as", "two").Claim

	db := w.Store()
	claim.Expires = time.Now()
	if err := db.Update(t.Context(), func(tx store.Tx) error { return tx.PutClaim(t.Context(), w.Repo+"/.git", claim) }); err != nil {
		t.Fatal(err)
	}
	exits(w, 0, strings.Fields("roadmap claim 03-c --as one"))

	w.Sh(withTasks + `printf -- '---\nstatus: done\n---\n' >TASKS/01-g/01-a.md; task 04-d media gone.md; printf -- '---\nstatus: doing\n---\n' >TASKS/01-g/05-e.md`)
	kt.Equal(t, "the tasks", taskStates(w), "01-a:done 02-b:ready 03-c:claimed 04-d:stuck 05-e:stuck")
	exits(w, 0, strings.Fields("roadmap"), "20% done", "nobody holds it")
	exits(w, 2, strings.Fields("roadmap check"), `TASKS/01-g/04-d.md:7: the blocker "gone.md" names no task`)
	w.Sh("rm -r TASKS")
	exits(w, 1, strings.Fields("roadmap"), "there is no roadmap")
}

func TestASessionsClaimLivesAsLongAsItsWork(t *testing.T) {
	w, c := start(t, withTasks+wrongFile+`; task 01-a media; task 02-b media; task 03-c media`)
	first, turn, end := asTurn(w, c, job(""), "first")
	kt.Equal(t, "the tools", offers(turn, "task", "requirement"), "claim_task list_tasks release_task")
	turn.Do("claim_task", tools.ClaimIn{})
	second, other, _ := asTurn(w, c, job(""), "second")
	other.Refused("claim_task", tools.ClaimIn{Task: "01-a"}, "session "+first)
	other.Refused("release_task", tools.TaskIn{Task: "01-a"}, "session "+first)
	other.Do("claim_task", tools.ClaimIn{Task: "02-b"})
	other.Do("claim_task", tools.ClaimIn{Task: "03-c"})
	other.Do("release_task", tools.TaskIn{Task: "03-c"})
	kt.Equal(t, "claimed", kt.Call[resources.Roadmap](turn, "list_tasks", `{}`).Counts[roadmap.Claimed], 2)
	w.Sh(`printf -- '---\nstatus: done\n---\n' >TASKS/01-g/03-c.md`)
	turn.Refused("claim_task", tools.ClaimIn{Task: "03-c"}, "it is done")

	_ = other.Close()
	c.Do("cancel", tools.CancelIn{OfSession: of(second)})
	c.Await(second, policy.Cancelled)
	end()
	branch := c.Await(first, policy.Done).Branch
	kt.Equal(t, "with the work unmerged", taskStates(w), "01-a:claimed 02-b:ready 03-c:done")
	w.Sh("git branch -m " + branch + " aside")
	kt.Equal(t, "with the branch gone", taskStates(w), "01-a:ready 02-b:ready 03-c:done")
	w.Sh("git branch -m aside " + branch + "; git merge -q " + branch)
	kt.Equal(t, "merged, and still free in its file", taskStates(w), "01-a:ready 02-b:ready 03-c:done")
}

// Field fault 6.
func TestFiveHundredWordyTasksArePaged(t *testing.T) {
	w, c := start(t, withTasks+`words=$(seq -s ' word ' 400); for n in $(seq 100 599); do
		printf -- '---\nstatus: free\ntitle: %s\n---\n%s end-of-%s\n## Blockers\n- [ ] gone — %s\n' "$words" "$words" $n "$words" >"TASKS/01-g/$n tarea ñ.md"; done`)
	c.Do("put_project", `{"name": "big", "path": "`+w.Repo+`"}`)
	seen := map[string]bool{}
	for in := (tools.ReadIn{URI: "keel://projects/big/roadmap"}); ; {
		out := kt.Call[tools.ReadOut](c, "read", in) // The client fails any answer over 25 KB.
		page := kt.Decode[resources.Roadmap](t, string(out.Data))
		kt.Equal(t, "the counts", fmt.Sprint(page.Total, page.ProblemCount), "500 500")
		for _, line := range page.Tasks {
			seen[line.Task] = true
		}
		if in.Cursor = out.Cursor; in.Cursor == "" {
			break
		}
		kt.Contains(t, page.Next, "cursor "+out.Cursor, "keel://projects/big/roadmap/TASK")
	}
	kt.Equal(t, "tasks listed", len(seen), 500)
	kt.Contains(t, c.Read("keel://projects/big/roadmap/01-g/599%20tarea%20%C3%B1"), "word 400 end-of-599")
	kt.Equal(t, "problems listed", strings.Count(c.Read("keel://projects/big/roadmap/problems"), "names no task"), 500)
}

// taskAgent runs script with its task's name in $t, and logs each turn in the world's file turns.
func taskAgent(w *kt.World, script string) string {
	return w.Agent(`t=$(sed -n 's|.*Read the file "TASKS/01-g/\(.*\)\.md".*|\1|p' "$PROMPT" | head -1); echo $t >>"$W/turns"; ` + script)
}

const doTask = `ls *.out >"$t.out" 2>&1; finish "Did $t"`

func throughRoadmap(agent string) tools.OpenIn {
	return tools.OpenIn{Roadmap: true, Command: agent, Checks: []string{"test ! -e broken"}}
}

func TestASessionWorksThroughTheRoadmap(t *testing.T) {
	t.Parallel()
	w := kt.New(t, withTasks+`task 01-a media; task 02-b baja; task 03-c alta 02-b; task 04-held alta; task 05-e alta 04-held`)
	w.Env = append(w.Env, "KEEL_LIMITS_PARALLEL_PER_SESSION=1")
	run := []string{"run", "--roadmap", "--command", taskAgent(w, doTask)}
	exits(w, 1, run, "no check could judge")
	run = append(run, "--check", "test ! -e broken")
	exits(w, 0, strings.Fields("roadmap claim 04-held --as me"))
	r := kt.JSON[resources.Report](w, 0, run...)
	kt.Equal(t, "the first task", w.Sh("head -1 "+w.Dir+"/turns"), "02-b")
	kt.Equal(t, "the turns", r.Turns, 3)
	kt.Contains(t, w.Sh("git show "+r.Branch+":03-c.out"), "02-b.out")
	for _, name := range []string{"01-a", "02-b", "03-c"} {
		kt.Equal(t, "the commit of "+name, w.Sh("git log --format=%s --name-only --full-diff "+r.Branch+" -- "+name+".out"), "Make "+name+"\n\n"+name+".out\nTASKS/01-g/"+name+".md")
	}
	kt.Equal(t, "before the merge", taskStates(w), "01-a:claimed 02-b:claimed 03-c:claimed 04-held:claimed 05-e:waiting")
	exits(w, 1, run, "no task that is free to do", "session "+r.Session)

	before := w.Sh("cat TASKS/01-g/03-c.md")
	w.Sh("git merge -q " + r.Branch)
	kt.Equal(t, "the task's file", w.Sh("cat TASKS/01-g/03-c.md"), strings.Replace(before, "libre", "hecho", 1))
	kt.Equal(t, "after the merge", taskStates(w), "01-a:done 02-b:done 03-c:done 04-held:claimed 05-e:waiting")
}

func TestTwoSessionsDoEachTaskOnce(t *testing.T) {
	t.Parallel()
	w := kt.New(t, withTasks+`task 01-a alta; task 02-b media; task 03-c media 02-b; task 04-d baja; task 05-e baja`)
	w.Env = append(w.Env, "KEEL_LIMITS_PARALLEL_PER_SESSION=1")
	c, first, second := w.Connect(), w.Gate("01-a"), w.Gate("02-b")
	in := throughRoadmap(taskAgent(w, `case $t in 01-a|02-b) hold $t;; esac; `+doTask))
	one := c.Open(in)
	first.Reached()
	two := c.Open(in)
	second.Reached()
	first.Open()
	kt.Contains(t, c.Await(one, policy.Done).Reason, "Left out: TASKS/01-g/02-b.md, TASKS/01-g/03-c.md")
	kt.Contains(t, c.Thread(one), "session "+two+" (node 01-g-02-b) holds it")
	second.Open()
	w.Sh("git merge -q " + c.Status(one).Branch + "; git merge -q --no-edit " + c.Await(two, policy.Done).Branch)
	kt.Equal(t, "the turns", w.Sh("sort "+w.Dir+"/turns | xargs"), "01-a 02-b 03-c 04-d 05-e")
	kt.Equal(t, "the tasks", taskStates(w), "01-a:done 02-b:done 03-c:done 04-d:done 05-e:done")
}

func TestATaskThatIsNotDoneIsNotMarkedDone(t *testing.T) {
	w, c := start(t, withTasks+`task 01-idle alta; task 02-b alta 01-idle; task 03-broken media; task 04-d baja`)
	id := c.Open(throughRoadmap(taskAgent(w, `case $t in 01-idle) finish;; 03-broken) touch broken; finish;; *) sed s/libre/hecho/ TASKS/01-g/02-b.md >x; mv x TASKS/01-g/02-b.md; `+doTask+`;; esac`)))
	for range 2 {
		r := c.Await(id, policy.Waiting)
		kt.Contains(t, r.Question.Question, "is stuck")
		c.Answer(r, policy.Skip)
	}
	branch := c.Await(id, policy.Done).Branch
	kt.Contains(t, c.Thread(id), "nothing has changed beside the task's own file")
	kt.Equal(t, "the change", w.Sh("git diff --name-only main "+branch+" | xargs"), "04-d.out TASKS/01-g/04-d.md")
	kt.Equal(t, "the tasks", taskStates(w), "01-idle:ready 02-b:waiting 03-broken:ready 04-d:claimed")
}

func TestARoadmapSessionKeepsToItsLimitAndToWhatItLanded(t *testing.T) {
	w, c := start(t, withTasks+`task 01-a alta; task 02-b alta 01-a`)
	in := throughRoadmap(taskAgent(w, doTask))
	in.Turns = new(1)
	id := c.Open(in)
	c.Answer(c.Await(id, policy.Waiting), policy.Stop)
	kt.Equal(t, "the turns", c.Await(id, policy.GaveUp).Turns, 1)
	kt.Equal(t, "the tasks", taskStates(w), "01-a:claimed 02-b:waiting")
}

func TestASessionWhoseTasksWereAllTakenIsNotDone(t *testing.T) {
	w, c := start(t, withTasks+`task 01-a alta`)
	in := throughRoadmap(taskAgent(w, doTask))
	in.Hold = true
	id := c.Open(in)
	exits(w, 0, strings.Fields("roadmap claim"))
	c.Answer(c.Await(id, policy.Waiting), policy.Approve)
	kt.Equal(t, "the turns", c.Await(id, policy.Cancelled).Turns, 0)
}
