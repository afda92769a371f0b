package contract

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

func TestASoundBackendPassesEveryObligationAndGetsEveryCall(t *testing.T) {
	harness.Computes(t)
	var received sync.Map
	report, text := run(t, serve(t, func(in, out any, err error) (any, error) {
		if message, ok := in.(proto.Message); ok {
			received.Store(message.ProtoReflect().Descriptor().FullName(), true)
		}
		var requests []*backendv1.Request
		if shared, ok := in.(*backendv1.StreamRequest); ok && len(shared.GetCalls()) > 0 {
			requests = shared.GetRequests()
		} else if call, ok := in.(interface{ GetRequest() *backendv1.Request }); ok {
			requests = append(requests, call.GetRequest())
		}
		if slices.ContainsFunc(requests, func(r *backendv1.Request) bool { return !r.GetDryRun() }) {
			t.Error("a request is no dry run")
		}
		return out, err
	}), Options{Timeout: time.Minute})
	if !report.Passed() || report.count(passed) != len(checks()) {
		t.Error(text)
	}
	services := backendv1.File_admitgate_backend_v1_backend_proto.Services()
	for i := range services.Len() {
		for j := range services.Get(i).Methods().Len() {
			method := services.Get(i).Methods().Get(j)
			if _, ok := received.Load(method.Input().FullName()); !ok {
				t.Errorf("%s has no case", method.FullName())
			}
		}
	}
}

func TestAnUndescribedRoleMustNotAct(t *testing.T) {
	harness.Computes(t)
	report, text := run(t, serve(t, described(func(d *backendv1.DescribeResponse) {
		d.Roles = d.Roles[1:]
	})), Options{})
	wantText(t, text, "it acts in ROLE_MUTATOR", "not exercised  patch.applies", untested)
	var junit strings.Builder
	if err := report.WriteJUnit(&junit); err != nil {
		t.Fatal(err)
	}
	wantText(t, junit.String(), `failures="1" skipped="7"`, `<failure message="The service of each`,
		`<skipped message="not exercised">`, untested)
}

func TestValidatorRulesMustBeValid(t *testing.T) {
	address := serve(t, described(func(d *backendv1.DescribeResponse) { d.ValidatorRules[0].Operations = nil }))
	_, text := run(t, address, Options{}, named("describe.valid"))
	wantText(t, text, "FAILED describe.valid", "validator_rules[0].operations")
}

func TestABrokenShouldIsOnlyAWarning(t *testing.T) {
	report, text := run(t, serve(t, faults()["verdict.warnings"]), Options{}, named("verdict.warnings"))
	if wantText(t, text, "warning verdict.warnings", `two\nlines`); !report.Passed() {
		t.Error(text)
	}
}

func TestTheRunStopsCallingABackendThatIsGone(t *testing.T) {
	report, text := run(t, serve(t, on(func(*backendv1.MutateRequest, *backendv1.MutateResponse) error {
		return status.Error(codes.Unavailable, "gone")
	})), Options{})
	if wantText(t, text, "FAILED verdict.set", "stopped calling", "not exercised  request.large"); report.Passed() {
		t.Error("passed")
	}
}

func TestCases(t *testing.T) {
	const pod = "manifest: {apiVersion: v1, kind: Pod, metadata: {name: a}}\n"
	address, only := serve(t, nil), []obligation.Declared{named("example.outcome")}
	for content, want := range map[string]string{
		pod + "result: {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {seen: 'yes'}}}": "passed         " +
			"example.outcome         MUST   2/2",
		pod + "result: {apiVersion: v1, kind: Pod, metadata: {name: a}}": "differs from the " +
			"expected result",
		pod + "outcome: Allowed": "expected allowed, but it was patched",
		pod + "outcome: Maybe":   "is not Allowed, Patched or Denied",
		pod + "verdict: Denied":  `unknown field "verdict"`,
		pod:                      "needs an outcome or a result",
		"{manifest: {apiVersion: v1, kind: Node}, outcome: Allowed}": "no rule covers CREATE of v1/nodes",
	} {
		file := filepath.Join(t.TempDir(), "cases.yaml")
		var text strings.Builder
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		} else if report, err := test(t.Context(), address, Options{Plaintext: true, CaseFiles: []string{file}},
			only); err != nil {
			text.WriteString(err.Error())
		} else {
			_ = report.WriteText(&text)
		}
		wantText(t, text.String(), want)
	}
}

func TestAWrongAddressGetsOneSentence(t *testing.T) {
	t.Parallel()
	closed, other, empty := listen(t), listen(t), grpc.NewServer()
	go func() { _ = empty.Serve(other) }()
	defer empty.Stop()
	web, secureWeb := httptest.NewServer(http.NotFoundHandler()), httptest.NewTLSServer(http.NotFoundHandler())
	defer web.Close()
	defer secureWeb.Close()
	backend, silent := serve(t, nil), listen(t)
	_ = closed.Close()
	plain, secure := Options{Plaintext: true}, Options{TLS: &tls.Config{}}
	for _, c := range []struct {
		address string
		options Options
		want    string
	}{
		{closed.Addr().String(), plain, "nothing listens"},
		{"localhost", plain, "must be a host and a port"},
		{backend, Options{}, "either plaintext or TLS"},
		{backend, secure, "does not speak TLS"},
		{backend, Options{Plaintext: true, Params: []byte(`{"a":1}`)}, "refuses the params: takes no params"},
		{secureWeb.Listener.Addr().String(), plain, "speaks TLS, but plaintext was chosen"},
		{secureWeb.Listener.Addr().String(), secure, "TLS handshake"},
		{web.Listener.Addr().String(), plain, "does not speak gRPC"},
		{other.Addr().String(), plain, "does not serve admitgate.backend.v1.BackendService"},
		{silent.Addr().String(), plain, "never answers"},
	} {
		if _, err := Run(t.Context(), c.address, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
