package apis

import (
	"cmp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// namespacePlaceholder stands, in an offer's endpoint, for the namespace of a binding.
const namespacePlaceholder = "{namespace}"

// Offer makes a Backend a template for NamespacedAdmissionBackends.
type Offer struct {
	// namespaceSelector selects the namespaces that may bind it; {} for all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
}

// Tenancy says how much of an endpoint is in the hands of teams, which are not trusted.
type Tenancy int

// The tenancies.
const (
	// Trusted: an administrator's server, with an administrator's params.
	Trusted Tenancy = iota
	// TeamParams: an administrator's server, with the params of teams.
	TeamParams
	// TeamServer: one team's own server.
	TeamServer
)

// IsOffer reports whether the Backend is a template, and decides nothing itself.
func (s *Spec) IsOffer() bool {
	return s.OfferedTo != nil
}

// IsShadow reports whether the Backend is only compared with another.
func (s *Spec) IsShadow() bool {
	return s.ShadowOf != ""
}

// InheritsParams reports whether the Backend is a shadow that gets the params of its original. A webhook takes none.
func (s *Spec) InheritsParams() bool {
	return s.IsShadow() && s.Params == nil && s.Webhook == nil
}

// offeredRules returns what bindings can see of an offer's rules: no deletion, and nothing outside a namespace.
func offeredRules(all []registrationv1.RuleWithOperations) (offered []registrationv1.RuleWithOperations) {
	for _, rule := range all {
		named := rule.Operations
		rule.Operations = nil
		for _, operation := range []registrationv1.OperationType{
			registrationv1.Create, registrationv1.Update, registrationv1.Connect,
		} {
			if slices.Contains(named, operation) || slices.Contains(named, registrationv1.OperationAll) {
				rule.Operations = append(rule.Operations, operation)
			}
		}
		if len(rule.Operations) > 0 && (rule.Scope == nil || *rule.Scope != registrationv1.ClusterScope) {
			rule.Scope = new(registrationv1.NamespacedScope)
			offered = append(offered, rule)
		}
	}
	return offered
}

// Bind returns the Backend that a valid offer amounts to for a binding in a namespace. Its mode is still the offer's.
func (s *Spec) Bind(namespace string, binding *BindingSpec) Spec {
	bound := *s
	bound.OfferedTo = nil
	bound.Endpoint = s.forNamespace(namespace)
	bound.NamespaceSelector = both(s.NamespaceSelector, s.OfferedTo.NamespaceSelector)
	bound.ObjectSelector = both(s.ObjectSelector, binding.ObjectSelector)
	if binding.Params != nil {
		bound.Params = binding.Params
	}
	// Its server describes them.
	bound.Roles = nil
	bound.Rules = nil
	return bound
}

// both returns the selector of what two select, either of which may be nil.
func both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	joined := &metav1.LabelSelector{
		MatchLabels: a.MatchLabels, MatchExpressions: slices.Concat(a.MatchExpressions, b.MatchExpressions),
	}
	for key, value := range b.MatchLabels {
		joined.MatchExpressions = append(joined.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value},
		})
	}
	return joined
}

func (e *Endpoint) forNamespace(namespace string) Endpoint {
	if e.Bundled != "" {
		return Endpoint{Bundled: e.Bundled, Tenancy: TeamParams}
	}
	grpc := *e.GRPC
	if !strings.Contains(grpc.Address+grpc.TLS.identity(), namespacePlaceholder) {
		return Endpoint{GRPC: &grpc, Tenancy: TeamParams}
	}
	fill := strings.NewReplacer(namespacePlaceholder, namespace).Replace
	grpc.Address = fill(grpc.Address)
	if t := grpc.TLS; t != nil {
		grpc.TLS = &TLS{Trust: t.Trust, ServerName: fill(t.ServerName), SPIFFEID: fill(t.SPIFFEID)}
		if t.IssueTo != nil {
			grpc.TLS.IssueTo = &SecretName{Namespace: fill(t.IssueTo.Namespace), Name: t.IssueTo.Name}
		}
	}
	return Endpoint{GRPC: &grpc, Tenancy: TeamServer}
}

// identity returns the serverName, the spiffeID or the Secret in issueTo, or "". It may be given nil.
func (t *TLS) identity() string {
	if t == nil {
		return ""
	}
	if t.IssueTo != nil {
		return t.IssueTo.String()
	}
	return cmp.Or(t.ServerName, t.SPIFFEID)
}

// validateEndpoint validates the endpoint. An offer's {namespace} is first replaced with an example.
func (s *Spec) validateEndpoint(path *field.Path) field.ErrorList {
	g := s.GRPC
	if g == nil || s.Webhook != nil || s.Bundled != "" ||
		!strings.Contains(g.Address+g.TLS.identity(), namespacePlaceholder) {
		return s.validate(path)
	}
	example := s.forNamespace("default")
	errs := example.validate(path)
	path = path.Child("grpc")
	if !s.IsOffer() || SocketPath(g.Address) != "" {
		return append(errs, field.Invalid(path.Child("address"), g.Address,
			"{namespace} is only for an offer, and not for a socket"))
	}
	// A team can point its Service anywhere, so the certificate alone says whose server answers.
	if g.Plaintext || !strings.Contains(cmp.Or(g.TLS.identity(), g.Address), namespacePlaceholder) {
		errs = append(errs, field.Required(path.Child("tls"),
			"an address with {namespace} needs TLS, for a serverName, spiffeID or issueTo that holds {namespace} too"))
	}
	return errs
}

func (s *Spec) validateOffer(path *field.Path) field.ErrorList {
	if !s.IsOffer() {
		return nil
	}
	selectorPath := path.Child("offeredTo", "namespaceSelector")
	errs := metavalidation.ValidateLabelSelector(s.OfferedTo.NamespaceSelector,
		metavalidation.LabelSelectorValidationOptions{}, selectorPath)
	if s.OfferedTo.NamespaceSelector == nil {
		errs = append(errs, field.Required(selectorPath, "say who may bind it: {} for all namespaces"))
	}
	if len(offeredRules(s.Rules)) == 0 {
		errs = append(errs, field.Required(path.Child("rules"),
			"an offer names the most that a binding may see: CREATE, UPDATE or CONNECT of namespaced resources"))
	}
	forbid := func(present bool, path *field.Path) {
		if present {
			errs = append(errs, field.Forbidden(path, "not for an offer"))
		}
	}
	forbid(s.IsShadow(), path.Child("shadowOf"))
	forbid(s.Webhook != nil, path.Child("webhook"))
	forbid(s.GRPC != nil && s.GRPC.Streaming, path.Child("grpc", "streaming"))
	forbid(s.IncludeExempt, path.Child("includeExempt"))
	if s.GrantsCluster() {
		errs = append(errs, field.Forbidden(path.Child("include"),
			"Cluster is not for an offer, since a team's params must not read the cluster"))
	}
	if s.ReuseAnswers != "" && s.ReuseAnswers != "0s" {
		errs = append(errs, field.Forbidden(path.Child("reuseAnswers"),
			"an offer can only have 0s, since nobody can vouch for the params of teams"))
	}
	if slices.Contains(s.Roles, Mutator) {
		errs = append(errs, field.Forbidden(path.Child("roles"), "only a validator can be offered"))
	}
	return errs
}
