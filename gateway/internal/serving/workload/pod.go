package workload

import (
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var (
	podKind     = &backendv1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	podResource = &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"}
)

// Template is a workload's Pod template. It shares nothing with the workload's review, so another goroutine can use it.
type Template struct {
	// Pod is the dry run in which the workload's controller creates its first Pod, before any admission.
	Pod *review.Review

	kind     *kind
	workload *backendv1.Request
	value    *jsondoc.Value
}

// PodCreation returns a request that stands for the creation of any Pod.
func PodCreation() *backendv1.Request {
	return &backendv1.Request{
		Kind: podKind, Resource: podResource, Namespace: "default", Operation: backendv1.Operation_OPERATION_CREATE,
	}
}

// TemplateOf returns the template that a review brings and that nobody has judged, or nil.
func TemplateOf(r *review.Review) *Template {
	if k := kindOf(r); k == nil || k.isCopy(r) {
		return nil
	}
	return newTemplate(r)
}

// newTemplate returns the template that a review gives a workload, or nil if that is not new.
func newTemplate(r *review.Review) *Template {
	k := kindOf(r)
	if !TemplateChanged(r) || r.Object.Get(k.template...).Kind() != jsondoc.Object {
		return nil
	}
	owner := r.Object.Set(jsondoc.NewString(r.Request.GetNamespace()), "metadata", "namespace")
	pod := normalized(k.firstPod(apiobject.Identify(owner))).Detach()
	return &Template{
		kind: k, workload: r.Request, value: r.Object.Get(k.template...).Detach(),
		Pod: &review.Review{APIVersion: r.APIVersion, Object: pod, Request: &backendv1.Request{
			Uid: r.Request.GetUid(), Kind: podKind, RequestKind: podKind, Resource: podResource,
			RequestResource: podResource, Operation: backendv1.Operation_OPERATION_CREATE,
			Namespace: r.Request.GetNamespace(), Name: pod.Get("metadata", "name").Text(),
			UserInfo: k.podCreator(r.Request), DryRun: true,
			Options: review.DryRunOptions(backendv1.Operation_OPERATION_CREATE),
		}},
	}
}

// ForMutators returns the creation of the Pod as the first mutator sees it, after the apiserver's admission plug-ins.
func (t *Template) ForMutators(lookup apiobject.Lookup) *review.Review {
	return Admitted(t.Pod, lookup)
}

// Admitted returns the creation of a Pod as the apiserver's admission plug-ins leave it.
func Admitted(pod *review.Review, lookup apiobject.Lookup) *review.Review {
	return pod.WithObject(apiobject.KindOf(pod.Object).Admit(pod.Object, lookup))
}

// ForValidators takes the Pod that the mutators have left, and returns its creation as validators see it. The
// requester is the workload's, since the verdict is for that user.
func (t *Template) ForValidators(mutated *jsondoc.Value, lookup apiobject.Lookup) *review.Review {
	kind := apiobject.KindOf(mutated)
	r := t.Pod.WithObject(kind.Create(kind.Admit(kind.NormalizeMutated(mutated), lookup)))
	r.Request = proto.CloneOf(r.Request)
	r.Request.Name = r.Object.Get("metadata", "name").Text()
	r.Request.UserInfo = t.workload.GetUserInfo()
	return r
}

// normalized returns an object as the apiserver decodes it. A review that no apiserver made can have values of the
// wrong type, and then the validators get them as they are.
func normalized(object *jsondoc.Value) *jsondoc.Value {
	if normal, err := apiobject.KindOf(object).Normalize(object); err == nil {
		return normal
	}
	return object
}
