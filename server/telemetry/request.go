package telemetry

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Continue makes a caller's W3C trace context the parent of what follows. An invalid one is ignored.
func Continue(ctx context.Context, traceparent, tracestate string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent, "tracestate": tracestate})
}

// Middleware gives each tool call a span, under the trace context in its _meta or else its HTTP headers.
func (t *Telemetry) Middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, ok := request.(*mcp.CallToolRequest)
		if !ok || call.Params == nil {
			return next(ctx, method, request)
		}
		over := "pipe"
		if call.Extra != nil {
			over, ctx = "tcp", Continue(ctx, call.Extra.Header.Get("traceparent"), call.Extra.Header.Get("tracestate"))
		}
		parent, _ := call.Params.Meta["traceparent"].(string)
		state, _ := call.Params.Meta["tracestate"].(string)
		if ctx = Continue(ctx, parent, state); !t.enabled() {
			return next(ctx, method, request)
		}

		started, failure := time.Now(), ""
		labels := []attribute.KeyValue{
			mcpMethod.String(method), mcpVersion.String(call.ProtocolVersion()), transport.String(over),
			operationName.String("execute_tool"), toolName.String(call.Params.Name),
		}
		ctx, span := t.tracer.Start(ctx, method+" "+call.Params.Name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(labels...))
		if id := call.Session.ID(); id != "" {
			span.SetAttributes(mcpSession.String(id))
		}
		result, err := next(ctx, method, request)
		if answer, _ := result.(*mcp.CallToolResult); err != nil || answer != nil && answer.IsError {
			failure = "tool_error"
			labels = append(labels, errorType.String(failure))
		}
		end(span, time.Now(), failure)
		t.metrics.request.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(labels...))
		return result, err
	}
}
