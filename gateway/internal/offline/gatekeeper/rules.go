package gatekeeper

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/internal/rules"
)

type (
	rule      = registrationv1.RuleWithOperations
	operation = registrationv1.OperationType
)

// removedGroup is served by no supported version of Kubernetes, and many constraints still name it.
const removedGroup = "extensions"

var (
	writes   = []operation{registrationv1.Create, registrationv1.Update, registrationv1.Delete}
	connects = []operation{registrationv1.Connect}
)

// subresource is one of Kubernetes' own, with the kind of object that a webhook gets for it.
type subresource struct {
	group, pattern string
	kind           schema.GroupKind
	operations     []operation
}

// subresources has all but status, which has the kind of its resource and is not particular to one.
var subresources = []subresource{
	{"", "pods/ephemeralcontainers", schema.GroupKind{Kind: "Pod"}, writes},
	{"", "pods/resize", schema.GroupKind{Kind: "Pod"}, writes},
	{"", "pods/binding", schema.GroupKind{Kind: "Binding"}, writes},
	{"", "pods/eviction", schema.GroupKind{Group: "policy", Kind: "Eviction"}, writes},
	{"", "serviceaccounts/token", schema.GroupKind{Group: "authentication.k8s.io", Kind: "TokenRequest"}, writes},
	{rules.Any, "*/scale", schema.GroupKind{Group: "autoscaling", Kind: "Scale"}, writes},
	{"", "pods/attach", schema.GroupKind{Kind: "PodAttachOptions"}, connects},
	{"", "pods/exec", schema.GroupKind{Kind: "PodExecOptions"}, connects},
	{"", "pods/portforward", schema.GroupKind{Kind: "PodPortForwardOptions"}, connects},
	{"", "pods/proxy", schema.GroupKind{Kind: "PodProxyOptions"}, connects},
	{"", "services/proxy", schema.GroupKind{Kind: "ServiceProxyOptions"}, connects},
	{"", "nodes/proxy", schema.GroupKind{Kind: "NodeProxyOptions"}, connects},
	{"", "pods/log", schema.GroupKind{}, nil}, // Gatekeeper's webhook lists it, but it is only read.
}

// orAll returns the groups or the kinds of a selector, or the wildcard alone if they stand for all.
func orAll(names []string) []string {
	if len(names) == 0 || slices.Contains(names, rules.Any) {
		return []string{rules.Any}
	}
	return names
}

// selectsSecrets reports whether a constraint matches a kind whose values the gateway withholds.
func selectsSecrets(list regoparams.KindSelectors) bool {
	return list.Selects(schema.GroupKind{Kind: "Secret"}) ||
		list.Selects(schema.GroupKind{Group: "authentication.k8s.io", Kind: "TokenReview"})
}

// rules returns the requests that Gatekeeper's webhook gets, and whose object can be of a kind that a constraint
// matches. Gatekeeper goes by kind and a rule by resource, so the rules may cover more: rego compares the kind too.
func (c converter) rules(match regoparams.Match, t *template, r *importer.Result) (list []rule, err error) {
	reaching := c.installed.webhook.Rules
	if len(t.operations) > 0 {
		ofTemplate := importer.NewRule(rules.Any, rules.Any, t.operations, "*/*")
		if _, err := rules.FromAPI(ofTemplate); err != nil {
			return nil, fmt.Errorf("its template's %w", err)
		}
		reaching = importer.Intersect(reaching, []rule{ofTemplate})
	}
	if match.Scope != "" {
		ofScope := importer.NewRule(rules.Any, rules.Any, []operation{registrationv1.OperationAll}, "*/*")
		ofScope.Scope = &match.Scope
		reaching = importer.Intersect(reaching, []rule{ofScope})
	}
	for _, ofResource := range importer.Intersect(reaching, c.resourceRules(match.Kinds, r)) {
		ofResource.Resources = slices.DeleteFunc(ofResource.Resources, isListedSubresource)
		list = importer.AddRule(list, ofResource)
	}
	for _, s := range subresources {
		if match.Kinds.Selects(s.kind) {
			ofSubresource := importer.NewRule(s.group, rules.Any, s.operations, s.pattern)
			for _, reached := range importer.Intersect(reaching, []rule{ofSubresource}) {
				list = importer.AddRule(list, reached)
			}
		}
	}
	if len(list) == 0 && c.installed.configuration == "" {
		return nil, errors.New("it matches no request that Gatekeeper's default webhook gets. " +
			"If yours has DELETE or CONNECT, add its " + configurationKind + " to the input")
	}
	if len(list) == 0 {
		return nil, errors.New("it matches no request that Gatekeeper's webhook gets")
	}
	for _, each := range list {
		if _, err := rules.FromAPI(each); err != nil {
			return nil, fmt.Errorf("match.kinds: %w", err)
		}
	}
	c.noteOperations(t, r)
	importer.NoteWildcards(list, r)
	return list, nil
}

// resourceRules returns rules for the resources of some kinds, with all their subresources.
func (c converter) resourceRules(selectors regoparams.KindSelectors, r *importer.Result) (list []rule) {
	if len(selectors) == 0 {
		selectors = regoparams.KindSelectors{{}}
	}
	for _, s := range selectors {
		for _, kind := range orAll(s.Kinds) {
			resources, open := c.resourcesOf(kind, orAll(s.APIGroups))
			for _, resource := range resources {
				list = append(list, importer.NewRule(resource.Group, rules.Any, writes, resource.Plural+"/*"))
			}
			for _, group := range open {
				list = append(list, importer.NewRule(group, rules.Any, writes, "*/*"))
			}
			if len(open) > 0 && kind != rules.Any {
				r.Note("it is called for every resource in the groups %q, since any of them may have the kind %s: "+
					"to spare those calls, name the group and add the kind's CustomResourceDefinition", open, kind)
			}
		}
	}
	return list
}

// resourcesOf returns the known resources of a kind in some groups, and the groups in which any resource may have it.
func (c converter) resourcesOf(kind string, groups []string) (resources []importer.Resource, open []string) {
	known := slices.ContainsFunc(subresources, func(s subresource) bool { return s.kind.Kind == kind })
	for _, group := range groups {
		found := c.all.Resources(group, kind)
		resources = append(resources, found...)
		if group == rules.Any || len(found) == 0 && group != removedGroup {
			open = append(open, group)
		}
	}
	// A constraint often lists several groups and several kinds. Kubernetes' own groups then have no further resource.
	if known || len(resources) > 0 {
		open = slices.DeleteFunc(open, scheme.Scheme.IsGroupRegistered)
	}
	return resources, open
}

func isListedSubresource(pattern string) bool {
	return strings.HasSuffix(pattern, "/scale") ||
		slices.ContainsFunc(subresources, func(s subresource) bool { return s.pattern == pattern })
}

// noteOperations says if a template is written for an operation that the default webhook does not get.
func (c converter) noteOperations(t *template, r *importer.Result) {
	if c.installed.configuration != "" {
		return
	}
	for _, missing := range []operation{registrationv1.Delete, registrationv1.Connect} {
		if slices.Contains(t.operations, missing) || t.source.hasString(string(missing)) {
			r.Note("WARNING: its template names %s, which Gatekeeper's default webhook does not get. "+
				"If yours does, add its %s to the input", missing, configurationKind)
		}
	}
}
