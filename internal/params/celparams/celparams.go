// Package celparams has the params of the bundled cel, which import writes too.
package celparams

import (
	"encoding/json"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The dialects in which cel evaluates a policy as another engine does.
const (
	// ValidatingDialect gives a ValidatingAdmissionPolicy's answer wherever cel's own differs.
	ValidatingDialect = "ValidatingAdmissionPolicy"
	// MutatingDialect is a second name of the ValidatingDialect, for params that come from such a policy.
	MutatingDialect = "MutatingAdmissionPolicy"
	// KyvernoDialect is the ValidatingDialect, but for the few places in which Kyverno evaluates a policy otherwise.
	KyvernoDialect = "Kyverno"
)

// SameNamespace is the namespace of a look-up that follows the request's. No namespace can have this name.
const SameNamespace = "Same"

// DeniedKey is the audit annotation that lists the validations which denied. The params cannot have this key.
const DeniedKey = "validations"

// Params have the names of an admission policy's spec, two that say how closely to follow one, and the look-ups.
type Params struct {
	Dialect          string                           `json:"dialect"`
	DenyOnError      bool                             `json:"denyOnError,omitempty"`
	MatchConstraints MatchConstraints                 `json:"matchConstraints"`
	MatchConditions  []registrationv1.MatchCondition  `json:"matchConditions,omitempty"`
	Params           json.RawMessage                  `json:"params,omitempty"`
	Lookups          []Lookup                         `json:"lookups,omitempty"`
	Variables        []registrationv1.Variable        `json:"variables,omitempty"`
	Validations      []Validation                     `json:"validations,omitempty"`
	Mutations        []Mutation                       `json:"mutations,omitempty"`
	AuditAnnotations []registrationv1.AuditAnnotation `json:"auditAnnotations,omitempty"`
}

// MatchConstraints are the rules of the validations and mutations that have none of their own, and the exclusions.
type MatchConstraints struct {
	ResourceRules        []registrationv1.NamedRuleWithOperations `json:"resourceRules"`
	ExcludeResourceRules []registrationv1.NamedRuleWithOperations `json:"excludeResourceRules,omitempty"`
}

// Validation is an expression that must hold, with the denial for when it does not.
type Validation struct {
	Name              string                                   `json:"name"`
	MatchRules        []registrationv1.NamedRuleWithOperations `json:"matchRules,omitempty"`
	Expression        string                                   `json:"expression"`
	Message           string                                   `json:"message,omitempty"`
	MessageExpression string                                   `json:"messageExpression,omitempty"`
	Reason            metav1.StatusReason                      `json:"reason,omitempty"`
	Field             string                                   `json:"field,omitempty"`
	Severity          string                                   `json:"severity,omitempty"`
}

// Mutation is an expression that gives a patch.
type Mutation struct {
	Name       string                                   `json:"name"`
	MatchRules []registrationv1.NamedRuleWithOperations `json:"matchRules,omitempty"`
	PatchType  registrationv1.PatchType                 `json:"patchType"`
	Expression string                                   `json:"expression"`
}

// RulesOr returns the mutation's own rules, or the shared ones if it has none.
func (m Mutation) RulesOr(shared []registrationv1.NamedRuleWithOperations) []registrationv1.NamedRuleWithOperations {
	if len(m.MatchRules) > 0 {
		return m.MatchRules
	}
	return shared
}

// Lookup selects the objects that an expression reads as lookups.NAME.
type Lookup struct {
	Name          string                `json:"name"`
	Resource      string                `json:"resource"`
	Version       string                `json:"version"`
	Namespace     string                `json:"namespace,omitempty"`
	ObjectName    string                `json:"objectName,omitempty"`
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	IndexBy       string                `json:"indexBy,omitempty"`
}
