package dispatch

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// The reviews that wait for one namespace's bindings may hold namespaceBytes, and those of all namespaces
	// allNamespacesBytes. Each counts for at least leastReviewBytes, and a larger one than namespaceBytes fits alone.
	namespaceBytes     = 2 << 20
	allNamespacesBytes = 16 * namespaceBytes
	leastReviewBytes   = 32 << 10
	// reserveBytes is each namespace's alone, for when the others have taken all the rest.
	reserveBytes = 256 << 10
	// A review above heavyBytes could fill the gateway alone, so it waits for a binding no longer than heavyTimeout.
	heavyBytes   = 8 << 20
	heavyTimeout = 500 * time.Millisecond
	// quotaWait evens out a burst. It is brief, since a review that waits holds its memory too.
	quotaWait = 250 * time.Millisecond
	// namespaceCalls is how many calls one namespace may have in a server that it shares with others.
	namespaceCalls = 4
)

// quotas are the shares of the gateway that the namespaces with bindings have. They outlast a change of the table.
// A binding in Audit mode takes nothing from them: its lane in the queue bounds it.
type quotas struct {
	all         *semaphore.Weighted
	byNamespace map[string]*namespaceQuota
}

// namespaceQuota is the share of one namespace.
type namespaceQuota struct {
	bytes, reserve, calls *semaphore.Weighted
	// all is shared with the other namespaces.
	all *semaphore.Weighted
}

// newQuotas keeps what it can of the previous quotas, which may be nil.
func newQuotas(backends []*backend.Backend, previous *quotas) *quotas {
	if previous == nil {
		previous = &quotas{all: semaphore.NewWeighted(allNamespacesBytes)}
	}
	q := &quotas{all: previous.all, byNamespace: map[string]*namespaceQuota{}}
	for _, b := range backends {
		if b.Kind != backend.Binding || q.byNamespace[b.Namespace] != nil {
			continue
		}
		own := previous.byNamespace[b.Namespace]
		if own == nil {
			own = &namespaceQuota{
				bytes:   semaphore.NewWeighted(namespaceBytes),
				reserve: semaphore.NewWeighted(reserveBytes),
				calls:   semaphore.NewWeighted(namespaceCalls),
				all:     q.all,
			}
		}
		q.byNamespace[b.Namespace] = own
	}
	return q
}

// of returns the quota that a backend's calls count against, or nil.
func (q *quotas) of(b *backend.Backend) *namespaceQuota {
	if b.Kind != backend.Binding || b.Mode == apis.Audit {
		return nil
	}
	return q.byNamespace[b.Namespace]
}

// limitCalls makes a binding wait for one of its namespace's places in a server that teams share.
func (q *quotas) limitCalls(b *backend.Backend) *backend.Backend {
	if own := q.of(b); own != nil && b.Endpoint.Tenancy == apis.TeamParams {
		return b.WithCaller(limitedCaller{next: b.Caller, calls: own.calls})
	}
	return b
}

// limitedCaller keeps one team's costly params from filling a server.
type limitedCaller struct {
	next  backend.Caller
	calls *semaphore.Weighted
}

func (c limitedCaller) Call(
	ctx context.Context, role backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	if c.calls.Acquire(ctx, 1) != nil {
		return backend.Reply{}, backend.Interrupted(ctx)
	}
	defer c.calls.Release(1)
	return c.next.Call(ctx, role, request)
}

// withinQuota runs the inner layers of a binding while the review holds memory of its namespace's share.
// Without room, the binding fails.
type withinQuota struct {
	next    Evaluator
	backend *backend.Backend
	quota   *namespaceQuota
}

func (q *quotas) withQuota(next Evaluator, b *backend.Backend) Evaluator {
	if own := q.of(b); own != nil {
		return withinQuota{next, b, own}
	}
	return next
}

func (e withinQuota) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	claim, counted := s.phase.claimFor(s)
	hold := claim.join()
	defer claim.leave()
	hold.acquiring.Do(func() {
		counted.Read(func(r *review.Review) {
			hold.weight = capacity.Weight(r.Object.Bytes()) + capacity.Weight(r.OldObject.Bytes())
		})
		hold.release = e.quota.acquire(ctx, min(max(hold.weight, leastReviewBytes), heavyBytes))
	})
	if hold.release == nil {
		failure := &verdict.Failure{Cause: verdict.Overloaded, Reason: "too many writes are waiting for bindings"}
		return verdict.Outcome{Policy: e.backend.Policy, Failure: failure}
	}
	if hold.weight > heavyBytes && e.backend.Timeout > heavyTimeout {
		return e.evaluateHeavy(ctx, s)
	}
	return e.next.Evaluate(ctx, s)
}

// claimFor returns the claim under which a binding judges a subject, and the objects that count for it. Those are
// the review's own, except that the parent of a Scale has a claim of its own: it is read later, and is far larger.
func (ph *phase) claimFor(s *Subject) (claim *quotaClaim, counted *Subject) {
	if s != ph.root && ph.root.Request().GetSubResource() == "scale" {
		return &ph.parent.quota, s
	}
	return &ph.quota, ph.root
}

// evaluateHeavy gives each call of the binding heavyTimeout. A call that needs longer
// fails closed, or else a requester could pass a fail-open binding by padding the object.
func (e withinQuota) evaluateHeavy(ctx context.Context, s *Subject) verdict.Outcome {
	timeout := heavyTimeout
	if e.backend.AllowsExisting { // It may be asked about the stored object too.
		timeout *= 2
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outcome := e.next.Evaluate(ctx, s)
	if failedOpenForTime(outcome) {
		outcome.FailsClosed = true
		outcome.Failure.Reason += "; it does not fail open, as the object is too large to wait for it"
	}
	return outcome
}

// quotaClaim is one review's part of its namespace's share. The first of its bindings takes it, and the last
// gives it back, so that a slow backend of the cluster's own costs the namespace nothing.
type quotaClaim struct {
	mu       sync.Mutex
	bindings int
	hold     *quotaHold
}

// quotaHold is what a review has taken of a share.
type quotaHold struct {
	acquiring call.Once
	// weight is what the review's objects count for. release is nil if there was no room for them.
	weight  int64
	release func()
}

func (c *quotaClaim) join() *quotaHold {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bindings == 0 {
		c.hold = &quotaHold{}
	}
	c.bindings++
	return c.hold
}

func (c *quotaClaim) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bindings--
	if c.bindings == 0 && c.hold.release != nil {
		c.hold.release()
	}
}

// acquire takes bytes of the namespace's share, and of that of all namespaces or else of its own reserve.
// It returns nil if there is no room.
func (q *namespaceQuota) acquire(ctx context.Context, weight int64) (release func()) {
	ctx, cancel := context.WithTimeout(ctx, quotaWait)
	defer cancel()
	own := min(weight, namespaceBytes)
	if q.bytes.Acquire(ctx, own) != nil {
		return nil
	}
	second := q.all
	if !q.all.TryAcquire(weight) {
		if weight <= reserveBytes {
			second = q.reserve
		}
		if second.Acquire(ctx, weight) != nil {
			q.bytes.Release(own)
			return nil
		}
	}
	return func() {
		second.Release(weight)
		q.bytes.Release(own)
	}
}
