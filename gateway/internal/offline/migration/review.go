package migration

import (
	"cmp"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// Review returns the AdmissionReview of a write. Either object may be nil. A namespaced object that names no namespace
// is put in the default one. The definitions give the plurals and scopes of custom kinds, and others are guessed.
func Review(
	operation admissionv1.Operation, object, old *jsondoc.Value, user authenticationv1.UserInfo,
	definitions ...*jsondoc.Value,
) (*jsondoc.Value, error) {
	simulation := review.Simulation{Namespace: check.DefaultNamespace}
	for _, definition := range definitions {
		simulation.Learn(definition)
	}
	r, err := simulation.Review(cmp.Or(object, old))
	if err != nil {
		return nil, err
	}
	kind := jsondoc.Format(`{"group": %s, "version": %s, "kind": %s}`,
		r.Request.GetKind().GetGroup(), r.Request.GetKind().GetVersion(), r.Request.GetKind().GetKind())
	resource := jsondoc.Format(`{"group": %s, "version": %s, "resource": %s}`,
		r.Request.GetKind().GetGroup(), r.Request.GetKind().GetVersion(), r.Request.GetResource().GetResource())
	request := jsondoc.Format(`{"uid": %s, "operation": %s, "name": %s, "namespace": %s, "userInfo": %s}`,
		r.Request.GetUid(), operation, r.Request.GetName(), r.Request.GetNamespace(), user).
		Set(kind, "kind").Set(kind, "requestKind").Set(resource, "resource").Set(resource, "requestResource")
	if object != nil {
		request = request.Set(r.Object, "object")
	}
	if old != nil {
		stored, err := simulation.Review(old)
		if err != nil {
			return nil, err
		}
		request = request.Set(stored.Object, "oldObject")
	}
	return jsondoc.Format(`{"apiVersion": %s, "kind": %s}`, review.V1, review.Kind).Set(request, "request"), nil
}

// ToSubresource returns the request of an AdmissionReview as one for a subresource.
func ToSubresource(request *jsondoc.Value, parent metav1.GroupVersionResource, name string) *jsondoc.Value {
	resource := jsondoc.Format("%s", parent)
	return request.Set(resource, "resource").Set(resource, "requestResource").
		Set(jsondoc.NewString(name), "subResource").Set(jsondoc.NewString(name), "requestSubResource")
}
