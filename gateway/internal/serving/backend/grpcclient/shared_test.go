package grpcclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

type answers = []*backendv1.SharedAnswer

func startSharing(t *testing.T, answer func(serverStream, *backendv1.StreamRequest) (bool, error)) *streamer {
	s := startStreamer(t, answer)
	s.client.streaming.Store(false)
	s.client.sharing.Store(true)
	s.client.trial.passed.Store(true)
	return s
}

// callTogether makes a call for each request, in order, as the validators of one review do. The nth has n seconds.
// It returns how each has ended: "allowed" in a shared call, "alone" through Validate, or the cause of its failure.
func (s *streamer) callTogether(ctx context.Context, requests ...*backendv1.Request) string {
	ctx = gather.New(ctx, len(requests), time.Second).Context()
	results := make([]string, len(requests))
	var all sync.WaitGroup
	for i, request := range requests {
		all.Go(func() {
			defer gather.From(ctx).Pause()
			own := metadata.AppendToOutgoingContext(ctx, "traceparent", fmt.Sprint(i))
			own, cancel := context.WithTimeout(own, time.Duration(i+1)*time.Second)
			defer cancel()
			switch reply, failure := s.client.Call(own, backendv1.Role_ROLE_VALIDATOR, request); {
			case failure != nil:
				results[i] = string(failure.Cause)
			case reply.Verdict.GetAllow() != nil:
				results[i] = "allowed"
			default:
				results[i] = "alone"
			}
		})
		synctest.Wait()
	}
	all.Wait()
	return strings.Join(results, " ")
}

func allowing(call int) *backendv1.SharedAnswer {
	return &backendv1.SharedAnswer{
		Call: uint32(call), Uid: "a",
		Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}},
	}
}

// recording allows every call, and keeps the messages.
func recording(messages chan<- *backendv1.StreamRequest) func(serverStream, *backendv1.StreamRequest) (bool, error) {
	return func(stream serverStream, in *backendv1.StreamRequest) (bool, error) {
		messages <- in
		var all answers
		for i := range in.GetCalls() {
			all = append(all, allowing(i))
		}
		return true, stream.Send(&backendv1.StreamResponse{Answers: all})
	}
}

func TestEachPartOfASharedCallHasItsOwnRequestTimeoutAndTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		messages := make(chan *backendv1.StreamRequest, 1)
		s := startSharing(t, recording(messages))
		plain, granted := &backendv1.Request{Uid: "a"}, &backendv1.Request{Uid: "a", ClusterGranted: true}
		if got := s.callTogether(t.Context(), plain, granted, plain); got != "allowed allowed allowed" {
			t.Error(got)
		}
		s.want(t, 1, 0, 0)
		want := &backendv1.StreamRequest{Requests: []*backendv1.Request{plain, granted}}
		for i, request := range []uint32{0, 1, 0} {
			want.Calls = append(want.Calls, &backendv1.SharedCall{
				Request: request, TimeoutMicros: int64(i+1) * 1e6,
				Metadata: map[string]string{"traceparent": fmt.Sprint(i)},
			})
		}
		if got := <-messages; !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestWhatGoesIntoOneSharedCall(t *testing.T) {
	distinct := func(count, bytes int) (requests []*backendv1.Request) {
		for range count {
			requests = append(requests, &backendv1.Request{Uid: "a", Object: make([]byte, bytes)})
		}
		return requests
	}
	for name, c := range map[string]struct {
		requests []*backendv1.Request
		offPath  bool
		calls    []int
		unary    int64
	}{
		"a lone call":          {requests: distinct(1, 0), unary: 1},
		"too many calls":       {requests: distinct(maxSharedCalls+2, 0), calls: []int{2, maxSharedCalls}},
		"too many bytes":       {requests: distinct(9, 30<<10), calls: []int{3, 6}},
		"one request for many": {requests: slices.Repeat(distinct(1, 30<<10), 9), calls: []int{9}},
		"off the request path": {requests: distinct(2, 0), offPath: true, unary: 2},
		"a large request": {
			requests: append(distinct(2, 0), distinct(1, largeObjects)...), calls: []int{2}, unary: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				messages := make(chan *backendv1.StreamRequest, len(c.requests))
				s, ctx := startSharing(t, recording(messages)), t.Context()
				if c.offPath {
					ctx = replyroom.OffRequestPath(ctx)
				}
				s.callTogether(ctx, c.requests...)
				s.want(t, int64(len(c.calls)), 0, c.unary)
				var calls []int
				for len(messages) > 0 {
					calls = append(calls, len((<-messages).GetCalls()))
				}
				if slices.Sort(calls); !slices.Equal(calls, c.calls) {
					t.Errorf("the messages had %v calls, want %v", calls, c.calls)
				}
			})
		})
	}
}

func TestWhatBecomesOfASharedCallThatMisbehaves(t *testing.T) {
	changed := func(call int, change func(*backendv1.SharedAnswer)) *backendv1.SharedAnswer {
		answer := allowing(call)
		change(answer)
		return answer
	}
	ending := func(code codes.Code) error { return status.Error(code, "") }
	dropped := status.Error(codes.Canceled, "CANCELLED")
	for name, c := range map[string]struct {
		// The server sends the responses, and then hangs or ends the stream.
		responses    []answers
		hangs        bool
		end          error
		promises     bool
		want         string
		stopsSharing bool
	}{
		"it answers in any order": {responses: []answers{{allowing(1)}, {allowing(0)}}, want: "allowed allowed"},
		"the longer call hangs":   {responses: []answers{{allowing(0)}}, hangs: true, want: "allowed timeout"},
		"the shorter call hangs":  {responses: []answers{{allowing(1)}}, hangs: true, want: "timeout allowed"},
		"one fails beside an allow": {responses: []answers{{
			changed(0, func(a *backendv1.SharedAnswer) { a.Error = &backendv1.CallError{} }), allowing(1),
		}}, want: "error allowed"},
		"one has another uid": {responses: []answers{{
			changed(0, func(a *backendv1.SharedAnswer) { a.Uid = "b" }), allowing(1),
		}}, want: "illegal_reply allowed"},
		"one is missing":  {responses: []answers{{allowing(0)}}, want: "allowed illegal_reply"},
		"one comes twice": {responses: []answers{{allowing(0), allowing(0)}}, want: "illegal_reply illegal_reply"},
		"one comes again": {
			responses: []answers{{allowing(0)}, {allowing(0), allowing(1)}}, want: "allowed illegal_reply",
		},
		"one is out of range": {responses: []answers{{allowing(2), allowing(1)}}, want: "illegal_reply illegal_reply"},
		"one is said to be too large": {
			responses: []answers{{changed(0, reply.SetTooLarge), allowing(1)}}, want: "alone allowed",
		},
		"one is too large": {responses: []answers{{allowing(0)}, {changed(1, func(a *backendv1.SharedAnswer) {
			a.Verdict.Warnings = []string{strings.Repeat("x", reply.MaxAnswersBytes)}
		})}}, want: "allowed alone"},
		"it breaks":           {end: ending(codes.Unavailable), want: "unavailable unavailable", stopsSharing: true},
		"it drains":           {want: "alone alone"},
		"it drops the call":   {end: dropped, want: "error error", stopsSharing: true},
		"it drops it unbegun": {end: dropped, promises: true, want: "alone alone"},
		"it drops it begun": {
			responses: []answers{{allowing(0)}}, end: dropped, promises: true, want: "allowed error",
		},
		"it predates shared calls": {responses: []answers{nil}, want: "alone alone", stopsSharing: true},
		"it serves no streams":     {end: ending(codes.Unimplemented), want: "alone alone", stopsSharing: true},
		"a proxy forbids streams":  {end: ending(codes.PermissionDenied), want: "alone alone", stopsSharing: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startSharing(t, func(stream serverStream, _ *backendv1.StreamRequest) (bool, error) {
					for _, response := range c.responses {
						_ = stream.Send(&backendv1.StreamResponse{Answers: response})
					}
					if c.hangs {
						<-stream.Context().Done()
					}
					return false, c.end
				})
				s.client.dropsOnlyUnstarted.Store(c.promises)
				request := &backendv1.Request{Uid: "a"}
				if got := s.callTogether(t.Context(), request, request); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				s.want(t, 1, 0, int64(strings.Count(c.want, "alone")))
				if s.client.trial.passed.Load() == c.stopsSharing {
					t.Errorf("sharing is %t", c.stopsSharing)
				}
			})
		})
	}
}

func TestASharedCallEndsWithItsReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, abandon := context.WithCancel(t.Context())
		s := startSharing(t, func(stream serverStream, _ *backendv1.StreamRequest) (bool, error) {
			abandon()
			<-stream.Context().Done()
			return false, nil
		})
		if got := s.callTogether(ctx, &backendv1.Request{}, &backendv1.Request{}); got != "canceled canceled" {
			t.Error(got)
		}
		s.want(t, 1, 0, 0)
	})
}
