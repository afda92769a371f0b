package gateway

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
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/alert"
	"github.com/admitgate/admitgate/gateway/internal/observe/api"
	"github.com/admitgate/admitgate/gateway/internal/observe/logs"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/observe/tracing"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const (
	logBufferBytes = 4 << 20
	// On exit, alerts and spans get this long, and then the log gets as long again.
	flushFor = 2 * time.Second
)

// ObserveOptions say where the gateway reports what it does.
type ObserveOptions struct {
	AlertmanagerURLs []string
	AlertURLs        []string
	DecisionLog      string
	OTLPEndpoint     string
	APIListen        string
}

// observers is the part of the server that reports.
type observers struct {
	decisions  *logs.Decisions
	alerts     *alert.Exporters
	tracer     *tracing.Tracer // nil if tracing is off
	lastErrors api.LastErrors
}

// observe sets up the log and all else that reports. The server calls flush last.
func (s *server) observe(out io.Writer) (flush func(), err error) {
	dropped := promauto.With(s.registry).NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_log_lines_dropped_total", Help: "Log lines that were not written.",
	}, []string{"reason"})
	writer, overRate := logs.NewWriter(out, logBufferBytes, dropped.WithLabelValues("blocked").Inc), dropped.WithLabelValues("rate").Inc
	s.log = slog.New(logs.LimitWarnings(slog.NewJSONHandler(writer, nil), overRate))
	captureLibraryLogs(s.log)
	signal.Ignore(syscall.SIGPIPE) // or the end of the log's reader would be the gateway's

	flush = func() {
		s.flushExporters()
		ctx, cancel := context.WithTimeout(context.Background(), flushFor)
		defer cancel()
		writer.Close(ctx)
	}
	if err := s.startReporting(overRate); err != nil {
		flush()
		return nil, err
	}
	return flush, nil
}

// captureLibraryLogs leaves no library to write to standard error itself, where it could block.
func captureLibraryLogs(log *slog.Logger) {
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "cause", err) }))
	otel.SetLogger(klog.Background())
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, slog.NewLogLogger(log.Handler(), slog.LevelError).Writer()))
}

func (s *server) startReporting(overRate func()) (err error) {
	if s.decisions, err = logs.NewDecisions(s.log, cmp.Or(s.Observe.DecisionLog, "notable"), overRate); err != nil {
		return fmt.Errorf("--decision-log %w", err)
	}
	if s.Observe.OTLPEndpoint != "" {
		if s.tracer, err = tracing.Start(s.Observe.OTLPEndpoint); err != nil {
			return fmt.Errorf("--otlp-endpoint: %w", err)
		}
	}
	s.alerts, err = alert.Start(alert.Options{
		Alertmanagers: s.Observe.AlertmanagerURLs, Endpoints: s.Observe.AlertURLs, Registry: s.registry, Log: s.log,
	})
	return err
}

func (s *server) flushExporters() {
	ctx, cancel := context.WithTimeout(context.Background(), flushFor)
	defer cancel()
	var closing sync.WaitGroup
	if s.alerts != nil {
		closing.Go(func() { s.alerts.Close(ctx) })
	}
	if s.tracer != nil {
		if err := s.tracer.Close(ctx); err != nil {
			s.log.Warn("the last spans were lost", "cause", err)
		}
	}
	closing.Wait()
}

// decided reports a review, or a call in Audit mode. It waits for nothing, and keeps nothing of result.
func (s *server) decided(ctx context.Context, result *dispatch.Result) {
	s.metrics.Decided(result)
	outcomes := new(redact.Filter).Outcomes(result.Outcomes)
	for i := range outcomes {
		if o := &outcomes[i]; o.Failure != nil {
			s.lastErrors.Note(o.Backend, o.Failure)
			s.log.Warn("backend call failed", "backend", o.Backend, "phase", result.Route.Phase(), "uid", redact.Name(result.Review.Request.GetUid()),
				"cause", o.Failure.Cause, "reason", o.Failure.Reason, "failOpen", !o.FailsClosed)
		} else if !result.Review.Request.GetDryRun() {
			s.raise(result, o)
		}
	}
	s.decisions.Write(ctx, result, outcomes)
	if s.tracer != nil && !result.Audited {
		tracing.Decided(ctx, result)
	}
}

func (s *server) raise(result *dispatch.Result, o *verdict.Outcome) {
	for _, finding := range redact.Findings(o) {
		s.metrics.Found(o.Backend, finding.Severity)
		if s.alerts.Any() {
			s.alerts.Send(&alert.Alert{
				Time: time.Now().UTC(), Backend: o.Backend, Mode: o.Mode, Phase: result.Route.Phase(),
				Finding: finding, Request: redact.RequestOf(result.Review), Admitted: result.Decision.Allowed(),
			})
		}
	}
}

func (s *server) traceReviews(next http.Handler) http.Handler {
	if s.tracer == nil {
		return next
	}
	return s.tracer.Handler(next)
}

func (s *server) traceCalls(dial dialFunc) dialFunc {
	if s.tracer == nil {
		return dial
	}
	return func(c *apis.AdmissionBackend) (backend.Client, error) {
		client, err := dial(c)
		if err != nil {
			return nil, err
		}
		return s.tracer.Client(c.Name, client), nil
	}
}

func (s *server) serveAPI() error {
	if s.Observe.APIListen == "" {
		return nil
	}
	listener, err := s.listen("api", s.Observe.APIListen)
	if err != nil {
		return err
	}
	options := api.Options{State: s.standing, Dispatcher: s.dispatcher, LastErrors: &s.lastErrors}
	if s.Cluster.Register {
		options.ExemptNamespaces = s.registerOptions().ExemptNamespaces
	}
	s.tasks = append(s.tasks, func(ctx context.Context) error {
		return api.Serve(ctx, listener, options, slog.NewLogLogger(s.log.Handler(), slog.LevelWarn))
	})
	return nil
}
