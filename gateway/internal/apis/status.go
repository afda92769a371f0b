package apis

import (
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Status is what the leading gateway knows of a Backend. In a file it is ignored.
type Status struct {
	Summary `json:",inline"`

	// applied is the version in force, which outlasts an edit that is refused.
	Applied *Applied `json:"applied,omitempty"`
	// lastGood is where an earlier release stored applied for a shadow or an offer.
	// The gateway reads it as applied, and never writes it.
	LastGood *Applied `json:"lastGood,omitempty"`
}

// Summary is what the statuses of a Backend and of a binding have in common.
type Summary struct {
	// observedGeneration is the generation that the conditions are about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions are Ready and Registered, Reconciling or Stalled while it is not
	// ready, and the warnings UnservedRules, UncalledRules, WiderRules, LockOutRisk and UnusedPodTemplates.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// gateway is the registration name of the gateway that wrote this status.
	Gateway string `json:"gateway,omitempty"`
	// gatewayNamespace is the namespace of that gateway. Together they name the Lease of its leader.
	GatewayNamespace string `json:"gatewayNamespace,omitempty"`
	// roles are those in force, joined by commas.
	Roles string `json:"roles,omitempty"`
	// mode is the one in force.
	Mode Mode `json:"mode,omitempty"`
	// failurePolicy is the one in force: always Ignore outside Enforce mode.
	FailurePolicy registrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	// subresources are those that it follows, such as deployments/scale. They
	// stay in force if a gateway starts while the backend is down.
	// +listType=atomic
	Subresources []string `json:"subresources,omitempty"`
	// description is the last that the backend gave and that took effect. It
	// keeps the rules in force if a gateway starts while the backend is down.
	Description *Description `json:"description,omitempty"`
}

// StatusSummary returns the part of the status that a binding has too.
func (b *AdmissionBackend) StatusSummary() *Summary {
	return &b.Status.Summary
}

// StatusSummary returns the part of the status that a Backend has too.
func (b *NamespacedAdmissionBackend) StatusSummary() *Summary {
	return &b.Status.Summary
}

// Applied is a version of a Backend that took effect.
type Applied struct {
	// generation is the metadata.generation that it had.
	Generation int64 `json:"generation"`
	// spec is the spec that it had.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec Spec `json:"spec"`
}

// Description is what a backend says of itself.
type Description struct {
	// roles are the parts that it plays.
	Roles []Role `json:"roles,omitempty"`
	// rules are the requests that it wants.
	Rules []registrationv1.RuleWithOperations `json:"rules,omitempty"`
	// validatorRules are the requests that it validates, if rules has more for its mutator.
	ValidatorRules []registrationv1.RuleWithOperations `json:"validatorRules,omitempty"`
	// include is the content that it asks for.
	Include []Include `json:"include,omitempty"`
}

// NewDescription converts a valid description, or nil.
func NewDescription(in *backendv1.DescribeResponse) *Description {
	if in == nil {
		return nil
	}
	return &Description{
		Roles: RoleNames(in.GetRoles()), Include: namesOf(includes, in.GetInclude()),
		Rules: rulesToAPI(in.GetRules()), ValidatorRules: rulesToAPI(in.GetValidatorRules()),
	}
}

func rulesToAPI(in []*backendv1.Rule) (out []registrationv1.RuleWithOperations) {
	for _, rule := range in {
		out = append(out, rules.ToAPI(rule))
	}
	return out
}

// Proto is the reverse of NewDescription. It drops a rule that is not valid.
func (d *Description) Proto() *backendv1.DescribeResponse {
	if d == nil {
		return nil
	}
	out := &backendv1.DescribeResponse{Rules: validRules(d.Rules), ValidatorRules: validRules(d.ValidatorRules)}
	for _, role := range d.Roles {
		out.Roles = append(out.Roles, roles[role])
	}
	for _, include := range d.Include {
		out.Include = append(out.Include, includes[include])
	}
	return out
}

func validRules(in []registrationv1.RuleWithOperations) (out []*backendv1.Rule) {
	for _, stored := range in {
		if rule, err := rules.FromAPI(stored); err == nil {
			out = append(out, rule)
		}
	}
	return out
}

// RoleNames returns roles as a Backend spells them.
func RoleNames(in []backendv1.Role) []Role {
	return namesOf(roles, in)
}

// IncludeName returns a valid include as a Backend spells it.
func IncludeName(in backendv1.Include) Include {
	return namesOf(includes, []backendv1.Include{in})[0]
}

// namesOf returns the sorted names of some values. For none it returns nil, which is what a stored status decodes to.
// A leader would otherwise find each status changed, and write it again.
func namesOf[N ~string, V comparable](table map[N]V, values []V) (names []N) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if slices.Contains(values, table[name]) {
			names = append(names, name)
		}
	}
	return names
}
