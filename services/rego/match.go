package rego

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/params/regoparams"
)

// matcher decides whether a constraint applies to a request, as Gatekeeper does.
type matcher struct {
	regoparams.Match
	objectLabels, namespaceLabels labels.Selector
}

// newMatcher returns an error that starts with the field at fault.
func newMatcher(spec regoparams.Match) (*matcher, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	return &matcher{
		Match: spec, objectLabels: selectorOf(spec.LabelSelector), namespaceLabels: selectorOf(spec.NamespaceSelector),
	}, nil
}

// selectorOf takes a valid selector, or nil for everything.
func selectorOf(spec *metav1.LabelSelector) labels.Selector {
	if spec == nil {
		return labels.Everything()
	}
	selector, _ := metav1.LabelSelectorAsSelector(spec)
	return selector
}

// matches reports whether the new object or the old one meets every criterion.
func (m *matcher) matches(r *review) (bool, error) {
	if !m.matchesKind(r) {
		return false, nil
	}
	if namespace := r.namespace(); namespace != "" {
		if m.NamespaceSelector != nil && r.namespaceObject == nil {
			return false, errors.New("the call lacks the Namespace that match.namespaceSelector needs")
		}
		if !m.matchesNamespace(namespace, metadataOf(r.namespaceObject).labels) {
			return false, nil
		}
	}
	return m.matchesObject(r, r.object) || r.oldObject != nil && m.matchesObject(r, r.oldObject), nil
}

func (m *matcher) matchesKind(r *review) bool {
	if namespaced := r.namespace() != ""; m.Scope == "Cluster" && namespaced || m.Scope == "Namespaced" && !namespaced {
		return false
	}
	return m.Kinds.Selects(schema.GroupKind{Group: r.request.Kind.Group, Kind: r.request.Kind.Kind})
}

func (m *matcher) matchesNamespace(name string, set labels.Set) bool {
	return (len(m.Namespaces) == 0 || m.Namespaces.Match(name)) && !m.ExcludedNamespaces.Match(name) &&
		m.namespaceLabels.Matches(set)
}

// matchesObject applies the criteria for namespaces to a Namespace itself. Other cluster-scoped objects meet them.
func (m *matcher) matchesObject(r *review, object any) bool {
	meta := metadataOf(object)
	if r.isNamespace() && !m.matchesNamespace(meta.name, meta.labels) {
		return false
	}
	return m.objectLabels.Matches(meta.labels) &&
		(m.Name == "" || m.Name.Matches(meta.name) || m.Name.MatchesGenerated(meta.generateName))
}

type metadata struct {
	name, generateName string
	labels             labels.Set
}

func metadataOf(object any) metadata {
	content, _ := object.(map[string]any)
	u := unstructured.Unstructured{Object: content}
	return metadata{u.GetName(), u.GetGenerateName(), u.GetLabels()}
}
