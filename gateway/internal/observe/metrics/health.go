package metrics

import "github.com/prometheus/client_golang/prometheus"

// Health is the state of a replica's configuration path. What does not apply to a replica is healthy.
type Health struct {
	ConfigCurrent       bool
	RegistrationCurrent bool
	Connected           bool
	Leading             bool
	Reachable           bool
	ReplicasBehind      int
}

// Follow adds the gauges that are read from health at each scrape.
func (m *Metrics) Follow(health func() Health) {
	m.gauge("admitgate_config_current",
		"Is 0 if the latest backends are invalid, held up, not registered or switched off by break-glass.",
		func() float64 { return number(health().ConfigCurrent) })
	m.gauge("admitgate_registration_current",
		"Is 0 while the leader cannot write the webhook configurations, or another installation owns them.",
		func() float64 { return number(health().RegistrationCurrent) })
	m.gauge("admitgate_apiserver_connected",
		"Is 0 while this replica cannot watch the backends, bindings or exceptions, or renew its Lease.",
		func() float64 { return number(health().Connected) })
	m.gauge("admitgate_leader", "Is 1 on the replica that writes the webhook configurations and the statuses.",
		func() float64 { return number(health().Leading) })
	m.gauge("admitgate_gateway_reachable", "Is 0 on the leader while the apiserver cannot deliver its probe.",
		func() float64 { return number(health().Reachable) })
	m.gauge("admitgate_replicas_behind",
		"Gives, on the leader, the number of replicas that keep a backend from being Ready.",
		func() float64 { return float64(health().ReplicasBehind) })
}

// FollowInflight adds the gauge of the bytes in flight.
func (m *Metrics) FollowInflight(bytes func() int64) {
	m.gauge("admitgate_inflight_bytes", "Gives the size of the reviews that are being read or decided.",
		func() float64 { return float64(bytes()) })
}

func (m *Metrics) gauge(name, help string, value func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}
