package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// size is how much a world holds: files in its repository, past sessions, and turns in the longest of them.
type size struct{ files, sessions, turns int }

func eachSize(b *testing.B, run func(b *testing.B, w *kt.World, s size)) {
	for _, times := range []int{1, 10} {
		b.Run(fmt.Sprintf("x%d", times), func(b *testing.B) {
			s := size{1000 * times, 50 * times, 10 * times}
			w := kt.New(b, fmt.Sprintf(`for d in $(seq %d); do mkdir d$d; for f in $(seq 50); do echo $d $f >d$d/f$f.txt; done; done`, s.files/50))
			w.Env = append(w.Env, "KEEL_LIMITS_TURNS=1000000")
			run(b, w, s)
		})
	}
}

// declaring is an agent that does next to nothing.
func declaring(status string) string {
	return "echo $$ >pid; printf '```keel-outcome\\nstatus: " + status + "\\nquestion: Why?\\n```\\n'"
}

func chat() tools.OpenIn {
	return tools.OpenIn{Goal: "Say hello", Workflow: "chat", Command: "echo hello"}
}

// gitLog has git record when each of its processes ends, and how long it ran.
type gitLog string

func logGit(w *kt.World) gitLog {
	path := filepath.Join(w.Dir, "git-trace")
	w.Env = append(w.Env, "GIT_CONFIG_GLOBAL="+w.Write("gitconfig", "[trace2]\neventTarget = "+path+"\neventNesting = 1"))
	return gitLog(path)
}

// unlogged is the time of a git process that git's own clock misses: from the fork to its main, and its exit.
func (path gitLog) unlogged(b *testing.B, w *kt.World) time.Duration {
	var missed samples
	for range 50 {
		git := exec.Command("git", "version")
		git.Env = w.Env
		began := time.Now()
		must(b, git.Run())
		ended := time.Now()
		logged, _ := path.within(b, 0)(began, ended)
		missed.add(ended.Sub(began) - logged)
		must(b, os.Remove(string(path)))
	}
	return time.Duration(missed.at(0.5) * float64(time.Millisecond))
}

// within returns the time in which any git ran between two moments.
func (path gitLog) within(b *testing.B, unlogged time.Duration) func(from, to time.Time) (time.Duration, int) {
	type event struct {
		Event, SID string
		Time       time.Time
		Seconds    float64 `json:"t_abs"`
	}
	var exits []event
	data, err := os.ReadFile(string(path))
	must(b, err)
	for line := range strings.Lines(string(data)) {
		var e event
		if json.Unmarshal([]byte(line), &e) == nil && e.Event == "atexit" && !strings.Contains(e.SID, "/") {
			exits = append(exits, e)
		}
	}
	return func(from, to time.Time) (total time.Duration, processes int) {
		for _, e := range exits {
			if e.Time.After(from) && e.Time.Before(to) {
				total, from, processes = total+min(time.Duration(e.Seconds*float64(time.Second))+unlogged, e.Time.Sub(from)), e.Time, processes+1
			}
		}
		return total, processes
	}
}

// runTurns has a session take that many turns, each of which edits a file, and end as done.
func runTurns(c *kt.Client, turns int) string {
	id := c.Open(tools.OpenIn{Checks: []string{"echo checked"}, Command: fmt.Sprintf(
		"echo >>turns; if [ $(wc -l <turns) -lt %d ]; then %s; else %s; fi", turns, declaring("in_progress"), declaring("done"))})
	c.Await(id, policy.Done)
	return id
}

// BenchmarkTurn runs from one turn's exit to the next one's spawn, and reports that less git's time.
func BenchmarkTurn(b *testing.B) {
	eachSize(b, func(b *testing.B, w *kt.World, s size) {
		git, c := logGit(w), w.Connect()
		unlogged := git.unlogged(b, w)
		fill(c, 1)
		worker := w.Workers()[0]
		var own, inGit, cpu samples
		for b.Loop() {
			before := cpuTime(worker)
			id := runTurns(c, s.turns)
			cpu.add((cpuTime(worker) - before) / time.Duration(s.turns))
			within := git.within(b, unlogged)
			for turn := 1; turn < s.turns; turn++ {
				last, next := c.Turn(id, turn).Result, c.Turn(id, turn+1).Result
				exit := last.Spawned.Add(last.Duration)
				spent, processes := within(exit, next.Spawned)
				own.add(next.Spawned.Sub(exit) - spent)
				inGit.add(spent)
				b.ReportMetric(float64(processes), "gits")
			}
		}
		own.report(b)
		b.ReportMetric(inGit.at(0.5), "git-ms")
		b.ReportMetric(unlogged.Seconds()*1000, "git-start-ms")
		b.ReportMetric(cpu.at(0.5), "worker-cpu-ms")
	})
}

// BenchmarkAnswer runs from the client's call of answer_decision to the agent's spawn.
func BenchmarkAnswer(b *testing.B) {
	eachSize(b, func(b *testing.B, w *kt.World, _ size) {
		for _, worker := range []string{"live", "exited"} {
			b.Run(worker, func(b *testing.B) {
				var times samples
				c := w.Connect()
				r := c.Await(c.Open(tools.OpenIn{Command: declaring("needs_user")}), policy.Waiting)
				for b.Loop() {
					if worker == "exited" {
						w.StopWorkers()
						must(b, c.Close())
						c = w.Connect() // The old one would take the worker that it has just started to be on its way.
						c.Status(r.Session)
					}
					answered := time.Now()
					c.Answer(r, "Go on")
					r = c.Await(r.Session, policy.Waiting)
					times.add(c.Turn(r.Session, r.Turns).Result.Spawned.Sub(answered))
				}
				times.report(b)
			})
		}
	})
}

// BenchmarkWake runs from an event's time in the worker to the answer to wait in another process's client.
func BenchmarkWake(b *testing.B) {
	eachSize(b, func(b *testing.B, w *kt.World, s size) {
		c, p := w.Connect(), kt.StartPipe(b, w.Command("serve"))
		defer p.Close()
		fill(c, s.sessions)
		r := c.Await(c.Open(tools.OpenIn{Command: "sleep 0.03; " + declaring("needs_user")}), policy.Waiting)
		var woken []time.Time
		for b.Loop() {
			c.Answer(r, "Go on")
			p.Call("tools/call", `{"name": "wait", "arguments": {"session": "`+r.Session+`"}}`)
			woken, r = append(woken, time.Now()), c.Status(r.Session)
		}
		var asked []time.Time
		for pages := json.NewDecoder(strings.NewReader(c.Read("keel://sessions/" + r.Session + "/thread"))); pages.More(); {
			var page resources.List[resources.ThreadLine]
			must(b, pages.Decode(&page))
			for _, line := range page.Items {
				if line.Kind == policy.Asked {
					asked = append(asked, line.At)
				}
			}
		}
		var times samples
		for i, at := range woken {
			times.add(at.Sub(asked[i+1]))
		}
		times.report(b)
	})
}

// fill adds ended sessions to the store, in a repository that is quick to check out.
func fill(c *kt.Client, sessions int) {
	in := chat()
	in.Project = gittest.New(c.T, "touch file")
	for range sessions {
		c.Await(c.Open(in), policy.Done)
	}
}

// BenchmarkConfinedTurn times a session of one turn and no check, with and without the sandbox.
func BenchmarkConfinedTurn(b *testing.B) {
	clients := map[bool]*kt.Client{}
	for _, enabled := range []bool{false, true} {
		w := kt.New(b, "touch file")
		w.Env = append(w.Env, fmt.Sprint("KEEL_CONFINEMENT_ENABLED=", enabled))
		clients[enabled] = w.Connect()
	}
	took := map[bool][]time.Duration{}
	for b.Loop() {
		for enabled, c := range clients {
			began := time.Now()
			c.Await(c.Open(tools.OpenIn{Goal: "Ask", Command: "echo 1 >answer; printf '~~~keel-outcome\\nstatus: needs_user\\nquestion: Why?\\n~~~\\n'"}), policy.Waiting)
			took[enabled] = append(took[enabled], time.Since(began))
		}
	}
	median := func(all []time.Duration) float64 { slices.Sort(all); return all[len(all)/2].Seconds() * 1000 }
	b.ReportMetric(median(took[false]), "free-ms")
	b.ReportMetric(median(took[true])-median(took[false]), "added-ms")
}
