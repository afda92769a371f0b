package verdict

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// maxMessage bounds each text of a refusal, which ends up in terminals, events and logs.
	maxMessage = 8192
	// MessageCause marks the cause that repeats a denial's message.
	MessageCause metav1.CauseType = "AdmissionDenied"
)

// Decision is the gateway's one answer for a phase.
type Decision struct {
	// Refusal is nil if the request is allowed.
	Refusal          *metav1.Status
	Warnings         []string
	AuditAnnotations map[string]string
}

// Allowed reports whether the request may go on.
func (d *Decision) Allowed() bool {
	return d.Refusal == nil
}

// Decide merges the outcomes of one phase, which must be in Backend order.
func Decide(role backendv1.Role, outcomes []Outcome) Decision {
	var denials, failures []*Outcome
	for i := range outcomes {
		o := &outcomes[i]
		if !o.Refuses() {
			continue
		}
		if o.Failure == nil {
			denials = append(denials, o)
		} else {
			failures = append(failures, o)
		}
	}
	decision := Decision{Warnings: warnings(outcomes), AuditAnnotations: annotations(role, outcomes)}
	switch {
	case len(denials) > 0:
		decision.Refusal = denied(denials)
	case len(failures) > 0:
		decision.Refusal = failed(failures)
	}
	return decision
}

// Refuses reports whether one backend's outcome refuses the request: it is a denial in Enforce mode
// that has not been waived, or the failure of a backend that fails closed.
func (o *Outcome) Refuses() bool {
	return o.Result() == Denied && o.Mode == apis.Enforce || o.Result() == Failed && o.FailsClosed
}

// Message returns why a call was denied or failed, as one clean line for the requester.
func (o *Outcome) Message() string {
	if o.Failure != nil {
		return Line(o.Failure.ForRequester(), maxMessage)
	}
	if deny := o.Verdict.GetDeny(); deny != nil {
		return cmp.Or(Line(deny.GetMessage(), maxMessage), Line(deny.GetReason(), maxMessage),
			"denied without a message") + o.changeNote()
	}
	return ""
}

func failed(failures []*Outcome) *metav1.Status {
	messages := make([]string, len(failures))
	for i, o := range failures {
		messages[i] = o.Backend + ": failed closed: " + o.WithHelp(o.Message())
	}
	status := &metav1.Status{
		Status: metav1.StatusFailure, Message: strings.Join(messages, "; "),
		Code: http.StatusServiceUnavailable, Reason: metav1.StatusReasonServiceUnavailable,
	}
	hasOtherCause := slices.ContainsFunc(failures, func(o *Outcome) bool { return !o.Failure.NotFound })
	if !hasOtherCause { // The namespace or the parent does not exist, which no retry will change.
		status.Code = http.StatusNotFound
		status.Reason = metav1.StatusReasonNotFound
	}
	return status
}

func denied(denials []*Outcome) *metav1.Status {
	status := &metav1.Status{Status: metav1.StatusFailure}
	status.Code, status.Reason = codeAndReason(denials)
	messages := make([]string, len(denials))
	for i, o := range denials {
		messages[i] = o.Backend + ": " + o.WithHelp(o.Message())
		status.Details = mergeDetails(status.Details, o.Verdict.GetDeny().GetDetails())
	}
	status.Message = strings.Join(messages, "; ")

	// Of an Invalid status with details, kubectl prints only the causes, as "field: message".
	if status.Reason == metav1.StatusReasonInvalid && status.Details != nil {
		for _, o := range denials {
			status.Details.Causes = append(status.Details.Causes,
				metav1.StatusCause{Type: MessageCause, Field: o.Backend, Message: o.WithHelp(o.Message())})
		}
	}
	// Trying again is pointless unless every denial is temporary.
	if status.Details != nil && slices.ContainsFunc(denials, func(o *Outcome) bool {
		return o.Verdict.GetDeny().GetDetails().GetRetryAfterSeconds() <= 0
	}) {
		status.Details.RetryAfterSeconds = 0
	}
	return status
}

// codeAndReason returns what the denials agree on.
func codeAndReason(denials []*Outcome) (int32, metav1.StatusReason) {
	code, reason := normalize(denials[0].Verdict.GetDeny())
	for _, o := range denials[1:] {
		otherCode, otherReason := normalize(o.Verdict.GetDeny())
		if otherCode != code {
			return http.StatusForbidden, metav1.StatusReasonForbidden
		}
		if otherReason != reason {
			reason = ""
		}
	}
	if code == http.StatusForbidden {
		reason = cmp.Or(reason, metav1.StatusReasonForbidden)
	}
	return code, reason
}

func normalize(deny *backendv1.Deny) (int32, metav1.StatusReason) {
	if deny.GetCode() < 400 || deny.GetCode() > 599 {
		return http.StatusForbidden, metav1.StatusReasonForbidden
	}
	return deny.GetCode(), metav1.StatusReason(Line(deny.GetReason(), maxMessage))
}

// mergeDetails adds one denial's details. The first to name the object stands.
func mergeDetails(merged *metav1.StatusDetails, in *backendv1.StatusDetails) *metav1.StatusDetails {
	if in == nil {
		return merged
	}
	if merged == nil {
		merged = &metav1.StatusDetails{}
	}
	if merged.Name == "" && merged.Kind == "" {
		merged.Name = Line(in.GetName(), maxMessage)
		merged.Kind = Line(in.GetKind(), maxMessage)
		merged.Group = Line(in.GetGroup(), maxMessage)
		merged.UID = types.UID(Line(in.GetUid(), maxMessage))
	}
	merged.RetryAfterSeconds = max(merged.RetryAfterSeconds, in.GetRetryAfterSeconds())
	for _, cause := range in.GetCauses() {
		merged.Causes = append(merged.Causes, metav1.StatusCause{
			Type:    metav1.CauseType(Line(cause.GetReason(), maxMessage)),
			Message: Line(cause.GetMessage(), maxMessage),
			Field:   Line(cause.GetField(), maxMessage),
		})
	}
	return merged
}
