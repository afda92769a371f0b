package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	appsv1 "k8s.io/api/apps/v1"
	appsv1beta2 "k8s.io/api/apps/v1beta2"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

func expect(t *testing.T, got proto.Message, text string) {
	t.Helper()
	want := got.ProtoReflect().New().Interface()
	harness.Check(t, prototext.Unmarshal([]byte(text), want))
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestDescribe(t *testing.T) {
	base := sdk.Resource("*", "*", "*").Delete()
	got, err := serve(t, sdk.New(
		sdk.Validator(pods().Include(sdk.IncludeNamespace), allow[corev1.Pod]),
		sdk.Validator(sdk.Resource("", "v1", "pods", "pods/exec"), allow[unstructured.Unstructured]),
		sdk.Defaulter(sdk.Resource("", "v1", "pods", "services"), allow[unstructured.Unstructured]),
		sdk.Validator(base.All().Scope(sdk.Namespaced), allow[unstructured.Unstructured]),
		sdk.Validator(base, allow[unstructured.Unstructured]),
	)).Describe(t.Context(), &backendv1.DescribeRequest{})
	harness.Check(t, err)
	expect(t, got, `roles: [ROLE_MUTATOR, ROLE_VALIDATOR] include: INCLUDE_NAMESPACE shared_calls: true
		rules {api_groups: "" api_versions: "v1" resources: "pods" operations: [OPERATION_CREATE, OPERATION_UPDATE]}
		rules {api_groups: "" api_versions: "v1" resources: "pods/exec" operations: OPERATION_CONNECT}
		rules {api_groups: "" api_versions: "v1" resources: "pods" operations: OPERATION_CREATE}
		rules {api_groups: "" api_versions: "v1" resources: "services" operations: [OPERATION_CREATE, OPERATION_UPDATE]}
		rules {api_groups: "*" api_versions: "*" resources: "*" scope: SCOPE_NAMESPACED
			operations: [OPERATION_DELETE, OPERATION_CREATE, OPERATION_UPDATE, OPERATION_CONNECT]}
		rules {api_groups: "*" api_versions: "*" resources: "*" operations: OPERATION_DELETE}
		validator_rules {api_groups: "" api_versions: "v1" resources: "pods"
			operations: [OPERATION_CREATE, OPERATION_UPDATE]}
		validator_rules {api_groups: "" api_versions: "v1" resources: "pods/exec" operations: OPERATION_CONNECT}
		validator_rules {api_groups: "*" api_versions: "*" resources: "*" scope: SCOPE_NAMESPACED
			operations: [OPERATION_DELETE, OPERATION_CREATE, OPERATION_UPDATE, OPERATION_CONNECT]}
		validator_rules {api_groups: "*" api_versions: "*" resources: "*" operations: OPERATION_DELETE}`)
}

func TestDescribeRefuses(t *testing.T) {
	type params struct {
		Resource string `json:"resource"`
	}
	backend := serve(t, sdk.NewWithParams(func(p params) ([]sdk.Handler, error) {
		switch p.Resource {
		case "":
			return nil, errors.New("resource is required")
		case "none":
			return nil, nil
		}
		return []sdk.Handler{sdk.Validator(sdk.Resource("", "v1", p.Resource), allow[corev1.Pod])}, nil
	}))
	for params, want := range map[string]string{
		``:                                "resource is required",
		`{"Resource":"pods"}`:             `unknown field "Resource"`,
		`{"resource":"a","resource":"b"}`: `duplicate field "resource"`,
		`{"resource":1}`:                  "of type string",
		`{`:                               "params:",
		`{"resource":"Pod"}`:              `"Pod" is not a lower-case plural`,
		`{"resource":"none"}`:             "no handler",
	} {
		_, err := backend.Describe(t.Context(), &backendv1.DescribeRequest{Params: []byte(params)})
		if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", params, err, want)
		}
	}
	_, err := serve(t, sdk.New(answer(sdk.Allow(), nil))).Describe(t.Context(),
		&backendv1.DescribeRequest{Params: []byte(`{"a":1}`)})
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("params for a backend that takes none: got %v", err)
	}
}

func TestParamsAreSetUpOnce(t *testing.T) {
	var setups atomic.Int32
	backend := serve(t, sdk.NewWithParams(func(n int) ([]sdk.Handler, error) {
		setups.Add(1)
		return []sdk.Handler{answer(sdk.Forbidden("%d", n), nil)}, nil
	}))
	request := podRequest(t, `{}`)
	call := func(n int) error {
		reply, err := backend.Validate(t.Context(),
			&backendv1.ValidateRequest{Request: request, Params: fmt.Append(nil, n)})
		if got := reply.GetVerdict().GetDeny().GetMessage(); err == nil && got != fmt.Sprint(n) {
			return fmt.Errorf("params %d reached the handler of %s", n, got)
		}
		return err
	}
	var calls errgroup.Group
	for i := range 20 {
		calls.Go(func() error { return call(i % 2) })
	}
	harness.Check(t, calls.Wait())
	if n := setups.Load(); n != 2 {
		t.Fatalf("%d setups for 2 params", n)
	}
	t.Run("also among thousands", func(t *testing.T) {
		harness.Computes(t)
		for n := range 5000 {
			harness.Check(t, call(n))
		}
		harness.Check(t, call(0))
		if n := setups.Load(); n != 5000 {
			t.Errorf("%d setups for 5000 params", n)
		}
	})
}

func TestVerdicts(t *testing.T) {
	const forbidden = `deny {message: "no" code: 403 reason: "Forbidden"}`
	invalid := sdk.Invalid(field.Required(field.NewPath("spec", "x"), "set it"))
	panics := sdk.RawValidator(pods(), func(context.Context, *sdk.Request) (sdk.Verdict, error) { panic("oops") })
	for name, c := range map[string]struct {
		handlers []sdk.Handler
		want     string // empty for a failure
	}{
		"allow": {
			[]sdk.Handler{
				answer(sdk.Allow().WithWarning("a").WithAuditAnnotation("k", "1"), nil),
				answer(sdk.Allow().WithWarning("b"), nil),
			},
			`allow {} warnings: ["a", "b"] audit_annotations {key: "k" value: "1"}`,
		},
		"code 200": {[]sdk.Handler{answer(sdk.Deny(metav1.Status{Code: 200, Message: "no"}), nil)}, forbidden},
		"a whole Status": {
			[]sdk.Handler{answer(sdk.Deny(metav1.Status{
				Code: 422, Reason: "Invalid", Message: "Not a valid project name",
				Details: &metav1.StatusDetails{Name: "test"},
			}), nil)},
			`deny {message: "Not a valid project name" code: 422 reason: "Invalid" details {name: "test"}}`,
		},
		"Invalid names the object": {
			[]sdk.Handler{answer(invalid, nil)},
			`deny {message: "spec.x: Required value: set it" code: 422 reason: "Invalid"
				details {name: "web" kind: "Pod"
				causes {reason: "FieldValueRequired" message: "Required value: set it" field: "spec.x"}}}`,
		},
		"two denials": {
			[]sdk.Handler{answer(invalid, nil), answer(sdk.Forbidden("no"), nil)},
			`deny {message: "spec.x: Required value: set it; no" code: 403 reason: "Forbidden"
				details {name: "web" kind: "Pod"
				causes {reason: "FieldValueRequired" message: "Required value: set it" field: "spec.x"}
				causes {message: "no"}}}`,
		},
		"invalid UTF-8": {
			[]sdk.Handler{answer(sdk.Deny(metav1.Status{Message: "\xff", Reason: "\xff", Details: &metav1.StatusDetails{
				Name: "\xff", Group: "\xff", Kind: "\xff", UID: "\xff",
				Causes: []metav1.StatusCause{{Type: "\xff", Message: "\xff", Field: "\xff"}},
			}}).WithWarning("\xff").WithAuditAnnotation("\xff", "\xff"), nil)},
			strings.ReplaceAll(
				`deny {message: ? code: 403 reason: ?
				details {name: ? group: ? kind: ? uid: ? causes {reason: ? message: ? field: ?}}}
				warnings: ? audit_annotations {key: ? value: ?}`, "?", `"\ufffd"`),
		},
		"a denial beside an error": {[]sdk.Handler{answer(sdk.Forbidden("no"), errors.New("oops"))}, forbidden},
		"a denial after a panic":   {[]sdk.Handler{panics, answer(sdk.Forbidden("no"), nil)}, forbidden},
		"an allow beside an error": {[]sdk.Handler{answer(sdk.Allow(), errors.New("oops"))}, ""},
		"no verdict":               {[]sdk.Handler{answer(sdk.Verdict{}, nil), answer(sdk.Allow(), nil)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			reply, err := serve(t, sdk.New(c.handlers...)).Validate(t.Context(),
				&backendv1.ValidateRequest{Request: podRequest(t, `{}`)})
			if (err != nil) != (c.want == "") {
				t.Fatalf("got %v, %v", reply, err)
			}
			if err == nil {
				expect(t, reply.GetVerdict(), c.want)
			}
		})
	}
}

func TestWhatNoHandlerCanJudgeFails(t *testing.T) {
	wide := sdk.Resource("apps", "v1", "deployments/*")
	deployments := sdk.Validator(sdk.Resource("apps", "v1", "deployments"), allow[appsv1.Deployment])
	for name, c := range map[string]struct {
		handlers []sdk.Handler
		review   string
		want     codes.Code
	}{
		"another resource": {[]sdk.Handler{deployments}, "pod-create.json", codes.FailedPrecondition},
		"a subresource":    {[]sdk.Handler{deployments}, "deployment-scale.json", codes.FailedPrecondition},
		"another operation": {
			[]sdk.Handler{answer(sdk.Allow(), nil)}, "pod-delete.json", codes.FailedPrecondition,
		},
		"another role": {[]sdk.Handler{editing(pods(), label)}, "pod-create.json", codes.Unimplemented},
		"a Scale as a Deployment": {
			[]sdk.Handler{sdk.Validator(wide, allow[appsv1.Deployment])}, "deployment-scale.json", codes.Unknown,
		},
		"a Scale as a custom type": {
			[]sdk.Handler{sdk.Validator(wide, allow[gadget])}, "deployment-scale.json", codes.Unknown,
		},
		"another version": {
			[]sdk.Handler{sdk.Validator(wide, allow[appsv1beta2.Deployment])}, "deployment-create.json", codes.Unknown,
		},
		"but a Scale as a Scale": {
			[]sdk.Handler{sdk.Validator(wide, allow[autoscalingv1.Scale])}, "deployment-scale.json", codes.OK,
		},
		"or as Unstructured": {
			[]sdk.Handler{sdk.Validator(wide, allow[unstructured.Unstructured])}, "deployment-scale.json", codes.OK,
		},
		"or what the mutator wants": {
			[]sdk.Handler{deployments, editing(pods(), label)}, "pod-create.json", codes.OK,
		},
		"or with Undeclared": {
			[]sdk.Handler{deployments, sdk.Validator(sdk.Undeclared(), allow[corev1.Pod])}, "pod-create.json", codes.OK,
		},
		"which gets nothing declared": {
			[]sdk.Handler{deployments, sdk.Validator(sdk.Undeclared(), allow[corev1.Pod])}, "deployment-create.json",
			codes.OK,
		},
		"or exec, with no metadata": {
			[]sdk.Handler{sdk.Validator(sdk.Resource("", "v1", "pods/exec"), allow[corev1.PodExecOptions])},
			"pod-exec-connect.json", codes.OK,
		},
		"or a Pod with no name yet": {
			[]sdk.Handler{sdk.Validator(pods(), allow[corev1.Pod])}, "pod-create-generatename-mutating.json", codes.OK,
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := serve(t, sdk.New(c.handlers...)).Validate(t.Context(),
				&backendv1.ValidateRequest{Request: captured(t, c.review)})
			if status.Code(err) != c.want {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestPanicsQuoteNoObject(t *testing.T) {
	var log bytes.Buffer
	backend := sdk.NewWithParams(func(inSetup bool) ([]sdk.Handler, error) {
		if inSetup {
			panic("hunter2")
		}
		return []sdk.Handler{editing(pods(), func(pod *corev1.Pod) { panic(pod) })}, nil
	})
	backend.Logger = slog.New(slog.NewJSONHandler(&log, nil))
	t.Run("calls", func(t *testing.T) {
		client := serve(t, backend)
		for _, params := range []string{"true", "false"} {
			request := &backendv1.MutateRequest{
				Request: podRequest(t, `{"metadata":{"name":"hunter2"}}`), Params: []byte(params),
			}
			if _, err := client.Mutate(t.Context(), request); status.Code(err) != codes.Unknown ||
				strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		}
	})
	if text := log.String(); strings.Contains(text, "hunter2") || strings.Count(text, `"msg":"panic"`) != 2 ||
		!strings.Contains(text, "backend_test.go") {
		t.Errorf("want two stacks and no value in:\n%s", text)
	}
}
