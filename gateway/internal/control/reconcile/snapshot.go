// Package reconcile turns the desired Backends, and what their servers and the cluster say, into the snapshot that a
// replica serves. One loop does so, on every replica, by the pure function Activate.
//
// A version of a Backend or a binding is one generation of its spec, with its server's description. A replica knows
// up to three versions of each object:
//
//   - The desired version is the one that was last written.
//   - The serving version is the one that decides requests on this replica.
//   - The recorded version is the one that the leader has stored, in status.applied and status.description.
//
// A desired version that cannot serve is held, and the serving one stays.
package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
)

var (
	// errPending holds a version for the moment in which an answer is on its way.
	errPending = errors.New("a backend has not answered yet")
	// errUnknownRules holds a version whose server has never described it.
	errUnknownRules = errors.New("its roles and rules are not known yet")
)

// Snapshot is all that a replica serves and reports at one moment. It never changes.
type Snapshot struct {
	// Ready is set once the first Backends have taken effect, and stays set.
	Ready bool
	// States has every Backend, by name.
	States []BackendState
	// Backends are those that serve and are registered, in Backend order. Each but an offer has its connection.
	Backends []*backend.Backend
	// Shadows are the other Backends that serve.
	Shadows []*backend.Backend
	// BindingStates has every binding, and Bindings those that serve.
	BindingStates []BindingState
	Bindings      []*backend.Backend
	// Guard keeps a cluster's bindings within their limits. It is nil while there is neither an offer nor a binding.
	Guard *backend.Backend
	// Exceptions has every exception, by name. Each backend holds its own too.
	Exceptions []*source.Exception
	// Removed are the routes of backends that have gone, and that the apiserver may still call.
	Removed []routing.Route
	// Routing is nil unless the gateway registers.
	Routing *Routing

	held                   error
	pending, misconfigured bool
	// links are those that the activation needs.
	links map[LinkID]WantedLink
}

// BackendState is how one Backend stands.
type BackendState struct {
	// Desired is the Backend as it was last written.
	Desired *source.Backend
	// Serving is the serving version, or nil. Fingerprint stands for its generation and its description.
	Serving     *backend.Backend
	Fingerprint string
	// Held says why the desired version does not serve, or why its spec needs an edit although it does.
	Held error

	// revision is what Serving was compiled from.
	revision
	isRecorded bool
}

// Pending reports whether the Backend waits for an answer that is on its way.
func (s *BackendState) Pending() bool {
	return isPending(s.Held, s.Serving)
}

// IsRecorded reports whether the Backend's status holds the serving version, from where any replica can take it.
func (s *BackendState) IsRecorded() bool {
	return s.isRecorded
}

// Version returns the serving version, as a status records it. That is without any params that it inherits.
func (s *BackendState) Version() *apis.Applied {
	applied := &apis.Applied{Generation: s.config.Generation, Spec: s.config.Spec}
	if s.inherits {
		applied.Spec.Params = nil
	}
	return applied
}

// HasUnusedPodTemplates reports whether a serving validator has podTemplates, and no rule for the creation of Pods.
// That is only worth a warning: its rules may depend on its params, and the others must stay in force.
func (s *BackendState) HasUnusedPodTemplates() bool {
	b := s.Serving
	return b != nil && b.PodTemplates != "" && b.Known() && b.Plays(routing.Validate) && !b.JudgesTemplates()
}

// BindingState is how one binding stands.
type BindingState struct {
	// Desired is the binding as it was last written.
	Desired *source.Binding
	// Serving is the serving version, or nil. Fingerprint stands for its generation and its description.
	Serving     *backend.Backend
	Fingerprint string
	// Held says why the desired version does not serve.
	Held error

	own   *apis.AppliedBinding
	wider string
}

// Pending reports whether the binding waits for an answer that is on its way.
func (s *BindingState) Pending() bool {
	return isPending(s.Held, s.Serving)
}

// Serves reports whether a version serves, and nothing is known to keep its calls from arriving.
func (s *BindingState) Serves() bool {
	b := s.Serving
	return b != nil && (b.Problem == nil || !b.Blocked && errors.Is(b.Problem, errPending))
}

// Version returns the serving version, as a status records it.
func (s *BindingState) Version() *apis.AppliedBinding {
	return s.own
}

// Wider names a write that the serving rules ask for and the offer does not cover, or returns "".
func (s *BindingState) Wider() string {
	return s.wider
}

func isPending(held error, serving *backend.Backend) bool {
	return errors.Is(held, errPending) || serving != nil && errors.Is(serving.Problem, errPending)
}

// Pending reports whether a replica that starts would wait for an answer that is on its way.
func (s *Snapshot) Pending() bool {
	return s.pending
}

// HasRegistrationConflict reports whether the webhook configurations are another installation's.
func (s *Snapshot) HasRegistrationConflict() bool {
	return s.Routing != nil && s.Routing.Registered.Foreign != nil
}

// Held returns why the desired Backends are not all in force, or nil.
func (s *Snapshot) Held() error {
	return errors.Join(s.held, s.Routing.err())
}

// heldBackends returns why each Backend is held, unless it only waits for an answer.
func heldBackends(states []BackendState) (errs []error) {
	for i := range states {
		if s := &states[i]; s.Held != nil && !s.Pending() {
			errs = append(errs, fmt.Errorf("backend %s: %w", s.Desired.Name, s.Held))
		}
	}
	return errs
}

// Current reports whether the configuration is right and in force. In a cluster,
// a Backend whose server is yet to come is no fault of the configuration.
func (s *Snapshot) Current() bool {
	return !s.misconfigured && s.Routing.err() == nil
}

// Deciding returns what decides a request: the serving backends, in Backend order, and then the bindings.
func (s *Snapshot) Deciding() []*backend.Backend {
	return slices.Concat(s.Backends, s.Bindings)
}

// servingBackends returns the backends of the states: the shadows by name, and the others in Backend order.
func (s *Snapshot) servingBackends() (backends, shadows []*backend.Backend) {
	for i := range s.States {
		b := s.States[i].Serving
		if b == nil {
			continue
		}
		if b.Kind == backend.Shadow {
			shadows = append(shadows, b)
		} else {
			backends = append(backends, b)
		}
	}
	slices.SortFunc(backends, backend.Compare)
	return backends, shadows
}

// Waiting returns the names of the Backends of which no version serves.
func (s *Snapshot) Waiting() []string {
	var names []string
	for i := range s.States {
		if s.States[i].Serving == nil {
			names = append(names, s.States[i].Desired.Name)
		}
	}
	return names
}

// Connections returns the number of endpoints in use.
func (s *Snapshot) Connections() int {
	endpoints := sets.New[string]()
	for id := range s.links {
		endpoints.Insert(id.endpoint)
	}
	return endpoints.Len()
}

// State returns the Backend of that name, or nil.
func (s *Snapshot) State(name string) *BackendState {
	i, found := slices.BinarySearchFunc(s.States, name, func(state BackendState, name string) int {
		return cmp.Compare(state.Desired.Name, name)
	})
	if !found {
		return nil
	}
	return &s.States[i]
}
