package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// teams counts bindings by their offer alone, so that no team can add a series.
type teams struct {
	calls    *prometheus.CounterVec
	callTime *prometheus.HistogramVec
	bindings *prometheus.GaugeVec
}

func newTeams(with promauto.Factory) teams {
	return teams{
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "admitgate_binding_calls_total",
			Help: "Counts the calls and the reused answers of all the bindings of an offer.",
		}, []string{"backend", "outcome"}),
		callTime: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "admitgate_binding_call_duration_seconds",
			Help:    "Measures the time of a call that was sent, for all the bindings of an offer.",
			Buckets: buckets,
		}, []string{"backend"}),
		bindings: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "admitgate_bindings",
			Help: "Gives the number of an offer's bindings in force, by whether their server is described and usable.",
		}, []string{"backend", "ready"}),
	}
}

// countBinding counts a reused answer among the calls too, since no other metric has a binding's outcome.
func (m *Metrics) countBinding(phase string, o *verdict.Outcome) {
	m.teams.calls.WithLabelValues(o.Offer, string(o.Result())).Inc()
	if o.Reused {
		m.reused.WithLabelValues(o.Offer, phase).Inc()
	}
	if wasSent(o) {
		m.teams.callTime.WithLabelValues(o.Offer).Observe(o.Took.Seconds())
	}
}

// SetBindings must follow SetBackends.
func (m *Metrics) SetBindings(bindings []*backend.Backend) {
	ready := map[string]float64{}
	unready := map[string]float64{}
	for _, b := range bindings {
		if b.Problem == nil {
			ready[b.Offer]++
		} else {
			unready[b.Offer]++
		}
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, b := range m.backends {
		if b != nil && b.Kind == backend.Offer {
			m.teams.bindings.WithLabelValues(name, "true").Set(ready[name])
			m.teams.bindings.WithLabelValues(name, "false").Set(unready[name])
		}
	}
}
