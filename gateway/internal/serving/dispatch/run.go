package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/mutation"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// run is one review on one route. Only its calls leave its goroutine.
type run struct {
	dispatcher *Dispatcher
	ctx        context.Context
	start      time.Time
	deadline   time.Time
	lookups    lookups
	claim      capacity.Claim // of its replies
	result     Result

	simulated    bool // note who is skipped
	auditsInline bool
	postponed    []postponed

	review   *review.Review                         // with the object as it stands
	prepared map[review.Includes]*backendv1.Request // for that object
}

// call is one backend's part in a run.
type call struct {
	backend *backend.Backend
	request *backendv1.Request
	reply   backend.Reply
	failure *verdict.Failure
	took    time.Duration
}

func (d *Dispatcher) newRun(ctx context.Context, route Route, r *review.Review, budget time.Duration) *run {
	now := time.Now()
	return &run{
		dispatcher: d, auditsInline: d.auditor == nil, ctx: ctx, start: now, deadline: now.Add(budget), review: r,
		lookups:  lookups{ctx: ctx, cluster: d.cluster, request: r.Request, timeout: budget / lookupShare},
		claim:    capacity.Claim{Of: d.capacity},
		result:   Result{Route: route, Review: r},
		prepared: map[review.Includes]*backendv1.Request{},
	}
}

func (r *run) decide(backends []*backend.Backend) *Result {
	defer r.claim.Release()
	result := &r.result
	if result.Route.Role == Mutate {
		r.mutate(backends, r.covering(backends))
	} else {
		r.validate(r.covering(backends))
	}
	result.Decision = verdict.Decide(result.Route.Role, result.Outcomes)
	result.Object = r.review.Object
	if result.Decision.Allowed() {
		result.Patch = jsondoc.Diff(result.Review.Object, result.Object)
	}
	r.offerPostponed()
	result.Took = time.Since(r.start)
	return result
}

// covering returns the backends whose rules cover the review. A fail-closed
// backend whose rules are not known might cover anything.
func (r *run) covering(backends []*backend.Backend) []*backend.Backend {
	var covering []*backend.Backend
	for _, b := range backends {
		skip := b.Matcher.Covers(r.review.Request)
		if !b.Known() {
			skip = unknownRules
			if b.FailsClosed && !b.Matcher.Excludes(r.review.Request) {
				skip = ""
			}
		}
		if auditor := r.dispatcher.auditor; skip == "" && b.Mode == apis.Audit && auditor != nil && auditor.Skips(r.review.Request.GetUserInfo().GetUsername()) {
			skip = ownRequest
		}
		if skip == "" {
			covering = append(covering, b)
		} else {
			r.skip(b, skip)
		}
	}
	return covering
}

const unknownRules match.Skip = "it has not described its rules"

func (r *run) skip(b *backend.Backend, why match.Skip) {
	if r.simulated {
		r.result.Skipped = append(r.result.Skipped, Skipped{Backend: b.Name(), Why: why})
	}
}

// validate calls the validators side by side.
func (r *run) validate(backends []*backend.Backend) {
	var calls []*call
	for _, b := range backends {
		if c := r.prepare(b, r.review); c != nil {
			calls = append(calls, c)
		}
	}
	var others sync.WaitGroup
	for i, c := range calls {
		if i < len(calls)-1 {
			others.Go(func() { r.send(c, c.backend.Timeout) })
		} else {
			r.send(c, c.backend.Timeout)
		}
	}
	others.Wait()
	r.result.Outcomes = make([]verdict.Outcome, len(calls))
	for i, c := range calls {
		r.result.Outcomes[i], _ = r.judge(c)
	}
}

// prepare returns b's call for the object as it stands, or nil if there is
// none to make now. The selectors judge selected.
func (r *run) prepare(b *backend.Backend, selected *review.Review) *call {
	if b.Mode == apis.Audit && !r.auditsInline {
		r.postpone(b)
		return nil
	}
	skip, err := b.Matcher.Selects(selected, b.Include, &r.lookups)
	if skip != "" {
		r.skip(b, skip)
		return nil
	}
	c := &call{backend: b}
	if err == nil && !b.Blocked {
		c.request, err = r.request(b.Include)
	}
	switch {
	case errors.Is(err, errScaleTargetGone):
		r.skip(b, match.Skip(errScaleTargetGone.Error()))
		return nil
	case b.Blocked:
		c.failure = &verdict.Failure{Cause: verdict.NotReady, Reason: b.Problem.Error()}
	case b.Matcher.Unconverted(r.review.Request):
		c.failure = &verdict.Failure{Cause: verdict.NotReady, Reason: "the cluster does not serve this version of the resource, or has only just begun to"}
	case !r.dispatcher.registered && r.result.Route.Role == Validate && b.NeedsConversion(r.review.Request):
		c.failure = &verdict.Failure{Cause: verdict.NotReady, Reason: "one of its rules names this resource in other versions, and a wildcard keeps the apiserver from converting for it: " +
			"use --register, or give that rule a Backend of its own"}
	case err != nil:
		c.failure = &verdict.Failure{Cause: verdict.Lookup, Reason: err.Error(), NotFound: apierrors.IsNotFound(err)}
	}
	return c
}

func (r *run) request(include review.Includes) (*backendv1.Request, error) {
	if request := r.prepared[include]; request != nil {
		return request, nil
	}
	request := r.review.Prepare(include)
	if err := r.lookups.addTo(request, include); err != nil {
		return nil, err
	}
	r.prepared[include] = request
	return request, nil
}

func (r *run) setObject(object *jsondoc.Value) {
	r.review = r.review.WithObject(object)
	clear(r.prepared)
}

// send makes a call, within timeout and the review's deadline. It may run on any goroutine.
func (r *run) send(c *call, timeout time.Duration) {
	if c.failure != nil {
		return
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(r.ctx, min(timeout, r.deadline.Sub(start)))
	defer cancel()
	c.reply, c.failure = backend.Call(ctx, c.backend.Caller, r.result.Route.Role, c.request)
	c.took = time.Since(start)
	r.weigh(c)
}

// judge returns the outcome of a finished call, and the object as its reply leaves it.
func (r *run) judge(c *call) (verdict.Outcome, *jsondoc.Value) {
	b := c.backend
	before := r.review.Object
	outcome := verdict.Outcome{Policy: b.Policy, Took: c.took, Failure: c.failure, SawSecrets: b.Include.Has(review.SecretData) && r.review.HoldsSecrets()}
	if c.failure != nil {
		if r.review.HoldsSecrets() { // the apiserver logs a refusal's message
			c.failure.Quote = ""
			if c.failure.Cause == verdict.BackendError && !outcome.SawSecrets {
				c.failure.Reason += "; secret values were withheld from it, so if it needs them, grant SecretData in spec.include"
			}
		}
		return outcome, before
	}
	object, err := reply.Judge(r.review, b.Include, c.reply.Verdict, c.reply.Patch)
	if err == nil && object != before && !r.keepsCopies(c.reply.Patch, before, object) {
		outcome.Failure = errNoRoom()
		return outcome, before
	}
	if err == nil {
		if path, found := mutation.Outside(b.Writable, before, object); found {
			err = fmt.Errorf("the patch changes %s, which is outside mutation.paths", outcome.Loggable(path.String(), 256))
		}
	}
	if err != nil {
		outcome.Failure = &verdict.Failure{Cause: verdict.IllegalReply, Reason: err.Error()}
		return outcome, before
	}
	outcome.Verdict = c.reply.Verdict
	outcome.Changes = jsondoc.Diff(before, object)
	return outcome, object
}
