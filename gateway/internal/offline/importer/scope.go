package importer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// nilIfEmpty returns nil for a selector that selects everything.
func nilIfEmpty(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}

// grantSecretData adds that grant to a Backend whose rules cover Secrets or TokenReviews.
func grantSecretData(s *apis.Spec, covered []*backendv1.Rule, r *Result) {
	if seesSecrets(covered) {
		s.Include = append(s.Include, apis.SecretData)
		r.Note("it is granted SecretData, which it saw natively; remove that if it reads no secret values")
	}
}

func seesSecrets(covered []*backendv1.Rule) bool {
	for _, resource := range []*backendv1.GroupVersionResource{
		{Version: "v1", Resource: "secrets"}, {Group: "authentication.k8s.io", Version: "v1", Resource: "tokenreviews"},
	} {
		for operation := range backendv1.Operation_name {
			request := &backendv1.Request{Resource: resource, Operation: backendv1.Operation(operation)}
			if resource.GetResource() == "secrets" {
				request.Namespace = metav1.NamespaceDefault
			}
			if rules.MatchAny(covered, request) {
				return true
			}
		}
	}
	return false
}

// keepScope sets includeExempt and dedicated so that a Backend covers what its webhook or policy did, with the gateway
// up or down. failsClosed is the native setting, whatever --mode says, so that ending a trial changes nothing else.
func keepScope(s *apis.Spec, failsClosed bool, options Options, r *Result) {
	if selectsExempt(s) {
		s.IncludeExempt = !failsClosed && !options.Shared
		if !s.IncludeExempt {
			r.Note("it no longer sees the exempt namespaces: kube-system, kube-node-lease and the gateway's own")
		}
	}
	chooseEntry(s, failsClosed, options, r)
}

// chooseEntry makes a Backend dedicated if a shared entry would refuse more than it covers while the gateway is down.
func chooseEntry(s *apis.Spec, failsClosed bool, options Options, r *Result) {
	selects := s.NamespaceSelector != nil || s.ObjectSelector != nil
	switch {
	case s.IncludeExempt:
		r.Note("includeExempt keeps kube-system in its view, and makes it dedicated; --shared leaves that out")
	case len(s.MatchConditions) > 0:
		r.Note("its matchConditions make it dedicated, so its verdict is not merged with others")
	case failsClosed && selects && options.Shared:
		r.Note("while the gateway is down, all that its rules cover is refused, whatever its selectors say")
	case failsClosed && selects:
		s.Dedicated = true
		r.Note("it is dedicated, so that its selectors still limit what is refused while the gateway is down; " +
			"--shared leaves that out")
	}
}

// selectsExempt reports whether the namespaceSelector matches a system namespace. It knows only their name label.
func selectsExempt(s *apis.Spec) bool {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s.NamespaceSelector, &metav1.LabelSelector{}))
	return err == nil && slices.ContainsFunc(match.DefaultExemptNamespaces, func(name string) bool {
		return selector.Matches(labels.Set{corev1.LabelMetadataName: name})
	})
}
