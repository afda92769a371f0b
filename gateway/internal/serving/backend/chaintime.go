package backend

import (
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// TimeInChain returns the time that a review needs so that each call of a mutator can take its whole timeout.
// A review does not wait for one in Audit mode.
func (b *Backend) TimeInChain() time.Duration {
	switch {
	case b.Mode == apis.Audit:
		return 0
	case b.Mutation.Reinvoke:
		return 2 * b.Timeout
	}
	return b.Timeout
}
