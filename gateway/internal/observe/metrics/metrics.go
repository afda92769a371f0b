// Package metrics counts what the gateway does. Every label has few values:
// none holds the name of a reviewed object, a namespace or a user.
package metrics

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// buckets are the bounds of each histogram, in seconds.
var buckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Metrics holds the gateway's instruments.
type Metrics struct {
	registry                   prometheus.Registerer
	reviews, rejected, reloads *prometheus.CounterVec
	calls, failures, failOpens *prometheus.CounterVec
	reviewTime, callTime       *prometheus.HistogramVec
	denials, findings          *prometheus.CounterVec
	viewMisses, waivers        *prometheus.CounterVec
	ownPods, droppedPatches    *prometheus.CounterVec
	reused, reuseDeclined      *prometheus.CounterVec
	exceptionExpiry            *prometheus.GaugeVec
	rules                      *ruleDenials
	backendReady, backendInfo  *prometheus.GaugeVec
	auditEvents                *prometheus.CounterVec
	auditQueued                *prometheus.GaugeVec
	comparisons                *prometheus.CounterVec
	failedOpenWrites           *prometheus.CounterVec
	teams                      teams

	// Only these backends have series. A call that ends after its Backend has
	// gone is not counted, or it would bring them back for ever.
	mu       sync.RWMutex
	backends map[string]*backend.Backend // nil for one that is not in force
	tallies  map[string]tally
}

// New registers the instruments.
func New(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m := &Metrics{
		registry: registry,
		reviews: counter("admitgate_reviews_total",
			"Counts the reviews that were allowed or refused.", "phase", "verdict"),
		reviewTime: seconds("admitgate_review_duration_seconds", "Measures the time to decide a review.", "phase"),
		rejected: counter("admitgate_rejected_requests_total",
			"Counts the reviews that got an HTTP error and no decision.", "code"),
		calls: counter("admitgate_backend_calls_total",
			"Counts the calls that were allowed, patched, denied, waived or failed.", "backend", "phase", "outcome"),
		callTime: seconds("admitgate_backend_call_duration_seconds",
			"Measures the time of a call that was sent.", "backend", "phase"),
		failures: counter("admitgate_backend_failures_total",
			"Counts the calls that ended without a verdict.", "backend", "phase", "cause"),
		failOpens: counter("admitgate_backend_fail_open_total",
			"Counts the failed calls that were ignored, in every mode and in dry runs too.", "backend", "phase"),
		failedOpenWrites: counter("admitgate_failed_open_writes_total",
			"Counts the failed calls in Enforce mode whose review admitted a write, with bindings under their offer.",
			"backend"),
		ownPods: counter("admitgate_backend_own_pods_total",
			"Counts the failed calls that were ignored so that a server which is down gets its own Pod.",
			"backend", "phase"),
		droppedPatches: counter("admitgate_backend_dropped_patches_total",
			"Counts the patches that were dropped for changing a controller's copy of a template.", "backend"),
		denials: counter("admitgate_backend_denials_total",
			"Counts the denials that were not waived, in every mode.", "backend", "phase", "mode"),
		findings: counter("admitgate_findings_total", "Counts the findings outside dry runs.", "backend", "severity"),
		viewMisses: counter("admitgate_backend_view_misses_total",
			"Counts the calls with a view that were made again with the whole object.", "backend"),
		reused: counter("admitgate_backend_reused_answers_total",
			"Counts the reused answers, which the metrics of calls leave out.", "backend", "phase"),
		reuseDeclined: counter("admitgate_backend_reuse_declined_total",
			"Counts the anonymous calls that were made again with the full request.", "backend"),
		waivers: counter("admitgate_backend_waivers_total",
			"Counts the waived denials, once for each exception that was used.", "backend", "exception"),
		reloads: counter("admitgate_config_reloads_total",
			"Counts the reloads of --backends that ended in success or failure.", "result"),
		rules: &ruleDenials{
			counter: counter("admitgate_rule_denials_total",
				"Counts the denials once for each rule that denied and was not waived.", "backend", "rule", "mode"),
			known: map[string]sets.Set[string]{},
		},
		exceptionExpiry: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_exception_expiry_timestamp_seconds",
			Help: "Gives the time at which an exception expires.",
		}, []string{"backend", "exception"}),
		backendReady: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_backend_ready",
			Help: "Is 1 if the backend is in force, and its server is described and usable.",
		}, []string{"backend"}),
		backendInfo: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_backend_info",
			Help: "Is always 1, and has a backend's mode and effective failure policy as labels.",
		}, []string{"backend", "mode", "failure_policy"}),
		auditEvents: counter("admitgate_audit_events_total",
			"Counts the calls in Audit mode that were matched, and then evaluated, failed or dropped.",
			"backend", "result"),
		auditQueued: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_audit_queued",
			Help: "Gives the number of calls in Audit mode that wait or are running.",
		}, []string{"backend"}),
		comparisons: counter("admitgate_shadow_comparisons_total",
			"Counts a shadow's calls that agreed, differed, failed or were dropped.", "backend", "shadow_of", "result"),
		teams: newTeams(with),
	}
	for _, phase := range []string{"mutate", "validate"} {
		m.reviews.WithLabelValues(phase, "allowed")
		m.reviews.WithLabelValues(phase, "refused")
	}
	for _, code := range []int{
		http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge,
		http.StatusTooManyRequests, http.StatusServiceUnavailable,
	} {
		m.rejected.WithLabelValues(strconv.Itoa(code))
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	return m
}

// Decided counts a review and its calls. Its outcomes are given as they may be shown.
func (m *Metrics) Decided(result *dispatch.Result, outcomes []verdict.Outcome) {
	phase := result.Route.Phase()
	word := "allowed"
	if !result.Decision.Allowed() {
		word = "refused"
	}
	m.reviews.WithLabelValues(phase, word).Inc()
	m.reviewTime.WithLabelValues(phase).Observe(result.Took.Seconds())
	m.countOutcomes(result, outcomes)
}

// Called counts a shadow's call, or one in Audit mode.
func (m *Metrics) Called(result *dispatch.QueuedResult, outcomes []verdict.Outcome) {
	m.countOutcomes(result.Result, outcomes)
	if c := result.Comparison; c != nil {
		m.mu.RLock()
		defer m.mu.RUnlock()
		m.compared(c.Shadow, c.Agreement)
	}
}

func (m *Metrics) countOutcomes(result *dispatch.Result, outcomes []verdict.Outcome) {
	phase := result.Route.Phase()
	m.mu.RLock()
	defer m.mu.RUnlock()
	for i := range outcomes {
		o := &outcomes[i]
		if m.has(o.Backend) {
			m.countCall(phase, o)
			m.countEffect(phase, o)
		} else if m.has(o.Offer) && !o.FailedForMutator() {
			m.countBinding(phase, o)
		}
		if name := cmp.Or(o.Offer, o.Backend); result.FailedOpen(o) && m.has(name) {
			m.failedOpenWrites.WithLabelValues(name).Inc()
		}
	}
}

// MutatedTemplate counts a mutator's call on the Pod of a template. It has no effect on the request.
func (m *Metrics) MutatedTemplate(o *verdict.Outcome) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.has(o.Backend) {
		m.countCall(routing.Route{Role: routing.Mutate}.Phase(), o)
	}
}

// countCall counts how a call went. A reused answer is no call, and says nothing about the server.
func (m *Metrics) countCall(phase string, o *verdict.Outcome) {
	if o.FailedForMutator() {
		return
	}
	if o.Reused {
		m.reused.WithLabelValues(o.Backend, phase).Inc()
	} else {
		m.calls.WithLabelValues(o.Backend, phase, string(o.Result())).Inc()
	}
	if wasSent(o) {
		m.callTime.WithLabelValues(o.Backend, phase).Observe(o.Took.Seconds())
	}
	if o.ReuseDeclined {
		m.reuseDeclined.WithLabelValues(o.Backend).Inc()
	}
	if o.ViewMissed {
		m.viewMisses.WithLabelValues(o.Backend).Inc()
	}
	if o.Failure != nil {
		m.failures.WithLabelValues(o.Backend, phase, string(o.Failure.Cause)).Inc()
	}
}

// wasSent reports whether an outcome's time is that of a server. A call that fails before it is sent takes
// microseconds, so an open breaker would make a hung server look like the fastest.
func wasSent(o *verdict.Outcome) bool {
	if o.Failure == nil {
		return !o.Reused
	}
	afterSending := []verdict.Cause{verdict.Timeout, verdict.Canceled, verdict.BackendError, verdict.IllegalReply}
	return !o.Reused && o.Took > 0 && slices.Contains(afterSending, o.Failure.Cause)
}

// countEffect counts what an outcome did to the request.
func (m *Metrics) countEffect(phase string, o *verdict.Outcome) {
	switch {
	case o.Result() == verdict.Denied:
		m.denials.WithLabelValues(o.Backend, phase, string(o.Mode)).Inc()
		m.rules.count(o)
	case o.Result() == verdict.Waived:
		m.waived(o)
	case o.Failure != nil && !o.FailsClosed:
		m.failOpens.WithLabelValues(o.Backend, phase).Inc()
	}
	if o.PatchDropped {
		m.droppedPatches.WithLabelValues(o.Backend).Inc()
	}
	if o.OwnPodOf != "" {
		m.ownPods.WithLabelValues(o.Backend, phase).Inc()
	}
}

// Found counts a finding.
func (m *Metrics) Found(backend, severity string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.has(backend) {
		m.findings.WithLabelValues(backend, severity).Inc()
	}
}

// Audited counts the start or the end of a call in Audit mode.
func (m *Metrics) Audited(backend string, fate auditqueue.Fate, queued int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.has(backend) {
		m.auditEvents.WithLabelValues(backend, string(fate)).Inc()
		m.auditEvents.WithLabelValues(backend, string(auditqueue.Dropped)) // from zero, so that a rate sees the first
		m.auditQueued.WithLabelValues(backend).Set(float64(queued))
	}
	if fate == auditqueue.Dropped {
		m.compared(backend, dropped)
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

// SetBackends starts the series of new backends at zero, so that a rate sees their
// first event. Those that are waiting to take effect are not ready. It drops the
// series of all others, and returns their names.
func (m *Metrics) SetBackends(backends []*backend.Backend, waiting []string) (gone []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.backends
	m.backends = make(map[string]*backend.Backend, len(before))
	for _, name := range waiting {
		if before[name] != nil { // it has been deleted and made anew
			m.drop(name)
		}
		m.backends[name] = nil
		m.backendReady.WithLabelValues(name).Set(0)
	}
	for _, b := range backends {
		m.backends[b.Name()] = b
		m.backendReady.WithLabelValues(b.Name()).Set(number(b.Problem == nil))
		old := before[b.Name()]
		if old != nil && old.Policy != b.Policy {
			m.backendInfo.DeleteLabelValues(b.Name(), string(old.Mode), redact.FailurePolicy(old.Policy))
		}
		if old == nil || old.Policy != b.Policy || !slices.Equal(old.Roles, b.Roles) {
			m.start(b)
		}
		if old != nil && old.Revision != b.Revision {
			m.rules.makeRoom(b.Name())
		}
		m.setExceptions(old, b)
	}
	m.setShadows(before)
	for name := range before {
		if !m.has(name) {
			m.drop(name)
			gone = append(gone, name)
		}
	}
	return gone
}

func (m *Metrics) has(backend string) bool {
	_, found := m.backends[backend]
	return found
}

func (m *Metrics) start(b *backend.Backend) {
	m.backendInfo.WithLabelValues(b.Name(), string(b.Mode), redact.FailurePolicy(b.Policy)).Set(1)
	m.failedOpenWrites.WithLabelValues(b.Name())
	for _, severity := range redact.Severities {
		m.findings.WithLabelValues(b.Name(), severity)
	}
	for _, role := range b.Roles {
		phase := routing.Route{Role: role}.Phase()
		m.failOpens.WithLabelValues(b.Name(), phase)
		if b.FailsClosed && b.CoversPods(role) {
			m.ownPods.WithLabelValues(b.Name(), phase)
		}
		m.denials.WithLabelValues(b.Name(), phase, string(b.Mode))
		for _, result := range []verdict.Result{verdict.Allowed, verdict.Denied, verdict.Failed} {
			m.calls.WithLabelValues(b.Name(), phase, string(result))
		}
	}
}

func (m *Metrics) drop(backend string) {
	for _, vector := range []*prometheus.MetricVec{
		m.calls.MetricVec, m.callTime.MetricVec, m.failures.MetricVec, m.failOpens.MetricVec, m.backendReady.MetricVec,
		m.backendInfo.MetricVec, m.denials.MetricVec, m.findings.MetricVec, m.auditEvents.MetricVec,
		m.auditQueued.MetricVec, m.ownPods.MetricVec, m.droppedPatches.MetricVec,
		m.viewMisses.MetricVec, m.waivers.MetricVec, m.exceptionExpiry.MetricVec, m.comparisons.MetricVec,
		m.teams.calls.MetricVec, m.teams.bindings.MetricVec, m.reused.MetricVec, m.reuseDeclined.MetricVec,
		m.teams.callTime.MetricVec, m.failedOpenWrites.MetricVec,
	} {
		vector.DeletePartialMatch(prometheus.Labels{"backend": backend})
	}
	m.rules.drop(backend)
}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
