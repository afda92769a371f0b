package contract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// sharedRequests is how many requests go into one shared call. Each is the request of two calls.
const sharedRequests = 16

// sharedCall is a message with several calls to the validator.
type sharedCall struct {
	name    string
	message *backendv1.StreamRequest
	// alone has each call's exchange through Validate, or nil for a call that is meant to fail.
	alone []*exchange
}

// sharable returns the legal exchanges with the validator, or none if the backend takes no shared calls.
func (s *session) sharable() []*exchange {
	if !s.description.GetSharedCalls() {
		return nil
	}
	all := s.legal()
	for _, v := range s.views {
		all = append(all, v.view)
	}
	return slices.DeleteFunc(all, func(x *exchange) bool {
		return x.role != backendv1.Role_ROLE_VALIDATOR || x.err != nil
	})
}

// newSharedCall repeats some exchanges in one message. The calls name the requests first to last, and then last to
// first. So an index differs from the call's own, and a handler that edits its request spoils a later call.
func (s *session) newSharedCall(name string, exchanges ...*exchange) *sharedCall {
	c := &sharedCall{name: name, message: &backendv1.StreamRequest{}}
	var indexes []uint32
	for i, x := range exchanges {
		c.message.Requests = append(c.message.Requests, x.request())
		indexes = append(indexes, uint32(i))
	}
	for i := range slices.Backward(exchanges) {
		indexes = append(indexes, uint32(i))
	}
	for _, i := range indexes {
		c.alone = append(c.alone, exchanges[i])
		c.message.Calls = append(c.message.Calls,
			&backendv1.SharedCall{Request: i, Params: s.params, TimeoutMicros: s.timeout.Microseconds()})
	}
	return c
}

// withBadCall returns a shared call that has a call which is meant to fail, between two good ones.
func (s *session) withBadCall(x *exchange, how string, spoil func(*backendv1.SharedCall, *sharedCall)) *sharedCall {
	c := s.newSharedCall("a shared call whose second call has "+how, x)
	bad := proto.CloneOf(c.message.GetCalls()[0])
	spoil(bad, c)
	c.message.Calls = slices.Insert(c.message.Calls, 1, bad)
	c.alone = slices.Insert(c.alone, 1, nil)
	return c
}

// sendShared makes a shared call as the gateway does. It returns an error unless the stream ends with OK.
func (s *session) sendShared(c *sharedCall) (responses []*backendv1.StreamResponse, err error) {
	if s.abandoned() {
		return nil, errNotSent
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	stream, err := backendv1.NewStreamServiceClient(s.conn).Stream(ctx)
	if err == nil {
		// The cause of an error in these two comes with the stream's end.
		_ = stream.Send(c.message)
		_ = stream.CloseSend()
	}
	// A legal reply has at most one response for each call, so one more is enough to show a fault.
	for err == nil && len(responses) <= len(c.alone) {
		var response *backendv1.StreamResponse
		if response, err = stream.Recv(); err == nil {
			responses = append(responses, response)
		}
	}
	if errors.Is(err, io.EOF) {
		return responses, nil
	}
	if isLost(err) {
		s.lost.Add(1)
	}
	return responses, err
}

// sortAnswers returns the answer to each call, or why there is not exactly one.
func (c *sharedCall) sortAnswers(responses []*backendv1.StreamResponse) ([]*backendv1.SharedAnswer, error) {
	answers := make([]*backendv1.SharedAnswer, len(c.alone))
	for _, response := range responses {
		if len(response.GetAnswers()) == 0 {
			return nil, errors.New("a response has no answers")
		}
		for _, a := range response.GetAnswers() {
			switch {
			case a.GetCall() >= uint32(len(answers)):
				return nil, fmt.Errorf("an answer is for call %d, which was not made", a.GetCall())
			case answers[a.GetCall()] != nil:
				return nil, fmt.Errorf("call %d has two answers", a.GetCall())
			}
			answers[a.GetCall()] = a
		}
	}
	if i := slices.Index(answers, nil); i >= 0 {
		return nil, fmt.Errorf("call %d has no answer", i)
	}
	return answers, nil
}

// judgeShared makes a shared call, and compares each answer with the one that its call got alone.
// It returns the answers, or nil if there is not exactly one for each call.
func (s *session) judgeShared(r *result, c *sharedCall) []*backendv1.SharedAnswer {
	responses, err := s.sendShared(c)
	answers, problem := c.sortAnswers(responses)
	if err != nil {
		problem = errors.New("the stream did not end with OK")
	}
	if problem != nil {
		r.record(problem, c.name, responsesText(responses), err)
		return nil
	}
	for i, first := range c.alone {
		if first == nil {
			continue
		}
		again, problem := first.compare(answer{verdict: answers[i].GetVerdict(), err: reply.StreamError(answers[i])})
		again.name += ", in " + c.name
		switch {
		case answers[i].GetUid() != first.request().GetUid():
			r.judge(again, reply.ErrOtherUID)
		case reply.IsTooLarge(answers[i]) && proto.Size(first.verdict) > reply.MaxAnswersBytes/2:
			r.judge(again, nil)
		default:
			s.blame(r, first, again, problem)
		}
	}
	return answers
}

func responsesText(responses []*backendv1.StreamResponse) string {
	texts := []string{fmt.Sprint(len(responses), " responses")}
	for _, response := range responses {
		texts = append(texts, messageText(response))
	}
	return strings.Join(texts, "; ")
}

func (s *session) checkSharedAnswers(r *result) {
	for exchanges := range slices.Chunk(s.sharable(), sharedRequests) {
		s.judgeShared(r, s.newSharedCall("a shared call", exchanges...))
	}
}

func (s *session) checkSharedIsolation(r *result) {
	all := s.sharable()
	if len(all) == 0 {
		return
	}
	x := all[0]
	s.judgeShared(r, s.withBadCall(x, "params that are cut short", func(bad *backendv1.SharedCall, _ *sharedCall) {
		bad.Params = []byte(cutShort)
	}))
	s.judgeShared(r, s.withBadCall(x, "an object that is cut short", func(bad *backendv1.SharedCall, c *sharedCall) {
		unreadable := proto.CloneOf(x.request())
		unreadable.Object = []byte(cutShort)
		bad.Request = uint32(len(c.message.Requests))
		c.message.Requests = append(c.message.Requests, unreadable)
	}))
	s.judgeShared(r, s.withBadCall(x, "a timeout of 1 µs", func(bad *backendv1.SharedCall, _ *sharedCall) {
		bad.TimeoutMicros = 1
	}))
}

func (s *session) checkSharedIndex(r *result) {
	all := s.sharable()
	if len(all) == 0 {
		return
	}
	c := s.withBadCall(all[0], "the index of no request", func(bad *backendv1.SharedCall, c *sharedCall) {
		bad.Request = uint32(len(c.message.Requests))
	})
	if answers := s.judgeShared(r, c); answers != nil {
		r.record(unless(answers[1].GetError() != nil, "that call does not fail"), c.name, messageText(answers[1]), nil)
	}
}

// checkSharedSize sends a long uid, which each answer repeats, so that together they need several responses.
func (s *session) checkSharedSize(r *result) {
	all := s.sharable()
	if len(all) == 0 {
		return
	}
	const requests = 4
	c := s.newSharedCall("a shared call with long uids", slices.Repeat(all[:1], requests)...)
	long := proto.CloneOf(all[0].request())
	long.Uid = strings.Repeat("0", reply.MaxAnswersBytes/requests)
	c.message.Requests = slices.Repeat([]*backendv1.Request{long}, requests)
	responses, _ := s.sendShared(c) // Its other faults break shared.answers.
	for _, response := range responses {
		size := proto.Size(response)
		r.record(unless(size <= reply.MaxAnswersBytes, "a response is too large"), c.name,
			fmt.Sprintf("%d answers in %d bytes", len(response.GetAnswers()), size), nil)
	}
}
