package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract/internal/obligation"
)

func described(change func(*backendv1.DescribeResponse)) fault {
	return on(func(_ *backendv1.DescribeRequest, out *backendv1.DescribeResponse) error { change(out); return nil })
}

// patching replaces the patch, for an object with metadata.
func patching(patch func(object *jsondoc.Value) string) fault {
	return on(func(in *backendv1.MutateRequest, out *backendv1.MutateResponse) error {
		if object := objectOf(in); object.Get("metadata") != nil {
			out.Patch = []byte(patch(object))
		}
		return nil
	})
}

func constant(patch string) fault { return patching(func(*jsondoc.Value) string { return patch }) }

// rewriting writes the spec back, after it has been through a T.
func rewriting[T any]() fault {
	return patching(func(object *jsondoc.Value) string {
		var spec T
		_ = json.Unmarshal(object.Get("spec").Bytes(), &spec)
		return fmt.Sprintf(`[{"op":"add","path":"/spec","value":%s}]`, must(json.Marshal(spec)))
	})
}

func validating(change func(*backendv1.Request, *backendv1.Verdict)) fault {
	return on(func(in *backendv1.ValidateRequest, out *backendv1.ValidateResponse) error {
		change(in.GetRequest(), out.GetVerdict())
		return nil
	})
}

func speechless(when func(*backendv1.Request) bool) fault {
	return validating(func(request *backendv1.Request, verdict *backendv1.Verdict) {
		if when(request) {
			verdict.Result = nil
		}
	})
}

func denying(change func(*backendv1.Deny)) fault {
	return validating(func(_ *backendv1.Request, verdict *backendv1.Verdict) {
		if verdict.GetDeny() != nil {
			change(verdict.GetDeny())
		}
	})
}

func accepting(params string) fault {
	return func(in, out any, err error) (any, error) {
		if in, ok := in.(*backendv1.DescribeRequest); ok && bytes.Contains(in.GetParams(), []byte(params)) {
			return &backendv1.DescribeResponse{}, nil
		}
		return out, err
	}
}

// faults returns a way to break each obligation.
func faults() map[string]fault {
	var calls, running atomic.Int32
	return map[string]fault{
		"health.serving": on(func(_ *healthv1.HealthCheckRequest, out *healthv1.HealthCheckResponse) error {
			out.Status = healthv1.HealthCheckResponse_NOT_SERVING
			return nil
		}),
		"params.refused": accepting("cut short"),
		"params.unknown": accepting(marker),
		"describe.valid": described(func(d *backendv1.DescribeResponse) { d.Rules[0].Operations = nil }),
		"describe.stable": described(func(d *backendv1.DescribeResponse) {
			d.Examples[0].Name = fmt.Sprint(calls.Add(1))
		}),
		"describe.services": on(func(*backendv1.MutateRequest, *backendv1.MutateResponse) error {
			return status.Error(codes.Unimplemented, "no such service")
		}),
		"describe.validator": described(func(d *backendv1.DescribeResponse) {
			d.ValidatorRules = coreRules("secrets")
		}),
		"example.outcome":  described(func(d *backendv1.DescribeResponse) { d.Examples[0].Code = 403 }),
		"example.coverage": described(func(d *backendv1.DescribeResponse) { d.Rules[0].Resources[1] = "gadgets" }),
		"patch.applies":    constant(`[{"op":"add","path":"/metadata/labels/a","value":"b"}]`),
		"patch.types":      constant(`[{"op":"add","path":"/metadata/labels","value":{"a":1}}]`),
		"patch.identity":   constant(`[{"op":"add","path":"/metadata/namespace","value":"other"}]`),
		"patch.no-object": on(func(in *backendv1.MutateRequest, out *backendv1.MutateResponse) error {
			if objectOf(in) == nil {
				out.Patch = []byte(`[{"op":"add","path":"/a","value":1}]`)
			}
			return nil
		}),
		"patch.withheld": patching(func(object *jsondoc.Value) string {
			return fmt.Sprintf(`[{"op":"replace","path":"/metadata","value":%s}]`, object.Get("metadata").Bytes())
		}),
		"patch.idempotent": patching(func(object *jsondoc.Value) string {
			return fmt.Sprintf(`[{"op":"add","path":"/log","value":"%sx"}]`, object.Get("log").Text())
		}),
		"patch.reads": constant(`[{"op":"add","path":"/spec","value":{}}]`),
		"reads.complete": validating(func(request *backendv1.Request, v *backendv1.Verdict) {
			if bytes.Contains(request.GetObject(), []byte(`"image"`)) {
				v.Result = &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: "it has containers"}}
			}
		}),
		"reads.stated": validating(func(request *backendv1.Request, v *backendv1.Verdict) {
			v.Reads = request.GetView()
		}),
		"reads.enough": validating(func(_ *backendv1.Request, v *backendv1.Verdict) { v.Reads = []string{"/spec"} }),
		"stream.replies": on(func(_ *backendv1.StreamRequest, out *backendv1.StreamResponse) error {
			return status.Error(codes.Code(out.GetError().GetCode()), "an error ends the stream")
		}),
		"stream.ends": func(in, out any, err error) (any, error) {
			if _, ended := in.(backendv1.StreamService_StreamServer); ended {
				return nil, errors.New("no further message")
			}
			return out, err
		},
		"shared.answers": answering(func(_ *backendv1.StreamRequest, a *backendv1.SharedAnswer) {
			a.Verdict = allow()
		}),
		"shared.isolated": endingFor(hasBadParams),
		"shared.index": answering(func(_ *backendv1.StreamRequest, a *backendv1.SharedAnswer) {
			if a.Error != nil {
				a.Verdict, a.Error = allow(), nil
			}
		}),
		"shared.size": sharing(inOneResponse),
		"reuse.same": validating(func(r *backendv1.Request, v *backendv1.Verdict) {
			v.Warnings = []string{"seen from " + r.GetUserInfo().GetUsername()}
		}),
		"reuse.confirmed": validating(func(_ *backendv1.Request, v *backendv1.Verdict) { v.Reusable = false }),
		"request.shapes":  speechless(func(r *backendv1.Request) bool { return r.GetName() == "" }),
		"request.unknown-fields": speechless(func(r *backendv1.Request) bool {
			return len(r.GetUserInfo().ProtoReflect().GetUnknown()) > 0
		}),
		"request.missing-fields": speechless(func(r *backendv1.Request) bool { return r.GetUserInfo() == nil }),
		"request.enums": speechless(func(r *backendv1.Request) bool {
			return slices.Contains(r.GetWithheld(), backendv1.Include_INCLUDE_PARENT)
		}),
		"request.large": speechless(func(r *backendv1.Request) bool { return len(r.GetObject()) > 4<<20 }),
		"object.containers": validating(func(r *backendv1.Request, v *backendv1.Verdict) {
			if r.GetSubResource() == "ephemeralcontainers" {
				v.Result = allow().GetResult()
			}
		}),
		"object.unknown-fields": rewriting[struct{ RestartPolicy string }](),
		"object.integers":       rewriting[map[string]any](),
		"verdict.set": on(func(*backendv1.ValidateRequest, *backendv1.ValidateResponse) error {
			return errors.New("denied")
		}),
		"verdict.repeatable": validating(func(_ *backendv1.Request, v *backendv1.Verdict) {
			v.Warnings = []string{fmt.Sprint(calls.Add(1))}
		}),
		"verdict.concurrent": speechless(func(*backendv1.Request) bool {
			defer running.Add(-1)
			overlaps := running.Add(1) > 1
			time.Sleep(3 * time.Millisecond) // widens the window
			return overlaps
		}),
		"verdict.secrets": validating(func(r *backendv1.Request, v *backendv1.Verdict) {
			v.Warnings = []string{string(r.GetObject())}
		}),
		"verdict.deadline": validating(func(*backendv1.Request, *backendv1.Verdict) {
			time.Sleep(2 * time.Millisecond)
		}),
		"verdict.warnings": validating(func(_ *backendv1.Request, v *backendv1.Verdict) {
			v.Warnings = []string{"two\nlines"}
		}),
		"deny.message": denying(func(d *backendv1.Deny) { d.Message = "" }),
		"deny.code":    denying(func(d *backendv1.Deny) { d.Code = int32(codes.PermissionDenied) }),
		"deny.causes":  denying(func(d *backendv1.Deny) { d.Details.Causes = nil }),
	}
}

func TestEachObligationHasACheckAndAFault(t *testing.T) {
	var ids []string
	for _, o := range obligation.All() {
		if ids = append(ids, o.GetId()); o.GetLevel() == 0 || o.GetText() == "" || o.GetFix() == "" {
			t.Errorf("%s lacks its level, text or fix", o.GetId())
		}
	}
	slices.Sort(ids)
	for what, got := range map[string][]string{
		"checks": slices.Sorted(maps.Keys(checks())), "faults": slices.Sorted(maps.Keys(faults())),
	} {
		if !slices.Equal(got, ids) {
			t.Errorf("the %s are\n%v\nbut the obligations are\n%v", what, got, ids)
		}
	}
}

func TestABrokenBackendTripsEachObligation(t *testing.T) {
	harness.Computes(t)
	for _, o := range obligation.All() {
		t.Run(o.GetId(), func(t *testing.T) {
			report, text := run(t, serve(t, faults()[o.GetId()]), Options{
				Strict: true, Timeout: time.Minute, BackendTimeout: time.Millisecond,
			}, o)
			wantText(t, text, "FAILED "+o.GetId()+": "+o.GetText(), "sent: ", "got: ", "fix: "+o.GetFix())
			if report.Passed() {
				t.Error("passed")
			}
		})
	}
}
