package sdk

import (
	"slices"
	"time"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// NotReusable takes back the promise of [Backend.ReuseAnswers] for the params that gave this handler.
// The operator is shown the reason, such as "it reads the user". An empty reason changes nothing.
func (h Handler) NotReusable(reason string) Handler {
	h.whyNotReusable = reason
	return h
}

// describeReuse describes for how long answers may be reused, or why they may not.
func (b *binding) describeReuse(period time.Duration) {
	d := b.description
	for _, h := range b.handlers {
		if h.whyNotReusable != "" {
			d.WhyNotReusable = text(h.whyNotReusable)
			return
		}
	}
	if period > 0 && slices.Contains(d.Include, backendv1.Include_INCLUDE_CLUSTER) {
		d.WhyNotReusable = "it reads the cluster"
		return
	}
	d.ReuseMillis = max(period.Milliseconds(), 0)
}
