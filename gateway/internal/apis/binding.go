package apis

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The kind of a binding, and where a cluster serves them.
const (
	BindingKind     = "NamespacedAdmissionBackend"
	BindingResource = "namespacedadmissionbackends"
)

// The limits of bindings. Each replica names all that it serves in one annotation, which bounds their sum.
const (
	MaxBindingsInNamespace = 10
	MaxBindings            = 5000
	MaxBindingParams       = 16 << 10
	maxBindingSelector     = 4 << 10
)

// NamespacedAdmissionBackend binds an offered AdmissionBackend to the writes in one namespace.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,categories=admitgate,shortName=nadmb
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:printcolumn:name=Backend,type=string,JSONPath=`.spec.backendName`
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.status.mode`
// +kubebuilder:printcolumn:name=Failure Policy,type=string,JSONPath=`.status.failurePolicy`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')",message="metadata.name must be a DNS label: at most 63 characters, and no dot"
type NamespacedAdmissionBackend struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BindingSpec `json:"spec"`
	// status has an observedGeneration of -1 until a gateway has written it.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status BindingStatus `json:"status,omitzero"`
}

// BindingSpec is all that a team chooses. The offer fixes the rest.
type BindingSpec struct {
	// backendName is the AdmissionBackend that is offered to this namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="backendName can be set only at creation"
	BackendName string `json:"backendName"`
	// params is any JSON of up to 16 KiB, in place of the offer's.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Params *runtime.RawExtension `json:"params,omitempty"`
	// mode says what the answers count for, as far as the offer's mode allows. The default is Enforce.
	Mode Mode `json:"mode,omitempty"`
	// objectSelector narrows the rules, as in a webhook configuration.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
}

// BindingStatus is what the leading gateway knows of a binding. In a file it is ignored.
type BindingStatus struct {
	Summary `json:",inline"`

	// applied is the version in force, which outlasts an edit that is refused.
	Applied *AppliedBinding `json:"applied,omitempty"`
}

// AppliedBinding is a version of a binding that took effect.
type AppliedBinding struct {
	// generation is the metadata.generation that it had.
	Generation int64 `json:"generation"`
	// spec is the spec that it had.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec BindingSpec `json:"spec"`
}

// Key returns NAMESPACE/NAME, under which the binding's answers appear.
func (b *NamespacedAdmissionBackend) Key() string {
	return b.Namespace + "/" + b.Name
}

// Validate returns all that is wrong with b, field by field, or nil.
func (b *NamespacedAdmissionBackend) Validate() error {
	return slices.Concat(
		required(field.NewPath("metadata", "name"), b.Name, validation.IsDNS1123Label),
		required(field.NewPath("metadata", "namespace"), b.Namespace, validation.IsDNS1123Label),
		b.Spec.Validate(),
	).ToAggregate()
}

// Validate looks at the sizes first, so that its errors stay small.
func (s *BindingSpec) Validate() field.ErrorList {
	path := field.NewPath("spec")
	if s.Params != nil && len(s.Params.Raw) > MaxBindingParams {
		return tooLarge(path.Child("params"), len(s.Params.Raw), MaxBindingParams)
	}
	if size := s.ObjectSelector.Size(); size > maxBindingSelector {
		return tooLarge(path.Child("objectSelector"), size, maxBindingSelector)
	}
	return slices.Concat(
		required(path.Child("backendName"), s.BackendName, validation.IsDNS1123Label),
		optionalOneOf(path.Child("mode"), s.Mode, Enforce, Warn, Audit),
		metavalidation.ValidateLabelSelector(s.ObjectSelector, metavalidation.LabelSelectorValidationOptions{},
			path.Child("objectSelector")),
	)
}

func tooLarge(path *field.Path, size, limit int) field.ErrorList {
	return field.ErrorList{
		field.Invalid(path, field.OmitValueType{}, fmt.Sprintf("takes %d bytes, and the limit is %d", size, limit)),
	}
}
