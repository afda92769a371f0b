package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// bound is a policy with one of its bindings.
type bound struct {
	// kind is validatingKind or mutatingKind.
	kind    string
	policy  *nativePolicy
	binding *registrationv1.ValidatingAdmissionPolicyBinding
}

func (b bound) source() string {
	return b.kind + "/" + b.binding.Spec.PolicyName + "/" + b.binding.Name
}

func (b bound) failurePolicy() registrationv1.FailurePolicyType {
	return *cmp.Or(b.policy.Spec.FailurePolicy, new(registrationv1.Fail))
}

// importPolicies returns the results for Kubernetes' own policies.
func importPolicies(all Objects, options Options) ([]*Result, error) {
	mutating, mutatingErr := readMutating(all)
	validating, validatingErr := readValidating(all)
	if err := cmp.Or(mutatingErr, validatingErr); err != nil {
		return nil, err
	}
	results := slices.Concat(mutating.convert(all, options), validating.convert(all, options))
	if slices.ContainsFunc(results, func(r *Result) bool { return r.Backend != nil }) {
		results = append(results, &Result{Source: "Each imported policy", Notes: []string{
			"it depends on the gateway and cel: while one is down, a Backend that fails closed refuses what it " +
				"covers, and any other judges nothing",
			"it does not see what kube-apiserver restores as it starts, or what an upgrade or uninstall of the " +
				"gateway writes",
			"an AdmissionException can waive its denials",
		}})
	}
	return results, nil
}

// convert returns the results for each binding by name, and then for what is not bound.
func (n nativePolicies) convert(all Objects, options Options) (results []*Result) {
	unbound := maps.Clone(n.policies)
	for _, name := range slices.Sorted(maps.Keys(n.bindings)) {
		b := bound{kind: n.kind, policy: n.policies[n.bindings[name].Spec.PolicyName], binding: n.bindings[name]}
		delete(unbound, b.binding.Spec.PolicyName)
		more, err := b.convert(all, options)
		if err != nil {
			more = []*Result{{Source: b.source(), Lost: err}}
		}
		results = append(results, more...)
	}
	for _, name := range slices.Sorted(maps.Keys(unbound)) {
		results = append(results, &Result{
			Source: n.kind + "/" + name,
			Lost:   errors.New("the input has no binding for it, and without one a policy does nothing"),
		})
	}
	return results
}

// convert returns a result for each use of the policy, or why the binding must stay native.
func (b bound) convert(all Objects, options Options) ([]*Result, error) {
	if b.policy == nil {
		return nil, errors.New("its policy is not in the input")
	}
	mode, err := ModeOf(b.binding.Spec.ValidationActions)
	if err != nil {
		return nil, err
	}
	if len(b.policy.mutations) > 1 && b.failurePolicy() == registrationv1.Ignore {
		return nil, errors.New("with failurePolicy Ignore the apiserver applies its other mutations when one fails, " +
			"and a Backend would apply none: give each mutation a policy of its own")
	}
	common := &Result{Source: b.source()}
	m, err := b.matching(common)
	if err != nil {
		return nil, err
	}
	if len(m.rules.ResourceRules) == 0 {
		common.Notes = []string{"skipped: the binding's rules and the policy's have no request in common"}
		return []*Result{common}, nil
	}
	uses, err := b.uses(all, m)
	if err != nil {
		return nil, err
	}
	var results []*Result
	for _, u := range uses {
		r := &Result{Source: b.source() + u.suffix, Notes: slices.Concat(u.notes, common.Notes)}
		if err := b.backend(u, mode, options, r); err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// modes go from the strictest to the mildest.
var modes = []apis.Mode{apis.Enforce, apis.Warn, apis.Audit}

// ModeOf returns the mode of the strictest of some validationActions.
func ModeOf(actions []registrationv1.ValidationAction) (apis.Mode, error) {
	known := []registrationv1.ValidationAction{registrationv1.Deny, registrationv1.Warn, registrationv1.Audit}
	strictest := len(modes)
	for _, action := range actions {
		strictest = min(strictest, slices.Index(known, action))
	}
	if strictest < 0 || strictest == len(modes) {
		return "", fmt.Errorf("validationActions must be some of Deny, Warn and Audit, not %q", actions)
	}
	return modes[strictest], nil
}

func (b bound) backend(u use, mode apis.Mode, options Options, r *Result) error {
	params := &CELParams{Dialect: b.kind, MatchConstraints: u.rules, MatchConditions: u.conditions}
	p := Policy{Name: b.binding.Name, Spec: apis.Spec{
		NamespaceSelector: u.namespaces, ObjectSelector: u.objects, Mode: mode, FailurePolicy: b.failurePolicy(),
	}}
	if len(u.refusals) > 0 {
		// The apiserver refuses for want of params whatever the validationActions are.
		p.Spec.Mode = apis.Enforce
		params.Validations = u.refusals
		return NewCELBackend(p, params, options, r)
	}
	if err := b.addExpressions(params, r); err != nil {
		return err
	}
	params.Params = u.params
	b.noteActions(mode, r)
	p.Rules = Unnamed(u.rules.ResourceRules)
	p.Spec.Mutation.Reinvoke = b.policy.reinvoke
	return NewCELBackend(p, params, options, r)
}

func (b bound) addExpressions(params *CELParams, r *Result) (err error) {
	spec := &b.policy.Spec
	params.DenyOnError = b.failurePolicy() == registrationv1.Fail
	params.MatchConditions = slices.Concat(spec.MatchConditions, params.MatchConditions)
	params.Variables = spec.Variables
	for i, validation := range spec.Validations {
		params.Validations = append(params.Validations, CELValidation(fmt.Sprintf("validation-%d", i), validation))
	}
	params.AuditAnnotations = spec.AuditAnnotations
	if len(spec.AuditAnnotations) > 0 {
		r.Note("its audit annotations get the Backend's name in their keys, and the gateway keeps 16 of up to 1,024 " +
			"characters")
	}
	params.Mutations, err = CELMutations(b.policy.mutations)
	return err
}

// noteActions says where the Backend does less than the binding.
func (b bound) noteActions(mode apis.Mode, r *Result) {
	annotates := len(b.policy.Spec.AuditAnnotations) > 0
	if slices.Contains(b.binding.Spec.ValidationActions, registrationv1.Audit) {
		r.Note("for the action Audit, violations go to the gateway's decision log and metrics, " +
			"and not to the audit log's validation_failure")
	}
	if mode == apis.Audit && annotates {
		r.Note("in Audit mode it runs after the request, so its audit annotations do not reach the audit log")
	}
	switch ignores := b.failurePolicy() == registrationv1.Ignore; {
	case b.kind == mutatingKind && ignores:
		r.Note("with failurePolicy Ignore an object also passes unchanged while the gateway or cel is down or too " +
			"slow, which natively cannot happen")
	case mode == apis.Enforce && ignores:
		r.Note("with failurePolicy Ignore it also admits violations while the gateway or cel is down or too slow, " +
			"which natively cannot happen")
	case mode != apis.Enforce && !ignores && annotates:
		r.Note("an audit annotation that cannot be evaluated no longer refuses the request")
	}
}
