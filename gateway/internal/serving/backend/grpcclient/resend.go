package grpcclient

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// A handler may have side effects, so the client sends a call again in only three cases, all within its deadline:
//
//  1. No handler has begun it. gRPC itself does that for a replica that is going away. isDropped, endOfStream
//     and endOfSharedCall recognize the other ways in which a server says so.
//  2. It is a dry run, which has no side effect, and the server was lost. See isLostDryRun.
//  3. Its answer was lost to a limit on size. gRPC tells a reply's size only by refusing it, and the reply may be
//     a denial, which must arrive. See refusedSize and reply.IsTooLarge.
//
// Any other call that ends without an answer is a failure.

// These errors mean that a call has no answer yet, and say how it is to be sent.
var (
	errSendAlone = errors.New("no shared call can carry the call")
	errUseUnary  = errors.New("no stream can carry the call")
	errNoStreams = errors.New("the replica serves no streams")
)

// errNotShared is the error for a response without answers. A replica that predates shared calls takes one for
// a call without a role, and refuses that.
var errNotShared = errors.New("the replica does not know shared calls")

func isLostDryRun(request *backendv1.Request, failure *verdict.Failure) bool {
	return failure != nil && failure.Cause == verdict.Unavailable && request.GetDryRun()
}

// endOfStream returns the error of a call whose open stream has ended. A server that drains ends it with OK.
func endOfStream(err error) error {
	switch {
	case errors.Is(err, io.EOF), refusedSize(err, replyroom.SmallReply) > 0:
		return errUseUnary
	case status.Code(err) == codes.Unimplemented:
		return errNoStreams
	}
	return err
}

// endOfSharedCall returns the error of a call that its shared call has left without an answer.
// If the server has answered any call of the message, it has begun them all.
func (c *client) endOfSharedCall(err error, answeredOthers bool) error {
	switch {
	case refusedSize(err, replyroom.SmallReply) > 0:
		return errSendAlone
	case answeredOthers && (errors.Is(err, io.EOF) || errors.Is(err, errNotShared)):
		return errNoAnswer
	case answeredOthers:
		return err
	case refusesSharedCalls(err), c.isDraining(err):
		return errSendAlone
	}
	return err
}

// isDraining reports whether a shared call without any answer has met a replica that begins no more calls.
func (c *client) isDraining(err error) bool {
	return errors.Is(err, io.EOF) || isDropped(err) && c.dropsOnlyUnstarted.Load()
}

// suspendSharing makes the connection's calls go alone after a shared call has ended without any answer, unless
// the cause is known to be harmless. The next description makes a new trial.
func (c *client) suspendSharing(ctx context.Context, err error) {
	switch interruption := backend.Interrupted(ctx); {
	case interruption == nil && !c.isDraining(err) && refusedSize(err, replyroom.SmallReply) == 0:
		c.trial.passed.Store(false)
	// A timeout gets its trial at once. More often than a proxy, its cause is load, which single calls would add to.
	case interruption != nil && interruption.Cause == verdict.Timeout:
		c.trial.passed.Store(false)
		c.trial.start()
	}
}

// refusesSharedCalls reports whether a shared call has met an old replica, or a proxy that lets only the unary
// methods through. A handler's error comes in an answer, and never as the status of the stream.
func refusesSharedCalls(err error) bool {
	code := status.Code(err)
	return errors.Is(err, errNotShared) ||
		code == codes.Unimplemented || code == codes.PermissionDenied || code == codes.Unauthenticated
}

// unstartedHeader is the metadata of a reply to Describe by which a server promises that a call which
// ends as isDropped says has reached no handler. The Python SDK sends it.
const unstartedHeader = "admitgate-cancelled-is-unstarted"

// A dropped call is sent again after a pause, which doubles each time: the first attempts can go to
// the same replica, because it drops its calls before it tells the gateway to go away.
const firstResendPause, lastResendPause = time.Millisecond, time.Second

// isDropped reports whether a call has ended as gRPC's C library ends one that its server lets go of without a
// status: the queued calls when it begins to shut down, and any that are left when it stops waiting.
// A proxy's reset and a canceled context have other texts.
func isDropped(err error) bool {
	s := status.Convert(err)
	return s.Code() == codes.Canceled && s.Message() == "CANCELLED" ||
		s.Code() == codes.Unavailable && s.Message() == "Cancelling all calls"
}

// invoke makes a unary call, and sends it again while the server drops it before any handler has run.
func (c *client) invoke(
	ctx context.Context, role backendv1.Role, request *backendv1.Request, limit int,
) (backend.Reply, error) {
	for pause := firstResendPause; ; pause *= 2 {
		reply, err := c.invokeOnce(ctx, role, request, limit)
		if !isDropped(err) || !c.dropsOnlyUnstarted.Load() || pause > lastResendPause {
			return reply, err
		}
		select {
		case <-ctx.Done():
			return reply, err
		case <-time.After(pause):
		}
	}
}
