package dispatch

import (
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// index finds the few backends of a route that might see a review, so that
// hundreds of others cost it nothing. Matching proper comes after.
type index struct {
	backends []*backend.Backend
	// positions lists backends by what their rules name, wildcards as they are.
	positions map[resource][]int
	// needs is, for each validator, one label that its objectSelector requires.
	needs []label
}

type resource struct{ group, name string }

type label struct{ key, value string }

func newIndex(role backendv1.Role, backends []*backend.Backend) *index {
	x := &index{backends: backends, positions: map[resource][]int{}, needs: make([]label, len(backends))}
	for i, b := range backends {
		add := func(r resource) { x.positions[r] = append(x.positions[r], i) }
		if !b.Known() {
			add(resource{rules.Any, rules.Any})
		}
		for _, rule := range b.Rules {
			for _, group := range rule.GetApiGroups() {
				for _, pattern := range rule.GetResources() {
					name, _, _ := strings.Cut(pattern, "/")
					add(resource{group, name})
				}
			}
		}
		// A mutator may yet be given the label, and a parent's are not in the review.
		if selector := b.Config.Spec.ObjectSelector; selector != nil && role == Validate && !b.Include.Has(review.Parent) {
			for key, value := range selector.MatchLabels {
				x.needs[i] = label{key, value}
			}
		}
	}
	return x
}

// candidates returns them in Backend order.
func (x *index) candidates(r *review.Review) []*backend.Backend {
	group, name := r.Request.GetResource().GetGroup(), r.Request.GetResource().GetResource()
	var found []int
	var now, before label // the objects' labels of the key that was last needed
	for _, key := range [...]resource{{group, name}, {group, rules.Any}, {rules.Any, name}, {rules.Any, rules.Any}} {
		for _, i := range x.positions[key] {
			need := x.needs[i]
			if need.key != "" && need.key != now.key {
				now = label{need.key, r.Object.Get("metadata", "labels", need.key).Text()}
				before = label{need.key, r.OldObject.Get("metadata", "labels", need.key).Text()}
			}
			if need.key == "" || need == now || need == before {
				found = append(found, i)
			}
		}
	}
	slices.Sort(found)
	found = slices.Compact(found)
	candidates := make([]*backend.Backend, len(found))
	for n, i := range found {
		candidates[n] = x.backends[i]
	}
	return candidates
}
