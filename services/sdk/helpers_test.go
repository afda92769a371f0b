package sdk_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

const reviews = "../../testdata/reviews/"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type client struct {
	backendv1.BackendServiceClient
	backendv1.MutatorServiceClient
	backendv1.ValidatorServiceClient
	conn *grpc.ClientConn
}

func serve(t testing.TB, backend *sdk.Backend) client {
	t.Helper()
	if backend.Logger == nil {
		backend.Logger = slog.New(slog.DiscardHandler)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- backend.Serve(ctx, listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(128<<20)))
	must(t, err)
	t.Cleanup(func() {
		stop()
		must(t, conn.Close())
		must(t, <-done)
	})
	return client{
		backendv1.NewBackendServiceClient(conn), backendv1.NewMutatorServiceClient(conn),
		backendv1.NewValidatorServiceClient(conn), conn,
	}
}

// captured returns a real review as the gateway would pass it on.
func captured(t testing.TB, name string) *backendv1.Request {
	t.Helper()
	data, err := os.ReadFile(reviews + name)
	must(t, err)
	var review admissionv1.AdmissionReview
	must(t, json.Unmarshal(data, &review))
	r := review.Request
	return &backendv1.Request{
		Kind:        &backendv1.GroupVersionKind{Group: r.Kind.Group, Version: r.Kind.Version, Kind: r.Kind.Kind},
		Resource:    &backendv1.GroupVersionResource{Group: r.Resource.Group, Version: r.Resource.Version, Resource: r.Resource.Resource},
		SubResource: r.SubResource, Name: r.Name, Namespace: r.Namespace, Operation: rules.ParseOperation(string(r.Operation)),
		Object: r.Object.Raw, OldObject: r.OldObject.Raw,
	}
}

func podRequest(t testing.TB, object string) *backendv1.Request {
	t.Helper()
	request := captured(t, "pod-create.json")
	request.Object = []byte(object)
	return request
}

func pods() sdk.Match { return sdk.Resource("", "v1", "pods") }

func allow[T any](context.Context, *sdk.Request, *T) (sdk.Verdict, error) { return sdk.Allow(), nil }

func answer(verdict sdk.Verdict, err error) sdk.Handler {
	return sdk.RawValidator(pods(), func(context.Context, *sdk.Request) (sdk.Verdict, error) { return verdict, err })
}

func editing[T any](match sdk.Match, edit func(*T)) sdk.Handler {
	return sdk.Defaulter(match, func(_ context.Context, _ *sdk.Request, object *T) (sdk.Verdict, error) {
		edit(object)
		return sdk.Allow(), nil
	})
}
