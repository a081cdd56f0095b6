package keeltest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Collector receives OTLP on loopback.
type Collector struct {
	w       *World
	mu      sync.Mutex
	spans   []*trace.ResourceSpans
	metrics []*metrics.ResourceMetrics
}

type traceService struct {
	collecttrace.UnimplementedTraceServiceServer
	*Collector
}

func (s traceService) Export(_ context.Context, r *collecttrace.ExportTraceServiceRequest) (*collecttrace.ExportTraceServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans = append(s.spans, r.ResourceSpans...)
	return &collecttrace.ExportTraceServiceResponse{}, nil
}

type metricsService struct {
	collectmetrics.UnimplementedMetricsServiceServer
	*Collector
}

func (s metricsService) Export(_ context.Context, r *collectmetrics.ExportMetricsServiceRequest) (*collectmetrics.ExportMetricsServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.metrics = append(s.metrics, r.ResourceMetrics...)
	return &collectmetrics.ExportMetricsServiceResponse{}, nil
}

// Collect starts a collector that speaks only the given protocol, and points the world's keels at it.
func (w *World) Collect(protocol string) *Collector {
	c := &Collector{w: w}
	traces, measures := traceService{Collector: c}, metricsService{Collector: c}
	routes := http.NewServeMux()
	server := httptest.NewUnstartedServer(routes)
	if protocol == "grpc" {
		services := grpc.NewServer()
		collecttrace.RegisterTraceServiceServer(services, traces)
		collectmetrics.RegisterMetricsServiceServer(services, measures)
		go services.Serve(server.Listener) //nolint:errcheck // It ends when it is stopped.
		w.T.Cleanup(services.Stop)
	} else {
		routes.Handle("POST /v1/traces", overHTTP(traces.Export))
		routes.Handle("POST /v1/metrics", overHTTP(measures.Export))
		server.Start()
		w.T.Cleanup(server.Close)
	}
	w.Env = append(w.Env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+server.Listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol)
	return c
}

func overHTTP[In, Out any](export func(context.Context, *In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		body, _ := io.ReadAll(r.Body) // A cut body fails to decode.
		if err := proto.Unmarshal(body, any(&in).(proto.Message)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = export(r.Context(), &in)
	}
}

// Received stops the world's workers, which makes them flush, and returns all that has come.
func (c *Collector) Received() ([]*trace.ResourceSpans, []*metrics.ResourceMetrics) {
	c.w.StopWorkers()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), slices.Clone(c.metrics)
}
