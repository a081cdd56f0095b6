package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/store"
	"keel/store/storetest"
	"keel/tools"
)

// eachStore gives a benchmark the means to make worlds on each store, with no limit on their turns.
func eachStore(b *testing.B, run func(b *testing.B, world func() *kt.World)) {
	for _, name := range []string{"sqlite", "postgres"} {
		b.Run(name, func(b *testing.B) {
			run(b, func() *kt.World {
				url := ""
				if name == "postgres" {
					url = storetest.Database(b) // Before the world, so that it outlasts the world's workers.
				}
				w := kt.New(b, "touch file")
				w.Env = append(w.Env, "KEEL_DATABASE_URL="+url, "KEEL_LIMITS_TURNS=1000000", "KEEL_WORKER_CONCURRENCY=2000",
					"KEEL_LIMITS_PARALLEL_PER_PROJECT=2000", "KEEL_LIMITS_PARALLEL_PER_PROVIDER=2000")
				return w
			})
		})
	}
}

func (s *samples) call(c *kt.Client, tool, arguments string) string {
	started := time.Now()
	answer, err := plainly(c, tool, arguments)
	s.add(time.Since(started))
	must(c.T, err)
	return answer
}

func threadCount(pid int) float64 {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return float64(len(tasks))
}

// BenchmarkLive times status while 200 sessions, or on PostgreSQL 1,000, each have a worktree, a running agent and a
// client's wait, and one more takes ten turns a second. KEEL_TEST_LIVE sets another number.
func BenchmarkLive(b *testing.B) {
	eachStore(b, func(b *testing.B, world func() *kt.World) {
		w, live := world(), 200
		if w.Getenv("KEEL_DATABASE_URL") != "" {
			live = 1000
		}
		if n, err := strconv.Atoi(os.Getenv("KEEL_TEST_LIVE")); err == nil {
			live = n
		}
		c := w.Connect()
		talk := c.Open(chat())
		c.Await(talk, policy.Done)
		server, worker := c.Server.Process.Pid, w.Workers()[0]
		idle, began := privateMB(server)+privateMB(worker), time.Now()

		ids, release := holdSessions(w, c, live)
		b.Logf("%d turns run after %s", live, time.Since(began))
		var waits errgroup.Group
		for _, id := range ids {
			waits.Go(func() error {
				answer, err := plainly(c, "wait", `{"timeout_s": 240, "session": "`+id+`"}`)
				if err == nil && !strings.Contains(answer, `"state":"waiting"`) {
					err = fmt.Errorf("wait answered %s", answer)
				}
				return err
			})
		}
		stopTalking := keepTalking(c, talk)
		time.Sleep(2 * time.Second) //nolint:forbidigo // The waits have to arrive.

		var one, list samples
		cpu, began := cpuTime(server)+cpuTime(worker), time.Now()
		for b.Loop() {
			for i := range 500 {
				kt.Contains(b, one.call(c, "status", `{"session": "`+ids[i%live]+`"}`), `"state":"running"`)
				kt.Contains(b, list.call(c, "status", `{}`), fmt.Sprintf(`"total":%d`, live+1))
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(cpuTime(server)+cpuTime(worker)-cpu)/float64(time.Since(began)), "cores")
		b.ReportMetric((privateMB(server)+privateMB(worker)-idle)/float64(live), "MB/session")
		b.ReportMetric(threadCount(server)+threadCount(worker), "threads")
		for name, times := range map[string]samples{"one": one, "list": list} {
			b.ReportMetric(times.at(0.5), name+"-p50-ms")
			b.ReportMetric(times.at(0.99), name+"-p99-ms")
		}
		stopTalking()
		began = time.Now()
		release()
		must(b, waits.Wait())
		b.Logf("all ended at once, and their waits answered in %s", time.Since(began))
	})
}

// holdSessions opens sessions, and returns when all their agents block on a pipe. After release, each asks a question.
func holdSessions(w *kt.World, c *kt.Client, count int) (ids []string, release func()) {
	gate, started := filepath.Join(w.Dir, "gate"), w.Write("started", "")
	must(w.T, syscall.Mkfifo(gate, 0o600))
	pipe, err := os.OpenFile(gate, os.O_RDWR, 0)
	must(w.T, err)
	release = func() { _ = pipe.Close() }
	w.T.Cleanup(release)
	for range count {
		ids = append(ids, c.Open(tools.OpenIn{Checks: []string{"true"}, Command: fmt.Sprintf("exec <%s; echo >>%s; read -r _; %s", gate, started, declaring("needs_user"))}))
	}
	for tick, deadline := time.Tick(50*time.Millisecond), time.Now().Add(4*time.Minute); ; <-tick {
		if marks, _ := os.ReadFile(started); len(marks) == count {
			return ids, release
		} else if time.Now().After(deadline) {
			w.T.Fatalf("%d of %d turns have started: %s", len(marks), count, c.Do("status", tools.StatusIn{State: "waiting"}))
		}
	}
}

func keepTalking(c *kt.Client, session string) (stop func()) {
	done := make(chan struct{})
	var talking sync.WaitGroup
	talking.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			if _, err := plainly(c, "send_message", `{"text": "Again", "session": "`+session+`"}`); err != nil {
				c.T.Error(err)
				return
			}
		}
	})
	return func() {
		close(done)
		talking.Wait()
	}
}

// BenchmarkAged compares a store of 10,000 finished sessions with one of 150, which is enough to fill the list's first page.
// The two are called in turn, and each figure is the ratio of their medians.
func BenchmarkAged(b *testing.B) {
	eachStore(b, func(b *testing.B, world func() *kt.World) {
		type side struct {
			w     *kt.World
			c     *kt.Client
			done  string
			times [5]samples
		}
		var sides []*side
		for _, sessions := range []int{150, 10_000} {
			s := &side{w: world()}
			s.c = s.w.Connect()
			s.done = runTurns(s.c, 2)
			copySession(b, s.w.Store(), s.done, sessions-1)
			kt.Contains(b, s.c.Do("status", "{}"), fmt.Sprintf(`"total":%d`, sessions))
			sides = append(sides, s)
		}
		names := []string{"start", "first-call", "status", "list", "open"}
		for b.Loop() {
			for range 40 {
				slices.Reverse(sides)
				for _, s := range sides {
					started := time.Now()
					p := kt.StartPipe(b, s.w.Command("serve"))
					p.Call("tools/list", "{}")
					s.times[0].add(time.Since(started))
					p.Call("tools/call", `{"name": "status", "arguments": {}}`)
					s.times[1].add(time.Since(started))
					must(b, p.Close())
					for range 5 {
						s.times[2].call(s.c, "status", `{"session": "`+s.done+`"}`)
						s.times[3].call(s.c, "status", `{}`)
					}
					opened := s.times[4].call(s.c, "open_session", fmt.Sprintf(`{"goal": "Edit", "checks": ["true"], "command": %q}`, declaring("done")))
					s.c.Await(fieldOf(b, opened, "session"), policy.Done)
				}
			}
		}
		b.ReportMetric(0, "ns/op")
		for i, name := range names {
			b.ReportMetric(sides[1].times[i].at(0.5)/sides[0].times[i].at(0.5), name+"-x")
			b.ReportMetric(sides[1].times[i].at(0.5), name+"-ms")
		}
	})
}

// copySession stores a finished session many times over, with its log, its turns and a prompt.
func copySession(b *testing.B, s *store.Store, id string, copies int) {
	ctx := b.Context()
	original, err := s.Session(ctx, id)
	must(b, err)
	entries, err := s.Events(ctx, id, store.Selection{})
	must(b, err)
	prompt, err := s.Prompt(ctx, id, 1)
	must(b, err)
	var log []policy.Event
	for _, entry := range entries {
		log = append(log, entry.Event)
	}
	var group errgroup.Group
	group.SetLimit(2)
	for i := range copies {
		group.Go(func() error {
			session, prompt := original, prompt
			session.ID, session.Seq, session.Created = fmt.Sprintf("%08x", uint32(i)*2654435761), 0, original.Created.Add(-time.Duration(copies-i)*time.Minute)
			prompt.Session = session.ID
			err := s.Step(ctx, func(tx store.Tx) error {
				if err := tx.Create(ctx, session); err != nil {
					return err
				}
				return tx.Save(ctx, &session, log)
			})
			if err != nil {
				return err
			}
			return s.KeepPrompt(ctx, prompt)
		})
	}
	must(b, group.Wait())
}
