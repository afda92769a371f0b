// Package observe reports what a gateway does.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/admitgate/admitgate/gateway/internal/observe/alert"
	"github.com/admitgate/admitgate/gateway/internal/observe/api"
	"github.com/admitgate/admitgate/gateway/internal/observe/capture"
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/gateway/internal/observe/logs"
	"github.com/admitgate/admitgate/gateway/internal/observe/metrics"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/observe/tracing"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

const (
	logBufferBytes = 4 << 20
	// On exit, alerts and spans get this long, and then the log gets as long again.
	flushFor = 2 * time.Second
)

// Options say where the gateway reports what it does.
type Options struct {
	AlertmanagerURLs []string
	AlertURLs        []string
	DecisionLog      string
	OTLPEndpoint     string
	APIListen        string
	CaptureBytes     int64
}

// Observer takes each event to the log, the metrics, the alerts and the traces.
type Observer struct {
	Log        *slog.Logger
	Registry   *prometheus.Registry
	Metrics    *metrics.Metrics
	LastErrors api.LastErrors
	Redactor   redact.Redactor
	// Capture and Events may be nil. They must be set before the first review.
	Capture *capture.Recorder
	Events  *events.Recorder

	writer    *logs.Writer
	decisions *logs.Decisions
	alerts    *alert.Exporters
	tracer    *tracing.Tracer // nil if tracing is off
}

// Start sets up the log, which goes to out, and all else that reports.
func Start(options Options, out io.Writer) (*Observer, error) {
	o := &Observer{Registry: prometheus.NewRegistry()}
	o.Registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	o.Metrics = metrics.New(o.Registry)
	dropped := promauto.With(o.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_log_lines_dropped_total",
		Help: "Counts the log lines that were lost because the reader blocked, or to the rate limit.",
	}, []string{"reason"})
	overRate := dropped.WithLabelValues("rate").Inc
	o.writer = logs.NewWriter(out, logBufferBytes, dropped.WithLabelValues("blocked").Inc)
	o.Log = slog.New(logs.LimitWarnings(slog.NewJSONHandler(o.writer, nil), overRate))
	captureLibraryLogs(o.Log)
	signal.Ignore(syscall.SIGPIPE) // or the end of the log's reader would be the gateway's

	if err := o.startReporting(options, overRate); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Close flushes all that waits. It must come last.
func (o *Observer) Close() {
	o.flushExporters()
	ctx, cancel := context.WithTimeout(context.Background(), flushFor)
	defer cancel()
	o.writer.Close(ctx)
}

// captureLibraryLogs leaves no library to write to standard error itself, where it could block.
func captureLibraryLogs(log *slog.Logger) {
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "cause", err) }))
	otel.SetLogger(klog.Background())
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard,
		slog.NewLogLogger(log.Handler(), slog.LevelError).Writer()))
}

func (o *Observer) startReporting(options Options, overRate func()) (err error) {
	bulk := slog.New(slog.NewJSONHandler(o.writer.Bulk(), nil))
	o.decisions, err = logs.NewDecisions(o.Log, bulk, cmp.Or(options.DecisionLog, "notable"), overRate)
	if err != nil {
		return fmt.Errorf("--decision-log %w", err)
	}
	if options.OTLPEndpoint != "" {
		o.tracer, err = tracing.Start(options.OTLPEndpoint, o.Log)
		if err != nil {
			return fmt.Errorf("--otlp-endpoint: %w", err)
		}
	}
	o.alerts, err = alert.Start(alert.Options{
		Alertmanagers: options.AlertmanagerURLs, Endpoints: options.AlertURLs, Registry: o.Registry, Log: o.Log,
	})
	return err
}

func (o *Observer) flushExporters() {
	ctx, cancel := context.WithTimeout(context.Background(), flushFor)
	defer cancel()
	var closing sync.WaitGroup
	if o.alerts != nil {
		closing.Go(func() { o.alerts.Close(ctx) })
	}
	if o.tracer != nil {
		if err := o.tracer.Close(ctx); err != nil {
			o.Log.Warn("the last spans were lost", "cause", err)
		}
	}
	closing.Wait()
}

// SetBackends says which backends are in force, and which are waiting to take effect.
func (o *Observer) SetBackends(backends, bindings []*backend.Backend, waiting []string) {
	o.Redactor.SetBackends(backends)
	o.decisions.SetBackends(backends)
	for _, gone := range o.Metrics.SetBackends(backends, waiting) {
		o.LastErrors.Forget(gone)
	}
	o.Metrics.SetBindings(bindings)
}

// Audited implements auditqueue.Observer.
func (o *Observer) Audited(backend string, fate auditqueue.Fate, queued int) {
	o.Metrics.Audited(backend, fate, queued)
}

// TraceReviews returns a handler with a span for each review, if tracing is on.
func (o *Observer) TraceReviews(next http.Handler) http.Handler {
	if o.tracer == nil {
		return next
	}
	return o.tracer.Handler(next)
}

// TraceCalls returns the backends with a span for each call, if tracing is on.
func (o *Observer) TraceCalls(backends []*backend.Backend) []*backend.Backend {
	if o.tracer == nil {
		return backends
	}
	return o.tracer.Calls(backends)
}
