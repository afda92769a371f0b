package registration

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// sharedFollowers returns the shared backends that follow subresources, as validators of those.
// An offer may follow none itself, and still need a follower's time for its bindings.
func sharedFollowers(backends []*backend.Backend) (followers []*backend.Backend) {
	for _, b := range backends {
		if followed := b.FollowedRules(); !b.Dedicated && (len(followed) > 0 || b.TimeToFollow() > b.Timeout) {
			follower := b.AsFollower()
			follower.Rules = followed
			followers = append(followers, follower)
		}
	}
	return followers
}

// dedicatedValidatorEntries returns a dedicated validator's entries for its rules and for what it follows. The scales
// get one without the objectSelector: that is for the parent, and the apiserver would apply it to the Scale.
func (o *Options) dedicatedValidatorEntries(b *backend.Backend, served families) []entry {
	b = b.AsFollower()
	own := slices.Clone(b.Rules)
	var scales, namedScales []*backendv1.Rule
	for _, k := range b.Followed() {
		switch {
		case !k.IsScale():
			own = append(own, k.Rule())
		case k.NamedBy(b.Rules): // for the backend's mutator
			namedScales = append(namedScales, k.Rule())
		default:
			scales = append(scales, k.Rule())
		}
	}
	first := o.dedicatedEntry(validating, b, b.Name(), own, served)
	// Without this, both entries would bring the validator the same write.
	first.MatchConditions = append(first.MatchConditions, exceptCoveredBy(namedScales, served)...)
	entries := []entry{first}
	scales = append(scales, namedScales...)
	if len(scales) > 0 {
		e := o.dedicatedEntry(validating, b, b.Name()+".scale", scales, served)
		e.ObjectSelector = &metav1.LabelSelector{}
		entries = append(entries, e)
	}
	return entries
}
