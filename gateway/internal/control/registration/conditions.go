package registration

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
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
	celNamespaced  = `(request.?namespace.orValue("") != "" && !(` + celGroup + ` == "" && ` + celResource +
		` == "namespaces"))`
)

const (
	// conditionBytes is half of CEL's limit on an expression. With it a
	// configuration outgrows etcd's 1.5 MiB before an entry has its 64 conditions.
	conditionBytes = 50_000
	// backendBytes is the most that one backend may add to the conditions.
	backendBytes = 10 * conditionBytes
	// resourcesPerTerm keeps a term far smaller than a condition.
	resourcesPerTerm = 100
	or               = " ||\n"
)

// checkConditionSize refuses rules whose match conditions would be too large for the webhook configuration. A dry run
// of the backend alone cannot tell, since only the entries of other backends have those conditions.
func checkConditionSize(covered []*backendv1.Rule) error {
	total := 0
	longest := len(strings.Join(exemptTerms(covered, nil), or))
	for _, term := range ruleTerms(covered) {
		total += len(term)
		longest = max(longest, len(term))
	}
	if total > backendBytes || longest > conditionBytes {
		return fmt.Errorf("rules: too large: as match conditions they take %d bytes (the limit is %d), "+
			"and %d in one piece (the limit is %d)",
			total, backendBytes, longest, conditionBytes)
	}
	return nil
}

// exceptExemptResources returns the condition that keeps an entry's wildcards from covering the exempt resources.
func exceptExemptResources(covered []*backendv1.Rule, served families) []registrationv1.MatchCondition {
	if !slices.ContainsFunc(covered, hasWildcard) {
		return nil
	}
	allowed := append([]string{"!" + isExempt()}, exemptTerms(covered, served)...)
	return []registrationv1.MatchCondition{{
		Name: apis.Group + "/exempt-from-wildcards", Expression: strings.Join(allowed, or),
	}}
}

// exemptTerms cover the exempt resources that rules name, and no others: they must fit in one condition.
func exemptTerms(covered []*backendv1.Rule, served families) []string {
	exempt := slices.Concat(slices.Collect(maps.Values(match.Exempt))...)
	named := match.Named(covered)
	for _, rule := range named {
		rule.Resources = slices.DeleteFunc(rule.Resources, func(pattern string) bool {
			resource, _, _ := strings.Cut(pattern, "/")
			return !slices.Contains(exempt, resource)
		})
	}
	return ruleTerms(served.withConvertible(named))
}

// exceptCoveredBy returns conditions that hold for the requests which do not reach an entry with these rules.
func exceptCoveredBy(covered []*backendv1.Rule, served families) (conditions []registrationv1.MatchCondition) {
	for rest := ruleTerms(served.withConvertible(covered)); len(rest) > 0; {
		n := 1
		size := len(rest[0])
		for ; n < len(rest) && size+len(rest[n]) <= conditionBytes; n++ {
			size += len(rest[n])
		}
		conditions = append(conditions, registrationv1.MatchCondition{
			Name:       fmt.Sprintf("%s/not-fail-closed-%d", apis.Group, len(conditions)+1),
			Expression: "!(" + strings.Join(rest[:n], or) + ")",
		})
		rest = rest[n:]
	}
	return conditions
}

// writtenInAnotherVersion holds for the requests that reach an entry for these versions only by conversion.
func writtenInAnotherVersion(versions []string) registrationv1.MatchCondition {
	// The two groups of Events have a version of the same name.
	return registrationv1.MatchCondition{
		Name:       apis.Group + "/converted",
		Expression: "!(" + oneOf(celVersion, versions...) + ") || request.kind.group != request.requestKind.group",
	}
}

func hasWildcard(rule *backendv1.Rule) bool {
	return slices.ContainsFunc(rule.GetResources(), match.IsWildcard)
}

func isExempt() string {
	var names []string
	for group, resources := range match.Exempt {
		for _, resource := range resources {
			names = append(names, group+"/"+resource)
		}
	}
	slices.Sort(names)
	return "(" + oneOf(celGroupPath, names...) + ")"
}

// ruleTerms returns expressions of which one holds if the rules cover a request.
func ruleTerms(covered []*backendv1.Rule) (all []string) {
	for _, rule := range covered {
		for patterns := range slices.Chunk(rule.GetResources(), resourcesPerTerm) {
			all = append(all, ruleTerm(rule, patterns))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// ruleTerm is rules.Match for some of a rule's resources, with the exemptions, in CEL.
func ruleTerm(rule *backendv1.Rule, patterns []string) string {
	var verbs, resources []string
	for _, operation := range rule.GetOperations() {
		verbs = append(verbs, rules.OperationName(operation))
	}
	named := map[string][]string{} // by subresource
	for _, pattern := range patterns {
		if resource, subresource, _ := strings.Cut(pattern, "/"); match.IsWildcard(pattern) {
			resources = append(resources, allOf("!"+isExempt(), oneOf(celSubresource, subresource)))
		} else {
			named[subresource] = append(named[subresource], resource)
		}
	}
	for _, subresource := range slices.Sorted(maps.Keys(named)) {
		resources = append(resources,
			allOf(oneOf(celResource, named[subresource]...), oneOf(celSubresource, subresource)))
	}
	scope := map[backendv1.Scope]string{
		backendv1.Scope_SCOPE_NAMESPACED: celNamespaced, backendv1.Scope_SCOPE_CLUSTER: "!" + celNamespaced,
	}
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
