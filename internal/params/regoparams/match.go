package regoparams

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/rules"
)

// Match is a constraint's spec.match. A field that is left out matches everything.
type Match struct {
	Kinds              KindSelectors            `json:"kinds,omitempty"`
	Scope              registrationv1.ScopeType `json:"scope,omitempty"`
	Namespaces         Globs                    `json:"namespaces,omitempty"`
	ExcludedNamespaces Globs                    `json:"excludedNamespaces,omitempty"`
	LabelSelector      *metav1.LabelSelector    `json:"labelSelector,omitempty"`
	NamespaceSelector  *metav1.LabelSelector    `json:"namespaceSelector,omitempty"`
	Name               Glob                     `json:"name,omitempty"`
}

// Validate returns an error that starts with the field at fault.
func (m Match) Validate() error {
	scopes := []registrationv1.ScopeType{
		"", registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope,
	}
	if !slices.Contains(scopes, m.Scope) {
		return fmt.Errorf("scope: %q is not Cluster, Namespaced or *", m.Scope)
	}
	if err := m.Namespaces.Validate(); err != nil {
		return fmt.Errorf("namespaces: %w", err)
	}
	if err := m.ExcludedNamespaces.Validate(); err != nil {
		return fmt.Errorf("excludedNamespaces: %w", err)
	}
	if err := m.Name.validate(); err != nil {
		return fmt.Errorf("name: %w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(m.LabelSelector); err != nil {
		return fmt.Errorf("labelSelector: %w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(m.NamespaceSelector); err != nil {
		return fmt.Errorf("namespaceSelector: %w", err)
	}
	return nil
}

// KindSelectors are a constraint's match.kinds. An empty list, here or in an item, stands for all.
type KindSelectors []KindSelector

// KindSelector selects each of its kinds in each of its groups.
type KindSelector struct {
	APIGroups []string `json:"apiGroups,omitempty"`
	Kinds     []string `json:"kinds,omitempty"`
}

// Selects reports whether one of the selectors takes in a kind.
func (list KindSelectors) Selects(kind schema.GroupKind) bool {
	lists := func(names []string, name string) bool { return len(names) == 0 || rules.Lists(names, name) }
	return len(list) == 0 || slices.ContainsFunc(list, func(s KindSelector) bool {
		return lists(s.APIGroups, kind.Group) && lists(s.Kinds, kind.Kind)
	})
}
