package sdk

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/deadline"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/tune"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/internal/decoded"
)

const (
	// maxSharedCalls bounds the goroutines that one message can start. The gateway sends at most 128 calls.
	maxSharedCalls = 1024
	// The calls of a message run in turn for inTurnFor, or for a tenth of their shortest timeout if that is less.
	// Most are done by then. Those that are not get a goroutine each.
	inTurnFor, inTurnShare = 5 * time.Millisecond, 10
	// maxKeptDecoded bounds what the objects of a message may take if they stay decoded until its last call ends.
	maxKeptDecoded = 4 << 20
)

// sharedCall is one message with the calls of several validators, while it is being answered.
type sharedCall struct {
	service  *service
	calls    []*backendv1.SharedCall
	requests []*incoming
	// contexts has that of each call.
	contexts []context.Context

	// started and ended count the calls. They are started in order.
	started, ended atomic.Int32
	// answers has room for all, and finished is closed once they are all in it.
	answers  chan *backendv1.SharedAnswer
	finished chan struct{}
}

// answerShared gives each call of a message one answer. It returns when they have all ended.
func (s *service) answerShared(
	ctx context.Context, in *backendv1.StreamRequest, send func(*backendv1.StreamResponse) error,
) error {
	calls := in.GetCalls()
	if len(calls) > maxSharedCalls || len(in.GetRequests()) > maxSharedCalls {
		return status.Errorf(codes.InvalidArgument, "a shared call may have at most %d calls", maxSharedCalls)
	}
	c := &sharedCall{
		service: s, calls: calls, answers: make(chan *backendv1.SharedAnswer, len(calls)),
		finished: make(chan struct{}),
	}
	var size int64
	for _, request := range in.GetRequests() {
		c.requests = append(c.requests, newIncoming(request))
		size += c.requests[len(c.requests)-1].decodedSize()
	}
	if size <= maxKeptDecoded {
		ctx = decoded.NewContext(ctx)
	}
	defer func() { <-c.finished }()
	defer c.makeContexts(ctx)()

	patience := c.patience()
	go c.runCalls()
	if !c.awaitAll(patience) {
		for range len(calls) - int(c.started.Load()) {
			go c.runCalls()
		}
	}
	for unsent := len(calls); unsent > 0; {
		ready := c.takeReady(patience)
		unsent -= len(ready)
		if err := sendAnswers(ready, send); err != nil {
			return err
		}
	}
	return nil
}

// makeContexts gives each call its deadline and its metadata. Timeouts are rounded up to milliseconds,
// so that the calls of most messages share one timer.
func (c *sharedCall) makeContexts(ctx context.Context) (end func()) {
	arrived := time.Now()
	byTimeout := map[time.Duration]*deadline.Lazy{}
	c.contexts = make([]context.Context, len(c.calls))
	for i, call := range c.calls {
		own := ctx
		if timeout := timeoutOf(call.GetTimeoutMicros()); timeout > 0 {
			timeout = (timeout + time.Millisecond - 1).Truncate(time.Millisecond)
			if byTimeout[timeout] == nil {
				byTimeout[timeout] = deadline.NewLazy(ctx, arrived.Add(timeout))
			}
			own = byTimeout[timeout]
		}
		c.contexts[i] = withMetadata(own, call.GetMetadata())
	}
	return func() {
		for _, timed := range byTimeout {
			timed.Cancel()
		}
	}
}

// patience returns how long a call may be kept waiting for the others.
func (c *sharedCall) patience() time.Duration {
	patience := inTurnFor
	for _, call := range c.calls {
		if timeout := timeoutOf(call.GetTimeoutMicros()); timeout > 0 {
			patience = min(patience, timeout/inTurnShare)
		}
	}
	return patience
}

// runCalls runs the calls that have not been started, one after the other.
func (c *sharedCall) runCalls() {
	for {
		i := int(c.started.Add(1)) - 1
		if i >= len(c.calls) {
			return
		}
		tune.GrowStack()
		c.answers <- c.answer(i)
		if int(c.ended.Add(1)) == len(c.calls) {
			close(c.finished)
		}
	}
}

func (c *sharedCall) answer(i int) *backendv1.SharedAnswer {
	call := c.calls[i]
	answer := &backendv1.SharedAnswer{Call: uint32(i)}
	if call.GetRequest() >= uint32(len(c.requests)) {
		answer.Error = toCallError(status.Error(codes.InvalidArgument, "the call names no request of its message"))
		return answer
	}
	request := c.requests[call.GetRequest()]
	verdict, _, err := c.service.review(c.contexts[i], backendv1.Role_ROLE_VALIDATOR, request, call.GetParams())
	answer.Uid = request.GetUid()
	answer.Verdict = verdict
	answer.Error = toCallError(err)
	return answer
}

// awaitAll reports whether all calls have ended within a time.
func (c *sharedCall) awaitAll(patience time.Duration) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-c.finished:
		return true
	case <-timer.C:
		return false
	}
}

// takeReady waits for an answer, and returns it with those that follow it soon.
func (c *sharedCall) takeReady(patience time.Duration) []*backendv1.SharedAnswer {
	first := <-c.answers
	c.awaitAll(patience / inTurnShare)
	ready := append(make([]*backendv1.SharedAnswer, 0, 1+len(c.answers)), first)
	for len(c.answers) > 0 {
		ready = append(ready, <-c.answers)
	}
	return ready
}

// sendAnswers sends answers in as few responses as their size allows. For one that fits in none,
// it tells the gateway to make that call alone.
func sendAnswers(answers []*backendv1.SharedAnswer, send func(*backendv1.StreamResponse) error) error {
	sizeOf := func(answer *backendv1.SharedAnswer) int { return 1 + protowire.SizeBytes(proto.Size(answer)) }
	first, bytes := 0, 0
	for i, answer := range answers {
		size := sizeOf(answer)
		if size > reply.MaxAnswersBytes {
			reply.SetTooLarge(answer)
			size = sizeOf(answer)
		}
		if bytes > 0 && bytes+size > reply.MaxAnswersBytes {
			if err := send(&backendv1.StreamResponse{Answers: answers[first:i]}); err != nil {
				return err
			}
			first, bytes = i, 0
		}
		bytes += size
	}
	return send(&backendv1.StreamResponse{Answers: answers[first:]})
}
