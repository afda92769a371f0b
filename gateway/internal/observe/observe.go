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
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/gateway/internal/observe/logs"
	"github.com/admitgate/admitgate/gateway/internal/observe/metrics"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/observe/tracing"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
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
	// Capture, if set before the first review, gets each result. It must be quick, and copy what it keeps.
	Capture func(*dispatch.Result)
	// Events, if set before the first review, gets each result too.
	Events *events.Recorder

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

// Decided reports a review, or a call in Audit mode. It waits for nothing, and keeps nothing of result.
func (o *Observer) Decided(ctx context.Context, result *dispatch.Result) {
	filter := redact.Filter{Tainted: o.Redactor.Tainted(result.Review)}
	outcomes := filter.Outcomes(result.Outcomes)
	o.Metrics.Decided(result, outcomes)
	for i := range result.TemplateMutations {
		mutation := &result.TemplateMutations[i]
		// Off the request path, a lack of room says nothing about the mutator.
		if result.Audited && mutation.Failure != nil && mutation.Failure.Cause == verdict.Overloaded {
			continue
		}
		o.Metrics.MutatedTemplate(mutation)
		o.noteFailures(result, routing.Mutate, mutation)
	}
	for i := range outcomes {
		outcome := &outcomes[i]
		if outcome.Offer != "" { // A team can page nobody, and crowd no warning out of the log.
			continue
		}
		o.noteFailures(result, result.Route.Role, outcome)
		if outcome.PatchDropped {
			request := redact.RequestOf(result.Review)
			o.Log.Warn("patch dropped", "backend", outcome.Backend, "resource", request.Resource,
				"namespace", request.Namespace, "name", request.Name,
				"reason", "it changes a controller's copy of a template")
		}
		// What is waived has been accepted, and a shadow is only on trial.
		if outcome.Failure == nil && !outcome.AllWaived && result.Comparison == nil &&
			!result.Review.Request.GetDryRun() {
			o.raise(result, outcome)
		}
	}
	o.decisions.Write(ctx, result, outcomes)
	if o.Events != nil {
		o.Events.Record(result, outcomes, filter.Tainted)
	}
	if o.Capture != nil {
		o.Capture(result)
	}
	if o.tracer != nil && !result.Audited {
		tracing.Decided(ctx, result)
	}
}

// noteFailures tells of a failed call, and of what has failed behind a verdict.
func (o *Observer) noteFailures(result *dispatch.Result, role backendv1.Role, outcome *verdict.Outcome) {
	rules := outcome.FailedRules()
	if outcome.Failure == nil && outcome.StoredFailure == nil && rules == nil || outcome.FailedForMutator() {
		return
	}
	log := o.Log.With("backend", outcome.Backend, "phase", routing.Route{Role: role}.Phase(),
		"uid", redact.Name(result.Review.Request.GetUid()))
	if rules != nil {
		log = log.With("rules", rules)
	}
	if outcome.PodTemplate {
		log = log.With("podTemplate", true)
	}
	failure := cmp.Or(outcome.Failure, outcome.StoredFailure)
	switch {
	case outcome.Failure != nil:
		log.Warn("backend call failed", "cause", failure.Cause, "reason", failure.Reason, "failOpen",
			!outcome.FailsClosed)
	case outcome.StoredFailure != nil:
		log.Warn("backend cannot judge the stored object", "cause", failure.Cause, "reason", failure.Reason)
	default:
		failure = &verdict.Failure{Cause: verdict.BackendError, Reason: "it gave a verdict without some of its rules"}
		log.Warn("backend cannot evaluate some rules")
	}
	o.LastErrors.Note(outcome.Backend, failure, rules)
	if failure.Stack != "" {
		o.Log.Error("panic in a call", "backend", outcome.Backend, "stack", failure.Stack)
	}
}

func (o *Observer) raise(result *dispatch.Result, outcome *verdict.Outcome) {
	for _, finding := range redact.AlertFindings(result.Review, outcome) {
		o.Metrics.Found(outcome.Backend, finding.Severity)
		if o.alerts.Any() {
			o.alerts.Send(&alert.Alert{
				Time: time.Now().UTC(), Backend: outcome.Backend, Mode: outcome.Mode, Phase: result.Route.Phase(),
				Finding: finding, Request: redact.RequestOf(result.Review), Admitted: result.Decision.Allowed(),
			})
		}
	}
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
