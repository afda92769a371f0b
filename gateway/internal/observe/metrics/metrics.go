// Package metrics counts what the gateway does. Every label has few values:
// none holds the name of an object, a namespace or a user.
package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// Metrics holds the gateway's instruments.
type Metrics struct {
	reviews, rejected, reloads *prometheus.CounterVec
	calls, failures, failOpens *prometheus.CounterVec
	reviewTime, callTime       *prometheus.HistogramVec
	denials, findings          *prometheus.CounterVec
	backendReady, backendInfo  *prometheus.GaugeVec

	backends map[string]verdict.Policy // those that have series
}

// New registers the instruments. Current says whether the latest Backends are in force.
func New(registry prometheus.Registerer, current func() bool) *Metrics {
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
		denials:    counter("admitgate_backend_denials_total", "Denials, of which those in Enforce mode refused the request.", "backend", "phase", "mode"),
		findings:   counter("admitgate_findings_total", "Findings outside dry runs.", "backend", "severity"),
		reloads:    counter("admitgate_config_reloads_total", "Changes of the Backend files.", "result"),
		backendReady: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_backend_ready", Help: "1 if the backend is described and usable.",
		}, []string{"backend"}),
		backendInfo: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_backend_info", Help: "Always 1: the mode and the effective failure policy of a backend.",
		}, []string{"backend", "mode", "failure_policy"}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "admitgate_config_current", Help: "1 if the latest Backends are in force, 0 if they are wrong, held up or switched off by break-glass.",
	}, func() float64 { return number(current()) })
	for _, phase := range []string{"mutate", "validate"} {
		m.reviews.WithLabelValues(phase, "allowed")
		m.reviews.WithLabelValues(phase, "refused")
	}
	for _, code := range []int{
		http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests, http.StatusServiceUnavailable,
	} {
		m.rejected.WithLabelValues(strconv.Itoa(code))
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	return m
}

// Decided counts a review and its calls, or a call in Audit mode.
func (m *Metrics) Decided(result *dispatch.Result) {
	phase, word := result.Route.Phase(), "allowed"
	if !result.Decision.Allowed() {
		word = "refused"
	}
	if !result.Audited {
		m.reviews.WithLabelValues(phase, word).Inc()
		m.reviewTime.WithLabelValues(phase).Observe(result.Took.Seconds())
	}
	for i := range result.Outcomes {
		m.called(phase, &result.Outcomes[i])
	}
}

func (m *Metrics) called(phase string, o *verdict.Outcome) {
	m.calls.WithLabelValues(o.Backend, phase, string(o.Result())).Inc()
	m.callTime.WithLabelValues(o.Backend, phase).Observe(o.Took.Seconds())
	if o.Result() == verdict.Denied {
		m.denials.WithLabelValues(o.Backend, phase, string(o.Mode)).Inc()
	}
	if o.Failure != nil {
		m.failures.WithLabelValues(o.Backend, phase, string(o.Failure.Cause)).Inc()
		if !o.FailsClosed {
			m.failOpens.WithLabelValues(o.Backend, phase).Inc()
		}
	}
}

// Found counts a finding.
func (m *Metrics) Found(backend, severity string) {
	m.findings.WithLabelValues(backend, severity).Inc()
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

// SetBackends starts the series of new backends at zero, so that a rate sees
// their first event, and drops those of removed ones. Calls must not overlap.
func (m *Metrics) SetBackends(backends []*backend.Backend) {
	gone := m.backends
	m.backends = map[string]verdict.Policy{}
	for _, b := range backends {
		if gone[b.Name()] != b.Policy {
			m.backendInfo.DeletePartialMatch(prometheus.Labels{"backend": b.Name()})
		}
		delete(gone, b.Name())
		m.backends[b.Name()] = b.Policy
		m.backendInfo.WithLabelValues(b.Name(), string(b.Mode), redact.FailurePolicy(b.Policy)).Set(1)
		for _, severity := range redact.Severities {
			m.findings.WithLabelValues(b.Name(), severity)
		}
		m.backendReady.WithLabelValues(b.Name()).Set(number(b.Problem == nil))
		for _, role := range b.Roles {
			phase := dispatch.Route{Role: role}.Phase()
			m.failOpens.WithLabelValues(b.Name(), phase)
			m.denials.WithLabelValues(b.Name(), phase, string(b.Mode))
			for _, result := range []verdict.Result{verdict.Allowed, verdict.Denied, verdict.Failed} {
				m.calls.WithLabelValues(b.Name(), phase, string(result))
			}
		}
	}
	for name := range gone {
		for _, vector := range []*prometheus.MetricVec{
			m.calls.MetricVec, m.callTime.MetricVec, m.failures.MetricVec, m.failOpens.MetricVec, m.backendReady.MetricVec,
			m.backendInfo.MetricVec, m.denials.MetricVec, m.findings.MetricVec,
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
