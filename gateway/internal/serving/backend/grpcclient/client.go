package grpcclient

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/tune"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxProblem bounds, in characters, the problem that a description states.
const maxProblem = 1024

// client calls a backend with one set of params.
type client struct {
	conn   *grpc.ClientConn
	room   *replyroom.Room
	params []byte
	// clusterGranted is for Describe. A request has its own.
	clusterGranted bool
	// descriptionLimit is in bytes.
	descriptionLimit int
	// pinnedRoles is empty unless the backend need not describe itself.
	pinnedRoles []backendv1.Role
	// streams is nil unless the Backend asks for them. streaming is set while the backend seems to serve them.
	streams   *streamPool
	streaming atomic.Bool
	// trial is the connection's, or nil if the Backend shares no calls. sharing is set while its server describes them.
	trial   *sharingTrial
	sharing atomic.Bool
	// dropsOnlyUnstarted is set while the backend describes itself with unstartedHeader.
	dropsOnlyUnstarted atomic.Bool
}

func (c *client) Describe(ctx context.Context) (*backendv1.DescribeResponse, error) {
	var header metadata.MD
	description, err := backendv1.NewBackendServiceClient(c.conn).Describe(ctx,
		&backendv1.DescribeRequest{Params: c.params, ClusterGranted: c.clusterGranted},
		grpc.MaxCallRecvMsgSize(c.descriptionLimit), grpc.Header(&header))
	switch s := status.Convert(err); {
	case s.Code() == codes.Unimplemented && len(c.pinnedRoles) > 0:
		return nil, c.checkServices(ctx)
	case s.Code() == codes.InvalidArgument:
		return nil, fmt.Errorf("%w: %s", backend.ErrRefused, s.Message())
	case err != nil:
		err = fmt.Errorf("cannot get its description: %s: %s", s.Code(), s.Message())
		if s.Code() == codes.Unavailable { // as from a mesh's proxy that has no server behind it
			err = backend.UnreachableError{Err: err}
		}
		return nil, err
	}
	if err := reply.CheckDescription(description); err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrInvalidDescription, err)
	}
	c.dropsOnlyUnstarted.Store(len(header.Get(unstartedHeader)) > 0)
	c.streaming.Store(c.streams != nil && description.GetStreaming())
	c.sharing.Store(c.trial != nil && description.GetSharedCalls())
	if c.sharing.Load() {
		c.trial.ensure(ctx)
	}
	if problem := description.GetProblem(); problem != "" {
		return description, fmt.Errorf("%w: %s", backend.ErrCannotJudge, verdict.Line(problem, maxProblem))
	}
	return description, nil
}

// checkServices tells a backend without Describe from a proxy that answers 404
// to everything, which gRPC reports alike. It sends a message that cannot be
// decoded: a server that has the method says so, and runs no handler.
func (c *client) checkServices(ctx context.Context) error {
	garbage := &emptypb.Empty{}
	garbage.ProtoReflect().SetUnknown([]byte{0xff})
	for _, role := range c.pinnedRoles {
		method := backendv1.ValidatorService_Validate_FullMethodName
		if role == backendv1.Role_ROLE_MUTATOR {
			method = backendv1.MutatorService_Mutate_FullMethodName
		}
		switch s := status.Convert(c.conn.Invoke(ctx, method, garbage, &emptypb.Empty{})); s.Code() {
		case codes.Unimplemented, codes.Unavailable, codes.DeadlineExceeded:
			return fmt.Errorf("it does not serve %s: %s: %s", method, s.Code(), s.Message())
		}
	}
	return nil
}

// Call implements backend.Caller. The RPC itself is in invokeOnce, and resend.go only decides whether to repeat it.
func (c *client) Call(
	ctx context.Context, role backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	reply, failure := c.call(ctx, role, request)
	if isLostDryRun(request, failure) {
		return c.call(ctx, role, request)
	}
	return reply, failure
}

// call sends a request together with the review's other calls to this server if it can, and otherwise alone.
func (c *client) call(
	ctx context.Context, role backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	gathering := gather.From(ctx)
	defer gathering.Resume()
	if gathering == nil || !c.canShare(ctx, role, request) {
		gathering.Pause()
		return c.callAlone(ctx, role, request)
	}
	reply, err := c.callShared(ctx, gathering, request)
	if errors.Is(err, errSendAlone) {
		return c.callAlone(ctx, role, request)
	}
	return reply, toFailure(ctx, err)
}

// callAlone uses an open stream or a unary method. It asks again if the reply is larger than there was room for.
func (c *client) callAlone(
	ctx context.Context, role backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	tune.GrowStack()
	ctx = withShare(withSize(ctx, request), "")
	if review.ObjectBytes(request) < largeObjects && c.streaming.Load() {
		reply, err := c.streams.call(ctx, role, request, c.params)
		if errors.Is(err, errNoStreams) {
			c.streaming.Store(false)
		} else if !errors.Is(err, errUseUnary) {
			return reply, toFailure(ctx, err)
		}
	}
	room := c.room.For(ctx)
	limit := room.TakeUsual()
	reply, err := c.invoke(ctx, role, request, limit)
	room.ReleaseUsual(limit)
	for size := refusedSize(err, limit); size > 0; size = refusedSize(err, limit) {
		if size > replyroom.MaxReply {
			return backend.Reply{}, &verdict.Failure{
				Cause:  verdict.IllegalReply,
				Reason: fmt.Sprintf("the reply is larger than %d MiB", replyroom.MaxReply>>20),
			}
		}
		limit = min(size+size/16, replyroom.MaxReply) // the next need not be just like the last
		if failure := room.WithLarge(ctx, limit, func() {
			reply, err = c.invoke(ctx, role, request, limit)
		}); failure != nil {
			return backend.Reply{}, failure
		}
	}
	return reply, toFailure(ctx, err)
}

// withSize announces a large request, so that the backend can make room before it reads it.
func withSize(ctx context.Context, request *backendv1.Request) context.Context {
	if size := review.ObjectBytes(request); size >= largeObjects {
		return metadata.AppendToOutgoingContext(ctx, review.SizeHeader, strconv.Itoa(size))
	}
	return ctx
}

// offPathShare stands for a namespace in review.TeamHeader. No namespace can have this name.
const offPathShare = "(audit)"

// withShare names the share of the server that a call takes: that of a binding's namespace, or with "" the cluster's.
// All shadows and calls in Audit mode have one share of their own, so that they take none from a call that decides.
func withShare(ctx context.Context, namespace string) context.Context {
	if replyroom.IsOffRequestPath(ctx) {
		namespace = offPathShare
	}
	if namespace == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, review.TeamHeader, namespace)
}

func (c *client) invokeOnce(
	ctx context.Context, role backendv1.Role, request *backendv1.Request, limit int,
) (backend.Reply, error) {
	if role == backendv1.Role_ROLE_MUTATOR {
		response, err := backendv1.NewMutatorServiceClient(c.conn).Mutate(ctx,
			&backendv1.MutateRequest{Request: request, Params: c.params}, grpc.MaxCallRecvMsgSize(limit))
		return backend.Reply{Verdict: response.GetVerdict(), Patch: response.GetPatch()}, err
	}
	response, err := backendv1.NewValidatorServiceClient(c.conn).Validate(ctx,
		&backendv1.ValidateRequest{Request: request, Params: c.params}, grpc.MaxCallRecvMsgSize(limit))
	return backend.Reply{Verdict: response.GetVerdict()}, err
}

// refusedSize returns the size of a reply that gRPC has refused for this limit, and otherwise 0.
func refusedSize(err error, limit int) int {
	if status.Code(err) != codes.ResourceExhausted {
		return 0
	}
	message := status.Convert(err).Message()
	// Of a compressed reply it tells no size, so this is a guess.
	if message == fmt.Sprint("grpc: received message after decompression larger than max ", limit) {
		return max(min(8*limit, replyroom.MaxReply), limit+1)
	}
	var size, against int
	_, _ = fmt.Sscanf(message, "grpc: received message larger than max (%d vs. %d)", &size, &against)
	if against != limit || size <= limit {
		return 0
	}
	return size
}

func toFailure(ctx context.Context, err error) *verdict.Failure {
	if err == nil {
		return nil
	}
	if failure := backend.Interrupted(ctx); failure != nil {
		return failure
	}
	if errors.Is(err, reply.ErrOtherUID) || errors.Is(err, errStrayAnswer) || errors.Is(err, errNoAnswer) {
		return &verdict.Failure{Cause: verdict.IllegalReply, Reason: err.Error()}
	}
	s := status.Convert(err)
	if s.Code() == codes.Unavailable {
		return &verdict.Failure{Cause: verdict.Unavailable, Reason: "the backend cannot be reached", Quote: s.Message()}
	}
	return &verdict.Failure{
		Cause: verdict.BackendError, Reason: "gRPC status " + s.Code().String(), Quote: s.Message(),
		Rules: reply.FailedRules(err),
	}
}
