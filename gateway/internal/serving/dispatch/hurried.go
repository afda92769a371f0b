package dispatch

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/subresource"
)

// failClosedIfHurried makes the calls fail closed that ran out of time only because the review had too little.
//
// A requester chooses that time, with ?timeout=. The gateway answers before it is over, so a fail-open backend would
// let in any write that is impatient enough. Behind a native webhook such a write fails.
func (p *pipeline) failClosedIfHurried(result *Result, backends []*backend.Backend, budget time.Duration) {
	if budget >= p.options.FullBudget || !slices.ContainsFunc(result.Outcomes, failedOpenForTime) {
		return
	}
	needed := p.timeToValidate(result)
	if result.Route.Role == routing.Mutate {
		needed = chain.TimeNeeded(backends, result.Review.Request)
	}
	if budget >= needed {
		return
	}
	for i := range result.Outcomes {
		if o := &result.Outcomes[i]; failedOpenForTime(*o) && wasCutShort(o.Took, p.table.Named(o.Backend).Timeout) {
			o.FailsClosed = true
			o.Failure.Reason += "; it does not fail open, as the request's timeout was too short for it"
		}
	}
}

// wasCutShort reports whether a call had clearly less than its timeout. One that had all of it can still end a moment
// early: it may share another call's timer, and its server may report the deadline first.
func wasCutShort(took, timeout time.Duration) bool {
	return took < timeout-timeout/100-time.Millisecond
}

// failedOpenForTime leaves out a failure that an own Pod passes: that backend is down, however long a call waits.
func failedOpenForTime(o verdict.Outcome) bool {
	return o.Mode == apis.Enforce && !o.FailsClosed && o.Failure != nil && o.Failure.OutOfTime() && o.OwnPodOf == ""
}

// timeToValidate returns the time that the gateway registers for the validators of a result, which run side by side.
// One that judges a template first waits for its mutators.
func (p *pipeline) timeToValidate(result *Result) (needed time.Duration) {
	mutators := sets.New[string]()
	for _, o := range result.TemplateMutations {
		mutators.Insert(o.Backend)
	}
	var mutating time.Duration
	for name := range mutators {
		mutating += routing.TimeOnAllRoutes(p.table.Named(name))
	}
	kind := subresource.Of(result.Review.Request)
	for _, o := range result.Outcomes {
		switch b := p.table.Named(o.Backend); {
		case o.PodTemplate:
			needed = max(needed, mutating+b.Timeout)
		case kind != nil && b.Follows(kind):
			needed = max(needed, b.TimeToFollow())
		default:
			needed = max(needed, b.Timeout)
		}
	}
	return needed
}
