package auditqueue

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
)

// Auditor is the dispatcher's way to the queue. It counts each event, and reports each result.
type Auditor struct {
	*Queue
	report func(context.Context, *dispatch.Result)
	self   atomic.Pointer[string]
}

// New returns an auditor whose queue is yet to be started.
func New(limits Limits, report func(context.Context, *dispatch.Result), registry prometheus.Registerer, log *slog.Logger) *Auditor {
	events := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_audit_events_total", Help: "Calls in Audit mode that were matched, and how they ended.",
	}, []string{"backend", "result"})
	queued := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "admitgate_audit_queued", Help: "Calls in Audit mode that wait or are running.",
	}, []string{"backend"})
	warning := rate.Sometimes{Interval: 10 * time.Second}
	return &Auditor{report: report, Queue: NewQueue(limits, func(backend string, fate Fate) {
		events.WithLabelValues(backend, string(fate)).Inc()
		if fate == Matched {
			events.WithLabelValues(backend, string(Dropped)) // from zero, so that a rate sees the first
			queued.WithLabelValues(backend).Inc()
			return
		}
		queued.WithLabelValues(backend).Dec()
		if fate == Dropped {
			warning.Do(func() { log.Warn("the audit queue is full: dropping events", "backend", backend) })
		}
	})}
}

// SetSelf names the gateway's own user, so that nothing feeds on the gateway's writes.
func (a *Auditor) SetSelf(username string) {
	a.self.Store(&username)
}

// Skips implements dispatch.Auditor.
func (a *Auditor) Skips(username string) bool {
	self := a.self.Load()
	return self != nil && *self == username
}

// Offer implements dispatch.Auditor. The call stays in the review's trace.
func (a *Auditor) Offer(ctx context.Context, backend string, size int, call func(context.Context) *dispatch.Result) {
	span := trace.SpanContextFromContext(ctx)
	a.Queue.Offer(Event{Backend: backend, Bytes: size, Run: func(ctx context.Context) bool {
		ctx = trace.ContextWithSpanContext(ctx, span)
		result := call(ctx)
		if result == nil {
			return true
		}
		a.report(ctx, result)
		return result.Outcomes[0].Failure == nil
	}})
}
