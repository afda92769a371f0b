package certs

import (
	"crypto/x509"

	"github.com/prometheus/client_golang/prometheus"
)

// Expiry is the metric of when some certificates end, by their label. One that
// is nil has no series, where a zero would read as long expired.
type Expiry map[string]func() *x509.Certificate

func expiryDesc() *prometheus.Desc {
	return prometheus.NewDesc("admitgate_certificate_expiry_timestamp_seconds",
		"Gives the time at which the serving, ca, backend-client or backend-ca certificate expires.",
		[]string{"certificate"}, nil)
}

// Describe implements prometheus.Collector.
func (Expiry) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc() }

// Collect implements prometheus.Collector.
func (e Expiry) Collect(out chan<- prometheus.Metric) {
	for label, current := range e {
		if certificate := current(); certificate != nil {
			out <- prometheus.MustNewConstMetric(expiryDesc(), prometheus.GaugeValue,
				float64(certificate.NotAfter.Unix()), label)
		}
	}
}
