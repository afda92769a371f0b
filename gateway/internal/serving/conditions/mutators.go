package conditions

import (
	"slices"

	"k8s.io/utils/lru"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// cachedMutators is how many mutators keep their compiled conditions. Each has a webhook entry of its own.
const cachedMutators = 256

// PodMutators tells which mutators the apiserver would leave out for a Pod that it has not seen: that of a template.
type PodMutators struct {
	exemptNamespaces []string
	// compiled holds a match.Conditions for each backend.Revision.
	compiled *lru.Cache
}

// NewPodMutators takes the namespaces that the gateway's registration leaves out.
func NewPodMutators(exemptNamespaces []string) *PodMutators {
	return &PodMutators{exemptNamespaces: exemptNamespaces, compiled: lru.New(cachedMutators)}
}

// Skips reports whether the Pod's namespace is exempt from a mutator, or one of its matchConditions is false.
// A condition that cannot be compiled or evaluated is taken to hold.
func (m *PodMutators) Skips(mutator *backend.Backend, pod *review.Review) bool {
	if !mutator.IncludeExempt && slices.Contains(m.exemptNamespaces, pod.Request.GetNamespace()) {
		return true
	}
	if len(mutator.MatchConditions) == 0 || !mutator.CoversPods(backendv1.Role_ROLE_MUTATOR) {
		return false
	}
	conditions := m.conditionsOf(mutator)
	if conditions == nil {
		return false
	}
	skip, _ := conditions.IgnoringDryRun()(pod)
	return skip != ""
}

// conditionsOf returns nil if the mutator has no condition that can be evaluated.
func (m *PodMutators) conditionsOf(mutator *backend.Backend) match.Conditions {
	if cached, found := m.compiled.Get(mutator.Revision); found {
		return cached.(match.Conditions)
	}
	conditions, _, _ := Compile(mutator, false)
	m.compiled.Add(mutator.Revision, conditions)
	return conditions
}
