package contract

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// stream is one open stream, each step of which has the session's timeout.
type stream struct {
	backendv1.StreamService_StreamClient
	session *session
	cancel  context.CancelFunc
}

// openStream returns nil if there is nothing to test, or if it has recorded a failure.
func (s *session) openStream(r *result) *stream {
	if !s.description.GetStreaming() || len(s.exchanges) == 0 || s.abandoned() {
		return nil
	}
	ctx, cancel := context.WithCancel(s.ctx)
	client, err := backendv1.NewStreamServiceClient(s.conn).Stream(ctx)
	if err != nil {
		cancel()
		r.record(errors.New("the stream cannot be opened"), backendv1.StreamService_Stream_FullMethodName, "", err)
		return nil
	}
	return &stream{StreamService_StreamClient: client, session: s, cancel: cancel}
}

// receive takes a step, and returns the next message.
func (s *stream) receive(step func()) (*backendv1.StreamResponse, error) {
	limit := time.AfterFunc(s.session.timeout, s.cancel)
	step()
	response, err := s.Recv()
	if !limit.Stop() {
		return nil, status.Error(codes.DeadlineExceeded, "nothing came on the stream")
	}
	return response, err
}

// repeat makes the call of an exchange again. It returns an error if the stream is of no further use.
func (s *stream) repeat(x *exchange) (answer, error) {
	response, err := s.receive(func() {
		// The cause of an error comes with the stream's end.
		_ = s.Send(&backendv1.StreamRequest{
			Role: x.role, Request: x.request(), Params: s.session.params,
			TimeoutMicros: s.session.timeout.Microseconds(),
		})
	})
	switch {
	case err != nil:
		return answer{err: err}, errors.New("the stream ended before the reply")
	case response.GetUid() != x.request().GetUid():
		return answer{response.GetVerdict(), response.GetPatch(), nil}, reply.ErrOtherUID
	case response.GetError() != nil:
		return answer{err: reply.StreamError(response)}, nil
	}
	return answer{response.GetVerdict(), response.GetPatch(), nil}, nil
}

func (s *session) checkStreamReplies(r *result) {
	open := s.openStream(r)
	if open == nil {
		return
	}
	defer open.cancel()
	// The first is likely to fail, which must leave the stream open for the others.
	unreadable := s.exchanges[0].probe
	unreadable.name += ", with an object that is cut short"
	request := unreadable.prepare(s.include)
	request.Object = []byte(cutShort)
	calls := slices.Concat([]*exchange{
		s.send(s.exchanges[0].role, unreadable, s.message(s.exchanges[0].role, request)),
	}, s.legal())
	for _, v := range s.views {
		calls = append(calls, v.view)
	}
	for _, x := range calls {
		got, err := open.repeat(x)
		if err != nil {
			again := *x
			again.answer = got
			r.judge(&again, err)
			return
		}
		s.same(r, x, got)
	}
}

func (s *session) checkStreamEnds(r *result) {
	open := s.openStream(r)
	if open == nil {
		return
	}
	defer open.cancel()
	response, err := open.receive(func() { _ = open.CloseSend() })
	r.record(unless(errors.Is(err, io.EOF), "the stream did not end with OK"),
		"the end of the gateway's side of a stream", messageText(response), err)
}
