package dispatch

import (
	"time"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/config"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

// mutate calls the mutators in order, each on the output of the one before.
// It goes on after a refusal, so that the client hears every denial at once.
func (r *run) mutate(backends []*backend.Backend) {
	clock := newAllowance(time.Until(r.deadline), backends)
	for _, b := range backends {
		timeout, start := clock.take(b), time.Now()
		if c := r.prepare(b); c != nil {
			r.send(c, timeout)
			outcome, object := c.judge(r.review)
			if len(outcome.Changes) > 0 && b.Mode == config.Enforce {
				r.setObject(object)
			}
			r.result.Outcomes = append(r.result.Outcomes, outcome)
		}
		clock.spend(b, time.Since(start))
	}
}

func (r *run) setObject(object *jsondoc.Value) {
	r.review = r.review.WithObject(object)
	clear(r.prepared)
}
