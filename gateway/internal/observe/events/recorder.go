package events

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const (
	// A replica writes this many Events a second, and this many at once.
	writeRate, writeBurst = 5, 50
	// There are several writers, so that one write that hangs does not hold up all others.
	writers      = 4
	writeTimeout = 5 * time.Second
	// At shutdown the Events that are left get this long, at this higher rate.
	flushFor, flushRate = 3 * time.Second, 100
)

// Options are a Recorder's dependencies.
type Options struct {
	Client corev1client.EventsGetter
	// Namespace is the gateway's own. It takes the Events that have no other place.
	Namespace string
	Registry  prometheus.Registerer
	Log       *slog.Logger
}

// Recorder writes Events off the request path, at a bounded rate.
type Recorder struct {
	options         Options
	backlog         *backlog
	limiter         *rate.Limiter
	written, failed prometheus.Counter
}

// New returns a recorder whose Events wait until it runs.
func New(options Options) *Recorder {
	total := promauto.With(options.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_events_total",
		Help: "Counts the Kubernetes Events that were written, failed, or dropped for lack of room.",
	}, []string{"result"})
	return &Recorder{
		options: options, backlog: newBacklog(total.WithLabelValues("dropped").Inc),
		limiter: rate.NewLimiter(writeRate, writeBurst),
		written: total.WithLabelValues("written"), failed: total.WithLabelValues("failed"),
	}
}

// Record notes the Events of a decided review, and waits for nothing. The outcomes must have come through
// redact.Filter, and tainted is what redact.Redactor says of the review.
func (r *Recorder) Record(result *dispatch.Result, outcomes []verdict.Outcome, tainted bool) {
	// The write of an Event never causes another, or two installations could keep each other busy for ever.
	if request := result.Review.Request; request.GetDryRun() || isEvent(request) {
		return
	}
	for i := range outcomes {
		if resultOf(&outcomes[i], result) != "" {
			r.backlog.add(describe(result, &outcomes[i], tainted))
		}
	}
}

// Run writes Events until ctx ends, and then gives those that are left a moment.
func (r *Recorder) Run(ctx context.Context) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var running sync.WaitGroup
	for range writers {
		running.Go(func() { r.work(writing) })
	}
	<-ctx.Done()
	r.limiter.SetLimit(flushRate)
	r.backlog.close()
	defer time.AfterFunc(flushFor, stop).Stop()
	running.Wait()
	if left := r.backlog.size(); left > 0 {
		r.options.Log.Warn("some Events were not written before shutdown", "count", left)
	}
}

func (r *Recorder) work(ctx context.Context) {
	for s := r.backlog.next(); s != nil && r.limiter.Wait(ctx) == nil; s = r.backlog.next() {
		o := r.backlog.snapshot(s)
		err := r.write(ctx, s.eventName, o)
		if err != nil {
			r.failed.Inc()
			r.options.Log.Warn("cannot write an Event", "namespace", o.Namespace, "cause", err)
		} else {
			r.written.Inc()
		}
		r.backlog.done(s, o, isTemporary(err))
	}
}

// write stores an Event in its object's namespace. One that is terminating or gone takes no new Event, so the
// gateway's own stands in for it.
func (r *Recorder) write(ctx context.Context, name string, o *occurrence) error {
	namespace := cmp.Or(o.Namespace, r.options.Namespace)
	if len(rest.IsValidPathSegmentName(namespace)) > 0 {
		namespace = r.options.Namespace
	}
	err := r.put(ctx, o.event(namespace, name, o.involved))
	isClosed := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if !isClosed || namespace == r.options.Namespace {
		return err
	}
	if err := r.limiter.Wait(ctx); err != nil {
		return err
	}
	return r.put(ctx, o.event(r.options.Namespace, name, o.involved))
}

// put creates or replaces an Event. The apiserver creates one on an update, so the same call serves for the first
// write, for a retry, and for an Event that has expired.
func (r *Recorder) put(ctx context.Context, event *corev1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := r.options.Client.Events(event.Namespace).Update(ctx, event, metav1.UpdateOptions{})
	return err
}

// isTemporary reports whether a write has failed, and may succeed if it is repeated.
func isTemporary(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	return err != nil
}
