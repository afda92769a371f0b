package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var (
	// Operations are all that a rule can name.
	Operations = []backendv1.Operation{
		backendv1.Operation_OPERATION_CREATE, backendv1.Operation_OPERATION_UPDATE,
		backendv1.Operation_OPERATION_DELETE, backendv1.Operation_OPERATION_CONNECT,
	}
	scopeNames = []registrationv1.ScopeType{
		backendv1.Scope_SCOPE_UNSPECIFIED: registrationv1.AllScopes,
		backendv1.Scope_SCOPE_CLUSTER:     registrationv1.ClusterScope,
		backendv1.Scope_SCOPE_NAMESPACED:  registrationv1.NamespacedScope,
	}
)

// OperationName returns an operation as Kubernetes writes it, such as "CREATE".
func OperationName(operation backendv1.Operation) string {
	return strings.TrimPrefix(operation.String(), "OPERATION_")
}

// ParseOperation is the reverse of OperationName. Any other name is unspecified.
func ParseOperation(name string) backendv1.Operation {
	return backendv1.Operation(backendv1.Operation_value["OPERATION_"+name])
}

// FromAPI converts and validates a rule of a webhook configuration.
func FromAPI(in registrationv1.RuleWithOperations) (*backendv1.Rule, error) {
	rule := &backendv1.Rule{ApiGroups: in.APIGroups, ApiVersions: in.APIVersions, Resources: in.Resources}
	for _, operation := range in.Operations {
		if operation == registrationv1.OperationAll {
			rule.Operations = append(rule.Operations, Operations...)
		} else {
			rule.Operations = append(rule.Operations, ParseOperation(string(operation)))
		}
	}
	if in.Scope != nil {
		rule.Scope = backendv1.Scope(slices.Index(scopeNames, *in.Scope))
	}
	return rule, Validate(rule)
}

// ToAPI converts a valid rule to that of a webhook configuration, with its
// scope spelled out as the apiserver stores it.
func ToAPI(rule *backendv1.Rule) registrationv1.RuleWithOperations {
	out := registrationv1.RuleWithOperations{Rule: registrationv1.Rule{
		APIGroups: rule.GetApiGroups(), APIVersions: rule.GetApiVersions(), Resources: rule.GetResources(),
		Scope: new(scopeNames[rule.GetScope()]),
	}}
	for _, operation := range Operations {
		if slices.Contains(rule.GetOperations(), operation) {
			out.Operations = append(out.Operations, registrationv1.OperationType(OperationName(operation)))
		}
	}
	return out
}

// Validate refuses a rule with a part that could never match, since a backend
// with such a rule would be bypassed without a sign. The error starts with the field.
func Validate(rule *backendv1.Rule) error {
	unknown := func(operation backendv1.Operation) bool { return !slices.Contains(Operations, operation) }
	switch {
	case len(rule.GetOperations()) == 0 || slices.ContainsFunc(rule.GetOperations(), unknown):
		return errors.New("operations: must list some of CREATE, UPDATE, DELETE and CONNECT")
	case rule.GetScope() < 0 || int(rule.GetScope()) >= len(scopeNames):
		return errors.New("scope: must be Cluster, Namespaced or *")
	case len(rule.GetApiGroups()) == 0:
		return errors.New(`apiGroups: must not be empty (the core group is "")`)
	case slices.Contains(rule.GetApiGroups(), "core") && !Lists(rule.GetApiGroups(), ""):
		return errors.New(`apiGroups: the core group is "", not "core"`)
	case len(rule.GetApiVersions()) == 0:
		return errors.New("apiVersions: must not be empty")
	case len(rule.GetResources()) == 0:
		return errors.New("resources: must not be empty")
	}
	for _, group := range rule.GetApiGroups() {
		if group != "" && !isName(group) {
			return fmt.Errorf("apiGroups: %q is not a group, such as apps, or *", group)
		}
	}
	for _, version := range rule.GetApiVersions() {
		if !isName(version) {
			return fmt.Errorf("apiVersions: %q is not a version, such as v1, or *", version)
		}
	}
	for _, pattern := range rule.GetResources() {
		if resource, sub, hasSub := strings.Cut(pattern, "/"); !isName(resource) || hasSub && !isName(sub) {
			return fmt.Errorf("resources: %q is not a lower-case plural, such as pods or pods/exec, or *", pattern)
		}
	}
	return nil
}

func isName(s string) bool {
	return s == Any || s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789.-") == ""
}
