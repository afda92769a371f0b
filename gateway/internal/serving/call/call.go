package call

import (
	"context"
	"errors"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Call is one backend's call about a document. Its steps are New, Send and Outcome.
type Call struct {
	backend  *backend.Backend
	role     backendv1.Role
	document *Document
	// Request is what is sent, and is nil if it could not be made.
	Request *backendv1.Request
	// view is the fields that the backend reads, or nil for the whole object. Request may hold a merged view.
	view *reads.Set

	// reuse is the zero value unless Request is anonymous. cached is the answer from the cache, or nil.
	reuse  backend.Reuse
	cached reuse.Answer
	// MaxWait is how long the call may wait for the answer to an equal call in progress, on top of its own timeout.
	// It is set before the call is sent. waited is how long it did wait.
	MaxWait, waited time.Duration
	// needsFullRequest is set if the reply to an anonymous request does not count, and reuseDeclined once the
	// full one has been sent for that reason.
	needsFullRequest, reuseDeclined bool

	reply backend.Reply
	// patch is the reply's, once there is room to parse it.
	patch           *reply.Patch
	viewMissed      bool
	findingsDropped bool
	// Failure and Took are final once the call has been sent.
	Failure *verdict.Failure
	Took    time.Duration
	// skip, if set, is the outcome in place of the failure.
	skip match.Skip
}

// New makes the request of a call, for the document as it stands. The call has failed already if that is not possible.
func New(document *Document, b *backend.Backend, role backendv1.Role) *Call {
	c := &Call{backend: b, role: role, document: document, view: b.Reads, reuse: document.reuseOf(b)}
	c.prepare()
	if c.usesCache() {
		c.cached = c.key().Find()
	}
	return c
}

// prepare makes the request, or fails the call.
// Where a view finds no room, the backend gets the whole object, which all backends share.
func (c *Call) prepare() {
	var err error
	c.Request, err = c.document.request(c.backend, c.view, c.reuse)
	if errors.Is(err, errNoRoomForView) && !c.backend.ReadsPinned {
		c.view = nil
		c.reuse = backend.Reuse{}
		c.Request, err = c.document.request(c.backend, nil, c.reuse)
	}
	switch {
	case errors.Is(err, errNoRoomForView):
		c.Failure = &verdict.Failure{Cause: verdict.Overloaded, Reason: err.Error()}
	case errors.Is(err, errScaleTargetGone):
		c.Failure = lookupFailure(err)
		c.skip = scaleTargetGone
	case err != nil:
		c.Failure = lookupFailure(err)
	}
}

// Send makes the call within timeout, and repeats it if the backend was sent too little.
func (c *Call) Send(ctx context.Context, timeout time.Duration) {
	if c.Failure == nil {
		c.SendOnce(ctx, timeout)
		c.Retry(ctx, timeout-c.Took)
	}
}

// SendOnce gets the answer to the request as it is. It does not touch the document, which may change meanwhile.
func (c *Call) SendOnce(ctx context.Context, timeout time.Duration) {
	if c.usesCache() {
		c.reuseOrSend(ctx, timeout)
	} else {
		c.send(ctx, timeout)
	}
}

func (c *Call) send(ctx context.Context, timeout time.Duration) {
	start := time.Now()
	ctx, cancel := gather.WithTimeout(ctx, timeout)
	defer cancel()
	// The Caller is the backend's gRPC or webhook client. In a gateway, publish has put a circuit breaker around it.
	c.reply, c.Failure = backend.Call(ctx, c.backend.Caller, c.role, c.Request)
	c.Took += time.Since(start)
	c.viewMissed = c.viewMissed || c.missesView()
	c.needsFullRequest = c.Request.GetAnonymous() && !c.confirmsReuse()
	c.chargeReply()
	if c.Request.GetAnonymous() && c.patch.TouchesLeftOut(c.reuse.Identity) {
		c.needsFullRequest = true
	}
}

// missesView reports whether the answer may be wrong for want of something that the view left out.
// An error confirms nothing either: it may be that of a replica which missed a field. After an anonymous request
// it is first put down to the missing user, and counts here only if the full request gets one too.
func (c *Call) missesView() bool {
	switch {
	case c.view == nil:
		return false
	case c.backend.ReadsPinned:
		return !c.view.Covers(c.reply.Verdict.GetReads())
	case c.Failure != nil:
		return c.Failure.Cause == verdict.BackendError && !c.Request.GetAnonymous()
	}
	return !reply.Confirms(c.view, c.reply.Verdict)
}

// Retry sends the full request if an anonymous one did not suffice, and the whole object if the view did not.
// A pinned view is never widened.
func (c *Call) Retry(ctx context.Context, timeout time.Duration) {
	end := time.Now().Add(timeout)
	if c.needsFullRequest && !c.viewMissed {
		c.reuseDeclined = true
		c.sendAgain(ctx, timeout)
	}
	if !c.viewMissed {
		return
	}
	if c.backend.ReadsPinned {
		c.viewMissed = false
		c.Failure = &verdict.Failure{
			Cause: verdict.NotReady, Reason: "the backend reads more than spec.reads lets it see",
		}
		return
	}
	c.view = nil
	c.sendAgain(ctx, time.Until(end))
}

// sendAgain drops the reply, and sends a request that is not anonymous.
func (c *Call) sendAgain(ctx context.Context, timeout time.Duration) {
	c.reuse = backend.Reuse{}
	c.Failure = nil
	if c.prepare(); c.Failure == nil {
		c.send(ctx, timeout)
	}
}

// Outcome verifies the reply, and returns how the call ended.
func (c *Call) Outcome() verdict.Outcome {
	if c.skip != "" {
		return Skipped(c.backend, c.skip)
	}
	d := c.document
	d.mu.Lock()
	defer d.mu.Unlock()
	outcome := verdict.Outcome{
		Policy:          c.backend.Policy,
		Took:            c.waited + c.Took,
		SawSecrets:      c.backend.Include.Has(review.SecretData) && d.review.HoldsSecrets(),
		View:            c.view,
		ViewMissed:      c.viewMissed,
		FindingsDropped: c.findingsDropped,
		Reused:          c.Reused(),
		ReuseDeclined:   c.reuseDeclined,
	}
	if c.Failure != nil {
		outcome.Failure = c.Failure
		if d.review.HoldsSecrets() {
			withholdQuote(&outcome)
		}
		return outcome
	}
	if failure := c.verify(&outcome); failure != nil {
		if failure.Cause == verdict.IllegalReply && c.usesCache() {
			c.key().Forget()
		}
		outcome.Failure = failure
		return outcome
	}
	outcome.Verdict = c.namedVerdict()
	return outcome
}

// verify checks the reply against the contract, and returns why it does not count. Only a mutator's has a patch.
func (c *Call) verify(outcome *verdict.Outcome) *verdict.Failure {
	r := c.document.review.ShowingAnnotations(c.backend.SecretAnnotations)
	after, err := reply.Judge(r, c.backend.Include, c.view, c.reply.Verdict, c.patch)
	if err != nil {
		return illegalReply(err.Error())
	}
	if after == r.Object {
		return nil
	}
	return c.acceptPatch(outcome, r.Object, after)
}

func illegalReply(reason string) *verdict.Failure {
	return &verdict.Failure{Cause: verdict.IllegalReply, Reason: reason}
}

// withholdQuote drops the backend's own words from a failure about a Secret, since the apiserver logs a refusal.
func withholdQuote(outcome *verdict.Outcome) {
	outcome.Failure.Quote = ""
	if outcome.Failure.Cause == verdict.BackendError && !outcome.SawSecrets {
		outcome.Failure.Reason += "; secret values were withheld from it, " +
			"so if it needs them, grant SecretData in spec.include, or list an annotation in spec.secretAnnotations"
	}
}
