package dispatch

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// leastFloor keeps healthy fail-open mutators at work when a requester sets a short deadline.
const leastFloor = 500 * time.Millisecond

// allowance shares a review's time among mutators, which run one after the
// other, so that hung fail-open ones cannot use up what a fail-closed one needs.
type allowance struct {
	left   time.Duration // of the review
	closed time.Duration // the timeouts of the fail-closed mutators still to come
	open   time.Duration // those of the fail-open ones
	// floor is what the fail-open mutators may still use even if the
	// fail-closed ones' timeouts add up to the whole review. Without it, a long
	// chain would switch off healthy fail-open mutators.
	floor time.Duration
}

func newAllowance(budget time.Duration, turns ...[]*backend.Backend) allowance {
	a := allowance{left: budget, floor: max(budget/10, min(budget/3, leastFloor))}
	for _, b := range slices.Concat(turns...) {
		if b.FailsClosed {
			a.closed += b.Timeout
		} else if b.Mode != apis.Audit {
			a.open += b.Timeout
		}
	}
	return a
}

// take returns how long the next mutator may run.
func (a *allowance) take(b *backend.Backend) time.Duration {
	if b.FailsClosed {
		a.closed -= b.Timeout
		return b.Timeout
	}
	if b.Mode == apis.Audit { // it runs later
		return b.Timeout
	}
	a.open -= b.Timeout
	spare := max(a.left-a.closed, a.floor)
	// It leaves the later fail-open mutators their timeouts, or at least half.
	return min(b.Timeout, max(spare-a.open, spare/2))
}

// spend records how long that mutator's turn took.
func (a *allowance) spend(b *backend.Backend, took time.Duration) {
	a.left -= took
	if !b.FailsClosed {
		a.floor -= took
	}
}
