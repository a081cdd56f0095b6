package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/store"
	"keel/tools"
)

// alive is false for a zombie too, which a container with no init never reaps.
func alive(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", fmt.Sprint(pid)).Output()
	return len(state) > 0 && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

func killWorkers(t *testing.T, w *kt.World) {
	t.Helper()
	pids := w.Workers()
	if len(pids) == 0 {
		t.Fatal("there is no worker to kill")
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func TestWorkGoesOnWhenTheClientDies(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`hold first; ` + putRight)))
	gate.Reached()
	_ = c.Server.Process.Kill()
	gate.Open()
	kt.Equal(t, "turns", w.Connect().Await(id, policy.Done).Turns, 1)
}

func TestADeadWorkersTurnIsTakenUp(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "terminated": syscall.SIGTERM, "stalled": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			if signal == syscall.SIGSTOP {
				w.Env = append(w.Env, "KEEL_WORKER_LEASE=3s")
			}
			c, first, second := w.Connect(), w.Gate("first"), w.Gate("second")
			id := c.Open(job(w.Agent(`echo early >early; hold first`, `hold second; `+putRight)))
			agent, worker := first.Reached(), w.Workers()[0]
			_ = syscall.Kill(worker, signal)
			defer syscall.Kill(worker, syscall.SIGCONT) //nolint:errcheck // It may be gone.

			second.Reached()
			kt.Equal(t, "the first turn's agent lives beside the second's", alive(agent), false)
			_ = syscall.Kill(worker, syscall.SIGCONT)
			second.Open()
			r := c.Await(id, policy.Done)
			kt.Equal(t, "the first turn", c.Turn(id, 1).Result.Ending, policy.Interrupted)
			kt.Equal(t, "the early edit", w.Sh("git show "+r.Branch+":early"), "early")
		})
	}
}

func TestARunWhoseJobIsGoneIsTakenUp(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	first := w.Gate("first")
	in, _ := json.Marshal(job(w.Agent(`hold first`, putRight)))
	id := kt.JSON[resources.Report](w, 0, "call", "open_session", string(in)).Session
	first.Reached()
	s, err := w.Store().Session(t.Context(), id)
	must(t, err)
	must(t, syscall.Kill(w.Workers()[0], syscall.SIGKILL))
	must(t, w.Store().Update(t.Context(), func(tx store.Tx) error {
		_, err := tx.Drop(t.Context(), s.Nodes[0].Run.Job)
		return err
	}))

	c := w.Connect()
	c.Await(id, policy.Done)
	kt.Equal(t, "the first turn", c.Turn(id, 1).Result.Ending, policy.Interrupted)
}

// Field fault 21.
func TestAKilledEphemeralRunIsInterruptedAndResumable(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	run := w.Command("run", "Do the job", "--ephemeral", "--check", isRight, "--command", w.Agent(`echo early >early; hold first`, putRight))
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	agent := gate.Reached()
	_ = run.Process.Kill()
	_ = run.Wait()

	id := kt.Call[tools.StatusOut](c, "status", `{}`).Sessions[0].Session
	kt.Equal(t, "the decision", c.Await(id, policy.Waiting).Kind, policy.DecideResume)
	kt.Equal(t, "the turn", c.Turn(id, 1).Result.Ending, policy.Interrupted)
	kt.Equal(t, "the agent lives", alive(agent), false)
	for range 2 {
		kt.Equal(t, "the state", kt.Call[resources.Report](c, "cancel", of(id)).State, policy.Cancelled)
	}
	c.Do("delete", tools.DeleteIn{URI: "keel://sessions/" + id})
	kt.Equal(t, "listed sessions", kt.Call[tools.StatusOut](c, "status", `{}`).Total, 0)
	c.Send(id, "Resume")
	kt.Equal(t, "the early edit", w.Sh("git show "+c.Await(id, policy.Done).Branch+":early"), "early")
}

// Field fault 13.
func TestAWorktreeStaysWhenItsWorkCannotBeSaved(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("first")
	id := c.Open(job(w.Agent(`echo precious >precious; hold first`)))
	gate.Reached()
	w.Sh("mv .git ../moved.git")
	r := kt.Call[resources.Report](c, "cancel", of(id))
	kt.Contains(t, strings.Join(r.Notices, " "), "is kept", r.Worktree)
	c.Refused("delete", tools.DeleteIn{URI: "keel://sessions/" + id}, "discard")
	w.Sh("test ! -e .git && mv ../moved.git .git")
	c.Refused("delete", tools.DeleteIn{URI: "keel://sessions/" + id}, "precious", "discard")
	kt.Equal(t, "the edit", w.Sh("cat "+r.Worktree+"/precious"), "precious")
	c.Do("delete", tools.DeleteIn{URI: "keel://sessions/" + id, Discard: true})
	w.Sh("test ! -e " + r.Worktree)
}

// Each turn adds a line, and notes any other turn that it finds running. The worker is killed
// at a random event of the session, so that the blow falls in turns, commits, checks and tidying.
func TestKillingTheWorkerAtRandomLosesNothing(t *testing.T) {
	w, c := start(t, wrongFile)
	agent := w.Agent(`
		other=$(cat "$W/pid" 2>/dev/null) && ps -o stat= -p "$other" | grep -qv Z && echo "$n" >>"$W/overlaps"
		echo $$ >"$W/pid"; echo "$n" >>lines; echo "$n" >>"$W/written"; ` + putRight)
	id := c.Open(job(agent))
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 8 {
		for range random.IntN(6) {
			c.Status(id)
		}
		for _, pid := range w.Workers() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		c.Await(id, policy.Done)
		c.Send(id, fmt.Sprint("Round ", round))
	}
	r := c.Await(id, policy.Done)
	lines := w.Sh("git show " + r.Branch + ":lines")
	for line := range strings.FieldsSeq(w.Sh("cat " + w.Dir + "/written")) {
		kt.Contains(t, "\n"+lines+"\n", "\n"+line+"\n")
	}
	kt.Equal(t, "messages", strings.Count(c.Thread(id), ": Round "), 8)
	w.Sh("test ! -e " + w.Dir + "/overlaps")
}

// Field fault 16.
func TestServersShareOneStore(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "")
	builtin := kt.Decode[struct{ Total int }](t, w.Connect().Read("keel://agents")).Total
	var group sync.WaitGroup
	for server, c := range []*kt.Client{w.Connect(), w.Connect(), w.Connect()} {
		for item := range 10 {
			group.Go(func() { c.Do("put_agent", tools.AgentIn{Handle: fmt.Sprintf("a%d-%d", server, item)}) })
		}
	}
	group.Wait()
	kt.Contains(t, w.Connect().Read("keel://agents"), `"total":`+fmt.Sprint(30+builtin))
}

func TestAnIdleWorkerLeavesAndAnotherComes(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_WORKER_IDLE=1ms")
	c := w.Connect()
	for range 3 {
		c.Await(c.Open(job(w.Agent(putRight))), policy.Done)
		for len(w.Workers()) > 0 {
			c.Do("status", `{}`)
		}
	}
}

func TestTurnsRunInTheOpenersEnvironment(t *testing.T) {
	w, first := start(t, wrongFile)
	first.Await(first.Open(job(w.Agent(putRight))), policy.Done)
	w.Env = append(w.Env, "TZ=Asia/Tokyo", "MY_TOKEN=hunter2")
	second := w.Connect()
	r := second.Await(second.Open(job(w.Agent(`echo "$TZ,$MY_TOKEN,$KEEL_HOME" >seen; `+putRight))), policy.Done)
	kt.Equal(t, "what the turn saw", w.Sh("git show "+r.Branch+":seen"), "Asia/Tokyo,,")
	kt.Equal(t, "workers", len(w.Workers()), 1)
}
