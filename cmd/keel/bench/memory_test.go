package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy/record"
)

// madeUpLedger has about 600 bytes to a record, with words as unevenly spread as in prose.
func madeUpLedger(records int, filesOf func(i int) []string) string {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 4, 20_000)
	words := func(n int) string {
		var text []string
		for range n {
			text = append(text, fmt.Sprint("word", zipf.Uint64()))
		}
		return strings.Join(text, " ")
	}
	var lines strings.Builder
	for i := range records {
		r := record.Record{
			ID: fmt.Sprintf("DEC-%012x", i*7919), CreatedAt: "2025-01-01T00:00:00Z", Status: record.Active, Problem: words(10), Choice: words(10), Rationale: words(25),
			Type: []record.Type{record.Product, record.Process, record.Learning, record.Constraint}[i%4], Files: filesOf(i),
		}
		lines.WriteString(r.Spell(record.File) + "\n")
	}
	return lines.String()
}

// mostlyElsewhere puts every fiftieth record on the file that BenchmarkLedger asks about.
func mostlyElsewhere(i int) []string {
	if i%50 == 0 {
		return []string{fileName(i % 1000), "src/money.js", fmt.Sprintf("src/part%d/**", i)}
	}
	return []string{fileName(i % 1000)}
}

// BenchmarkLedger times whole processes. Each question follows a write, so the index has a line to catch up on.
func BenchmarkLedger(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			w, times := kt.New(b, "mkdir src; echo 'export const round = Math.round' >src/money.js"), laps{}
			w.Sh("mkdir .keel; cp " + w.Write("ledger", madeUpLedger(size, mostlyElsewhere)) + " " + record.File + "; git add -A; git commit -qm ledger")
			run := func(args ...string) func() {
				return func() { kt.Contains(b, w.Keel(args...).Stdout, "DEC-") }
			}
			times.time("first-index", run("context", "src/money.js"))
			for b.Loop() {
				for name, ask := range map[string]func(){
					"why-id": run("why", "DEC-000000001eef"), "why-file": run("why", "src/money.js"), "why-question": run("why", "why word0 with word3 word40 word500"),
					"context-file": run("context", "src/money.js"),
					"prompt-context": func() {
						hook := w.Command("prompt-context")
						hook.Stdin = strings.NewReader(`{"prompt": "Please make src/money.js do word0 and word3, as word9 word25 word40 word77 word500 word900 ask"}`)
						out, _ := hook.Output() // It has failed if it names no record.
						kt.Contains(b, string(out), "DEC-")
					},
				} {
					times.time("decide", run("decide", "-t", "product", "--problem", "p", "--choice", "c"))
					times.time(name, ask)
				}
			}
			times.reportMedians(b)
		})
	}
}

// BenchmarkContext times `keel context TASK` on -repo, as a whole process and in a server.
func BenchmarkContext(b *testing.B) {
	w, times := codeWorld(b), laps{}
	task := w.Sh("git log -1 --no-merges --format=%s")
	ask := func() { kt.Contains(b, w.Keel("context", task).Stdout, "files (") }
	times.time("cold", ask)
	c := w.Connect()
	served := func() { c.Do("context", fmt.Sprintf(`{"task": %q}`, task)) }
	served()
	for b.Loop() {
		times.time("process", ask)
		times.time("served", served)
	}
	times.reportMedians(b)
}
