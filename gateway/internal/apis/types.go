// Package apis defines the Backend, the binding and the exception, with their defaults and their validation.
//
// +groupName=admitgate.io
// +versionName=v1
package apis

import (
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The type of a Backend.
const (
	APIVersion = "admitgate.io/v1"
	Kind       = "AdmissionBackend"
)

// Where a cluster serves Backends.
const (
	Group    = "admitgate.io"
	Resource = "admissionbackends"
)

// The default and the largest timeout of a call. The apiserver gives a webhook 30 s at most.
const (
	DefaultTimeout = 2 * time.Second
	MaxTimeout     = 30 * time.Second
)

// MaxHelp is the most characters of spec.help.
const MaxHelp = 256

// MaxReuse is the longest time for which an answer is reused.
const MaxReuse = 10 * time.Minute

// AdmissionBackend joins a validator or mutator to the requests that it decides.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=admitgate,shortName=admb
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:printcolumn:name=Roles,type=string,JSONPath=`.status.roles`
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.status.mode`
// +kubebuilder:printcolumn:name=Failure Policy,type=string,JSONPath=`.status.failurePolicy`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Entry,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Registered")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')",message="metadata.name must be a DNS label: at most 63 characters, and no dot"
type AdmissionBackend struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// status has an observedGeneration of -1 until a gateway has written it, so
	// that Helm, Flux and other tools that follow kstatus wait for that.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status Status `json:"status,omitzero"`
}

// Spec says where a backend is, what it sees, and what its answers count for.
// +kubebuilder:validation:XValidation:rule="!self.?includeExempt.orValue(false) || self.?mode.orValue('Enforce') != 'Enforce' || self.?failurePolicy.orValue('Fail') == 'Ignore'",message="includeExempt is not for a fail-closed backend, which could lock the cluster",fieldPath=".includeExempt"
// +kubebuilder:validation:XValidation:rule="self.?podTemplates.orValue('Ignore') == 'Ignore' || !has(self.matchConditions) || size(self.matchConditions) == 0",message="podTemplates cannot go with matchConditions, which would test the workload and not its Pod",fieldPath=".podTemplates"
// +kubebuilder:validation:XValidation:rule="self.?existingViolations.orValue('Deny') == 'Deny' || !has(self.matchConditions) || size(self.matchConditions) == 0",message="existingViolations cannot go with matchConditions, which the stored object may not have met",fieldPath=".existingViolations"
// +kubebuilder:validation:XValidation:rule="has(self.shadowOf) == has(oldSelf.shadowOf)",message="shadowOf can be set only at creation",fieldPath=".shadowOf"
// +kubebuilder:validation:XValidation:rule="has(self.offeredTo) == has(oldSelf.offeredTo)",message="offeredTo can be added only at creation, and cannot be removed",fieldPath=".offeredTo"
// +kubebuilder:validation:XValidation:rule="!has(self.offeredTo) || !has(self.webhook) && has(self.rules) && size(self.rules) > 0",message="an offer needs rules, and bundled or grpc",fieldPath=".offeredTo"
// +kubebuilder:validation:XValidation:rule="!has(self.offeredTo) || !has(self.shadowOf) && !self.?includeExempt.orValue(false) && !self.?grpc.?streaming.orValue(false)",message="shadowOf, includeExempt and grpc.streaming are not for an offer",fieldPath=".offeredTo"
// +kubebuilder:validation:XValidation:rule="!has(self.offeredTo) || !has(self.include) || !('Cluster' in self.include)",message="Cluster is not for an offer, since a team's params must not read the cluster",fieldPath=".include"
// +kubebuilder:validation:XValidation:rule="!has(self.offeredTo) || self.?reuseAnswers.orValue('0s') == '0s'",message="an offer can only have 0s, since nobody can vouch for the params of teams",fieldPath=".reuseAnswers"
// +kubebuilder:validation:XValidation:rule="!has(self.grpc) || !self.grpc.address.contains('{namespace}') || has(self.offeredTo) && !self.grpc.?plaintext.orValue(false)",message="an address with {namespace} needs offeredTo, and TLS",fieldPath=".grpc"
type Spec struct {
	Endpoint `json:",inline"`

	// params is any JSON, passed to the backend with every call.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Params *runtime.RawExtension `json:"params,omitempty"`
	// roles overrides the roles that the backend describes.
	Roles []Role `json:"roles,omitempty"`
	// rules overrides the rules that the backend describes. With roles and
	// rules both set, the gateway knows them while the backend is down.
	Rules []registrationv1.RuleWithOperations `json:"rules,omitempty"`
	// namespaceSelector narrows the rules, as in a webhook configuration.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// objectSelector narrows the rules, as in a webhook configuration.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
	// exclude names those whose requests the backend never sees.
	// +optional
	Exclude Exclude `json:"exclude,omitzero"`
	// matchConditions are CEL, which the apiserver evaluates. They imply dedicated.
	// +kubebuilder:validation:MaxItems=60
	// +listType=map
	// +listMapKey=name
	MatchConditions []registrationv1.MatchCondition `json:"matchConditions,omitempty"`
	// includeExempt lets it see the exempt namespaces too. It implies dedicated,
	// and is not for a fail-closed backend.
	IncludeExempt bool `json:"includeExempt,omitempty"`
	// dedicated gives the backend a webhook of its own, /mutate/NAME or /validate/NAME.
	Dedicated bool `json:"dedicated,omitempty"`
	// failurePolicy says what a failed call does to the request: Fail, the
	// default, refuses it. Outside Enforce mode a failure is always ignored.
	// +kubebuilder:validation:Enum=Fail;Ignore
	FailurePolicy registrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	// timeout bounds one call, such as 500ms. The default is 2s, the limit 30s.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]*[.]?[0-9]+(ns|us|µs|ms|s|m|h))+$') && duration(self) > duration('0s') && duration(self) <= duration('30s')",message="must be a duration with a unit, such as 500ms or 2s, above 0 and at most 30s"
	Timeout string `json:"timeout,omitempty"`
	// mode says what the backend's answers count for. The default is Enforce.
	Mode Mode `json:"mode,omitempty"`
	// help is a link or a short line of text that tells a refused user what to do.
	// It is added to the backend's denials, Events and reports.
	// +kubebuilder:validation:MaxLength=256
	Help string `json:"help,omitempty"`
	// order places the backend among the others: lower first, then by name.
	Order int32 `json:"order,omitempty"`
	// include adds to the content that the backend asks for. SecretData, and Cluster,
	// which lets its params read other objects and ask the authorizer, can only be granted here.
	Include []Include `json:"include,omitempty"`
	// secretAnnotations lists the annotations of a Secret whose values the backend
	// sees without SecretData. The values of nearly all others are withheld.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	// +listType=set
	SecretAnnotations []string `json:"secretAnnotations,omitempty"`
	// reads pins what the backend sees of an object: JSON Pointers, with * for any
	// one segment. The default is what it describes, or else the whole object.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^(/([^~]|~[01])*)?$`
	// +listType=atomic
	Reads []string `json:"reads,omitempty"`
	// podTemplates has a validator's rules for Pods judge the templates of workloads
	// too: Warn, or Enforce as far as the mode allows. The default is Ignore.
	PodTemplates PodTemplates `json:"podTemplates,omitempty"`
	// existingViolations says what becomes of an update that a validator denies. With
	// Allow, one that makes nothing worse passes, with a warning. The default is Deny.
	ExistingViolations ExistingViolations `json:"existingViolations,omitempty"`
	// subresources says whether a validator of a resource also judges the writes to scale, resize and
	// ephemeralcontainers that change what it reads. The default is Follow, and Exact for a webhook.
	Subresources Subresources `json:"subresources,omitempty"`
	// reuseAnswers is how long an answer is reused for equal writes, such as 10s, and at most 10m. Setting it
	// states that the backend has no side effect, and needs neither the user nor a name that its reads leave out.
	// It is ignored if the backend objects. The default is what the backend describes, and 0s switches reuse off.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]*[.]?[0-9]+(ns|us|µs|ms|s|m|h))+$') && duration(self) <= duration('10m')",message="must be a duration with a unit, such as 0s or 10s, and at most 10m"
	ReuseAnswers string `json:"reuseAnswers,omitempty"`
	// mutation says how the gateway treats the backend's patches.
	// +optional
	Mutation Mutation `json:"mutation,omitzero"`
	// shadowOf names a Backend. This one gets the calls of that one, off the request
	// path and as dry runs, and its answers are only compared. Without params it has those of that one.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="shadowOf can be set only at creation"
	ShadowOf string `json:"shadowOf,omitempty"`
	// offeredTo makes it a template, which teams bind in their namespaces. It decides nothing itself.
	OfferedTo *Offer `json:"offeredTo,omitempty"`
}

// Exclude lists requesters by their exact names.
type Exclude struct {
	// users are user names, such as system:serviceaccount:ci:deployer.
	Users []string `json:"users,omitempty"`
	// groups are group names, such as system:nodes.
	Groups []string `json:"groups,omitempty"`
}

// Role is a part that a backend plays.
// +kubebuilder:validation:Enum=Mutator;Validator
type Role string

// The roles.
const (
	Mutator   Role = "Mutator"
	Validator Role = "Validator"
)

// Mode is what a backend's answers count for.
// +kubebuilder:validation:Enum=Enforce;Warn;Audit
type Mode string

// The modes.
const (
	// Enforce lets a backend deny, patch and fail requests.
	Enforce Mode = "Enforce"
	// Warn turns what the backend would have done into a warning.
	Warn Mode = "Warn"
	// Audit calls the backend after the review is answered, and only reports the outcome.
	Audit Mode = "Audit"
)

// CappedBy returns the weaker of two modes, either of which may be unset.
func (m Mode) CappedBy(other Mode) Mode {
	switch {
	case m == Audit || other == Audit:
		return Audit
	case m == Warn || other == Warn:
		return Warn
	}
	return Enforce
}

// PodTemplates is what a validator's answer counts for when it judges a workload's Pod template.
// +kubebuilder:validation:Enum=Ignore;Warn;Enforce
type PodTemplates string

// The treatments of Pod templates.
const (
	IgnoreTemplates  PodTemplates = "Ignore"
	WarnOnTemplates  PodTemplates = "Warn"
	EnforceTemplates PodTemplates = "Enforce"
)

// ExistingViolations is whether a violation that the stored object has too denies an update.
// +kubebuilder:validation:Enum=Deny;Allow
type ExistingViolations string

// The treatments of existing violations.
const (
	DenyExisting  ExistingViolations = "Deny"
	AllowExisting ExistingViolations = "Allow"
)

// Subresources is whether a validator judges the writes to subresources that its rules do not name.
// +kubebuilder:validation:Enum=Follow;Exact
type Subresources string

// The treatments of subresources.
const (
	FollowSubresources Subresources = "Follow"
	ExactSubresources  Subresources = "Exact"
)

// Include is content that a backend gets only on demand.
// +kubebuilder:validation:Enum=ManagedFields;SecretData;Namespace;Parent;Cluster
type Include string

// The includes.
const (
	ManagedFields Include = "ManagedFields"
	SecretData    Include = "SecretData"
	Namespace     Include = "Namespace"
	Parent        Include = "Parent"
	Cluster       Include = "Cluster"
)
