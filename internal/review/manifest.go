package review

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var kindName = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]*$`)

// Resource is where the apiserver serves a kind.
type Resource struct {
	Plural        string
	ClusterScoped bool
	// Definition is the kind's CustomResourceDefinition, if it was learned from one.
	Definition *jsondoc.Value
}

// Simulation makes dry-run reviews of what a user has in files.
type Simulation struct {
	// User creates the objects.
	User *backendv1.UserInfo
	// Namespace is that of a namespaced object that names none.
	Namespace string
	// Resources holds the custom kinds that are known. Others are guessed.
	Resources map[schema.GroupKind]Resource
}

// Learn notes the resource that object defines, if it is a CustomResourceDefinition.
func (s *Simulation) Learn(object *jsondoc.Value) {
	if object.Get("kind").Text() != "CustomResourceDefinition" {
		return
	}
	if s.Resources == nil {
		s.Resources = map[schema.GroupKind]Resource{}
	}
	spec := object.Get("spec")
	kind := schema.GroupKind{Group: spec.Get("group").Text(), Kind: spec.Get("names", "kind").Text()}
	s.Resources[kind] = Resource{
		Plural: spec.Get("names", "plural").Text(), ClusterScoped: spec.Get("scope").Text() == "Cluster",
		Definition: object,
	}
}

// Review returns a captured AdmissionReview as a dry run, and any other object
// as the dry run of its creation.
func (s *Simulation) Review(document *jsondoc.Value) (*Review, error) {
	if document.Get("kind").Text() == Kind {
		r, err := FromDocument(document)
		if err == nil {
			r.Request.DryRun = true
		}
		return r, err
	}
	version, err := schema.ParseGroupVersion(document.Get("apiVersion").Text())
	kind := version.WithKind(document.Get("kind").Text())
	if err != nil || kind.Version == "" || kind.Kind == "" {
		return nil, errors.New("expected an object with apiVersion and kind")
	}
	// A mistyped kind would match no rule, and pass for allowed.
	if !kindName.MatchString(kind.Kind) || kind.Group == "admission.k8s.io" {
		return nil, fmt.Errorf("%q is not a kind of %s", kind.Kind, version)
	}
	if err := checkMetadata(document); err != nil {
		return nil, err
	}
	resource, known := s.Resources[kind.GroupKind()]
	if !known {
		resource = guessResource(kind.GroupKind())
	}
	request := &backendv1.Request{
		Uid:       "00000000-0000-0000-0000-000000000000",
		Kind:      &backendv1.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind},
		Resource:  &backendv1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: resource.Plural},
		Name:      document.Get("metadata", "name").Text(),
		Operation: backendv1.Operation_OPERATION_CREATE,
		UserInfo:  s.User,
		DryRun:    true,
		Options:   DryRunOptions(backendv1.Operation_OPERATION_CREATE),
	}
	request.RequestKind = request.GetKind()
	request.RequestResource = request.GetResource()

	// These three are what the apiserver does to every such object before admission.
	if !resource.ClusterScoped {
		request.Namespace = document.Get("metadata", "namespace").Text()
		if request.GetNamespace() == "" {
			request.Namespace = s.Namespace
			document = document.With(jsondoc.Pointer{"metadata", "namespace"}, jsondoc.NewString(s.Namespace))
		}
	}
	switch kind.GroupKind() {
	case schema.GroupKind{Kind: "Namespace"}:
		request.Namespace = request.GetName()
		document = document.With(jsondoc.Pointer{"metadata", "labels", corev1.LabelMetadataName},
			jsondoc.NewString(request.GetName()))
	case schema.GroupKind{Kind: "Secret"}:
		document, err = mergeStringData(document)
	}
	return &Review{APIVersion: V1, Request: request, Object: document}, err
}

// SetObjects turns a creation into an update, or into a deletion if object is nil.
func (r *Review) SetObjects(object, old *jsondoc.Value) {
	r.Object = object
	r.OldObject = old
	r.Request.Operation = backendv1.Operation_OPERATION_UPDATE
	if object == nil {
		r.Request.Operation = backendv1.Operation_OPERATION_DELETE
	}
	r.Request.Options = DryRunOptions(r.Request.GetOperation())
}

var optionsKinds = map[backendv1.Operation]string{
	backendv1.Operation_OPERATION_CREATE: "CreateOptions",
	backendv1.Operation_OPERATION_UPDATE: "UpdateOptions",
	backendv1.Operation_OPERATION_DELETE: "DeleteOptions",
}

// DryRunOptions returns the options of a creation, an update or a deletion that is a dry run.
func DryRunOptions(operation backendv1.Operation) []byte {
	return []byte(`{"kind":"` + optionsKinds[operation] + `","apiVersion":"meta.k8s.io/v1","dryRun":["All"]}`)
}

func mergeStringData(secret *jsondoc.Value) (*jsondoc.Value, error) {
	var patch jsondoc.Patch
	for key, value := range secret.Get("stringData").Members() {
		encoded := jsondoc.NewString(base64.StdEncoding.EncodeToString([]byte(value.Text())))
		patch = append(patch, jsondoc.Operation{Op: jsondoc.Add, Path: jsondoc.Pointer{"data", key}, Value: encoded})
	}
	if len(patch) > 0 && secret.Get("data").Kind() != jsondoc.Object {
		secret = secret.With(jsondoc.Pointer{"data"}, jsondoc.NewObject())
	}
	return secret.With(jsondoc.Pointer{"stringData"}, nil).Apply(patch)
}

// Labels returns a copy of an object's labels.
func Labels(object *jsondoc.Value) labels.Set {
	set := labels.Set{}
	for key, value := range object.Get("metadata", "labels").Members() {
		set[key] = value.Text()
	}
	return set
}

// checkMetadata refuses the labels that YAML reads as a boolean or a number,
// such as an unquoted on: a selector would silently miss them.
func checkMetadata(object *jsondoc.Value) error {
	for key, value := range object.Get("metadata", "labels").Members() {
		if value.Kind() != jsondoc.String && value.Kind() != jsondoc.Null {
			return fmt.Errorf("metadata.labels[%q] must be a string: put its value in quotes", key)
		}
	}
	return nil
}

// clusterScoped lists the cluster-scoped kinds of Kubernetes whose names do not start with Cluster.
var clusterScoped = []string{
	"APIService", "AdmissionBackend", "AdmissionException", "CSIDriver", "CSINode", "CertificateSigningRequest",
	"CustomResourceDefinition", "DeviceClass", "FlowSchema", "IPAddress", "IngressClass", "MutatingAdmissionPolicy",
	"MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume",
	"PriorityClass", "PriorityLevelConfiguration", "ResourceSlice", "RuntimeClass", "SelfSubjectAccessReview",
	"SelfSubjectReview", "SelfSubjectRulesReview", "ServiceCIDR", "StorageClass", "SubjectAccessReview", "TokenReview",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	"VolumeAttachment", "VolumeAttributesClass",
}

// guessResource is right for the kinds of Kubernetes, and for most others.
func guessResource(kind schema.GroupKind) Resource {
	prefixed := kind.Kind != "Cluster" && strings.HasPrefix(kind.Kind, "Cluster")
	return Resource{
		Plural:        pluralOf(strings.ToLower(kind.Kind)),
		ClusterScoped: prefixed || slices.Contains(clusterScoped, kind.Kind),
	}
}

func pluralOf(name string) string {
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}
	switch {
	case name == "endpoints":
		return name
	case endsIn("s", "x", "ch", "sh"):
		return name + "es"
	case endsIn("y") && !endsIn("ay", "ey", "oy"):
		return name[:len(name)-1] + "ies"
	}
	return name + "s"
}
