// Package telemetry exports traces and metrics over OTLP, as the standard OTEL_*
// variables ask. With none of them set it exports nothing and costs nothing.
//
// A session's trace is a view of its event log. Span ids are derived from the
// session, so that spans from different processes and days form one tree.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

// flushTime bounds how long an unreachable collector can hold up keel's exit.
const flushTime = 3 * time.Second

// Telemetry is one process's exporters.
type Telemetry struct {
	tracer    trace.Tracer
	metrics   instruments
	shutdowns []func(context.Context) error
}

// Start sets up the exporters that the environment asks for.
func Start(ctx context.Context, version string) (*Telemetry, error) {
	t := &Telemetry{tracer: tracenoop.Tracer{}}
	traces, tracesErr := protocolFor("TRACES")
	metrics, metricsErr := protocolFor("METRICS")
	if err := cmp.Or(tracesErr, metricsErr); err != nil || traces == "" && metrics == "" {
		return t, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("export telemetry", "error", err) }))
	// Without an instance, the running totals of several processes would overwrite each other.
	own := resource.WithAttributes(serviceName.String("keel"), serviceVersion.String(version), serviceInstance.String(uuid.NewString()))
	service, err := resource.New(ctx, own, resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if traces != "" {
		exporter, err := spanExporter(ctx, traces)
		if err != nil {
			return nil, err
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service), sdktrace.WithIDGenerator(derivedIDs{}))
		t.tracer, t.shutdowns = provider.Tracer("keel"), append(t.shutdowns, provider.Shutdown)
	}
	var meter metric.Meter = metricnoop.Meter{}
	if metrics != "" {
		exporter, err := metricExporter(ctx, metrics)
		if err != nil {
			return nil, err
		}
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)), sdkmetric.WithResource(service))
		meter, t.shutdowns = provider.Meter("keel"), append(t.shutdowns, provider.Shutdown)
	}
	t.metrics, err = newInstruments(meter)
	return t, err
}

func (t *Telemetry) enabled() bool { return len(t.shutdowns) > 0 }

// Flush sends what is left. A collector's failure is never keel's.
func (t *Telemetry) Flush() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	for _, shutdown := range t.shutdowns {
		if err := shutdown(ctx); err != nil {
			slog.Warn("flush telemetry", "error", err)
		}
	}
}

// protocolFor returns the OTLP protocol of a signal, or "" if it is not to be exported.
func protocolFor(signal string) (string, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	exporters := strings.ToLower(os.Getenv("OTEL_" + signal + "_EXPORTER"))
	wanted := strings.Contains(exporters, "otlp") || exporters == "" && setting("ENDPOINT") != ""
	if !wanted || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return "", nil
	}
	protocol := strings.ToLower(cmp.Or(setting("PROTOCOL"), "http/protobuf"))
	if protocol != "grpc" && !strings.HasPrefix(protocol, "http/") {
		return "", fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: set it to http/protobuf or grpc", protocol)
	}
	return protocol, nil
}

func spanExporter(ctx context.Context, protocol string) (sdktrace.SpanExporter, error) {
	if protocol == "grpc" {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func metricExporter(ctx context.Context, protocol string) (sdkmetric.Exporter, error) {
	if protocol == "grpc" {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}
