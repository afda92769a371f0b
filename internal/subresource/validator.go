package subresource

import (
	"slices"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Validator is the requests that a backend validates. One list of rules brings a backend the requests of both its
// roles, so those that it describes for its mutator alone must be left out to decide what it follows.
type Validator struct {
	// Rules are those in force: the operator's, or else the description's.
	Rules []*backendv1.Rule
	// Description may be nil.
	Description *backendv1.DescribeResponse
}

// LeavesToMutator reports whether the backend describes a request for its mutator, and not for its validator.
func (v Validator) LeavesToMutator(request *backendv1.Request) bool {
	own := v.Description.GetValidatorRules()
	return len(own) > 0 && !rules.MatchAny(own, request) && rules.MatchAny(v.Description.GetRules(), request)
}

// Covers reports whether the validator judges a request as it is.
func (v Validator) Covers(request *backendv1.Request) bool {
	return rules.MatchAny(v.Rules, request) && !v.LeavesToMutator(request)
}

// Names reports whether the validator judges the writes of a kind themselves.
func (v Validator) Names(k *Kind) bool {
	return v.Covers(k.request(update, k.name))
}

// CoversParent reports whether the validator judges the creation or the update of a kind's parent.
func (v Validator) CoversParent(k *Kind) bool {
	return v.CoversCreation(k) || v.CoversUpdate(k)
}

// CoversCreation reports whether the validator judges the creation of a subresource's parent.
func (v Validator) CoversCreation(k *Kind) bool {
	return v.Covers(k.request(create, ""))
}

// CoversUpdate reports whether the validator judges the update of a subresource's parent.
func (v Validator) CoversUpdate(k *Kind) bool {
	return v.Covers(k.request(update, ""))
}

// HasCreationRule reports whether the validator has a rule for the creation of a kind's parent, and not its update.
func (v Validator) HasCreationRule(k *Kind) bool {
	creation := k.request(create, "")
	isForCreation := func(rule *backendv1.Rule) bool {
		return rules.Match(rule, creation) && !rules.Match(rule, k.request(update, ""))
	}
	own := v.Description.GetValidatorRules()
	if rules.MatchAny(own, creation) && !slices.ContainsFunc(own, isForCreation) {
		return false
	}
	if len(own) == 0 {
		own = v.Description.GetRules()
	}
	// The operator's rules can join what the server has apart.
	return v.Covers(creation) && slices.ContainsFunc(slices.Concat(v.Rules, own), isForCreation)
}
