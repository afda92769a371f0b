package importer

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// What a rule needs to know of the resources in match.Exempt.
var (
	exemptNamespaced = []string{
		"leases", "leasecandidates", "localsubjectaccessreviews", "podcertificaterequests", apis.BindingResource,
	}
	exemptSubresources = map[string][]string{
		"nodes":                      {"status", "proxy"},
		"certificatesigningrequests": {"status", "approval"},
		"podcertificaterequests":     {"status"},
		apis.Resource:                {"status"},
		apis.ExceptionResource:       {"status"},
		apis.BindingResource:         {"status"},
	}
)

// NoteWildcards names the exempt resources that valid rules cover by a wildcard alone, but for the groups to skip.
func NoteWildcards(list []registrationv1.RuleWithOperations, r *Result, skip ...string) {
	all := inAnyVersion(list)
	named := match.Named(all)
	var lost []string
	for group, resources := range match.Exempt {
		for _, resource := range resources {
			if !slices.Contains(skip, group) &&
				slices.ContainsFunc(requestsFor(group, resource), func(request *backendv1.Request) bool {
					return rules.MatchAny(all, request) && !rules.MatchAny(named, request)
				}) {
				lost = append(lost, resource)
			}
		}
	}
	if len(lost) > 0 {
		slices.Sort(lost)
		r.Note("a wildcard no longer covers %s: name those that it needs", strings.Join(lost, ", "))
	}
}

// toProtoRules takes valid rules.
func toProtoRules(list []registrationv1.RuleWithOperations) []*backendv1.Rule {
	return (&apis.Spec{Rules: list}).Overrides().GetRules()
}

// inAnyVersion converts valid rules, and widens them to all versions.
func inAnyVersion(list []registrationv1.RuleWithOperations) []*backendv1.Rule {
	all := toProtoRules(list)
	for _, rule := range all {
		rule.ApiVersions = []string{rules.Any}
	}
	return all
}

// requestsFor returns one for each operation on an exempt or cluster-scoped resource, and on its subresources.
func requestsFor(group, resource string) (requests []*backendv1.Request) {
	for _, subresource := range append([]string{""}, exemptSubresources[resource]...) {
		for _, operation := range rules.Operations {
			request := &backendv1.Request{
				Resource: &backendv1.GroupVersionResource{Group: group, Resource: resource}, SubResource: subresource,
				Operation: operation,
			}
			if slices.Contains(exemptNamespaced, resource) {
				request.Namespace = metav1.NamespaceDefault
			}
			requests = append(requests, request)
		}
	}
	return requests
}
