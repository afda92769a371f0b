package review

import (
	"encoding/json"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// envelope is an AdmissionRequest without its objects and options.
type envelope struct {
	UID                string                       `json:"uid"`
	Kind               *metav1.GroupVersionKind     `json:"kind,omitempty"`
	Resource           *metav1.GroupVersionResource `json:"resource,omitempty"`
	SubResource        string                       `json:"subResource,omitempty"`
	RequestKind        *metav1.GroupVersionKind     `json:"requestKind,omitempty"`
	RequestResource    *metav1.GroupVersionResource `json:"requestResource,omitempty"`
	RequestSubResource string                       `json:"requestSubResource,omitempty"`
	Name               string                       `json:"name,omitempty"`
	Namespace          string                       `json:"namespace,omitempty"`
	Operation          string                       `json:"operation"`
	UserInfo           authenticationv1.UserInfo    `json:"userInfo"`
	DryRun             bool                         `json:"dryRun"`
}

// EncodeEnvelope returns the request of an AdmissionReview as a JSON object, without the objects and the options.
func EncodeEnvelope(r *backendv1.Request) []byte {
	user := r.GetUserInfo()
	e := envelope{
		UID: r.GetUid(), Kind: kindOf(r.GetKind()), Resource: resourceOf(r.GetResource()),
		SubResource: r.GetSubResource(),
		RequestKind: kindOf(r.GetRequestKind()), RequestResource: resourceOf(r.GetRequestResource()),
		RequestSubResource: r.GetRequestSubResource(),
		Name:               r.GetName(), Namespace: r.GetNamespace(), Operation: rules.OperationName(r.GetOperation()),
		DryRun: r.GetDryRun(),
		UserInfo: authenticationv1.UserInfo{
			Username: user.GetUsername(), UID: user.GetUid(), Groups: user.GetGroups(),
			Extra: map[string]authenticationv1.ExtraValue{},
		},
	}
	for key, extra := range user.GetExtra() {
		e.UserInfo.Extra[key] = extra.GetValues()
	}
	text, _ := json.Marshal(e) // It holds nothing but strings.
	return text
}

func kindOf(k *backendv1.GroupVersionKind) *metav1.GroupVersionKind {
	if k == nil {
		return nil
	}
	return &metav1.GroupVersionKind{Group: k.GetGroup(), Version: k.GetVersion(), Kind: k.GetKind()}
}

func resourceOf(r *backendv1.GroupVersionResource) *metav1.GroupVersionResource {
	if r == nil {
		return nil
	}
	return &metav1.GroupVersionResource{Group: r.GetGroup(), Version: r.GetVersion(), Resource: r.GetResource()}
}
