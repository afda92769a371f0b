package match_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/namespace"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

type storedNamespace labels.Set

func (s storedNamespace) NamespaceLabels() (labels.Labels, error) { return labels.Set(s), nil }

func (storedNamespace) ParentLabels() (labels.Labels, error) {
	panic("no backend here includes Parent")
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomLabels(random *rand.Rand) map[string]string {
	return pick(random, nil, map[string]string{"a": "1"}, map[string]string{"a": ""},
		map[string]string{"a": "2", "x/b": "1"})
}

func randomSelector(random *rand.Rand) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{MatchLabels: pick(random, nil, randomLabels(random))}
	for range random.IntN(3) {
		term := metav1.LabelSelectorRequirement{
			Key: pick(random, "a", "x/b"), Operator: pick[metav1.LabelSelectorOperator](random, "In", "NotIn", "Exists",
				"DoesNotExist"),
		}
		if strings.HasSuffix(string(term.Operator), "In") {
			term.Values = pick(random, []string{"1"}, []string{"", "2"})
		}
		selector.MatchExpressions = append(selector.MatchExpressions, term)
	}
	return selector
}

func document(t *testing.T, in runtime.Object) *jsondoc.Value {
	if in == nil {
		return nil
	}
	text, err := json.Marshal(in)
	harness.Check(t, err)
	value, err := jsondoc.Parse(text)
	harness.Check(t, err)
	return value
}

func TestSelectorsAgreeWithTheAPIServer(t *testing.T) {
	harness.Computes(t)
	random := rand.New(rand.NewPCG(1, 2))
	seen := map[match.Skip]int{}
	for range 5000 {
		resource, subresource := pick(random, "pods", "namespaces", "nodes"), pick(random, "", "", "status")
		inNamespace := map[string]string{"pods": "shop", "namespaces": "shop"}[resource]
		operation := pick(random, admission.Create, admission.Update, admission.Delete, admission.Connect)
		var newObject, oldObject runtime.Object
		if operation == admission.Create || operation == admission.Update {
			newObject = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: randomLabels(random)}}
		}
		if operation == admission.Update || operation == admission.Delete && random.IntN(4) > 0 {
			oldObject = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: randomLabels(random)}}
		}
		if operation == admission.Connect {
			newObject, subresource = &corev1.PodExecOptions{}, "exec"
		}
		spec := &apis.Spec{NamespaceSelector: randomSelector(random), ObjectSelector: randomSelector(random)}
		stored := randomLabels(random)

		store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		harness.Check(t, store.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: stored}}))
		hook := webhook.NewValidatingWebhookAccessor("", "", &registrationv1.ValidatingWebhook{
			NamespaceSelector: spec.NamespaceSelector, ObjectSelector: spec.ObjectSelector,
		})
		attributes := admission.NewAttributesRecord(newObject, oldObject, schema.GroupVersionKind{}, inNamespace,
			"name",
			corev1.SchemeGroupVersion.WithResource(resource), subresource, operation, nil, false, nil)
		namespaceMatches, _ := (&namespace.Matcher{
			NamespaceLister: listers.NewNamespaceLister(store),
		}).MatchNamespaceSelector(hook, attributes)
		objectMatches, _ := (&object.Matcher{}).MatchObjectSelector(hook, attributes)

		skip, err := match.New(spec, nil).Selects(&review.Review{
			Request: &backendv1.Request{
				Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: resource}, SubResource: subresource,
				Namespace: inNamespace, Operation: rules.ParseOperation(string(operation)),
			},
			Object: document(t, newObject), OldObject: document(t, oldObject),
		}, 0, storedNamespace(stored))
		if seen[skip]++; err != nil || (skip == "") != (namespaceMatches && objectMatches) {
			t.Fatalf("%+v with %+v: got %q, %v; the apiserver says namespace %v, object %v", attributes, spec, skip,
				err, namespaceMatches, objectMatches)
		}
	}
	if min(seen[""], seen[match.ObjectSelector], seen[match.NamespaceSelector]) < 200 {
		t.Errorf("the cases are one-sided: %v", seen)
	}
}

func TestWithoutAClusterOnlyTheNameCanBeSelected(t *testing.T) {
	for fields, ok := range map[string]bool{
		"": true,
		"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: a}}":           true,
		"namespaceSelector: {matchExpressions: [{key: team, operator: DoesNotExist}]}": false,
	} {
		if err := match.NameOnly(fake.Config("a", fields)); (err == nil) != ok {
			t.Errorf("%s: %v", fields, err)
		}
	}
}
