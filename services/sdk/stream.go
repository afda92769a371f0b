package sdk

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/deadline"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/tune"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// streams answers the calls that come over streams.
type streams struct {
	backendv1.UnimplementedStreamServiceServer

	calls    *service
	draining <-chan struct{}
}

// openStream is one stream. Its mutex is held for the length of a call.
type openStream struct {
	backendv1.StreamService_StreamServer
	calls *service

	mu    sync.Mutex
	ended bool
}

// Stream ends between two calls once the server drains. Only a return from
// here interrupts the wait for a message, so another goroutine does the waiting.
func (s *streams) Stream(stream backendv1.StreamService_StreamServer) error {
	open := &openStream{StreamService_StreamServer: stream, calls: s.calls}
	done := make(chan error, 1)
	go func() { done <- open.serve() }()
	select {
	case err := <-done:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-s.draining:
		open.mu.Lock()
		defer open.mu.Unlock()
		open.ended = true
		return nil
	}
}

func (o *openStream) serve() error {
	tune.GrowStack()
	for {
		in, err := o.Recv()
		if err != nil {
			return err
		}
		if err := o.answer(in); err != nil {
			return err
		}
	}
}

func (o *openStream) answer(in *backendv1.StreamRequest) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return io.EOF
	}
	if len(in.GetCalls()) > 0 {
		return o.calls.answerShared(o.Context(), in, o.Send)
	}
	ctx := withMetadata(o.Context(), in.GetMetadata())
	if timeout := timeoutOf(in.GetTimeoutMicros()); timeout > 0 {
		timed := deadline.NewLazy(ctx, time.Now().Add(timeout))
		defer timed.Cancel()
		ctx = timed
	}
	verdict, patch, err := o.calls.review(ctx, in.GetRole(), newIncoming(in.GetRequest()), in.GetParams())
	return o.Send(&backendv1.StreamResponse{
		Uid: in.GetRequest().GetUid(), Verdict: verdict, Patch: patch, Error: toCallError(err),
	})
}

// withMetadata adds a call's metadata to that of its stream.
func withMetadata(ctx context.Context, own map[string]string) context.Context {
	if len(own) == 0 {
		return ctx
	}
	ofStream, _ := metadata.FromIncomingContext(ctx)
	return metadata.NewIncomingContext(ctx, metadata.Join(ofStream, metadata.New(own)))
}

func timeoutOf(micros int64) time.Duration {
	return time.Duration(micros) * time.Microsecond
}

// toCallError returns the status of a failed call as a stream carries it, or nil.
func toCallError(err error) *backendv1.CallError {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	return &backendv1.CallError{Code: int32(s.Code()), Message: text(s.Message()), FailedRules: reply.FailedRules(err)}
}
