package registration

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// keepAddedTerms copies into an entry, and returns, the exclusions that another controller has added to its
// namespaceSelector, as AKS does. If the gateway removed them, the two would rewrite it without end.
func keepAddedTerms(e *entry, live []entry) (kept []string) {
	i := slices.IndexFunc(live, func(other entry) bool { return other.Name == e.Name })
	if i < 0 || live[i].NamespaceSelector == nil {
		return nil
	}
	var accepted []metav1.LabelSelectorRequirement
	for _, term := range live[i].NamespaceSelector.MatchExpressions {
		if hasTerm(e.NamespaceSelector.MatchExpressions, term) {
			accepted = append(accepted, term)
		} else if excludesSome(term) {
			accepted = append(accepted, term)
			kept = append(kept, fmt.Sprint(e.Name, ": ", term.Key, " ", term.Operator, " ", term.Values))
		}
	}
	for _, planned := range e.NamespaceSelector.MatchExpressions {
		if !hasTerm(accepted, planned) {
			return nil
		}
	}
	e.NamespaceSelector = &metav1.LabelSelector{
		MatchLabels: e.NamespaceSelector.MatchLabels, MatchExpressions: accepted,
	}
	return kept
}

// excludesSome reports whether a term leaves out only namespaces that are marked for it. All have the name label.
func excludesSome(term metav1.LabelSelectorRequirement) bool {
	return term.Operator == metav1.LabelSelectorOpNotIn ||
		term.Operator == metav1.LabelSelectorOpDoesNotExist && term.Key != corev1.LabelMetadataName
}

func hasTerm(all []metav1.LabelSelectorRequirement, term metav1.LabelSelectorRequirement) bool {
	return slices.ContainsFunc(all, func(other metav1.LabelSelectorRequirement) bool {
		return equality.Semantic.DeepEqual(other, term)
	})
}
