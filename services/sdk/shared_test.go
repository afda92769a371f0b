package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/internal/decoded"
	"github.com/admitgate/admitgate/services/sdk"
)

type validateFunc = func(context.Context, *sdk.Request) (sdk.Verdict, error)

// openShared serves a backend whose params are the index of a function, and sends it a shared call.
func openShared(
	t *testing.T, in *backendv1.StreamRequest, functions ...validateFunc,
) backendv1.StreamService_StreamClient {
	c := serve(t, sdk.NewWithParams(func(index int) ([]sdk.Handler, error) {
		return []sdk.Handler{sdk.RawValidator(pods(), functions[index])}, nil
	}))
	stream, err := backendv1.NewStreamServiceClient(c.conn).Stream(t.Context())
	harness.Check(t, err)
	harness.Check(t, stream.Send(in))
	harness.Check(t, stream.CloseSend())
	return stream
}

// callsOf returns a shared call of the functions with these indexes, about one Pod.
func callsOf(t *testing.T, indexes ...int) *backendv1.StreamRequest {
	in := &backendv1.StreamRequest{Requests: []*backendv1.Request{podRequest(t, "{}")}}
	for _, index := range indexes {
		in.Calls = append(in.Calls, &backendv1.SharedCall{Params: fmt.Append(nil, index)})
	}
	return in
}

// receive reads so many answers, and returns each call's denial or the code of its error.
func receive(t *testing.T, stream backendv1.StreamService_StreamClient, count int) (results []string) {
	t.Helper()
	for len(results) < count {
		response, err := stream.Recv()
		harness.Check(t, err)
		if size := proto.Size(response); size > reply.MaxAnswersBytes {
			t.Errorf("a response has %d bytes", size)
		}
		for _, answer := range response.GetAnswers() {
			result := answer.GetVerdict().GetDeny().GetMessage()
			if answer.GetError() != nil {
				result = codes.Code(answer.GetError().GetCode()).String()
			}
			results = append(results, fmt.Sprintf("%d: %.20s", answer.GetCall(), result))
		}
	}
	slices.Sort(results)
	return results
}

func wantAnswers(t *testing.T, stream backendv1.StreamService_StreamClient, want ...string) {
	t.Helper()
	if got := receive(t, stream, len(want)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func denying(message string) validateFunc {
	return func(context.Context, *sdk.Request) (sdk.Verdict, error) { return sdk.Forbidden("%s", message), nil }
}

func TestACallThatHangsOrFailsLeavesTheOthersOfItsMessageAlone(t *testing.T) {
	release := make(chan struct{})
	in := callsOf(t, 0, 1, 0, 2, 1, 3, 0, 0)
	in.Calls[6].Params = []byte("{")
	in.Calls[7].Request = 1
	stream := openShared(t, in, denying("no"),
		func(context.Context, *sdk.Request) (sdk.Verdict, error) {
			<-release
			return sdk.Forbidden("late"), nil
		},
		func(context.Context, *sdk.Request) (sdk.Verdict, error) { panic("bug") },
		func(context.Context, *sdk.Request) (sdk.Verdict, error) { return sdk.Verdict{}, errors.New("down") })
	wantAnswers(t, stream, "0: no", "2: no", "3: Unknown", "5: Unknown", "6: InvalidArgument", "7: InvalidArgument")
	close(release)
	wantAnswers(t, stream, "1: late", "4: late")
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ends with %v", err)
	}
}

func TestEachCallOfAMessageHasItsOwnRequestDeadlineAndTrace(t *testing.T) {
	in := callsOf(t, 0, 0)
	in.Requests = append(in.Requests, podRequest(t, "[]"))
	for i, call := range in.Calls {
		call.Request = uint32(1 - i)
		call.TimeoutMicros = (time.Duration(i+1) * time.Hour).Microseconds()
		call.Metadata = map[string]string{"traceparent": fmt.Sprint("t", i)}
	}
	stream := openShared(t, in, func(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
		deadline, _ := ctx.Deadline()
		return sdk.Forbidden("%s %v %s", request.Object, time.Until(deadline).Round(time.Hour),
			metadata.ValueFromIncomingContext(ctx, "traceparent")), nil
	})
	wantAnswers(t, stream, "0: [] 1h0m0s [t0]", "1: {} 2h0m0s [t1]")
}

func TestLargeAnswersAreSpreadOverResponses(t *testing.T) {
	stream := openShared(t, callsOf(t, 0, 1, 0), denying(strings.Repeat("x", reply.MaxAnswersBytes*2/3)),
		denying(strings.Repeat("x", reply.MaxAnswersBytes)))
	denial := strings.Repeat("x", 20)
	wantAnswers(t, stream, "0: "+denial, "1: ResourceExhausted", "2: "+denial)
}

func TestAMessageWithTooManyCallsIsRefused(t *testing.T) {
	_, err := openShared(t, callsOf(t, make([]int, 1025)...), denying("no")).Recv()
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("got %v", err)
	}
}

func TestTheCallsOfAMessageDecodeEachObjectOnce(t *testing.T) {
	in := callsOf(t, 0, 0, 0)
	in.Requests = append(in.Requests, podRequest(t, "[]"))
	in.Calls[1].Request = 1
	var decodings atomic.Int64
	turn := make(chan struct{}, 1)
	stream := openShared(t, in, func(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
		turn <- struct{}{}
		defer func() { <-turn }()
		return sdk.Forbidden("%s", decoded.Once(ctx, request.Object, func(data []byte) string {
			decodings.Add(1)
			return string(data)
		})), nil
	})
	wantAnswers(t, stream, "0: {}", "1: []", "2: {}")
	if decodings.Load() != 2 {
		t.Errorf("%d decodings", decodings.Load())
	}
}
