package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

// BenchmarkPlanParallel times 16 independent nodes, from the approval to done, against one agent's 10 s.
func BenchmarkPlanParallel(b *testing.B) {
	const agent = 10 * time.Second
	w := kt.New(b, "touch file")
	c := w.Connect()
	for b.Loop() {
		b.StopTimer()
		r := c.Drafted(kt.Parts(16), w.Agent(fmt.Sprintf(`sleep %v; echo made >$(sed -n 's/^# Your part: node \(n[0-9]*\).*/\1/p' "$PROMPT"); finish`, agent.Seconds())))
		b.StartTimer()
		c.Answer(r, policy.Approve)
		c.Await(r.Session, policy.Done)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(agent), "x-critical-path")
}

// benchmarkRead times the read tool, from the client's request to its answer.
func benchmarkRead(b *testing.B, c *kt.Client, in tools.ReadIn) {
	arguments, _ := json.Marshal(in)
	var times []time.Duration
	for b.Loop() {
		started := time.Now()
		if result, err := c.CallTool(b.Context(), &mcp.CallToolParams{Name: "read", Arguments: json.RawMessage(arguments)}); err != nil || result.IsError {
			b.Fatal(err, result)
		}
		times = append(times, time.Since(started))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, "median-ms")
}

func BenchmarkPlanGraph(b *testing.B) {
	for _, nodes := range []int{50, 500, 2000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			w := kt.New(b, "touch file")
			c := w.Connect()
			id := w.LargeSession(c, nodes, 0)
			b.Run("page", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: "keel://sessions/" + id + "/graph"}) })
			b.Run("whole", func(b *testing.B) {
				benchmarkRead(b, c, tools.ReadIn{URI: "keel://sessions/" + id + "/graph", MaxBytes: 1 << 20})
			})
		})
	}
}

func BenchmarkPlanThread(b *testing.B) {
	w := kt.New(b, "touch file")
	c := w.Connect()
	id := runTurns(c, 1)
	w.AddSteps(id, "implement", 100_000)
	thread := "keel://sessions/" + id + "/thread"
	b.Run("middle", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: thread, Cursor: "50000"}) })
	b.Run("filtered", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: thread + "?kind=turn,evidence"}) })
}

// BenchmarkMap times a switch to each view of 500 nodes and 100,000 events, inside the page, from the click to the laid-out view.
func BenchmarkMap(b *testing.B) {
	w := kt.New(b, "touch file")
	id := w.LargeSession(w.Connect(), 500, 100_000)
	server := w.Command("map", id)
	links, _ := server.StdoutPipe() // Start fails too if this does.
	must(b, server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	link, _ := bufio.NewReader(links).ReadString('\n')
	p := w.Browse(strings.TrimSpace(link))
	p.Shows(".node")
	timed := func(view, selector string) (ms float64) {
		_, err := fmt.Sscan(p.Eval(`new Promise(resolve => {
			const start = performance.now();
			new MutationObserver((_, watch) => $('`+selector+`')?.offsetTop && (watch.disconnect(), resolve(performance.now() - start))).observe($('main'), { childList: true, subtree: true });
			$('#`+view+`').click();
		})`), &ms)
		must(b, err)
		return ms
	}
	var thread, graph float64
	for b.Loop() {
		thread += timed("thread", ".thread li")
		graph += timed("graph", ".node")
	}
	b.ReportMetric(thread/float64(b.N), "thread-ms")
	b.ReportMetric(graph/float64(b.N), "graph-ms")
	p.Screenshot("large-wide")
}
