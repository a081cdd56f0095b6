package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/policy/plan"
	"keel/tools"
)

func parts(count int) *plan.Plan {
	p := planOf()
	for i := range count {
		p.Nodes = append(p.Nodes, part(fmt.Sprint("n", i)))
	}
	return p
}

// drafted opens a session whose plan waits for approval.
func drafted(w *kt.World, c *kt.Client, p *plan.Plan, work string) (session, decision string) {
	w.T.Helper()
	c.Do("put_workflow", `{"name": "parallel", "gates": ["plan"]}`)
	id := c.Open(tools.OpenIn{Workflow: "parallel", Hold: true, Command: cast(w, nil, "# Your part", work)})
	c.Do("revise_plan", tools.ReviseIn{OfSession: of(id), Plan: p})
	return id, c.Await(id, policy.Waiting).Decision
}

// BenchmarkPlanParallel times 16 independent nodes, from the approval to done, against one agent's 10 s.
func BenchmarkPlanParallel(b *testing.B) {
	const agent = 10 * time.Second
	w := kt.New(b, wrongFile)
	c := w.Connect()
	for b.Loop() {
		b.StopTimer()
		id, decision := drafted(w, c, parts(16), fmt.Sprintf("sleep %v; echo made >$node; finish", agent.Seconds()))
		b.StartTimer()
		c.Do("answer_decision", tools.AnswerIn{Decision: decision, Answer: policy.Approve})
		c.Await(id, policy.Done)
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
			w := kt.New(b, wrongFile)
			c := w.Connect()
			id := largeSession(w, c, nodes, 0)
			b.Run("page", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: "keel://sessions/" + id + "/graph"}) })
			b.Run("whole", func(b *testing.B) {
				benchmarkRead(b, c, tools.ReadIn{URI: "keel://sessions/" + id + "/graph", MaxBytes: 1 << 20})
			})
		})
	}
}

func BenchmarkPlanThread(b *testing.B) {
	w := kt.New(b, wrongFile)
	c := w.Connect()
	id := c.Open(job(w.Agent(putRight)))
	c.Await(id, policy.Done)
	addSteps(w, id, "implement", 100_000)
	thread := "keel://sessions/" + id + "/thread"
	b.Run("middle", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: thread, Cursor: "50000"}) })
	b.Run("filtered", func(b *testing.B) { benchmarkRead(b, c, tools.ReadIn{URI: thread + "?kind=turn,evidence"}) })
}
