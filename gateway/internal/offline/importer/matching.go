package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxRulePairs bounds the product of a policy's rules and its binding's.
const maxRulePairs = 10_000

// reviewGroups hold the resources for which the apiserver evaluates no policy, though it calls webhooks.
var reviewGroups = []string{"authentication.k8s.io", "authorization.k8s.io"}

// matching is the requests that both a policy and its binding match.
type matching struct {
	rules               celparams.MatchConstraints
	namespaces, objects *metav1.LabelSelector
	// conditions say what the rest cannot. Their names have a space, so none is that of a policy's own.
	conditions []registrationv1.MatchCondition
}

// with returns a copy that has one more condition.
func (m matching) with(name, expression string) matching {
	m.conditions = append(slices.Clip(m.conditions), registrationv1.MatchCondition{Name: name, Expression: expression})
	return m
}

func (b bound) matching(r *Result) (m matching, err error) {
	policy := b.policy.Spec.MatchConstraints
	binding := cmp.Or(b.binding.Spec.MatchResources, &registrationv1.MatchResources{})
	if policy == nil || len(policy.ResourceRules) == 0 {
		return m, errors.New("the policy has no matchConstraints.resourceRules")
	}
	if err := CheckResources(policy); err != nil {
		return m, fmt.Errorf("matchConstraints.%w", err)
	}
	if err := CheckResources(binding); err != nil {
		return m, fmt.Errorf("matchResources.%w", err)
	}
	if len(policy.ResourceRules)*len(binding.ResourceRules) > maxRulePairs {
		return m, fmt.Errorf("its rules and the binding's make more than %d pairs", maxRulePairs)
	}

	m.rules.ResourceRules = policy.ResourceRules
	m.rules.ExcludeResourceRules = policy.ExcludeResourceRules
	if len(binding.ResourceRules) > 0 {
		m.rules.ResourceRules = intersect(policy.ResourceRules, withOtherEvents(binding.ResourceRules))
	}
	if isExact(policy) {
		m = m.with("exact policy", "request.resource == request.requestResource")
	}
	switch {
	case !isExact(binding):
		m.rules.ExcludeResourceRules = slices.Concat(policy.ExcludeResourceRules, binding.ExcludeResourceRules)
	case len(binding.ExcludeResourceRules) > 0:
		m = m.with("exact exclusions", celtext.Not(celtext.Rules(celtext.SentResource, binding.ExcludeResourceRules)))
	}
	if isExact(binding) && len(binding.ResourceRules) > 0 {
		m = m.with("exact binding", celtext.Rules(celtext.SentResource, binding.ResourceRules))
	}

	m.namespaces = intersectSelectors(policy.NamespaceSelector, binding.NamespaceSelector)
	m.objects = cmp.Or(nilIfEmpty(binding.ObjectSelector), policy.ObjectSelector)
	// The old object may match one selector and the new one the other, so the two cannot become one.
	if nilIfEmpty(policy.ObjectSelector) != nil && nilIfEmpty(binding.ObjectSelector) != nil {
		m = m.with("policy objectSelector", "[object, oldObject].exists(o, o != null && "+
			celtext.Selector("o.?metadata.?labels", policy.ObjectSelector)+")")
	}

	if !isExact(policy) {
		m.noteVersions(policy.ExcludeResourceRules, r)
	}
	if !isExact(binding) {
		m.noteVersions(binding.ExcludeResourceRules, r)
	}
	covered := toProtoRules(Unnamed(m.rules.ResourceRules))
	if !isExact(policy) && len(rules.Masked(covered, covered)) > 0 {
		r.Note("its rules name one resource in different versions, so a write may be judged in each of them; " +
			"natively it is judged once")
	}
	err = m.fitToWebhooks(r)
	return m, err
}

func isExact(resources *registrationv1.MatchResources) bool {
	return resources.MatchPolicy != nil && *resources.MatchPolicy == registrationv1.Exact
}

// CheckResources validates what a policy or a binding matches. Its error starts with the field at fault.
func CheckResources(resources *registrationv1.MatchResources) error {
	if policy := resources.MatchPolicy; policy != nil && *policy != registrationv1.Exact &&
		*policy != registrationv1.Equivalent {
		return fmt.Errorf("matchPolicy: %q is neither Exact nor Equivalent", *policy)
	}
	if _, err := metav1.LabelSelectorAsSelector(resources.NamespaceSelector); err != nil {
		return fmt.Errorf("namespaceSelector: %w", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(resources.ObjectSelector); err != nil {
		return fmt.Errorf("objectSelector: %w", err)
	}
	for i, rule := range resources.ResourceRules {
		if _, err := rules.FromAPI(rule.RuleWithOperations); err != nil {
			return fmt.Errorf("resourceRules[%d].%w", i, err)
		}
	}
	for i, rule := range resources.ExcludeResourceRules {
		if _, err := rules.FromAPI(rule.RuleWithOperations); err != nil {
			return fmt.Errorf("excludeResourceRules[%d].%w", i, err)
		}
	}
	return nil
}

// noteVersions is for exclusions under matchPolicy Equivalent. To widen them to all versions would
// be wrong, since one that names a version which the cluster lacks excludes nothing.
func (m *matching) noteVersions(exclusions []namedRule, r *Result) {
	for _, exclusion := range exclusions {
		// The core group has one version.
		if slices.Contains(exclusion.APIVersions, rules.Any) ||
			slices.Equal(exclusion.APIGroups, []string{""}) && !slices.Contains(exclusion.Resources, "events") {
			continue
		}
		if slices.ContainsFunc(intersect(m.rules.ResourceRules, withOtherEvents([]namedRule{exclusion})),
			func(rule namedRule) bool {
				return !slices.Equal(common(rule.APIVersions, exclusion.APIVersions), rule.APIVersions) ||
					!slices.Equal(common(rule.APIGroups, exclusion.APIGroups), rule.APIGroups)
			}) {
			r.Note(`an exclusion holds only for the groups and versions that it names, ` +
				`so a write through another is judged: for all, write apiVersions: ["*"]`)
			return
		}
	}
}

// fitToWebhooks deals with the resources that only policies see, and those that only webhooks see.
func (m *matching) fitToWebhooks(r *Result) error {
	all := inAnyVersion(Unnamed(m.rules.ResourceRules))
	named := match.Named(all)
	covers := func(list []*backendv1.Rule, group string, resources ...string) bool {
		return slices.ContainsFunc(resources, func(resource string) bool {
			return slices.ContainsFunc(requestsFor(group, resource), func(request *backendv1.Request) bool {
				return rules.MatchAny(list, request)
			})
		})
	}
	configurations := []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"}
	if covers(named, registrationv1.GroupName, configurations...) {
		return errors.New("it covers webhook configurations, for which the apiserver never calls a webhook")
	}
	if covers(all, registrationv1.GroupName, configurations...) {
		r.Note("a wildcard no longer covers webhook configurations, for which the apiserver never calls a webhook")
	}
	for _, group := range reviewGroups {
		if covers(named, group, match.Exempt[group]...) {
			return errors.New("it names authentication or authorization reviews: the apiserver evaluates no policy " +
				"for those, but would call a Backend")
		}
	}
	NoteWildcards(Unnamed(m.rules.ResourceRules), r, reviewGroups...)
	return nil
}

// intersectSelectors returns a selector for the labels that both select. Nil selects all.
func intersectSelectors(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if nilIfEmpty(a) == nil || nilIfEmpty(b) == nil {
		return cmp.Or(nilIfEmpty(a), b)
	}
	return &metav1.LabelSelector{
		MatchLabels: a.MatchLabels, MatchExpressions: slices.Concat(a.MatchExpressions, celtext.Requirements(b)),
	}
}
