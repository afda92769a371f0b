package register

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/admitgate/admitgate/gateway/internal/config"
	"github.com/admitgate/admitgate/gateway/internal/match"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// A request as it was written, in CEL. An empty subResource or namespace is
// absent, and to read it is an error that would silently skip an Ignore entry.
const (
	celGroup       = "request.requestResource.group"
	celVersion     = "request.requestResource.version"
	celResource    = "request.requestResource.resource"
	celSubresource = `request.?subResource.orValue("")`
	celNamespaced  = `(request.?namespace.orValue("") != "" && !(` + celGroup + ` == "" && ` + celResource + ` == "namespaces"))`
)

// termsPerCondition keeps an expression well below CEL's limit of 100,000 characters.
const termsPerCondition = 50

// exemptions keeps an entry's wildcards from covering the exempt resources.
func exemptions(covered []*backendv1.Rule, served families) []registrationv1.MatchCondition {
	if !slices.ContainsFunc(covered, hasWildcard) {
		return nil
	}
	allowed := []string{"!" + isExempt()}
	for _, rule := range served.widen(slices.DeleteFunc(match.Named(covered), func(rule *backendv1.Rule) bool { return !namesExempt(rule) })) {
		allowed = append(allowed, covers(rule))
	}
	return []registrationv1.MatchCondition{{Name: config.Group + "/exempt-from-wildcards", Expression: strings.Join(allowed, " ||\n")}}
}

// uninstalling lets the owner, and the RBAC objects named OWNER:..., be deleted.
// An uninstall stops the gateway first, and the entry goes only with its owner.
func uninstalling(covered []*backendv1.Rule, owner string) []registrationv1.MatchCondition {
	deletesRBAC := func(rule *backendv1.Rule) bool {
		return slices.Contains(rule.GetOperations(), backendv1.Operation_OPERATION_DELETE) &&
			slices.ContainsFunc(rule.GetApiGroups(), func(group string) bool { return group == rules.Any || group == rbacv1.GroupName })
	}
	if !slices.ContainsFunc(covered, deletesRBAC) {
		return nil
	}
	return []registrationv1.MatchCondition{{Name: config.Group + "/not-uninstalling", Expression: "!(" + allOf(
		oneOf("request.operation", "DELETE"), oneOf(celGroup, rbacv1.GroupName),
		fmt.Sprintf(`(request.?name.orValue("") + ":").startsWith(%q)`, owner+":"),
	) + ")"}}
}

// outside holds for the requests that do not reach an entry with these rules.
func outside(covered []*backendv1.Rule, served families) (conditions []registrationv1.MatchCondition) {
	var terms []string
	for _, rule := range served.widen(covered) {
		terms = append(terms, covers(rule))
	}
	for chunk := range slices.Chunk(terms, termsPerCondition) {
		conditions = append(conditions, registrationv1.MatchCondition{
			Name:       fmt.Sprintf("%s/not-fail-closed-%d", config.Group, len(conditions)+1),
			Expression: "!(" + strings.Join(chunk, " ||\n") + ")",
		})
	}
	return conditions
}

func hasWildcard(rule *backendv1.Rule) bool {
	return slices.ContainsFunc(rule.GetResources(), match.IsWildcard)
}

func namesExempt(rule *backendv1.Rule) bool {
	exempt := slices.Concat(slices.Collect(maps.Values(match.Exempt))...)
	return slices.ContainsFunc(rule.GetResources(), func(pattern string) bool {
		resource, _, _ := strings.Cut(pattern, "/")
		return slices.Contains(exempt, resource)
	})
}

func isExempt() string {
	var names []string
	for group, resources := range match.Exempt {
		for _, resource := range resources {
			names = append(names, group+"/"+resource)
		}
	}
	slices.Sort(names)
	return "(" + oneOf(celGroup+` + "/" + `+celResource, names...) + ")"
}

// covers is rules.Match, with the exemptions, in CEL.
func covers(rule *backendv1.Rule) string {
	var verbs, resources []string
	for _, operation := range rule.GetOperations() {
		verbs = append(verbs, rules.OperationName(operation))
	}
	for _, pattern := range rule.GetResources() {
		resource, subresource, _ := strings.Cut(pattern, "/")
		is := oneOf(celResource, resource)
		if match.IsWildcard(pattern) {
			is = "!" + isExempt()
		}
		resources = append(resources, allOf(is, oneOf(celSubresource, subresource)))
	}
	scope := map[backendv1.Scope]string{backendv1.Scope_SCOPE_NAMESPACED: celNamespaced, backendv1.Scope_SCOPE_CLUSTER: "!" + celNamespaced}
	return allOf(oneOf(celGroup, rule.GetApiGroups()...), "("+strings.Join(resources, " || ")+")",
		oneOf(celVersion, rule.GetApiVersions()...), oneOf("request.operation", verbs...), scope[rule.GetScope()])
}

// oneOf returns "" if any value will do.
func oneOf(variable string, values ...string) string {
	if slices.Contains(values, rules.Any) {
		return ""
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return variable + " in [" + strings.Join(quoted, ", ") + "]"
}

func allOf(terms ...string) string {
	return strings.Join(slices.DeleteFunc(terms, func(term string) bool { return term == "" }), " && ")
}
