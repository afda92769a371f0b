package auditqueue

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
)

// drainFor is how long the queue may take to empty at shutdown.
const drainFor = 5 * time.Second

// Observer is told what becomes of the calls in Audit mode. It must be quick.
type Observer interface {
	// Called gets the result of each call.
	Called(context.Context, *dispatch.QueuedResult)
	// Audited gets each event's start and end, and how many of the backend's then wait or run.
	Audited(backend string, fate Fate, queued int)
}

// Auditor is the dispatcher's way to the queue. It counts each event, and reports each result.
type Auditor struct {
	*Queue
	observer Observer
	log      *slog.Logger
	self     atomic.Pointer[string]

	// The queue's lock covers these.
	queued  map[string]int
	warning rate.Sometimes
}

// New returns an auditor whose queue is yet to be started.
func New(limits Limits, observer Observer, log *slog.Logger) *Auditor {
	a := &Auditor{
		observer: observer, log: log, queued: map[string]int{}, warning: rate.Sometimes{Interval: 10 * time.Second},
	}
	a.Queue = NewQueue(limits, a.count)
	return a
}

func (a *Auditor) count(backend string, fate Fate) {
	if fate == Matched {
		a.queued[backend]++
	} else {
		a.queued[backend]--
	}
	a.observer.Audited(backend, fate, a.queued[backend])
	if a.queued[backend] == 0 {
		delete(a.queued, backend)
	}
	if fate == Dropped {
		a.warning.Do(func() { a.log.Warn("the audit queue is full: dropping events", "backend", backend) })
	}
}

// Run works on the queue until ctx ends, and then gives it a moment to empty.
func (a *Auditor) Run(ctx context.Context) {
	a.Start()
	<-ctx.Done()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
	defer cancel()
	if left := a.Stop(drain); left > 0 {
		a.log.Warn("audit events were left at shutdown", "count", left)
	}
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

// Offer implements dispatch.Auditor. For a binding, backend is its namespace's lane. The call stays
// in the review's trace.
func (a *Auditor) Offer(
	ctx context.Context, backend string, size int, call func(context.Context) *dispatch.QueuedResult,
) {
	span := trace.SpanContextFromContext(ctx)
	a.Queue.Offer(Event{Backend: backend, Bytes: size, Run: func(ctx context.Context) bool {
		defer func() {
			if recover() != nil {
				a.log.Error("panic in a call in Audit mode", "backend", backend, "stack", string(debug.Stack()))
			}
		}()
		ctx = trace.ContextWithSpanContext(ctx, span)
		result := call(ctx)
		if result == nil {
			return true
		}
		a.observer.Called(ctx, result)
		return len(result.Outcomes) == 0 || result.Outcomes[0].Failure == nil
	}})
}
