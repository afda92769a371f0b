package cel

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
)

// checkFollowing refuses params in which only a mutation names a subresource that a validation would follow. One list
// of rules describes both roles, and the gateway follows no subresource that is in it, so the write would go unjudged.
// The error starts with the field at fault.
func (p *policy) checkFollowing(spec params) error {
	hidden, _ := subresourcesOf(spec.mutatorRules())
	if len(hidden) == 0 {
		return nil
	}
	followed := make([][]string, len(p.validations))
	for i, v := range p.validations {
		rules := spec.Validations[i].MatchRules
		if len(rules) == 0 {
			rules = spec.MatchConstraints.ResourceRules
		}
		used := v.usage()
		for _, c := range p.conditions {
			used.Add(c.derived.Usage)
		}
		var named []string
		named, followed[i] = subresourcesOf(rules, used.Reads()...)
		hidden = slices.DeleteFunc(hidden, func(name string) bool { return slices.Contains(named, name) })
	}
	for i, v := range p.validations {
		for _, name := range followed[i] {
			if slices.Contains(hidden, name) {
				return fmt.Errorf("validations[%d].matchRules: %q would not judge %s, because a mutation's rules "+
					"name it. Give the mutations a Backend of their own, or name that subresource in the validation",
					i, v.Name, name)
			}
		}
	}
	return nil
}

// subresourcesOf is [sdk.Match.Subresources] for rules that are known to be valid.
func subresourcesOf(rules []registrationv1.NamedRuleWithOperations, reads ...string) (named, followed []string) {
	match, _ := matchOf(rules...)
	return match.Reads(reads...).Subresources()
}
