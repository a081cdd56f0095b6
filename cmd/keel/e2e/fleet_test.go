package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/store/storetest"
	"keel/tools"
)

func fleet(t *testing.T, env ...string) (w *kt.World, c *kt.Client, remote string) {
	t.Helper()
	t.Parallel()
	w = kt.New(t, wrongFile)
	w.Env = append(w.Env, env...)
	remote = w.Fleet()
	c = w.Connect()
	c.Do("put_project", `{"fleet": true}`)
	return w, c, remote
}

func machineOf(w *kt.World, name string, machines ...*kt.Machine) *kt.Machine {
	on := w.Sh("cat " + filepath.Join(w.Dir, name+".on"))
	return machines[slices.IndexFunc(machines, func(m *kt.Machine) bool { return m.Name == on })]
}

// until calls a tool again until its answer has the text.
func until(c *kt.Client, tool string, in any, text string) {
	c.T.Helper()
	kt.Eventually(c.T, tool+" answers "+text, func() bool { return strings.Contains(c.Do(tool, in), text) })
}

var readWorkers = tools.ReadIn{URI: "keel://workers"}

func TestThreeWorkersFinishAPlanThoughOneIsKilled(t *testing.T) {
	w, c, remote := fleet(t, "KEEL_WORKER_CONCURRENCY=1", "KEEL_WORKER_LEASE=4s")
	machines := []*kt.Machine{w.Machine("one"), w.Machine("two"), w.Machine("three")}
	gates := []kt.Gate{w.Gate("a"), w.Gate("b"), w.Gate("c")}
	id := planned(c, cast(w, planOf(part("a"), part("b"), part("c"), part("d", "a", "b", "c")),
		"# Your part: node [abc]", `echo "$TZ" >$node; if first $node; then echo early >early-$node; echo "$TZ" >"$W/$node.on"; hold $node; rm early-$node; fi; finish`))
	for _, gate := range gates {
		gate.Reached()
	}
	kt.Equal(t, "machines at work", w.Sh("cat "+w.Dir+"/?.on | sort -u | wc -l"), "3")
	victim := machineOf(w, "a", machines...)
	kt.Contains(t, c.Do("status", `{}`), `"name":"`+victim.Name+`"`, `"node":"a"`)
	victim.Kill()
	gates[1].Open()
	gates[2].Open()

	r := c.Await(id, policy.Done)
	kt.Equal(t, "files", w.Sh("git ls-tree --name-only "+r.Branch+" | xargs"), ".keel a answer b c d")
	kt.Equal(t, "the dead machine made a", w.Sh("git show "+r.Branch+":a") == victim.Name, false)
	kt.Equal(t, "the remote's refs", w.Sh("git -C "+remote+" for-each-ref --format='%(refname)' | grep -c '^refs/keel/"+id+"/'; git -C "+remote+" branch"), "2")

	victim.Start()
	until(c, "status", tools.StatusIn{Session: id}, "git fetch origin refs/keel/")
	w.Sh(`git fetch -q origin 'refs/keel/` + id + `/saved-*:refs/saved/*'`)
	kt.Equal(t, "the interrupted turn's edit", w.Sh("git show $(git for-each-ref --format='%(refname)' refs/saved):early-a"), "early")
}

func TestASessionGoesToAWorkerThatCanRunIt(t *testing.T) {
	w, c, _ := fleet(t)
	c.Refused("open_session", job("true"), "no enrolled worker", "keel worker")
	w.Machine("plain")
	w.Machine("big", "KEEL_WORKER_LABELS=gpu")
	in := job(w.Agent(`echo "$TZ" >on; cat "$(sed -n 's/^- \(.*hint.txt\)$/\1/p' "$PROMPT" | head -1)" >hint; finish`, `echo "$TZ" >>on; `+putRight))
	in.Worker, in.Inline = "plian", []tools.Inline{{Name: "hint.txt", Data: []byte("a hint")}}
	c.Refused("open_session", in, "worker:plian", "plain [")
	in.Worker = "plain"
	r := c.Await(c.Open(in), policy.Done)
	kt.Equal(t, "what the turns saw", w.Sh("git show "+r.Branch+":on "+r.Branch+":hint | xargs"), "plain plain a hint")
	evidence := c.Read("keel://sessions/" + r.Session + "/evidence")
	kt.Contains(t, c.Read(fieldOf(evidence, "log")), "right")

	c.Do("put_project", `{"labels": ["GPU"]}`)
	r = c.Await(c.Open(job(w.Agent(`echo "$TZ" >>on; `+putRight))), policy.Done)
	// A commit of the user's on the branch travels back, and the next turn builds on it.
	w.Sh("git checkout -q " + r.Branch + " && echo mine >>on && git commit -qam Mine && git checkout -q -")
	c.Do("deliver", tools.DeliverIn{OfSession: of(r.Session)})
	c.Await(r.Session, policy.Done)
	c.Send(r.Session, "Again")
	kt.Equal(t, "the machines", w.Sh("git show "+c.Await(r.Session, policy.Done).Branch+":on | xargs"), "big mine big")
	kt.Equal(t, "local workers", len(w.Workers()), 0)
}

func TestAWorkerThatLostItsLeaseWritesNoResult(t *testing.T) {
	w, c, _ := fleet(t, "KEEL_WORKER_LEASE=4s")
	slow, gate := w.Machine("slow"), w.Gate("first")
	id := c.Open(job(w.Agent(`echo stale >answer; hold first; finish`, `echo "$TZ" >on; `+putRight)))
	gate.Reached()
	must(t, slow.Process.Signal(syscall.SIGSTOP))
	w.Machine("quick")
	done := c.Await(id, policy.Done)
	must(t, slow.Process.Signal(syscall.SIGCONT))
	until(c, "status", tools.StatusIn{Session: id}, "The worker slow had edits")
	kt.Equal(t, "the commit", c.Status(id).Commit, done.Commit)
	kt.Equal(t, "the work", w.Sh("git show "+done.Branch+":on "+done.Branch+":answer | xargs"), "quick right")
	until(c, "read", readWorkers, `"name":"slow"`)
}

// The store may go away between handing a job out and the worker's hearing of it.
func TestAJobThatNeverReachedItsWorkerIsRun(t *testing.T) {
	w, c, _ := fleet(t, "KEEL_WORKER_CONCURRENCY=1", "KEEL_WORKER_LEASE=6s")
	w.Machine("one")
	gate := w.Gate("first")
	c.Open(job(w.Agent(`hold first; ` + putRight)))
	gate.Reached()
	id := c.Open(job(w.Agent(putRight)))
	storetest.Exec(t, w.Getenv("KEEL_DATABASE_URL"), "UPDATE river_job SET queue = 'worker_one', state = 'running' WHERE state = 'available'")
	gate.Open()
	kt.Equal(t, "turns", c.Await(id, policy.Done).Turns, 1)
}

func TestAWorkerDrainsOnSIGTERM(t *testing.T) {
	w, c, _ := fleet(t)
	old, gate := w.Machine("old"), w.Gate("first")
	id := c.Open(job(w.Agent(`hold first; ` + putRight)))
	gate.Reached()
	must(t, old.Process.Signal(syscall.SIGTERM))
	until(c, "read", readWorkers, `"draining":true`)
	gate.Open()
	must(t, old.Wait())
	kt.Contains(t, c.Status(id).Doing, "waiting for a worker")
	w.Machine("new")
	kt.Equal(t, "turns", c.Await(id, policy.Done).Turns, 1)
}

func TestACommitThatHoldsASecretStaysOnItsWorker(t *testing.T) {
	const secret = "canary-4f1c9e27b8d0"
	w, c, remote := fleet(t, "KEEL_SECRET_CANARY="+secret)
	w.Machine("one")
	w.Machine("two")
	r := c.Await(c.Open(job(w.Agent(`echo `+secret+` >leak; `+putRight, `git -C `+remote+` log --all -p >"$W/pushed"; rm leak; finish`))), policy.Done)
	pushed, err := os.ReadFile(filepath.Join(w.Dir, "pushed"))
	must(t, err)
	kt.Contains(t, string(pushed), "wrong")
	kt.Equal(t, "the secret was pushed", strings.Contains(string(pushed)+w.Sh("git log -p "+r.Branch), secret), false)
}

func TestCapacityGoesByPriorityAndThenToWhoHasLess(t *testing.T) {
	for _, kind := range []string{"local", "enrolled"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			if w.Env = append(w.Env, "KEEL_WORKER_CONCURRENCY=2"); kind == "enrolled" {
				w.Fleet()
				w.Machine("one")
				w.Keel("call", "put_project", `{"fleet": true}`)
			}
			c, log := w.Connect(), filepath.Join(w.Dir, "order")
			gates := map[string]kt.Gate{"a": w.Gate("a"), "b": w.Gate("b")}
			wide := planned(c, cast(w, planOf(part("a"), part("b"), part("c"), part("d")),
				"# Your part: node [ab]", `hold $node; echo made >$node; finish`, "# Your part", `echo wide >>`+log+`; echo made >$node; finish`))
			gates["a"].Reached()
			gates["b"].Reached()
			var others []string
			for _, priority := range []policy.Priority{policy.Low, policy.Normal, policy.High} {
				in := job(w.Agent(fmt.Sprintf("echo %s >>%s; %s", priority, log, putRight)))
				in.Priority = priority
				others = append(others, c.Open(in))
			}
			gates["a"].Open()
			for _, id := range others {
				c.Await(id, policy.Done)
			}
			gates["b"].Open()
			c.Await(wide, policy.Done)
			kt.Equal(t, "the order", w.Sh("xargs <"+log), "high normal wide wide low")
		})
	}
}

func TestAnotherServersLocalWorkIsLeftToIt(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Fleet()
	first, other := w.Connect(), *w
	other.Home = filepath.Join(t.TempDir(), "keel")
	other.Env = append(slices.Clone(w.Env), "KEEL_HOME="+other.Home)
	r := first.Await(first.Open(job(w.Agent(`echo kept >kept; outcome needs_user Why`, putRight))), policy.Waiting)
	w.StopWorkers()
	second := other.Connect()
	second.Answer(r, "Go on")
	kt.Equal(t, "the first turn's edit", w.Sh("git show "+second.Await(r.Session, policy.Done).Branch+":kept"), "kept")
	w.Sh("test ! -e " + other.Home + "/worker.log")
}
