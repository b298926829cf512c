// Package telemetry turns what a process does into metrics, logs and spans.
//
// They hold routes, operation ids, problem codes and ids that Tenure made. No body,
// query, header value or credential reaches them, and no metric has a label that a caller chooses.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/version"
)

// Telemetry belongs to one process.
type Telemetry struct {
	// Tracer records nothing unless there is a collector, and still passes a caller's trace on.
	Tracer trace.Tracer

	log      *slog.Logger
	provider *sdktrace.TracerProvider
	registry *prometheus.Registry

	responses, operations, mcp, runs *prometheus.CounterVec
	durations                        *prometheus.HistogramVec
}

// New returns the telemetry. collector is the base URL of an OTLP/HTTP receiver, or empty.
func New(ctx context.Context, collector string, db *pgxpool.Pool, log *slog.Logger) (*Telemetry, error) {
	t := &Telemetry{Tracer: noop.Tracer{}, log: log, registry: prometheus.NewRegistry()}
	t.declareMetrics(db)
	if collector == "" {
		return t, nil
	}
	if !strings.HasPrefix(collector, "http://") && !strings.HasPrefix(collector, "https://") {
		return nil, fmt.Errorf("--otlp-endpoint: %q must begin with http:// or https://", collector)
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(strings.TrimRight(collector, "/")+"/v1/traces"))
	if err != nil {
		return nil, err
	}
	service := resource.NewSchemaless(attribute.String("service.name", "tenure"), attribute.String("service.version", version.Number))
	if service, err = resource.Merge(service, resource.Environment()); err != nil {
		return nil, err
	}
	t.provider = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	t.Tracer = t.provider.Tracer("tenure")
	return t, nil
}

func (t *Telemetry) declareMetrics(db *pgxpool.Pool) {
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(t.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	t.responses = counter("tenure_http_responses_total", "HTTP responses, those to unauthenticated callers included.", "route", "status")
	t.operations = counter("tenure_operations_total", "Calls of operations, by ok or the problem's code.", "operation", "surface", "capability", "code")
	t.mcp = counter("tenure_mcp_requests_total", "MCP requests that reached a method.", "method", "outcome")
	t.runs = counter("tenure_run_transitions_total", "Changes of a run's status that this process committed.", "status")
	t.durations = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tenure_operation_seconds", Help: "How long calls take, long polls included.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}, []string{"operation", "surface"})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "tenure_postgres_connections_in_use", Help: "Pooled connections at work."},
		func() float64 { return float64(db.Stat().AcquiredConns()) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "tenure_postgres_wait_seconds_total", Help: "Time spent waiting for a pooled connection."},
		func() float64 { return postgres.WaitTime(db).Seconds() })
}

// CountLostTraces adds a metric that counts the call traces that could not be stored.
func (t *Telemetry) CountLostTraces(count func() int64) {
	promauto.With(t.registry).NewCounterFunc(prometheus.CounterOpts{Name: "tenure_traces_lost_total", Help: "Records of calls that could not be stored."},
		func() float64 { return float64(count()) })
}

// Metrics serves Prometheus.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

// Close sends the last spans.
func (t *Telemetry) Close() {
	if t.provider != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		_ = t.provider.Shutdown(ctx)
	}
}

// Request begins an HTTP request, and returns what to call with its status. route is the pattern, never the path.
func (t *Telemetry) Request(ctx context.Context, route string) (context.Context, func(status int)) {
	ctx, span := t.Tracer.Start(ctx, route, trace.WithSpanKind(trace.SpanKindServer))
	return ctx, func(status int) {
		t.responses.WithLabelValues(route, fmt.Sprint(status)).Inc()
		span.SetAttributes(attribute.Int("http.response.status_code", status), attribute.String("tenure.request_id", op.RequestID(ctx)))
		if status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
		span.End()
		if status == http.StatusUnauthorized {
			t.log.InfoContext(ctx, "unauthenticated", "route", route, "request_id", op.RequestID(ctx))
		}
	}
}

// Operation is an op.Observer. It logs a refusal at level info, and a success at debug.
func (t *Telemetry) Operation(ctx context.Context, o *op.Operation) (context.Context, func(op.Outcome)) {
	ctx, span := t.Tracer.Start(ctx, o.ID)
	return ctx, func(out op.Outcome) {
		surface, code := string(out.Call.Surface), out.Code()
		t.operations.WithLabelValues(o.ID, surface, string(o.Needs), code).Inc()
		t.durations.WithLabelValues(o.ID, surface).Observe(out.Duration.Seconds())
		span.SetAttributes(attribute.String("tenure.surface", surface), attribute.String("tenure.code", code))
		level := slog.LevelDebug
		if out.Problem != nil {
			level = slog.LevelInfo
			span.SetStatus(codes.Error, code)
		}
		span.End()
		if !t.log.Enabled(ctx, level) {
			return
		}
		fields := []any{"operation", o.ID, "surface", surface, "code", code, "duration", out.Duration, "request_id", op.RequestID(ctx)}
		if c := out.Call.Caller; c != nil {
			fields = append(fields, "tenant", c.Tenant, "credential_id", c.CredentialID)
		}
		if id := span.SpanContext().TraceID(); id.IsValid() {
			fields = append(fields, "trace_id", id)
		}
		t.log.Log(ctx, level, "call", fields...)
	}
}

// MCPRequest counts a request to a method that the protocol has.
func (t *Telemetry) MCPRequest(method string, failed bool) {
	outcome := "ok"
	if failed {
		outcome = "error"
	}
	t.mcp.WithLabelValues(method, outcome).Inc()
}

// RunBecame counts a run's new status.
func (t *Telemetry) RunBecame(status string) { t.runs.WithLabelValues(status).Inc() }

// Lease records the start of an attempt in the run's trace, and returns the traceparent for the handler's own spans.
func (t *Telemetry) Lease(traceparent, runID string, attempt int) string {
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	ctx, span := t.Tracer.Start(propagation.TraceContext{}.Extract(context.Background(), carrier), "attempt", trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(attribute.String("tenure.run_id", runID), attribute.Int("tenure.attempt", attempt)))
	span.End()
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}
