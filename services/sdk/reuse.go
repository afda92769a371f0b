package sdk

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// NotReusable takes back the promise of [Backend.ReuseAnswers] for the params that gave this handler, and overrides
// spec.reuseAnswers: no handler of these params is given an anonymous request.
// The operator is shown the reason, such as "it reads the user". An empty reason changes nothing.
func (h Handler) NotReusable(reason string) Handler {
	h.whyNotReusable = reason
	return h
}

// describeReuse describes for how long answers may be reused, or why they may not.
func (b *handlerSet) describeReuse(period time.Duration) {
	d := b.description
	for _, h := range b.handlers {
		if h.whyNotReusable != "" {
			d.WhyNotReusable = text(h.whyNotReusable)
			return
		}
	}
	// To read the cluster is no objection, since an operator may accept look-ups that are stale.
	if !slices.Contains(d.Include, backendv1.Include_INCLUDE_CLUSTER) {
		d.ReuseMillis = max(period.Milliseconds(), 0)
	}
}

// checkAnonymous fails an anonymous request if a handler objects to reuse. The gateway then sends the full one.
// It sends an anonymous one only if its description has come from another version of the backend.
func (b *handlerSet) checkAnonymous(request *backendv1.Request) error {
	if reason := b.description.WhyNotReusable; reason != "" && request.GetAnonymous() {
		return status.Error(codes.FailedPrecondition, "the request is anonymous, but "+reason)
	}
	return nil
}
