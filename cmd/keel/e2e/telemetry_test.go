package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/turn/modeltest"
)

const (
	callersTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	callersSpan  = "00f067aa0ba902b7"
	traceparent  = "00-" + callersTrace + "-" + callersSpan + "-01"
)

func attributeLines(attributes []*common.KeyValue) string {
	var lines strings.Builder
	for _, a := range attributes {
		var value any = a.Value.GetStringValue()
		switch v := a.Value.Value.(type) {
		case *common.AnyValue_IntValue:
			value = v.IntValue
		case *common.AnyValue_DoubleValue:
			value = fmt.Sprintf("%.6g", v.DoubleValue)
		case *common.AnyValue_BoolValue:
			value = v.BoolValue
		}
		fmt.Fprintf(&lines, "%s=%v\n", a.Key, value)
	}
	return lines.String()
}

// spanTree is one trace, in the order in which its spans started.
type spanTree struct {
	spans     []*trace.Span
	processes []string
}

func treeOf(batches []*trace.ResourceSpans, id string) (tree spanTree) {
	for _, batch := range batches {
		for _, scope := range batch.ScopeSpans {
			for _, span := range scope.Spans {
				if hex.EncodeToString(span.TraceId) == id {
					tree.spans, tree.processes = append(tree.spans, span), append(tree.processes, attributeLines(batch.Resource.Attributes))
				}
			}
		}
	}
	slices.SortFunc(tree.spans, func(a, b *trace.Span) int { return int(a.StartTimeUnixNano - b.StartTimeUnixNano) })
	slices.Sort(tree.processes)
	tree.processes = slices.Compact(tree.processes)
	return tree
}

// outline draws the spans under a parent, and marks the failed ones.
func (tree spanTree) outline(parent, indent string) string {
	var lines strings.Builder
	for _, span := range tree.spans {
		if hex.EncodeToString(span.ParentSpanId) == parent {
			failed := map[bool]string{true: " (failed)"}[span.Status.GetCode() == trace.Status_STATUS_CODE_ERROR]
			lines.WriteString(indent + span.Name + failed + "\n" + tree.outline(hex.EncodeToString(span.SpanId), indent+"  "))
		}
	}
	return lines.String()
}

func (tree spanTree) attributes(name string) string {
	i := slices.IndexFunc(tree.spans, func(span *trace.Span) bool { return span.Name == name })
	if i < 0 {
		return "no span " + name
	}
	return attributeLines(tree.spans[i].Attributes)
}

// totalsOf adds up each counter's values and each histogram's counts, taking the last report of each process.
func totalsOf(batches []*metrics.ResourceMetrics) map[string]float64 {
	last, totals := map[string]*metrics.ResourceMetrics{}, map[string]float64{}
	for _, batch := range batches {
		last[attributeLines(batch.Resource.Attributes)] = batch
	}
	for _, batch := range last {
		for _, scope := range batch.ScopeMetrics {
			for _, metric := range scope.Metrics {
				for _, point := range metric.GetSum().GetDataPoints() {
					totals[metric.Name] += point.GetAsDouble()
				}
				for _, point := range metric.GetHistogram().GetDataPoints() {
					totals[metric.Name] += float64(point.Count)
				}
			}
		}
	}
	return totals
}

func TestOneTraceAcrossProcesses(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			collector := w.Collect(protocol)
			w.Env = append(w.Env, "OTEL_SERVICE_NAME=my-keel")
			c, in := w.Connect(), job(w.Agent(`echo nearly >answer; finish`, askWhich, putRight))
			in.Goal, in.Project = "A PRIVATE goal", w.Repo
			result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"traceparent": traceparent}, Name: "open_session", Arguments: in})
			must(t, err)
			asked := c.Await(kt.Decode[resources.Report](t, result.Content[0].(*mcp.TextContent).Text).Session, policy.Waiting)
			kt.Equal(t, "the session's trace", c.Status(asked.Session).Trace, callersTrace)
			must(t, c.Close())
			collector.Received() // Another worker does the rest.
			kt.JSON[resources.Report](w, 0, "answer", asked.Decision, "right")

			spans, measures := collector.Received()
			tree := treeOf(spans, callersTrace)
			kt.Equal(t, "the trace", "\n"+tree.outline(callersSpan, ""), `
tools/call open_session
  session quick
    node implement
      invoke_agent coder
      invoke_agent coder
      invoke_agent coder
    node verify
      check (failed)
      check
`)
			kt.Equal(t, "spans", len(tree.spans), 9)
			kt.Equal(t, "processes", len(tree.processes), 3)
			kt.Contains(t, tree.processes[0], "service.name=my-keel\n")
			kt.Contains(t, tree.attributes("tools/call open_session"), "mcp.protocol.version="+kt.Stateless, "network.transport=pipe")
			kt.Contains(t, tree.attributes("session quick"), "keel.session.id="+asked.Session, "keel.session.state=done")
			for _, hidden := range []string{"PRIVATE", "grep", "keel.cost.usd"} {
				kt.Equal(t, hidden+" is exported", strings.Contains(fmt.Sprint(spans), hidden), false)
			}
			totals := totalsOf(measures)
			for name, want := range map[string]float64{
				"gen_ai.client.invoke_agent.duration": 3, "keel.check.duration": 2, "keel.sessions.ended": 1, "mcp.server.operation.duration": 3,
			} {
				kt.Equal(t, name, totals[name], want)
			}
		})
	}
}

func TestRealCLIsSpansHoldToolsTokensAndCost(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		collector, in := w.Collect("http/protobuf"), cliJob()
		pricedModel(w, &in)
		steps := claimAfter("echo right >answer")
		steps[2] = steps[2].Using(policy.Usage{InputTokens: 100, OutputTokens: 20, CacheReadTokens: 50})
		model.Then(steps...)
		w.Env = append(w.Env, "TRACEPARENT="+traceparent)
		kt.JSON[resources.Report](w, 0, "run", in.Goal, "--check", isRight, "--model", in.Model, "--ephemeral")

		spans, measures := collector.Received()
		tree := treeOf(spans, callersTrace)
		kt.Contains(t, tree.outline(callersSpan, ""), "\n    invoke_agent coder\n      execute_tool ", "finish\n  node verify\n")
		spend := []string{"gen_ai.usage.input_tokens=350\n", "gen_ai.usage.output_tokens=60\n", "gen_ai.usage.cache_read.input_tokens=50\n", "keel.cost.usd=4.7\n"}
		kt.Contains(t, tree.attributes("session quick"), spend...)
		kt.Contains(t, tree.attributes("invoke_agent coder"), append(spend, "gen_ai.request.model=priced\n", "gen_ai.operation.name=invoke_agent\n",
			"gen_ai.provider.name="+map[policy.Provider]string{policy.Claude: "anthropic", policy.Codex: "openai"}[provider], "keel.turn.time_to_first_output=")...)
		totals := totalsOf(measures)
		for name, want := range map[string]float64{
			"gen_ai.client.inference.usage.input_tokens": 350, "gen_ai.client.inference.usage.cache_read.input_tokens": 50,
			"keel.cost": 4.7, "gen_ai.execute_tool.duration": 2, "keel.turn.time_to_first_output": 1,
		} {
			kt.Equal(t, name, microUSD(totals[name]), microUSD(want))
		}
	})
}

func TestSessionsWithNoCallersContextHaveTheirOwnTraces(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	collector := w.Collect("http/protobuf")
	c := w.Connect()
	var reports []resources.Report
	for range 2 {
		reports = append(reports, c.Status(c.Await(c.Open(job(w.Agent(putRight))), policy.Done).Session))
	}
	must(t, c.Close())
	spans, _ := collector.Received()
	for _, r := range reports {
		tree := treeOf(spans, r.Trace)
		kt.Equal(t, "spans", len(tree.spans), 6)
		kt.Equal(t, "spans under the root", strings.Count(tree.outline("", ""), "\n"), 6)
	}
}

func TestAFailingCollectorFailsNoJob(t *testing.T) {
	t.Parallel()
	w, collector := kt.New(t, wrongFile), httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	w.Env = append(w.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL)
	out := w.Keel("run", "Do it", "--ephemeral", "--check", isRight, "--command", w.Agent(putRight))
	kt.Equal(t, "the exit code", out.Code, 0)
	kt.Contains(t, out.Stderr, "telemetry", "404")
}
