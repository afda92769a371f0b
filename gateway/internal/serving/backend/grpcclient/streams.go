package grpcclient

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// maxStreams leaves most of the 100 that a proxy allows on a connection to unary calls.
	maxStreams = 32
	// A stream takes calls for between streamAge and twice that, so that a new replica
	// soon gets its share, and a proxy that drains does not wait long.
	streamAge = 2 * time.Second
)

// streamPool holds the open streams of a connection. Each carries one call at a time.
type streamPool struct {
	conn *grpc.ClientConn

	mu   sync.Mutex
	open int
	// idle is a queue, so that calls go round the replicas.
	idle []*stream
}

type stream struct {
	backendv1.StreamService_StreamClient
	cancel context.CancelFunc
	used   bool
	// answers is closed, after err is set, when the stream has ended.
	answers chan *backendv1.StreamResponse
	err     error

	// The pool's mutex guards these.
	calling, retired bool
}

// call returns the errors that a unary call would, or errUseUnary or errNoStreams.
func (p *streamPool) call(
	ctx context.Context, role backendv1.Role, request *backendv1.Request, params []byte,
) (backend.Reply, error) {
	if backend.Interrupted(ctx) != nil {
		return backend.Reply{}, context.DeadlineExceeded
	}
	s, err := p.take(ctx)
	if err != nil {
		return backend.Reply{}, err
	}
	s.send(ctx, &backendv1.StreamRequest{
		Role: role, Request: request, Params: params, TimeoutMicros: timeoutMicros(ctx), Metadata: metadataOf(ctx),
	})
	select {
	case <-ctx.Done():
		s.cancel()
		return backend.Reply{}, ctx.Err()
	case answer, open := <-s.answers:
		if !open {
			return backend.Reply{}, endOfStream(s.err)
		}
		if answer.GetUid() != request.GetUid() {
			s.cancel()
			return backend.Reply{}, reply.ErrOtherUID
		}
		p.release(s)
		return backend.Reply{Verdict: answer.GetVerdict(), Patch: answer.GetPatch()}, reply.StreamError(answer)
	}
}

// send leaves the cause of an error to come with the stream's end.
func (s *stream) send(ctx context.Context, message *backendv1.StreamRequest) {
	if !s.used { // gRPC may yet take a new stream to another replica, and wait for that.
		defer context.AfterFunc(ctx, s.cancel)()
		s.used = true
	}
	_ = s.Send(message)
}

// timeoutMicros returns the time that a call has left, or 0 for no limit.
func timeoutMicros(ctx context.Context) int64 {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline).Microseconds(), 1)
	}
	return 0
}

// metadataOf returns what a unary call would have in its metadata.
func metadataOf(ctx context.Context) map[string]string {
	headers, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		return nil
	}
	first := make(map[string]string, len(headers))
	for key, values := range headers {
		first[key] = values[0]
	}
	return first
}

// take returns an idle stream, or a new one.
func (p *streamPool) take(ctx context.Context) (*stream, error) {
	p.mu.Lock()
	if len(p.idle) > 0 {
		defer p.mu.Unlock()
		s := p.idle[0]
		p.idle = slices.Delete(p.idle, 0, 1)
		s.calling = true
		return s, nil
	}
	if p.open == maxStreams {
		p.mu.Unlock()
		return nil, errUseUnary
	}
	p.open++
	p.mu.Unlock()

	life, cancel := context.WithCancel(context.Background())
	s := &stream{cancel: cancel, answers: make(chan *backendv1.StreamResponse, 1), calling: true}
	// Opening waits for a connection that is being made, which the call's deadline must bound.
	opened := context.AfterFunc(ctx, cancel)
	client, err := backendv1.NewStreamServiceClient(p.conn).Stream(life)
	if !opened() {
		err = ctx.Err()
	}
	if err != nil {
		p.end(s, err)
		return nil, err
	}
	s.StreamService_StreamClient = client
	go p.receive(s)
	return s, nil
}

// receive reads a stream to its end, so that one which breaks while idle is given no call.
func (p *streamPool) receive(s *stream) {
	aging := time.AfterFunc(streamAge+rand.N(streamAge), func() { p.retire(s) })
	defer aging.Stop()
	for {
		answer, err := s.next()
		if err == nil && !p.expects(s) {
			err = reply.ErrOtherUID
		}
		if err != nil {
			p.end(s, err)
			return
		}
		s.answers <- answer
	}
}

// next turns a panic in the decoding of a backend's bytes into an error, as Call does.
func (s *stream) next() (answer *backendv1.StreamResponse, err error) {
	defer func() {
		if recover() != nil {
			err = errMalformed
		}
	}()
	return s.Recv()
}

// expects reports whether a call awaits an answer, and lets it have only one.
func (p *streamPool) expects(s *stream) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	calling := s.calling
	s.calling = false
	return calling
}

func (p *streamPool) release(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.retired {
		s.close()
	} else {
		p.idle = append(p.idle, s)
	}
}

// retire closes a stream now if it is idle, and otherwise after its call.
func (p *streamPool) retire(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.withdraw(s) {
		s.close()
	}
}

func (p *streamPool) end(s *stream, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdraw(s)
	p.open--
	s.cancel()
	s.err = err
	close(s.answers)
}

// withdraw keeps a stream from any further call, and reports whether it was idle.
func (p *streamPool) withdraw(s *stream) bool {
	s.retired = true
	i := slices.Index(p.idle, s)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	return i >= 0
}

// close lets the backend end the stream with OK, which a mesh does not count as an error.
func (s *stream) close() {
	_ = s.CloseSend() // It never fails.
	time.AfterFunc(streamAge, s.cancel)
}
