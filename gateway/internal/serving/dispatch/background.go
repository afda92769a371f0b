package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Background is what becomes of the calls that decide nothing: those of shadows and of backends in Audit mode.
// It is Queued or Inline.
type Background interface {
	withAudit(next Evaluator, b *backend.Backend) Evaluator
	withShadows(next Evaluator, shadows []*backend.Backend, role backendv1.Role) Evaluator
	forChain(s *Subject) chain.Queue
}

// Inline is the Background of a simulation. It calls a backend in Audit mode with the others, and no shadow.
type Inline struct{}

func (Inline) withAudit(next Evaluator, _ *backend.Backend) Evaluator { return next }

func (Inline) withShadows(next Evaluator, _ []*backend.Backend, _ backendv1.Role) Evaluator {
	return next
}

func (Inline) forChain(*Subject) chain.Queue { return chain.NoQueue{} }

// Queued is the Background of a gateway. It makes the calls after the review has been answered,
// and they take nothing that a review could need.
type Queued struct {
	// Auditor runs the calls of the cluster's own backends, and TeamAuditor those of bindings.
	Auditor, TeamAuditor Auditor
	// Capacity bounds the views and replies of the calls that are running. Nil has no limit.
	Capacity *capacity.Capacity
}

// Auditor runs calls off the request path.
type Auditor interface {
	// Skips reports whether a user's requests are never audited.
	Skips(username string) bool
	// Offer takes or drops a call that holds size bytes until it has run, and never blocks.
	// The call returns nil if the backend turns out not to match.
	Offer(ctx context.Context, lane string, size int, call func(context.Context) *QueuedResult)
}

const (
	// envelopeBytes is a generous guess at what a waiting call holds besides its objects.
	envelopeBytes = 2 << 10
	// queuedTimeouts is the time of a queued call, in timeouts of its backend. It also covers the reads
	// of the cluster, the mutators of a template, and the call about the stored object.
	queuedTimeouts = 4
)

// skips reports whether a subject is one of the gateway's own requests.
// Those are never queued, so that a report of a call cannot cause another.
func (q Queued) skips(s *Subject) bool {
	return q.Auditor.Skips(s.Request().GetUserInfo().GetUsername())
}

// queuedCall makes a call off the request path. Only a shadow's has a comparison.
type queuedCall func(context.Context, *Subject) (verdict.Outcome, *verdict.Comparison)

// postpone queues evaluate once the review has been decided, for the subject as it stands now.
// heldBytes is what evaluate holds besides the subject.
func (q Queued) postpone(s *Subject, b *backend.Backend, heldBytes int, evaluate queuedCall) {
	current := s.Review()
	ph := s.phase
	ph.after(func(ctx context.Context) {
		own := current.Detach()
		size := envelopeBytes + heldBytes + len(own.Object.Bytes()) + len(own.OldObject.Bytes())
		if incoming := ph.result.Review.Object; current.Object != incoming { // It holds on to the request's body too.
			size += len(incoming.Bytes())
		}
		// The call must not keep the phase alive, and with it all that the review holds.
		p := ph.pipeline
		route := ph.result.Route
		decision := verdict.Decision{Refusal: ph.result.Decision.Refusal}

		auditor, lane := q.laneOf(b)
		auditor.Offer(ctx, lane, size, func(ctx context.Context) *QueuedResult {
			budget := queuedTimeouts * b.Timeout
			ctx, cancel := context.WithTimeout(replyroom.OffRequestPath(ctx), budget)
			defer cancel()
			later := p.newPhase(ctx, route, own, budget, q.Capacity)
			defer later.session.Close()
			later.result = Result{Route: route, Review: own, Object: own.Object, Decision: decision}
			outcome, comparison := evaluate(ctx, later.root)
			later.result.setOutcomes([]verdict.Outcome{outcome})
			result := later.finish(ctx)
			if len(result.Outcomes)+len(result.TemplateMutations) == 0 && comparison == nil {
				return nil
			}
			return &QueuedResult{Result: result, Comparison: comparison}
		})
	})
}

// laneOf gives each of the cluster's own backends a lane, and the bindings of a namespace one together.
func (q Queued) laneOf(b *backend.Backend) (Auditor, string) {
	if b.Kind == backend.Binding {
		return q.TeamAuditor, b.Namespace + "/"
	}
	return q.Auditor, b.Name()
}

func (q Queued) forChain(s *Subject) chain.Queue {
	return chainQueue{q, s}
}

// chainQueue gives a mutator's calls the layers that a validator's have.
type chainQueue struct {
	Queued
	subject *Subject
}

// Audit implements chain.Queue.
func (q chainQueue) Audit(b *backend.Backend) bool {
	if q.subject.RulesOut(b) == "" {
		var mutator Evaluator = remote{b, routing.Mutate}
		mutator = q.withShadows(mutator, q.subject.phase.pipeline.table.ShadowsOf(b), routing.Mutate)
		audit{selector{mutator, b, routing.Mutate}, b, q.Queued}.queue(q.subject)
	}
	return true
}

// Shadow implements chain.Queue.
func (q chainQueue) Shadow(b *backend.Backend, outcome *verdict.Outcome) {
	q.queueShadows(q.subject, q.subject.phase.pipeline.table.ShadowsOf(b), routing.Mutate, outcome)
}
