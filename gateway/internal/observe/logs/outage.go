package logs

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// longestWrite is above the 34 s after which the apiserver ends a write.
const longestWrite = 35 * time.Second

// outage tells whether a write that is refused now may have failed open in an earlier review.
type outage struct {
	lastFailedOpen atomic.Pointer[time.Time]
	// hasUnreadyBackend is set while a fail-open backend in Enforce mode is not ready.
	// Writes may then fail open on another replica.
	hasUnreadyBackend atomic.Bool
}

func (o *outage) noteFailedOpen() {
	o.lastFailedOpen.Store(new(time.Now()))
}

func (o *outage) setBackends(backends []*backend.Backend) {
	o.hasUnreadyBackend.Store(slices.ContainsFunc(backends, func(b *backend.Backend) bool {
		return b.Problem != nil && b.Mode == apis.Enforce && !b.FailsClosed && b.Kind != backend.Offer
	}))
}

func (o *outage) isOngoing() bool {
	last := o.lastFailedOpen.Load()
	return o.hasUnreadyBackend.Load() || last != nil && time.Since(*last) < longestWrite
}
