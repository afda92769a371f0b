package dispatch_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/grpcclient"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk" //nolint:depguard // The property needs a real server.
)

// onOneServer moves the behaviour of the generator's validators into one server of the SDK, and returns the backends
// that call it there. It calls inShared for each call that arrives in a shared call. With options there are none.
func onOneServer(
	t *testing.T, backends []*backend.Backend, inShared func(*backend.Backend), options ...grpc.ServerOption,
) []*backend.Backend {
	server := sdk.NewWithParams(func(p struct{ Index int }) ([]sdk.Handler, error) {
		b := backends[p.Index]
		validate := func(ctx context.Context, _ *sdk.Request) (sdk.Verdict, error) {
			if method, _ := grpc.Method(ctx); method == backendv1.StreamService_Stream_FullMethodName {
				inShared(b)
			}
			switch reply, _ := b.Caller.Call(ctx, routing.Validate, nil); {
			case reply.Verdict.GetAllow() != nil:
				return sdk.Allow(), nil
			case reply.Verdict.GetDeny() != nil:
				return sdk.Forbidden("%s denies", b.Name()), nil
			}
			return sdk.Verdict{}, errors.New(b.Name() + " fails")
		}
		return []sdk.Handler{
			sdk.RawValidator(sdk.Resource("", "v1", "pods"), validate), sdk.RawValidator(sdk.Undeclared(), validate),
		}, nil
	})
	server.Logger = slog.New(slog.DiscardHandler)
	listener := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(t.Context(), listener, options...) }()
	connection, err := grpcclient.Dial("127.0.0.1:9000", nil, replyroom.New(), grpc.WithContextDialer(
		func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	harness.Check(t, err)
	t.Cleanup(connection.Close)

	moved := slices.Clone(backends)
	for i, b := range backends {
		if b.Plays(routing.Mutate) && b.Name() != "shadow-v" {
			continue
		}
		client := connection.Client(&fake.Config("b", "params: {Index: "+strconv.Itoa(i)+"}").Spec)
		_, err := client.Describe(t.Context())
		harness.Check(t, err)
		moved[i] = b.WithCaller(client)
	}
	return moved
}

func TestSharedCallsChangeNoDecision(t *testing.T) {
	var shared atomic.Int64
	count := seeds() / 5 // Each seed starts two servers.
	forSeeds(t, count, func(t *testing.T, g generator, name string) {
		backends := slices.Concat(g.deciding(), g.onTrial())
		alone, _ := writeTwice(t, name, onOneServer(t, backends, func(b *backend.Backend) {
			t.Errorf("%s is called on a stream, which would bypass the server's interceptors", b.Name())
		}, grpc.EmptyServerOption{}))
		together, _ := writeTwice(t, name, onOneServer(t, backends, func(b *backend.Backend) {
			shared.Add(1)
			if b.Kind != backend.Plain || b.Mode == apis.Audit {
				t.Errorf("%s is in a shared call", b.Name())
			}
		}))
		if got, want := effectOf(together), effectOf(alone); got != want {
			t.Errorf("with shared calls:\n%s\nwithout:\n%s", got, want)
		}
	})
	if shared.Load() < int64(count) {
		t.Errorf("only %d calls were shared", shared.Load())
	}
}
