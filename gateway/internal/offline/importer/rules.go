package importer

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/rules"
)

type namedRule = registrationv1.NamedRuleWithOperations

// NewRule returns a rule for some resources in one group and version.
func NewRule(
	group, version string, operations []registrationv1.OperationType, resources ...string,
) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{Operations: operations, Rule: registrationv1.Rule{
		APIGroups: []string{group}, APIVersions: []string{version}, Resources: resources,
	}}
}

// AddRule adds a rule to a list, or its resources to a rule that differs in nothing else. A rule with a wildcard stays
// apart, since the apiserver refuses one whose resources overlap.
func AddRule(
	list []registrationv1.RuleWithOperations, added registrationv1.RuleWithOperations,
) []registrationv1.RuleWithOperations {
	if added.Scope != nil && *added.Scope == registrationv1.AllScopes {
		added.Scope = nil
	}
	isWildcard := func(pattern string) bool { return strings.Contains(pattern, rules.Any) }
	for i, other := range list {
		both := slices.Concat(other.Resources, added.Resources)
		sameResources := slices.Equal(other.Resources, added.Resources)
		other.Resources = added.Resources
		if reflect.DeepEqual(other, added) && (sameResources || !slices.ContainsFunc(both, isWildcard)) {
			slices.Sort(both)
			list[i].Resources = slices.Compact(both)
			return list
		}
	}
	if len(added.Resources) == 0 {
		return list
	}
	return append(list, added)
}

// Unnamed returns rules without their resourceNames.
func Unnamed(list []namedRule) (plain []registrationv1.RuleWithOperations) {
	for _, rule := range list {
		plain = append(plain, rule.RuleWithOperations)
	}
	return plain
}

// Named returns rules that have no resourceNames, in the type of those that can.
func Named(plain []registrationv1.RuleWithOperations) (list []registrationv1.NamedRuleWithOperations) {
	for _, rule := range plain {
		list = append(list, namedRule{RuleWithOperations: rule})
	}
	return list
}

// Intersect returns rules for what both lists match, in the versions of the first.
func Intersect(these, those []registrationv1.RuleWithOperations) []registrationv1.RuleWithOperations {
	return Unnamed(intersect(Named(these), Named(those)))
}

// intersect returns rules for what both lists match. The versions are the policy's alone:
// they say in which one an object is judged, and a binding matches through any.
func intersect(policy, binding []namedRule) (list []namedRule) {
	for _, p := range policy {
		for _, b := range binding {
			rule := p
			rule.Operations = common(p.Operations, b.Operations)
			rule.APIGroups = common(p.APIGroups, b.APIGroups)
			rule.Resources = commonResources(p.Resources, b.Resources)
			scopes := common([]registrationv1.ScopeType{scopeOf(p)}, []registrationv1.ScopeType{scopeOf(b)})
			names := commonNames(p.ResourceNames, b.ResourceNames)
			if min(len(rule.Operations), len(rule.APIGroups), len(rule.Resources), len(scopes)) == 0 ||
				names != nil && len(names) == 0 {
				continue
			}
			rule.Scope = &scopes[0]
			rule.ResourceNames = names
			list = append(list, rule)
		}
	}
	return list
}

func scopeOf(rule namedRule) registrationv1.ScopeType {
	return *cmp.Or(rule.Scope, new(registrationv1.AllScopes))
}

// common returns the values that both lists hold, where * stands for all.
func common[T ~string](these, those []T) []T {
	switch {
	case slices.Contains(those, rules.Any):
		return these
	case slices.Contains(these, rules.Any):
		return those
	}
	return keepOnly(these, those)
}

// commonNames returns nil for any name. A list with no names means that too, and * is a name.
func commonNames(these, those []string) []string {
	switch {
	case len(these)+len(those) == 0:
		return nil
	case len(these) == 0 || len(those) == 0:
		return slices.Concat(these, those)
	}
	return keepOnly(these, those)
}

func keepOnly[T comparable](these, those []T) []T {
	return slices.DeleteFunc(slices.Clone(these), func(value T) bool { return !slices.Contains(those, value) })
}

// commonResources takes patterns such as pods, pods/* and */scale. In pods/* the wildcard takes in pods itself.
func commonResources(these, those []string) (patterns []string) {
	for _, this := range these {
		for _, that := range those {
			thisResource, thisSub, _ := strings.Cut(this, "/")
			thatResource, thatSub, _ := strings.Cut(that, "/")
			resource := common([]string{thisResource}, []string{thatResource})
			sub := common([]string{thisSub}, []string{thatSub})
			if len(resource) > 0 && len(sub) > 0 {
				patterns = append(patterns, strings.TrimSuffix(resource[0]+"/"+sub[0], "/"))
			}
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// withOtherEvents adds, to each rule for the Events of one group, one for those of the other. The two are equivalent.
func withOtherEvents(list []namedRule) []namedRule {
	groups := []string{"", "events.k8s.io"}
	all := slices.Clone(list)
	for _, rule := range list {
		rule.Resources = commonResources(rule.Resources, []string{"events"})
		missing := slices.DeleteFunc(slices.Clone(groups), func(group string) bool {
			return rules.Lists(rule.APIGroups, group)
		})
		if len(rule.Resources) > 0 && len(missing) == 1 {
			rule.APIGroups = missing
			all = append(all, rule)
		}
	}
	return all
}
