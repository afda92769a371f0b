package grpcclient

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/tune"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The limits of one shared call. Further calls make another.
const (
	maxSharedCalls = 128
	// maxSharedBytes counts params and requests. It leaves room for metadata within the 256 KiB that gRPC keeps
	// in order to take a stream to another replica.
	maxSharedBytes = 192 << 10
)

// The ways in which a server can break the contract of a shared call.
var (
	errStrayAnswer = errors.New("the server has answered a shared call twice, or one that was not made")
	errNoAnswer    = errors.New("the server has left it unanswered in a shared call")
)

// canShare reports whether a call can be part of a shared call. A large request goes alone, since it is
// announced to the server and sent without a copy.
func (c *client) canShare(ctx context.Context, role backendv1.Role, request *backendv1.Request) bool {
	return role == backendv1.Role_ROLE_VALIDATOR && c.sharing.Load() && c.trial.passed.Load() &&
		review.ObjectBytes(request) < largeObjects && !replyroom.IsOffRequestPath(ctx)
}

// callShared joins the gathering, and waits for this call's own answer. It returns the errors that
// a unary call would, or errSendAlone.
func (c *client) callShared(
	ctx context.Context, gathering *gather.Gathering, request *backendv1.Request,
) (backend.Reply, error) {
	p := &part{ctx: ctx, client: c, request: request, done: make(chan struct{})}
	gathering.Join(p)
	select {
	case <-p.done:
		return backend.Reply{Verdict: p.verdict}, p.err
	case <-ctx.Done():
		if shared := p.shared.Load(); shared != nil && shared.finish(p, nil, ctx.Err()) {
			shared.cancel()
		}
		return backend.Reply{}, ctx.Err()
	}
}

// part is one validator's call in a shared call. Its context has its deadline and its metadata.
type part struct {
	ctx     context.Context
	client  *client
	request *backendv1.Request
	// shared is set when it is sent.
	shared atomic.Pointer[sharedCall]

	// Whoever sets finished then sets verdict and err, and closes done.
	finished atomic.Bool
	verdict  *backendv1.Verdict
	err      error
	done     chan struct{}
}

// SendAll implements gather.Call. It divides the calls by connection and by the limits, and starts the shared calls.
func (*part) SendAll(calls []gather.Call) {
	filling := map[*grpc.ClientConn]*sharedCall{}
	for i, call := range calls {
		p := call.(*part)
		full := filling[p.client.conn]
		if full != nil && full.add(p) {
			continue
		}
		if full != nil {
			full.start()
		}
		next := newSharedCall(min(len(calls)-i, maxSharedCalls))
		next.add(p)
		filling[p.client.conn] = next
	}
	for _, shared := range filling {
		shared.start()
	}
}

// sharedCall is the calls that travel in one message, on a stream of their own.
type sharedCall struct {
	parts   []*part
	message backendv1.StreamRequest
	// indexes has the place of each request in the message.
	indexes map[*backendv1.Request]uint32
	bytes   int
	// deadline is the latest of the parts'.
	deadline time.Time

	cancel     context.CancelFunc
	unfinished atomic.Int32
}

func newSharedCall(calls int) *sharedCall {
	s := &sharedCall{parts: make([]*part, 0, calls), indexes: map[*backendv1.Request]uint32{}}
	s.message.Calls = make([]*backendv1.SharedCall, 0, calls)
	return s
}

// add puts a part into the message, and reports whether it fits. The first always does.
// Parts share an entry only if they were given the very same request, so none sees what was made for another.
func (s *sharedCall) add(p *part) bool {
	bytes := s.bytes + len(p.client.params)
	index, known := s.indexes[p.request]
	if !known {
		bytes += proto.Size(p.request)
	}
	if len(s.parts) == maxSharedCalls || len(s.parts) > 0 && bytes > maxSharedBytes {
		return false
	}
	if !known {
		index = uint32(len(s.message.Requests))
		s.indexes[p.request] = index
		s.message.Requests = append(s.message.Requests, p.request)
	}
	s.bytes = bytes
	s.parts = append(s.parts, p)
	s.message.Calls = append(s.message.Calls, &backendv1.SharedCall{
		Request: index, Params: p.client.params, TimeoutMicros: timeoutMicros(p.ctx), Metadata: metadataOf(p.ctx),
	})
	deadline, limited := p.ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(apis.MaxTimeout)
	}
	if deadline.After(s.deadline) {
		s.deadline = deadline
	}
	return true
}

// start sends the message on a goroutine. A call that has no company is handed back, to be sent alone.
func (s *sharedCall) start() {
	s.unfinished.Store(int32(len(s.parts)))
	if len(s.parts) == 1 {
		s.finish(s.parts[0], nil, errSendAlone)
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), s.deadline)
	s.cancel = cancel
	for _, p := range s.parts {
		p.shared.Store(s)
	}
	go func() {
		defer cancel()
		tune.GrowStack()
		first := s.parts[0].client
		answered, err := s.exchange(ctx, first.conn)
		if !answered {
			first.suspendSharing(ctx, err)
		}
		for _, p := range s.parts {
			if !p.finished.Load() {
				s.finish(p, nil, p.client.endOfSharedCall(err, answered))
			}
		}
	}()
}

// exchange sends the message, and hands on the answers as they come. It returns whether there were any,
// and why the stream has ended. It reads to the end, so that a mesh sees a call that has ended with OK.
func (s *sharedCall) exchange(ctx context.Context, conn *grpc.ClientConn) (answered bool, err error) {
	defer func() {
		if recover() != nil { // A backend's bytes have made the decoder panic.
			err = errMalformed
		}
	}()
	// The connection limits each response to replyroom.SmallReply, which needs no room.
	stream, err := backendv1.NewStreamServiceClient(conn).Stream(ctx)
	if err != nil {
		return false, err
	}
	if err := stream.Send(&s.message); err != nil && !errors.Is(err, io.EOF) { // After EOF, Recv gives the cause.
		return false, err
	}
	_ = stream.CloseSend() // It never fails.
	seen := make([]bool, len(s.parts))
	for ; ; answered = true {
		response, err := stream.Recv()
		if err != nil {
			return answered, err
		}
		if len(response.GetAnswers()) == 0 {
			return answered, errNotShared
		}
		if err := s.deliver(response.GetAnswers(), seen); err != nil {
			return true, err
		}
	}
}

// deliver gives each answer to its part. It gives none if the server has mixed up its calls.
func (s *sharedCall) deliver(answers []*backendv1.SharedAnswer, seen []bool) error {
	for _, answer := range answers {
		if answer.GetCall() >= uint32(len(seen)) || seen[answer.GetCall()] {
			return errStrayAnswer
		}
		seen[answer.GetCall()] = true
	}
	for _, answer := range answers {
		switch p := s.parts[answer.GetCall()]; {
		case answer.GetUid() != p.request.GetUid():
			s.finish(p, nil, reply.ErrOtherUID)
		case reply.IsTooLarge(answer):
			s.finish(p, nil, errSendAlone)
		case answer.GetError() != nil:
			s.finish(p, nil, reply.StreamError(answer))
		default:
			s.finish(p, answer.GetVerdict(), nil)
		}
	}
	return nil
}

// finish ends a part, unless it has ended. It reports whether that was the last one.
func (s *sharedCall) finish(p *part, verdict *backendv1.Verdict, err error) (last bool) {
	if !p.finished.CompareAndSwap(false, true) {
		return false
	}
	p.verdict, p.err = verdict, err
	close(p.done)
	return s.unfinished.Add(-1) == 0
}
