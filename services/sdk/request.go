package sdk

import (
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Request is a Kubernetes AdmissionRequest. Handlers share it and must not change it.
// Its JSON fields are empty when there is no such object; [Decode] reads them.
type Request struct {
	// UID identifies the review, not the object.
	UID string
	// Kind is the type of the objects, such as autoscaling/v1 Scale.
	Kind metav1.GroupVersionKind
	// Resource and SubResource are what is written to, such as deployments and scale.
	Resource    metav1.GroupVersionResource
	SubResource string
	// These are what the client sent, before the apiserver converted it.
	RequestKind        metav1.GroupVersionKind
	RequestResource    metav1.GroupVersionResource
	RequestSubResource string
	// Name is empty when the apiserver has yet to generate it.
	Name string
	// Namespace is empty for cluster-scoped objects, but a Namespace has its own name here.
	Namespace string
	Operation admissionv1.Operation
	UserInfo  authenticationv1.UserInfo
	// DryRun means that nothing will be stored. The handler must have no side effect.
	DryRun bool

	// Object is the incoming object, with the changes of earlier mutators.
	Object []byte
	// OldObject is the stored object, on UPDATE and DELETE.
	OldObject []byte
	// Options are those of the operation, such as DeleteOptions.
	Options []byte
	// NamespaceObject is the metadata of the object's Namespace, with [IncludeNamespace].
	NamespaceObject []byte
	// Parent is the metadata of the object that a subresource belongs to, with
	// [IncludeParent]. It decodes as a [metav1.PartialObjectMetadata].
	Parent []byte
	// Withheld is what the gateway took out of the objects.
	Withheld []Include
	// Housekeeping marks an update that only removes finalizers or owner references,
	// to let an object go or a Job end. Allow it, unless you guard those very fields.
	Housekeeping bool
	// View is set if Object and OldObject are not whole. It lists the parts that they hold. See [Match.Reads].
	View []string
	// KubernetesVersion is the cluster's version, such as "v1.34", or empty if that is not known.
	KubernetesVersion string
	// Anonymous is set if the gateway means to reuse the answer. UserInfo and Options are then empty, and UID is not
	// the review's. Name, metadata.name and metadata.uid are there only if the handlers' reads name them.
	Anonymous bool
}

// incoming is a request as it has arrived, with what is derived from it once for all the calls that it is given to.
type incoming struct {
	*backendv1.Request
	forHandlers *Request
	// These estimate what the objects take once decoded.
	objectSize, oldObjectSize int64
}

func newIncoming(in *backendv1.Request) *incoming {
	return &incoming{
		Request: in, forHandlers: newRequest(in),
		objectSize: decodedSize(in.GetObject()), oldObjectSize: decodedSize(in.GetOldObject()),
	}
}

func (in *incoming) decodedSize() int64 {
	return in.objectSize + in.oldObjectSize
}

func newRequest(in *backendv1.Request) *Request {
	request := &Request{
		UID:                in.GetUid(),
		Kind:               newKind(in.GetKind()),
		Resource:           newResource(in.GetResource()),
		SubResource:        in.GetSubResource(),
		RequestKind:        newKind(in.GetRequestKind()),
		RequestResource:    newResource(in.GetRequestResource()),
		RequestSubResource: in.GetRequestSubResource(),
		Name:               in.GetName(),
		Namespace:          in.GetNamespace(),
		Operation:          admissionv1.Operation(rules.OperationName(in.GetOperation())),
		UserInfo:           newUser(in.GetUserInfo()),
		DryRun:             in.GetDryRun(),
		Object:             in.GetObject(),
		OldObject:          in.GetOldObject(),
		Options:            in.GetOptions(),
		NamespaceObject:    in.GetNamespaceObject(),
		Parent:             in.GetParent(),
		Housekeeping:       in.GetHousekeeping(),
		View:               in.GetView(),
		KubernetesVersion:  in.GetKubernetesVersion(),
		Anonymous:          in.GetAnonymous(),
	}
	for _, content := range in.GetWithheld() {
		request.Withheld = append(request.Withheld, Include(content))
	}
	return request
}

func newUser(in *backendv1.UserInfo) authenticationv1.UserInfo {
	user := authenticationv1.UserInfo{Username: in.GetUsername(), UID: in.GetUid(), Groups: in.GetGroups()}
	if extra := in.GetExtra(); len(extra) > 0 {
		user.Extra = make(map[string]authenticationv1.ExtraValue, len(extra))
		for key, value := range extra {
			user.Extra[key] = value.GetValues()
		}
	}
	return user
}

func newKind(in *backendv1.GroupVersionKind) metav1.GroupVersionKind {
	return metav1.GroupVersionKind{Group: in.GetGroup(), Version: in.GetVersion(), Kind: in.GetKind()}
}

func newResource(in *backendv1.GroupVersionResource) metav1.GroupVersionResource {
	return metav1.GroupVersionResource{Group: in.GetGroup(), Version: in.GetVersion(), Resource: in.GetResource()}
}
