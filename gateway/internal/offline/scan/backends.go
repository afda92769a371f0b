package scan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/netdiag"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// prepare returns the Backends in Backend order, matching as they would behind a registration, and then the bindings.
// One that cannot be called is Blocked.
func (s *survey) prepare() (backends []*backend.Backend) {
	for i := range s.snapshot.States {
		state := &s.snapshot.States[i]
		spec := &state.Desired.Spec
		if spec.IsShadow() {
			s.note(state.Desired.Name + " judged nothing: it is a shadow of " + spec.ShadowOf + ".")
			continue
		}
		if spec.IsOffer() && state.Serving != nil {
			s.note(state.Desired.Name + " is an offer, so only its bindings judge.")
			continue
		}
		b, problem := s.usable(state.Serving, state.Held)
		if problem != nil {
			b = blocked(state, problem)
		}
		backends = append(backends, b.WithExemptions())
	}
	slices.SortFunc(backends, backend.Compare)
	for i := range s.snapshot.BindingStates {
		state := &s.snapshot.BindingStates[i]
		b, problem := s.usable(state.Serving, state.Held)
		if problem != nil && staysOutOfForce(state) {
			s.note(state.Desired.Key() + " would stay out of force: " + problem.Error())
			continue
		}
		if problem != nil {
			b = s.blockedBinding(state, problem)
		}
		backends = append(backends, b)
	}
	return backends
}

// staysOutOfForce reports whether a binding is stored but does not serve, and the gateway would go on refusing it.
// Such a binding decides no write, so it is no gap. A binding from a file has no status.
func staysOutOfForce(state *reconcile.BindingState) bool {
	status := &state.Desired.Status
	if status.ObservedGeneration == 0 || status.Mode != "" || state.Serving != nil {
		return false
	}
	refusals := []error{
		state.Desired.Invalid, backend.ErrRefused, backend.ErrExceedsOffer, reconcile.ErrTooMany,
		reconcile.ErrNotOffered,
	}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(state.Held, refusal) })
}

// usable returns a backend with its matchConditions, or why it cannot be called.
func (s *survey) usable(b *backend.Backend, held error) (*backend.Backend, error) {
	switch {
	case b == nil:
		return nil, held
	case b.Blocked || !b.Known() || errors.Is(b.Problem, backend.ErrRefused):
		return nil, cmp.Or(b.Problem, errors.New("its rules are not known"))
	}
	if isUnknown(s.User) && (slices.ContainsFunc(b.MatchConditions, readsUser) || s.hidesWriters(b)) {
		return s.forUnknownUser(b)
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

// blockedBinding has only the name and the mode of a binding, and whether it may judge templates.
func (s *survey) blockedBinding(state *reconcile.BindingState, problem error) *backend.Backend {
	config := &apis.AdmissionBackend{
		ObjectMeta: metav1.ObjectMeta{Name: state.Desired.Key()},
		Spec:       apis.Spec{Mode: state.Desired.Spec.Mode.CappedBy(apis.Enforce)},
	}
	if offer := s.snapshot.State(state.Desired.Spec.BackendName); offer != nil {
		config.Spec.PodTemplates = offer.Desired.Spec.PodTemplates
	}
	return backend.New(config, nil, nil).InRole(routing.Validate).WithProblem(problem, true)
}

// enlist adds the backends that may play a role to the report, and returns those that can be called.
// Each of the others is a gap, unless it would judge nothing in the scanned namespace.
func (s *survey) enlist(backends []*backend.Backend, role backendv1.Role) (callable []*backend.Backend) {
	for _, b := range backends {
		if !b.MayPlay(role) {
			continue
		}
		s.addBackend(Backend{Name: b.Name(), Mode: b.Mode, Help: b.Help, Category: s.categoryOf(b)})
		if !b.Blocked {
			callable = append(callable, b)
		} else if !s.sparesNamespace(b) {
			s.addGap(Gap{Backend: b.Name(), Message: verdict.Line(s.describeProblem(b), maxMessage)})
		}
	}
	return callable
}

// sparesNamespace reports whether the scan is of one namespace, and a backend's spec certainly leaves that one out.
func (s *survey) sparesNamespace(b *backend.Backend) bool {
	state := s.snapshot.State(b.Name())
	if s.Namespace == "" || state == nil || state.Desired.Invalid != nil {
		return false
	}
	spec := &state.Desired.Spec
	if s.exempts(s.Namespace) && !spec.IncludeExempt {
		return true
	}
	if spec.NamespaceSelector == nil || len(s.namespaceLabels) == 0 {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.NamespaceSelector)
	return err == nil && !selector.Matches(s.namespaceLabels)
}

// describeProblem says why a backend cannot be called, and how to reach a server whose name only its cluster knows.
// A published report gets no advice, and nor does a binding, which --use cannot name.
func (s *survey) describeProblem(b *backend.Backend) string {
	if !errors.Is(b.Problem, netdiag.ErrUnresolved) || !s.Quote || NamespaceOf(b.Name()) != "" {
		return b.Problem.Error()
	}
	return fmt.Sprintf("%v. From outside the cluster, start kubectl port-forward and add --use %s=127.0.0.1:PORT",
		b.Problem, b.Name())
}

// categoryLabel is the label of an AdmissionBackend that names the category of its results.
const categoryLabel = apis.Group + "/category"

func (s *survey) categoryOf(b *backend.Backend) string {
	category := "Cluster policies"
	if NamespaceOf(b.Name()) != "" {
		category = "Team policies"
	}
	if state := s.snapshot.State(cmp.Or(b.Offer, b.Name())); state != nil {
		return cmp.Or(state.Desired.Labels[categoryLabel], category)
	}
	return category
}

// NamespaceOf returns the namespace in the name of a binding, and "" for the name of a Backend.
func NamespaceOf(name string) string {
	if namespace, _, bound := strings.Cut(name, "/"); bound {
		return namespace
	}
	return ""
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
