package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"keel/policy"
)

// Observe exports the spans that an event ends. It starts their ancestors only to take
// their place in the tree: those are exported by the event that ends them, in whichever process.
func (t *Telemetry) Observe(s policy.Session, e policy.Event) {
	if !t.enabled() {
		return
	}
	v := view{t, s}
	switch {
	case e.Result != nil:
		v.endTurn(e)
	case e.Activity != nil && !e.Activity.Called.IsZero():
		v.endTool(e)
	case e.Proof != nil:
		for _, evidence := range e.Proof.Evidence {
			v.endCheck(e.Node, evidence)
		}
	case e.Kind == policy.Ended:
		v.endSession(e)
	}
}

type view struct {
	*Telemetry
	s policy.Session
}

// start begins a span. With a key, its id is the same in every process.
func (v view) start(parent context.Context, key, name string, at time.Time, kind trace.SpanKind, attributes ...attribute.KeyValue) (context.Context, trace.Span) {
	var ids derived
	ids.trace, _ = trace.TraceIDFromHex(v.s.TraceID)
	if key != "" {
		sum := sha256.Sum256([]byte(v.s.ID + "/" + key))
		ids.span = trace.SpanID(sum[:8])
	}
	return v.tracer.Start(context.WithValue(parent, derivedIDs{}, ids), name,
		trace.WithTimestamp(at), trace.WithSpanKind(kind), trace.WithAttributes(append(attributes, sessionID.String(v.s.ID))...))
}

// A session that a message reopens has a span for each round, in its one trace.
func (v view) session() (context.Context, trace.Span) {
	return v.start(Continue(context.Background(), v.s.TraceParent, ""), fmt.Sprint(v.s.Round), "session "+v.s.Workflow.Name, v.s.Opened, trace.SpanKindInternal,
		workflowName.String(v.s.Workflow.Name), projectName.String(v.s.Project.Name))
}

func (v view) node(id string) (context.Context, trace.Span) {
	ctx, _ := v.session()
	return v.start(ctx, fmt.Sprint(v.s.Round, "/", id), "node "+id, cmp.Or(v.s.Node(id).First, v.s.Opened), trace.SpanKindInternal, nodeID.String(id))
}

func (v view) turn(e policy.Event) (context.Context, trace.Span) {
	ctx, _ := v.node(e.Node)
	return v.start(ctx, fmt.Sprint("turn/", e.Turn), "invoke_agent "+e.Agent, e.Since, trace.SpanKindClient, turnNumber.Int(e.Turn))
}

func end(span trace.Span, at time.Time, failure string) {
	if failure != "" {
		span.SetAttributes(errorType.String(failure))
		span.SetStatus(codes.Error, failure)
	}
	span.End(trace.WithTimestamp(at))
}

func unless[T ~string](value, success T) string {
	if value == success {
		return ""
	}
	return string(value)
}

// spend counts cached tokens as input too, as the conventions do.
func (v view) spend(u policy.Usage) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		inputTokens.Int64(u.InputTokens + u.CacheReadTokens + u.CacheWriteTokens), outputTokens.Int64(u.OutputTokens),
		cacheReadTokens.Int64(u.CacheReadTokens), cacheWriteTokens.Int64(u.CacheWriteTokens),
	}
	if u.Unpriced {
		return attributes
	}
	return append(attributes, costUSD.Float64(u.CostUSD), costEstimated.Bool(v.s.Access.Billing == policy.BilledByLogin))
}

func (v view) endTurn(e policy.Event) {
	r, agent := e.Result, v.s.Runner(e.Agent, e.Runner).Agent
	provider := map[policy.Provider]string{policy.Claude: "anthropic", policy.Codex: "openai", policy.Gemini: "gcp.gemini"}[agent.Provider]
	labels := []attribute.KeyValue{operationName.String("invoke_agent"), agentName.String(agent.Handle), providerName.String(cmp.Or(provider, string(agent.Provider)))}
	if model := cmp.Or(agent.Model, r.Model); model != "" {
		labels = append(labels, requestModel.String(model), responseModel.String(cmp.Or(r.Model, model)))
	}
	ctx, span := v.turn(e)
	span.SetAttributes(append(v.spend(r.Usage), labels...)...)
	span.SetAttributes(turnEnding.String(string(r.Ending)), conversationID.String(cmp.Or(r.Conversation.ID, v.s.ID)), firstOutput.Float64(r.FirstOutput.Seconds()))
	end(span, e.At, unless(r.Ending, policy.Completed))

	m, u := v.metrics, r.Usage
	by, text := metric.WithAttributes(labels...), metric.WithAttributes(tokenModality.String("text"))
	m.input.Add(ctx, float64(u.InputTokens+u.CacheReadTokens+u.CacheWriteTokens), by, text)
	m.output.Add(ctx, float64(u.OutputTokens), by, text)
	m.cacheRead.Add(ctx, float64(u.CacheReadTokens), by, text)
	m.cacheWrite.Add(ctx, float64(u.CacheWriteTokens), by, text)
	m.turn.Record(ctx, e.At.Sub(e.Since).Seconds(), by, metric.WithAttributes(turnEnding.String(string(r.Ending))))
	if !u.Unpriced {
		m.cost.Add(ctx, u.CostUSD, by)
	}
	if r.FirstOutput > 0 {
		m.firstOutput.Record(ctx, r.FirstOutput.Seconds(), by)
	}
}

func (v view) endTool(e policy.Event) {
	a := e.Activity
	labels := []attribute.KeyValue{operationName.String("execute_tool"), toolName.String(a.Tool)}
	ctx, _ := v.turn(e)
	ctx, span := v.start(ctx, "", "execute_tool "+a.Tool, a.Called, trace.SpanKindInternal, append(labels, toolCallID.String(a.CallID))...)
	end(span, e.At, map[bool]string{true: "tool_error"}[a.Failed])
	v.metrics.tool.Record(ctx, e.At.Sub(a.Called).Seconds(), metric.WithAttributes(labels...))
}

// A named check's command may hold a secret, so it is not exported.
func (v view) endCheck(node string, e policy.Evidence) {
	name, result := "check", checkResult.String(string(e.Result))
	if e.Check.Detected {
		name += " " + e.Check.Name
	}
	ctx, _ := v.node(node)
	ctx, span := v.start(ctx, "", name, e.Started, trace.SpanKindInternal, result, checkTree.String(e.Tree))
	if e.Tests != nil {
		span.SetAttributes(testsPassed.Int(e.Tests.Passed), testsFailed.Int(e.Tests.Failed))
	}
	end(span, e.Started.Add(e.Duration), unless(e.Result, policy.Passed))
	v.metrics.check.Record(ctx, e.Duration.Seconds(), metric.WithAttributes(result))
}

func (v view) endSession(e policy.Event) {
	for _, node := range v.s.Nodes {
		if !node.First.IsZero() {
			_, span := v.node(node.ID)
			span.SetAttributes(nodeState.String(string(node.State)))
			end(span, node.Last, "")
		}
	}
	state := sessionState.String(string(e.State))
	ctx, span := v.session()
	span.SetAttributes(append(v.spend(v.s.Spent), state)...)
	end(span, e.At, unless(e.State, policy.Done))
	v.metrics.sessions.Add(ctx, 1, metric.WithAttributes(state))
}

// derivedIDs gives a span the ids in its context, and random ones where there are none.
type derivedIDs struct{}

type derived struct {
	trace trace.TraceID
	span  trace.SpanID
}

func (derivedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids, _ := ctx.Value(derivedIDs{}).(derived)
	if !ids.trace.IsValid() {
		_, _ = rand.Read(ids.trace[:]) // It cannot fail.
	}
	if !ids.span.IsValid() {
		_, _ = rand.Read(ids.span[:])
	}
	return ids.trace, ids.span
}

func (d derivedIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, span := d.NewIDs(ctx)
	return span
}
