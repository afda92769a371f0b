package sdk_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract"
	"github.com/admitgate/admitgate/services/sdk"
)

func callOnStream(t *testing.T, backend *sdk.Backend, in *backendv1.StreamRequest) (*backendv1.StreamResponse, error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := backendv1.NewStreamServiceClient(serve(t, backend).conn).Stream(ctx)
	harness.Check(t, err)
	_ = stream.Send(in)
	return stream.Recv()
}

// withOptions serves a backend as a program does that has server options of its own.
type withOptions struct{ *sdk.Backend }

func (b withOptions) Serve(ctx context.Context, listener net.Listener, _ ...grpc.ServerOption) error {
	return b.Backend.Serve(ctx, listener, grpc.ChainUnaryInterceptor())
}

// A program's unary interceptors may be what authorizes its callers.
func TestAServerWithOptionsServesStreamsOnlyWhenAskedFor(t *testing.T) {
	for _, streaming := range []bool{false, true} {
		backend := sdk.New(answer(sdk.Allow(), nil))
		backend.Streaming = streaming
		conn := harness.Serve(t, withOptions{backend})
		description, err := backendv1.NewBackendServiceClient(conn).Describe(t.Context(), &backendv1.DescribeRequest{})
		harness.Check(t, err)
		stream, err := backendv1.NewStreamServiceClient(conn).Stream(t.Context())
		harness.Check(t, err)
		_ = stream.Send(&backendv1.StreamRequest{})
		_, err = stream.Recv()
		if description.GetSharedCalls() != streaming || (status.Code(err) != codes.Unimplemented) != streaming {
			t.Errorf("with Streaming %t: got %v, and %v", streaming, description, err)
		}
	}
}

func TestACallOnAStreamHasItsDeadlineAndItsTrace(t *testing.T) {
	backend := sdk.New(sdk.RawValidator(pods(), func(ctx context.Context, _ *sdk.Request) (sdk.Verdict, error) {
		<-ctx.Done()
		return sdk.Forbidden("%v: %v", metadata.ValueFromIncomingContext(ctx, "traceparent"), ctx.Err()), nil
	}))
	backend.Streaming = true
	response, err := callOnStream(t, backend, &backendv1.StreamRequest{
		Role: backendv1.Role_ROLE_VALIDATOR, Request: podRequest(t, "{}"), TimeoutMicros: 1000,
		Metadata: map[string]string{"traceparent": "mine"},
	})
	harness.Check(t, err)
	harness.WantText(t, response.GetVerdict().GetDeny().GetMessage(), "[mine]: context deadline exceeded")
}

func TestReadsAndStreamsKeepTheContract(t *testing.T) {
	backend := sdk.New(editing(pods().DeriveReads(), func(pod *imagedPod) {
		for i := range pod.Spec.Containers {
			pod.Spec.Containers[i].Image = "mirror"
		}
	}))
	backend.Streaming = true
	contract.Test(t, serve(t, backend).conn.Target(),
		contract.Options{Plaintext: true, Strict: true, Timeout: harness.Patience})
}

func TestACallOnAStreamKeepsAnEarlierDeadlineOfTheStream(t *testing.T) {
	backend := sdk.New(sdk.RawValidator(pods(), func(ctx context.Context, _ *sdk.Request) (sdk.Verdict, error) {
		deadline, _ := ctx.Deadline()
		return sdk.Forbidden("within the hour: %t", time.Until(deadline) < 2*time.Hour), nil
	}))
	backend.Streaming = true
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	stream, err := backendv1.NewStreamServiceClient(serve(t, backend).conn).Stream(ctx)
	harness.Check(t, err)
	harness.Check(t, stream.Send(&backendv1.StreamRequest{
		Role: backendv1.Role_ROLE_VALIDATOR, Request: podRequest(t, "{}"),
		TimeoutMicros: (24 * time.Hour).Microseconds(),
	}))
	response, err := stream.Recv()
	harness.Check(t, err)
	harness.WantText(t, response.GetVerdict().GetDeny().GetMessage(), "within the hour: true")
}
