package traffic

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

func TestPercentilesComeFromTheMergedBuckets(t *testing.T) {
	replica := func(from, to float64, count uint32) *gatewayv1.Traffic {
		return Sum(&gatewayv1.Traffic{
			Requests: count,
			Latency:  []*gatewayv1.LatencyBucket{{FromMilliseconds: from, ToMilliseconds: to, Count: count}},
		})
	}
	// The mean of the two replicas' medians would be 376 ms.
	sum := Sum(replica(500, 1000, 20), nil, replica(1, 2, 490), replica(1, 2, 490))
	got := fmt.Sprintf("%d %.2f %.0f", sum.Requests, sum.P50Milliseconds, sum.P99Milliseconds)
	if want := "1000 1.51 750"; got != want || Sum(nil, nil) != nil {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheSamplerForgetsOldCallsAndDeletedBackends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		calls := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "admitgate_backend_calls_total"},
			[]string{"backend", "outcome"})
		times := promauto.With(registry).NewHistogramVec(
			prometheus.HistogramOpts{Name: "admitgate_backend_call_duration_seconds", Buckets: []float64{.1, 1}},
			[]string{"backend"})
		call := func(count int, outcome string, seconds float64) {
			for range count {
				calls.WithLabelValues("failed", outcome).Inc() // A Backend may be named like an outcome.
				times.WithLabelValues("failed").Observe(seconds)
			}
		}
		sampler := NewSampler(registry)
		go sampler.Run(t.Context())
		expectAfter := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			recent := sampler.Recent()
			b := recent.Backends["failed"]
			got := fmt.Sprintf("%v: %d calls, %d failed, p50 %.0f", recent.Period, b.GetRequests(), b.GetFailed(),
				b.GetP50Milliseconds())
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}

		call(10, "failed", 5)
		expectAfter(270*time.Second, "4m30s: 10 calls, 10 failed, p50 1000")
		call(4, "allowed", .05)
		expectAfter(time.Minute, "5m30s: 14 calls, 10 failed, p50 1000")
		expectAfter(time.Minute, "5m30s: 4 calls, 0 failed, p50 50")
		expectAfter(time.Hour, "5m30s: 0 calls, 0 failed, p50 0")

		calls.Reset()
		times.Reset()
		call(1, "allowed", .5)
		expectAfter(0, "5m30s: 1 calls, 0 failed, p50 550")
	})
}
