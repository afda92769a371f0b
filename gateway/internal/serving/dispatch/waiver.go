package dispatch

import (
	"context"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// waiver lifts the findings of a denial that an exception covers, or that are existing violations.
type waiver struct {
	next    Evaluator
	backend *backend.Backend
	// judgeStored asks the backend about what is stored.
	judgeStored func(context.Context, *Subject, *backend.Backend) precedent
}

// withWaivers is for the object of a review.
func withWaivers(next Evaluator, b *backend.Backend) Evaluator {
	return waiver{next, b, judgeStoredObjectOrOwner}.ifUsed()
}

// withTemplateWaivers is for the Pod that the workload of a review would make.
func withTemplateWaivers(next Evaluator, b *backend.Backend) Evaluator {
	return waiver{next, b, judgeStoredTemplate}.ifUsed()
}

func (e waiver) ifUsed() Evaluator {
	if len(e.backend.Exceptions) == 0 && !e.backend.AllowsExisting {
		return e.next
	}
	return e
}

// judgeStoredObjectOrOwner goes by its owner's template for a new Pod, and by the stored object for anything else.
func judgeStoredObjectOrOwner(ctx context.Context, s *Subject, b *backend.Backend) precedent {
	if isPod(s.Request()) && s.Request().GetOperation() == backendv1.Operation_OPERATION_CREATE {
		return judgeStoredTemplate(ctx, s, b)
	}
	return judgeStoredObject(ctx, s, b)
}

func isPod(request *backendv1.Request) bool {
	return request.GetResource().GetGroup() == "" && request.GetResource().GetResource() == "pods"
}

// precedent is a backend's outcome for what is stored, and how to compare that with the write. The zero value
// waives nothing.
type precedent struct {
	outcome  *verdict.Outcome
	baseline verdict.Baseline
}

// failedPrecedent waives nothing, and tells the requester why.
func failedPrecedent(cause verdict.Cause, reason string) precedent {
	return precedent{outcome: &verdict.Outcome{Failure: &verdict.Failure{Cause: cause, Reason: reason}}}
}

func (e waiver) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	denial := e.next.Evaluate(ctx, s)
	if denial.Result() != verdict.Denied {
		return denial
	}
	outcome := e.waive(s, denial, precedent{})
	// A finding that was dropped may have depended on more than the backend's view.
	if outcome.Result() != verdict.Denied || !e.backend.AllowsExisting || denial.FindingsDropped {
		return outcome
	}
	if stored := e.judgeStored(ctx, s, e.backend); stored.outcome != nil {
		return e.waive(s, denial, stored)
	}
	return outcome
}

func (e waiver) waive(s *Subject, denial verdict.Outcome, stored precedent) (outcome verdict.Outcome) {
	if e.backend.ReadsPinned {
		stored.baseline.Unchanged = append(slices.Clip(stored.baseline.Unchanged), e.backend.Reads)
	}
	s.Read(func(r *review.Review) {
		outcome = verdict.Waive(denial, verdict.Grounds{
			Review: r, Exceptions: verdict.Covering(e.backend.Exceptions, apis.Validator, r, s.phase.start),
			Stored: stored.outcome, Baseline: stored.baseline,
		})
	})
	return outcome
}
