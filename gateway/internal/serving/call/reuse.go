package call

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// maxReusedBytes is the size of the largest objects whose answers are reused. Larger ones are not worth a digest.
	maxReusedBytes = 256 << 10
	// waitShare limits the wait for an equal call to this fraction of a call's timeout.
	waitShare = 10
)

// reuseOf returns the terms on which a backend's answer about the document is reused, or the zero value.
func (d *Document) reuseOf(b *backend.Backend) backend.Reuse {
	terms := b.Reuse()
	if terms.For == 0 {
		return backend.Reuse{}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.review.HoldsSecrets() || d.size() > maxReusedBytes {
		return backend.Reuse{}
	}
	return terms
}

// usesCache reports whether the request is anonymous, and there is a cache. The offline commands have none.
func (c *Call) usesCache() bool {
	return c.Request.GetAnonymous() && c.backend.Answers != nil
}

func (c *Call) key() reuse.Key {
	return c.backend.Answers.Key(c.role, c.Request)
}

// Reused reports whether the call has an answer already, so that to send it waits for nothing.
func (c *Call) Reused() bool {
	return c.cached != nil
}

// ReusedAllow returns the finished call of a validator whose rules cover the document, if its selectors match and an
// allow is kept for it. It returns nil otherwise, and also where it would have to wait for the cluster to know.
func (d *Document) ReusedAllow(b *backend.Backend) *Call {
	const role = backendv1.Role_ROLE_VALIDATOR
	if !d.session.lookups.hasCached(b.Include) {
		return nil
	}
	c := New(d, b, role)
	if !c.Reused() || whyNotReady(b, role, d.Request()) != "" || !d.selectsAtOnce(b) {
		return nil
	}
	if c.reply.Verdict, _ = c.cached.Decode(); c.reply.Verdict.GetAllow() == nil {
		return nil
	}
	c.chargeReply()
	return c
}

// reuseOrSend takes the answer that is kept, or that of an equal call in progress, or else makes the call.
func (c *Call) reuseOrSend(ctx context.Context, timeout time.Duration) {
	// No review waits for a shadow's call or for one in Audit mode, which a server may put behind all others.
	if c.cached == nil && !replyroom.IsOffRequestPath(ctx) {
		pending, own := c.key().Begin()
		if own {
			defer pending.End()
		} else {
			c.awaitEqualCall(ctx, pending, timeout)
		}
	}
	if c.cached != nil {
		c.reply.Verdict, c.reply.Patch = c.cached.Decode()
		c.chargeReply()
		return
	}
	start := time.Now()
	c.send(ctx, timeout)
	if c.mayKeep(min(timeout, timeLeft(ctx, start))) {
		c.key().Keep(c.reply.Verdict, c.reply.Patch, start.Add(c.reuse.For))
	}
}

// awaitEqualCall takes the answer of another review's call, if that comes soon. The caller keeps its whole timeout.
// Otherwise a requester could end a call early, with a short deadline, and make other calls fail open.
func (c *Call) awaitEqualCall(ctx context.Context, pending *reuse.Pending, timeout time.Duration) {
	start := time.Now()
	wait := min(timeout/waitShare-start.Sub(pending.Began), timeLeft(ctx, start)-timeout, c.MaxWait)
	if wait <= 0 {
		return
	}
	gathering := gather.From(ctx)
	gathering.Pause()
	defer gathering.Resume()
	c.cached = pending.Wait(ctx, wait)
	c.waited = time.Since(start)
}

// timeLeft returns the time from a moment to the deadline, which every review has.
func timeLeft(ctx context.Context, from time.Time) time.Duration {
	deadline, _ := ctx.Deadline()
	return deadline.Sub(from)
}

// confirmsReuse reports whether the reply to an anonymous request counts. The description may have come from another
// replica than the reply. An error confirms nothing: it may be that of a replica which missed the user.
func (c *Call) confirmsReuse() bool {
	if c.Failure != nil {
		return c.Failure.Cause != verdict.BackendError
	}
	stated := c.reply.Verdict.GetReads()
	hadIdentity := c.reuse.Identity.Has(reads.IdentityIn(stated))
	if c.reuse.OnOperatorsWord {
		return hadIdentity || len(stated) == 0
	}
	return hadIdentity && c.reply.Verdict.GetReusable()
}

// mayKeep reports whether the reply can be reused: it is complete, and is no denial that may be due to load or to
// a lack of time.
func (c *Call) mayKeep(timeGiven time.Duration) bool {
	v := c.reply.Verdict
	if c.Failure != nil || c.viewMissed || c.needsFullRequest || c.findingsDropped || len(v.GetFailedRules()) > 0 {
		return false
	}
	deny := v.GetDeny()
	if deny == nil {
		return v.GetAllow() != nil
	}
	isTransient := deny.GetCode() == http.StatusTooManyRequests || deny.GetCode() >= http.StatusInternalServerError ||
		deny.GetDetails().GetRetryAfterSeconds() > 0
	// A backend that is short of time may deny with a plainer message, as cel does.
	return !isTransient && c.Took < timeGiven/2
}

// namedVerdict returns the verdict, with the object's name in the details of a denial that was given without it.
func (c *Call) namedVerdict() *backendv1.Verdict {
	v := c.reply.Verdict
	details := v.GetDeny().GetDetails()
	if !c.Request.GetAnonymous() || details == nil || details.GetName() != "" ||
		details.GetKind() != c.Request.GetKind().GetKind() {
		return v
	}
	v = proto.CloneOf(v)
	v.GetDeny().Details.Name = c.document.Request().GetName()
	return v
}
