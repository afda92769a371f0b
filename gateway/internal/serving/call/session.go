// Package call makes one backend's call about one object. It matches the backend, makes its view, sends it,
// and verifies the reply. The validators in dispatch and the mutators in chain both use it.
package call

import (
	"context"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
)

// Session is what all the calls of one review share: its reads of the cluster, and its claim on memory.
type Session struct {
	lookups lookups
	claim   capacity.Claim
	// viewers counts the validators that are expected for each merged view.
	viewers map[*reads.Set]int
}

// NewSession begins a review that may take the time budget. A nil memory has no limit.
func NewSession(
	ctx context.Context, r *review.Review, budget time.Duration, cluster Cluster, memory *capacity.Capacity,
) *Session {
	return &Session{
		lookups: lookups{ctx: ctx, cluster: cluster, request: r.Request, timeout: budget / lookupShare},
		claim:   capacity.Claim{Of: memory},
	}
}

// Expect notes a validator that the review is going to run. It must come before the first call is made.
func (s *Session) Expect(b *backend.Backend) {
	if b.MergedView == nil {
		return
	}
	if s.viewers == nil {
		s.viewers = map[*reads.Set]int{}
	}
	s.viewers[b.MergedView]++
}

// Close gives back the memory of the session's views and replies.
func (s *Session) Close() {
	s.claim.Release()
}

// Metadata returns that of the review's namespace and of its parent as JSON, if a backend needed them read.
// No call may be in progress.
func (s *Session) Metadata() (namespace, parent []byte) {
	if namespace = s.lookups.namespace.json; namespace == nil {
		namespace = s.lookups.cachedNamespace.json
	}
	return namespace, s.lookups.parent.json
}
