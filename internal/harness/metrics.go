package harness

import (
	"bytes"
	"fmt"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics are those of a gateway at one moment, by name.
type Metrics map[string]*dto.MetricFamily

// Scrape reads all of the gateway's metrics.
func (g *Gateway) Scrape(t T) Metrics {
	t.Helper()
	page, err := g.Get("/metrics")
	Check(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	Check(t, err)
	return families
}

// Sum adds up a metric's series that have the given labels, which are names and values in turn.
// A histogram gives its number of observations.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, series := range m[name].GetMetric() {
		values := map[string]string{}
		for _, label := range series.GetLabel() {
			values[label.GetName()] = label.GetValue()
		}
		if hasPairs(func(name string) string { return values[name] }, labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() +
				float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

// Metric is Sum for a new Scrape.
func (g *Gateway) Metric(t T, name string, labels ...string) float64 {
	t.Helper()
	return g.Scrape(t).Sum(name, labels...)
}

// WaitMetric waits until Metric is at least the given value.
func (g *Gateway) WaitMetric(t T, atLeast float64, name string, labels ...string) {
	t.Helper()
	Eventually(t, func() error {
		if got := g.Metric(t, name, labels...); got < atLeast {
			return fmt.Errorf("%s%q is %v, want at least %v", name, labels, got, atLeast)
		}
		return nil
	})
}

// WaitMetricAt waits until Metric is just the given value.
func (g *Gateway) WaitMetricAt(t T, want float64, name string, labels ...string) {
	t.Helper()
	Eventually(t, func() error {
		if got := g.Metric(t, name, labels...); got != want {
			return fmt.Errorf("%s%q is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}
