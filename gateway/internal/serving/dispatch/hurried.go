package dispatch

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// spareTime is what a review needs beyond its backends' timeouts, for reads of the cluster and for second calls.
// The gateway's own webhook entries leave at least 0.9 s.
const spareTime = 800 * time.Millisecond

// failClosedIfHurried makes the calls fail closed that ran out of time only because the review had too little.
//
// A requester chooses that time, with ?timeout=. The gateway answers before it is over, so a fail-open backend would
// let in any write that is impatient enough. Behind a native webhook such a write fails.
func (p *pipeline) failClosedIfHurried(result *Result, backends []*backend.Backend, budget time.Duration) {
	if budget >= p.options.FullBudget || !slices.ContainsFunc(result.Outcomes, failedOpenForTime) {
		return
	}
	timeouts := map[string]time.Duration{}
	for _, b := range p.table.Called() {
		timeouts[b.Name()] = b.Timeout
	}
	needed := timeToValidate(result, timeouts)
	if result.Route.Role == routing.Mutate {
		needed = chain.TimeNeeded(backends, result.Review.Request)
	}
	if budget >= needed+spareTime {
		return
	}
	for i := range result.Outcomes {
		if o := &result.Outcomes[i]; failedOpenForTime(*o) && wasCutShort(o.Took, timeouts[o.Backend]) {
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

// timeToValidate returns the time in which each call of a result could have had its whole timeout:
// the mutators of a template one after the other, and then the validators side by side.
func timeToValidate(result *Result, timeouts map[string]time.Duration) time.Duration {
	var mutating, validating time.Duration
	for _, o := range result.TemplateMutations {
		mutating += timeouts[o.Backend]
	}
	for _, o := range result.Outcomes {
		validating = max(validating, timeouts[o.Backend])
	}
	return mutating + validating
}
