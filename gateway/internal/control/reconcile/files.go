package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

// errFrozen marks a Backend as invalid for one activation. That keeps its serving revision, which still follows its
// server's description and a milder mode.
var errFrozen = errors.New("its serving version is already chosen")

// ActivateFiles is Activate for files, which take effect as a whole.
//
// It calls Activate twice. The first call is a rehearsal, which shows what would happen if each object took effect
// alone. From that it chooses which versions serve: the new ones, or else the old ones. The second call serves them.
func ActivateFiles(previous State, in Inputs) (State, *Snapshot, Needs) {
	r := rehearse(previous, in)
	chosen, files := r.state, in.Desired
	if previous.ready && r.isBlocked() {
		chosen, files = previous, previous.files
	} else {
		chosen.backends = r.servingNewVersions()
	}
	chosen.routes = previous.routes

	objects := objectsOf(in.Desired, files, chosen)
	in.Desired = &source.Desired{Backends: frozen(objects), Bindings: files.Bindings, Exceptions: files.Exceptions}
	next, s, needs := Activate(chosen, in)
	needs.merge(r.needs)

	if !previous.ready {
		// An offer may serve only in the second call, and then so do its bindings.
		r.unbound = unboundIn(s)
	}
	for i := range s.States {
		name := s.States[i].Desired.Name
		s.States[i].Desired, s.States[i].Held = objects[name], r.held[name]
	}
	r.report(s)
	s.Ready = previous.ready || !s.pending && !r.blocksStart()
	s.Guard = nil // It guards the bindings of a cluster.
	s.links = needs.Links
	next.ready, next.files, next.offerEdits = s.Ready, files, r.state.offerEdits
	return next, s, needs
}

// rehearsal is the result of activating each object of some files alone.
type rehearsal struct {
	files    *source.Desired
	previous State
	state    State
	needs    Needs
	// held says, by name, why a Backend cannot take effect. unbound are the bindings that cannot.
	held    map[string]error
	unbound []BindingState
}

func rehearse(previous State, in Inputs) *rehearsal {
	if !previous.ready {
		// At the start there is no last good version to keep. So a server's refusal holds nothing back,
		// and is only a problem of its backend.
		previous.backends = nil
		in.Observations = withoutRefusals(in.Observations, in.Desired.Backends)
	}
	state, s, needs := Activate(previous, in)
	r := &rehearsal{
		files: in.Desired, previous: previous, state: state, needs: needs, held: map[string]error{},
		unbound: unboundIn(s),
	}
	for i := range s.States {
		name := s.States[i].Desired.Name
		if err := whyNotLoadable(&in, state.backends[name].desired, s.States[i].Held); err != nil {
			r.held[name] = err
		}
	}
	return r
}

func withoutRefusals(all map[LinkID]Observation, backends []*source.Backend) map[LinkID]Observation {
	all = maps.Clone(all)
	for _, b := range backends {
		link := LinkOf(&b.Spec)
		if o, made := all[link]; made {
			o.Refusal = nil
			all[link] = o
		}
	}
	return all
}

// whyNotLoadable returns why the desired version of a Backend in a file cannot take effect, or nil. It is given why a
// cluster would hold that version, and differs only for a server that has not described it.
func whyNotLoadable(in *Inputs, desired *version, held error) error {
	if desired == nil || errors.Is(held, errPending) {
		return held
	}
	// The rules of a fail-closed backend must be known, and an earlier description is not enough.
	o := in.observation(desired.revision)
	if desired.backend.FailsClosed && !desired.config.Spec.Pinned() && o.Description == nil {
		return cmp.Or(o.Refusal, o.Problem, held)
	}
	// A fail-open one takes effect without its rules, and is not called until it has them.
	if errors.Is(held, errUnknownRules) {
		return nil
	}
	return held
}

// unboundIn returns the bindings that cannot take effect. It leaves out those that fail open and lack only their
// server, since their calls would be ignored anyway.
func unboundIn(s *Snapshot) []BindingState {
	return slices.DeleteFunc(slices.Clone(s.BindingStates), func(b BindingState) bool {
		if !errors.Is(b.Held, errUnknownRules) || b.Pending() {
			return b.Held == nil
		}
		offer := s.State(b.Desired.Spec.BackendName).Serving
		return !offer.CappedAt(b.Desired.Spec.Mode).FailsClosed
	})
}

// isTolerated reports whether a Backend serves although it is held. That is so for one with a setting for a role that
// it lacks, unless a reload adds or changes it: a gateway must start with the files that an earlier release served.
// It is also so for a shadow whose server has rejected the params that it inherits, which must not hold its original.
func (r *rehearsal) isTolerated(name string) bool {
	if v := r.state.backends[name]; v.desired != nil && v.object.Spec.InheritsParams() &&
		!errors.Is(r.held[name], errPending) && !errors.Is(r.held[name], apis.ErrWrongRole) {
		return true
	}
	if !errors.Is(r.held[name], apis.ErrWrongRole) {
		return false
	}
	serving := r.previous.backends[name].serving
	return !r.previous.ready || serving != nil && serving.id == r.state.backends[name].revision.id
}

// isBlocked reports whether some object keeps the files from replacing those that serve.
func (r *rehearsal) isBlocked() bool {
	for name := range r.held {
		if !r.isTolerated(name) {
			return true
		}
	}
	return len(r.unbound) > 0
}

// blocksStart reports whether some object keeps a replica from getting ready. A fail-open Backend does not.
func (r *rehearsal) blocksStart() bool {
	for name := range r.held {
		if !r.isTolerated(name) && r.state.backends[name].object.Spec.FailsClosed() {
			return true
		}
	}
	return len(r.unbound) > 0
}

// servingNewVersions returns the Backends with their desired versions serving. At the start some may be held.
// A fail-closed one then serves all the same, because it must not be missing.
func (r *rehearsal) servingNewVersions() map[string]backendVersions {
	backends := maps.Clone(r.state.backends)
	for name, v := range backends {
		if r.held[name] == nil || r.isTolerated(name) || v.object.Spec.FailsClosed() {
			v.serving = v.desired
			backends[name] = v
		}
	}
	return backends
}

// objectsOf returns the Backends of the newest files by name. While older files serve, it adds those that only they
// have, because a Backend that is held may be meant to replace them.
func objectsOf(newest, serving *source.Desired, chosen State) map[string]*source.Backend {
	objects := map[string]*source.Backend{}
	for _, b := range serving.Backends {
		if v := chosen.backends[b.Name]; v.serving != nil {
			// This may be from files in between, and have a milder mode.
			objects[b.Name] = &source.Backend{AdmissionBackend: v.object.AdmissionBackend}
		}
	}
	for _, b := range newest.Backends {
		objects[b.Name] = b
	}
	return objects
}

func frozen(objects map[string]*source.Backend) []*source.Backend {
	var backends []*source.Backend
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		backends = append(backends,
			&source.Backend{AdmissionBackend: objects[name].AdmissionBackend, Invalid: errFrozen})
	}
	return backends
}

// report says in a snapshot what keeps the files from taking effect.
func (r *rehearsal) report(s *Snapshot) {
	s.pending = slices.ContainsFunc(s.States, func(b BackendState) bool { return b.Pending() })
	errs := heldBackends(s.States)
	for _, b := range r.unbound {
		if b.Pending() {
			s.pending = true
		} else {
			errs = append(errs, fmt.Errorf("binding %s: %w", b.Desired.Key(), b.Held))
		}
	}
	s.held = cmp.Or(r.files.Err, errors.Join(errs...))
	if s.held == nil && s.pending {
		s.held = errPending
	}
	s.misconfigured = r.files.Err != nil || len(r.held) > 0 || len(r.unbound) > 0
}

// merge adds the needs of another activation.
func (n *Needs) merge(other Needs) {
	maps.Copy(n.Links, other.Links)
	maps.Copy(n.Trials, other.Trials)
	n.recheckIn(other.Recheck)
}
