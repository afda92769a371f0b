package registration

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/internal/harness"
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

// A mutating admission policy can undo a change, so that the update stores nothing and causes no event.
func TestAnUpdateThatStoresNothingIsAnErrorAndHoldsBackNoOther(t *testing.T) {
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false) // The fake client cannot stream a list.
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	updates := 0
	client.PrependReactor("update", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		updates++
		return true, action.(k8stesting.UpdateAction).GetObject(), nil
	})
	r := &Registration{Options: testOptions, log: slog.New(slog.DiscardHandler)}
	r.configurations = map[phase]*kube.Cache[*configuration]{}
	for _, p := range phases {
		stored := &configuration{
			TypeMeta: p.typeMeta(), ObjectMeta: metav1.ObjectMeta{Name: r.Name, ResourceVersion: "1"},
		}
		resource := client.Resource(registrationv1.SchemeGroupVersion.WithResource(strings.ToLower(p.kind) + "s"))
		_, err := resource.Create(t.Context(), toUnstructured(stored), metav1.CreateOptions{})
		harness.Check(t, err)
		r.configurations[p] = kube.NewCache(resource, metav1.ListOptions{}, kube.Typed[configuration], r.log, func() {})
		go r.configurations[p].Run(t.Context())
	}
	harness.Eventually(t, func() error {
		_, err := r.readConfigurations()
		return err
	})
	w := &Writer{
		Registration: r, HoldsLease: func(context.Context) error { return nil },
		CABundle: func() ([]byte, error) { return nil, nil },
	}
	for round := 1; round <= 2; round++ {
		_, err := w.Write(t.Context(), planOf(""))
		harness.WantText(t, fmt.Sprint(err), "undoes")
		if updates != round*len(phases) {
			t.Errorf("%d updates after %d writes", updates, round)
		}
	}
}
