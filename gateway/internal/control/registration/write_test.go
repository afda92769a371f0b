package registration

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAddedExclusionsAreKept(t *testing.T) {
	var log strings.Builder
	w := &Writer{Registration: &Registration{log: slog.New(slog.NewTextHandler(&log, nil))}}
	plan := planOf("")
	live := w.wanted(validating, &configuration{}, plan, nil, nil).DeepCopy()
	want := append(slices.Clone(live.Webhooks[0].NamespaceSelector.MatchExpressions), []metav1.LabelSelectorRequirement{
		{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist},
		{Key: "managedby", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"aks"}},
	}...)
	live.Webhooks[0].NamespaceSelector.MatchExpressions = slices.Concat(want, []metav1.LabelSelectorRequirement{
		{Key: "nope", Operator: metav1.LabelSelectorOpExists},
		{Key: "nope", Operator: metav1.LabelSelectorOpIn, Values: []string{"a"}},
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpDoesNotExist},
	})
	for range 2 {
		live = w.wanted(validating, live, plan, nil, nil)
		if diff := cmp.Diff(want, live.Webhooks[0].NamespaceSelector.MatchExpressions); diff != "" {
			t.Error(diff)
		}
	}
	if got := log.String(); strings.Count(got, "managedby NotIn [aks]") != 1 || strings.Contains(got, "nope") {
		t.Errorf("want the kept terms logged once, got %q", got)
	}
}
