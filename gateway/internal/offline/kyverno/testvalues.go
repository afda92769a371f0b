package kyverno

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/offline/migration"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

// values is the part of a test's values that CEL can see. The other variables are for JMESPath.
type values struct {
	GlobalValues variables `json:"globalValues"`
	Policies     []struct {
		Name      string `json:"name"`
		Resources []struct {
			Name   string    `json:"name"`
			Values variables `json:"values"`
		} `json:"resources"`
	} `json:"policies"`
	NamespaceSelector []metav1.ObjectMeta `json:"namespaceSelector"`
	Namespaces        []corev1.Namespace  `json:"namespaces"`
	Subresources      []struct {
		Subresource    metav1.APIResource `json:"subresource"`
		ParentResource metav1.APIResource `json:"parentResource"`
	} `json:"subresources"`
}

type variables struct {
	Operation admissionv1.Operation `json:"request.operation"`
}

// operation returns the one that the values give for a policy and a resource, or "".
func (v *values) operation(policy, resource string) admissionv1.Operation {
	operation := v.GlobalValues.Operation
	for _, p := range v.Policies {
		for _, r := range p.Resources {
			if p.Name == policy && r.Name == resource {
				operation = cmp.Or(r.Values.Operation, operation)
			}
		}
	}
	return operation
}

// namespaces returns the Namespaces that the values describe. Of two with one name, the later counts.
func (v *values) namespaces() (objects []*jsondoc.Value) {
	all := slices.Clone(v.NamespaceSelector)
	for _, namespace := range v.Namespaces {
		all = append(all, namespace.ObjectMeta)
	}
	for _, metadata := range all {
		objects = append(objects, jsondoc.Format(`{"apiVersion": "v1", "kind": "Namespace", "metadata": %s}`, metadata))
	}
	return objects
}

// toSubresource turns an AdmissionReview into one for a subresource, if the values say that its kind is that of one.
func (v *values) toSubresource(review *jsondoc.Value, kind schema.GroupVersionKind) *jsondoc.Value {
	for _, pair := range v.Subresources {
		sub, parent := pair.Subresource, pair.ParentResource
		if kind != (schema.GroupVersionKind{Group: sub.Group, Version: sub.Version, Kind: sub.Kind}) {
			continue
		}
		_, name, _ := strings.Cut(sub.Name, "/")
		resource := metav1.GroupVersionResource{Group: parent.Group, Version: parent.Version, Resource: parent.Name}
		return review.Set(migration.ToSubresource(review.Get("request"), resource, name), "request")
	}
	return review
}
