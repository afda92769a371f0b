package apis

import (
	"cmp"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var (
	roles = map[Role]backendv1.Role{
		Mutator:   backendv1.Role_ROLE_MUTATOR,
		Validator: backendv1.Role_ROLE_VALIDATOR,
	}
	includes = map[Include]backendv1.Include{
		ManagedFields: backendv1.Include_INCLUDE_MANAGED_FIELDS,
		SecretData:    backendv1.Include_INCLUDE_SECRET_DATA,
		Namespace:     backendv1.Include_INCLUDE_NAMESPACE,
		Parent:        backendv1.Include_INCLUDE_PARENT,
		Cluster:       backendv1.Include_INCLUDE_CLUSTER,
	}
)

// The methods in this file give a valid Spec's fields their defaults and implications.

// EffectiveMode returns the mode. A shadow's calls are made as in Audit mode.
func (s *Spec) EffectiveMode() Mode {
	if s.IsShadow() {
		return Audit
	}
	return cmp.Or(s.Mode, Enforce)
}

// FailsClosed reports whether a failed call refuses the request.
func (s *Spec) FailsClosed() bool {
	return s.EffectiveMode() == Enforce && s.FailurePolicy != registrationv1.Ignore
}

// IsDedicated reports whether the backend asks for a webhook of its own.
func (s *Spec) IsDedicated() bool {
	return s.Dedicated || s.IncludeExempt || len(s.MatchConditions) > 0
}

// JudgesTemplates reports whether the backend is to see the Pods that workloads would make.
func (s *Spec) JudgesTemplates() bool {
	return s.PodTemplates != "" && s.PodTemplates != IgnoreTemplates
}

// AllowsExisting reports whether an update that makes no violation worse may pass.
func (s *Spec) AllowsExisting() bool {
	return s.ExistingViolations == AllowExisting
}

// FollowsSubresources reports whether a validator judges the writes to subresources that change what it reads.
func (s *Spec) FollowsSubresources() bool {
	return s.Subresources == FollowSubresources || s.Subresources == "" && s.Webhook == nil
}

// GrantsCluster reports whether the params may have the backend read other objects and ask the authorizer.
func (s *Spec) GrantsCluster() bool {
	return slices.Contains(s.Include, Cluster)
}

// CallTimeout returns the timeout.
func (s *Spec) CallTimeout() time.Duration {
	timeout, _ := time.ParseDuration(s.Timeout)
	return cmp.Or(timeout, DefaultTimeout)
}

// ReusePeriod returns reuseAnswers, or nil if that is left to the backend.
func (s *Spec) ReusePeriod() *time.Duration {
	period, err := time.ParseDuration(s.ReuseAnswers)
	if err != nil {
		return nil
	}
	return &period
}

// ParamsJSON returns the params, or nil.
func (s *Spec) ParamsJSON() []byte {
	if s.Params == nil {
		return nil
	}
	return s.Params.Raw
}

// Pinned reports whether roles and rules are known without asking the backend.
func (s *Spec) Pinned() bool {
	return s.IsOffer() || len(s.Roles) > 0 && len(s.Rules) > 0
}

// Overrides returns the roles, rules and includes that the Spec itself names.
func (s *Spec) Overrides() *backendv1.DescribeResponse {
	if s.IsOffer() {
		return (&Description{Roles: []Role{Validator}, Rules: offeredRules(s.Rules), Include: s.Include}).Proto()
	}
	return (&Description{Roles: s.Roles, Rules: s.Rules, Include: s.Include}).Proto()
}
