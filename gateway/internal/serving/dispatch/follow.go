package dispatch

import (
	"context"
	"sync"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	readsUnchanged match.Skip = "the write changes nothing that it reads of the parent"

	create = backendv1.Operation_OPERATION_CREATE
	update = backendv1.Operation_OPERATION_UPDATE

	// parentCopies is how many copies of a scaled parent a review holds: the one that is read, and each parentState.
	parentCopies = 4
)

// newParentStack builds the layers that judge the parent of a subresource, or returns nil if a backend follows none.
func (p *pipeline) newParentStack(b *backend.Backend) Evaluator {
	if len(b.Followed()) == 0 {
		return nil
	}
	background := p.options.Background
	var parent Evaluator = remote{b, routing.Validate}
	parent = background.withShadows(parent, p.table.ShadowsOf(b), routing.Validate)
	parent = withWaivers(parent, b.DenyingExisting()) // applies exceptions alone
	parent = parentWaiver{parent, b}
	parent = p.quotas.withQuota(parent, b)
	parent = selector{parent, b, routing.Validate}
	parent = ownScale{parent, b}
	parent = follow{parent, b}
	return background.withAudit(parent, b)
}

// follows reports whether a backend judges the parent of a request in place of the request. That is so if its rules
// leave the request out, as skip says, or cover it only for the sake of its mutator.
func follows(b *backend.Backend, request *backendv1.Request, skip match.Skip) bool {
	kind := subresource.Of(request)
	if kind == nil || !b.Follows(kind) {
		return false
	}
	return skip == match.Rules || skip == match.OutsideOffer || b.Validator().LeavesToMutator(request)
}

// follow runs the inner layers on the parent of a subresource, as it would be after the write.
// The backend must follow that subresource: see follows.
type follow struct {
	next    Evaluator
	backend *backend.Backend
}

func (e follow) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	p := s.phase.followedParent()
	if !p.hasChanges || !e.backend.Reads.Overlaps(p.changed) {
		return call.Skipped(e.backend, readsUnchanged)
	}
	operations, skip := e.operations(p)
	if skip != "" {
		return call.Skipped(e.backend, skip)
	}
	// The namespace is tested first, so that a parent that cannot be read fails no backend that is for other ones.
	if s.RulesOutNamespace(e.backend) {
		return call.Skipped(e.backend, match.NamespaceSelector)
	}
	p.loading.Do(func() { p.err = p.load() })
	if p.err != nil {
		return call.WithoutParent(e.backend, p.err)
	}

	var outcome verdict.Outcome
	for i, operation := range operations {
		next := e.next.Evaluate(ctx, p.subject(afterWrite, operation))
		if next.Result() == verdict.Denied || next.Result() == verdict.Failed {
			return next
		}
		if i == 0 || next.Result() == verdict.Waived {
			outcome = next
		}
	}
	return outcome
}

// operations returns those as which the parent is shown, or why there are none. A backend that covers updates is
// shown a creation too if it has a rule for that alone, since that rule would otherwise be bypassed.
func (e follow) operations(p *followedParent) ([]backendv1.Operation, match.Skip) {
	updateSkip := e.skipByRules(p.requests[update])
	createSkip := e.skipByRules(p.requests[create])
	switch {
	case updateSkip != "":
		return []backendv1.Operation{create}, createSkip
	case createSkip == "" && e.backend.Validator().HasCreationRule(p.kind):
		return []backendv1.Operation{update, create}, ""
	}
	return []backendv1.Operation{update}, ""
}

// skipByRules is call.SkipByRules for the backend's validator alone.
func (e follow) skipByRules(request *backendv1.Request) match.Skip {
	if e.backend.Validator().LeavesToMutator(request) {
		return match.Rules
	}
	return call.SkipByRules(e.backend, request)
}

// parentWaiver lifts the findings about a parent for which the write of its subresource is not to blame.
type parentWaiver struct {
	next    Evaluator
	backend *backend.Backend
}

func (e parentWaiver) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	outcome := e.next.Evaluate(ctx, s)
	if outcome.Result() != verdict.Denied {
		return outcome
	}
	p := s.phase.followedParent()
	judge := func(state parentState) *verdict.Outcome {
		return new(remote{e.backend, routing.Validate}.Evaluate(ctx, p.subject(state, s.Request().GetOperation())))
	}
	stored := judge(beforeWrite)
	outcome = verdict.WaiveUnchanged(outcome, stored, p.changed)
	if outcome.Result() == verdict.Denied && stored.Result() == verdict.Denied && p.scalesDown {
		outcome = verdict.WaiveExcess(outcome, stored, judge(withOneReplica))
	}
	return outcome
}

// ownScale ignores the failure of an unreachable validator for the scale from zero that brings a backend back.
type ownScale struct {
	next    Evaluator
	backend *backend.Backend
}

func (e ownScale) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	outcome := e.next.Evaluate(ctx, s)
	if p := s.phase.followedParent(); p.scalesFromZero {
		p.ownPods.waive(e.backend, &outcome, func() (string, error) {
			return s.findTemplateOwner(ctx, func(b *backend.Backend) bool { return b.Follows(p.kind) })
		})
	}
	return outcome
}

// parentState is one of the forms in which a parent is judged.
type parentState int

const (
	afterWrite parentState = iota
	beforeWrite
	// withOneReplica tells a rule against too many replicas, which a scale down helps to meet, from other rules.
	withOneReplica
)

// followedParent is the parent of a review's subresource, which all the validators that follow it share.
type followedParent struct {
	finding    sync.Once
	root       *Subject
	kind       *subresource.Kind
	requests   map[backendv1.Operation]*backendv1.Request
	changed    *reads.Set
	hasChanges bool

	loading call.Once
	err     error
	// scalesDown is set for a write that leaves fewer replicas, but more than one.
	scalesDown     bool
	scalesFromZero bool
	ownPods        ownPodLookup
	quota          quotaClaim

	mu       sync.Mutex
	objects  map[parentState]*jsondoc.Value
	subjects map[parentKey]*Subject
}

type parentKey struct {
	state     parentState
	operation backendv1.Operation
}

// followedParent returns the review's parent. It has no objects until a follow layer has loaded them.
func (ph *phase) followedParent() *followedParent {
	p := &ph.parent
	p.finding.Do(func() {
		written := ph.root.Request()
		p.root = ph.root
		p.kind = subresource.Of(written)
		p.requests = map[backendv1.Operation]*backendv1.Request{
			create: p.kind.ParentRequest(written, create), update: p.kind.ParentRequest(written, update),
		}
		p.subjects = map[parentKey]*Subject{}
		ph.root.Read(func(r *review.Review) { p.changed, p.hasChanges = p.kind.Changed(r) })
	})
	return p
}

// load takes the parent from the review, or for a Scale from the cluster. If that is edited after the read, the
// apiserver's write conflicts, and it runs admission again.
func (p *followedParent) load() error {
	var r *review.Review
	p.root.Read(func(written *review.Review) { r = written.Detach() })
	if !p.kind.IsScale() {
		p.objects = map[parentState]*jsondoc.Value{afterWrite: r.Object, beforeWrite: r.OldObject}
		return nil
	}
	parent, err := p.root.ReadWholeParent(parentCopies)
	if err != nil {
		return err
	}
	// The old count comes from the review, since a backend in Audit mode reads the parent after the write.
	before, after := subresource.Replicas(r.OldObject), subresource.Replicas(r.Object)
	p.scalesDown = 1 < after && after < before
	p.scalesFromZero = before == 0
	p.objects = map[parentState]*jsondoc.Value{
		afterWrite:     p.kind.Scaled(parent, after).Detach(),
		beforeWrite:    p.kind.Scaled(parent, before).Detach(),
		withOneReplica: p.kind.Scaled(parent, 1),
	}
	p.root.phase.result.ScaledParent = p.objects[beforeWrite]
	return nil
}

// subject returns the dry run that creates the parent in a state, or updates the stored parent to it.
func (p *followedParent) subject(state parentState, operation backendv1.Operation) *Subject {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := parentKey{state, operation}
	if p.subjects[key] == nil {
		r := &review.Review{
			APIVersion: p.root.Review().APIVersion, Request: p.requests[operation], Object: p.objects[state].Detach(),
		}
		if operation == update {
			r.OldObject = p.objects[beforeWrite].Detach()
		}
		p.subjects[key] = p.root.Derive(r)
	}
	return p.subjects[key]
}
