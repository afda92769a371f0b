package scan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// prepare returns the Backends in Backend order, matching as they would behind a registration, and then the bindings.
// A Backend that cannot be called is Blocked, and such a binding is a gap.
func (s *scanner) prepare(snapshot *reconcile.Snapshot) (backends []*backend.Backend) {
	for i := range snapshot.States {
		state := &snapshot.States[i]
		spec := &state.Desired.Spec
		if spec.IsShadow() {
			s.note(state.Desired.Name + " judged nothing: it is a shadow of " + spec.ShadowOf + ".")
			continue
		}
		if spec.IsOffer() && state.Serving != nil {
			s.note(state.Desired.Name +
				" is an offer. Only its bindings judge: those in --backends, or else those in the namespace of -n.")
			continue
		}
		b, problem := s.usable(state.Serving, state.Held)
		if problem != nil {
			b = blocked(state, problem)
		}
		backends = append(backends, b.WithExemptions())
	}
	slices.SortFunc(backends, backend.Compare)
	for i := range snapshot.BindingStates {
		state := &snapshot.BindingStates[i]
		if b, problem := s.usable(state.Serving, state.Held); problem != nil {
			s.addBackend(state.Desired.Key(), state.Desired.Spec.Mode.CappedBy(apis.Enforce))
			s.addGap(Gap{Backend: state.Desired.Key(), Message: verdict.Line(problem.Error(), maxMessage)})
		} else {
			backends = append(backends, b)
		}
	}
	return backends
}

// usable returns a backend with its matchConditions, or why it cannot be called.
func (s *scanner) usable(b *backend.Backend, held error) (*backend.Backend, error) {
	switch {
	case b == nil:
		return nil, held
	case b.Blocked || !b.Known() || errors.Is(b.Problem, backend.ErrRefused):
		return nil, cmp.Or(b.Problem, errors.New("its rules are not known"))
	}
	b, notes, err := conditions.Attach(b, s.Quote)
	s.note(notes...)
	return b, err
}

// blocked has the roles and rules that are known of a backend, from itself or else from the gateway.
func blocked(state *reconcile.BackendState, problem error) *backend.Backend {
	config := state.Desired.AdmissionBackend
	var description *backendv1.DescribeResponse
	if state.Desired.Invalid != nil {
		config = &apis.AdmissionBackend{ObjectMeta: config.ObjectMeta, Spec: apis.Spec{Mode: config.Spec.Mode}}
	} else if state.Serving != nil && state.Serving.Description != nil {
		description = state.Serving.Description
	} else if config.Generation == config.Status.ObservedGeneration {
		description = config.Status.Description.Proto()
	}
	return backend.New(config, description, nil).WithProblem(problem, true)
}

// validators returns those that can be called, all on the shared route. Any other that may validate is a gap.
func (s *scanner) validators(backends []*backend.Backend) []*backend.Backend {
	var validators []*backend.Backend
	for _, b := range backends {
		if !b.MayPlay(routing.Validate) {
			continue
		}
		s.addBackend(b.Name(), b.Mode)
		if b.Blocked {
			s.addGap(Gap{Backend: b.Name(), Message: verdict.Line(b.Problem.Error(), maxMessage)})
			continue
		}
		// Every violation that a scan finds is an existing one.
		validators = append(validators, routing.Share(b).InRole(routing.Validate).DenyingExisting())
	}
	return validators
}

// mutators returns those that make a template into the Pod that is judged, each where a
// registration would place it. All fail closed, since without one it is another Pod.
func mutators(backends []*backend.Backend) []*backend.Backend {
	var mutators []*backend.Backend
	for _, b := range backends {
		if b.Plays(routing.Mutate) {
			mutators = append(mutators, b.InRole(routing.Mutate).FailingClosed())
		}
	}
	mutators, _ = routing.Place(mutators, nil)
	return mutators
}
