package bench

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	kt "keel/cmd/keel/keeltest"
	"keel/config"
	"keel/engine"
	"keel/policy"
	"keel/server"
	"keel/turn"
)

// inProcess runs a world's engine and its worker inside the benchmark.
func inProcess(b *testing.B, w *kt.World, dir string) *engine.Engine {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		b.Setenv(name, "")
		must(b, os.Unsetenv(name))
	}
	for _, entry := range append(w.Env, "KEEL_EPHEMERAL=true") {
		name, value, _ := strings.Cut(entry, "=")
		b.Setenv(name, value)
	}
	b.Chdir(dir)
	slog.SetLogLoggerLevel(slog.LevelWarn)
	cfg, err := config.Load(pflag.NewFlagSet("keel", pflag.PanicOnError))
	must(b, err)
	s, err := server.New(b.Context(), cfg)
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	must(b, s.Engine.Ready(b.Context()))
	go s.Engine.Watch(b.Context())
	return s.Engine
}

func runToDone(ctx context.Context, e *engine.Engine, request engine.Request) error {
	s, err := e.Open(ctx, policy.Person, "", request)
	if err != nil {
		return err
	}
	headings, err := e.Wait(ctx, []string{s.ID}, true, 3*time.Minute, nil)
	if err == nil && headings[0].State != policy.Done {
		s, _ = e.Session(ctx, s.ID)
		err = fmt.Errorf("the session is %s: %s %+v", headings[0].State, s.Reason, s.Pending())
	}
	return err
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkEngine has 32 chats with no repository take turns as fast as they can. The agent is a function that
// reports its start and one message. Each turn also bears the cost of the caller's message that asks for the next.
func BenchmarkEngine(b *testing.B) {
	const chats, rounds = 32, 10
	eachStore(b, func(b *testing.B, world func() *kt.World) {
		w, ctx := world(), b.Context()
		w.Env = append(w.Env, "KEEL_PROVIDERS_API_ENDPOINT=http://127.0.0.1:1/v1", "KEEL_PROVIDERS_API_MODEL=none") // Nothing calls it.
		e, meter := inProcess(b, w, w.Dir), meterOf(b, w)
		var turns, toAsk atomic.Int64
		e.RunAgent = func(ctx context.Context, spec turn.Spec, observe func(turn.Activity)) policy.TurnResult {
			observe(turn.Activity{Kind: turn.Started, Conversation: "instant"})
			observe(turn.Activity{Kind: turn.Said, Text: "Hello"})
			if turns.Add(1); toAsk.Add(-1) >= 0 {
				session, _, _ := strings.Cut(spec.ID, "-")
				if _, err := e.Send(ctx, policy.Person, "", engine.Message{Session: session, Text: "Again"}); err != nil {
					b.Error(err)
				}
			}
			return policy.TurnResult{Ending: policy.Completed, Answer: "Hello", Conversation: policy.Conversation{ID: "instant"}}
		}
		talk := func() {
			toAsk.Store(chats * (rounds - 1))
			var group errgroup.Group
			for range chats {
				group.Go(func() error {
					return runToDone(ctx, e, engine.Request{Goal: "Say hello", Workflow: "chat", Provider: policy.API})
				})
			}
			must(b, group.Wait())
		}
		talk() // It opens the connections.
		turns.Store(0)
		cpu, before := ownCPU(), meter.read()
		for b.Loop() {
			talk()
		}
		taken := float64(turns.Load())
		kt.Equal(b, "turns", int(taken), b.N*chats*rounds)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(taken/b.Elapsed().Seconds(), "turns/s")
		b.ReportMetric((ownCPU()-cpu).Seconds()*1000/taken, "cpu-ms/turn")
		meter.report(before, taken, "turn")
	})
}

// BenchmarkFleet measures what enrolled workers ask of PostgreSQL: while they are idle, and for each turn of a session that edits a file.
func BenchmarkFleet(b *testing.B) {
	const workers, idleSeconds, turns = 4, 5, 40
	w := kt.New(b, "touch file")
	w.Fleet()
	for i := range workers {
		w.Machine(fmt.Sprint("m", i))
	}
	meter := meterOf(b, w)
	before := meter.read()
	time.Sleep(idleSeconds * time.Second) //nolint:forbidigo // The idle time is what is measured.
	idle := meter.read()
	c := w.Connect()
	c.Do("put_project", `{"fleet": true}`)
	busy := meter.read()
	for b.Loop() {
		runTurns(c, turns)
	}
	b.ReportMetric(0, "ns/op")
	meter.report(busy, float64(b.N*turns), "turn")
	meter.between(before, idle, workers*idleSeconds, "idle-s")
	b.ReportMetric(float64(len(idle.cpu))/workers, "connections/worker")
}

// BenchmarkFlat runs whole sessions, with git, an agent and a check, and reports what the process holds after them beyond what it held before.
func BenchmarkFlat(b *testing.B) {
	const batch = 25
	eachStore(b, func(b *testing.B, world func() *kt.World) {
		w := world()
		e := inProcess(b, w, w.Repo)
		held := func() (goroutines, descriptors, heapKB float64) {
			var group errgroup.Group
			group.SetLimit(2)
			for range batch {
				group.Go(func() error {
					return runToDone(b.Context(), e, engine.Request{Goal: "Edit", Checks: []string{"true"}, Command: declaring("done")})
				})
			}
			must(b, group.Wait())
			time.Sleep(time.Second) //nolint:forbidigo // River records the last jobs' ends in a batch.
			// Before any collection, which would close what was left open.
			open, _ := os.ReadDir("/dev/fd")
			runtime.GC()
			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			return float64(runtime.NumGoroutine()), float64(len(open)), float64(memory.HeapAlloc) / 1024
		}
		goroutines0, descriptors0, heap0 := held()
		var goroutines, descriptors, heap float64
		for b.Loop() {
			goroutines, descriptors, heap = held()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(b.N*batch), "sessions")
		b.ReportMetric(goroutines-goroutines0, "more-goroutines")
		b.ReportMetric(descriptors-descriptors0, "more-descriptors")
		b.ReportMetric(heap-heap0, "more-heap-KB")
	})
}

// meter reads what a world has asked of a PostgreSQL on this machine that has pg_stat_statements loaded, as that of .ci/postgres does.
// It is nil on SQLite.
type meter struct {
	b    *testing.B
	conn *pgx.Conn
}

type reading struct {
	statements, commits, walBytes float64
	// cpu is that of each connection's server process.
	cpu map[int]time.Duration
}

func meterOf(b *testing.B, w *kt.World) *meter {
	url := w.Getenv("KEEL_DATABASE_URL")
	if url == "" {
		return nil
	}
	conn, err := pgx.Connect(b.Context(), url)
	must(b, err)
	b.Cleanup(func() { _ = conn.Close(context.Background()) })
	if _, err := conn.Exec(b.Context(), "CREATE SCHEMA meter; CREATE EXTENSION pg_stat_statements SCHEMA meter; SELECT FROM meter.pg_stat_statements"); err != nil {
		b.Log("the database's work is not measured:", err)
		return nil
	}
	return &meter{b, conn}
}

// read counts as commits the transactions that wrote, on the whole server.
func (m *meter) read() (r reading) {
	if m == nil {
		return r
	}
	var backends []int
	must(m.b, m.conn.QueryRow(m.b.Context(), `SELECT COALESCE(SUM(calls), 0)::float8, COALESCE(SUM(wal_bytes), 0)::float8, txid_current()::float8,
		ARRAY(SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'keel')
		FROM meter.pg_stat_statements WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())`).Scan(&r.statements, &r.walBytes, &r.commits, &backends))
	r.cpu = map[int]time.Duration{}
	for _, pid := range backends {
		r.cpu[pid] = cpuTime(pid)
	}
	return r
}

func (m *meter) report(before reading, units float64, unit string) {
	m.between(before, m.read(), units, unit)
}

func (m *meter) between(before, after reading, units float64, unit string) {
	if m == nil {
		return
	}
	var cpu time.Duration
	for pid, used := range after.cpu {
		cpu += used - before.cpu[pid]
	}
	m.b.ReportMetric((after.statements-before.statements)/units, "statements/"+unit)
	m.b.ReportMetric((after.commits-before.commits)/units, "commits/"+unit)
	m.b.ReportMetric((after.walBytes-before.walBytes)/1024/units, "wal-KB/"+unit)
	m.b.ReportMetric(cpu.Seconds()*1000/units, "db-cpu-ms/"+unit)
}
