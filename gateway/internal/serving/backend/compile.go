package backend

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// needsGrant holds the includes that a backend does not get by asking for them.
const needsGrant = review.SecretData | review.Cluster

// New compiles a valid AdmissionBackend with its server's description, which may be nil.
func New(config *apis.AdmissionBackend, description *backendv1.DescribeResponse, caller Caller) *Backend {
	spec := &config.Spec
	policy := verdict.Policy{
		Backend: config.Name, Mode: spec.EffectiveMode(), FailsClosed: spec.FailsClosed(),
		Help: verdict.Line(spec.Help, apis.MaxHelp), ReadsCluster: spec.GrantsCluster(),
	}
	dedicated := spec.IsDedicated()
	writable := spec.Mutation.Pointers()
	b := &Backend{
		Kind:     kindOf(spec),
		Revision: revisionOf(config),
		ShadowOf: spec.ShadowOf,

		Policy:               policy,
		FailsClosedInEnforce: spec.FailurePolicy != registrationv1.Ignore,

		Timeout:        spec.CallTimeout(),
		Order:          spec.Order,
		PodTemplates:   templateModes[spec.PodTemplates],
		AllowsExisting: spec.AllowsExisting(),
		Mutation: Mutation{
			Reinvoke: spec.Mutation.Reinvoke, TakeBack: spec.Mutation.TakeBack, OnConflict: spec.Mutation.OnConflict,
			Writable: writable, writableSet: reads.New(writable...),
		},

		Scope:     newScope(spec, description),
		Placement: Placement{Shared: !dedicated, Dedicated: dedicated, AsksDedicated: dedicated},

		Endpoint:    spec.Endpoint,
		Params:      spec.ParamsJSON(),
		Caller:      caller,
		Description: description,

		reuseAnswers: spec.ReusePeriod(),
		promise:      PromiseOf(description),
	}
	for _, role := range b.Roles {
		if description != nil && !slices.Contains(description.GetRoles(), role) {
			b.Problem = fmt.Errorf("spec.roles has %s, which the backend does not describe",
				apis.RoleNames([]backendv1.Role{role})[0])
		}
	}
	for _, include := range description.GetInclude() {
		if !b.Include.Has(review.IncludesOf(include)) {
			b.Problem = fmt.Errorf("the backend asks for %s, which spec.include does not grant",
				apis.IncludeName(include))
			b.Blocked = true
		}
	}
	return b.Reading(description.GetReads())
}

// HasGrantsOf reports whether the backend is granted all that another one is.
func (b *Backend) HasGrantsOf(other *Backend) bool {
	lacks := func(key string) bool { return !slices.Contains(b.SecretAnnotations, key) }
	return other.Include&needsGrant&^b.Include == 0 && !slices.ContainsFunc(other.SecretAnnotations, lacks)
}

var templateModes = map[apis.PodTemplates]apis.Mode{
	apis.WarnOnTemplates:  apis.Warn,
	apis.EnforceTemplates: apis.Enforce,
}

func kindOf(spec *apis.Spec) Kind {
	switch {
	case spec.IsOffer():
		return Offer
	case spec.IsShadow():
		return Shadow
	}
	return Plain
}

func revisionOf(config *apis.AdmissionBackend) Revision {
	text, _ := json.Marshal([]any{config.UID, config.Spec}) // The spec was decoded from JSON.
	return Revision{Generation: config.Generation, digest: sha256.Sum256(text)}
}

func newScope(spec *apis.Spec, description *backendv1.DescribeResponse) Scope {
	overrides := spec.Overrides()
	granted := review.IncludesOf(overrides.GetInclude()...)
	asked := review.IncludesOf(description.GetInclude()...)
	s := Scope{
		Roles:             overrides.GetRoles(),
		Rules:             overrides.GetRules(),
		Include:           granted | asked&^needsGrant,
		SecretAnnotations: spec.SecretAnnotations,
		NamespaceSelector: spec.NamespaceSelector,
		ObjectSelector:    spec.ObjectSelector,
		MatchConditions:   spec.MatchConditions,
		IncludeExempt:     spec.IncludeExempt,
		ReadsPinned:       len(spec.Reads) > 0,
		selectedLabels:    selectedLabels(spec),
	}
	s.followsSubresources = spec.FollowsSubresources()
	s.Reads, _ = reads.Parse(spec.Reads) // The spec is valid.
	s.namedByPin = reads.Named(spec.Reads)
	if len(s.Roles) == 0 {
		s.Roles = description.GetRoles()
	}
	if len(s.Rules) == 0 {
		s.Rules = description.GetRules()
	}
	s.Matcher = match.New(spec, s.Rules)
	// A webhook is called once for all its rules, as the apiserver would call it.
	if spec.Webhook == nil && slices.Contains(s.Roles, backendv1.Role_ROLE_VALIDATOR) {
		s.Masked = rules.Masked(slices.Concat(overrides.GetRules(), description.GetRules()), s.Rules)
	}
	return s
}

// selectedLabels returns the labels that a spec's selectors test, or nil. The namespaceSelector
// tests a Namespace's own.
func selectedLabels(spec *apis.Spec) *reads.Set {
	var pointers []jsondoc.Pointer
	for _, selector := range []*metav1.LabelSelector{spec.ObjectSelector, spec.NamespaceSelector} {
		if selector == nil {
			continue
		}
		for key := range selector.MatchLabels {
			pointers = append(pointers, jsondoc.Pointer{"metadata", "labels", key})
		}
		for _, requirement := range selector.MatchExpressions {
			pointers = append(pointers, jsondoc.Pointer{"metadata", "labels", requirement.Key})
		}
	}
	return reads.New(pointers...)
}
