package dispatch

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const otherRole match.Skip = "it does not play this role"

// shadowed queues a call of each shadow of a backend. It lies inside the waivers,
// so that a shadow is compared with what the backend itself has answered.
type shadowed struct {
	next       Evaluator
	shadows    []*backend.Backend
	role       backendv1.Role
	background Queued
}

func (q Queued) withShadows(next Evaluator, shadows []*backend.Backend, role backendv1.Role) Evaluator {
	if len(shadows) == 0 {
		return next
	}
	return shadowed{next, shadows, role, q}
}

func (e shadowed) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	outcome := e.next.Evaluate(ctx, s)
	e.background.queueShadows(s, e.shadows, e.role, &outcome)
	return outcome
}

// queueShadows queues the shadows of a backend, if that has given a verdict on the subject.
func (q Queued) queueShadows(s *Subject, shadows []*backend.Backend, role backendv1.Role, outcome *verdict.Outcome) {
	if len(shadows) == 0 || outcome.Verdict == nil || q.skips(s) {
		return
	}
	for _, b := range shadows {
		original := &verdict.Original{
			Backend:    outcome.Backend,
			Denied:     outcome.Result() == verdict.Denied,
			Object:     outcome.Object.Detach(),
			SawSecrets: outcome.SawSecrets,
		}
		q.postpone(s, b, original.Object.Size(),
			func(ctx context.Context, later *Subject) (verdict.Outcome, *verdict.Comparison) {
				return compare(ctx, later, b, role, original)
			})
	}
}

// compare calls a shadow as a dry run, and returns how it relates to the original. A shadow that
// would not be called in the place of the original counts as allowing the object unchanged.
func compare(
	ctx context.Context, s *Subject, b *backend.Backend, role backendv1.Role, original *verdict.Original,
) (verdict.Outcome, *verdict.Comparison) {
	dryRun := *s.Review()
	dryRun.Request = proto.CloneOf(dryRun.Request)
	dryRun.Request.DryRun = true

	var outcome verdict.Outcome
	switch {
	case !b.Known():
		outcome.Policy = b.Policy
		outcome.Failure = &verdict.Failure{Cause: verdict.NotReady, Reason: string(call.UnknownRules)}
	case !b.Plays(role):
		outcome = call.Skipped(b, otherRole)
	default:
		outcome = selector{remote{b, role}, b, role}.Evaluate(ctx, s.Derive(&dryRun))
	}
	return outcome, original.Compare(&outcome, dryRun.Object, cmp.Or(outcome.Object, dryRun.Object))
}
