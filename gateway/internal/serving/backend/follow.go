package backend

import (
	"regexp"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Validator returns the requests that the backend validates.
func (b *Backend) Validator() subresource.Validator {
	if b.Kind == Offer { // Each of its bindings has a description of its own.
		return subresource.Validator{Rules: b.Rules}
	}
	return subresource.Validator{Rules: b.Rules, Description: b.Description}
}

// Follows reports whether the backend judges a write of a subresource as one of its parent.
func (b *Backend) Follows(k *subresource.Kind) bool {
	return b.MayFollow(k) && (b.Kind != Offer || !b.Validator().Names(k))
}

// MayFollow reports whether the backend follows a subresource, or is an offer whose bindings can.
// That includes a subresource that the offer names, since a binding may name only the parent.
func (b *Backend) MayFollow(k *subresource.Kind) bool {
	switch {
	case !b.followsSubresources || !b.Plays(backendv1.Role_ROLE_VALIDATOR) || !b.Validator().CoversParent(k):
		return false
	// A binding follows what it names too, for the case that its offer covers only the parent.
	case b.Kind != Binding && b.Kind != Offer && b.Validator().Names(k):
		return false
	// The apiserver would evaluate such a condition on the Scale, where it means something else or fails.
	case k.IsScale() && slices.ContainsFunc(b.MatchConditions, readsObject):
		return false
	// An offer is registered for all that its bindings could read.
	case b.Kind == Offer && (!b.ReadsPinned || b.Reads == nil):
		return true
	}
	return k.Concerns(b.Reads, b.namedByServer) || k.Concerns(b.Reads, b.namedByPin) ||
		slices.Contains(b.recordedSubresources, k.String())
}

// Followed returns the subresources that the backend follows.
func (b *Backend) Followed() (kinds []*subresource.Kind) {
	for _, k := range subresource.Kinds {
		if b.Follows(k) {
			kinds = append(kinds, k)
		}
	}
	return kinds
}

// TimeToFollow returns the time that a review needs for the calls about a parent.
func (b *Backend) TimeToFollow() time.Duration {
	if slices.ContainsFunc(subresource.Kinds, b.mayBeCalledTwice) {
		return 2 * b.Timeout
	}
	return b.Timeout
}

// mayBeCalledTwice reports whether the validator follows a kind with one rule for updates of the parent and another
// for creations alone. An offer stands for any binding that it could have.
func (b *Backend) mayBeCalledTwice(k *subresource.Kind) bool {
	v := b.Validator()
	if !b.MayFollow(k) || !v.CoversUpdate(k) {
		return false
	}
	return v.HasCreationRule(k) || b.Kind == Offer && v.CoversCreation(k)
}

// FollowedNames is Followed as a status has it.
func (b *Backend) FollowedNames() (names []string) {
	for _, k := range b.Followed() {
		names = append(names, k.String())
	}
	return names
}

// FollowedRules returns the rules that bring the backend the subresources that it follows.
func (b *Backend) FollowedRules() (all []*backendv1.Rule) {
	for _, k := range b.Followed() {
		all = append(all, k.Rule())
	}
	return all
}

var objectVariable = regexp.MustCompile(`\b(object|oldObject)\b`)

func readsObject(condition registrationv1.MatchCondition) bool {
	return objectVariable.MatchString(condition.Expression)
}
