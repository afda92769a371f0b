// Package controllerruntime serves the admission handlers of controller-runtime as those of a backend:
//
//	sdk.New(
//		controllerruntime.Defaulter(widgets, scheme, &WidgetDefaulter{}),
//		controllerruntime.Validator(widgets.Delete().Create().Update(), scheme, &WidgetValidator{}),
//	).Main()
//
// As behind the apiserver, each response that does not allow is a denial, whatever
// the failure policy. That holds for [admission.Errored] and for a panic too.
//
// Name the operations that the webhook's configuration had. Secret values and managed fields arrive only with
// [sdk.Match.Include]. There is no HTTP request, so a webhook's WithContextFunc is not called.
package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/services/sdk"
)

// Validator serves a typed validator. T is a pointer type that the scheme knows.
// For ValidateDelete to be called, the match must name DELETE.
func Validator[T runtime.Object](
	match sdk.Match, scheme *runtime.Scheme, validator admission.Validator[T],
) sdk.Handler {
	return Validating(match, admission.WithValidator(scheme, validator))
}

// Defaulter serves a typed defaulter. T is a pointer type that the scheme knows.
func Defaulter[T runtime.Object](
	match sdk.Match, scheme *runtime.Scheme, defaulter admission.Defaulter[T], options ...admission.DefaulterOption,
) sdk.Handler {
	return Mutating(match, admission.WithDefaulter(scheme, defaulter, options...))
}

// Validating serves the handler of a validating webhook, such as the result of admission.WithCustomValidator.
func Validating(match sdk.Match, handler admission.Handler) sdk.Handler {
	hook := webhook(handler)
	return sdk.RawValidator(match, func(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
		response := hook.Handle(ctx, admissionRequest(request))
		if response.Allowed && len(response.Patch) > 0 {
			return sdk.Verdict{}, errors.New("a validating handler returned a patch")
		}
		return verdict(response), nil
	})
}

// Mutating serves the handler of a mutating webhook, such as the result of admission.WithCustomDefaulter.
func Mutating(match sdk.Match, handler admission.Handler) sdk.Handler {
	hook := webhook(handler)
	return sdk.RawMutator(match, func(ctx context.Context, request *sdk.Request) (sdk.Verdict, []byte, error) {
		response := hook.Handle(ctx, admissionRequest(request))
		if !response.Allowed || len(response.Patch) == 0 || len(request.Object) == 0 {
			return verdict(response), nil, nil
		}
		patch, err := strictPatch(request.Object, response.Patch)
		if err != nil {
			return sdk.Verdict{}, nil, fmt.Errorf("applying the handler's patch: %w", err)
		}
		return verdict(response), patch, nil
	})
}

// webhook gives a handler its logger, recovers its panics and encodes its patches.
func webhook(handler admission.Handler) *admission.Webhook {
	if hook, ok := handler.(*admission.Webhook); ok {
		return hook
	}
	return &admission.Webhook{Handler: handler}
}

// admissionRequest copies what the handler could change, since the SDK's handlers share a request.
func admissionRequest(r *sdk.Request) admission.Request {
	request := &admissionv1.AdmissionRequest{
		UID:                types.UID(r.UID),
		Kind:               r.Kind,
		Resource:           r.Resource,
		SubResource:        r.SubResource,
		RequestKind:        &r.RequestKind,
		RequestResource:    &r.RequestResource,
		RequestSubResource: r.RequestSubResource,
		Name:               r.Name,
		Namespace:          r.Namespace,
		Operation:          r.Operation,
		UserInfo:           r.UserInfo,
		Object:             runtime.RawExtension{Raw: r.Object},
		OldObject:          runtime.RawExtension{Raw: r.OldObject},
		DryRun:             &r.DryRun,
		Options:            runtime.RawExtension{Raw: r.Options},
	}
	return admission.Request{AdmissionRequest: *request.DeepCopy()}
}

func verdict(response admission.Response) sdk.Verdict {
	verdict := sdk.Allow()
	if !response.Allowed {
		// The apiserver fills in the same code, and also falls back on the reason.
		status := *response.Result
		status.Code = max(status.Code, http.StatusBadRequest)
		status.Message = cmp.Or(status.Message, string(status.Reason), "denied without explanation")
		verdict = sdk.Deny(status)
	}
	for _, warning := range response.Warnings {
		verdict = verdict.WithWarning("%s", warning)
	}
	for key, value := range response.AuditAnnotations {
		verdict = verdict.WithAuditAnnotation(key, value)
	}
	return verdict
}

// strictPatch returns an RFC 6902 patch with the effect that the given one has in the
// apiserver. Its library takes more than the RFC does, such as a replace of a missing member.
func strictPatch(object, lax []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(lax)
	if err != nil {
		return nil, err
	}
	patched, err := patch.Apply(object)
	if err != nil {
		return nil, err
	}
	from, err := jsondoc.Parse(object)
	if err != nil {
		return nil, err
	}
	to, err := jsondoc.Parse(patched)
	if err != nil {
		return nil, err
	}
	return jsondoc.Diff(from, to).Bytes(), nil
}
