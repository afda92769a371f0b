package contract

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// sharedReply is all the responses to a shared call. The sound backend sends one for each answer.
type sharedReply struct{ responses []*backendv1.StreamResponse }

func answerSoundly(ctx context.Context, in *backendv1.StreamRequest) *sharedReply {
	out := &sharedReply{}
	for i, call := range slices.Backward(in.GetCalls()) {
		a := &backendv1.SharedAnswer{Call: uint32(i)}
		if int(call.GetRequest()) < len(in.GetRequests()) {
			request := in.GetRequests()[call.GetRequest()]
			a.Uid = request.GetUid()
			a.Verdict = must(sound{}.Validate(ctx, &backendv1.ValidateRequest{Request: request})).GetVerdict()
		} else {
			a.Error = &backendv1.CallError{Code: int32(codes.InvalidArgument)}
		}
		out.responses = append(out.responses, &backendv1.StreamResponse{Answers: []*backendv1.SharedAnswer{a}})
	}
	return out
}

func sharing(change func(in *backendv1.StreamRequest, out *sharedReply)) fault {
	return on(func(in *backendv1.StreamRequest, out *sharedReply) error {
		change(in, out)
		return nil
	})
}

func answering(change func(*backendv1.StreamRequest, *backendv1.SharedAnswer)) fault {
	return sharing(func(in *backendv1.StreamRequest, out *sharedReply) {
		for _, response := range out.responses {
			change(in, response.Answers[0])
		}
	})
}

// endingFor ends the stream with an error if one of its calls meets a condition.
func endingFor(isBad func(*backendv1.StreamRequest, *backendv1.SharedCall) bool) fault {
	return on(func(in *backendv1.StreamRequest, _ *sharedReply) error {
		if slices.ContainsFunc(in.GetCalls(), func(call *backendv1.SharedCall) bool { return isBad(in, call) }) {
			return status.Error(codes.InvalidArgument, "one bad call ends them all")
		}
		return nil
	})
}

func hasBadParams(_ *backendv1.StreamRequest, call *backendv1.SharedCall) bool {
	return len(call.GetParams()) > 0
}

func inOneResponse(_ *backendv1.StreamRequest, out *sharedReply) {
	for _, response := range out.responses[1:] {
		out.responses[0].Answers = append(out.responses[0].Answers, response.Answers...)
	}
	out.responses = out.responses[:1]
}

func TestEachFaultInASharedCallIsNamed(t *testing.T) {
	type request = backendv1.StreamRequest
	for name, c := range map[string]struct {
		obligation, problem string
		fault               fault
	}{
		"a missing answer": {"shared.answers", "call 0 has no answer", sharing(func(_ *request, out *sharedReply) {
			out.responses = out.responses[:len(out.responses)-1]
		})},
		"a repeated answer": {"shared.answers", "has two answers", sharing(func(_ *request, out *sharedReply) {
			out.responses = append(out.responses, out.responses[0])
		})},
		"an old server's reply": {"shared.answers", "has no answers", sharing(func(_ *request, out *sharedReply) {
			out.responses = []*backendv1.StreamResponse{{Error: &backendv1.CallError{}}}
		})},
		"calls counted from 1": {"shared.answers", "which was not made",
			answering(func(_ *request, a *backendv1.SharedAnswer) { a.Call++ })},
		"no uid": {"shared.answers", "another request's uid",
			answering(func(_ *request, a *backendv1.SharedAnswer) { a.Uid = "" })},
		"a bad object that ends the stream": {"shared.isolated", "an object that is cut short",
			endingFor(func(in *request, call *backendv1.SharedCall) bool {
				return string(in.GetRequests()[call.GetRequest()].GetObject()) == cutShort
			})},
		"the shortest timeout for all": {"shared.isolated", "a timeout of 1 µs",
			answering(func(in *request, a *backendv1.SharedAnswer) {
				if in.GetCalls()[1].GetTimeoutMicros() == 1 {
					a.Verdict, a.Error = nil, &backendv1.CallError{Code: int32(codes.DeadlineExceeded)}
				}
			})},
		"a bad index that ends the stream": {"shared.index", "did not end with OK",
			endingFor(func(in *request, call *backendv1.SharedCall) bool {
				return int(call.GetRequest()) >= len(in.GetRequests())
			})},
	} {
		t.Run(name, func(t *testing.T) {
			_, text := run(t, serve(t, c.fault), Options{Timeout: time.Minute}, named(c.obligation))
			wantText(t, text, "FAILED "+c.obligation, c.problem)
		})
	}
}
