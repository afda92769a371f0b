package registration

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/subresource"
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
func (o *Options) dedicatedValidatorEntries(b *backend.Backend, mutatingTime time.Duration, served families) []entry {
	own := slices.Clone(b.Rules)
	var scales, namedScales []*backendv1.Rule
	for _, k := range subresource.Kinds {
		switch isScale := k.IsScale() && b.MayFollow(k); {
		case isScale && k.NamedBy(b.Rules): // for the backend's mutator, or for some of an offer's bindings
			namedScales = append(namedScales, k.Rule())
		case isScale:
			scales = append(scales, k.Rule())
		case b.Follows(k):
			own = append(own, k.Rule())
		}
	}
	judge := b.AsFollower()
	if b.JudgesTemplates() { // Its own rules can bring it a workload, or the Pod of an old violator.
		judge.Timeout = max(judge.Timeout, b.Timeout+mutatingTime)
	}
	first := o.dedicatedEntry(validating, judge, b.Name(), own, served)
	// Without this, both entries would bring the validator the same write.
	first.MatchConditions = append(first.MatchConditions, exceptCoveredBy(namedScales, served)...)
	entries := []entry{first}
	scales = append(scales, namedScales...)
	if len(scales) > 0 {
		e := o.dedicatedEntry(validating, b.AsFollower(), b.Name()+".scale", scales, served)
		e.ObjectSelector = &metav1.LabelSelector{}
		entries = append(entries, e)
	}
	return entries
}
