package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

// sound keeps every obligation, and gives occasion for each: it labels Pods, and denies the one
// named bad and any that is privileged.
type sound struct {
	backendv1.UnimplementedBackendServiceServer
	backendv1.UnimplementedMutatorServiceServer
	backendv1.UnimplementedValidatorServiceServer
}

var soundReads = []string{"/metadata/labels", "/metadata/name", "/spec/*/*/securityContext"}

// streamed answers on a stream as the sound backend does, but for its fault. The end of the stream
// passes that as a nil call.
type streamed struct {
	backendv1.UnimplementedStreamServiceServer
	broken fault
}

func (s streamed) Stream(stream backendv1.StreamService_StreamServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			_, err = s.broken(stream, nil, nil)
			return err
		}
		if len(in.GetCalls()) > 0 {
			return s.answerShared(stream, in)
		}
		out := &backendv1.StreamResponse{Uid: in.GetRequest().GetUid()}
		if in.GetRole() == backendv1.Role_ROLE_MUTATOR {
			response, err := sound{}.Mutate(stream.Context(), &backendv1.MutateRequest{Request: in.GetRequest()})
			out.Verdict = response.GetVerdict()
			out.Patch = response.GetPatch()
			if err != nil {
				out.Error = &backendv1.CallError{Code: int32(status.Code(err))}
			}
		} else {
			call := &backendv1.ValidateRequest{Request: in.GetRequest()}
			out.Verdict = must(sound{}.Validate(stream.Context(), call)).GetVerdict()
		}
		if _, err := s.broken(in, out, nil); err != nil {
			return err
		}
		_ = stream.Send(out)
	}
}

func (s streamed) answerShared(stream backendv1.StreamService_StreamServer, in *backendv1.StreamRequest) error {
	out := answerSoundly(stream.Context(), in)
	if _, err := s.broken(in, out, nil); err != nil {
		return err
	}
	for _, response := range out.responses {
		_ = stream.Send(response)
	}
	return nil
}

func coreRules(resources ...string) []*backendv1.Rule {
	return []*backendv1.Rule{{
		ApiGroups: []string{""}, ApiVersions: []string{"v1"}, Resources: resources,
		Operations: []backendv1.Operation{1, 2, 3, 4},
	}}
}

func (sound) Describe(_ context.Context, in *backendv1.DescribeRequest) (*backendv1.DescribeResponse, error) {
	var params map[string]any
	if len(in.GetParams()) > 0 && (json.Unmarshal(in.GetParams(), &params) != nil || len(params) > 0) {
		return nil, status.Error(codes.InvalidArgument, "takes no params")
	}
	return &backendv1.DescribeResponse{
		Roles: roles(), Reads: soundReads, Streaming: true, SharedCalls: true, ReuseMillis: 1000,
		Include:        []backendv1.Include{backendv1.Include_INCLUDE_SECRET_DATA},
		Rules:          coreRules("pods", "pods/exec", "pods/ephemeralcontainers", "secrets"),
		ValidatorRules: coreRules("pods", "pods/ephemeralcontainers", "secrets"),
		Examples: []*backendv1.Example{{
			Manifest: []byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"bad"}}`),
			Outcome:  backendv1.Outcome_OUTCOME_DENIED,
		}},
	}, nil
}

func allow() *backendv1.Verdict {
	return &backendv1.Verdict{
		Result: &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}, Warnings: []string{"seen"}, Reads: soundReads,
	}
}

func (sound) Mutate(_ context.Context, in *backendv1.MutateRequest) (*backendv1.MutateResponse, error) {
	if _, err := jsondoc.ParseOptional(in.GetRequest().GetObject()); err != nil {
		return nil, status.Error(codes.InvalidArgument, "no JSON")
	}
	out := &backendv1.MutateResponse{Verdict: allow()}
	out.Verdict.Reusable = in.GetRequest().GetAnonymous()
	if object := objectOf(in); object.Get("metadata") != nil {
		out.Patch = jsondoc.Diff(object, object.With(metadata("labels", "seen"), literal(`"yes"`))).Bytes()
	}
	return out, nil
}

func (sound) Validate(_ context.Context, in *backendv1.ValidateRequest) (*backendv1.ValidateResponse, error) {
	request := in.GetRequest()
	verdict := allow()
	if request.GetName() == "bad" || bytes.Contains(request.GetObject(), []byte(`"privileged":true`)) {
		verdict = &backendv1.Verdict{Reads: soundReads, Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{
			Message: "bad name", Code: 422, Reason: "Invalid",
			Details: &backendv1.StatusDetails{Causes: []*backendv1.StatusCause{{Message: "bad"}}},
		}}}
	}
	verdict.Reusable = request.GetAnonymous()
	return &backendv1.ValidateResponse{Verdict: verdict}, nil
}

func objectOf(in *backendv1.MutateRequest) *jsondoc.Value {
	return must(jsondoc.ParseOptional(in.GetRequest().GetObject()))
}

// fault changes the sound backend's reply to a call.
type fault func(in, out any, err error) (any, error)

// on makes a fault of the calls that are answered with an Out.
func on[In, Out any](change func(in *In, out *Out) error) fault {
	return func(in, out any, err error) (any, error) {
		request, isIn := in.(*In)
		if response, isOut := out.(*Out); isIn && isOut && err == nil {
			return out, change(request, response)
		}
		return out, err
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serve(t *testing.T, broken fault, options ...grpc.ServerOption) string {
	t.Helper()
	if broken == nil {
		broken = func(_, out any, err error) (any, error) { return out, err }
	}
	server := grpc.NewServer(append(options, grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.UnaryInterceptor(func(
			ctx context.Context, in any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
		) (any, error) {
			out, err := handle(ctx, in)
			return broken(in, out, err)
		}))...)
	backendv1.RegisterBackendServiceServer(server, sound{})
	backendv1.RegisterMutatorServiceServer(server, sound{})
	backendv1.RegisterValidatorServiceServer(server, sound{})
	backendv1.RegisterStreamServiceServer(server, streamed{broken: broken})
	healthv1.RegisterHealthServer(server, health.NewServer())
	listener := listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func run(t *testing.T, address string, options Options, only ...obligation.Declared) (*Report, string) {
	t.Helper()
	options.Plaintext = true
	if len(only) == 0 {
		only = obligation.All()
	}
	report, err := test(t.Context(), address, options, only)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return report, text.String()
}

// waitingTests runs subtests that mostly wait, several at once. t.Parallel would run only one for each core.
type waitingTests struct {
	t     *testing.T
	slots chan struct{}
	all   sync.WaitGroup
}

// newWaitingTests has so few slots that its tests leave the cores free for those that time calls.
func newWaitingTests(t *testing.T) *waitingTests {
	return &waitingTests{t: t, slots: make(chan struct{}, 6)}
}

func (w *waitingTests) run(name string, test func(*testing.T)) {
	w.slots <- struct{}{}
	w.all.Go(func() {
		defer func() { <-w.slots }()
		w.t.Run(name, test)
	})
}

func (w *waitingTests) wait() { w.all.Wait() }

func named(id string) obligation.Declared {
	all := obligation.All()
	return all[slices.IndexFunc(all, func(o obligation.Declared) bool { return o.GetId() == id })]
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
