package controllerruntime_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"
	"gomodules.xyz/jsonpatch/v2"
	"google.golang.org/protobuf/proto"
	apiserverpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kjson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reply"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract"
	"github.com/admitgate/admitgate/services/sdk"
	"github.com/admitgate/admitgate/services/sdk/controllerruntime"
)

type podHooks struct{}

func (podHooks) Default(ctx context.Context, pod *corev1.Pod) error {
	request, err := admission.RequestFromContext(ctx)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "example.com/by", request.UserInfo.Username)
	pod.Spec.HostUsers = new(false)
	return err
}

func (podHooks) ValidateCreate(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	faults := field.ErrorList{field.Required(field.NewPath("spec", "hostname"), "name it")}
	return admission.Warnings{"100% " + pod.Name}, apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "web", faults)
}

func (podHooks) ValidateUpdate(_ context.Context, old, pod *corev1.Pod) (admission.Warnings, error) {
	return admission.Warnings{fmt.Sprint(len(old.Labels), " to ", len(pod.Labels))}, nil
}

func (podHooks) ValidateDelete(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	return nil, errors.New(pod.Name + " must stay")
}

// outcome is what a client gets to see.
type outcome struct {
	Failed      bool
	Denial      *metav1.Status
	Warnings    []string
	Annotations map[string]string
	Object      any
}

func decode(t *testing.T, data []byte) (object any) {
	t.Helper()
	if len(data) > 0 {
		harness.Check(t, kjson.UnmarshalCaseSensitivePreserveInts(data, &object))
	}
	return object
}

// native serves a webhook as controller-runtime does, and reads the response as the apiserver does.
func native(t *testing.T, hook *admission.Webhook, body []byte) outcome {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	recorder := httptest.NewRecorder()
	hook.ServeHTTP(recorder, request)
	var in, out admissionv1.AdmissionReview
	harness.Check(t, errors.Join(json.Unmarshal(body, &in), json.Unmarshal(recorder.Body.Bytes(), &out)))
	response := out.Response
	o := outcome{Warnings: response.Warnings, Annotations: response.AuditAnnotations}
	if status := response.Result; !response.Allowed {
		o.Denial = &metav1.Status{
			Code: max(status.Code, 400), Reason: status.Reason, Message: status.Message, Details: status.Details,
		}
		return o
	}
	object := in.Request.Object.Raw
	if len(response.Patch) > 0 && len(object) > 0 {
		patch, err := apiserverpatch.DecodePatch(response.Patch)
		harness.Check(t, err)
		object, err = patch.Apply(object)
		if err != nil {
			return outcome{Failed: true}
		}
	}
	o.Object = decode(t, object)
	return o
}

// adapted calls a backend in its one role, and reads the reply as the gateway does.
func adapted(t *testing.T, handler sdk.Handler, body []byte) outcome {
	backend := sdk.New(handler)
	backend.Logger = slog.New(slog.DiscardHandler)
	conn := harness.Serve(t, backend)
	r, err := review.Parse(body)
	harness.Check(t, err)
	const everything = review.ManagedFields | review.SecretData
	description, err := backendv1.NewBackendServiceClient(conn).Describe(t.Context(), &backendv1.DescribeRequest{})
	harness.Check(t, err)
	method := backendv1.ValidatorService_Validate_FullMethodName
	if description.GetRoles()[0] == backendv1.Role_ROLE_MUTATOR {
		method = backendv1.MutatorService_Mutate_FullMethodName
	}
	response := &backendv1.MutateResponse{} // The messages of both roles have the same numbers.
	if conn.Invoke(t.Context(), method, &backendv1.MutateRequest{Request: r.Prepare(everything, nil)},
		response) != nil {
		return outcome{Failed: true}
	}
	verdict := response.GetVerdict()
	o := outcome{Warnings: verdict.GetWarnings(), Annotations: verdict.GetAuditAnnotations()}
	if deny := verdict.GetDeny(); deny != nil {
		o.Denial = &metav1.Status{
			Code: deny.GetCode(), Reason: metav1.StatusReason(deny.GetReason()), Message: deny.GetMessage(),
		}
		if details := deny.GetDetails(); details != nil {
			o.Denial.Details = &metav1.StatusDetails{Name: details.GetName(), Kind: details.GetKind()}
			for _, c := range details.GetCauses() {
				o.Denial.Details.Causes = append(o.Denial.Details.Causes, metav1.StatusCause{
					Type: metav1.CauseType(c.GetReason()), Message: c.GetMessage(), Field: c.GetField(),
				})
			}
		}
		return o
	}
	object, err := reply.Judge(r, everything, nil, verdict, reply.NewPatch(response.GetPatch()))
	harness.Check(t, err)
	o.Object = decode(t, object.Bytes())
	return o
}

func always(response admission.Response) admission.Handler {
	return admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return response })
}

func podReviews(t *testing.T) map[string][]byte {
	files, err := filepath.Glob(harness.Path(t, "testdata/reviews/pod-*.json"))
	harness.Check(t, err)
	reviews := map[string][]byte{}
	for _, file := range files {
		reviews[filepath.Base(file)], err = os.ReadFile(file)
		harness.Check(t, err)
	}
	create := reviews["pod-create.json"]
	var update admissionv1.AdmissionReview
	harness.Check(t, json.Unmarshal(create, &update))
	update.Request.Operation = admissionv1.Update
	update.Request.OldObject = update.Request.Object
	update.Request.Object.Raw = []byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},` +
		`"spec":{"future":"<kept>","activeDeadlineSeconds":9007199254740993}}`)
	reviews["an update with unknown fields"], err = json.Marshal(update)
	harness.Check(t, err)
	return reviews
}

func TestAHandlerAnswersAsItDoesNatively(t *testing.T) {
	match := sdk.Resource("", "v1", "pods/*").All()
	type pair struct {
		hook    *admission.Webhook
		handler sdk.Handler
	}
	validating := func(h admission.Handler) pair {
		return pair{&admission.Webhook{Handler: h}, controllerruntime.Validating(match, h)}
	}
	mutating := func(h admission.Handler) pair {
		return pair{&admission.Webhook{Handler: h}, controllerruntime.Mutating(match, h)}
	}
	for name, c := range map[string]pair{
		"a validator": {
			admission.WithValidator(scheme.Scheme, podHooks{}),
			controllerruntime.Validator(match, scheme.Scheme, podHooks{}),
		},
		"a defaulter": {
			admission.WithDefaulter(scheme.Scheme, podHooks{}),
			controllerruntime.Defaulter(match, scheme.Scheme, podHooks{}),
		},
		"the request": validating(
			admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
				text, _ := json.Marshal(request.AdmissionRequest)
				response := admission.Allowed("")
				response.AuditAnnotations = map[string]string{"request": string(text)}
				return response
			})),
		"an error": validating(always(admission.Errored(500, errors.New("the cache is cold")))),
		"a panic": mutating(
			admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { panic("oops") })),
		"a denial": mutating(always(admission.Denied("no").WithWarnings("and a warning"))),
		"a denial with 200": validating(always(admission.Response{
			AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "no"}},
		})),
		"a lax patch": mutating(always(admission.Patched("", jsonpatch.NewOperation("replace", "/absent", "x")))),
		"a wrong patch": mutating(always(admission.Patched("",
			jsonpatch.NewOperation("add", "/absent/child", "x")))),
	} {
		for file, body := range podReviews(t) {
			t.Run(name+"/"+file, func(t *testing.T) {
				if diff := cmp.Diff(native(t, c.hook, body), adapted(t, c.handler, body),
					cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("-native +adapted:\n%s", diff)
				}
			})
		}
	}
}

func TestWhatTheApiserverWouldNotTakeIsNoAllow(t *testing.T) {
	pods := sdk.Resource("", "v1", "pods")
	body := podReviews(t)["pod-create.json"]
	if got := adapted(t, controllerruntime.Validating(pods,
		always(admission.Patched("", jsonpatch.NewOperation("add", "/a", 1)))), body); !got.Failed {
		t.Errorf("a validator's patch: got %+v", got)
	}
	if got := adapted(t, controllerruntime.Mutating(pods, always(admission.Response{})), body); got.Denial == nil ||
		got.Denial.Message == "" {
		t.Errorf("an empty response: got %+v", got)
	}
}

// The contract has such a check too, but this one is quick enough for the race detector.
func TestCallsAtOnceAnswerAsOneAloneDoes(t *testing.T) {
	pods := sdk.Resource("", "v1", "pods")
	body := podReviews(t)["pod-create.json"]
	r, err := review.Parse(body)
	harness.Check(t, err)
	request := &backendv1.MutateRequest{Request: r.Prepare(review.ManagedFields, nil)}
	conn := harness.Serve(t, sdk.New(controllerruntime.Defaulter(pods, scheme.Scheme, podHooks{}),
		controllerruntime.Validator(pods, scheme.Scheme, podHooks{})))
	for _, method := range []string{
		backendv1.MutatorService_Mutate_FullMethodName, backendv1.ValidatorService_Validate_FullMethodName,
	} {
		replies := make([]backendv1.MutateResponse, 16)
		var calls errgroup.Group
		for i := range replies {
			calls.Go(func() error { return conn.Invoke(t.Context(), method, request, &replies[i]) })
		}
		harness.Check(t, calls.Wait())
		alone := &backendv1.MutateResponse{}
		harness.Check(t, conn.Invoke(t.Context(), method, request, alone))
		for i := range replies {
			if !proto.Equal(&replies[i], alone) {
				t.Errorf("%s: got %v, and alone %v", method, &replies[i], alone)
			}
		}
	}
}

func TestAdaptedHandlersKeepTheContract(t *testing.T) {
	harness.Computes(t)
	pods := sdk.Resource("", "v1", "pods")
	backend := sdk.New(controllerruntime.Defaulter(pods, scheme.Scheme, podHooks{}),
		controllerruntime.Validator(pods.All(), scheme.Scheme, podHooks{}))
	contract.Test(t, harness.Serve(t, backend).Target(),
		contract.Options{Plaintext: true, Strict: true, Timeout: harness.Patience})
}

func TestTheSDKAloneLinksNoClient(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "..").Output()
	harness.Check(t, err)
	harness.WantText(t, string(out), "google.golang.org/grpc")
	for _, module := range []string{"sigs.k8s.io/controller-runtime", "k8s.io/client-go"} {
		if strings.Contains(string(out), module) {
			t.Errorf("the SDK links %s", module)
		}
	}
}
