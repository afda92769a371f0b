package chain

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// leastFloor keeps healthy fail-open mutators at work when a requester sets a short deadline.
const leastFloor = 500 * time.Millisecond

// timeBudget shares a review's time among mutators, which run one after the
// other, so that hung fail-open ones cannot use up what a fail-closed one needs.
type timeBudget struct {
	remaining time.Duration
	// These are the timeouts of the mutators whose turns are still to come.
	reservedFailClosed, reservedFailOpen time.Duration
	// floor is what the fail-open mutators may still use even if the
	// fail-closed ones' timeouts add up to the whole review. Without it, a long
	// chain would switch off healthy fail-open mutators.
	floor time.Duration
	// fits is set if the review has time for every mutator's whole timeout.
	fits bool
}

// TimeNeeded returns the time in which each mutator that covers a request gets its whole timeout.
func TimeNeeded(mutators []*backend.Backend, request *backendv1.Request) (needed time.Duration) {
	for _, b := range mutators {
		if call.SkipByRules(b, request) == "" {
			needed += b.TimeInChain()
		}
	}
	return needed
}

func newTimeBudget(total time.Duration, turns ...[]*backend.Backend) timeBudget {
	t := timeBudget{remaining: total, floor: max(total/10, min(total/3, leastFloor))}
	for _, b := range slices.Concat(turns...) {
		if b.FailsClosed {
			t.reservedFailClosed += b.Timeout
		} else if b.Mode != apis.Audit {
			t.reservedFailOpen += b.Timeout
		}
	}
	t.fits = t.reservedFailClosed+t.reservedFailOpen <= total
	return t
}

// begin ends the reservation of the mutator whose turn has come.
func (t *timeBudget) begin(b *backend.Backend) {
	if b.FailsClosed {
		t.reservedFailClosed -= b.Timeout
	} else if b.Mode != apis.Audit {
		t.reservedFailOpen -= b.Timeout
	}
}

// timeout returns how long a call of the mutator whose turn it is may take.
func (t *timeBudget) timeout(b *backend.Backend) time.Duration {
	if b.FailsClosed || b.Mode == apis.Audit {
		return b.Timeout
	}
	spare := max(t.remaining-t.reservedFailClosed, t.floor)
	// It leaves the later fail-open mutators their timeouts, or at least half.
	return min(b.Timeout, max(spare-t.reservedFailOpen, spare/2))
}

// timeoutOfRepeat returns how long a second call of that mutator may take. It leaves the later mutators
// their whole timeouts, unless they never had those.
func (t *timeBudget) timeoutOfRepeat(b *backend.Backend) time.Duration {
	if !t.fits {
		return t.timeout(b)
	}
	return min(b.Timeout, t.remaining-t.reservedFailClosed-t.reservedFailOpen)
}

// spend records time that has passed in that mutator's turn.
func (t *timeBudget) spend(b *backend.Backend, took time.Duration) {
	t.remaining -= took
	if !b.FailsClosed {
		t.floor -= took
	}
}

// spare returns the time that is left if the mutator whose turn it is, and all later ones, take their whole timeouts.
func (t *timeBudget) spare(b *backend.Backend) time.Duration {
	return t.remaining - t.timeout(b) - t.reservedFailClosed - t.reservedFailOpen
}
