package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func bindingKind(t *term) statusKind[*source.Binding] {
	return statusKind[*source.Binding]{
		objects: t.Cluster.Bindings,
		drafts: func(_ context.Context, s *reconcile.Snapshot, f *facts) ([]draft[*source.Binding], error) {
			return f.bindingDrafts(s), nil
		},
		// One namespace cannot fill a batch, so it cannot keep the others waiting.
		batchSize: 5 * apis.MaxBindingsInNamespace,
	}
}

func (f *facts) bindingDrafts(s *reconcile.Snapshot) []draft[*source.Binding] {
	if f.hasConflict {
		return nil
	}
	drafts := make([]draft[*source.Binding], len(s.BindingStates))
	for i := range s.BindingStates {
		state := &s.BindingStates[i]
		b := state.Desired
		drafts[i] = draft[*source.Binding]{
			object: b, stored: b.Status, condition: readyOf(&b.Status.Summary),
			claimedByOther: f.isClaimedByOther(&b.Status.Summary),
		}
		if status, shouldWrite := f.bindingStatus(state, s.State(b.Spec.BackendName)); shouldWrite {
			drafts[i].wanted = status
		}
		// A gateway withdraws its own status even if the offer has moved, so that the offer's gateway writes again.
		if errors.Is(state.Held, reconcile.ErrNoSuchOffer) && !f.wrote(&b.Status.Summary) {
			drafts[i].missingBackend = b.Spec.BackendName
		}
	}
	return drafts
}

// bindingStatus returns the status that a binding should have. If shouldWrite is false, the stored one is to stay.
// The offer is nil if this gateway has no Backend of that name.
func (f *facts) bindingStatus(
	s *reconcile.BindingState, offer *reconcile.BackendState,
) (status apis.BindingStatus, shouldWrite bool) {
	stored := &s.Desired.Status
	// Only the gateway that has the offer reports TooMany. Other gateways would write a status that differs from it.
	if s.Pending() || offer == nil && errors.Is(s.Held, reconcile.ErrTooMany) {
		return status, false
	}
	// The last version in force stays in the status while the offer is missing.
	status = apis.BindingStatus{
		Summary: apis.Summary{ObservedGeneration: s.Desired.Generation, Description: stored.Description},
		Applied: stored.Applied,
	}
	if offer != nil {
		f.sign(&status.Summary)
	}
	var warnings []metav1.Condition
	if b := s.Serving; b != nil {
		status.Roles = string(apis.Validator)
		status.Subresources = b.FollowedNames()
		status.Mode = b.Mode
		status.FailurePolicy = registration.FailurePolicy(b)
		status.Description = apis.NewDescription(b.Description)
		status.Applied = s.Version()
		warnings = bindingWarnings(s)
	}
	sameGeneration := stored.Applied != nil && stored.Applied.Generation == status.Applied.Generation
	isStored := sameGeneration && equality.Semantic.DeepEqual(stored.Description, status.Description)
	if isStored {
		status.Description = stored.Description
		status.Applied = stored.Applied
	}
	ready := f.bindingReady(s, offer, isStored)
	conditions := append([]metav1.Condition{ready}, warnings...)
	if !isTrue(&ready) {
		conditions = append(conditions, progress(ready))
	}
	status.Conditions = stamp(s.Desired.Generation, stored.Conditions, conditions)
	return status, true
}

// bindingReady returns a binding's Ready, which makes the same promise as a Backend's. The evidence about the
// webhook configurations comes from the offer's Ready.
func (f *facts) bindingReady(s *reconcile.BindingState, offer *reconcile.BackendState, isStored bool) metav1.Condition {
	b := s.Serving
	switch {
	case s.Held != nil && b == nil:
		return notReady(bindingReason(s, s.Held), s.Held)
	case s.Held != nil:
		return notReady(bindingReason(s, s.Held),
			fmt.Sprintf("generation %d stays in force, in mode %s: %v", b.Revision.Generation, b.Mode, s.Held))
	case b.Problem != nil:
		return notReady(bindingReason(s, b.Problem), b.Problem)
	case !isStored:
		return notReady(apis.Progressing, progressing)
	}
	stored := &s.Desired.Status.Summary
	promised := f.hasPromised(stored) && readyOf(stored).ObservedGeneration == s.Desired.Generation
	offerReady := f.stored(offer, apis.Ready)
	// The offer's other reasons withdraw no promise: while an edit is on its way or refused, the last version serves.
	uncalled := offerReady != nil &&
		slices.Contains([]string{apis.NotRegistered, apis.BreakGlass, apis.GatewayUnreachable, apis.GatewayStopped},
			offerReady.Reason)
	lacksEntry := f.routing != nil && !f.routing.Registered.HasEntries(offer.Serving)
	switch {
	case uncalled:
		return notReady(offerReady.Reason, offerReady.Message)
	case lacksEntry, !promised && !isTrue(offerReady):
		return notReady(apis.OfferNotReady, "its offer is not Ready")
	}
	if err := f.checkReplicasServe(s.Fingerprint, b.Name(), promised); err != nil {
		return notReady(apis.ReplicaBehind, err)
	}
	if f.routing == nil {
		return f.promise(apis.Routed)
	}
	return f.promise(apis.InForce)
}

func bindingReason(s *reconcile.BindingState, err error) string {
	switch {
	case errors.Is(err, reconcile.ErrNoSuchOffer):
		return apis.NoSuchBackend
	case errors.Is(err, reconcile.ErrOfferNotReady):
		return apis.OfferNotReady
	case errors.Is(err, reconcile.ErrNotOffered):
		return apis.NotOffered
	case errors.Is(err, reconcile.ErrTooMany):
		return apis.TooMany
	case s.Desired.Invalid != nil:
		return apis.Invalid
	case errors.Is(err, backend.ErrRefused):
		return apis.ParamsRefused
	case errors.Is(err, backend.ErrExceedsOffer):
		return apis.ExceedsOffer
	}
	return apis.BackendNotReady
}

func bindingWarnings(s *reconcile.BindingState) (warnings []metav1.Condition) {
	if s.Wider() != "" {
		warnings = append(warnings, condition(apis.WiderRules, true, "OutsideOffer",
			"its rules ask for "+s.Wider()+", which the offer does not cover"))
	}
	b := s.Serving
	coversAllPods := b.CoversPods(backendv1.Role_ROLE_VALIDATOR) && b.ObjectSelector == nil
	if b.FailsClosed && b.Endpoint.Tenancy == apis.TeamServer && coversAllPods {
		warnings = append(warnings, condition(apis.LockOutRisk, true, "OwnPods",
			"it fails closed on Pods: while its server is down it blocks that server's restart, "+
				"unless an objectSelector leaves those Pods out"))
	}
	return warnings
}
