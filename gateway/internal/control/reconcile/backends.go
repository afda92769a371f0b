package reconcile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// backendVersions are the versions that a replica has of one Backend. Each may be nil.
type backendVersions struct {
	// object is the Backend as it was last written, and revision is its spec.
	object   *source.Backend
	revision revision
	// inherited are the params of a shadow's original.
	inherited *runtime.RawExtension

	desired, serving, recorded *version
	// lastMatched is the last recorded version that this replica has served too.
	lastMatched *version
}

// triedKeys returns the TrialKeys of the serving versions, whose entries need no further trial.
func triedKeys(backends map[string]backendVersions) sets.Set[string] {
	tried := sets.New[string]()
	for _, v := range backends {
		if v.serving != nil && !v.serving.config.Spec.IsShadow() {
			tried.Insert(v.serving.trialKey)
		}
	}
	return tried
}

func (a *activation) activateBackends() {
	for _, object := range shadowsLast(a.Desired.Backends) {
		v := a.previous.backends[object.Name]
		v.update(object, a.paramsOfOriginal(object))
		a.snapshot.States = append(a.snapshot.States, a.activateBackend(&v))
		a.next.backends[object.Name] = v
	}
	slices.SortFunc(a.snapshot.States, func(a, b BackendState) int {
		return cmp.Compare(a.Desired.Name, b.Desired.Name)
	})
}

// update takes in the object as it is now. One that was deleted and created again inherits no version.
func (v *backendVersions) update(object *source.Backend, inherited *runtime.RawExtension) {
	if v.object == object && v.inherited == inherited {
		return
	}
	if v.object != nil && v.object.UID != object.UID {
		*v = backendVersions{}
	}
	v.object = object
	v.inherited = inherited
	v.revision = newRevision(object.AdmissionBackend, object.Generation, &object.Spec).inheriting(inherited)
	v.recorded = v.readRecorded()
}

// activateBackend lets the desired version serve if it can, and otherwise keeps the serving one.
func (a *activation) activateBackend(v *backendVersions) BackendState {
	if a.mustServeRecorded(v) {
		v.serving = v.recorded
	}
	if v.recorded == v.serving {
		v.lastMatched = v.recorded
	}
	s := BackendState{Desired: v.object, Held: a.proposeDesired(v)}
	if s.Held == nil {
		v.serving = v.desired
	}
	if v.serving == nil {
		return s
	}
	// While an edit is held, the serving revision still follows its server's description.
	newest := a.withNewestDescription(v, v.serving.revision)
	if s.Held != nil && a.whyNotActivatable(v, newest) == nil {
		v.serving = newest
	}
	// A milder mode takes effect whatever else is wrong with an edit.
	o := a.observation(newest.revision)
	s.Serving = connect(v.serving, newest, o).CappedAt(v.object.Spec.Mode)
	if o.Description == nil && o.Problem != nil {
		s.Serving = s.Serving.FollowingRecorded(v.object.Status.Subresources)
	}
	s.Fingerprint = v.serving.fingerprint
	s.revision = v.serving.revision
	s.isRecorded = v.recorded != nil && v.recorded.fingerprint == s.Fingerprint
	return s
}

// mustServeRecorded reports whether the status knows better than this replica. That is so if the replica has just
// started, has missed a generation, or cannot reach a server that the leader can. With its own version it would let
// through what the leader has registered.
func (a *activation) mustServeRecorded(v *backendVersions) bool {
	switch {
	case v.recorded == nil || v.recorded == v.serving:
		return false
	case v.serving == nil:
		return true
	case v.recorded.id == v.serving.id:
		return v.recorded != v.lastMatched && a.needLink(v.recorded.revision).Problem != nil
	}
	generation := v.recorded.config.Generation
	missed := generation > v.serving.config.Generation && generation <= v.object.Generation
	return missed && !errors.Is(a.needLink(v.recorded.revision).Problem, errPending) && !a.mayFinishMove(v)
}

// proposeDesired compiles the desired version, and returns why it cannot replace the serving one, or nil.
func (a *activation) proposeDesired(v *backendVersions) error {
	if v.object.Invalid != nil {
		v.desired = nil
		return v.object.Invalid
	}
	v.desired = a.withNewestDescription(v, v.revision)
	if err := a.whyNotActivatable(v, v.desired); err != nil {
		return err
	}
	// This check holds only the desired version. One that serves or is recorded may come from an earlier release,
	// or its server may have dropped a role, and it must go on serving in the role that it has.
	return v.desired.config.Spec.CheckRoles(v.desired.backend.Roles)
}

// withNewestDescription returns the version of a revision with what its server says now. While the server is down,
// the serving description stands in, so that the backend does not vanish from the rules.
func (a *activation) withNewestDescription(v *backendVersions, r revision) *version {
	o := a.needLink(r)
	isCurrent := o.Problem == nil || errors.Is(o.Problem, backend.ErrCannotJudge)
	if isCurrent || v.serving == nil || v.serving.link != r.link && o.Description != nil {
		return v.versionOf(r, o.Description)
	}
	return v.versionOf(r, v.serving.backend.Description)
}

// whyNotActivatable returns why a version cannot serve yet, or nil.
func (a *activation) whyNotActivatable(v *backendVersions, candidate *version) error {
	o := a.observation(candidate.revision)
	isNewLink := v.serving == nil || v.serving.link != candidate.link
	switch {
	case errors.Is(o.Problem, errPending):
		return errPending
	case isNewLink && o.Refusal != nil:
		return o.Refusal
	case isNewLink && v.serving != nil && errors.Is(o.Problem, backend.ErrCannotJudge):
		return o.Problem
	case v.serving != nil && forgetsGrant(v.serving.backend, candidate.backend):
		return candidate.backend.Problem
	case isNewLink && !o.Usable && wasRefused(v.object):
		return fmt.Errorf("%w, and cannot be asked again: %w", backend.ErrRefused, o.Problem)
	case !candidate.backend.Known():
		return errors.Join(o.Problem, errUnknownRules)
	}
	if err := a.whyNotMoved(v.serving, candidate); err != nil {
		return err
	}
	if isNewLink && candidate.isOffer() {
		if err := a.checkInstalled(candidate); err != nil {
			return err
		}
	}
	if isNewLink && v.serving != nil && v.serving.isOffer() && candidate.isOffer() {
		if err := a.tryOfferEdit(v, candidate); err != nil {
			return err
		}
	}
	if a.Registered == nil || candidate == v.serving || a.tried.Has(candidate.trialKey) ||
		candidate.config.Spec.IsShadow() {
		return nil
	}
	return a.needTrial(candidate)
}

// forgetsGrant reports whether an edit gives a working Backend new params that ask for an include which it does not
// grant. As compiled, a version is blocked for no other reason. An edit that also removes a grant does not count,
// because the serving version would keep that grant while the edit is held.
func forgetsGrant(serving, edited *backend.Backend) bool {
	return edited.Blocked && !serving.Blocked && !bytes.Equal(edited.Params, serving.Params) &&
		edited.HasGrantsOf(serving)
}

// needTrial adds the trial of a version's webhook entries to the needs, and returns its result or errPending.
func (a *activation) needTrial(v *version) error {
	a.needs.Trials[v.trialKey] = v.backend
	if refusal, answered := a.Trials[v.trialKey]; answered {
		return refusal
	}
	return errPending
}

// wasRefused reports whether the status says that the server has refused the params of this generation.
// That keeps the edit out of force on a replica that starts while the server is down.
func wasRefused(b *source.Backend) bool {
	ready := meta.FindStatusCondition(b.Status.Conditions, apis.Ready)
	return ready != nil && ready.ObservedGeneration == b.Generation && ready.Reason == apis.ParamsRefused
}

// connect returns the backend of the serving version, with its link's caller and health. What it gets included
// follows the newest description, even while the rules of that description are held.
func connect(serving, newest *version, o Observation) *backend.Backend {
	b := serving.backend.WithCaller(o.Caller).WithNeedsOf(newest.backend).Reading(o.Reads).Promising(o.Promise)
	if b.Blocked {
		return b
	}
	return b.WithProblem(cmp.Or(o.Problem, b.Problem), !o.Usable)
}
