package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const inAuditMode match.Skip = "it is in Audit mode, so the review does not wait for it"

// audit queues the inner layers of a backend in Audit mode, and skips it in the review itself.
type audit struct {
	next       Evaluator
	backend    *backend.Backend
	background Queued
}

func (q Queued) withAudit(next Evaluator, b *backend.Backend) Evaluator {
	if b.Mode != apis.Audit {
		return next
	}
	return audit{next, b, q}
}

func (e audit) Evaluate(_ context.Context, s *Subject) verdict.Outcome {
	e.queue(s)
	return call.Skipped(e.backend, inAuditMode)
}

func (e audit) queue(s *Subject) {
	if e.background.skips(s) {
		return
	}
	e.background.postpone(s, e.backend, 0,
		func(ctx context.Context, later *Subject) (verdict.Outcome, *verdict.Comparison) {
			return e.next.Evaluate(ctx, later), nil
		})
}
