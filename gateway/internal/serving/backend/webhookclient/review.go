package webhookclient

import (
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// encodeReview returns the AdmissionReview of a request. The objects are copied in as they are.
func encodeReview(version string, r *backendv1.Request) []byte {
	head := review.EncodeEnvelope(r)
	out := make([]byte, 0, len(head)+len(r.GetObject())+len(r.GetOldObject())+len(r.GetOptions())+160)
	out = fmt.Appendf(out, `{"kind":%q,"apiVersion":%q,"request":%s`, review.Kind, version, head[:len(head)-1])
	out = appendRaw(out, `,"object":`, r.GetObject())
	out = appendRaw(out, `,"oldObject":`, r.GetOldObject())
	return append(appendRaw(out, `,"options":`, r.GetOptions()), "}}"...)
}

func appendRaw(out []byte, key string, value []byte) []byte {
	out = append(out, key...)
	if len(value) == 0 {
		return append(out, "null"...)
	}
	return append(out, value...)
}

// decodeReview checks a webhook's answer as the apiserver does, which for
// v1beta1 is hardly at all. An error holds nothing that the webhook wrote.
func decodeReview(
	version string, role backendv1.Role, request *backendv1.Request, body []byte,
) (backend.Reply, error) {
	var answer struct {
		metav1.TypeMeta `json:",inline"`
		Response        *admissionv1.AdmissionResponse `json:"response"`
	}
	err := kubejson.UnmarshalCaseSensitivePreserveInts(body, &answer)
	r := answer.Response
	strict := version == review.V1
	mutator := role == backendv1.Role_ROLE_MUTATOR
	denies := r != nil && !r.Allowed && (string(r.UID) == request.GetUid() || !strict)
	// The text "true" decodes as no value, and is a failure.
	if denies && (err == nil || jsondoc.Salvage(body, jsondoc.Pointer{"response", "allowed"}) != "true") {
		// It stands with all that could be read, where the apiserver would take it for a failure.
		return backend.Reply{Verdict: &backendv1.Verdict{
			Result: &backendv1.Verdict_Deny{Deny: denialOf(r.Result)}, Warnings: r.Warnings,
			AuditAnnotations: r.AuditAnnotations,
		}}, nil
	}
	switch {
	case err != nil:
		return backend.Reply{}, errors.New("the reply is not an AdmissionReview in JSON")
	case r == nil:
		return backend.Reply{}, errors.New("the reply has no response")
	case strict && string(r.UID) != request.GetUid():
		return backend.Reply{}, errors.New("response.uid is not that of the request")
	case strict && (answer.APIVersion != version || answer.Kind != review.Kind):
		return backend.Reply{}, fmt.Errorf("the reply is not an AdmissionReview of %s", version)
	}

	reply := backend.Reply{Verdict: &backendv1.Verdict{Warnings: r.Warnings, AuditAnnotations: r.AuditAnnotations}}
	reply.Verdict.Result = &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}
	switch patched, typed := len(r.Patch) > 0, r.PatchType != nil; {
	case strict && !mutator && (patched || typed):
		return backend.Reply{}, errors.New("a validating webhook may not return a patch or a patchType")
	case strict && (patched != typed || typed && *r.PatchType != admissionv1.PatchTypeJSONPatch):
		return backend.Reply{}, errors.New("response.patch and the patchType JSONPatch must come together")
	case mutator && patched:
		reply.Patch, err = strictPatch(request.GetObject(), r.Patch)
	}
	return reply, err
}

func denialOf(status *metav1.Status) *backendv1.Deny {
	if status == nil {
		status = &metav1.Status{}
	}
	deny := &backendv1.Deny{
		Message: status.Message, Code: max(status.Code, http.StatusBadRequest), Reason: string(status.Reason),
	}
	if d := status.Details; d != nil {
		deny.Details = &backendv1.StatusDetails{
			Name: d.Name, Group: d.Group, Kind: d.Kind, Uid: string(d.UID), RetryAfterSeconds: d.RetryAfterSeconds,
		}
		for _, cause := range d.Causes {
			deny.Details.Causes = append(deny.Details.Causes, &backendv1.StatusCause{
				Reason: string(cause.Type), Message: cause.Message, Field: cause.Field,
			})
		}
	}
	return deny
}
