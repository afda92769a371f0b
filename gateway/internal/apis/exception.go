package apis

import (
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The kind of an exception, and where a cluster serves them.
const (
	ExceptionKind     = "AdmissionException"
	ExceptionResource = "admissionexceptions"
)

// maxListed bounds each list of an exception.
const maxListed = 1000

// AdmissionException turns some of a validator's denials into warnings, or spares some objects
// from a mutator, until it expires.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=admitgate,shortName=admex
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:printcolumn:name=Backend,type=string,JSONPath=`.spec.backendName`
// +kubebuilder:printcolumn:name=Namespaces,type=string,JSONPath=`.spec.namespaces`
// +kubebuilder:printcolumn:name=Findings,type=string,priority=1,JSONPath=`.spec.findings`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expires`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="InForce")].reason`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type AdmissionException struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ExceptionSpec `json:"spec"`
	// +optional
	Status ExceptionStatus `json:"status,omitzero"`
}

// ExceptionSpec says what is waived, for which objects, why and until when.
// +kubebuilder:validation:XValidation:rule="has(self.namespaces) || has(self.resources) && has(self.names)",message="give namespaces, or for cluster-scoped objects both resources and names"
// +kubebuilder:validation:XValidation:rule="!has(self.findings) || !has(self.roles) || 'Validator' in self.roles",message="findings are a validator's, and roles lacks Validator",fieldPath=".findings"
type ExceptionSpec struct {
	// backendName is the AdmissionBackend that it makes an exception from.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	BackendName string `json:"backendName"`
	// roles are those of the Backend that it applies to. A Validator's denials are waived,
	// and a Mutator is not called. The default is Validator alone.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2
	Roles []Role `json:"roles,omitempty"`
	// findings are the names of the rules that are waived. The default is all.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[^*\s]`
	Findings []string `json:"findings,omitempty"`
	// namespaces are those whose objects it covers. Without them it covers only cluster-scoped objects.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
	// resources narrow it. Each is RESOURCE[.GROUP][/SUBRESOURCE], such as pods, deployments.apps or pods/exec.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9-]+(\.[a-z0-9-]+)*(/[a-z0-9.-]+)?$`
	Resources []string `json:"resources,omitempty"`
	// names narrow it to the objects with exactly these names.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:Pattern=`^[^*]+$`
	Names []string `json:"names,omitempty"`
	// objectSelector narrows it by the labels of the incoming object, or on DELETE the stored one.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
	// reason says why it is granted, for people.
	// +kubebuilder:validation:Pattern=`\S`
	Reason string `json:"reason"`
	// expires is when it ends, such as 2027-03-31T00:00:00Z.
	// +kubebuilder:validation:Format=date-time
	Expires string `json:"expires"`
}

// ExceptionStatus is what the leading gateway knows of an exception. In a file it is ignored.
type ExceptionStatus struct {
	// observedGeneration is the generation that the conditions are about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions are InForce, and the warning UncoveredResources.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Expiry returns when a valid exception ends.
func (s *ExceptionSpec) Expiry() time.Time {
	expiry, _ := time.Parse(time.RFC3339, s.Expires)
	return expiry
}

// AppliesTo reports whether the exception is for its Backend in a role.
func (s *ExceptionSpec) AppliesTo(role Role) bool {
	return slices.Contains(s.Roles, role) || len(s.Roles) == 0 && role == Validator
}

// AppliesToAny reports whether the exception has an effect on a backend with these roles.
func (s *ExceptionSpec) AppliesToAny(played []backendv1.Role) bool {
	return slices.ContainsFunc(RoleNames(played), s.AppliesTo)
}

// SplitResource takes apart an item of an exception's resources.
func SplitResource(text string) (group, resource, subresource string) {
	text, subresource, _ = strings.Cut(text, "/")
	resource, group, _ = strings.Cut(text, ".")
	return group, resource, subresource
}

// Validate returns all that is wrong with e, field by field, or nil.
func (e *AdmissionException) Validate() error {
	s := &e.Spec
	path := field.NewPath("spec")
	errs := slices.Concat(
		required(field.NewPath("metadata", "name"), e.Name, validation.IsDNS1123Subdomain),
		required(path.Child("backendName"), s.BackendName, validation.IsDNS1123Label),
		eachOneOf(path.Child("roles"), s.Roles, roles),
		narrowing(path.Child("findings"), s.Findings, isRuleName),
		narrowing(path.Child("namespaces"), s.Namespaces, validation.IsDNS1123Label),
		narrowing(path.Child("resources"), s.Resources, isResource),
		narrowing(path.Child("names"), s.Names, isObjectName),
		metavalidation.ValidateLabelSelector(s.ObjectSelector, metavalidation.LabelSelectorValidationOptions{},
			path.Child("objectSelector")),
		required(path.Child("expires"), s.Expires, isTime),
	)
	if s.Namespaces == nil && (s.Resources == nil || s.Names == nil) {
		errs = append(errs, field.Required(path.Child("namespaces"),
			"give namespaces, or for cluster-scoped objects both resources and names"))
	}
	if s.Roles != nil && len(s.Roles) == 0 {
		errs = append(errs,
			field.Invalid(path.Child("roles"), s.Roles, "must not be empty: list some, or leave it out"))
	}
	if s.Findings != nil && !s.AppliesTo(Validator) {
		errs = append(errs, field.Forbidden(path.Child("findings"),
			"findings are a validator's, and roles lacks Validator"))
	}
	if strings.TrimSpace(s.Reason) == "" {
		errs = append(errs, field.Required(path.Child("reason"), "say why it is granted"))
	}
	return errs.ToAggregate()
}

func required(path *field.Path, value string, check func(string) []string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	for _, problem := range check(value) {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// narrowing refuses an empty list: it reads as "none", and would mean "all".
func narrowing(path *field.Path, values []string, check func(string) []string) field.ErrorList {
	switch {
	case values != nil && len(values) == 0:
		return field.ErrorList{field.Invalid(path, values, "must not be empty: list some, or leave it out")}
	case len(values) > maxListed:
		return field.ErrorList{field.TooMany(path, len(values), maxListed)}
	}
	var errs field.ErrorList
	for i, value := range values {
		errs = append(errs, required(path.Index(i), value, check)...)
	}
	return errs
}

var resourcePattern = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)*(/[a-z0-9.-]+)?$`)

func isResource(text string) []string {
	return unless(resourcePattern.MatchString(text),
		"must be RESOURCE[.GROUP][/SUBRESOURCE] in lower case, such as pods, deployments.apps or pods/exec")
}

func isRuleName(text string) []string {
	return unless(!strings.ContainsAny(text[:1], "* \t\r\n"),
		"must be a rule's exact name: for all rules, leave findings out")
}

func isObjectName(text string) []string {
	return unless(!strings.Contains(text, "*"), "must be an exact name: for generated names, use objectSelector")
}

func isTime(text string) []string {
	_, err := time.Parse(time.RFC3339, text)
	return unless(err == nil, "must be a time with its zone, such as 2027-03-31T00:00:00Z")
}

func unless(ok bool, problem string) []string {
	if ok {
		return nil
	}
	return []string{problem}
}
