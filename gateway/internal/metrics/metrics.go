// Package metrics counts what the gateway does. Every label has few values:
// none holds the name of an object, a namespace or a user.
package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/verdict"
)

// Metrics holds the gateway's instruments.
type Metrics struct {
	reviews, rejected, reloads *prometheus.CounterVec
	calls, failures, failOpens *prometheus.CounterVec
	reviewTime, callTime       *prometheus.HistogramVec
	backendReady               *prometheus.GaugeVec
	configCurrent              prometheus.Gauge

	backends map[string]bool // those that have series
}

// New registers the instruments.
func New(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m := &Metrics{
		reviews:    counter("admitgate_reviews_total", "Reviews answered.", "phase", "verdict"),
		reviewTime: seconds("admitgate_review_duration_seconds", "Time to decide a review.", "phase"),
		rejected:   counter("admitgate_rejected_requests_total", "Webhook calls that got no decision, by status.", "code"),
		calls:      counter("admitgate_backend_calls_total", "Backend calls, by how they ended.", "backend", "phase", "outcome"),
		callTime:   seconds("admitgate_backend_call_duration_seconds", "Time of a backend call.", "backend", "phase"),
		failures:   counter("admitgate_backend_failures_total", "Backend calls that ended without a verdict.", "backend", "phase", "cause"),
		failOpens:  counter("admitgate_backend_fail_open_total", "Failed backend calls that were ignored.", "backend", "phase"),
		reloads:    counter("admitgate_config_reloads_total", "Changes of the Backend files.", "result"),
		backendReady: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_backend_ready", Help: "1 if the backend is described and usable.",
		}, []string{"backend"}),
		configCurrent: with.NewGauge(prometheus.GaugeOpts{
			Name: "admitgate_config_current", Help: "1 if the latest Backends are in force, 0 if they are wrong or held up.",
		}),
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	return m
}

// Decided counts a review and its calls.
func (m *Metrics) Decided(result *dispatch.Result) {
	phase, word := result.Route.Phase(), "allowed"
	if !result.Decision.Allowed() {
		word = "refused"
	}
	m.reviews.WithLabelValues(phase, word).Inc()
	m.reviewTime.WithLabelValues(phase).Observe(result.Took.Seconds())
	for i := range result.Outcomes {
		m.Called(phase, &result.Outcomes[i])
	}
}

// Called counts one call.
func (m *Metrics) Called(phase string, o *verdict.Outcome) {
	m.calls.WithLabelValues(o.Backend, phase, string(o.Result())).Inc()
	m.callTime.WithLabelValues(o.Backend, phase).Observe(o.Took.Seconds())
	if o.Failure != nil {
		m.failures.WithLabelValues(o.Backend, phase, string(o.Failure.Cause)).Inc()
		if !o.FailsClosed {
			m.failOpens.WithLabelValues(o.Backend, phase).Inc()
		}
	}
}

// Rejected counts a webhook call that got no decision.
func (m *Metrics) Rejected(code int) {
	m.rejected.WithLabelValues(strconv.Itoa(code)).Inc()
}

// Reloaded counts a change of the Backend files.
func (m *Metrics) Reloaded(ok bool) {
	result := "failure"
	if ok {
		result = "success"
	}
	m.reloads.WithLabelValues(result).Inc()
}

// SetConfigCurrent records whether the latest Backends are in force.
func (m *Metrics) SetConfigCurrent(current bool) {
	m.configCurrent.Set(number(current))
}

// SetBackends starts the series of new backends at zero, so that a rate sees
// their first event, and drops those of removed ones. Calls must not overlap.
func (m *Metrics) SetBackends(backends []*backend.Backend) {
	gone := m.backends
	m.backends = map[string]bool{}
	for _, b := range backends {
		delete(gone, b.Name())
		m.backends[b.Name()] = true
		m.backendReady.WithLabelValues(b.Name()).Set(number(b.Problem == nil))
		for _, role := range b.Roles {
			phase := dispatch.Route{Role: role}.Phase()
			m.failOpens.WithLabelValues(b.Name(), phase)
			for _, result := range []verdict.Result{verdict.Allowed, verdict.Denied, verdict.Failed} {
				m.calls.WithLabelValues(b.Name(), phase, string(result))
			}
		}
	}
	for name := range gone {
		for _, vector := range []*prometheus.MetricVec{
			m.calls.MetricVec, m.callTime.MetricVec, m.failures.MetricVec, m.failOpens.MetricVec, m.backendReady.MetricVec,
		} {
			vector.DeletePartialMatch(prometheus.Labels{"backend": name})
		}
	}
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
