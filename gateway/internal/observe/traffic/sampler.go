package traffic

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// The oldest sample is five to six minutes old.
const (
	sampleEvery = time.Minute
	keptSamples = 6
)

// Sampler keeps samples of the metrics, so that it can subtract an old one from their present values.
// That costs a review nothing, and the process about as much as one more scrape a minute.
type Sampler struct {
	metrics prometheus.Gatherer

	mu      sync.Mutex
	samples []sample // the oldest first
}

type sample struct {
	time   time.Time
	values map[series]value // without those that are zero
}

// series identifies a time series. One that is dropped with its Backend, and made anew, has another creation time.
type series struct {
	metric, backend string
	// labels has the values of the other labels, each between slashes.
	labels  string
	created int64
}

// value is that of a counter or of a histogram.
type value struct {
	count   uint64
	buckets []bucket
}

type bucket struct {
	upperSeconds float64
	cumulative   uint64
}

// Recent is the traffic of a period that ends now.
type Recent struct {
	Period  time.Duration
	Reviews *gatewayv1.Traffic
	// Backends lacks those that have had no request.
	Backends map[string]*gatewayv1.Traffic
}

// An offer's reusedAnswers are among its bindingCalls too.
const bindingCalls, reusedAnswers = "admitgate_binding_calls_total", "admitgate_backend_reused_answers_total"

// readers turn the increase of each sampled metric into traffic.
var readers = map[string]func(labels string, increase value) *gatewayv1.Traffic{
	"admitgate_reviews_total":                 readOutcomes,
	"admitgate_review_duration_seconds":       readLatency,
	"admitgate_backend_call_duration_seconds": readLatency,
	"admitgate_binding_call_duration_seconds": readLatency,
	bindingCalls: readOutcomes,
	"admitgate_backend_calls_total": func(labels string, increase value) *gatewayv1.Traffic {
		calls := readOutcomes(labels, increase)
		calls.Denied = 0 // The metric of denials has them, and those of reused answers too.
		return calls
	},
	reusedAnswers: func(_ string, increase value) *gatewayv1.Traffic {
		return &gatewayv1.Traffic{Requests: uint32(increase.count)}
	},
	"admitgate_backend_denials_total": func(_ string, increase value) *gatewayv1.Traffic {
		return &gatewayv1.Traffic{Denied: uint32(increase.count)}
	},
	"admitgate_failed_open_writes_total": func(_ string, increase value) *gatewayv1.Traffic {
		return &gatewayv1.Traffic{FailedOpen: uint32(increase.count)}
	},
}

func readOutcomes(labels string, increase value) *gatewayv1.Traffic {
	t := &gatewayv1.Traffic{Requests: uint32(increase.count)}
	switch {
	case strings.Contains(labels, "/denied/"), strings.Contains(labels, "/refused/"):
		t.Denied = t.Requests
	case strings.Contains(labels, "/failed/"):
		t.Failed = t.Requests
	}
	return t
}

// readLatency puts what lies beyond the last bound into a bucket without width at that bound.
func readLatency(_ string, increase value) *gatewayv1.Traffic {
	t := &gatewayv1.Traffic{}
	var lower bucket
	add := func(upper bucket) {
		t.Latency = append(t.Latency, &gatewayv1.LatencyBucket{
			FromMilliseconds: 1000 * lower.upperSeconds, ToMilliseconds: 1000 * upper.upperSeconds,
			Count: uint32(upper.cumulative - lower.cumulative),
		})
		lower = upper
	}
	for _, b := range increase.buckets {
		add(b)
	}
	add(bucket{upperSeconds: lower.upperSeconds, cumulative: increase.count})
	return t
}

// NewSampler returns a sampler for metrics that have counted nothing yet.
func NewSampler(metrics prometheus.Gatherer) *Sampler {
	return &Sampler{metrics: metrics, samples: []sample{{time: time.Now()}}}
}

// Run takes samples until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sampleEvery):
		}
		next := s.take()
		s.mu.Lock()
		s.samples = slices.Delete(append(s.samples, next), 0, max(0, len(s.samples)+1-keptSamples))
		s.mu.Unlock()
	}
}

// Recent returns the traffic since the oldest sample.
func (s *Sampler) Recent() Recent {
	s.mu.Lock()
	oldest := s.samples[0]
	s.mu.Unlock()
	now := s.take()
	recent := Recent{
		Period: now.time.Sub(oldest.time), Reviews: &gatewayv1.Traffic{}, Backends: map[string]*gatewayv1.Traffic{},
	}
	isOffer := map[string]bool{}
	for id := range now.values {
		if id.metric == bindingCalls {
			isOffer[id.backend] = true
		}
	}
	for id, v := range now.values {
		increase := v.since(oldest.values[id])
		if increase.count == 0 || id.metric == reusedAnswers && isOffer[id.backend] {
			continue
		}
		part := readers[id.metric](id.labels, increase)
		if id.backend == "" {
			recent.Reviews = Sum(recent.Reviews, part)
		} else {
			recent.Backends[id.backend] = Sum(recent.Backends[id.backend], part)
		}
	}
	return recent
}

func (s *Sampler) take() sample {
	families, _ := s.metrics.Gather() // After a fault of some collector it still returns the others.
	taken := sample{time: time.Now(), values: map[series]value{}}
	for _, family := range families {
		if readers[family.GetName()] == nil {
			continue
		}
		for _, metric := range family.GetMetric() {
			if id, v := read(family.GetName(), metric); v.count > 0 {
				taken.values[id] = v
			}
		}
	}
	return taken
}

func read(name string, metric *dto.Metric) (series, value) {
	id := series{metric: name, labels: "/"}
	for _, label := range metric.GetLabel() {
		if label.GetName() == "backend" {
			id.backend = label.GetValue()
		} else {
			id.labels += label.GetValue() + "/"
		}
	}
	if counter := metric.GetCounter(); counter != nil {
		id.created = counter.GetCreatedTimestamp().AsTime().UnixNano()
		return id, value{count: uint64(counter.GetValue())}
	}
	histogram := metric.GetHistogram()
	id.created = histogram.GetCreatedTimestamp().AsTime().UnixNano()
	v := value{count: histogram.GetSampleCount()}
	for _, b := range histogram.GetBucket() {
		v.buckets = append(v.buckets, bucket{upperSeconds: b.GetUpperBound(), cumulative: b.GetCumulativeCount()})
	}
	return id, v
}

// since returns the increase over an earlier value of the same series, which may be the zero value.
func (v value) since(earlier value) value {
	increase := value{count: v.count - earlier.count, buckets: slices.Clone(v.buckets)}
	for i, b := range earlier.buckets {
		increase.buckets[i].cumulative -= b.cumulative
	}
	return increase
}
