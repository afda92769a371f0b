package reconcile

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// These put a binding out of force, whatever it was before.
var (
	ErrNoSuchOffer   = errors.New("there is no AdmissionBackend of that name")
	ErrOfferNotReady = errors.New("no version of its offer is in force")
	ErrNotOffered    = errors.New("the Backend is not offered to this namespace")
	ErrTooMany       = errors.New("there are too many bindings")
)

// bindingVersions are the versions that a replica has of one binding. Each may be nil.
type bindingVersions struct {
	// object is the binding as it was last written.
	object *source.Binding

	// desired is compiled only once its server has described it.
	desired *bindingRevision
	// serving is kept while the binding is out of force, as when its offer is missing.
	serving *bindingVersion
	// recorded and recordedDescription are what the object's status holds.
	recorded            *apis.AppliedBinding
	recordedDescription *backendv1.DescribeResponse
}

func keyOf(b *source.Binding) types.NamespacedName {
	return types.NamespacedName{Namespace: b.Namespace, Name: b.Name}
}

// versionsOf returns the versions that a binding starts this activation with. One that was deleted and created
// again, or that names another offer, inherits none.
func (a *activation) versionsOf(object *source.Binding) bindingVersions {
	v := a.previous.bindings[keyOf(object)]
	if v.object == object {
		return v
	}
	if v.object != nil && (v.object.UID != object.UID || v.object.Spec.BackendName != object.Spec.BackendName) {
		v = bindingVersions{}
	}
	v.object = object
	v.recorded = nil
	v.recordedDescription = object.Status.Description.Proto()
	if v.recordedDescription != nil {
		v.recorded = object.Status.Applied
	}
	return v
}

// activateBindings puts each binding under its offer as that serves now. No binding holds back a replica's start.
func (a *activation) activateBindings() {
	s := a.snapshot
	count := &bindingCount{byNamespace: map[string]int{}}
	audiences := map[string]audience{}
	s.BindingStates = make([]BindingState, 0, len(a.Desired.Bindings))
	for _, object := range slices.SortedFunc(slices.Values(a.Desired.Bindings), compareSeniority) {
		v := a.versionsOf(object)
		offer := s.State(object.Spec.BackendName)
		state := BindingState{Desired: object, Held: cmp.Or(count.add(object.Namespace), whyNotBindable(offer))}
		if state.Held == nil {
			if audiences[offer.Desired.Name] == nil {
				audiences[offer.Desired.Name] = newAudience(&offer.config.Spec, &offer.Desired.Spec)
			}
			state.Held = a.whyNotOffered(object, audiences[offer.Desired.Name])
		}
		if state.Held == nil {
			state = a.activateBinding(&v, offer)
		}
		if state.Serving != nil {
			s.Bindings = append(s.Bindings, state.Serving)
		}
		s.BindingStates = append(s.BindingStates, state)
		a.next.bindings[keyOf(object)] = v
	}
	slices.SortFunc(s.Bindings, backend.Compare)
	s.Guard = newGuard(count, s)
}

// compareSeniority orders the bindings for the limits, so that a new one cannot take the place of one in force.
func compareSeniority(a, b *source.Binding) int {
	rank := func(b *source.Binding) int {
		if b.Status.Applied == nil {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// activateBinding lets the desired version serve if it can, and otherwise keeps the serving one.
func (a *activation) activateBinding(v *bindingVersions, offer *BackendState) BindingState {
	terms := a.next.backends[offer.Desired.Name].serving
	if v.mustServeRecorded() {
		v.serving = newBindingRevision(v.object, *v.recorded, terms).compile(v.recordedDescription)
	}
	if v.serving != nil && !v.serving.isUnder(terms) {
		v.serving = newBindingRevision(v.object, v.serving.own, terms).compile(v.serving.backend.Description)
	}
	s := BindingState{Desired: v.object, Held: v.object.Invalid}
	if s.Held == nil && (v.serving == nil || !v.serving.isOf(v.object)) {
		s.Held = a.serveDesired(v, terms)
	}
	if v.serving == nil {
		return s
	}

	o := a.needLink(v.serving.revision)
	if o.Problem == nil {
		v.serving = v.serving.withDescription(o.Description)
	} else if v.recorded != nil && v.recorded.Generation == v.serving.own.Generation {
		v.serving = v.serving.withDescription(v.recordedDescription)
	}
	// A milder mode takes effect whatever else is wrong with an edit.
	b := v.serving.backend.Under(offer.Serving, v.serving.own.Spec.Mode.CappedBy(v.object.Spec.Mode))
	b = b.WithCaller(o.Caller).Reading(o.Reads).Promising(o.Promise)
	if o.Description == nil && o.Problem != nil {
		b = b.FollowingRecorded(v.object.Status.Subresources)
	}
	if !b.Blocked {
		// The offer fixes what is included, so a call need not wait for a description.
		b = b.WithProblem(o.Problem, o.Caller == nil || errors.Is(o.Refusal, backend.ErrInvalidDescription))
	}
	s.Serving = b
	s.Fingerprint = v.serving.fingerprint
	s.own = &v.serving.own
	s.wider = v.serving.wider
	return s
}

// mustServeRecorded reports whether the status has a later generation than this replica. That is so if the replica
// has just started, or cannot reach a server that the leader can.
func (v *bindingVersions) mustServeRecorded() bool {
	return v.recorded != nil && v.recorded.Generation <= v.object.Generation &&
		(v.serving == nil || v.serving.own.Generation < v.recorded.Generation)
}

// serveDesired makes the desired version the serving one, or returns why it cannot be.
func (a *activation) serveDesired(v *bindingVersions, offer *version) error {
	if v.desired == nil || !v.desired.isOf(v.object) || !v.desired.isUnder(offer) {
		own := apis.AppliedBinding{Generation: v.object.Generation, Spec: v.object.Spec}
		v.desired = newBindingRevision(v.object, own, offer)
	}
	if v.serving != nil && v.serving.link == v.desired.link {
		v.serving = v.desired.compile(v.serving.backend.Description)
		return nil
	}
	o := a.needLink(v.desired.revision)
	if o.Refusal != nil {
		return o.Refusal
	}
	if o.Description == nil {
		return errors.Join(o.Problem, errUnknownRules)
	}
	candidate := v.desired.compile(o.Description)
	problem := candidate.backend.Reading(o.Reads).Problem
	if problem == nil {
		v.serving = candidate
	}
	return problem
}
