// Package webhook serves the apiserver's webhook requests: an AdmissionReview in, an AdmissionReview out.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// defaultTimeout is the apiserver's own for a webhook.
	defaultTimeout = 10 * time.Second
	// margin covers the apiserver's rounding of ?timeout= up to whole seconds, and the way back.
	margin = 1100 * time.Millisecond
)

// Decider decides a review within a budget. The gateway's is dispatch.Dispatcher.
type Decider interface {
	Decide(ctx context.Context, route routing.Route, r *review.Review, budget time.Duration) (*dispatch.Result, error)
}

// Options are the handler's dependencies and limits.
type Options struct {
	Decider        Decider
	MaxReviewBytes int64
	Capacity       *capacity.Capacity
	// ProbeNamespace is the gateway's own if it registers, and otherwise empty.
	ProbeNamespace string
	// Decided is told of each decision, before the reply is sent. It must be quick.
	Decided func(context.Context, *dispatch.Result)
	// Rejected is told the status of each call that got no decision.
	Rejected func(code int)
}

// NewHandler serves /mutate and /validate, and below them the dedicated backends.
func NewHandler(options Options) http.Handler {
	mux := http.NewServeMux()
	reading := &senders{reading: map[*sender]bool{}}
	for _, role := range []backendv1.Role{routing.Mutate, routing.Validate} {
		h := &handler{Options: options, role: role, senders: reading}
		pattern := "POST /" + routing.Route{Role: role}.Phase()
		mux.Handle(pattern, h)
		mux.Handle(pattern+"/{name}", h)
	}
	return mux
}

type handler struct {
	Options
	role    backendv1.Role
	senders *senders
}

func (h *handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	budget, err := budgetOf(request)
	if err != nil {
		h.reject(w, http.StatusBadRequest, err)
		return
	}
	deadline := time.Now().Add(budget)

	claim := &capacity.Claim{Of: h.Capacity}
	defer claim.Release()
	body, err := h.senders.read(w, request, claim, h.MaxReviewBytes)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		h.reject(w, http.StatusRequestEntityTooLarge,
			fmt.Errorf("the review is larger than the limit of %d bytes", h.MaxReviewBytes))
		return
	}
	if errors.Is(err, errOverloaded) {
		h.reject(w, http.StatusTooManyRequests, errOverloaded)
		return
	}
	var r *review.Review
	if err == nil {
		r, err = review.Parse(body)
	}
	if err != nil {
		h.rejectBody(w, body, err)
		return
	}

	route := routing.Route{Role: h.role, Backend: request.PathValue("name")}
	if isProbe(route, r, h.ProbeNamespace) {
		answer(w, r.APIVersion, probeResponse(route, r, request))
		return
	}
	result, err := h.Decider.Decide(request.Context(), route, r, time.Until(deadline))
	switch {
	case errors.Is(err, dispatch.ErrUnknownRoute):
		h.reject(w, http.StatusNotFound, err)
	case err != nil:
		h.reject(w, http.StatusServiceUnavailable, err)
	default:
		h.Decided(request.Context(), result)
		answer(w, r.APIVersion, response(result))
	}
}

// budgetOf returns the time that the gateway may take. A short timeout gives
// up a quarter of itself in place of the whole margin.
func budgetOf(request *http.Request) (time.Duration, error) {
	timeout := defaultTimeout
	if text := request.URL.Query().Get("timeout"); text != "" {
		var err error
		timeout, err = time.ParseDuration(text)
		if err != nil || timeout <= 0 {
			return 0, errors.New("?timeout= must be a positive duration, such as 10s")
		}
	}
	timeout = min(timeout, apis.MaxTimeout)
	return timeout - min(margin, timeout/4), nil
}

func (h *handler) reject(w http.ResponseWriter, code int, err error) {
	h.Rejected(code)
	http.Error(w, "admitgate: "+err.Error(), code)
}

// rejectBody answers a body that cannot be read. A requester can make a true
// review too deep, and under failurePolicy: Ignore an HTTP error would admit
// it, so that one is denied instead.
func (h *handler) rejectBody(w http.ResponseWriter, body []byte, err error) {
	if errors.Is(err, jsondoc.ErrTooDeep) {
		version := jsondoc.Salvage(body, jsondoc.Pointer{"apiVersion"})
		uid := jsondoc.Salvage(body, jsondoc.Pointer{"request", "uid"})
		if uid != "" && (version == review.V1 || version == review.V1beta1) {
			h.Rejected(http.StatusBadRequest)
			answer(w, version, &admissionv1.AdmissionResponse{UID: types.UID(uid), Result: &metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest,
				Message: "admitgate: " + err.Error(),
			}})
			return
		}
	}
	h.reject(w, http.StatusBadRequest, fmt.Errorf("not a usable AdmissionReview: %w", err))
}

func response(result *dispatch.Result) *admissionv1.AdmissionResponse {
	decision := &result.Decision
	out := &admissionv1.AdmissionResponse{
		UID: types.UID(result.Review.Request.GetUid()), Allowed: decision.Allowed(), Result: decision.Refusal,
		Warnings: decision.Warnings, AuditAnnotations: decision.AuditAnnotations, Patch: result.Patch.Bytes(),
	}
	if out.Patch != nil {
		out.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return out
}

// answer writes a reply. Both versions of AdmissionReview have the same fields.
func answer(w http.ResponseWriter, version string, response *admissionv1.AdmissionResponse) {
	w.Header().Set("Content-Type", "application/json")
	// An error here means that the apiserver has gone, and there is nobody to tell.
	_ = json.NewEncoder(w).Encode(&admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: review.Kind}, Response: response,
	})
}
