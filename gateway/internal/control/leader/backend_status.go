package leader

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// backendStatus returns the status that a Backend should have. If shouldWrite is false, the stored one is to stay.
func (f *facts) backendStatus(s *reconcile.BackendState) (status apis.Status, shouldWrite bool) {
	if f.hasConflict {
		return f.conflictStatus(s.Desired)
	}
	if s.Pending() {
		return status, false
	}
	status = f.summary(s)
	conditions := []metav1.Condition{f.ready(s)}
	if s.Desired.Spec.IsShadow() {
		conditions = append(conditions, f.shadowWarnings(s.Serving)...)
	} else if f.routing != nil {
		conditions = append(conditions, f.registered(s))
		if s.Serving != nil {
			conditions = append(conditions, f.warnings(s.Serving)...)
		}
	}
	if s.HasUnusedPodTemplates() {
		conditions = append(conditions, condition(apis.UnusedPodTemplates, true, "NoPodRule",
			"spec.podTemplates has no effect: no rule covers the creation of Pods"))
	}
	ready := conditions[0]
	if ready.Status != metav1.ConditionTrue {
		conditions = append(conditions, progress(ready))
	}
	status.Conditions = stamp(s.Desired.Generation, s.Desired.Status.Conditions, conditions)
	// The steps on the way to Ready are not worth a write each.
	before := f.stored(s, apis.Ready)
	return status, before == nil || before.Reason != apis.Progressing || ready.Reason != apis.Progressing
}

// summary returns a status without conditions.
func (f *facts) summary(s *reconcile.BackendState) apis.Status {
	status := apis.Status{Summary: apis.Summary{ObservedGeneration: s.Desired.Generation}}
	f.sign(&status.Summary)
	b := s.Serving
	switch {
	case b == nil:
		spec := &s.Desired.Spec
		b = backend.New(&apis.AdmissionBackend{
			Spec: apis.Spec{
				Roles: spec.Roles, Mode: spec.Mode, FailurePolicy: spec.FailurePolicy, ShadowOf: spec.ShadowOf,
			},
		}, nil, nil)
	case s.IsRecorded():
		status.Applied = s.Desired.Status.Applied
	default:
		status.Applied = s.Version()
	}
	status.Description = apis.NewDescription(b.Description)
	status.Subresources = b.FollowedNames()
	status.Mode = b.Mode
	status.FailurePolicy = registration.FailurePolicy(b)
	for _, role := range apis.RoleNames(b.Roles) {
		status.Roles = strings.TrimPrefix(status.Roles+","+string(role), ",")
	}
	return status
}

// conflictStatus returns a Backend's status while the webhook configurations are another installation's. It does not
// replace what that installation has written about the same generation, since it may serve the Backend too.
func (f *facts) conflictStatus(b *source.Backend) (status apis.Status, shouldWrite bool) {
	before := readyOf(&b.Status.Summary)
	ready := notReady(apis.RegistrationConflict, f.routing.Registered.Foreign)
	status = b.Status
	status.ObservedGeneration = b.Generation
	status.Conditions = stamp(b.Generation, b.Status.Conditions, []metav1.Condition{ready, progress(ready)})
	return status, before == nil || before.ObservedGeneration != b.Generation || f.hasPromised(&b.Status.Summary)
}

// stored returns a condition of the status if this gateway wrote it about the version in force, and otherwise nil.
func (f *facts) stored(s *reconcile.BackendState, kind string) *metav1.Condition {
	status := &s.Desired.Status
	if !f.wrote(&status.Summary) || status.ObservedGeneration != s.Desired.Generation || !s.IsRecorded() {
		return nil
	}
	return meta.FindStatusCondition(status.Conditions, kind)
}

// ready returns a Backend's Ready. It needs evidence to become true, and evidence against it to become false again.
// So a new leader, a silent replica or a change of other entries withdraws nothing.
func (f *facts) ready(s *reconcile.BackendState) metav1.Condition {
	spec := &s.Desired.Spec
	lacksOriginal := spec.IsShadow() && f.original(spec.ShadowOf) == nil
	// A shadow's server may refuse it only because there is no original to inherit params from.
	lacksParams := lacksOriginal && spec.InheritsParams() && errors.Is(s.Held, backend.ErrRefused)
	if s.Held != nil && !lacksParams {
		return notReady(reasonOf(s, s.Held), heldMessage(s))
	}
	if lacksOriginal {
		return notReady(apis.NoSuchBackend,
			"no AdmissionBackend "+spec.ShadowOf+" is in force that decides requests itself")
	}
	registers := f.routing != nil && !spec.IsShadow()
	if registers {
		if c := f.registered(s); !isTrue(&c) && c.Reason != apis.Progressing {
			return notReady(c.Reason, c.Message)
		}
	}
	promised := isTrue(f.stored(s, apis.Ready))
	switch {
	case s.Serving.Problem != nil:
		return notReady(reasonOf(s, s.Serving.Problem), s.Serving.Problem)
	case f.unreachable != nil:
		return notReady(apis.GatewayUnreachable, f.unreachable)
	// The status must hold the version first: a replica that starts later and cannot reach the server reads it there.
	case !s.IsRecorded():
		return notReady(apis.Progressing, progressing)
	}
	if err := f.checkReplicasServe(s.Fingerprint, s.Desired.Name, promised); err != nil {
		return notReady(apis.ReplicaBehind, err)
	}
	if !registers {
		return f.promise(apis.Routed)
	}
	_, written := f.written[s.Fingerprint]
	switch {
	case f.lacksEntry(s):
		return notReady(apis.Progressing, progressing)
	case promised, written && f.confirmed && !f.routing.Moving():
		return f.promise(apis.InForce)
	case written && f.unconfirmed != nil:
		return notReady(apis.GatewayUnreachable, f.unconfirmed)
	}
	return notReady(apis.Progressing, progressing)
}

const progressing = "it is on its way to the replicas and the apiserver"

// original returns the backend of that name if it gets calls that a shadow could get too, and otherwise nil.
func (f *facts) original(name string) *backend.Backend {
	for _, b := range f.backends {
		if b.Name() == name && b.Kind != backend.Offer {
			return b
		}
	}
	return nil
}

// checkReplicasServe returns an error if some replica might decide a request without a version of a backend.
func (f *facts) checkReplicasServe(fingerprint, name string, promised bool) error {
	isShared := f.written[fingerprint]
	lagging, err := f.laggingReplicas(promised, func(r *replica.Report) bool {
		return r.Serves(fingerprint) && (!isShared || r.Shares(name))
	})
	if len(lagging) > 0 {
		return errors.New("these replicas are not known to serve it: " + strings.Join(lagging, ", "))
	}
	return err
}

func heldMessage(s *reconcile.BackendState) string {
	b := s.Serving
	switch {
	case b == nil:
		return s.Held.Error()
	case b.Mode != s.Version().Spec.EffectiveMode():
		return fmt.Sprintf("generation %d stays in force, but in mode %s: %v", b.Revision.Generation, b.Mode, s.Held)
	}
	return fmt.Sprintf("generation %d stays in force as it was: %v", b.Revision.Generation, s.Held)
}

func reasonOf(s *reconcile.BackendState, err error) string {
	switch {
	case s.Desired.Invalid != nil, errors.Is(err, apis.ErrWrongRole):
		return apis.Invalid
	case errors.Is(err, backend.ErrRefused):
		return apis.ParamsRefused
	case errors.Is(err, backend.ErrNotInstalled):
		return apis.NotInstalled
	case errors.Is(err, registration.ErrEntryRefused):
		return apis.EntryRefused
	case errors.Is(err, registration.ErrUntried):
		return apis.NotRegistered
	}
	return apis.BackendNotReady
}

// lacksEntry reports whether the webhook configurations are known not to call the version in force: they have no
// entry for the Backend, or they agree with a plan that lacks this version.
func (f *facts) lacksEntry(s *reconcile.BackendState) bool {
	_, written := f.written[s.Fingerprint]
	return !f.routing.Registered.HasEntries(s.Serving) || f.written != nil && !written
}

// registered returns a Backend's condition Registered.
func (f *facts) registered(s *reconcile.BackendState) metav1.Condition {
	b := s.Serving
	_, written := f.written[s.Fingerprint]
	before := isTrue(f.stored(s, apis.Registered))
	switch {
	case b == nil:
		return condition(apis.Registered, false, "NotRouted", "no version of it has taken effect")
	case f.routing.Registered.Suspends(b):
		return condition(apis.Registered, false, apis.BreakGlass, registration.ErrSuspended)
	// A write that fails leaves a registered Backend registered, unless somebody else has changed the configurations.
	case f.unwritten != nil && (!before || !f.intact):
		return condition(apis.Registered, false, apis.NotRegistered, f.unwritten)
	case !written && !before, f.lacksEntry(s):
		return condition(apis.Registered, false, apis.Progressing, progressing)
	case f.routing.Conflicts[b.Name()] != "":
		return condition(apis.Registered, true, "VersionConflict",
			"it has an entry of its own, or it would be bypassed: "+f.routing.Conflicts[b.Name()])
	case f.routing.OrderConflicts[b.Name()] != "":
		return condition(apis.Registered, true, "OrderConflict",
			"it has an entry of its own, so its conflicts with other mutators go unseen and its denials are not "+
				"merged: "+f.routing.OrderConflicts[b.Name()])
	case b.Dedicated:
		return condition(apis.Registered, true, "Dedicated", "it has an entry of its own")
	}
	return condition(apis.Registered, true, "Shared", "its rules are in the shared entry")
}
