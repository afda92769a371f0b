// Package traffic gives the calls and reviews of the last minutes, from samples of the metrics, and adds them up.
package traffic

import (
	"cmp"
	"slices"

	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// Sum adds up counts and latency buckets, and takes the percentiles from the merged buckets.
// A part may be nil. If all are, so is the sum.
func Sum(parts ...*gatewayv1.Traffic) *gatewayv1.Traffic {
	if !slices.ContainsFunc(parts, func(part *gatewayv1.Traffic) bool { return part != nil }) {
		return nil
	}
	sum := &gatewayv1.Traffic{}
	counts := map[[2]float64]uint32{}
	for _, part := range parts {
		sum.Requests += part.GetRequests()
		sum.Denied += part.GetDenied()
		sum.Failed += part.GetFailed()
		sum.FailedOpen += part.GetFailedOpen()
		for _, bucket := range part.GetLatency() {
			counts[[2]float64{bucket.GetFromMilliseconds(), bucket.GetToMilliseconds()}] += bucket.GetCount()
		}
	}
	for bounds, count := range counts {
		if count > 0 {
			sum.Latency = append(sum.Latency,
				&gatewayv1.LatencyBucket{FromMilliseconds: bounds[0], ToMilliseconds: bounds[1], Count: count})
		}
	}
	slices.SortFunc(sum.Latency, func(a, b *gatewayv1.LatencyBucket) int {
		return cmp.Or(cmp.Compare(a.ToMilliseconds, b.ToMilliseconds),
			cmp.Compare(a.FromMilliseconds, b.FromMilliseconds))
	})
	sum.P50Milliseconds = quantile(0.5, sum.Latency)
	sum.P99Milliseconds = quantile(0.99, sum.Latency)
	return sum
}

// quantile interpolates within the bucket that holds the rank, as Prometheus does. Without buckets it returns 0.
func quantile(q float64, buckets []*gatewayv1.LatencyBucket) float64 {
	total := 0.0
	for _, bucket := range buckets {
		total += float64(bucket.Count)
	}
	rank := q * total
	for _, bucket := range buckets {
		count := float64(bucket.Count)
		if rank <= count {
			return bucket.FromMilliseconds + (bucket.ToMilliseconds-bucket.FromMilliseconds)*rank/count
		}
		rank -= count
	}
	return 0
}
