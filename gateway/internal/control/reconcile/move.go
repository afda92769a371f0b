package reconcile

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// whyNotMoved returns why a Backend cannot move to or from a bundled server, or one with issueTo, or nil.
// Such a move takes several steps, and the edit can come too early, so it waits for the new server's first answer.
// It waits while the old server is down too, since that one may be the first to return.
func (a *activation) whyNotMoved(serving, candidate *version) error {
	if serving == nil || serving.link.endpoint == candidate.link.endpoint ||
		!serving.isBundledOrIssued() && !candidate.isBundledOrIssued() {
		return nil
	}
	if to := a.observation(candidate.revision); !to.Usable {
		return to.Problem
	}
	return nil
}

func (r revision) isBundledOrIssued() bool {
	return r.config.Spec.Bundled != "" || r.config.Spec.IssueTo() != nil
}

// mayFinishMove reports whether a replica may keep its serving version until it reaches the new server that the
// leader has reached already. Ready waits for this replica meanwhile. One that has reached neither server follows
// the leader.
func (a *activation) mayFinishMove(v *backendVersions) bool {
	from := a.observation(v.serving.revision)
	return (from.Usable || errors.Is(from.Problem, errPending)) && a.whyNotMoved(v.serving, v.recorded) != nil &&
		!meta.IsStatusConditionTrue(v.object.Status.Conditions, apis.Ready)
}
